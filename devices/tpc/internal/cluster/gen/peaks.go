package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// findMaxima raises the cells that win a tie by one, and then none may exceed the sample.
func findMaxima() {
	pipeline := Load(Param("p"), GP64())
	lines, found := load64(field(pipeline, "pipeline.lines")), Load(Param("found").Base(), GP64())
	narrow := func(instruction any, operands ...Op) reg.VecVirtual { return applyTo(XMM(), instruction, operands...) }
	words := func(values ...int16) reg.VecVirtual { return narrow(VMOVQ, repeated(values...)) }
	right, later, three := words(0, 0, 1, 0), words(0, 1, 1, 0), words(-1, -1, -1, 0)

	forEach("samples", 1, func(samples, i reg.Register) {
		at := locate(lines, loadSpot(samples, i))
		INCW(field(pipeline, "pipeline.counts").Idx(at.column, 2))
		own := cellAt(at.line(0), at.column, 0)
		first := narrow(VPMAXUW, narrow(VMOVQ, cellAt(at.line(-1), at.column, -1)), own.Offset(-2))
		threshold := field(pipeline, "pipeline.peakThresholds").Idx(at.column, 2).Offset(-2)
		last := narrow(VMOVQ, cellAt(at.line(1), at.column, -1))
		last = narrow(VPBLENDW, last, narrow(VPMAXUW, last, threshold), Imm(0b010))
		rivals := narrow(VPMAXUW, narrow(VPADDW, first, right), narrow(VPADDW, last, later))
		VPTEST(narrow(VPSUBUSW, rivals, narrow(VPBROADCASTW, own)), three)
		SETEQ(Mem{Base: found, Index: i, Scale: 4})
	})
	gatherFlagged("samples", found)
}

// keepPeaks tests a candidate without a branch. The low lane holds an earlier line and the high lane
// the line as much later. Cells behind a valley are zeroed; any that is left must not exceed the candidate.
func keepPeaks() {
	pipeline := Load(Param("p"), GP64())
	lines, peaks := load64(field(pipeline, "pipeline.lines")), Load(Param("peaks").Base(), GP64())
	inward := apply(VMOVDQU, wordShuffle(1, 1, 2, 3, 3))
	nothing := zero()

	forEach("candidates", 1, func(candidates, i reg.Register) {
		at := locate(lines, loadSpot(candidates, i))
		own := cellAt(at.line(0), at.column, 0)
		marked := GP64()
		MOVWLZX(own, marked.As32())
		Comment("Less its mark and its low bit, a cell is the offset of its charge in a table of words.")
		highestValley := apply(VPBROADCASTW, field(pipeline, "pipeline.valleys").Idx(marked, 1).Offset(-constantOf("candidateMark")-1))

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
		VPTEST(excess, nothing) // sets the carry if there is none
		SETCS(Mem{Base: peaks, Index: i, Scale: 4})
	})
	gatherFlagged("candidates", peaks)
}

// gatherFlagged ends a kernel that has left a flag for each of its spots in the results. It replaces
// those by the flagged spots, and returns their number. Doing that at once would hold the kernel up
// with stores whose addresses come late.
func gatherFlagged(spots string, results reg.Register) {
	kept := GP64()
	XORQ(kept, kept)
	forEach(spots, 1, func(spots, i reg.Register) {
		flag := GP64()
		MOVBLZX(Mem{Base: results, Index: i, Scale: 4}, flag.As32())
		MOVL(loadSpot(spots, i).As32(), Mem{Base: results, Index: kept, Scale: 4})
		ADDQ(flag, kept)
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
