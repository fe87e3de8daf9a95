package compress

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

func TestPlanRefuses(t *testing.T) {
	for want, change := range map[string]func(*Timeframe, *EncodeSettings){
		"cluster 5 has a packed time of 16777216": func(in *Timeframe, _ *EncodeSettings) { in.Clusters.Time[5] = 1 << 24 },
		"q_max to be rounded of 1024":             func(in *Timeframe, s *EncodeSettings) { in.Clusters.QMax[5], s.ChargeBits = 1024, 4 },
		"q_tot to be rounded of 25600":            func(in *Timeframe, s *EncodeSettings) { in.Clusters.QTot[5], s.ChargeBits = 25600, 4 },
		"cluster 5 is in sector 36":               func(in *Timeframe, _ *EncodeSettings) { in.Clusters.Sector[5] = 36 },
		"row 152":                                 func(in *Timeframe, _ *EncodeSettings) { in.Clusters.Row[in.Clusters.Len()-1] = 152 },
		"cluster 6 is out of order":               func(in *Timeframe, _ *EncodeSettings) { in.Clusters.Sector[5] = 35 },
		"clusters' columns differ":                func(in *Timeframe, _ *EncodeSettings) { in.Clusters.Pad = nil },
		"tracks' columns differ":                  func(in *Timeframe, _ *EncodeSettings) { in.Tracks.Hits.Leg = nil },
		"owners for 0 clusters":                   func(in *Timeframe, _ *EncodeSettings) { in.Tracks.Owners = tpcdata.ClusterOwners{} },
		"owned by track 20":                       func(in *Timeframe, _ *EncodeSettings) { in.Tracks.Owners.Track[5] = 20 },
		"owned by track -2":                       func(in *Timeframe, _ *EncodeSettings) { in.Tracks.Owners.Track[5] = -2 },
		"hit 5 is cluster 99999":                  func(in *Timeframe, _ *EncodeSettings) { in.Tracks.Hits.Cluster[5] = 99999 },
		"20 tracks count":                         func(in *Timeframe, _ *EncodeSettings) { in.Tracks.HitCount[5]++ },
		"field is not known":                      func(in *Timeframe, _ *EncodeSettings) { in.Bz = tpcdata.NotRecorded },
		"there are no tracks":                     func(in *Timeframe, s *EncodeSettings) { in.Tracks, s.Rejection = nil, RejectJunkAndUnowned },
		"sort-order is 5":                         func(_ *Timeframe, s *EncodeSettings) { s.SortOrder = 5 },
		"q/pT is NaN": func(in *Timeframe, _ *EncodeSettings) {
			in.Tracks.QPt[5], in.Tracks.Flags[5] = float32(math.NaN()), tpcdata.TrackValid
		},
	} {
		in, settings := wildTimeframe(1, 20, 30, 10), Lossless()
		change(&in, &settings)
		if err := new(Encoding).Plan(in, settings, 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for want, change := range map[string]func(*tpcdata.Compressed){
		"differ in length":     func(c *tpcdata.Compressed) { c.Residuals.Time = nil },
		"mode 8":               func(c *tpcdata.Compressed) { c.Mode = 8 },
		"5473 pad rows":        func(c *tpcdata.Compressed) { c.Rows.Unattached = append(c.Rows.Unattached, 0) },
		"track 1 has 0":        func(c *tpcdata.Compressed) { c.Tracks.Clusters[1] = 0 },
		"starts in sector 36":  func(c *tpcdata.Compressed) { c.Tracks.Sector[1] = 36 },
		"tracks count":         func(c *tpcdata.Compressed) { c.Tracks.Clusters[1]++ },
		"pad rows count":       func(c *tpcdata.Compressed) { c.Rows.Unattached[1] = math.MaxUint32 },
		"steps to a row":       func(c *tpcdata.Compressed) { c.Residuals.RowDiff[1] = 152 },
		"or sector that":       func(c *tpcdata.Compressed) { c.Residuals.SectorLegDiff[1] = 72 },
		"field is not known":   func(c *tpcdata.Compressed) { c.Bz = tpcdata.NotRecorded },
		"length is not known":  func(c *tpcdata.Compressed) { c.MaxTimeBin = tpcdata.NotRecorded },
		"NaN kG and 892 time ": func(c *tpcdata.Compressed) { c.Bz, c.MaxTimeBin = float32(math.NaN()), 892 },
	} {
		c, _ := encode(t, wildTimeframe(1, 20, 30, 10), Lossless(), 1)
		change(c)
		if _, err := Decode(usedClusters(c.Len()), c, DecodeSettings{}, 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTrackBeyondTheCounterStaysWhole(t *testing.T) {
	const n = math.MaxUint16 + 10
	rows := slices.Repeat([]cctest.Cluster{{Row: 3, Pad: 2000, Time: 7000, QMax: math.MaxUint16}}, n)
	tracks := &tpcdata.Tracks{
		QPt: []float32{1}, Flags: []uint8{tpcdata.TrackValid}, HitCount: []uint32{n},
		Hits:   tpcdata.TrackHits{Cluster: startsOf(slices.Repeat([]uint32{1}, n-1)), Leg: make([]uint8, n), Flags: make([]uint8, n)},
		Owners: tpcdata.ClusterOwners{Track: make([]int32, n), Flags: make([]uint8, n)},
	}
	c, _ := encode(t, Timeframe{Clusters: cctest.Table(rows), Tracks: tracks, Bz: -5}, Lossless(), 1)
	if size := c.Size(); size.Attached != math.MaxUint16 || size.Unattached != 10 {
		t.Errorf("the size is %+v", size)
	}
	cctest.Same(t, decode(t, c, DecodeSettings{}, 1), rows)
}

func TestEncodingForgetsThePreviousTimeframe(t *testing.T) {
	untracked := wildTimeframe(2, 30, 30, 10)
	untracked.Tracks = nil
	var encoding Encoding
	for i, in := range []Timeframe{wildTimeframe(1, 90, 30, 10), untracked, wildTimeframe(3, 20, 30, 10)} {
		cctest.Check(t, encoding.Plan(in, production(), 2))
		got := tpcdata.NewCompressed(encoding.Size())
		losses, err := encoding.Write(got)
		cctest.Check(t, err)
		if want, wantLosses := encode(t, in, production(), 1); losses != wantLosses || !reflect.DeepEqual(got, want) {
			t.Errorf("timeframe %d differs from that of a fresh encoding", i)
		}
	}
}
