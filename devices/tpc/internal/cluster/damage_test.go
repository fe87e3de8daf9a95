package cluster

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// busyPages returns the pages of a region that is busy across an orbit's end, each on its own.
func busyPages(tb testing.TB, format, bins int) [][]byte {
	var samples []zsenc.Sample
	random := rand.New(rand.NewPCG(3, 4))
	for i := range bins * 17 * 66 {
		if random.IntN(3) == 0 {
			samples = append(samples, zsenc.Sample{Row: uint8(i / 66 % 17), Pad: uint8(i % 66), Bin: uint32(400 + i/66/17), Amplitude: uint16(random.IntN(400))})
		}
	}
	var pages [][]byte
	for _, block := range rawtest.Encode(tb, zsenc.Config{Format: format, Wiring: simulatorWiring}, samples) {
		pages = slices.AppendSeq(pages, slices.Chunk(block, zspage.Size))
	}
	return pages
}

func mustFind(ctx context.Context, t reporter, finder *Finder, payloads []zs.Payload) *Result {
	result, err := finder.Find(ctx, payloads, 0)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return result
}

// requireNoTrace checks that both finders give what the first gives without the pages that it skips.
// Each payload is one page.
func requireNoTrace(ctx context.Context, t reporter, finders [2]*Finder, payloads []zs.Payload) {
	damaged := mustFind(ctx, t, finders[0], payloads)
	other := mustFind(ctx, t, finders[1], payloads)
	requireRows(t, "other path", rowsOf(&other.Clusters), rowsOf(&damaged.Clusters))
	if !slices.Equal(other.Faults, damaged.Faults) {
		t.Fatalf("the paths find faults %v and %v", damaged.Faults, other.Faults)
	}
	rest := slices.DeleteFunc(slices.Clone(payloads), func(p zs.Payload) bool {
		return slices.ContainsFunc(damaged.Faults, func(f zs.Fault) bool { return f.Offset == p.Offset && f.Kind != zs.LostBlock })
	})
	requireRows(t, "without the skipped pages", rowsOf(&damaged.Clusters), rowsOf(&mustFind(ctx, t, finders[0], rest).Clusters))
}

func bothPaths(t reporter, settings Settings) [2]*Finder {
	return [2]*Finder{
		mustFinder(t, Config{Settings: settings, Wiring: simulatorWiring, Threads: 2}),
		mustFinder(t, Config{Settings: settings, Wiring: simulatorWiring, Plain: true}),
	}
}

func busyPagesByFormat(t *testing.T) *[5][][]byte {
	var clean [5][][]byte
	for format := 1; format <= 4; format++ {
		clean[format] = busyPages(t, format, 90)
	}
	return &clean
}

// drawDamaged returns the pages of one format, with some repeated, swapped or changed.
func drawDamaged(t *rapid.T, clean *[5][][]byte) [][]byte {
	pages := slices.Clone(clean[rapid.SampledFrom([]int{4, 4, 3, 2, 1}).Draw(t, "format")])
	for range rapid.IntRange(1, 3).Draw(t, "mishaps") {
		i, j := rapid.IntRange(0, len(pages)-1).Draw(t, "page"), rapid.IntRange(0, len(pages)-1).Draw(t, "other page")
		switch page := bytes.Clone(pages[i]); rapid.IntRange(0, 4).Draw(t, "mishap") {
		case 0:
			pages = slices.Insert(pages, j, page)
		case 1:
			pages[i], pages[j] = pages[j], pages[i]
		default:
			at := rapid.OneOf(rapid.IntRange(0, 100), rapid.IntRange(len(page)-16, len(page)-1), rapid.IntRange(0, len(page)-1)).Draw(t, "byte")
			page[at] ^= rapid.ByteMin(1).Draw(t, "bits")
			pages[i] = page
		}
	}
	return pages
}

func TestSkippedPagesLeaveNoTrace(t *testing.T) {
	clean := busyPagesByFormat(t)
	finders := bothPaths(t, DefaultSettings())
	rapid.Check(t, func(t *rapid.T) {
		requireNoTrace(t.Context(), t, finders, rawtest.Payloads(drawDamaged(t, clean)...))
	})
}

// The only page beyond the first fragment shortens the span in which pads are judged, everywhere.
func lastPageDecidesNoisyPads(t *testing.T) (settings Settings, pages [][]byte, damage func()) {
	samples := []zsenc.Sample{{Sector: 20, Bin: 1200, Amplitude: 80}}
	for bin := range uint32(200) { // a noisy run only if bins up to 999 are examined
		samples = append(samples, zsenc.Sample{Pad: 30, Bin: 800 + bin, Amplitude: uint16(40 + 400*(bin%2))})
	}
	pages = rawtest.Encode(t, zsenc.Config{Format: 4, Wiring: simulatorWiring}, samples)
	settings = DefaultSettings()
	settings.FragmentLength = 1000
	return settings, pages, func() {
		last := pages[len(pages)-1]
		binary.LittleEndian.PutUint16(last[len(last)-10:], 2) // its count of samples
	}
}

