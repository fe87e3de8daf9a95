package rans

import (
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
	bit   int // the number of unread bits, negative after an error
}

func (r *deltaReader) next() uint32 {
	const longestPrefix = 11 // 5 zeros and a length of 6 bits
	ahead := min(max(r.bit, 0), longestPrefix)
	prefix := r.words.field(max(r.bit, 0)-ahead, ahead) << (longestPrefix - ahead)
	prefixBits := 2*(longestPrefix-bits.Len32(prefix)) + 1
	length := int(prefix >> max(longestPrefix-prefixBits, 0))
	if r.bit -= prefixBits + length - 1; prefixBits > longestPrefix || length > 32 || r.bit < 0 {
		r.bit = -1
		return 0
	}
	return 1<<(length-1) | r.words.field(r.bit, length-1)
}

// writeDelta writes a positive number for a [deltaReader].
func (w *bitWriter) writeDelta(number uint32) {
	length := bits.Len32(number)
	w.write(number&^(1<<(length-1)), length-1)
	w.write(uint32(length), 2*bits.Len(uint(length))-1)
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
	top := words.Len() - 1
	for top > 0 && words.At(top) == 0 {
		top--
	}
	r := deltaReader{words: words, bit: 32*top + bits.Len32(words.At(max(top, 0))) - 1}
	const usualSymbolBits = 4
	room := min(1<<precision, max(r.bit, 0)/usualSymbolBits) + 1
	t := &Table{Bits: precision, Symbols: make([]uint32, 0, room), Frequencies: append(make([]uint32, 0, room), r.next()-1)}
	symbol := last
	for r.bit > 0 && len(t.Symbols) < 1<<precision {
		if len(t.Symbols) > 0 {
			symbol -= r.next()
		}
		t.Symbols, t.Frequencies = append(t.Symbols, symbol), append(t.Frequencies, r.next())
	}
	if r.bit != 0 || symbol != first {
		return nil, corruptf("the table does not end at its first symbol")
	}
	slices.Reverse(t.Symbols)
	slices.Reverse(t.Frequencies)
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
