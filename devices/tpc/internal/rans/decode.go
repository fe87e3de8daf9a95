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

// slotOwner is a symbol, or the escape, with its slots. The types that kernels take are aliases,
// which generated code can spell.
type slotOwner = struct{ frequency, start, symbol, escape uint32 }

// isEscape is the escape field of the escape's slotOwner.
const isEscape = 1 << 31

// slotGroup tells who owns 32 slots. A bit per slot keeps even 2^20 slots within the second-level
// cache, where an array of symbols would not fit.
type slotGroup = struct {
	ends  uint32 // marks each slot that is its owner's last
	later uint32 // the number of marks in later groups
}

// Lookup finds the symbol of a slot. Any number of decoders may share it.
type Lookup struct {
	bits   int
	groups []slotGroup
	owners []slotOwner // by the number of marks from a slot on, so last first and from 1
}

// Lookup prepares the table for decoding.
func (t *Table) Lookup() *Lookup {
	groups, owners := make([]slotGroup, (1<<t.Bits+31)/32), make([]slotOwner, len(t.Symbols)+2)
	end, next := uint32(1)<<t.Bits, 1
	own := func(frequency, symbol, escape uint32) {
		groups[(end-1)/32].ends |= 1 << ((end - 1) % 32)
		end -= frequency
		owner := &owners[next]
		owner.frequency, owner.start, owner.symbol, owner.escape = frequency, end, symbol, escape
		next++
	}
	if frequency := t.Frequencies[len(t.Symbols)]; frequency > 0 {
		own(frequency, 0, isEscape)
	}
	for i := len(t.Symbols) - 1; i >= 0; i-- {
		own(t.Frequencies[i], t.Symbols[i], 0)
	}
	later := 0
	for i := len(groups) - 1; i >= 0; i-- {
		groups[i].later = uint32(later)
		later += bits.OnesCount32(groups[i].ends)
	}
	return &Lookup{bits: t.Bits, groups: groups, owners: owners}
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
	escaped    escapeMarks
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
		if d.states[i] = binary.BigEndian.Uint64(pair); d.states[i]>>32 >= d.lowerBound {
			return corruptf("stream %d starts in an impossible state", i)
		}
	}
	chunk, literals, padding := make([]uint32, min(chunkLen, column.Len())), m.Literals.Len, 0
	for from, n := 0, column.Len(); from < n; from += chunkLen {
		values := chunk[:min(chunkLen, n-from)]
		if padding == 0 && d.data.Len() < len(values) { // lets the inner loops run without a bounds check
			padding = len(values)
			d.data = append(make(Words, wordBytes*padding, wordBytes*padding+len(d.data)), d.data...)
		}
		d.decode(values)
		if d.data.Len() < padding {
			return corruptf("the data runs out before its %d values end", n)
		}
		for round, marks := range &d.escaped {
			for ; marks != 0; marks &= marks - 1 {
				if literals--; literals < 0 {
					return corruptf("there are more escapes than the %d literals", m.Literals.Len)
				}
				values[round*Streams+bits.TrailingZeros16(marks)] = m.Literals.at(literals)
			}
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

// decode sets the values of one chunk, except those that it marks as escapes.
func (d *decoder) decode(values []uint32) {
	d.escaped = escapeMarks{}
	groups, owners, data, end, done := d.groups, d.owners, d.data, len(d.data), 0
	if vector.decode != nil && d.streamMask == Streams-1 && d.lowerBound == 1<<LowerBoundV10 && d.bits >= minBits {
		done = wholeRounds(len(values))
		end = vector.decode(values[:done], (*[Streams]uint64)(d.states[:]), groups, owners, d.bits, data, d.escaped[:])
	}
	for i := done; i < len(values); i++ {
		state := &d.states[uint(i&d.streamMask)%maxStreams]
		slot := uint32(*state) & (1<<(d.bits&31) - 1)
		group := groups[slot/32]
		owner := &owners[int(group.later)+bits.OnesCount32(group.ends>>(slot%32))]
		if values[i] = owner.symbol; owner.escape == isEscape {
			d.escaped[i/Streams] |= 1 << (i % Streams)
		}
		x := uint64(owner.frequency)*(*state>>(d.bits&63)) + uint64(slot-owner.start)
		_, below := bits.Sub64(x, d.lowerBound, 0) // a branch here would be mispredicted
		word := uint64(binary.BigEndian.Uint32(data[end-wordBytes : end]))
		*state = x<<(32*below&63) | word&-below
		end -= wordBytes * int(below)
	}
	d.data = data[:end]
}
