package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo programs read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // as above
	"github.com/mmcloughlin/avo/reg"
)

// keepPeaks tests a candidate without a branch. The low lane holds an earlier line and the high lane
// the line as much later. Cells behind a valley are zeroed; any that is left must not exceed the candidate.
func keepPeaks() {
	ring := Load(Param("r"), GP64())
	// With 2^32/255 rounded up, a multiplication divides every product of charge and factor exactly.
	factor, valley := GP64(), AllocLocal(8)
	MOVLQZX(field(ring, "ring.cuts.valleyFactor"), factor)
	IMUL3Q(U32(1<<32/255+1), factor, factor)
	MOVLQZX(field(ring, "ring.cuts.valley"), ring)
	MOVQ(ring, valley)

	lines := loadLines(7)
	line := lines[3]
	inward := apply(VMOVDQU, wordShuffle(1, 1, 2, 3, 3))
	i, kept := GP64(), GP64()
	XORQ(i, i)
	XORQ(kept, kept)

	Label("candidate")
	column, charge, drop := GP64(), GP64(), GP64()
	MOVWLZX(field(line, "line.maxima").Idx(i, 2), column.As32())
	MOVW(column.As16(), field(line, "line.maxima").Idx(kept, 2))
	Comment("The highest cell that is a valley.")
	MOVWLZX(cellAt(line, column, 0), charge.As32())
	ANDL(U32(constantOf("unreachable")), charge.As32())
	SHRL(Imm(1), charge.As32())
	MOVQ(charge, drop)
	IMULQ(factor, drop)
	SHRQ(Imm(32), drop)
	CMPQ(drop, valley)
	CMOVQLT(valley, drop)
	SUBQ(drop, charge)
	LEAQ(Mem{Base: charge, Index: charge, Scale: 1, Disp: -1}, charge)
	highestValley := apply(VPBROADCASTW, applyTo(XMM(), VMOVD, charge.As32()))

	var near [4]reg.VecVirtual
	near[0] = apply(VBROADCASTI128, cellAt(line, column, -2))
	for dt := 1; dt <= 3; dt++ {
		near[dt] = halves(cellAt(lines[3-dt], column, -2), cellAt(lines[3+dt], column, -2))
	}
	// A marked cell passes for a valley here, but the cells behind it touch it and so are no rivals.
	unlessBehindValley := func(cells reg.VecVirtual, dt int) reg.VecVirtual {
		return apply(VPAND, cells, apply(VPSHUFB, apply(VPCMPGTW, near[dt], highestValley), inward))
	}
	rivals := apply(VPMAXUW, apply(VPMAXUW, near[1], near[2]), unlessBehindValley(near[3], 2))
	rivals = apply(VPMAXUW, unlessBehindValley(rivals, 1), unlessBehindValley(near[0], 0))
	excess := apply(VPSUBUSW, rivals, apply(VPBROADCASTW, cellAt(line, column, 0)))
	XORL(drop.As32(), drop.As32())
	VPTEST(excess, excess)
	SETEQ(drop.As8())
	ADDQ(drop, kept)
	INCQ(i)
	CMPQ(i, field(line, "line.found"))
	JLT(LabelRef("candidate"))
	MOVQ(kept, field(line, "line.found"))
}

func vote() {
	ring := Load(Param("r"), GP64())
	lines := loadLines(5)
	line := lines[2]
	constant := func(m Mem) reg.VecVirtual { return applyTo(XMM(), VMOVDQU, m) }
	inner := int8(constantOf("innerVote"))
	wholeRow, rowEnds := constant(byteShuffle(2, 2, 4, 6, 6)), constant(byteShuffle(2, -1, -1, -1, 6))
	claims := constant(repeated(0, inner, inner, inner, 0, 0, 0, 0))
	i := GP64()
	XORQ(i, i)
	JMP(LabelRef("test"))

	Label("peak")
	column := GP64()
	MOVWLZX(field(line, "line.maxima").Idx(i, 2), column.As32())
	thresholds := constant(field(ring, "ring.bridgeThresholds").Idx(column, 2).Offset(-4))
	Comment("A bridge is -1, so subtracting it is an outer vote.")
	add := func(dt int, bridges, shuffle reg.VecVirtual) {
		votes := applyTo(XMM(), VMOVQ, voteAt(lines[2+dt], column, -2))
		if shuffle == rowEnds {
			VPADDB(claims, votes, votes)
		}
		VPSUBB(applyTo(XMM(), VPSHUFB, bridges, shuffle), votes, votes)
		VMOVQ(votes, voteAt(lines[2+dt], column, -2))
	}
	for dt := -1; dt <= 1; dt++ {
		bridges := applyTo(XMM(), VPCMPGTW, constant(cellAt(lines[2+dt], column, -2)), thresholds)
		add(dt, bridges, rowEnds)
		if dt != 0 {
			add(2*dt, bridges, wholeRow)
		}
	}
	INCQ(i)
	Label("test")
	CMPQ(i, field(line, "line.found"))
	JLT(LabelRef("peak"))
}
