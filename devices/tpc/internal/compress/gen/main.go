// Command gen writes the amd64 twin of package compress's takeSteps.
package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/asmgen"
)

const (
	round       = 8 // steps at a time
	sectorShift = 8
	newLeg      = 1 << 14
	// A product with 1<<quotientBits/n + 1 gives the quotient of any sum of a round.
	quotientBits = 21
)

// halves loads a constant with one number for the rows, in the low half of a vector, and one for the sectors.
func halves(name string, rows, sectors uint16) reg.VecVirtual {
	y := YMM()
	VMOVDQU(asmgen.Constant(name, append(slices.Repeat([]uint16{rows}, round), slices.Repeat([]uint16{sectors}, round)...)), y)
	return y
}

func main() {
	TEXT("takeStepsAVX2", NOSPLIT, "func(places []uint16, first uint16, rowSteps, sectorSteps []uint8) (ok bool)")
	places, length := Load(Param("places").Base(), GP64()), Load(Param("places").Len(), GP64())
	rowSteps, sectorSteps := Load(Param("rowSteps").Base(), GP64()), Load(Param("sectorSteps").Base(), GP64())
	periods := halves("periods", geometry.Rows, geometry.Sectors)
	inverses := halves("inverses", 1<<quotientBits/geometry.Rows+1, 1<<quotientBits/geometry.Sectors+1)
	lastOfLeg := halves("lastOfLeg", geometry.Rows-1, geometry.Sectors-1)
	legMarks, scales := halves("legMarks", 0, newLeg), halves("scales", 1, 1<<sectorShift)
	lastWord := halves("lastWord", 0x0f0e, 0x0f0e)

	first, previous, highest, at := GP32(), YMM(), YMM(), GP64()
	Load(Param("first"), first)
	VMOVD(first, previous.AsX())
	VPBROADCASTW(previous.AsX(), previous)
	VPSHUFB(halves("spread", 0x8000, 0x8001), previous, previous)
	VPXOR(highest, highest, highest)
	XORL(at.As32(), at.As32())

	Label("round")
	steps, legs, scratch := YMM(), YMM(), YMM()
	VMOVQ(Mem{Base: rowSteps, Index: at, Scale: 1}, steps.AsX())
	VMOVHPS(Mem{Base: sectorSteps, Index: at, Scale: 1}, steps.AsX(), steps.AsX())
	VPMOVZXBW(steps.AsX(), steps)
	VPMAXUW(steps, highest, highest)
	VPCMPGTW(lastOfLeg, steps, legs)
	VPAND(legMarks, legs, legs)
	for bytes := uint64(2); bytes < 2*round; bytes *= 2 {
		VPSLLDQ(Imm(bytes), steps, scratch)
		VPADDW(scratch, steps, steps)
	}
	VPMULHUW(inverses, steps, scratch)
	VPSRLW(Imm(quotientBits-16), scratch, scratch)
	VPMULLW(periods, scratch, scratch)
	VPSUBW(scratch, steps, steps)

	VPADDW(previous, steps, steps)
	VPSUBW(periods, steps, scratch)
	VPMINUW(scratch, steps, steps)
	VPSHUFB(lastWord, steps, previous)

	VPMULLW(scales, steps, steps)
	VPOR(legs, steps, steps)
	VEXTRACTI128(Imm(1), steps, scratch.AsX())
	VPOR(scratch.AsX(), steps.AsX(), steps.AsX())
	VMOVDQU(steps.AsX(), Mem{Base: places, Index: at, Scale: 2})
	ADDQ(Imm(round), at)
	CMPQ(at, length)
	JLT(LabelRef("round"))

	ok := GP8()
	VPSUBUSW(halves("limits", geometry.Rows-1, 2*geometry.Sectors-1), highest, highest)
	VPTEST(highest, highest)
	SETEQ(ok)
	Store(ok, Return("ok"))
	VZEROUPPER()
	RET()
	asmgen.GenerateAVX2()
}
