package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/asmgen"
)

// emitOrders gives, for each set of lanes that keep their low word, the byte shuffle that packs
// the others' words, highest lane first and big-endian.
func emitOrders() Mem {
	var orders []uint32
	for keeping := range 1 << lanes {
		var order []uint32
		for lane := lanes - 1; lane >= 0; lane-- {
			if keeping>>lane&1 == 0 {
				order = append(order, swappedWord(lane))
			}
		}
		orders = append(orders, append(order, 0, 0, 0, 0)[:lanes]...)
	}
	return asmgen.Constant("emitOrders", orders)
}

// lookUp sets the slot range of each value, and marks each round's escapes in an element of escaped.
func lookUp() {
	const pageBits = 6
	TEXT("lookUpAVX2", NOSPLIT, `func(ranges []struct{start, frequency uint32}, values, pageAt []uint32,
		cells []struct{start, frequency uint32}, escapeStart uint64, escaped []uint16)`)
	Pragma("noescape")
	ranges, values, left, escaped := sliceBase("ranges"), sliceBase("values"), sliceLen("values"), sliceBase("escaped")
	pageAt, lastPage, cells := sliceBase("pageAt"), sliceLen("pageAt"), sliceBase("cells")
	DECQ(lastPage)
	lastPages, escapeStarts := broadcast32(lastPage), broadcast32(Load(Param("escapeStart"), GP64()))
	pages := AllocLocal(4 * streams)
	eachRound(left, func() {
		for i := 0; i < streams; i += 8 {
			page := YMM()
			VMOVDQU(Mem{Base: values, Disp: 4 * i}, page)
			VPSRLD(Imm(pageBits), page, page)
			VPMINUD(lastPages, page, page)
			VMOVDQU(page, pages.Offset(4*i))
		}
		for i := 0; i < streams; i += 8 {
			pair := [2]reg.VecVirtual{YMM(), YMM()}
			for j := range 8 {
				page, cell, half, loaded := GP64(), GP64(), pair[j/lanes], YMM()
				MOVL(pages.Offset(4*(i+j)), page.As32())
				MOVL(Mem{Base: values, Disp: 4 * (i + j)}, cell.As32())
				ANDL(Imm(1<<pageBits-1), cell.As32())
				ADDL(Mem{Base: pageAt, Index: page, Scale: 4}, cell.As32())
				if j%lanes == 0 {
					loaded = half
				}
				VPBROADCASTQ(Mem{Base: cells, Index: cell, Scale: 8}, loaded)
				if j%lanes > 0 {
					VPBLENDD(Imm(0b11<<(2*(j%lanes))), loaded, half, half)
				}
			}
			VMOVDQU(pair[0], Mem{Base: ranges, Disp: 8 * i})
			VMOVDQU(pair[1], Mem{Base: ranges, Disp: 8 * (i + lanes)})
			starts, escapes := halves(lowHalves, pair[0], pair[1]), GP32()
			VPCMPEQD(escapeStarts, starts, starts)
			VMOVMSKPS(starts, escapes)
			MOVB(escapes.As8(), Mem{Base: escaped, Disp: i / 8})
		}
		ADDQ(Imm(4*streams), values)
		ADDQ(U32(8*streams), ranges)
		ADDQ(Imm(2), escaped)
	})
	VZEROUPPER()
	RET()
}

// encode codes the rounds, last first.
//
// It divides in float64, which is exact for states below 2^52: such an integer becomes the float64
// of 2^52 more when it takes that number's exponent bits. A round's words are stored at its end,
// since a processor that may not speculate past a store holds back loads until it knows the address.
func encode() {
	orderTable := emitOrders()
	TEXT("encodeAVX2", NOSPLIT,
		"func(ranges []struct{start, frequency uint32}, states *[16]uint64, out []byte, precision int) (written int)")
	Pragma("noescape")
	ranges, left, out := sliceBase("ranges"), sliceLen("ranges"), sliceBase("out")
	stateArray, precision, orders, scratch := Load(Param("states"), GP64()), Load(Param("precision"), GP64()), GP64(), GP64()
	LEAQ(orderTable, orders)
	MOVQ(U32(stateBits), scratch)
	SUBQ(precision, scratch)
	limitShift := shiftCount(scratch)
	MOVQ(U64(math.Float64bits(1<<stateBits)), scratch)
	bias := broadcast64(scratch)
	BTSQ(precision, scratch)
	biasedSlots := broadcast64(scratch)

	var states, words [streams / lanes]reg.VecVirtual
	var keeping [streams / lanes]reg.GPVirtual
	for i := range states {
		states[i], words[i], keeping[i] = YMM(), XMM(), GP64()
		VMOVDQU(Mem{Base: stateArray, Disp: 32 * i}, states[i])
	}
	eachRound(left, func() {
		for i := len(states) - 1; i >= 0; i-- {
			x, start, frequency, keep, quotient := states[i], YMM(), YMM(), YMM(), YMM()
			VMOVDQU(Mem{Base: ranges, Index: left, Scale: 8, Disp: 32 * i}, start)
			VPSRLQ(Imm(32), start, frequency)
			VPBLENDD(Imm(0b10101010), frequency, start, start) // clears the high halves

			VPSLLQ(limitShift, frequency, keep)
			VPCMPGTQ(x, keep, keep)
			VMOVMSKPD(keep, keeping[i].As32())
			SHLL(Imm(4), keeping[i].As32())
			VEXTRACTI128(Imm(1), x, words[i])
			VSHUFPS(Imm(lowHalves), words[i], x.AsX(), words[i])
			VPSHUFB(Mem{Base: orders, Index: keeping[i], Scale: 1}, words[i], words[i])
			VPSRLQ(Imm(32), x, quotient)
			VBLENDVPD(keep, x, quotient, x)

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
		for i := len(states) - 1; i >= 0; i-- {
			VMOVDQU(words[i], Mem{Base: out})
			XORL(U32((1<<lanes-1)<<4), keeping[i].As32())
			POPCNTL(keeping[i].As32(), keeping[i].As32())
			LEAQ(Mem{Base: out, Index: keeping[i], Scale: 4}, out)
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
