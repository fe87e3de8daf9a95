package compress

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// usedClusters returns columns that hold leftovers, as those in the pool do.
func usedClusters(n int) *tpcdata.Clusters {
	leftover := cctest.Cluster{Sector: gap, Row: 200, Time: 1 << 30, Pad: 9, SigmaTime: 9, SigmaPad: 9, QMax: 9, QTot: 9, Flags: 9}
	return cctest.Table(slices.Repeat([]cctest.Cluster{leftover}, n))
}

func decode(t cctest.Failer, c *tpcdata.Compressed, settings DecodeSettings, threads int) []cctest.Cluster {
	t.Helper()
	out := usedClusters(c.Len())
	decoded, err := Decode(out, c, settings, threads)
	if err != nil || decoded.Clusters+decoded.Lost != c.Len() {
		t.Fatalf("decoding %d clusters gave %+v, %v", c.Len(), decoded, err)
	}
	return cctest.Rows(out)[:decoded.Clusters]
}

func encode(t cctest.Failer, in Timeframe, settings EncodeSettings, threads int) (*tpcdata.Compressed, Losses) {
	t.Helper()
	var encoding Encoding
	if err := encoding.Plan(in, settings, threads); err != nil {
		t.Fatalf("planning: %v", err)
	}
	c := tpcdata.NewCompressed(encoding.Size())
	cctest.EachColumn(c, func(_ string, column reflect.Value) {
		for i := range min(column.Len(), 1000) {
			column.Index(i).SetUint(0xa5)
		}
	})
	losses, err := encoding.Write(c)
	if err != nil {
		t.Fatalf("writing: %v", err)
	}
	return c, losses
}

// portably runs f without vector code.
func portably(f func()) {
	defer func(encode, decode func(*model, *headLanes, []hitLanes)) {
		encodeTrackLanes, decodeTrackLanes = encode, decode
	}(encodeTrackLanes, decodeTrackLanes)
	steps := takeStepsVector
	defer func() { takeStepsVector = steps }()
	encodeTrackLanes, decodeTrackLanes, takeStepsVector = encodeTrackPortable, decodeTrackPortable, nil
	f()
}

// production returns O2's default settings.
func production() EncodeSettings {
	s := Lossless()
	s.ChargeBits, s.WidthBits, s.Rejection = 4, 3, RejectJunk
	return s
}

func sameTracks(t cctest.Failer, got, want *tpcdata.Compressed) {
	t.Helper()
	if !reflect.DeepEqual([]any{got.Tracks, got.Attached, got.Residuals}, []any{want.Tracks, want.Attached, want.Residuals}) {
		t.Fatalf("the tracks' columns differ; the sizes are %+v, want %+v", got.Size(), want.Size())
	}
}

// pbpb returns the Pb-Pb timeframe on which O2 was timed.
func pbpb(tb testing.TB) *tpcdata.Compressed {
	data := refdata.Read(tb, "ctf/o2_ctf_pbpb.root")
	reader, err := ctf.NewReader(bytes.NewReader(data), int64(len(data)))
	cctest.Check(tb, err)
	entry, err := reader.Entry(0)
	cctest.Check(tb, err)
	c := tpcdata.NewCompressed(entry.Size)
	cctest.Check(tb, reader.Decode(entry, c))
	return c
}

// encoderInput recovers clusters, in canonical order, and tracks that encode to the tracks of c.
func encoderInput(tb testing.TB, c *tpcdata.Compressed) Timeframe {
	// A second decoding, with each attached cluster's number in its charges, shows where each one went.
	numbered := *c
	numbered.Attached.QMax, numbered.Attached.QTot = slices.Clone(c.Attached.QMax), slices.Clone(c.Attached.QTot)
	numbered.Unattached.QMax = make([]uint16, len(c.Unattached.QMax))
	for i := range c.Attached.QMax {
		numbered.Attached.QMax[i], numbered.Attached.QTot[i] = uint16(1+i>>16), uint16(i)
	}
	rows, numbers := decode(tb, c, DecodeSettings{}, 2), decode(tb, &numbered, DecodeSettings{}, 2)
	keys := make([]uint64, len(rows))
	for i, row := range rows {
		keys[i] = uint64(row.Sector)<<58 | uint64(row.Row)<<50 | uint64(row.Time)<<26 | uint64(i)
	}
	sorted, where := make([]cctest.Cluster, len(rows)), make([]uint32, len(c.Attached.QMax))
	for to, key := range radixSort(keys, make([]uint64, len(keys)), 26) {
		from := key % (1 << 26)
		sorted[to] = rows[from]
		if n := numbers[from]; n.QMax > 0 {
			where[int(n.QMax-1)<<16|int(n.QTot)] = uint32(to)
		}
	}

	t := &tpcdata.Tracks{Owners: tpcdata.ClusterOwners{
		Track: slices.Repeat([]int32{tpcdata.NoOwner}, len(rows)), Flags: make([]uint8, len(rows)),
	}}
	t.Hits.Cluster, t.Hits.Leg, t.Hits.Flags = where, make([]uint8, len(where)), make([]uint8, len(where))
	starts := startsOf(c.Tracks.Clusters)
	for track, code := range c.Tracks.QPt {
		from, to := int(starts[track]), int(starts[track+1])
		t.QPt, t.Flags = append(t.QPt, modelTables().momenta[code].qPt), append(t.Flags, tpcdata.TrackValid)
		t.HitCount = append(t.HitCount, uint32(to-from))
		for hit := from; hit < to; hit++ {
			t.Owners.Track[where[hit]], t.Owners.Flags[where[hit]] = int32(track), tpcdata.OwnerBestLeg
			if hit > from {
				t.Hits.Leg[hit] = t.Hits.Leg[hit-1] + c.Residuals.SectorLegDiff[hit-track-1]/36
			}
		}
		slices.Reverse(where[from:to])
		slices.Reverse(t.Hits.Leg[from:to])
	}
	return Timeframe{Clusters: cctest.Table(sorted), Tracks: t, Bz: c.Bz, MaxTimeBin: c.MaxTimeBin}
}
