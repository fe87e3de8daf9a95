package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// keepPeaks tests a candidate without a branch. The low lane holds an earlier line and the high lane
// the line as much later. Cells behind a valley are zeroed; any that is left must not exceed the candidate.
func keepPeaks() {
	pipeline := Load(Param("p"), GP64())
	lines, peaks := load64(field(pipeline, "pipeline.lines")), Load(Param("peaks").Base(), GP64())
	// With 2^32/255 rounded up, a multiplication divides every product of charge and factor exactly.
	factor, valley, kept := GP64(), GP64(), GP64()
	MOVLQZX(field(pipeline, "pipeline.cuts.valleyFactor"), factor)
	IMUL3Q(U32(1<<32/255+1), factor, factor)
	MOVLQZX(field(pipeline, "pipeline.cuts.valley"), valley)
	inward := apply(VMOVDQU, wordShuffle(1, 1, 2, 3, 3))
	XORQ(kept, kept)

	forEach("candidates", 1, func(candidates, i reg.Register) {
		spot := loadSpot(candidates, i)
		MOVL(spot.As32(), Mem{Base: peaks, Index: kept, Scale: 4})
		at := locate(lines, spot)
		own := cellAt(at.line(0), at.column, 0)
		Comment("The highest cell that is a valley.")
		charge, drop := GP64(), GP64()
		MOVWLZX(own, charge.As32())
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
		near[0] = apply(VBROADCASTI128, own.Offset(-4))
		for dt := 1; dt <= 3; dt++ {
			near[dt] = halves(cellAt(at.line(-dt), at.column, -2), cellAt(at.line(dt), at.column, -2))
		}
		// A marked cell passes for a valley here, but the cells behind it touch it and so are no rivals.
		unlessBehindValley := func(cells reg.VecVirtual, dt int) reg.VecVirtual {
			return apply(VPAND, cells, apply(VPSHUFB, apply(VPCMPGTW, near[dt], highestValley), inward))
		}
		rivals := apply(VPMAXUW, apply(VPMAXUW, near[1], near[2]), unlessBehindValley(near[3], 2))
		rivals = apply(VPMAXUW, unlessBehindValley(rivals, 1), unlessBehindValley(near[0], 0))
		excess := apply(VPSUBUSW, rivals, apply(VPBROADCASTW, own))
		XORL(drop.As32(), drop.As32())
		VPTEST(excess, excess)
		SETEQ(drop.As8())
		ADDQ(drop, kept)
	})
	Store(kept, ReturnIndex(0))
}

func vote() {
	pipeline := Load(Param("p"), GP64())
	lines := load64(field(pipeline, "pipeline.lines"))
	load := func(m Mem) reg.VecVirtual { return applyTo(XMM(), VMOVDQU, m) }
	inner := int8(constantOf("innerVote"))
	wholeRow, rowEnds := load(byteShuffle(2, 2, 4, 6, 6)), load(byteShuffle(2, -1, -1, -1, 6))
	claims := load(repeated(0, inner, inner, inner, 0, 0, 0, 0))

	forEach("peaks", 1, func(peaks, i reg.Register) {
		at := locate(lines, loadSpot(peaks, i))
		thresholds := load(field(pipeline, "pipeline.bridgeThresholds").Idx(at.column, 2).Offset(-4))
		Comment("A bridge is -1, so subtracting it is an outer vote.")
		add := func(line reg.Register, bridges, shuffle reg.VecVirtual) {
			votes := applyTo(XMM(), VMOVQ, voteAt(line, at.column, -2))
			if shuffle == rowEnds {
				VPADDB(claims, votes, votes)
			}
			VPSUBB(applyTo(XMM(), VPSHUFB, bridges, shuffle), votes, votes)
			VMOVQ(votes, voteAt(line, at.column, -2))
		}
		for dt := -1; dt <= 1; dt++ {
			line := at.line(dt)
			bridges := applyTo(XMM(), VPCMPGTW, load(cellAt(line, at.column, -2)), thresholds)
			add(line, bridges, rowEnds)
			if dt != 0 {
				add(at.line(2*dt), bridges, wholeRow)
			}
		}
	})
}
