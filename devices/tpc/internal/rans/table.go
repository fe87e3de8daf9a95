package rans

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// The precisions of version 1.0.
const (
	minBits = 10
	maxBits = 20
)

// Table shares 2^Bits slots among its symbols, in rising order, and then the escape.
type Table struct {
	Bits        int
	Symbols     []uint32
	Frequencies []uint32 // of each symbol, and last that of the escape, which alone may be 0
}

func (t *Table) check() error {
	var sum uint64
	for _, frequency := range t.Frequencies {
		sum += uint64(frequency)
	}
	if sum != 1<<t.Bits || slices.Contains(t.Frequencies[:len(t.Symbols)], 0) {
		return corruptf("the table's frequencies do not share out 2^%d slots", t.Bits)
	}
	return nil
}

// deltaReader reads Elias delta codes downwards.
type deltaReader struct {
	words Words
	left  int    // the words that are not yet ahead
	ahead uint64 // the next bits, from its top
	held  int    // their number
	bit   int    // the number of unread bits, negative after an error
}

// newDeltaReader starts below the highest set bit.
func newDeltaReader(words Words) deltaReader {
	used := words.Len()
	for used > 0 && words.At(used-1) == 0 {
		used--
	}
	r := deltaReader{words: words, left: used}
	r.refill()
	skipped := min(bits.LeadingZeros64(r.ahead)+1, 32)
	r.take(skipped)
	r.bit = 32*used - skipped
	return r
}

func (r *deltaReader) next() uint32 {
	const longestPrefix = 11 // 5 zeros and a length of 6 bits
	r.refill()
	prefixBits := 2*bits.LeadingZeros64(r.ahead) + 1
	length := int(r.take(min(prefixBits, longestPrefix)))
	if r.bit -= prefixBits + length - 1; prefixBits > longestPrefix || length > 32 || r.bit < 0 {
		r.bit = -1
		return 0
	}
	r.refill()
	return 1<<((length-1)&31) | r.take(length-1)
}

// refill leaves at least 32 bits ahead. Those below the first word are 0.
func (r *deltaReader) refill() {
	if r.held < 32 {
		if r.left--; r.left >= 0 {
			r.ahead |= uint64(binary.BigEndian.Uint32(r.words[wordBytes*r.left:])) << ((32 - r.held) & 63)
		}
		r.held += 32
	}
}

func (r *deltaReader) take(width int) uint32 {
	field := uint32(r.ahead >> 1 >> ((63 - width) & 63))
	r.ahead, r.held = r.ahead<<(width&63), r.held-width
	return field
}

// writeDelta writes a positive number for a [deltaReader].
func (w *bitWriter) writeDelta(number uint32) {
	length := bits.Len32(number)
	code, width := uint64(number)+uint64(length-1)<<((length-1)&31), deltaBits(number)
	if width > 32 {
		w.write(uint32(code), 32)
		code, width = code>>32, width-32
	}
	w.write(uint32(code), width)
}

func deltaBits(number uint32) int {
	length := bits.Len32(number)
	return length + 2*bits.Len(uint(length)) - 2
}

// ParseTable reads a table that version 1.0 embeds in a block, given its first and last symbol.
func ParseTable(words Words, precision int, first, last uint32) (*Table, error) {
	if precision > maxBits {
		return nil, corruptf("a table of 2^%d slots", precision)
	}
	r := newDeltaReader(words)
	const usualSymbolBits = 4
	room := min(1<<precision, max(r.bit, 0)/usualSymbolBits) + 1
	symbols, frequencies, symbol := make([]uint32, 0, room), append(make([]uint32, 0, room), r.next()-1), last
	for r.bit > 0 && len(symbols) < 1<<precision {
		if len(symbols) > 0 {
			symbol -= r.next()
		}
		symbols, frequencies = append(symbols, symbol), append(frequencies, r.next())
	}
	if r.bit != 0 || symbol != first {
		return nil, corruptf("the table does not end at its first symbol")
	}
	slices.Reverse(symbols)
	slices.Reverse(frequencies)
	t := &Table{Bits: precision, Symbols: symbols, Frequencies: frequencies}
	return t, t.check()
}

// appendTo writes the table for [ParseTable].
func (t *Table) appendTo(words Words) Words {
	w := bitWriter{words: words}
	for i, symbol := range t.Symbols {
		w.writeDelta(t.Frequencies[i])
		if i+1 < len(t.Symbols) {
			w.writeDelta(t.Symbols[i+1] - symbol)
		}
	}
	w.writeDelta(t.Frequencies[len(t.Symbols)] + 1)
	w.write(1, 1) // marks the top
	if w.used == 0 {
		return w.words
	}
	return w.finish()
}
