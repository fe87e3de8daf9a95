package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

func widen(bytes int) {
	TEXT(fmt.Sprintf("widen%dAVX2", 8*bytes), NOSPLIT, fmt.Sprintf("func(values []uint32, field []uint%d, shift int)", 8*bytes))
	Pragma("noescape")
	values, left, field := sliceBase("values"), sliceLen("values"), sliceBase("field")
	shift := shiftCount(Load(Param("shift"), GP64()))
	load := map[int]func(from, to Op){
		1: func(from, to Op) { VPMOVZXBD(from, to) },
		2: func(from, to Op) { VPMOVZXWD(from, to) },
		4: VMOVDQU,
	}[bytes]
	eachRound(left, func() {
		PREFETCHT0(Mem{Base: field, Disp: -bytes * chunkLen}) // the encoder takes the chunks last first
		for i := 0; i < streams; i += 8 {
			high, low := YMM(), YMM()
			load(Mem{Base: field, Disp: bytes * i}, low)
			VMOVDQU(Mem{Base: values, Disp: 4 * i}, high)
			VPSLLD(shift, high, high)
			VPOR(low, high, high)
			VMOVDQU(high, Mem{Base: values, Disp: 4 * i})
		}
		ADDQ(Imm(4*streams), values)
		ADDQ(Imm(uint64(bytes*streams)), field)
	})
	VZEROUPPER()
	RET()
}

// narrow relies on a mask that fits the field, since packing saturates.
func narrow(bytes int) {
	TEXT(fmt.Sprintf("narrow%dAVX2", 8*bytes), NOSPLIT,
		fmt.Sprintf("func(values []uint32, field []uint%d, shift int, mask uint32)", 8*bytes))
	Pragma("noescape")
	values, left, field := sliceBase("values"), sliceLen("values"), sliceBase("field")
	shift, givenMask := shiftCount(Load(Param("shift"), GP64())), GP64()
	Load(Param("mask"), givenMask.As32())
	mask := broadcast32(givenMask)
	eachRound(left, func() {
		first, second := YMM(), YMM()
		for i, half := range []Op{first, second} {
			VMOVDQU(Mem{Base: values, Disp: 32 * i}, half)
			VPSRLD(shift, half, half)
			VPAND(mask, half, half)
		}
		if bytes < 4 {
			VPACKUSDW(second, first, first)
			VPERMQ(Imm(0b11_01_10_00), first, first)
		}
		switch bytes {
		case 1:
			VEXTRACTI128(Imm(1), first, second.AsX())
			VPACKUSWB(second.AsX(), first.AsX(), first.AsX())
			VMOVDQU(first.AsX(), Mem{Base: field})
		case 2:
			VMOVDQU(first, Mem{Base: field})
		default:
			VMOVDQU(first, Mem{Base: field})
			VMOVDQU(second, Mem{Base: field, Disp: 32})
		}
		ADDQ(Imm(4*streams), values)
		ADDQ(Imm(uint64(bytes*streams)), field)
	})
	VZEROUPPER()
	RET()
}
