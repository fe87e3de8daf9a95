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
	states    [Streams]uint64
	ranges    [chunkLen]slotRange
	escaped   escapeMarks
}

// Encode codes a column of 1 to 2^32-1 values with rANS and a table of its own, or packs it if that
// is no larger. No value exceeds highest, the limit of its type. The block reuses the memory of words.
func (e *Encoder) Encode(words Words, column Column, highest uint32) Block {
	const tooFewForStates = 2 * Streams
	if column.Len() <= tooFewForStates {
		return e.Pack(words, column)
	}
	block, misled := e.encode(words, column, highest, true)
	if misled {
		block, _ = e.encode(block.Words, column, highest, false)
	}
	return block
}

// encode reports whether a sample of the column has proved a poor guide to the rest.
func (e *Encoder) encode(words Words, column Column, highest uint32, maySample bool) (block Block, misled bool) {
	counted, others := e.count(column, maySample)
	n, symbols := column.Len(), e.counts.Symbols
	var all span
	if others == 0 {
		all = span{symbols[0], symbols[len(symbols)-1]}
	} else {
		all = e.span(column)
	}
	if counted < n {
		others++ // so that the escape has a slot for values outside the sample
	}
	table, tableBits, dataBits := fit(e.counts, others, all.width())
	blockBits := tableBits + int(float64(dataBits)/float64(counted)*float64(n))
	if blockBits >= n*all.width() || len(table.Symbols) == 0 {
		block = e.Pack(words, column)
		return block, counted < n && block.Bits > all.width()
	}
	words = table.appendTo(slices.Grow(words[:0], blockBits/8+blockBits/512+2*wordBytes*chunkLen))
	block = Block{Bits: table.Bits, First: table.Symbols[0], Last: table.Symbols[len(table.Symbols)-1], TableWords: words.Len()}
	// O2 checks a table as if its words were counts of consecutive symbols, and refuses it if those would overflow their type.
	if uint64(block.First)+uint64(block.TableWords)-1 > uint64(highest) {
		return e.Pack(words, column), false
	}
	block.Words = e.appendData(words, column, table)
	block.appendLiterals(e.literals)
	const surpriseBitsPerValue = 1.0 / 8
	return block, counted < n && 8*len(block.Words)-blockBits > int(surpriseBitsPerValue*float64(n))
}

// samplePasses is a prime, which the period of any pattern in the data is unlikely to match.
const samplePasses = 13

// count counts the column, or evenly spread chunks of it until more would hardly improve the table.
// It returns how many values it took, and how many of those are not in e.counts.
func (e *Encoder) count(column Column, maySample bool) (counted int, others uint32) {
	const leastSample, ampleSample, samplePerSymbol, mostSample = 4 * chunkLen, 1 << 18, 256, 16 << maxBits
	n, passes := column.Len(), 1
	wanted := min(max(n/8, leastSample), ampleSample)
	if maySample && n > samplePasses*chunkLen {
		passes = samplePasses
	}
	e.histogram.reset()
	for pass := range passes {
		for from := pass * 5 % passes * chunkLen; from < n; from += passes * chunkLen {
			values := e.values[:min(chunkLen, n-from)]
			column.load(values, from)
			e.histogram.add(values)
			counted += len(values)
		}
		wanted = max(wanted, min(samplePerSymbol*len(e.histogram.pages), mostSample)) // a page has at least one symbol
		if counted >= min(wanted, n) {
			e.counts, others = e.histogram.counts(e.counts)
			if wanted = min(samplePerSymbol*len(e.counts.Symbols), mostSample); counted >= wanted {
				break
			}
		}
	}
	return counted, others
}

// Pack stores a column in as few bits per value as its range needs.
func (e *Encoder) Pack(words Words, column Column) Block {
	all := e.span(column)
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

func (e *Encoder) span(column Column) span {
	s := span{low: 1<<32 - 1}
	for values := range column.chunks(&e.values) {
		s = span{min(s.low, slices.Min(values)), max(s.high, slices.Max(values))}
	}
	return s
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
	e.histogram.assign(table)
	e.literals = e.literals[:0]
	for i := range e.states {
		e.states[i] = 1 << LowerBoundV10
	}
	for end := column.Len(); end > 0; {
		from := (end - 1) / chunkLen * chunkLen
		values, whole := e.values[:end-from], 0
		column.load(values, from)
		if vector.encode != nil {
			whole = wholeRounds(len(values))
		}
		words = slices.Grow(words, wordBytes*(chunkLen+Streams)) // a word per value, and room for a vector's overshoot
		words = e.appendPlain(words, values[whole:], table.Bits)
		if whole > 0 {
			words = e.appendVector(words, values[:whole], table.Bits)
		}
		end = from
	}
	for _, state := range slices.Backward(e.states[:]) {
		words = binary.BigEndian.AppendUint64(words, state)
	}
	return words
}

// appendPlain codes values, last first, into the spare capacity of words.
func (e *Encoder) appendPlain(words Words, values []uint32, precision int) Words {
	h, out, end := &e.histogram, words[:cap(words)], len(words)
	for i, value := range slices.Backward(values) {
		r := h.cells[place(h.pageAt, value)]
		if r.start == h.escape.start {
			e.literals = append(e.literals, value)
		}
		x, frequency := e.states[uint(i)%Streams], uint64(r.frequency)
		binary.BigEndian.PutUint32(out[end:end+wordBytes], uint32(x))
		_, emit := bits.Sub64(frequency<<((LowerBoundV10+32-precision)&63), x, 1) // a branch here would be mispredicted
		end += wordBytes * int(emit)
		x >>= 32 * emit & 63
		e.states[uint(i)%Streams] = x/frequency<<(precision&63) + x%frequency + uint64(r.start)
	}
	return out[:end]
}

// appendVector is appendPlain for whole rounds.
func (e *Encoder) appendVector(words Words, values []uint32, precision int) Words {
	h, ranges, escaped := &e.histogram, e.ranges[:len(values)], e.escaped[:len(values)/Streams]
	vector.lookUp(ranges, values, h.pageAt[:], h.cells, uint64(h.escape.start), escaped)
	for round, marks := range slices.Backward(escaped) {
		for marks != 0 {
			stream := bits.Len16(marks) - 1
			e.literals = append(e.literals, values[round*Streams+stream])
			marks &^= 1 << stream
		}
	}
	return words[:len(words)+vector.encode(ranges, &e.states, words[len(words):cap(words)], precision)]
}
