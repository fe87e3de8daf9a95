package zs_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

var (
	le       = binary.LittleEndian
	wiring   = geometry.SyntheticWiring()
	window   = zs.Window{FirstOrbit: 1000, LastBin: 600}
	decoders = []*zs.Decoder{zs.NewDecoder(wiring, true), zs.NewDecoder(wiring, false)}
)

type sample struct{ cru, bin, column, amplitude int }

func sorted(samples []sample) []sample {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Or(a.cru-b.cru, a.bin-b.bin, a.column-b.column) })
	return samples
}

// decode reads everything on both paths, and checks what a decoder promises for any input.
func decode(t *testing.T, blocks ...[]byte) (samples []sample, index *zs.Index) {
	t.Helper()
	for _, decoder := range decoders {
		previous, previousIndex := samples, index
		samples, index = nil, zs.NewIndex(rawtest.Payloads(blocks...), window, 2)
		for cru := range geometry.CRUs {
			if err := decoder.Open(index, cru); err != nil {
				t.Fatal(err)
			}
			region := readRegion(t, decoder, cru)
			if decoder.Interrupted() {
				decoder.Load()
				region = readRegion(t, decoder, cru)
			}
			samples = append(samples, sorted(region)...)
		}
		for i := 1; i < len(samples); i++ {
			if a, b := samples[i-1], samples[i]; a.cru == b.cru && a.bin == b.bin && a.column == b.column {
				t.Fatalf("duplicate %+v", a)
			}
		}
		if len(samples) > index.Samples() {
			t.Fatalf("%d samples exceed the bound of %d", len(samples), index.Samples())
		}
		if previousIndex != nil && (!slices.Equal(samples, previous) || !slices.Equal(index.Faults(), previousIndex.Faults())) {
			t.Fatalf("the paths differ: faults %v and %v", previousIndex.Faults(), index.Faults())
		}
	}
	return samples, index
}

func readRegion(t *testing.T, decoder *zs.Decoder, cru int) (samples []sample) {
	for bin, run := 0, decoder.Next(); run != nil; bin, run = run.Bin, decoder.Next() {
		if run.Bin < bin || run.Bin > window.LastBin {
			t.Fatalf("bin %d after %d", run.Bin, bin)
		}
		for i, column := range run.Columns {
			if int(column) < zs.Column(0, 0) || int(column) >= zs.Width(cru%geometry.Regions) || run.Amplitudes[i] > zsenc.MaxAmplitude {
				t.Fatalf("amplitude %d in column %d", run.Amplitudes[i], column)
			}
			samples = append(samples, sample{cru, run.Bin, int(column), int(run.Amplitudes[i])})
		}
	}
	return samples
}

// busyRegion returns samples of region 0 and their pages, those of half 0 first.
func busyRegion(tb testing.TB, format, bins int) (samples []sample, pages [][]byte) {
	var digits []zsenc.Sample
	random := rand.New(rand.NewPCG(5, 6))
	for i := range bins * 17 * 66 {
		if row, pad, bin, amplitude := i/66%17, i%66, 10+i/66/17, 4*random.IntN(1024); random.IntN(3) == 0 {
			digits = append(digits, zsenc.Sample{Row: uint8(row), Pad: uint8(pad), Bin: uint32(bin), Amplitude: uint16(amplitude)})
			samples = append(samples, sample{0, bin, zs.Column(row, pad), amplitude})
		}
	}
	for _, block := range rawtest.Encode(tb, zsenc.Config{Format: format, FirstOrbit: window.FirstOrbit, Wiring: wiring}, digits) {
		pages = slices.AppendSeq(pages, slices.Chunk(block, zspage.Size))
	}
	return sorted(samples), pages
}

func TestPagesMayBeArrangedInAnyWay(t *testing.T) {
	for format := 1; format <= 4; format++ {
		want, pages := busyRegion(t, format, 70)
		last := slices.IndexFunc(pages, func(page []byte) bool { return len(page) < zspage.Size })
		edited := func(edit func(page []byte)) []byte {
			var block []byte
			for _, page := range pages[:last+1] {
				block = append(block, page...)
				edit(block[len(block)-len(page):])
			}
			return block
		}
		other := bytes.Clone(pages[0])
		other[2], other[48] = 20, zspage.DetectorFieldIDC
		for name, blocks := range map[string][][]byte{
			"a page each":      pages,
			"packed":           {slices.Concat(pages...)},
			"offsets unset":    append([][]byte{edited(func(page []byte) { le.PutUint16(page[8:], 0) })}, pages[last+1:]...),
			"offsets too long": append([][]byte{edited(func(page []byte) { le.PutUint16(page[8:], 2*zspage.Size) })}, pages[last+1:]...),
			"offsets short":    append([][]byte{edited(func(page []byte) { le.PutUint16(page[8:], 96) })}, pages[last+1:]...),
			"padded":           append([][]byte{append(edited(func([]byte) {}), make([]byte, zspage.Size-len(pages[last]))...)}, pages[last+1:]...),
			"with currents":    append([][]byte{other, nil}, pages...),
		} {
			if got, index := decode(t, blocks...); !slices.Equal(got, want) || len(index.Faults()) > 0 || index.Format() != format {
				t.Errorf("format %d, %s: %d samples of %d, faults %v", format, name, len(got), len(want), index.Faults())
			} else if (index.Foreign() == 1) != (name == "with currents") {
				t.Errorf("format %d, %s: %d pages are not ZS data", format, name, index.Foreign())
			}
		}
		if format < 4 {
			slices.Reverse(pages)
			if got, index := decode(t, pages...); !slices.Equal(got, want) || len(index.Faults()) > 0 {
				t.Errorf("format %d, reversed: %d samples of %d, faults %v", format, len(got), len(want), index.Faults())
			}
		}
	}
}

