package zsenc_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
)

func bySampleKey(a, b zsenc.Sample) int {
	return cmp.Or(cmp.Compare(a.Bin, b.Bin), cmp.Compare(a.Row, b.Row), cmp.Compare(a.Pad, b.Pad))
}

// randomSamples fills bursts of bins in one region, with gaps that cross the limits of pages and orbits.
func randomSamples(t *rapid.T, cru, format int) []zsenc.Sample {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	sector, region := geometry.SplitCRU(cru)
	firstRow, endRow := geometry.RegionRows(region)
	var samples []zsenc.Sample
	bin := 0
	for range rapid.IntRange(0, 4).Draw(t, "bursts") {
		bin += rapid.SampledFrom([]int{0, 1, 230, 254, 255, 256, 430, 900}).Draw(t, "gap")
		occupancy := rapid.SampledFrom([]float64{0.001, 0.1, 0.5, 1}).Draw(t, "occupancy")
		for end := bin + rapid.IntRange(1, 30).Draw(t, "bins"); bin < end; bin++ {
			for row := firstRow; row < endRow; row++ {
				for pad := range geometry.Pads(row) {
					amplitude := uint16(random.IntN(zsenc.MaxAmplitude + 1))
					if format == 1 {
						amplitude &^= 3
					}
					if random.Float64() < occupancy {
						samples = append(samples, zsenc.Sample{Sector: uint8(sector), Row: uint8(row), Pad: uint8(pad), Bin: uint32(bin), Amplitude: amplitude})
					}
				}
			}
		}
	}
	return samples
}

func decode(t rapid.TB, config zsenc.Config, endpoints []zsenc.Endpoint, cru int) ([]zsenc.Sample, *zs.Index) {
	var payloads []zs.Payload
	for _, endpoint := range endpoints {
		for _, block := range endpoint.Blocks {
			payloads = append(payloads, zs.Payload{Data: block})
		}
	}
	index := zs.NewIndex(payloads, zs.Window{FirstOrbit: config.FirstOrbit, LastBin: geometry.MaxTimeBin(32)}, 1)
	decoder := zs.NewDecoder(config.Wiring, true)
	if err := decoder.Open(index, cru); err != nil {
		t.Fatal(err)
	}
	sector, region := geometry.SplitCRU(cru)
	var samples []zsenc.Sample
	for run := decoder.Next(); run != nil; run = decoder.Next() {
		for i, column := range run.Columns {
			row, end := geometry.RegionRows(region)
			for row+1 < end && zs.Column(row+1, 0) <= int(column) {
				row++
			}
			samples = append(samples, zsenc.Sample{
				Sector: uint8(sector), Row: uint8(row), Pad: uint8(int(column) - zs.Column(row, 0)),
				Bin: uint32(run.Bin), Amplitude: run.Amplitudes[i],
			})
		}
	}
	if faults := index.Faults(); decoder.Interrupted() || len(faults) > 0 {
		t.Fatalf("the pages are flawed: %v", faults)
	}
	slices.SortFunc(samples, bySampleKey)
	return samples, index
}

func TestPagesDecodeToTheirSamples(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := zsenc.Config{Format: rapid.IntRange(1, 4).Draw(t, "format"), FirstOrbit: rapid.Uint32().Draw(t, "orbit"), Wiring: geometry.SyntheticWiring()}
		if config.Format == 4 {
			config.Triggers = rapid.MapOfN(rapid.IntRange(0, 9), rapid.Just(zsenc.TriggerWord{0x9005, 0xC123}), 0, 3).Draw(t, "triggers")
		}
		cru := rapid.IntRange(0, geometry.CRUs-1).Draw(t, "cru")
		want := randomSamples(t, cru, config.Format)
		endpoints, err := zsenc.Encode(config, want)
		if err != nil || len(endpoints) != geometry.CRUs*geometry.Halves {
			t.Fatalf("%d endpoints, %v", len(endpoints), err)
		}
		got, index := decode(t, config, endpoints, cru)
		if !slices.Equal(got, want) {
			t.Fatalf("%d samples came back as %d, or changed", len(want), len(got))
		}
		triggers := index.Triggers()
		for i, orbit := range triggers.Orbit {
			if _, ok := config.Triggers[int(orbit-config.FirstOrbit)]; !ok || triggers.BunchCrossing[i] != []uint16{5, 0x123}[i%2] {
				t.Fatalf("stray trigger in %+v", triggers)
			}
		}
		if len(triggers.Orbit) != 2*len(config.Triggers) {
			t.Fatalf("%d triggers from %d words of two", len(triggers.Orbit), len(config.Triggers))
		}
	})
}

func TestRefusals(t *testing.T) {
	rows := zsenc.Config{Format: 2}
	for _, c := range []struct {
		config  zsenc.Config
		samples []zsenc.Sample
		want    string
	}{
		{zsenc.Config{Format: 5}, nil, "format 5 does not exist"},
		{zsenc.Config{Format: 4}, nil, "needs a wiring map"},
		{zsenc.Config{Format: 2, Triggers: map[int]zsenc.TriggerWord{0: {}}}, nil, "only ZS format 4"},
		{rows, []zsenc.Sample{{Pad: 66}}, "out of range"},
		{rows, []zsenc.Sample{{Amplitude: 4096}}, "out of range"},
		{rows, []zsenc.Sample{{Amplitude: 1}, {Amplitude: 2}}, "given twice"},
	} {
		if _, err := zsenc.Encode(c.config, c.samples); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
