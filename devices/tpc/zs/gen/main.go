// Command gen writes the AVX2 kernel of package zs. Its plain twin, denseBlock, explains the format.
package main

import (
	"math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/asmgen"
)

const zeroByte = 0x80 // in a shuffle

// compactions has, for each mask byte, the shuffle that moves the selected words to the front.
func compactions() []byte {
	table := make([]byte, 256*16)
	for mask := range uint(256) {
		for rest, at := mask, 16*mask; rest != 0; rest, at = rest&(rest-1), at+2 {
			word := byte(bits.TrailingZeros(rest))
			table[at], table[at+1] = 2*word, 2*word+1
		}
	}
	return table
}

// expansions has, for each mask byte, the shuffle that spreads consecutive bytes to the selected places.
func expansions() []byte {
	table := make([]byte, 256*8)
	for i := range table {
		mask, bit := uint(i/8), uint(1)<<(i%8)
		table[i] = zeroByte
		if mask&bit != 0 {
			table[i] = byte(bits.OnesCount(mask & (bit - 1)))
		}
	}
	return table
}

func main() {
	TEXT("denseBlockVector", NOSPLIT, "func(source, table, columns, amplitudes, ahead *byte) (size, n int, links uint32)")
	at := Load(Param("source"), GP64())
	n, links := GP64(), GP32()
	decodeLinks(at, n, links)
	Store(n, ReturnIndex(1))
	Store(links, ReturnIndex(2))

	size := GP64()
	LEAQ(Mem{Base: n, Index: n, Scale: 2, Disp: 1}, size)
	SHRQ(Imm(1), size)
	ADDQ(at, size)
	SUBQ(Load(Param("source"), GP64()), size)
	Store(size, ReturnIndex(0))

	unpack(at, n)
	VZEROUPPER()
	RET()
	asmgen.GenerateAVX2()
}

// decodeLinks writes the columns and moves at past the link headers. Every link takes the same ten
// steps, whichever groups it has, because a loop over its groups would end unpredictably.
func decodeLinks(at, n reg.Register, links reg.GPVirtual) {
	compact, expand := GP64(), GP64()
	LEAQ(asmgen.Constant("compactions", compactions()), compact)
	LEAQ(asmgen.Constant("expansions", expansions()), expand)
	columns := Load(Param("columns"), GP64())
	left := GP32()
	MOVBLZX(Mem{Base: at}, left)
	ADDQ(Imm(2), at)
	XORQ(n, n)
	XORL(links, links)
	ANDL(Imm(15), left)
	JZ(LabelRef("linksDone"))

	Label("link")
	head, low, high, scratch := GP64(), GP64(), GP64(), GP64()
	Comment("The group mask: bits 0-7 in low, bits 8-9 in high.")
	MOVBLZX(Mem{Base: at}, head.As32())
	MOVBLZX(Mem{Base: at, Disp: 1}, low.As32())
	MOVL(head.As32(), high.As32())
	SHRL(Imm(6), high.As32())
	MOVL(U32(0xFF), scratch.As32())
	BTL(Imm(5), head.As32())
	CMOVLCS(scratch.As32(), low.As32())
	MOVL(U32(3), scratch.As32())
	CMOVLCS(scratch.As32(), high.As32())
	SBBQ(I8(-2), at)

	Comment("Give each of the ten groups its mask byte, 0 if it is absent.")
	var masks [2]reg.VecVirtual
	for i, groups := range []reg.GPVirtual{low, high} {
		masks[i] = XMM()
		shuffle := XMM()
		VMOVQ(Mem{Base: at}, masks[i])
		VMOVQ(Mem{Base: expand, Index: groups, Scale: 8}, shuffle)
		VPSHUFB(shuffle, masks[i], masks[i])
		POPCNTL(groups.As32(), groups.As32())
		ADDQ(groups, at)
	}

	ANDL(Imm(31), head.As32())
	BTSL(head.As32(), links)
	IMUL3L(U32(160), head.As32(), head.As32())
	table, _ := Param("table").Resolve()
	ADDQ(table.Addr, head)

	rest := GP64()
	for group := range 10 {
		if group%8 == 0 {
			VMOVQ(masks[group/8], rest)
		} else {
			SHRQ(Imm(8), rest)
		}
		mask, selected := GP64(), XMM()
		MOVBLZX(rest.As8(), mask.As32())
		ADDL(mask.As32(), mask.As32())
		VMOVDQU(Mem{Base: head, Disp: 16 * group}, selected)
		VPSHUFB(Mem{Base: compact, Index: mask, Scale: 8}, selected, selected)
		VMOVDQU(selected, Mem{Base: columns, Index: n, Scale: 2})
		POPCNTL(mask.As32(), mask.As32())
		ADDQ(mask, n)
	}
	DECL(left)
	JNZ(LabelRef("link"))
	Label("linksDone")
}

// unpack turns 12-bit values into words, 32 at a time.
func unpack(at, n reg.Register) {
	spread, align := YMM(), YMM()
	VBROADCASTI128(asmgen.Constant("spread", []byte{0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11}), spread)
	VPBROADCASTD(asmgen.Constant("align", []uint16{16, 1}), align)
	amplitudes, ahead := Load(Param("amplitudes"), GP64()), Load(Param("ahead"), GP64())

	Label("values")
	PREFETCHT1(Mem{Base: ahead})
	PREFETCHT1(Mem{Base: ahead, Disp: 64})
	for i := range 2 {
		values := YMM()
		VMOVDQU(Mem{Base: at, Disp: 24 * i}, values.AsX())
		VINSERTI128(Imm(1), Mem{Base: at, Disp: 24*i + 12}, values, values)
		VPSHUFB(spread, values, values)
		VPMULLW(align, values, values)
		VPSRLW(Imm(4), values, values)
		VMOVDQU(values, Mem{Base: amplitudes, Disp: 32 * i})
	}
	ADDQ(Imm(48), at)
	ADDQ(Imm(64), amplitudes)
	ADDQ(U32(128), ahead)
	SUBQ(Imm(32), n)
	JG(LabelRef("values"))
}
