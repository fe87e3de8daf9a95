package zs

import "github.com/driftline-dpl/driftline/devices/internal/zspage"

// A buffer holds decoded samples in the order of their pages.
type buffer struct {
	columns    []uint16 // with spare room after the used ones
	amplitudes []uint16
	used       int
	blocks     []block
	sealed     int // blocks of earlier pages, which commit must not extend
}

// A block is a stretch of a buffer's samples from one time bin.
type block struct {
	start, end int
	bin        int32
	links      uint32 // bit set of the links that it holds, with repeatedLink; 0 for row-based data
}

// repeatedLink marks a block that names a link twice, and so may hold two samples for one pad.
const repeatedLink = 1 << 31

// pageRoom exceeds what decoding any page writes: a sample takes more than a byte, and only the
// last block can overrun.
const pageRoom = zspage.Size + maxBlockSize + len(blockSamples{})

// startPage makes room for a page's samples, which are written after the used ones and kept with commit.
func (b *buffer) startPage() {
	if b.sealed = len(b.blocks); b.used+pageRoom > len(b.columns) {
		more := make([]uint16, b.used+pageRoom)
		b.columns, b.amplitudes = append(b.columns[:b.used], more...), append(b.amplitudes[:b.used], more...)
	}
}

func (b *buffer) truncate(samples, blocks int) { b.used, b.blocks = samples, b.blocks[:blocks] }

// commit keeps the next n samples, as a new block or as more of the last one.
func (b *buffer) commit(n, bin int, links uint32) {
	if n == 0 {
		return
	}
	start := b.used
	b.used += n
	if count := len(b.blocks); count > b.sealed && b.blocks[count-1].bin == int32(bin) {
		last := &b.blocks[count-1]
		if last.links&links != 0 {
			links |= repeatedLink
		}
		last.end, last.links = b.used, last.links|links
		return
	}
	b.blocks = append(b.blocks, block{start: start, end: b.used, bin: int32(bin), links: links})
}

// packedSize returns the bytes that n values of the given width take.
func packedSize(n, bits int) int { return (n*bits + 7) / 8 }

// unpack fills amplitudes from a stream of 10-bit or 12-bit values, in quarter ADC counts.
func unpack(amplitudes []uint16, packed []byte, bits int) {
	width := uint(bits) % 16
	mask, scale := uint64(1)<<width-1, (12-width)%16
	// Four values fill whole bytes.
	for len(amplitudes) >= 4 && len(packed) >= 8 {
		word := le.Uint64(packed)
		amplitudes[0], amplitudes[1] = uint16(word&mask<<scale), uint16(word>>width&mask<<scale)
		amplitudes[2], amplitudes[3] = uint16(word>>(2*width)&mask<<scale), uint16(word>>(3*width)&mask<<scale)
		amplitudes, packed = amplitudes[4:], packed[width/2:]
	}
	for i := range amplitudes {
		at := uint(i) * width
		amplitudes[i] = uint16(uint64(le.Uint16(packed[at/8:])) >> (at % 8) & mask << scale)
	}
}
