package track

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/fusetest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// busy is dense enough for tracks to compete, and long enough for the window to slide.
func busy(tb testing.TB) sample {
	config := sim.PbPb()
	config.Primaries, config.Orbits, config.Distortions = 150, 3, spaceCharge(-3)
	s := simulated(tb, config)
	// A later copy makes the timeframe long and leaves a stretch of it empty.
	rows := cctest.Rows(s.Clusters)
	for _, c := range rows {
		c.Time += 7500 * packing
		rows = append(rows, c)
	}
	slices.SortStableFunc(rows, byPadRow)
	s.Clusters, s.Orbits = cctest.Table(rows), 20
	return s
}

func byPadRow(a, b cctest.Cluster) int {
	return (int(a.Sector)-int(b.Sector))*geometry.Rows + int(a.Row) - int(b.Row)
}

func TestSameBits(t *testing.T) {
	s := busy(t)
	tracker := s.track(t, 1)
	want, wantHits := tracker.Tracks(), tracker.Hits()
	requireConsistent(t, s, tracker)
	if tracker.window.firstCell == 0 {
		t.Fatal("the window never slid")
	}
	same := func(t *testing.T, tracker *Tracker) {
		if !reflect.DeepEqual(tracker.Tracks(), want) || !reflect.DeepEqual(tracker.Hits(), wantHits) {
			t.Error("the tracks differ")
		}
	}
	t.Run("on 7 threads, after another timeframe", func(t *testing.T) {
		used := simulated(t, sim.PP()).track(t, 3)
		cctest.Check(t, used.Find(t.Context(), s.Timeframe, 7))
		same(t, used)
	})
	t.Run("without vector instructions", func(t *testing.T) {
		defer func(kernel func(*detector, *fitLanes, []pointLanes)) { fitPassLanes = kernel }(fitPassLanes)
		fitPassLanes = fitPassPortable
		same(t, s.track(t, 2))
	})
	t.Run("for compression, when brief", func(t *testing.T) {
		brief := s
		brief.Brief = true
		if !reflect.DeepEqual(brief.track(t, 2).Hits(), wantHits) {
			t.Error("the hits differ")
		}
	})
	t.Run("in any order within the rows", func(t *testing.T) {
		rows, shuffled := cctest.Rows(s.Clusters), s
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		slices.SortStableFunc(rows, byPadRow)
		shuffled.Clusters = cctest.Table(rows)
		got := shuffled.track(t, 2).Tracks()
		got.Clusters.Values = want.Clusters.Values
		if !reflect.DeepEqual(got, want) {
			t.Error("the tracks differ")
		}
	})
	t.Run("wherever the window stands", func(t *testing.T) {
		early := 0
		for _, time := range want.TimeMax {
			if time < 5000 {
				early++
			}
		}
		if late := want.Len() - early; math.Abs(float64(late)/float64(early)-1) > 0.01 {
			t.Errorf("the same clusters gave %d tracks and then %d", early, late)
		}
	})
}

// requireConsistent checks what holds for any input, and that compression returns every cluster.
func requireConsistent(t cctest.Failer, s sample, tracker *Tracker) {
	tracks, hits := tracker.Tracks(), tracker.Hits()
	for i := range tracks.Len() {
		list, first := tracks.Clusters.Row(i), tracks.FirstLeg[i]
		values := append([]float32{tracks.X[i], tracks.Y[i], tracks.Z[i], tracks.SinPhi[i], tracks.Tgl[i], tracks.QPt[i], tracks.Chi2[i], tracks.DEdx[i]}, tracks.Covariance[i][:]...)
		if slices.ContainsFunc(values, func(x float32) bool { return !(abs(x) < 1e9) }) || len(list) < leastUsed ||
			tracks.Time[i] < tracks.TimeMin[i] || tracks.Time[i] > tracks.TimeMax[i] || tracks.FirstLeg[first] != first {
			t.Fatalf("track %d has %v, %d clusters, time %v and first leg %d", i, values, len(list), tracks.Time[i], first)
		}
		for n, cluster := range list {
			if n > 0 && s.Clusters.Row[cluster] <= s.Clusters.Row[list[n-1]] {
				t.Fatalf("the rows of track %d do not rise", i)
			}
			sector := int(s.Clusters.Sector[cluster])
			z := geometry.Side(sector) * geometry.NominalDrift().Z(sector, float32(s.Clusters.Time[cluster])/packing-tracks.Time[i])
			if tracks.TimeMin[i] < tracks.TimeMax[i] && (z < -0.1 || z > geometry.DriftLength+0.1) {
				t.Fatalf("track %d has a cluster at |z| = %v", i, z)
			}
		}
	}
	var encoding compress.Encoding
	if err := encoding.Plan(s.forCompression(hits), compress.Lossless(), 2); err != nil {
		t.Fatalf("%v", err)
	}
	columns, decoded := tpcdata.NewCompressed(encoding.Size()), cctest.Table(make([]cctest.Cluster, s.Clusters.Len()))
	_, writeErr := encoding.Write(columns)
	if _, err := compress.Decode(decoded, columns, compress.DecodeSettings{}, 2); errors.Join(writeErr, err) != nil {
		t.Fatalf("%v, %v", writeErr, err)
	}
	cctest.Same(t, cctest.Rows(decoded), cctest.Rows(s.Clusters))
}

