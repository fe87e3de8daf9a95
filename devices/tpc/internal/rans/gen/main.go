// Command gen writes the amd64 kernels of package rans. Each has a plain Go twin there.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	streams   = 16
	lanes     = 4 // states in a vector
	stateBits = 52
	chunkLen  = 1024

	lowHalves  = 0b10_00_10_00
	highHalves = 0b11_01_11_01
)

func main() {
	for _, bytes := range []int{1, 2, 4} {
		widen(bytes)
		narrow(bytes)
	}
	decode()
	lookUp()
	encode()
	Generate()
}

// eachRound repeats body while it counts left down by a round of values.
func eachRound(left Op, body func()) {
	JMP(LabelRef("test"))
	Label("round")
	body()
	Label("test")
	SUBQ(Imm(streams), left)
	JGE(LabelRef("round"))
}

func sliceBase(name string) reg.Register { return Load(Param(name).Base(), GP64()) }
func sliceLen(name string) reg.Register  { return Load(Param(name).Len(), GP64()) }

// shiftCount puts a general register where vector shifts take their count.
func shiftCount(count reg.Register) reg.VecVirtual {
	x := XMM()
	VMOVQ(count, x)
	return x
}

func broadcast64(value reg.Register) reg.VecVirtual {
	y := YMM()
	VPBROADCASTQ(shiftCount(value), y)
	return y
}

func broadcast32(value reg.Register) reg.VecVirtual {
	y := YMM()
	VPBROADCASTD(shiftCount(value), y)
	return y
}

// halves collects the low or the high 32 bits of the eight 64-bit lanes of two vectors.
func halves(which uint64, first, second reg.VecVirtual) reg.VecVirtual {
	y := YMM()
	VSHUFPS(Imm(which), second, first, y)
	VPERMQ(Imm(0b11_01_10_00), y, y)
	return y
}

// swappedWord is the byte shuffle that takes one of four words and reverses its bytes.
func swappedWord(word int) uint32 { return 0x00010203 + 0x04040404*uint32(word) }
