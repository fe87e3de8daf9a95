package gainfit

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

func TestLogarithms(t *testing.T) {
	for n, log := range logTable() {
		if n > 0 && (math.Abs(float64(log)-math.Log2(float64(n))*(1<<fractionBits)) > 1.01 || math.Abs(power(-int64(log))*float64(n)-1) > 2e-5) {
			t.Fatalf("the logarithm of %d is %d, and its power %v", n, log, power(int64(log)))
		}
	}
}

func gainsOf(gain func(sector, row, pad int) float32) *calib.PadGain {
	gains := &calib.PadGain{}
	for sector := range geometry.Sectors {
		for row := range geometry.Rows {
			for pad := range geometry.Pads(row) {
				gains.Gain = append(gains.Gain, gain(sector, row, pad))
			}
		}
	}
	return gains
}

// uneven has structure from whole sectors down to patches, and none that all sectors share.
func uneven(sector, row, pad int) float32 {
	step := func(n int) float32 { return []float32{0.875, 1 / 0.875}[n%2] }
	return step(sector) * step(sector/2+row/8+pad*2/geometry.Pads(row))
}

func even(int, int, int) float32 { return 1 }

// tracks returns the clusters of radial tracks. Each has its own ionisation, and the charge depends on the row.
func tracks(seed uint64, perSector int, truth, applied *calib.PadGain) *tpcdata.Clusters {
	random, c := rand.New(rand.NewPCG(seed, 0)), &tpcdata.Clusters{}
	for sector := range geometry.Sectors {
		paths := make([]struct{ across, time, ionisation int }, perSector)
		for i := range paths {
			paths[i].across, paths[i].time, paths[i].ionisation = random.IntN(1000), random.IntN(1024*64), 5+random.IntN(10)
		}
		for row := range geometry.Rows {
			for _, path := range paths {
				pad := path.across * geometry.Pads(row) / 1000
				at := sector*geometry.PadsPerSector + geometry.PadOffset(row) + pad
				charge := float32(path.ionisation*(3+random.IntN(8))*(1+row/63)) * truth.Gain[at] / applied.Gain[at]
				c.Sector, c.Row, c.Pad = append(c.Sector, uint8(sector)), append(c.Row, uint8(row)), append(c.Pad, uint16(pad*padUnits))
				c.Time, c.QMax = append(c.Time, uint32(path.time)), append(c.QMax, uint16(charge))
			}
		}
	}
	return c
}

func add(tb testing.TB, charges *Charges, clusters *tpcdata.Clusters, applied *calib.PadGain) *Charges {
	if err := charges.Add(clusters, NewApplied(applied)); err != nil {
		tb.Fatal(err)
	}
	return charges
}

func TestFit(t *testing.T) {
	ones, truth := gainsOf(even), gainsOf(uneven)
	// A pattern from pad to pad is finer than a fit can see.
	fine := gainsOf(func(sector, row, pad int) float32 { return uneven(sector, row, pad) * (0.75 + 0.5*float32(pad%2)) })
	onlyFine := gainsOf(func(_, _, pad int) float32 { return 0.75 + 0.5*float32(pad%2) })
	for name, c := range map[string]struct {
		truth, applied *calib.PadGain
		tracks         int
		most           float64
	}{
		"from nothing":                  {truth, ones, 300, 0.06},
		"few tracks still help":         {truth, ones, 30, 0.14},
		"a wrong map is undone":         {ones, truth, 300, 0.06},
		"the applied map is folded in":  {fine, onlyFine, 300, 0.06},
		"a right map stays":             {fine, fine, 300, 0.01},
		"a right map stays, few tracks": {fine, fine, 30, 0.02},
	} {
		result := add(t, new(Charges), tracks(1, c.tracks, c.truth, c.applied), c.applied).Fit(100)
		if got := Deviation(result.Gain, c.truth.Gain); !(got < c.most) {
			t.Errorf("%s: the RMS went from %.3f to %.3f, want under %v", name, Deviation(c.applied.Gain, c.truth.Gain), got, c.most)
		}
	}
}

func TestMapMayChangeWithinASlot(t *testing.T) {
	ones, truth := gainsOf(even), gainsOf(uneven)
	before, after := tracks(1, 150, truth, ones), tracks(2, 150, truth, truth)
	whole := add(t, add(t, new(Charges), before, nil), after, truth).Fit(100)
	merged := add(t, new(Charges), after, truth)
	merged.Merge(add(t, new(Charges), before, nil))
	if got := Deviation(whole.Gain, truth.Gain); got > 0.015 || !slices.Equal(whole.Gain, merged.Fit(100).Gain) {
		t.Errorf("the RMS is %.3f, or merging changes the result", got)
	}
}

func TestResultHasTheSameBitsEverywhere(t *testing.T) {
	gains := add(t, new(Charges), tracks(1, 50, gainsOf(uneven), gainsOf(even)), nil).Fit(100).Gain
	bytes, _ := binary.Append(nil, binary.LittleEndian, gains)
	if got, want := crc32.ChecksumIEEE(bytes), uint32(0x6a779160); got != want {
		t.Errorf("the CRC is %#x, want %#x", got, want)
	}
}

func TestWhatCannotBeMeasuredIsKept(t *testing.T) {
	applied := gainsOf(uneven)
	clusters := tracks(1, 100, gainsOf(even), applied)
	applied.Gain[5] = 0 // a dead pad
	upTo := func(sector uint8) *Charges {
		end := slices.Index(clusters.Sector, sector)
		return add(t, new(Charges), &tpcdata.Clusters{Sector: clusters.Sector, Row: clusters.Row, Pad: clusters.Pad, QMax: clusters.QMax, Time: clusters.Time[:end]}, applied)
	}
	if upTo(1).Enough(1) || upTo(4).Enough(6301) || !upTo(4).Enough(6300) || new(Charges).Enough(0) {
		t.Error("enough is two sectors with the least number of clusters in a stack")
	}
	result, outer := upTo(4).Fit(6300), geometry.PadOffset(63)
	if result.Stacks != 4 || result.Gain[5] != 0 || result.Gain[6] == applied.Gain[6] ||
		!slices.Equal(result.Gain[3*geometry.PadsPerSector+outer:], applied.Gain[3*geometry.PadsPerSector+outer:]) {
		t.Errorf("%d stacks were measured, and the first gains are %v", result.Stacks, result.Gain[:8])
	}
	clusters.Row[7] = geometry.Rows
	if err := new(Charges).Add(clusters, NewApplied(nil)); err == nil || !strings.Contains(err.Error(), "cluster 7") {
		t.Errorf("a cluster outside the TPC: %v", err)
	}
}

func BenchmarkGainFit(b *testing.B) {
	clusters, applied, charges := tracks(1, 1000, gainsOf(uneven), gainsOf(even)), NewApplied(nil), new(Charges)
	b.Run("add", func(b *testing.B) {
		for b.Loop() {
			_ = charges.Add(clusters, applied)
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*clusters.Len()), "ns/cluster")
	})
	b.Run("fit", func(b *testing.B) {
		for add(b, charges, clusters, nil); b.Loop(); {
			charges.Fit(100)
		}
	})
}
