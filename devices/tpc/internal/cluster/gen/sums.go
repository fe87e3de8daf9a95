package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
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
func momentAt(pipeline, index reg.Register, moment int) Mem {
	return field(pipeline, "pipeline.batch.sums").Idx(index, 8).Offset(16 * constantOf("batchRoom") * moment)
}

// sum handles two peaks at a time, one in each lane. An odd last peak is paired with itself.
func sum() {
	pipeline := Load(Param("p"), GP64())
	lines, places := load64(field(pipeline, "pipeline.lines")), load64(field(pipeline, "pipeline.places"))
	closedBelow := apply(VPADDW, apply(VPBROADCASTW, field(pipeline, "pipeline.cuts.gate")), repeated[int16](1))
	forEach("peaks", 2, func(peaks, i reg.Register) {
		second := GP64()
		LEAQ(Mem{Base: i, Disp: 1}, second)
		CMPQ(second, lengthOf("peaks"))
		CMOVQEQ(i, second)
		pair := [2]site{locate(lines, loadSpot(peaks, i)), locate(lines, loadSpot(peaks, second))}
		var around surroundings
		for dt := -2; dt <= 2; dt++ {
			both := [2]reg.Register{pair[0].line(dt), pair[1].line(dt)}
			around.load(dt, pair, both)
			for k := 0; k < len(pair) && dt == 0; k++ {
				value := GP64()
				MOVWLZX(Mem{Base: places, Index: pair[k].column, Scale: 2}, value.As32())
				MOVW(value.As16(), field(pipeline, "pipeline.batch.places").Idx(i, 2).Offset(2*k))
				MOVWLZX(cellAt(both[k], pair[k].column, 0), value.As32())
				MOVW(value.As16(), field(pipeline, "pipeline.batch.cells").Idx(i, 2).Offset(2*k))
			}
		}
		sumPair(pipeline, i, &around, closedBelow)
	})
}

// surroundings has the five lines around two peaks, one peak in each lane.
type surroundings struct {
	cells [5]reg.VecVirtual // from two pads before the peak; in the last line, up to two pads after it
	votes [3]reg.VecVirtual // eight bytes from each of two lines
}

func (s *surroundings) load(dt int, pair [2]site, lines [2]reg.Register) {
	from, votes := -2, &s.votes[(dt+2)/2]
	if dt == 2 {
		from = -5
	}
	s.cells[dt+2] = halves(cellAt(lines[0], pair[0].column, from), cellAt(lines[1], pair[1].column, from))
	for lane, at := range pair {
		if row := apply(VPBROADCASTQ, voteAt(lines[lane], at.column, -2)); *votes == nil {
			*votes = row
		} else {
			*votes = apply(VPBLENDD, *votes, row, Imm(0b11<<(4*lane+2*(dt&1))))
		}
	}
}

// sumPair stores the moments of peaks i and i+1. An inner cell with a share under closedBelow cuts
// off the outer cells behind it.
func sumPair(pipeline, i reg.Register, around *surroundings, closedBelow reg.VecVirtual) {
	innerVotes, outerVotes := around.voteRings()
	inner, early, late := around.cellRings()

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
	LEAQ(Mem{Base: i, Index: i, Scale: 1}, twice)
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
		VMOVDQU(parts, momentAt(pipeline, twice, k))
	}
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

// cellRings shuffles each middle line once, so that its cells are at their places in all three rings.
func (s *surroundings) cellRings() (inner, early, late reg.VecVirtual) {
	before := apply(VPSHUFB, s.cells[1], wordShuffle(1, 2, 3, -1, -1, 0, 4))
	middle := apply(VPSHUFB, s.cells[2], wordShuffle(4, -1, -1, 1, 3, -1, -1, 0))
	after := apply(VPSHUFB, s.cells[3], wordShuffle(-1, 0, 4, -1, -1, 1, 2, 3))
	blend := func(base, a reg.VecVirtual, aWords uint64, b reg.VecVirtual, bWords uint64) reg.VecVirtual {
		return apply(VPBLENDW, apply(VPBLENDW, base, a, Imm(aWords)), b, Imm(bWords))
	}
	inner = blend(before, middle, 0b00011000, after, 0b11100000)
	early = blend(s.cells[0], before, 0b01100000, middle, 0b10000000)
	reversed := blend(s.cells[4], after, 0b00000110, middle, 0b00000001)
	return inner, early, apply(VPSHUFB, reversed, wordShuffle(7, 6, 5, 4, 3, 2, 1, 0))
}

// voteRings returns the inner ring's votes, each twice to fill a word, and the outer ring's as bytes.
func (s *surroundings) voteRings() (inner, outer reg.VecVirtual) {
	or := func(a, b reg.VecVirtual) reg.VecVirtual {
		if a == nil {
			return b
		}
		return apply(VPOR, a, b)
	}
	for k, times := range [][]int{{-2, -1}, {0, 1}, {2}} {
		rows := s.votes[k]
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
