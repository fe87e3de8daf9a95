package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo programs read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // as above
	"github.com/mmcloughlin/avo/reg"
)

// The 24 cells around a peak fill three lanes of eight words: the inner ring, the earlier half of
// the outer ring, and its mirror image.
type offset struct{ pad, time int }

var (
	innerRing  = []offset{{-1, -1}, {0, -1}, {1, -1}, {-1, 0}, {1, 0}, {-1, 1}, {0, 1}, {1, 1}}
	earlyOuter = []offset{{-2, -2}, {-1, -2}, {0, -2}, {1, -2}, {2, -2}, {-2, -1}, {2, -1}, {-2, 0}}
	lateOuter  = each(earlyOuter, func(o offset) offset { return offset{-o.pad, -o.time} })
	outerRing  = slices.Concat(earlyOuter, lateOuter)
)

func each[T any](offsets []offset, f func(offset) T) []T {
	values := make([]T, len(offsets))
	for i, o := range offsets {
		values[i] = f(o)
	}
	return values
}

func weights(offsets []offset, f func(offset) int) Mem {
	return repeated(each(offsets, func(o offset) int16 { return int16(f(o)) })...)
}

// The sum of the charges has 19 bits. The two counts of shared members lie above it, 5 bits each.
const (
	sharedPadShift  = 20
	sharedTimeShift = 25
)

// momentAt returns the address of one of a peak's five sums, where index is twice the peak's number.
func momentAt(ring, index reg.Register, moment int) Mem {
	return field(ring, "ring.batch.sums").Idx(index, 8).Offset(16 * constantOf("batchRoom") * moment)
}

// sum handles two peaks at a time, one in each lane. An odd last peak is paired with itself.
func sum() {
	ring := Load(Param("r"), GP64())
	lines := loadLines(5)
	line := lines[2]
	i, slot := GP64(), GP64()
	MOVQ(field(ring, "ring.batch.peaks"), slot)
	MOVQ(field(line, "line.found"), i)
	ADDQ(i, field(ring, "ring.batch.peaks"))
	last := GP64()
	MOVWLZX(field(line, "line.maxima").Idx(i, 2).Offset(-2), last.As32())
	MOVW(last.As16(), field(line, "line.maxima").Idx(i, 2))
	XORQ(i, i)
	closedBelow := apply(VPADDW, apply(VPBROADCASTW, field(ring, "ring.cuts.gate")), repeated[int16](1))
	bin, _ := Param("bin").Resolve()
	bins := applyTo(XMM(), VPBROADCASTD, bin.Addr)

	Label("pair")
	columns := [2]reg.GPVirtual{GP64(), GP64()}
	for k, column := range columns {
		value := GP64()
		MOVWLZX(field(line, "line.maxima").Idx(i, 2).Offset(2*k), column.As32())
		MOVQ(field(ring, "ring.places"), value)
		MOVWLZX(Mem{Base: value, Index: column, Scale: 2}, value.As32())
		MOVW(value.As16(), field(ring, "ring.batch.places").Idx(slot, 2).Offset(2*k))
		MOVWLZX(cellAt(line, column, 0), value.As32())
		MOVW(value.As16(), field(ring, "ring.batch.cells").Idx(slot, 2).Offset(2*k))
	}
	VMOVQ(bins, field(ring, "ring.batch.bins").Idx(slot, 4))

	innerVotes, outerVotes := gatherVotes(lines, columns)
	inner, early, late := gatherCells(lines, columns)

	Comment("A share is a product with a reciprocal, which is positive exactly if the cell is shared.")
	index := apply(VPOR, apply(VPSRLW, innerVotes, Imm(4)), repeated[uint16](0x0800))
	innerFactors := apply(VPSHUFB, apply(VMOVDQU, innerReciprocals()), index)
	innerShares := apply(VPMULHUW, inner, innerFactors)

	Comment("An outer cell that is claimed or cut off gets the top bit in its index, and so a factor of 0.")
	behind := each(outerRing, func(o offset) int {
		return 2 * slices.Index(innerRing, offset{max(-1, min(1, o.pad)), max(-1, min(1, o.time))})
	})
	closed := apply(VPSHUFB, apply(VPCMPGTW, closedBelow, innerShares), byteShuffle(behind...))
	index = apply(VPOR, apply(VPADDUSB, outerVotes, repeated(uint8(zeroByte-constantOf("innerVote")))), closed)
	low := apply(VPSHUFB, apply(VMOVDQU, outerReciprocals(0)), index)
	high := apply(VPSHUFB, apply(VMOVDQU, outerReciprocals(8)), index)
	earlyFactors, lateFactors := apply(VPUNPCKLBW, low, high), apply(VPUNPCKHBW, low, high)
	VPAND(repeated(uint16(constantOf("unreachable"))), early, early)
	VPAND(repeated(uint16(constantOf("unreachable"))), late, late)
	earlyShares := apply(VPSRLW, apply(VPMULHUW, early, earlyFactors), Imm(1))
	lateShares := apply(VPSRLW, apply(VPMULHUW, late, lateFactors), Imm(1))

	const wordShift = 14 // the part of the counts' shifts that the multiplication supplies
	nothing := zero()
	shared := func(cells, factors reg.VecVirtual, offsets []offset) reg.VecVirtual {
		return apply(VPAND, apply(VPCMPGTW, apply(VPMINSW, cells, factors), nothing), weights(offsets, func(o offset) int {
			return min(1, o.pad*o.pad)<<(sharedPadShift-wordShift) + min(1, o.time*o.time)<<(sharedTimeShift-wordShift)
		}))
	}
	counts := apply(VPADDW, shared(inner, innerFactors, innerRing), shared(early, earlyFactors, earlyOuter))
	counts = apply(VPMADDWD, apply(VPADDW, counts, shared(late, lateFactors, lateOuter)), repeated[int16](1<<wordShift))

	Comment("Mirrored cells have equal even moments and opposite odd ones. The peak's own charge is added later.")
	even, odd := apply(VPADDW, earlyShares, lateShares), apply(VPSUBW, earlyShares, lateShares)
	twice := GP64()
	LEAQ(Mem{Base: slot, Index: slot, Scale: 1}, twice)
	for k, moment := range []struct {
		outer  reg.VecVirtual
		weight func(offset) int
	}{
		{even, func(offset) int { return 1 }},
		{odd, func(o offset) int { return o.pad }},
		{odd, func(o offset) int { return o.time }},
		{even, func(o offset) int { return o.pad * o.pad }},
		{even, func(o offset) int { return o.time * o.time }},
	} {
		parts := apply(VPADDD, apply(VPMADDWD, innerShares, weights(innerRing, moment.weight)),
			apply(VPMADDWD, moment.outer, weights(earlyOuter, moment.weight)))
		if k == 0 {
			VPADDD(counts, parts, parts)
		}
		VMOVDQU(parts, momentAt(ring, twice, k))
	}
	ADDQ(Imm(2), slot)
	ADDQ(Imm(2), i)
	CMPQ(i, field(line, "line.found"))
	JLT(LabelRef("pair"))
}

