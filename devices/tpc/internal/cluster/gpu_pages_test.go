package cluster

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/gpu/gputest"
)

// fewSamples returns the two pages of a region with some short runs and a long one, in the last bins of triggered time.
func fewSamples(tb testing.TB, format int) [][]byte {
	var samples []zsenc.Sample
	for i := range 14 {
		samples = append(samples, zsenc.Sample{Row: uint8(140 + i%3*3), Pad: uint8(i/6 + i%2*126), Bin: uint32(597 + i/6), Amplitude: uint16(100 * i)})
	}
	for pad := range uint8(90) {
		samples = append(samples, zsenc.Sample{Row: 141, Pad: 10 + pad, Bin: 599, Amplitude: 4 * uint16(pad)})
	}
	return rawtest.Encode(tb, zsenc.Config{Format: format, Wiring: simulatorWiring}, samples)
}

// Random damage mostly hits values. Here every bit of the headers has its turn, so each check of the CPU needs its twin.
func TestGPUJudgesEveryFlippedBitLikeTheCPU(t *testing.T) {
	g := mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{Variant: "one-wave"}))
	for format := 1; format <= 4; format++ {
		page, settled := fewSamples(t, format)[0], 0
		var variants [][]byte
		for bit := 8 * zspage.RDHSize; bit < 8*len(page); bit++ {
			// A timeframe has a damaged copy in each sector.
			variant, cru := bytes.Clone(page), uint16(geometry.CRU(len(variants)%geometry.Sectors, 9))
			descriptor := zspage.RDHSize
			if format == zspage.FormatDense {
				descriptor = len(page) - zspage.DescriptorSize
			}
			binary.LittleEndian.PutUint16(variant[2:], cru<<7|uint16(zspage.KindOf(format)))
			binary.LittleEndian.PutUint16(variant[descriptor+2:], cru)
			variant[bit/8] ^= 1 << (bit % 8)
			variants = append(variants, variant)
		}
		for pages := range slices.Chunk(variants, geometry.Sectors) {
			e := fromPages(pages...)
			e.config.Settings.Triggered = true
			requireAsOnCPU(t.Context(), t, g, e)
			settled += g.Last.Settled
		}
		if settled < 50 || settled > len(variants)/2 {
			t.Errorf("format %d: the GPU refused %d of %d pages", format, settled, len(variants))
		}
	}
}

func rawHeader(format, counter, size int) []byte {
	header := make([]byte, zspage.RDHSize)
	header[0], header[2], header[48] = 7, byte(zspage.KindOf(format)), zspage.DetectorFieldZS
	binary.LittleEndian.PutUint16(header[10:], uint16(size))
	binary.LittleEndian.PutUint16(header[36:], uint16(counter))
	return header
}

// densePage returns a page of format 4 for the first endpoint, whose payload ends with the given bytes.
func densePage(counter, size, blocks, samples int, before, end []byte) []byte {
	page, le := make([]byte, size), binary.LittleEndian
	copy(page, rawHeader(zspage.FormatDense, counter, size))
	descriptor := page[size-zspage.DescriptorSize:]
	begin := size - len(descriptor) - len(end)
	copy(page[zspage.RDHSize:], before)
	copy(page[begin:], end)
	descriptor[0], descriptor[15] = zspage.FormatDense, zspage.DescriptorMagic
	le.PutUint16(descriptor[6:], uint16(samples))
	le.PutUint16(descriptor[8:], uint16(begin))
	le.PutUint16(descriptor[10:], uint16(blocks))
	if size == zspage.Size {
		descriptor[12] = zspage.FlagContinues
	}
	return page
}

func TestGPUJoinsABlockCutAtAnyByte(t *testing.T) {
	g := mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{Variant: "one-wave"}))
	// Two links in a bin outside the descriptor's time, the first with all groups. An empty block follows.
	block := []byte{0x02, 0xF0, 0x23, 1, 0, 0, 2, 0, 0, 0, 0, 4, 128, 0x84, 0x01, 3, 64, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0, 0}
	for cut := range block {
		for blocks := 1; blocks <= 2; blocks++ {
			rest := block[cut:]
			e := fromPages(densePage(0, zspage.Size, blocks, 7, nil, block[:cut]), densePage(1, zspage.RDHSize+len(rest)+zspage.DescriptorSize, 0, 0, rest, nil))
			want := 7
			if blocks == 2 && cut < len(block)-2 { // only the last block may be cut
				want = 0
			}
			if got := requireAsOnCPU(t.Context(), t, g, e); got.digits.Len() != want {
				t.Errorf("%d blocks, cut at byte %d: %d digits and faults %v", blocks, cut, got.digits.Len(), got.faults)
			}
		}
	}
}

// Each of these pages has one fault, which no single bit makes: their counts of samples are right.
func TestGPUJudgesCraftedPagesLikeTheCPU(t *testing.T) {
	g := mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{Variant: "one-wave"}))
	for _, c := range []struct {
		cause   string
		payload []byte // from the descriptor on
	}{
		{"has no run", []byte{2, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0}},
		{"beyond the payload", []byte{2, 1, 0, 0, 0, 0, 1, 0, 1, 0, 1, 5, 1, 9}},
		{"beyond the payload", []byte{2, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0}},
		{"names row 8", []byte{2, 1, 0, 0, 0, 0, 1, 0, 0, 1, 1, 5, 1, 9, 0}},
		{"outside its payload", []byte{3, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, zspage.DescriptorMagic}},
	} {
		page := append(rawHeader(int(c.payload[0]), 0, zspage.RDHSize+len(c.payload)), c.payload...)
		if got := requireAsOnCPU(t.Context(), t, g, fromPages(page)); !strings.Contains(fmt.Sprint(got.faults), c.cause) {
			t.Errorf("got %v, want %q", got.faults, c.cause)
		}
	}
}

func FuzzGPU(f *testing.F) {
	for format := 1; format <= 4; format++ {
		pages := fewSamples(f, format)
		f.Add(pages[0], pages[1], format%2 == 0)
	}
	cut := busyPages(f, zspage.FormatDense, 20)
	f.Add(cut[0], cut[1], false)
	g := mustGPU(f, gputest.Load(f, Stage(DefaultSettings()), gputest.Config{Variant: "one-wave"}))
	f.Fuzz(func(t *testing.T, first, second []byte, triggered bool) {
		// In one buffer, the second page may start at any byte.
		both, e := slices.Concat(first, second), fromPages()
		e.payloads, e.config.Settings.Triggered = rawtest.Payloads(both[:len(first)], both[len(first):]), triggered
		requireAsOnCPU(t.Context(), t, g, e)
	})
}