func TestEachFaultSkipsJustItsPage(t *testing.T) {
	const rows, links, dense = zspage.RDHSize, zspage.RDHSize, zspage.Size - zspage.DescriptorSize // where descriptors are
	set := func(at int, values ...byte) func([]byte) { return func(page []byte) { copy(page[at:], values) } }
	add := func(at int, n int) func([]byte) {
		return func(page []byte) { le.PutUint16(page[at:], le.Uint16(page[at:])+uint16(n)) }
	}
	firstDense := func(edit func(block []byte)) func([]byte) {
		return func(page []byte) { edit(page[le.Uint16(page[dense+8:]):]) }
	}
	secondRecord := func(edit func(record []byte)) func([]byte) {
		return func(page []byte) { edit(page[le.Uint16(page[74:]):]) }
	}
	for _, c := range []struct {
		format int
		damage func(page []byte)
		want   string
	}{
		{4, set(0, 5), "RDH version 5"},
		{4, set(10, 10, 0), "used size of 10"},
		{4, set(10, 70, 0), "used size of 70"},
		{2, set(10, 1, 32), "used size is 8193"},
		{4, set(3, 0xFF), "only 360 CRUs"},
		{4, set(dense, 5), "format 5"},
		{4, set(dense, 3), "contradicts kind 22"},
		{2, set(rows, 1), "format 1 in a timeframe of format 2"},
		{4, set(dense+2, 1), "CRU 1 in its descriptor"},
		{4, set(dense+15, 0), "not 0xfd"},
		{4, add(20, -1), "before the timeframe's first"},
		{2, add(20, 2), "limit is 600"},
		{3, set(links+4, 0xFF, 0xFF), "limit is 600"},
		{4, add(dense+6, 1), "descriptor counts"},
		{3, add(links+6, -1), "descriptor counts"},
		{1, add(rows+6, 1), "descriptor counts"},
		{4, set(dense+6, 0xFF, 0xFF), "cannot fit"},
		{4, set(dense+8, 0, 0), "data offset 0"},
		{4, set(dense+8, 0xFF, 0xFF), "data offset 65535"},
		{3, set(links+8, 0xFF, 0xFF), "data offset 65535"},
		{4, set(dense+10, 0, 0), "said to continue"},
		{4, add(dense+10, 1), "beyond the payload"},
		{4, firstDense(func(block []byte) { block[2] |= 31 }), "names link 31"},
		{4, firstDense(func(block []byte) { block[2]++ }), "second sample"},
		{3, set(80+15, 0), "not 0xfc"},
		{3, set(80+13, 15), "names link 15"},
		{3, func(page []byte) { page[80+11] &= 15 }, "0 words"},
		{3, func(page []byte) { page[80+13]++ }, "second sample"},
		{2, set(73, 1), "names row 8"},
		{2, add(74, 1), "puts a row at byte"},
		{2, set(10, 0, 28), "beyond the payload"},
		{2, secondRecord(func(record []byte) { record[0] = 0 }), "no run"},
		{2, secondRecord(func(record []byte) { record[1] = 70 }), "which has"},
		{2, secondRecord(func(record []byte) { record[4] = record[2] }), "do not rise"},
		{2, secondRecord(func(record []byte) { record[3] = record[1] }), "second sample"},
	} {
		_, pages := busyRegion(t, c.format, 70)
		want, _ := decode(t, slices.Delete(slices.Clone(pages), 1, 2)...)
		c.damage(pages[1])
		got, index := decode(t, slices.Concat(pages[:3]...), slices.Concat(pages[3:]...))
		faults := slices.DeleteFunc(index.Faults(), func(f zs.Fault) bool { return f.Kind == zs.LostBlock })
		if len(faults) != 1 || faults[0].Offset != zspage.Size || !strings.Contains(faults[0].Cause, c.want) || !slices.Equal(got, want) {
			t.Errorf("format %d, %q: faults %v, %d samples, want %d", c.format, c.want, faults, len(got), len(want))
		}
	}
}

