// Package rans holds the entropy coders of O2's compressed timeframes: interleaved rANS in its
// versions 1.0 and 0.1, their tables, and plain bit packing.
package rans

//go:generate go run ./gen -out kernels_amd64.s -stubs kernels_amd64.go -pkg rans

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
)

// ErrCorrupt says that coded data contradicts itself or its table.
var ErrCorrupt = errors.New("corrupt")

func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// Words is an array of 32-bit words as a file holds it, big-endian. Bits count from the low end of word 0.
type Words []byte

const wordBytes = 4

// Len returns the number of words.
func (w Words) Len() int { return len(w) / wordBytes }

// At returns word i, or 0 beyond the end.
func (w Words) At(i int) uint32 {
	if i >= w.Len() {
		return 0
	}
	return binary.BigEndian.Uint32(w[wordBytes*i:])
}

// Cut returns the first n words, and the rest.
func (w Words) Cut(n int) (Words, Words) { return w[:wordBytes*n], w[wordBytes*n:] }

// field returns the width bits, at most 32, from a bit upwards. Those beyond the end are 0.
func (w Words) field(bit, width int) uint32 {
	var pair uint64
	if at := bit >> 5 * wordBytes; at+2*wordBytes <= len(w) {
		pair = bits.RotateLeft64(binary.BigEndian.Uint64(w[at:]), 32)
	} else {
		pair = uint64(w.At(bit >> 5))
	}
	return uint32(pair >> (bit & 31) & (1<<(width&63) - 1))
}

// bitWriter appends fields to words, lowest bit first.
type bitWriter struct {
	words   Words
	pending uint64
	used    int
}

func (w *bitWriter) write(value uint32, width int) {
	w.pending |= uint64(value) << (w.used & 31)
	if w.used += width; w.used >= 32 {
		w.words = binary.BigEndian.AppendUint32(w.words, uint32(w.pending))
		w.pending, w.used = w.pending>>32, w.used-32
	}
}

// finish adds the last word, even an empty one: O2 unpacks with loads that reach past the value.
func (w *bitWriter) finish() Words {
	return binary.BigEndian.AppendUint32(w.words, uint32(w.pending))
}

// Packed is an array of values that are stored in Width bits each, less Offset.
type Packed struct {
	Words  Words
	Len    int
	Width  int
	Offset uint32
}

func (p *Packed) check() error {
	if p.Width > 32 || p.Len < 0 || p.Width > 0 && p.Len > 32*p.Words.Len()/p.Width {
		return corruptf("%d words cannot hold %d values of %d bits", p.Words.Len(), p.Len, p.Width)
	}
	return nil
}

func (p *Packed) at(i int) uint32 { return p.Offset + p.Words.field(i*p.Width, p.Width) }

// fill sets values, from the given one on.
func (p *Packed) fill(values []uint32, from int) {
	words, width, offset := p.Words, p.Width, p.Offset
	for i := range values {
		values[i] = offset + words.field((from+i)*width, width)
	}
}

// Unpack fills a column with the values.
func (p *Packed) Unpack(column Column) error {
	if err := p.check(); err != nil {
		return err
	}
	chunk := make([]uint32, min(chunkLen, p.Len))
	for from := 0; from < p.Len; from += chunkLen {
		values := chunk[:min(chunkLen, p.Len-from)]
		p.fill(values, from)
		column.store(values, from)
	}
	return nil
}

// span is the range of some values.
type span struct{ low, high uint32 }

func (s span) width() int { return bits.Len32(s.high - s.low) }

func (w *bitWriter) pack(values []uint32, offset uint32, width int) {
	for _, value := range values {
		w.write(value-offset, width)
	}
}
