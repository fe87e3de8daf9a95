// Command gen writes the amd64 kernels of package rans. Each has a plain Go twin there.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const streams = 16

func main() {
	for _, bytes := range []int{1, 2, 4} {
		widen(bytes)
		narrow(bytes)
	}
	decode()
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
