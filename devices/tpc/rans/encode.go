package rans

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Block is a coded column in version 1.0. Its words are the table, the data and the literals.
type Block struct {
	Words Words
	// IsPacked says that Words is a packed array, of Bits per value less First, and has no table.
	IsPacked    bool
	Bits        int
	First, Last uint32 // the table's symbols
	TableWords  int
	Literals    Packed // the end of Words
}

// Encoder codes columns, and keeps its working memory from one to the next.
type Encoder struct {
	histogram histogram
	counts    Counts
	literals  []uint32
	values    [chunkLen]uint32
	ranges    [chunkLen]slotRange
}

// Encode codes a column of 1 to 2^32-1 values with rANS and a table of its own, or packs it if that
// is no larger. No value exceeds highest, the limit of its type. The block reuses the memory of words.
func (e *Encoder) Encode(words Words, column Column, highest uint32) Block {
	const tooFewForStates = 2 * Streams
	if column.Len() <= tooFewForStates {
		return e.Pack(words, column)
	}
	e.histogram.reset()
	for values := range column.chunks(&e.values) {
		e.histogram.add(values)
	}
	var others uint32
	e.counts, others = e.histogram.counts(e.counts)
	var all span
	if symbols := e.counts.Symbols; others == 0 {
		all = span{symbols[0], symbols[len(symbols)-1]}
	} else {
		all = e.span(column)
	}
	table, blockBits := fit(e.counts, others, all.width())
	if blockBits >= column.Len()*all.width() || len(table.Symbols) == 0 {
		return e.pack(words, column, all)
	}
	words = table.appendTo(slices.Grow(words[:0], blockBits/8+blockBits/512+2*wordBytes*chunkLen))
	block := Block{Bits: table.Bits, First: table.Symbols[0], Last: table.Symbols[len(table.Symbols)-1], TableWords: words.Len()}
	// O2 checks a table as if its words were counts of consecutive symbols, and refuses it if those would overflow their type.
	if uint64(block.First)+uint64(block.TableWords)-1 > uint64(highest) {
		return e.pack(words, column, all)
	}
	block.Words = e.appendData(words, column, table)
	block.appendLiterals(e.literals)
	return block
}

// Pack stores a column in as few bits per value as its range needs.
func (e *Encoder) Pack(words Words, column Column) Block {
	return e.pack(words, column, e.span(column))
}

func (e *Encoder) span(column Column) span {
	s := span{low: 1<<32 - 1}
	for values := range column.chunks(&e.values) {
		s = span{min(s.low, slices.Min(values)), max(s.high, slices.Max(values))}
	}
	return s
}

func (e *Encoder) pack(words Words, column Column, all span) Block {
	block := Block{Words: words[:0], IsPacked: true, Bits: all.width(), First: all.low}
	if block.Bits > 0 {
		w := bitWriter{words: slices.Grow(block.Words, column.Len()*block.Bits/8+wordBytes)}
		for values := range column.chunks(&e.values) {
			w.pack(values, all.low, block.Bits)
		}
		block.Words = w.finish()
	}
	return block
}

func (b *Block) appendLiterals(literals []uint32) {
	if len(literals) == 0 {
		return
	}
	all := span{slices.Min(literals), slices.Max(literals)}
	b.Literals = Packed{Len: len(literals), Width: max(all.width(), 1), Offset: all.low}
	w, start := bitWriter{words: b.Words}, len(b.Words)
	w.pack(literals, all.low, b.Literals.Width)
	b.Words = w.finish()
	b.Literals.Words = b.Words[start:]
}

// appendData codes the column from its last value to its first, and collects the literals.
func (e *Encoder) appendData(words Words, column Column, table *Table) Words {
	escape := e.histogram.assign(e.counts.Symbols, table)
	e.literals = e.literals[:0]
	var states [Streams]uint64
	for i := range states {
		states[i] = 1 << LowerBoundV10
	}
	for end := column.Len(); end > 0; {
		from := (end - 1) / chunkLen * chunkLen
		values, ranges := e.values[:end-from], e.ranges[:end-from]
		column.load(values, from)
		e.literals = e.histogram.lookUp(ranges, values, escape, e.literals)

		words = slices.Grow(words, wordBytes*(chunkLen+Streams)) // a word per value, and room for a vector's overshoot
		whole := 0
		if vector.encode != nil {
			whole = wholeRounds(len(ranges))
		}
		words = words[:len(words)+encodePlain(ranges[whole:], &states, words[len(words):cap(words)], table.Bits)]
		if whole > 0 {
			words = words[:len(words)+vector.encode(ranges[:whole], &states, words[len(words):cap(words)], table.Bits)]
		}
		end = from
	}
	for _, state := range slices.Backward(states[:]) {
		words = binary.BigEndian.AppendUint64(words, state)
	}
	return words
}

// encodePlain codes the slot ranges, last first, and returns the bytes written to out.
func encodePlain(ranges []slotRange, states *[Streams]uint64, out []byte, precision int) (written int) {
	for i, r := range slices.Backward(ranges) {
		x, frequency := states[i%Streams], uint64(r.frequency)
		binary.BigEndian.PutUint32(out[written:], uint32(x))
		_, emit := bits.Sub64(frequency<<((LowerBoundV10+32-precision)&63), x, 1) // a branch here would be mispredicted
		written += wordBytes * int(emit)
		x >>= 32 * emit & 63
		states[i%Streams] = x/frequency<<(precision&63) + x%frequency + uint64(r.start)
	}
	return written
}
