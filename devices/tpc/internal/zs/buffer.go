package zs

import "slices"

// A buffer holds decoded samples in the order of their pages.
type buffer struct {
	columns    []uint16
	amplitudes []uint16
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

func (b *buffer) truncate(samples, blocks int) {
	b.columns, b.amplitudes, b.blocks = b.columns[:samples], b.amplitudes[:samples], b.blocks[:blocks]
}

// spare returns room for n more samples, to be filled and then kept with commit.
func (b *buffer) spare(n int) (columns, amplitudes []uint16) {
	at := len(b.columns)
	if at+n > min(cap(b.columns), cap(b.amplitudes)) {
		b.columns, b.amplitudes = slices.Grow(b.columns, at+n), slices.Grow(b.amplitudes, at+n)
	}
	return b.columns[at : at+n], b.amplitudes[at : at+n]
}

// commit keeps the first n samples of the spare room, as a new block or as more of the last one.
func (b *buffer) commit(n, bin int, links uint32) {
	if n == 0 {
		return
	}
	at := len(b.columns)
	b.columns, b.amplitudes = b.columns[:at+n], b.amplitudes[:at+n]
	if last := len(b.blocks) - 1; last >= b.sealed && b.blocks[last].bin == int32(bin) {
		if b.blocks[last].links&links != 0 {
			links |= repeatedLink
		}
		b.blocks[last].end, b.blocks[last].links = at+n, b.blocks[last].links|links
		return
	}
	b.blocks = append(b.blocks, block{start: at, end: at + n, bin: int32(bin), links: links})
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
