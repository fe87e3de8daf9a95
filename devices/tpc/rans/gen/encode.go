package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	lanes     = 4
	stateBits = 52
)

// emitOrders gives, for each set of lanes that emit a word, the byte shuffle that packs
// their words, highest lane first and big-endian.
func emitOrders() Mem {
	table := GLOBL("emitOrders", RODATA|NOPTR)
	for set := range 1 << lanes {
		var order []uint32
		for lane := lanes - 1; lane >= 0; lane-- {
			if set>>lane&1 != 0 {
				order = append(order, 0x00010203+0x04040404*uint32(lane))
			}
		}
		for i, word := range append(order, 0, 0, 0, 0)[:lanes] {
			DATA(16*set+4*i, U32(word))
		}
	}
	return table
}

// encode divides in float64, which is exact for states below 2^52. An integer below 2^52 becomes
// the float64 of 2^52 more when it takes that number's exponent bits.
func encode() {
	orderTable := emitOrders()
	TEXT("encodeAVX2", NOSPLIT,
		"func(ranges []struct{start, frequency uint32}, states *[16]uint64, out []byte, precision int) (written int)")
	Pragma("noescape")
	ranges, left, out := sliceBase("ranges"), sliceLen("ranges"), sliceBase("out")
	stateArray, precision, orders, scratch := Load(Param("states"), GP64()), Load(Param("precision"), GP64()), GP64(), GP64()
	LEAQ(orderTable, orders)
	LEAQ(Mem{Base: ranges, Index: left, Scale: 8}, ranges)

	MOVQ(U32(stateBits), scratch)
	SUBQ(precision, scratch)
	limitShift := shiftCount(scratch)
	MOVQ(U64(math.Float64bits(1<<stateBits)), scratch)
	bias := broadcast64(scratch)
	BTSQ(precision, scratch)
	biasedSlots := broadcast64(scratch)
	zero := YMM()
	VPXOR(zero, zero, zero)

	var states [streams / lanes]reg.VecVirtual
	for i := range states {
		states[i] = YMM()
		VMOVDQU(Mem{Base: stateArray, Disp: 32 * i}, states[i])
	}
	eachRound(left, func() {
		SUBQ(U32(8*streams), ranges)
		for i := len(states) - 1; i >= 0; i-- {
			x, start, frequency, keep, words, quotient := states[i], YMM(), YMM(), YMM(), YMM(), YMM()
			VMOVDQU(Mem{Base: ranges, Disp: 32 * i}, start)
			VPSRLQ(Imm(32), start, frequency)
			VPBLENDD(Imm(0b10101010), zero, start, start)

			emitting := GP64()
			VPSLLQ(limitShift, frequency, keep)
			VPCMPGTQ(x, keep, keep)
			VMOVMSKPD(keep, emitting.As32())
			XORL(Imm(1<<lanes-1), emitting.As32())
			SHLL(Imm(4), emitting.As32())
			VEXTRACTI128(Imm(1), x, words.AsX())
			VSHUFPS(Imm(0b10_00_10_00), words.AsX(), x.AsX(), words.AsX())
			VPSHUFB(Mem{Base: orders, Index: emitting, Scale: 1}, words.AsX(), words.AsX())
			VMOVDQU(words.AsX(), Mem{Base: out})
			POPCNTL(emitting.As32(), emitting.As32())
			LEAQ(Mem{Base: out, Index: emitting, Scale: 4}, out)
			VPSRLQ(Imm(32), x, words)
			VBLENDVPD(keep, x, words, x)

			// x += floor(x / frequency) * (slots - frequency) + start
			otherSlots := keep
			VPOR(bias, frequency, frequency)
			VSUBPD(frequency, biasedSlots, otherSlots)
			VSUBPD(bias, frequency, frequency)
			VPOR(bias, x, x)
			VSUBPD(bias, x, quotient)
			VDIVPD(frequency, quotient, quotient)
			VROUNDPD(Imm(0b1001), quotient, quotient)
			VMULPD(otherSlots, quotient, quotient)
			VADDPD(quotient, x, x)
			VPSUBQ(bias, start, start)
			VPADDQ(start, x, x)
		}
	})
	for i, x := range states {
		VMOVDQU(x, Mem{Base: stateArray, Disp: 32 * i})
	}
	SUBQ(sliceBase("out"), out)
	Store(out, Return("written"))
	VZEROUPPER()
	RET()
}
