package tpc

import (
	"reflect"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
)

// qcClusters takes the sector, row, q_max and q_tot of each cluster.
func qcClusters(rows ...[4]uint16) dpltest.Value {
	n := len(rows)
	c := &tpcdata.Clusters{Time: make([]uint32, n), Pad: make([]uint16, n), SigmaTime: make([]uint8, n), SigmaPad: make([]uint8, n), Flags: make([]uint8, n)}
	for _, row := range rows {
		c.Sector, c.Row = append(c.Sector, uint8(row[0])), append(c.Row, uint8(row[1]))
		c.QMax, c.QTot = append(c.QMax, row[2]), append(c.QTot, row[3])
	}
	return dpltest.In("TPC/CLUSTERS", c)
}

func startQC(t *testing.T, definition dpl.Definition) *dpltest.Device {
	t.Helper()
	device, err := dpltest.Start(t.Context(), definition, dpltest.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = device.Close() })
	return device
}

func succeeding(t *testing.T) func(*dpltest.Result, error) *dpltest.Result {
	return func(result *dpltest.Result, err error) *dpltest.Result {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
}

var (
	qcFirst  = qcClusters([4]uint16{0, 0, 10, 47}, [4]uint16{0, 0, 10, 48}, [4]uint16{35, 151, 2000, 65535})
	qcSecond = qcClusters([4]uint16{0, 0, 11, 40}, [4]uint16{1, 0, 11, 40})
)

func TestQCCountsEachRunAfresh(t *testing.T) {
	ctx, must, device := t.Context(), succeeding(t), startQC(t, qcDevice)
	must(device.Process(ctx, qcFirst))
	if early := dpltest.Out[tpcdata.QC](must(device.Tick(ctx)), "TPC/QCPART"); early.Timeframes != 1 || early.Clusters[0] != 2 {
		t.Errorf("the tick has %d timeframes and %d clusters in the first row", early.Timeframes, early.Clusters[0])
	}
	must(device.Process(ctx, qcSecond))
	h := dpltest.Out[tpcdata.QC](must(device.Finish(ctx)), "TPC/QCPART")
	got := []uint64{
		h.Timeframes, h.Clusters[0], h.Clusters[152], h.Clusters[5471], uint64(h.Sector[5471]), uint64(h.Row[5471]),
		h.QMax.Clusters[10], h.QMax.Clusters[1023], h.QTot.Clusters[5], h.QTot.Clusters[6], h.QTot.Clusters[1023], uint64(h.QTot.LowerEdge[6]),
	}
	if want := []uint64{2, 3, 1, 1, 35, 151, 2, 1, 3, 1, 1, 48}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %d, want %d", got, want)
	}

	must(nil, device.StartRun(ctx, dpl.Run{Number: 2}))
	if next := dpltest.Out[tpcdata.QC](must(device.Finish(ctx)), "TPC/QCPART"); next.Timeframes != 0 || next.Clusters[0] != 0 {
		t.Errorf("the next run starts with %d timeframes", next.Timeframes)
	}
}

func TestQCRefusesClustersOutsideTheTPC(t *testing.T) {
	if _, err := startQC(t, qcDevice).Process(t.Context(), qcClusters([4]uint16{0, 152})); err == nil || !strings.Contains(err.Error(), "row 152") {
		t.Errorf("got %v", err)
	}
}

func TestMergedQCEqualsThatOfOneProcess(t *testing.T) {
	ctx, must := t.Context(), succeeding(t)
	whole, merger := startQC(t, qcDevice), startQC(t, qcMergerDevice)
	for range 3 { // replicas, or lives of one replica
		part := startQC(t, qcDevice)
		for _, clusters := range []dpltest.Value{qcFirst, qcSecond} {
			must(whole.Process(ctx, clusters))
			must(part.Process(ctx, clusters))
			must(merger.Summary(ctx, must(part.Tick(ctx)).Values...))
		}
	}
	want := dpltest.Out[tpcdata.QC](must(whole.Finish(ctx)), "TPC/QCPART")
	want.Tally = 0
	if got := dpltest.Out[tpcdata.QC](must(merger.Finish(ctx)), "TPC/QC"); !reflect.DeepEqual(got, want) || got.Timeframes != 6 {
		t.Errorf("the merge has %d timeframes, or other counts", got.Timeframes)
	}
}
