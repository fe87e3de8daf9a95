package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// Predicates of VCMPPS.
const (
	equal = 0
	less  = 1
)

// measure handles eight peaks at a time. Lanes past the last peak compute with leftovers, unseen.
func measure() {
	pipeline, peaks, i, twice := Load(Param("p"), GP64()), Load(Param("peaks").Base(), GP64()), GP64(), GP64()
	XORQ(i, i)
	batch := func(name string, size uint8) Mem { return field(pipeline, "pipeline.batch."+name).Idx(i, size) }
	cut := func(name string) reg.VecVirtual { return apply(VPBROADCASTD, field(pipeline, "pipeline.cuts."+name)) }
	bits := func(v reg.VecVirtual, mask int) reg.VecVirtual { return apply(VPAND, v, repeated(int32(mask))) }
	shifted := func(v reg.VecVirtual, by uint64) reg.VecVirtual { return apply(VPSLLD, v, Imm(by)) }
	float := func(v Op) reg.VecVirtual { return apply(VCVTDQ2PS, v) }
	fixed := func(v reg.VecVirtual, scale float32) reg.VecVirtual {
		doubled := apply(VCVTTPS2DQ, apply(VMULPS, v, repeated(2*scale)))
		return apply(VPSRLD, apply(VPADDD, doubled, repeated[int32](1)), Imm(1))
	}
	moment := func(k int) reg.VecVirtual {
		// This is VPHADDD, which is slower than its parts.
		addPairs := func(a reg.VecVirtual, b Op) reg.VecVirtual {
			return apply(VPADDD, apply(VSHUFPS, a, b, Imm(0b10_00_10_00)), apply(VSHUFPS, a, b, Imm(0b11_01_11_01)))
		}
		four := func(from int) reg.VecVirtual {
			return addPairs(apply(VMOVDQU, momentAt(pipeline, twice, k).Offset(16*from)), momentAt(pipeline, twice, k).Offset(16*from+32))
		}
		return apply(VPERMD, apply(VMOVDQU, repeated[int32](0, 4, 1, 5, 2, 6, 3, 7)), addPairs(four(0), four(4)))
	}

	Label("peaks")
	LEAQ(Mem{Base: i, Index: i, Scale: 1}, twice)
	peak := apply(VPSRLD, bits(apply(VPMOVZXWD, batch("cells", 2)), constantOf("unreachable")), Imm(1))
	packed := moment(0)
	sum := apply(VPADDD, bits(packed, 1<<sharedPadShift-1), peak)
	split := func(shift uint64, flag int) reg.VecVirtual {
		tooFew := apply(VPCMPGTD, cut("minSplit"), bits(apply(VPSRLD, packed, Imm(shift)), 31))
		return apply(VPANDN, tooFew, repeated(int32(flag<<24)))
	}
	flags := apply(VPOR, split(sharedPadShift, tpcdata.FlagSplitPad), split(sharedTimeShift, tpcdata.FlagSplitTime))

	charge, nothing := float(sum), zero()
	total := apply(VPSRLD, apply(VPADDD, sum, repeated[int32](8)), Imm(4))
	charges := apply(VPOR, apply(VPSRLD, peak, Imm(4)), shifted(total, 16))
	charges = apply(VPAND, charges, apply(VPCMPGTD, total, cut("total")))
	axis := func(first, second int, singleCut string) (mean, width reg.VecVirtual) {
		mean = apply(VDIVPS, float(moment(first)), charge)
		width = apply(VSQRTPS, apply(VSUBPS, apply(VDIVPS, float(moment(second)), charge), apply(VMULPS, mean, mean)))
		single := apply(VCMPPS, width, nothing, Imm(equal))
		flags = apply(VPOR, flags, bits(single, tpcdata.FlagSingle<<24))
		charges = apply(VPANDN, apply(VPANDN, apply(VPCMPGTD, peak, cut(singleCut)), single), charges)
		return mean, fixed(width, 32)
	}
	meanPad, widthPad := axis(1, 3, "singlePad")
	meanTime, widthTime := axis(2, 4, "singleTime")

	Comment("The edge bits become sign bits, which choose the blends.")
	place := apply(VPMOVSXWD, batch("places", 2))
	lowEdge := shifted(place, 17)
	meanPad = apply(VBLENDVPS, meanPad, apply(VMINPS, meanPad, nothing), lowEdge)
	meanPad = apply(VBLENDVPS, meanPad, apply(VMAXPS, meanPad, nothing), place)
	flags = apply(VPOR, flags, bits(apply(VPSRAD, apply(VPOR, place, lowEdge), Imm(31)), tpcdata.FlagEdge<<24))
	pad := fixed(apply(VADDPS, meanPad, float(bits(place, 0xFF))), 64)
	VMOVDQU(apply(VPOR, apply(VPOR, pad, shifted(widthTime, 16)), shifted(widthPad, 24)), batch("padWidths", 4))

	slot := apply(VPSRLD, apply(VMOVDQU, Mem{Base: peaks, Index: i, Scale: 4}), Imm(uint64(constantOf("columnBits"))))
	bin := apply(VPSUBD, slot, repeated(int32(constantOf("margin"))))
	time, shift := apply(VADDPS, meanTime, float(bin)), cut("shift")
	VMOVDQU(apply(VPANDN, apply(VCMPPS, time, shift, Imm(less)), charges), batch("charges", 4))
	VMOVDQU(apply(VPOR, bits(fixed(apply(VSUBPS, time, shift), 64), 0xFFFFFF), flags), batch("timeFlags", 4))
	ADDQ(Imm(8), i)
	CMPQ(i, lengthOf("peaks"))
	JLT(LabelRef("peaks"))
}