func TestDamagedLastPageDoesNotChangeNoisyPads(t *testing.T) {
	settings, pages, damage := lastPageDecidesNoisyPads(t)
	finder := mustFinder(t, Config{Settings: settings, Wiring: simulatorWiring})
	if n := mustFind(t.Context(), t, finder, rawtest.Payloads(pages...)).Clusters.Len(); n != 101 {
		t.Errorf("%d clusters with two fragments, want 101", n)
	}
	damage()
	if result := mustFind(t.Context(), t, finder, rawtest.Payloads(pages...)); result.Clusters.Len() != 0 || len(result.Faults) != 1 {
		t.Errorf("%d clusters and faults %v, want only one fault", result.Clusters.Len(), result.Faults)
	}
}

func TestRunStopsAtAnErrorAndRecovers(t *testing.T) {
	payloads := rawtest.Payloads(busyPages(t, 4, 20)...)
	finder := mustFinder(t, Config{Settings: DefaultSettings(), Wiring: simulatorWiring, Threads: 4})
	want := rowsOf(&mustFind(t.Context(), t, finder, payloads).Clusters)

	full := errors.New("no memory")
	out := Output{Clusters: func(int) (*tpcdata.Clusters, error) { return nil, full }}
	if err := finder.Run(t.Context(), finder.Index(payloads, 0), out); !errors.Is(err, full) {
		t.Errorf("without memory: %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := finder.Find(cancelled, payloads, 0); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	if _, err := mustFinder(t, Config{Settings: DefaultSettings()}).Find(t.Context(), payloads, 0); !errors.Is(err, zs.ErrNoWiring) {
		t.Errorf("without wiring: %v", err)
	}
	requireRows(t, "afterwards", rowsOf(&mustFind(t.Context(), t, finder, payloads).Clusters), want)
}

// A full line has the most candidates that there can be, and the latest bins round their time most.
func fullestLines(bins int) (samples []zsenc.Sample, lastBin int) {
	first, end := geometry.RegionRows(6)
	lastBin = geometry.FirstBin(geometry.MaxOrbits) - 1
	for bin := lastBin + 1 - bins; bin <= lastBin; bin++ {
		for row := first; row < end; row++ {
			for pad := range geometry.Pads(row) {
				amplitude := 30 + pad%7 + 3000*(pad%2)*((lastBin-bin+1)%2)
				samples = append(samples, zsenc.Sample{Row: uint8(row), Pad: uint8(pad), Bin: uint32(bin), Amplitude: uint16(amplitude)})
			}
		}
	}
	return samples, lastBin
}

func TestFullestLinesInTheLastOrbit(t *testing.T) {
	samples, lastBin := fullestLines(5)
	payloads := rawtest.Payloads(rawtest.Encode(t, zsenc.Config{Format: 4, Wiring: simulatorWiring}, samples)...)
	want := naiveClusters(Config{Settings: DefaultSettings()}, samples, lastBin)
	if len(want) != 3*geometry.MaxRegionPads/2 {
		t.Fatalf("the lattice has %d peaks", len(want))
	}
	for _, finder := range bothPaths(t, DefaultSettings()) {
		requireRows(t, "lattice", canonical(rowsOf(&mustFind(t.Context(), t, finder, payloads).Clusters)), want)
	}
}

func FuzzFind(f *testing.F) {
	for format := 1; format <= 4; format++ {
		pages := busyPages(f, format, 1)
		f.Add(pages[0], pages[1], format%2 == 0)
	}
	settings := DefaultSettings()
	settings.NoisyRun, settings.FragmentLength, settings.NoisyQuickCheck = 2, 24, false
	finders := map[bool][2]*Finder{true: bothPaths(f, DefaultSettings()), false: bothPaths(f, settings)}
	f.Fuzz(func(t *testing.T, first, second []byte, usual bool) {
		payloads := rawtest.Payloads(first, second)
		want := mustFind(t.Context(), t, finders[usual][1], payloads)
		requireRows(t, "vector", rowsOf(&mustFind(t.Context(), t, finders[usual][0], payloads).Clusters), rowsOf(&want.Clusters))
	})
}

func FuzzParseGain(f *testing.F) {
	f.Add([]byte("\x28\xb5\x2f\xfd\x04\x00\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if gain, err := parseGain(bytes.NewReader(data)); (gain == nil) == (err == nil) {
			t.Errorf("gain %p with error %v", gain, err)
		}
	})
}