func TestRepeatedPageIsSkipped(t *testing.T) {
	for format := 1; format <= 4; format++ {
		want, pages := busyRegion(t, format, 70)
		got, index := decode(t, slices.Insert(pages, 1, pages[0])...)
		if faults := index.Faults(); !slices.Equal(got, want) || len(faults) != 1 || faults[0].Offset != zspage.Size {
			t.Errorf("format %d: faults %v, %d samples, want %d", format, faults, len(got), len(want))
		}
	}
}

func TestPadsOfARowMayComeInAnyOrderButOnce(t *testing.T) {
	page := func(pads ...uint8) []byte {
		var digits []zsenc.Sample
		for _, pad := range pads {
			digits = append(digits, zsenc.Sample{Pad: pad, Bin: 7, Amplitude: 40})
		}
		return rawtest.Encode(t, zsenc.Config{Format: 2, FirstOrbit: window.FirstOrbit}, digits)[0]
	}
	const firstRun = zspage.RDHSize + zspage.RowDescriptorSize + 3
	falling, twice := page(3, 10), page(3, 10)
	falling[firstRun], falling[firstRun+2], twice[firstRun+2] = 10, 3, 3
	for name, c := range map[string]struct {
		pages           [][]byte
		samples, faults int
	}{
		"rising pages":           {[][]byte{page(3, 4), page(5)}, 3, 0},
		"falling pages":          {[][]byte{page(5), page(3, 4)}, 3, 0},
		"falling runs":           {[][]byte{falling}, 2, 0},
		"twice in a record":      {[][]byte{twice}, 0, 1},
		"twice at a page's end":  {[][]byte{page(3, 4), page(4, 5)}, 2, 1},
		"twice after a low last": {[][]byte{falling, page(10)}, 2, 1},
	} {
		if got, index := decode(t, c.pages...); len(got) != c.samples || len(index.Faults()) != c.faults {
			t.Errorf("%s: samples %v, faults %v", name, got, index.Faults())
		}
	}
}

func TestBlockWithoutItsOtherPageIsReported(t *testing.T) {
	all, pages := busyRegion(t, 4, 70)
	for want, kept := range map[string][][]byte{
		"there is none":    pages[:1],
		"goes from 0 to 2": slices.Delete(slices.Clone(pages), 1, 2),
		"before counter 1": pages[1:],
	} {
		got, index := decode(t, kept...)
		faults := index.Faults()
		if len(faults) != 1 || faults[0].Kind != zs.LostBlock || !strings.Contains(faults[0].Cause, want) || len(got) == 0 || len(got) >= len(all) {
			t.Errorf("%q: faults %v, %d samples", want, faults, len(got))
		}
	}
}

func TestBlockOutsideItsDescriptorIsKeptWithinTheLimit(t *testing.T) {
	want, pages := busyRegion(t, 4, 1)
	setBin := func(bin uint16) { le.PutUint16(pages[0][64:], le.Uint16(pages[0][64:])&15|bin*8<<4) }
	setBin(300)
	if got, index := decode(t, pages...); len(got) != len(want) || got[len(got)-1].bin != 300 || len(index.Faults()) > 0 {
		t.Errorf("%d samples of %d, faults %v", len(got), len(want), index.Faults())
	}
	pages[0][20]++ // the orbit
	if _, index := decode(t, pages...); len(index.Faults()) != 1 || index.Faults()[0].Kind != zs.OutOfTime {
		t.Errorf("faults %v", index.Faults())
	}
}

func TestTriggers(t *testing.T) {
	const physics, pulser, valid = 1 << 12, 1 << 13, 1 << 15
	config := zsenc.Config{Format: 4, FirstOrbit: 1<<32 - 1, Wiring: wiring, Triggers: map[int]zsenc.TriggerWord{
		0: {valid | physics | 5, 77, valid | pulser | 3000},
		1: {0, valid | physics | 9},
		2: {valid | physics | pulser | 1},
	}}
	index := zs.NewIndex(rawtest.Payloads(rawtest.Encode(t, config, nil)...), zs.Window{FirstOrbit: config.FirstOrbit, LastBin: 4000}, 4)
	want := &tpcdata.Triggers{Orbit: []uint32{1<<32 - 1, 1<<32 - 1, 1}, BunchCrossing: []uint16{5, 3000, 1}, Type: []uint8{1, 2, 3}}
	if got := index.Triggers(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzDecode(f *testing.F) {
	for format := 1; format <= 4; format++ {
		_, pages := busyRegion(f, format, 1)
		f.Add(pages[0], pages[1])
	}
	_, pages := busyRegion(f, 4, 28) // with a block that continues
	f.Add(pages[0], pages[1])
	f.Fuzz(func(t *testing.T, first, second []byte) {
		_, index := decode(t, first, second)
		index.Triggers()
	})
}