// innerReciprocals has the low bytes, then the high bytes, of 2^15/k. The high half of its product
// with a cell is charge/k exactly, for the k up to 4 that inner votes reach.
func innerReciprocals() Mem {
	table := make([]uint8, 16)
	for k := 1; k <= 4; k++ {
		reciprocal := (1<<15 + k/2) / k
		table[k], table[8+k] = uint8(reciprocal), uint8(reciprocal>>8)
	}
	return repeated(table...)
}

// outerReciprocals has one byte of 2^16/k, which needs a further shift but is exact for k up to 8.
// A cell without a vote counts as having one. For 1 and 2 the values are one less, to fit and to be positive.
func outerReciprocals(shift int) Mem {
	table := make([]uint8, 16)
	for votes := range 9 {
		k := max(1, votes)
		reciprocal := (1<<16 + k/2) / k
		if k <= 2 {
			reciprocal--
		}
		table[votes] = uint8(reciprocal >> shift)
	}
	return repeated(table...)
}

// gatherCells shuffles each middle line once, so that its cells are at their places in all three rings.
func gatherCells(lines []reg.Register, columns [2]reg.GPVirtual) (inner, early, late reg.VecVirtual) {
	row := func(dt, from int) reg.VecVirtual {
		return halves(cellAt(lines[2+dt], columns[0], from), cellAt(lines[2+dt], columns[1], from))
	}
	before := apply(VPSHUFB, row(-1, -2), wordShuffle(1, 2, 3, -1, -1, 0, 4))
	middle := apply(VPSHUFB, row(0, -2), wordShuffle(4, -1, -1, 1, 3, -1, -1, 0))
	after := apply(VPSHUFB, row(1, -2), wordShuffle(-1, 0, 4, -1, -1, 1, 2, 3))
	blend := func(base, a reg.VecVirtual, aWords uint64, b reg.VecVirtual, bWords uint64) reg.VecVirtual {
		return apply(VPBLENDW, apply(VPBLENDW, base, a, Imm(aWords)), b, Imm(bWords))
	}
	inner = blend(before, middle, 0b00011000, after, 0b11100000)
	early = blend(row(-2, -2), before, 0b01100000, middle, 0b10000000)
	reversed := blend(row(2, -5), after, 0b00000110, middle, 0b00000001)
	return inner, early, apply(VPSHUFB, reversed, wordShuffle(7, 6, 5, 4, 3, 2, 1, 0))
}

// gatherVotes returns the inner ring's votes, each twice to fill a word, and the outer ring's as bytes.
func gatherVotes(lines []reg.Register, columns [2]reg.GPVirtual) (inner, outer reg.VecVirtual) {
	or := func(a, b reg.VecVirtual) reg.VecVirtual {
		if a == nil {
			return b
		}
		return apply(VPOR, a, b)
	}
	for _, times := range [][]int{{-2, -1}, {0, 1}, {2}} {
		var rows reg.VecVirtual // each lane has eight bytes from each of the lines
		for lane, column := range columns {
			for i, dt := range times {
				if row := apply(VPBROADCASTQ, voteAt(lines[2+dt], column, -2)); rows == nil {
					rows = row
				} else {
					rows = apply(VPBLENDD, rows, row, Imm(0b11<<(4*lane+2*i)))
				}
			}
		}
		source := func(o offset) int {
			if i := slices.Index(times, o.time); i >= 0 {
				return 8*i + 2 + o.pad
			}
			return -1
		}
		outer = or(outer, apply(VPSHUFB, rows, byteShuffle(each(outerRing, source)...)))
		if len(times) == 2 {
			doubled := slices.Concat(each(innerRing, func(o offset) []int { return []int{source(o), source(o)} })...)
			inner = or(inner, apply(VPSHUFB, rows, byteShuffle(doubled...)))
		}
	}
	return inner, outer
}
