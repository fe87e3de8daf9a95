package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// decode is scalar: each step waits on three table loads, and 16 independent streams in general
// registers hide that wait better than gathers do.
func decode() {
	TEXT("decodeBMI2", NOSPLIT, `func(values []uint32, states *[16]uint64, groups []struct{ends, ended uint32},
		ranges []struct{start, frequency uint32}, symbols []uint32, precision int, data []byte, escapeAt []uint16) (end, escapes int)`)
	Pragma("noescape")
	values, groups, ranges, symbols := sliceBase("values"), sliceBase("groups"), sliceBase("ranges"), sliceBase("symbols")
	states, precision, escape := Load(Param("states"), GP64()), Load(Param("precision"), GP64()), sliceLen("symbols")
	data, words := sliceBase("data"), sliceLen("data")
	SHRQ(Imm(2), words)
	left, escapeAt := AllocLocal(8), AllocLocal(8)
	MOVQ(sliceLen("values"), left)
	MOVQ(sliceBase("escapeAt"), escapeAt)

	x, slot, number, scratch := GP64(), GP64(), GP64(), GP64()
	eachRound(left, func() {
		for i := range streams {
			state := Mem{Base: states, Disp: 8 * i}
			MOVQ(state, x)
			BZHIQ(precision, x, slot)
			SHRXQ(precision, x, x)
			MOVL(slot.As32(), number.As32())
			SHRL(Imm(5), number.As32())
			SHRXL(slot.As32(), Mem{Base: groups, Index: number, Scale: 8}, scratch.As32())
			MOVL(Mem{Base: groups, Index: number, Scale: 8, Disp: 4}, number.As32())
			POPCNTL(scratch.As32(), scratch.As32())
			SUBL(scratch.As32(), number.As32())

			CMPQ(number, escape)
			JEQ(LabelRef(fmt.Sprint("escape", i)))
			MOVL(Mem{Base: symbols, Index: number, Scale: 4}, scratch.As32())
			MOVL(scratch.As32(), Mem{Base: values, Disp: 4 * i})
			Label(fmt.Sprint("advance", i))

			MOVL(Mem{Base: ranges, Index: number, Scale: 8, Disp: 4}, scratch.As32())
			SUBL(Mem{Base: ranges, Index: number, Scale: 8}, slot.As32())
			IMULQ(scratch, x)
			ADDQ(slot, x)

			MOVBELL(Mem{Base: data, Index: words, Scale: 4, Disp: -4}, scratch.As32())
			RORXQ(Imm(32), x, slot) // x << 32 whenever it is taken
			ORQ(slot, scratch)
			CMPQ(x, U32(1<<20))
			CMOVQCS(scratch, x)
			SBBQ(Imm(0), words)
			MOVQ(x, state)
		}
		ADDQ(Imm(4*streams), values)
	})
	SHLQ(Imm(2), words)
	Store(words, Return("end"))
	MOVQ(escapeAt, x)
	SUBQ(sliceBase("escapeAt"), x)
	SHRQ(Imm(1), x)
	Store(x, Return("escapes"))
	RET()

	first, _ := Param("values").Base().Resolve()
	for i := range streams {
		Label(fmt.Sprint("escape", i))
		LEAQ(Mem{Base: values, Disp: 4 * i}, number)
		SUBQ(first.Addr, number)
		SHRQ(Imm(2), number)
		MOVQ(escapeAt, scratch)
		MOVW(number.As16(), Mem{Base: scratch})
		ADDQ(Imm(2), escapeAt)
		MOVQ(escape, number)
		JMP(LabelRef(fmt.Sprint("advance", i)))
	}
}
