package rans

import (
	"encoding/binary"
	"math/bits"
)

// Streams is the number of interleaved states that an [Encoder] writes, and that decodes fastest.
const Streams = 16

// A state stays at or above 2^LowerBoundV10 in version 1.0, and 2^LowerBoundV01 in 0.1.
const (
	LowerBoundV10 = 20
	LowerBoundV01 = 31
)

// slotRange is the slots that a symbol owns. Like slotGroup it is an alias, which generated code can spell.
type slotRange = struct{ start, frequency uint32 }

// slotGroup tells which symbols own 32 slots. A bit per slot keeps even 2^20 slots within the
// second-level cache, where an array of symbols would not fit.
type slotGroup = struct {
	ends  uint32 // marks each slot that is its symbol's last
	ended uint32 // the number of marks up to the end of this group
}

// Lookup finds the symbol of a slot. Any number of decoders may share it.
type Lookup struct {
	bits    int
	groups  []slotGroup
	ranges  []slotRange // by symbol's number; the last is the escape's
	symbols []uint32
}

// Lookup prepares the table for decoding.
func (t *Table) Lookup() *Lookup {
	l := &Lookup{bits: t.Bits, groups: make([]slotGroup, (1<<t.Bits+31)/32), ranges: t.ranges(), symbols: t.Symbols}
	for _, r := range l.ranges {
		if last := r.start + r.frequency - 1; r.frequency > 0 {
			l.groups[last/32].ends |= 1 << (last % 32)
		}
	}
	ended := 0
	for i := range l.groups {
		ended += bits.OnesCount32(l.groups[i].ends)
		l.groups[i].ended = uint32(ended)
	}
	return l
}

func (t *Table) ranges() []slotRange {
	ranges, start := make([]slotRange, len(t.Frequencies)), uint32(0)
	for i, frequency := range t.Frequencies {
		ranges[i] = slotRange{start, frequency}
		start += frequency
	}
	return ranges
}

// Bits returns the table's precision.
func (l *Lookup) Bits() int { return l.bits }

// Message is a block's rANS data.
type Message struct {
	Data       Words
	Literals   Packed
	Streams    int
	LowerBound int // as a power of 2
}

const maxStreams = 128

// decoder is the state of decoding a message.
type decoder struct {
	Lookup
	states     [maxStreams]uint64
	streamMask int
	lowerBound uint64
	data       Words // read from its end; at least a word is left for each value of a chunk
	escapes    int
	escapeAt   [chunkLen]uint16
}

// Decode fills a column from a message. It fails unless the message ends exactly with the column.
func (l *Lookup) Decode(column Column, m Message) error {
	if bits.OnesCount(uint(m.Streams)) != 1 || m.Streams > maxStreams || m.LowerBound < l.bits || m.LowerBound > LowerBoundV01 ||
		m.Data.Len() < 2*m.Streams {
		return corruptf("%d streams in %d words, with a bound of 2^%d for 2^%d slots", m.Streams, m.Data.Len(), m.LowerBound, l.bits)
	}
	if err := m.Literals.check(); err != nil {
		return err
	}
	d := &decoder{Lookup: *l, streamMask: m.Streams - 1, lowerBound: 1 << m.LowerBound, data: m.Data}
	for i := range m.Streams {
		var pair Words
		d.data, pair = d.data.Cut(d.data.Len() - 2)
		d.states[i] = binary.BigEndian.Uint64(pair)
	}
	chunk, literals, padding := make([]uint32, min(chunkLen, column.Len())), m.Literals.Len, 0
	for from, n := 0, column.Len(); from < n; from += chunkLen {
		values := chunk[:min(chunkLen, n-from)]
		if padding == 0 && d.data.Len() < len(values) { // lets the inner loops run without a bounds check
			padding = len(values)
			d.data = append(make(Words, wordBytes*padding, wordBytes*padding+len(d.data)), d.data...)
		}
		d.decode(values)
		if d.data.Len() < padding || d.escapes > literals {
			return corruptf("the data runs out after fewer than %d of %d values", from+len(values), n)
		}
		for _, at := range d.escapeAt[:d.escapes] {
			literals--
			values[at] = m.Literals.at(literals)
		}
		column.store(values, from)
	}
	return d.checkEnd(d.data.Len()-padding, literals)
}

func (d *decoder) checkEnd(words, literals int) error {
	const unusedByOldWriters = 1
	if words > unusedByOldWriters || literals > 0 {
		return corruptf("%d words and %d literals are left over", words, literals)
	}
	for _, state := range d.states[:d.streamMask+1] {
		if state != d.lowerBound {
			return corruptf("the data does not decode to its end state")
		}
	}
	return nil
}

// decode sets the values of one chunk, except those that it lists as escapes.
func (d *decoder) decode(values []uint32) {
	d.escapes = 0
	done := 0
	if vector.decode != nil && d.streamMask == Streams-1 && d.lowerBound == 1<<LowerBoundV10 {
		var end int
		done = wholeRounds(len(values))
		end, d.escapes = vector.decode(values[:done], (*[Streams]uint64)(d.states[:]), d.groups, d.ranges, d.symbols, d.bits, d.data, d.escapeAt[:])
		d.data = d.data[:end]
	}
	groups, ranges, symbols, data, end := d.groups, d.ranges, d.symbols, d.data, len(d.data)
	for i := done; i < len(values); i++ {
		state := &d.states[i&d.streamMask%maxStreams]
		slot := uint32(*state) & (1<<(d.bits&31) - 1)
		group := groups[slot/32]
		number := int(group.ended) - bits.OnesCount32(group.ends>>(slot%32))
		if number < len(symbols) {
			values[i] = symbols[number]
		} else {
			d.escapeAt[d.escapes] = uint16(i)
			d.escapes++
		}
		r := ranges[number]
		x := uint64(r.frequency)*(*state>>(d.bits&63)) + uint64(slot-r.start)
		_, below := bits.Sub64(x, d.lowerBound, 0) // a branch here would be mispredicted
		word := uint64(binary.BigEndian.Uint32(data[end-wordBytes : end]))
		*state = x<<(32*below&63) | word&-below
		end -= wordBytes * int(below)
	}
	d.data = data[:end]
}
