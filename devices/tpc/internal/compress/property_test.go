package compress

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// wildTimeframe makes tracks that wander through rows, sectors and legs, with positions out of range,
// hits that repeat or belong to others, and clusters in no order of time.
func wildTimeframe(seed uint64, tracks, maxHits, loose int) Timeframe {
	random := rand.New(rand.NewPCG(seed, 0))
	rarely := func() bool { return random.IntN(20) == 0 }
	in := Timeframe{
		Tracks:     &tpcdata.Tracks{},
		Bz:         []float32{-5.00668, 2, 0}[random.IntN(3)],
		MaxTimeBin: []int32{0, 892, 300000}[random.IntN(3)],
	}
	type made struct {
		cctest.Cluster
		owner, number int32
	}
	var all []made
	add := func(sector, row, pad, time int, owner int32) {
		all = append(all, made{cctest.Cluster{
			Sector: uint8(sector), Row: uint8(row), Pad: uint16(pad), Time: uint32(time) & timeMask,
			SigmaTime: uint8(random.Uint32()), SigmaPad: uint8(random.Uint32()), Flags: uint8(random.Uint32()),
			QMax: uint16(random.IntN(maxRoundedQMax + 1)), QTot: uint16(random.IntN(maxRoundedQTot + 1)),
		}, owner, int32(len(all))})
	}
	t := in.Tracks
	for track := range tracks {
		t.QPt, t.HitCount = append(t.QPt, float32(random.NormFloat64()*math.Pow(30, random.Float64()*2-1))), append(t.HitCount, uint32(random.IntN(maxHits+1)))
		t.Flags = append(t.Flags, []uint8{0, tpcdata.TrackValid | tpcdata.TrackMergedLooper, tpcdata.TrackValid}[min(random.IntN(20), 2)])
		sector, row, pad, time, leg := random.IntN(36), random.IntN(152), random.IntN(5000), random.IntN(60000), uint8(0)
		for range t.HitCount[track] {
			row, pad, time = (row+151+random.IntN(3)/2)%152, pad+random.IntN(61)-30, time+random.IntN(100)-40
			if rarely() {
				sector, leg = (sector+[]int{0, 1, 35, 18}[random.IntN(4)])%36, leg+uint8(random.IntN(2))
			}
			add(sector, row, pad, time, int32(track))
			cluster, flags := len(all)-1, uint8(0)
			if rarely() {
				cluster, flags = max(cluster-random.IntN(10), 0), uint8(random.IntN(2))
			}
			t.Hits.Cluster, t.Hits.Leg, t.Hits.Flags = append(t.Hits.Cluster, uint32(cluster)), append(t.Hits.Leg, leg), append(t.Hits.Flags, flags)
		}
	}
	for range loose {
		add(35*random.IntN(2), 151, random.IntN(1<<16), random.IntN(1<<24), tpcdata.NoOwner)
	}

	slices.SortStableFunc(all, func(a, b made) int { return int(placeOf(a.Sector, a.Row)) - int(placeOf(b.Sector, b.Row)) })
	rows, where := make([]cctest.Cluster, len(all)), make([]uint32, len(all))
	for i, m := range all {
		rows[i], where[m.number] = m.Cluster, uint32(i)
		t.Owners.Track, t.Owners.Flags = append(t.Owners.Track, m.owner), append(t.Owners.Flags, uint8(min(random.IntN(30), 3)^2))
	}
	gather(t.Hits.Cluster, where, t.Hits.Cluster)
	in.Clusters = cctest.Table(rows)
	return in
}

func drawTimeframe(t *rapid.T) Timeframe {
	return wildTimeframe(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(0, 3*window).Draw(t, "tracks"),
		rapid.IntRange(0, 30).Draw(t, "hits"), rapid.IntRange(0, 500).Draw(t, "loose"))
}

func TestNothingIsLostInAnyModeOrOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in, settings := drawTimeframe(t), Lossless()
		settings.Mode, settings.SortOrder = rapid.Uint8Max(allModes).Draw(t, "mode"), rapid.Uint8Max(SortNothing).Draw(t, "order")
		threads := rapid.IntRange(2, 5).Draw(t, "threads")
		columns, losses := encode(t, in, settings, 1)
		got := decode(t, columns, DecodeSettings{}, 1)
		cctest.Same(t, got, cctest.Rows(in.Clusters))
		portably(func() {
			again, _ := encode(t, in, settings, threads)
			if losses != (Losses{}) || !reflect.DeepEqual(again, columns) || !slices.Equal(decode(t, again, DecodeSettings{}, threads), got) {
				t.Fatalf("portable code on threads gives other bits, or %+v were lost", losses)
			}
		})
	})
}

func TestLossesAreCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in, settings := drawTimeframe(t), Lossless()
		settings.Rejection = rapid.Uint8Max(RejectJunkAndUnowned).Draw(t, "rejection")
		exact, _ := encode(t, in, settings, 1)
		settings.ChargeBits, settings.WidthBits = rapid.Uint8Max(17).Draw(t, "charge"), rapid.Uint8Max(9).Draw(t, "width")
		rounded, losses := encode(t, in, settings, 2)

		var want Losses
		for _, owner := range in.Tracks.Owners.Track {
			if owner == tpcdata.NoOwner && settings.Rejection == RejectJunkAndUnowned {
				want.UnownedClusters++
			}
		}
		want.JunkClusters = in.Clusters.Len() - rounded.Len() - want.UnownedClusters
		changed := map[bool]int{true: 1}
		before := decode(t, exact, DecodeSettings{}, 1)
		for i, c := range decode(t, rounded, DecodeSettings{}, 1) {
			want.RoundedCharges += changed[c.QMax != before[i].QMax] + changed[c.QTot != before[i].QTot]
			want.RoundedWidths += changed[c.SigmaPad != before[i].SigmaPad] + changed[c.SigmaTime != before[i].SigmaTime]
		}
		if losses != want {
			t.Fatalf("the losses are given as %+v, but are %+v", losses, want)
		}
	})
}

func TestRowsAreSorted(t *testing.T) {
	in := wildTimeframe(1, 0, 0, 3*run)
	in.Tracks = nil
	keys := []func(c cctest.Cluster) []uint32{
		SortByTime:       func(c cctest.Cluster) []uint32 { return []uint32{c.Time} },
		SortByPad:        func(c cctest.Cluster) []uint32 { return []uint32{uint32(c.Pad)} },
		SortByCoarseTime: func(c cctest.Cluster) []uint32 { return []uint32{c.Time / 8, uint32(c.Pad)} },
		SortByCoarsePad:  func(c cctest.Cluster) []uint32 { return []uint32{uint32(c.Pad / 8), c.Time} },
		SortNothing:      func(cctest.Cluster) []uint32 { return nil },
	}
	for order, key := range keys {
		want := cctest.Rows(in.Clusters)
		split := slices.Index(in.Clusters.Sector, 35)
		for _, row := range [][]cctest.Cluster{want[:split], want[split:]} {
			for piece := range slices.Chunk(row, run) {
				slices.SortStableFunc(piece, func(a, b cctest.Cluster) int { return slices.Compare(key(a), key(b)) })
			}
		}
		settings := Lossless()
		settings.SortOrder = uint8(order)
		if columns, _ := encode(t, in, settings, 2); !slices.Equal(decode(t, columns, DecodeSettings{}, 2), want) {
			t.Errorf("sort order %d is not kept", order)
		}
	}
}

func TestPackTimeWrapsExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		time := float32(math.Ldexp(rapid.Float64Range(0, 1).Draw(t, "fraction"), rapid.IntRange(-8, 60).Draw(t, "exponent")))
		want := int32(math.Mod(math.Floor(packing*float64(time)+0.5), timeMask+1))
		if got := packTime(time); got != want {
			t.Fatalf("%v is packed as %d, want %d", time, got, want)
		}
	})
	if got := packTime(float32(math.Inf(1))); got != 0 {
		t.Errorf("infinity is packed as %d", got)
	}
}

// FuzzDecode damages sound columns. Every five bytes pick a column, a row and a value.
func FuzzDecode(f *testing.F) {
	f.Add(uint8(6), float32(-5), int32(892), float32(0), []byte{})
	f.Add(uint8(6), float32(0), int32(0), float32(-3), []byte{12, 3, 0, 40, 0, 14, 9, 0, 255, 255})
	f.Add(uint8(4), float32(1e30), int32(1<<30), float32(1e30), []byte{5, 0, 0, 0, 0})
	f.Add(uint8(7), float32(40), int32(1), float32(0), []byte{11, 7, 0, 100, 0, 13, 8, 0, 0, 200})
	sound, _ := encode(f, wildTimeframe(7, 40, 30, 20), Lossless(), 1)
	f.Fuzz(func(t *testing.T, mode uint8, bz float32, maxTimeBin int32, shift float32, damage []byte) {
		c := *sound
		c.Mode, c.Bz, c.MaxTimeBin = mode, bz, maxTimeBin
		var columns []reflect.Value
		cctest.EachColumn(&c, func(_ string, column reflect.Value) {
			if column.Len() > 0 {
				column.Set(reflect.AppendSlice(column.Slice3(0, 0, 0), column))
				columns = append(columns, column)
			}
		})
		for ; len(damage) >= 5; damage = damage[5:] {
			column, row := columns[int(damage[0])%len(columns)], int(damage[1])|int(damage[2])<<8
			column.Index(row % column.Len()).SetUint(uint64(damage[3]) | uint64(damage[4])*0x01010100)
		}
		settings, out := DecodeSettings{TimeShift: shift}, usedClusters(c.Len())
		decoded, err := Decode(out, &c, settings, 1)
		if err != nil {
			if !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrUnknownConditions) && settings.Validate() == nil {
				t.Fatalf("the error has no name: %v", err)
			}
			return
		}
		rows := cctest.Rows(out)[:decoded.Clusters]
		for i, row := range rows {
			if row.Sector >= geometry.Sectors || row.Row >= geometry.Rows || row.Time > timeMask ||
				i > 0 && placeOf(row.Sector, row.Row) < placeOf(rows[i-1].Sector, rows[i-1].Row) {
				t.Fatalf("cluster %d is %+v", i, row)
			}
		}
		portably(func() {
			if !slices.Equal(decode(t, &c, settings, 2), rows) {
				t.Fatal("portable code gives other clusters")
			}
		})
	})
}
