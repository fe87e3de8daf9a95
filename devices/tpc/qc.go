package tpc

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

var (
	qcDevice       = dpl.Define[qc]("tpc-qc", "Histograms the occupancy and charge of clusters, and publishes them on a timer and at the end.")
	qcMergerDevice = dpl.Define[qcMerger]("tpc-qc-merger", "Adds up the histograms of the replicas of tpc-qc.")
)

// qcWorkflow merges with any workflow that makes TPC/CLUSTERS.
const qcWorkflow = `name: tpc-qc
devices:
  - name: tpc-qc
    expendable: true
    threads: 1
  - name: tpc-qc-merger
    expendable: true
    threads: 1
  - name: tpc-qc-writer
    type: arrow-writer
    expendable: true
    inputs: {data: TPC/QC}
`

const (
	padRows      = geometry.Sectors * geometry.Rows
	chargeBins   = 1024
	qTotBinWidth = 8
)

// histograms are the counts of a [tpcdata.QC].
type histograms struct {
	occupancy  [padRows]uint64
	qMax, qTot [chargeBins]uint64
	timeframes uint64
	tally      uint64
}

func (h *histograms) fill(clusters *tpcdata.Clusters) error {
	for from, to := 0, 0; from < clusters.Len(); from = to {
		sector, row := clusters.Sector[from], clusters.Row[from]
		if sector >= geometry.Sectors || row >= geometry.Rows {
			return fmt.Errorf("cluster %d is in sector %d, row %d, which the TPC does not have", from, sector, row)
		}
		for ; to < clusters.Len() && clusters.Row[to] == row && clusters.Sector[to] == sector; to++ {
			h.qMax[min(clusters.QMax[to], chargeBins-1)]++
			h.qTot[min(clusters.QTot[to]/qTotBinWidth, chargeBins-1)]++
		}
		h.occupancy[int(sector)*geometry.Rows+int(row)] += uint64(to - from)
	}
	h.timeframes++
	return nil
}

func (h *histograms) add(other *histograms) {
	for i, count := range &other.occupancy {
		h.occupancy[i] += count
	}
	for bin := range chargeBins {
		h.qMax[bin] += other.qMax[bin]
		h.qTot[bin] += other.qTot[bin]
	}
	h.timeframes += other.timeframes
}

func (h *histograms) publish(ctx context.Context, tf *dpl.Timeframe, output *dpl.Output[tpcdata.QC]) error {
	out, err := output.Make(ctx, tf, padRows, chargeBins, chargeBins)
	if err != nil {
		return err
	}
	for i := range padRows {
		out.Sector[i], out.Row[i], out.Clusters[i] = uint8(i/geometry.Rows), uint8(i%geometry.Rows), h.occupancy[i]
	}
	for bin := range uint16(chargeBins) {
		out.QMax.LowerEdge[bin], out.QMax.Clusters[bin] = bin, h.qMax[bin]
		out.QTot.LowerEdge[bin], out.QTot.Clusters[bin] = bin*qTotBinWidth, h.qTot[bin]
	}
	out.Timeframes, out.Tally = h.timeframes, h.tally
	return nil
}

// qc publishes running totals rather than increments, so that a publication can be skipped without loss.
type qc struct {
	Clusters   dpl.Input[tpcdata.Clusters] `data:"TPC/CLUSTERS"`
	Histograms dpl.Output[tpcdata.QC]      `data:"TPC/QCPART,summary"`
	Period     dpl.Timer                   `option:"period" default:"60s" help:"Time between publications. With 0s there is one, at the end."`

	totals histograms
}

func (q *qc) Process(_ context.Context, tf *dpl.Timeframe) error {
	return q.totals.fill(q.Clusters.Get(tf))
}

func (q *qc) Tick(ctx context.Context, tf *dpl.Timeframe) error {
	for q.totals.tally == 0 {
		q.totals.tally = rand.Uint64()
	}
	return q.totals.publish(ctx, tf, &q.Histograms)
}

func (q *qc) Finish(ctx context.Context, tf *dpl.Timeframe) error { return q.Tick(ctx, tf) }

type qcMerger struct {
	Parts      dpl.Input[tpcdata.QC]  `data:"TPC/QCPART,merge"`
	Histograms dpl.Output[tpcdata.QC] `data:"TPC/QC,summary"`
	Period     dpl.Timer              `option:"period" default:"60s" help:"Time between publications. With 0s there is one, at the end."`
}

func (m *qcMerger) Start(context.Context, *dpl.Run) (dpl.Processor, error) {
	return &qcMerge{qcMerger: m, latest: map[uint64]*histograms{}}, nil
}

// qcMerge is one run of a merger.
type qcMerge struct {
	*qcMerger
	// latest has the totals of each process by its tally, also of those that have died.
	latest map[uint64]*histograms
}

func (m *qcMerge) Process(_ context.Context, tf *dpl.Timeframe) error {
	for descriptor, part := range m.Parts.All(tf) {
		if len(part.Clusters) != padRows || len(part.QMax.Clusters) != chargeBins || len(part.QTot.Clusters) != chargeBins {
			return fmt.Errorf("%s has other bins than tpc-qc makes", descriptor)
		}
		m.latest[part.Tally] = &histograms{
			occupancy: [padRows]uint64(part.Clusters), timeframes: part.Timeframes,
			qMax: [chargeBins]uint64(part.QMax.Clusters), qTot: [chargeBins]uint64(part.QTot.Clusters),
		}
	}
	return nil
}

func (m *qcMerge) Tick(ctx context.Context, tf *dpl.Timeframe) error {
	var sum histograms
	for _, part := range m.latest {
		sum.add(part)
	}
	return sum.publish(ctx, tf, &m.Histograms)
}

func (m *qcMerge) Finish(ctx context.Context, tf *dpl.Timeframe) error { return m.Tick(ctx, tf) }
