package rans

import (
	"math"
	"math/bits"
)

// Costs are estimated in 1/256 of a bit and with integers alone, so that every processor writes the same file.
const costPerBit = 256

// log2 approximates the logarithm of a positive number within 0.01 bit, as a cost.
func log2(x uint64) int {
	whole := bits.Len64(x) - 1
	fraction := int(x << (63 - whole) >> 55 & (costPerBit - 1))
	const bulge = 88 // of the logarithm above its chord
	return whole*costPerBit + fraction + bulge*fraction*(costPerBit-fraction)/(costPerBit*costPerBit)
}

// precisionFor chooses the smallest table that loses next to nothing, since small ones decode faster.
func precisionFor(values, symbols int) int {
	const ample, slotsPerSymbolBits = 16, 6
	needed := max(ample, bits.Len(uint(symbols))+slotsPerSymbolBits)
	return min(max(min(needed, bits.Len(uint(values))), minBits), maxBits)
}

// fit makes a table for the counts and for others that must escape, and estimates its size and that of their data.
func fit(c Counts, others uint32, literalWidth int) (t *Table, tableBits, dataBits int) {
	total := sum(c.Counts) + uint64(others)
	t = &Table{Bits: precisionFor(int(total), len(c.Symbols))}
	counts := t.admit(c, others, total, literalWidth)
	t.share(counts, total)

	escapes := int(counts[len(t.Symbols)])
	cost := 0
	tableBits = 64 * Streams // the states take as much, whatever the data
	for i, frequency := range t.Frequencies {
		if frequency > 0 {
			cost += int(counts[i]) * (t.Bits*costPerBit - log2(uint64(frequency)))
			tableBits += deltaBits(frequency)
		}
		if i > 0 && i < len(t.Symbols) {
			tableBits += deltaBits(t.Symbols[i] - t.Symbols[i-1])
		}
	}
	return t, tableBits, escapes*literalWidth + cost/costPerBit
}

// admit sets the symbols that cost less in the table than as literals. It returns their counts and then the escape's.
func (t *Table) admit(c Counts, others uint32, total uint64, literalWidth int) []uint32 {
	const alwaysPays, slotCost = 32, 369 // taking a slot costs each 2^Bits values 1/ln 2 bits
	perSlot := total >> t.Bits
	likelyEscapes, rare := uint64(others)+1, int64(max(2, (perSlot+7)/8))
	for _, count := range c.Counts {
		likelyEscapes += uint64(count) & uint64((int64(count)-rare)>>63)
	}
	literalCost := literalWidth*costPerBit + log2(total) - log2(likelyEscapes)
	crowded := 2*len(c.Symbols) >= 1<<t.Bits

	// gain is what a symbol saves in the table, before the cost of its distance from the previous one.
	gain := func(count uint64) int {
		switch {
		case count > perSlot && count >= alwaysPays:
			return math.MaxInt
		case count <= perSlot && crowded:
			return 0
		}
		granted := max(count, perSlot)
		return int(count)*(literalCost-log2(total)+log2(granted)) - int(granted-count)*slotCost -
			deltaBits(uint32(max(1, count<<t.Bits/total)))*costPerBit
	}
	var gains [alwaysPays + 1]int // most symbols are rare
	for count := 1; count < len(gains); count++ {
		gains[count] = gain(uint64(count))
	}

	symbols, counts := make([]uint32, len(c.Symbols)), make([]uint32, len(c.Symbols)+1)
	kept, escapes, previous := 0, uint32(total), uint32(1<<32-1)
	for i, symbol := range c.Symbols {
		count := c.Counts[i]
		saved := gains[min(count, alwaysPays)]
		if perSlot >= alwaysPays && count > alwaysPays {
			saved = gain(uint64(count))
		}
		keep := uint32((deltaBits(symbol-previous)*costPerBit - saved) >> 63) // a branch here would be mispredicted
		symbols[kept], counts[kept], previous = symbol, count, symbol
		kept, escapes = kept+int(keep&1), escapes-count&keep
	}
	t.Symbols, counts[kept] = symbols[:kept], escapes
	return counts[:kept+1]
}

// share sets the frequencies: each count gets its nearest share but at least a slot, and what
// rounding leaves over is spread by size.
func (t *Table) share(counts []uint32, total uint64) {
	slots, rest := uint64(1)<<t.Bits, total
	for _, count := range counts {
		if count > 0 && uint64(count)<<t.Bits < total {
			slots, rest = slots-1, rest-uint64(count)
		}
	}
	t.Frequencies = make([]uint32, len(counts))
	owners := 0
	for i, count := range counts {
		if count > 0 {
			t.Frequencies[i] = uint32(max(1, (uint64(count)*slots+rest/2)/rest))
			owners++
		}
	}
	weight := int(sum(t.Frequencies))
	excess, untouchable := weight-1<<t.Bits, 0
	if excess > 0 {
		untouchable, weight = 1, weight-owners
	}
	seen, taken := 0, 0
	for i, frequency := range t.Frequencies {
		seen += max(int(frequency)-untouchable, 0)
		due := seen * excess / weight
		t.Frequencies[i], taken = uint32(int(frequency)-(due-taken)), due
	}
}