// fillRows makes clusters in each row of some sectors.
func fillRows(sectors []int, visit func(row int, add func(pad, time float64))) sample {
	var rows []cctest.Cluster
	for _, sector := range sectors {
		for row := range geometry.Rows {
			visit(row, func(pad, time float64) {
				rows = append(rows, cctest.Cluster{
					Sector: uint8(sector), Row: uint8(row), Pad: uint16(pad * packing), Time: uint32(time * packing),
					SigmaPad: 16, SigmaTime: 20, QMax: 20, QTot: 80,
				})
			})
		}
	}
	return sample{Timeframe: Timeframe{Clusters: cctest.Table(rows), DriftMap: drift.Nominal(), Bz: sim.NominalBz}, Orbits: geometry.MaxOrbits}
}

// hopeless has inputs without real tracks.
var hopeless = map[string]func() sample{
	"empty": func() sample { return fillRows(nil, nil) },
	"noise": func() sample {
		random := rand.New(rand.NewPCG(3, 4))
		return fillRows([]int{0, 17, 30}, func(row int, add func(pad, time float64)) {
			for range 400 {
				add(random.Float64()*float64(geometry.Pads(row)-1), 400*random.Float64())
			}
		})
	},
	"saturated": func() sample {
		return fillRows([]int{4}, func(row int, add func(pad, time float64)) {
			for i := range 30 * geometry.Pads(row) / 2 {
				add(float64(2*i%geometry.Pads(row)), float64(2*i/geometry.Pads(row)*2))
			}
		})
	},
	"all in one place": func() sample {
		return fillRows([]int{20}, func(_ int, add func(pad, time float64)) {
			for range 400 {
				add(30, 100_000)
			}
		})
	},
}

func TestInputWithoutRealTracks(t *testing.T) {
	for name, input := range hopeless {
		t.Run(name, func(t *testing.T) {
			s := input()
			tracker := s.track(t, 2)
			requireConsistent(t, s, tracker)
			if size := tracker.Size(); (name == "empty" || name == "noise") && 1000*size.Hits > s.Clusters.Len() {
				t.Errorf("%+v from %d clusters", size, s.Clusters.Len())
			}
		})
	}
}

func TestWildHelices(t *testing.T) {
	distorted, err := drift.Merge(geometry.NominalDrift(), drift.NominalSource, spaceCharge(20))
	cctest.Check(t, err)
	tracker := new(Tracker)
	rapid.Check(t, func(t *rapid.T) {
		type curve struct{ pad, time, padSlope, timeSlope, bend float64 }
		curves := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) curve {
			draw := func(from, to float64) float64 { return rapid.Float64Range(from, to).Draw(t, "") }
			return curve{draw(0, 140), draw(0, 600), draw(-2, 2), draw(-6, 6), draw(-0.2, 0.2)}
		}), 1, 6).Draw(t, "curves")
		sector := rapid.IntRange(0, sectorsPerSide-2).Draw(t, "sector")
		s := fillRows([]int{sector, sector + 1, sector + sectorsPerSide}, func(row int, add func(pad, time float64)) {
			for _, c := range curves {
				x := float64(row - 70)
				if pad, time := c.pad+x*(c.padSlope+x*c.bend), c.time+x*c.timeSlope; pad >= 0 && pad < 1000 && time >= 0 {
					add(pad, time)
				}
			}
		})
		s.Bz = rapid.SampledFrom([]float32{0, 1e-30, 0.1, -5, MaxBz}).Draw(t, "bz")
		s.DriftMap = []*tpcdata.DriftMap{drift.Nominal(), distorted}[rapid.IntRange(0, 1).Draw(t, "map")]
		if err := tracker.Find(context.Background(), s.Timeframe, 2); err != nil {
			t.Fatal(err)
		}
		requireConsistent(t, s, tracker)
	})
}

func TestRefusals(t *testing.T) {
	for want, spoil := range map[string]func(*Timeframe){
		"differ in length":       func(tf *Timeframe) { tf.Clusters.Pad = nil },
		"sector 36":              func(tf *Timeframe) { tf.Clusters.Sector[tf.Clusters.Len()-1] = 36 },
		"row 152":                func(tf *Timeframe) { tf.Clusters.Row[151] = 152 },
		"order of their sectors": func(tf *Timeframe) { tf.Clusters.Row[7] = 100 },
		"time bin 262144":        func(tf *Timeframe) { tf.Clusters.Time[3] = timeLimit },
		"field of NaN":           func(tf *Timeframe) { tf.Bz = float32(math.NaN()) },
		"drift velocity of 0":    func(tf *Timeframe) { tf.DriftMap.Velocity = 0 },
		"5 nodes":                func(tf *Timeframe) { tf.DriftMap.Shift = make([][3]float32, 5) },
	} {
		s := fillRows([]int{2, 35}, func(_ int, add func(pad, time float64)) { add(30, 100) })
		spoil(&s.Timeframe)
		if err := new(Tracker).Find(t.Context(), s.Timeframe, 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAngleAndLogarithm(t *testing.T) {
	for i := -999; i <= 1000; i++ {
		want := math.Pi * float64(i) / 1000
		if got := angle(float32(7*math.Sin(want)), float32(7*math.Cos(want))); math.Abs(float64(got)-want) > 1e-4 {
			t.Errorf("angle %v came out as %v", want, got)
		}
		if got := logarithm(float32(math.Exp(5 * want))); math.Abs(float64(got)-5*want) > 0.031 {
			t.Errorf("logarithm %v came out as %v", 5*want, got)
		}
	}
}

func TestArm64BuildHasNoFusedMultiplyAdd(t *testing.T) { fusetest.RequireNone(t, "filter.go") }
