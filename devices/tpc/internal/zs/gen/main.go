// Command gen writes the AVX2 kernels of package zs. Their plain twins explain the formats.
package main

import (
	"fmt"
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
	compact := asmgen.Constant("compactions", compactions())
	twelve := newPacking(12)
	denseBlock(compact, twelve)
	linkBlock(compact)

	TEXT("unpackVector", NOSPLIT, "func(amplitudes, source *byte, n, bits int, ahead *byte)")
	CMPQ(Load(Param("bits"), GP64()), Imm(12))
	JNE(LabelRef("ten"))
	twelve.unpack(Load(Param("source"), GP64()), Load(Param("n"), GP64()))
	Label("ten")
	newPacking(10).unpack(Load(Param("source"), GP64()), Load(Param("n"), GP64()))
	asmgen.GenerateAVX2()
}

func denseBlock(compactions Mem, values packing) {
	TEXT("denseBlockVector", NOSPLIT, "func(source, table, columns, amplitudes, ahead *byte) (size, n int, links uint32)")
	at := Load(Param("source"), GP64())
	n, links := GP64(), GP32()
	decodeLinks(at, n, links, compactions)
	Store(n, ReturnIndex(1))
	Store(links, ReturnIndex(2))

	size := GP64()
	LEAQ(Mem{Base: n, Index: n, Scale: 2, Disp: 1}, size)
	SHRQ(Imm(1), size)
	ADDQ(at, size)
	SUBQ(Load(Param("source"), GP64()), size)
	Store(size, ReturnIndex(0))

	values.unpack(at, n)
}

// decodeLinks writes the columns and moves at past the link headers. Every link takes the same ten
// steps, whichever groups it has, because a loop over its groups would end unpredictably.
func decodeLinks(at, n reg.Register, links reg.GPVirtual, compactions Mem) {
	compact, expand := GP64(), GP64()
	LEAQ(compactions, compact)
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

	selectColumns(func(word int, to reg.Register) { VMOVQ(masks[word], to) }, head, compact, columns, n)
	DECL(left)
	JNZ(LabelRef("link"))
	Label("linksDone")
}

// selectColumns appends the columns of a link's selected channels to the n columns.
// The channels' mask comes in two words.
func selectColumns(loadMasks func(word int, to reg.Register), channels, compact, columns, n reg.Register) {
	word := GP64()
	for group := range 10 {
		if group%8 == 0 {
			loadMasks(group/8, word)
		}
		shuffle, selected := GP64(), XMM() // the offset of a shuffle has the bits of its mask
		RORXQ(Imm(uint64(8*group+60)%64), word, shuffle)
		ANDL(U32(0xFF0), shuffle.As32())
		VMOVDQU(Mem{Base: channels, Disp: 16 * group}, selected)
		VPSHUFB(Mem{Base: compact, Index: shuffle, Scale: 1}, selected, selected)
		VMOVDQU(selected, Mem{Base: columns, Index: n, Scale: 2})
		POPCNTL(shuffle.As32(), shuffle.As32())
		ADDQ(shuffle, n)
	}
}

// linkBlock takes four words of samples at a time, which is nearly always all of them.
func linkBlock(compactions Mem) {
	const wordSize, samplesPerWord, wordsAtOnce = 16, 10, 4
	TEXT("linkBlockVector", NOSPLIT, "func(source, channels, columns, amplitudes, ahead *byte)")
	PREFETCHT1(Mem{Base: Load(Param("ahead"), GP64())})
	at, compact, n := Load(Param("source"), GP64()), GP64(), GP64()
	LEAQ(compactions, compact)
	XORQ(n, n)
	loadMasks := func(word int, to reg.Register) { MOVQ(Mem{Base: at, Disp: 8 * word}, to) }
	selectColumns(loadMasks, Load(Param("channels"), GP64()), compact, Load(Param("columns"), GP64()), n)

	// Both lanes get the word. Each sample's two bytes are multiplied to the top, and shifted down.
	bytes, factors := make([]byte, 32), make([]uint16, 16)
	for i := range samplesPerWord {
		bit := 64*(i/5) + 12*(i%5)
		bytes[2*i], bytes[2*i+1], factors[i] = byte(bit/8), byte(bit/8+1), 16>>(bit%8)
	}
	spread, align := asmgen.Constant("spreadWord", bytes), asmgen.Constant("alignWord", factors)
	amplitudes := Load(Param("amplitudes"), GP64())
	Label("words")
	for i := range wordsAtOnce {
		values := YMM()
		VBROADCASTI128(Mem{Base: at, Disp: wordSize * (1 + i)}, values)
		VPSHUFB(spread, values, values)
		VPMULLW(align, values, values)
		VPSRLW(Imm(4), values, values)
		VMOVDQU(values, Mem{Base: amplitudes, Disp: 2 * samplesPerWord * i})
	}
	ADDQ(Imm(wordSize*wordsAtOnce), at)
	ADDQ(Imm(2*samplesPerWord*wordsAtOnce), amplitudes)
	SUBQ(Imm(samplesPerWord*wordsAtOnce), n)
	JG(LabelRef("words"))
	VZEROUPPER()
	RET()
}

// packing has the constants that bring each value of so many bits to the top of its own word.
type packing struct {
	bits          int
	spread, align Mem
}

func newPacking(bits int) packing {
	bytes, factors := make([]byte, 16), make([]uint16, 8)
	for i := range factors {
		bit := bits * i
		bytes[2*i], bytes[2*i+1], factors[i] = byte(bit/8), byte(bit/8+1), 1<<(16-bits-bit%8)
	}
	return packing{bits, asmgen.Constant(fmt.Sprint("spread", bits), bytes), asmgen.Constant(fmt.Sprint("align", bits), factors)}
}

// unpack turns n values into amplitudes, 32 at a time, and returns from the kernel.
func (p packing) unpack(at, n reg.Register) {
	spread, align := YMM(), YMM()
	VBROADCASTI128(p.spread, spread)
	VBROADCASTI128(p.align, align)
	amplitudes, ahead := Load(Param("amplitudes"), GP64()), Load(Param("ahead"), GP64())

	loop := fmt.Sprint("values", p.bits)
	Label(loop)
	PREFETCHT1(Mem{Base: ahead})
	PREFETCHT1(Mem{Base: ahead, Disp: 64})
	ADDQ(U32(128), ahead)
	for i := range 2 {
		values := YMM()
		VMOVDQU(Mem{Base: at, Disp: 2 * p.bits * i}, values.AsX())
		VINSERTI128(Imm(1), Mem{Base: at, Disp: 2*p.bits*i + p.bits}, values, values)
		VPSHUFB(spread, values, values)
		VPMULLW(align, values, values)
		VPSRLW(Imm(uint64(16-p.bits)), values, values)
		if p.bits < 12 {
			VPSLLW(Imm(uint64(12-p.bits)), values, values)
		}
		VMOVDQU(values, Mem{Base: amplitudes, Disp: 32 * i})
	}
	ADDQ(Imm(uint64(4*p.bits)), at)
	ADDQ(Imm(64), amplitudes)
	SUBQ(Imm(32), n)
	JG(LabelRef(loop))
	VZEROUPPER()
	RET()
}
