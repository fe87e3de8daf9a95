package rans

import "math/bits"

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
	likelyEscapes := uint64(others) + 1
	for _, count := range c.Counts {
		if count == 1 || 8*uint64(count) < perSlot {
			likelyEscapes += uint64(count)
		}
	}
	literalCost := literalWidth*costPerBit + log2(total) - log2(likelyEscapes)
	crowded := 2*len(c.Symbols) >= 1<<t.Bits

	t.Symbols = make([]uint32, 0, len(c.Symbols))
	counts, escapes, previous := make([]uint32, 0, len(c.Symbols)+1), others, uint32(1<<32-1)
	for i, symbol := range c.Symbols {
		count := uint64(c.Counts[i])
		keep := count > perSlot && count >= alwaysPays
		if !keep && (count > perSlot || !crowded) {
			granted := max(count, perSlot)
			entry := deltaBits(symbol-previous) + deltaBits(uint32(max(1, count<<t.Bits/total)))
			keep = entry*costPerBit+int(granted-count)*slotCost < int(count)*(literalCost-log2(total)+log2(granted))
		}
		if previous = symbol; keep {
			t.Symbols, counts = append(t.Symbols, symbol), append(counts, uint32(count))
		} else {
			escapes += uint32(count)
		}
	}
	return append(counts, escapes)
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
		if int(frequency) > untouchable {
			seen += int(frequency) - untouchable
			due := seen * excess / weight
			t.Frequencies[i], taken = uint32(int(frequency)-(due-taken)), due
		}
	}
}
