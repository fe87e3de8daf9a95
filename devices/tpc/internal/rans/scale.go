package rans

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// Counts tells how often each symbol occurs. It lists them in rising order and leaves out those that never do.
type Counts struct {
	Symbols, Counts []uint32
}

// MaxSymbols bounds the symbols of a table given as counts.
const MaxSymbols = 1 << 24

// ParseCounts reads a dense array of 32-bit counts, which starts with that of the symbol first.
func ParseCounts(dense []byte, order binary.ByteOrder, first uint32) (Counts, error) {
	var c Counts
	for at := 0; at+wordBytes <= len(dense); at += wordBytes {
		const gapBytes = 64 // nearly all of a wide table is zeros
		for at+gapBytes+wordBytes <= len(dense) && [gapBytes]byte(dense[at:]) == [gapBytes]byte{} {
			at += gapBytes
		}
		if [wordBytes]byte(dense[at:]) == [wordBytes]byte{} {
			continue
		}
		if len(c.Symbols) == MaxSymbols {
			return Counts{}, corruptf("a table of more than %d symbols", MaxSymbols)
		}
		c.Symbols, c.Counts = append(c.Symbols, first+uint32(at/wordBytes)), append(c.Counts, order.Uint32(dense[at:]))
	}
	return c, nil
}

func sum(counts []uint32) (total uint64) {
	for _, count := range counts {
		total += uint64(count)
	}
	return total
}

// ScaleV01 repeats how a writer of version 0.1 made its table from the counts.
func (c Counts) ScaleV01(precision int) (*Table, error) {
	const maxBitsV01 = 28
	precision = cmp.Or(precision, minBits)
	if precision > maxBitsV01 || len(c.Counts) >= 1<<precision {
		return nil, corruptf("a table of %d symbols in 2^%d slots", len(c.Counts), precision)
	}
	counts := append(slices.Clone(c.Counts), 1)
	total, shared := sum(counts), uint64(1)<<precision
	for _, count := range slices.Sorted(slices.Values(counts)) {
		if uint64(count)*shared >= total {
			break
		}
		shared-- // this symbol is too rare to earn a slot, and is given one
	}
	var before uint64
	for i, count := range counts {
		n := uint64(count)
		counts[i] = uint32((before+n)*shared/total - before*shared/total)
		if n*shared < total {
			counts[i]++
		}
		before += n
	}
	t := &Table{Bits: precision, Symbols: c.Symbols, Frequencies: counts}
	return t, t.check()
}

// roundGeometric rounds at the geometric mean of the neighbouring integers.
func roundGeometric(x float64) int {
	down := math.Floor(x)
	if x*x <= down*(down+1) {
		return int(down)
	}
	return int(down) + 1
}

// ScaleV10 repeats how a writer of version 1.0 made its table from the counts of a dictionary.
func (c Counts) ScaleV10(precision int) (*Table, error) {
	if precision != 0 {
		precision = min(max(precision, minBits), maxBits)
	}
	t := &Table{Bits: precision}
	slots, total, rare := float64(int(1)<<precision), float64(sum(c.Counts)), 0.0
	for i, count := range c.Counts {
		if share := float64(count) / total; share < 1/slots {
			rare += share
		} else {
			t.Symbols, t.Frequencies = append(t.Symbols, c.Symbols[i]), append(t.Frequencies, uint32(roundGeometric(share*slots)))
		}
	}
	var order []int
	for i, frequency := range t.Frequencies {
		if frequency > 1 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(t.Frequencies[a], t.Frequencies[b]) })
	t.Frequencies = append(t.Frequencies, max(1, uint32(rare*slots)))

	used := int(sum(t.Frequencies))
	spare, ratio := 1<<precision-used, slots/float64(used)
	for _, i := range order {
		frequency := int(t.Frequencies[i])
		change := roundGeometric(float64(frequency)*ratio) - frequency
		switch {
		case spare > 0:
			change = min(max(change, 1), spare)
		case spare < 0:
			change = min(max(change, spare, 1-frequency), -1)
		default:
			return t, t.check()
		}
		t.Frequencies[i], spare = uint32(frequency+change), spare-change
	}
	return t, t.check()
}
