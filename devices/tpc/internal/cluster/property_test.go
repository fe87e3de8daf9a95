package cluster

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// The properties are seeded, unless RAPID_SEED or -rapid.seed says otherwise.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1")); err != nil {
		panic(err)
	}
	m.Run()
}

var simulatorWiring = geometry.SyntheticWiring()

var awkwardGain = sync.OnceValue(func() *Gain {
	gain, random := new(Gain), rand.New(rand.NewPCG(1, 2))
	for sector := range gain {
		for pad := range gain[sector] {
			gain[sector][pad] = []uint16{0, 32767, 32767, 65535, uint16(random.Uint32())}[random.IntN(5)]
		}
	}
	return gain
})

func drawSettings(t *rapid.T) Settings {
	small := func(name string, usual uint8) uint8 {
		return rapid.OneOf(rapid.Just(usual), rapid.Uint8Max(4), rapid.Uint8()).Draw(t, name)
	}
	return Settings{
		Orbits:     geometry.MaxOrbits,
		QMaxCutoff: small("peak", 3), QTotCutoff: small("total", 5), InnerThreshold: small("gate", 0), MinSplitNum: small("split", 1),
		QMaxCutoffSingleTime: small("single time", 0), QMaxCutoffSinglePad: small("single pad", 0),
		ValleyDepth: small("valley", 10), ValleyDepthRelative: small("relative valley", 76),
		NoisyRate:       rapid.SampledFrom([]uint16{500, 0, 250, 1000, 65535}).Draw(t, "noisy rate"),
		NoisyRun:        rapid.SampledFrom([]uint16{200, 0, 1, 7, 12, 25}).Draw(t, "noisy run"),
		NoisySaturation: rapid.SampledFrom([]uint16{700, 0, 20, 65535}).Draw(t, "saturation"),
		NoisyQuickCheck: rapid.Bool().Draw(t, "quick check"),
		ShiftTimeBins:   rapid.SampledFrom([]float32{0, 1.3, -7.7, 20, -262144}).Draw(t, "shift"),
		FragmentLength:  rapid.SampledFrom([]int{4000, 24, 40, 64, 1000}).Draw(t, "fragment"),
	}
}

// drawSamples returns patches of ties, zeros, saturation, lattices of peaks and busy pads, at the
// ends of rows and of time too. Tall patches make lines dense. Amplitudes suit every format.
func drawSamples(t *rapid.T, format int) []zsenc.Sample {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	palettes := [][]uint16{{0, 0, 12, 13, 40}, {40, 40, 44}, {4095, 4095, 4092, 2000}, {4, 30, 60, 100, 150, 400}, nil}
	byPlace := map[zsenc.Sample]uint16{}
	sector, origin := random.IntN(geometry.Sectors), rapid.SampledFrom([]int{0, 0, 0, 430, 3970}).Draw(t, "first bin")
	firstRow := rapid.SampledFrom([]int{0, 2, 14, 97, 110, 148}).Draw(t, "first row")
	for range rapid.IntRange(1, 6).Draw(t, "patches") {
		palette, fill, lattice := palettes[random.IntN(len(palettes))], random.Float64()+0.1, random.IntN(7)
		start, pads, bins, rows := origin+random.IntN(2)*random.IntN(60), 1+random.IntN(24), 1+random.IntN(14), 1+random.IntN(4)
		if random.IntN(4) == 0 {
			pads, bins, rows = 1+random.IntN(2), 5+random.IntN(60), 1
		}
		side := random.IntN(3)
		for row := firstRow; row < firstRow+rows; row++ {
			firstPad := []int{0, 5, geometry.Pads(row) - pads}[side]
			for i := range pads * bins {
				pad, bin, amplitude := firstPad+i%pads, start+i/pads, uint16(random.IntN(4096))
				if palette != nil {
					amplitude = palette[random.IntN(len(palette))]
				}
				if lattice >= 2 && lattice <= 4 && (pad%lattice != 0 || bin%lattice != 0) {
					amplitude /= 8
				}
				if format == 1 {
					amplitude &^= 3
				}
				if random.Float64() < fill {
					byPlace[zsenc.Sample{Sector: uint8(sector), Row: uint8(row), Pad: uint8(pad), Bin: uint32(bin)}] = amplitude
				}
			}
		}
	}
	samples := slices.Collect(maps.Keys(byPlace))
	for i := range samples {
		samples[i].Amplitude = byPlace[samples[i]]
	}
	return samples
}

func TestBothPathsMatchTheNaiveAlgorithm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := Config{Settings: drawSettings(t), Wiring: simulatorWiring, Threads: rapid.IntRange(1, 3).Draw(t, "threads")}
		if rapid.Bool().Draw(t, "gain") {
			config.Gain = awkwardGain()
		}
		format := rapid.IntRange(1, 4).Draw(t, "format")
		samples := drawSamples(t, format)
		payloads := rawtest.Payloads(rawtest.Encode(t, zsenc.Config{Format: format, Wiring: simulatorWiring}, samples)...)

		var want []row
		for _, config.Plain = range []bool{true, false} {
			finder := mustFinder(t, config)
			for range 2 { // the second time, the finder remembers noisy regions
				var clusters tpcdata.Clusters
				index := finder.Index(payloads, 0)
				if err := finder.Run(t.Context(), index, Output{Clusters: ClustersOnHeap(&clusters)}); err != nil || len(index.Faults()) > 0 {
					t.Fatal(err, index.Faults())
				}
				if want == nil {
					want = rowsOf(&clusters)
					requireRows(t, "plain against naive", canonical(want), naiveClusters(config, samples, index.EndBin()))
				}
				requireRows(t, "against the first plain run", rowsOf(&clusters), want)
			}
		}
	})
}

// The vector path divides by multiplying. Here every charge is shared by every number of peaks.
func TestVectorSharesAreExact(t *testing.T) {
	finder := mustFinder(t, Config{Settings: DefaultSettings()})
	if !finder.Vector() {
		t.Skip("this processor has no vector path")
	}
	p, out := finder.workers[0].pipeline, new(regionResult)
	p.places, p.out = &regionPlaces[0], out
	const column = 30
	p.peaks = append(p.peaks, startOf(10)+column)
	lines := p.lines[startOf(8).slot():][:5]
	copy(lines, p.free)
	for peaks := range uint8(9) {
		for i, l := range lines {
			for j := range 5 {
				l.votes[column-2+j] = peaks
				if i%4 != 0 && j%4 != 0 {
					l.votes[column-2+j] = max(1, peaks/2) * innerVote
				}
			}
		}
		lines[2].votes[column] = innerVote
		for charge := range int32(maxCharge + 1) {
			for _, l := range lines {
				for j := range 5 {
					l.cells[column-2+j] = cellOf(charge)
				}
			}
			lines[2].cells[column] = cellOf(maxCharge) | candidateMark
			out.reset()
			p.sum(p.peaks)
			p.sumInBatches(p.peaks)
			if both := out.clusters[0]; len(both) != 2 || both[0] != both[1] {
				t.Fatalf("charge %d among %d peaks gives %x", charge, peaks, both)
			}
		}
	}
}
