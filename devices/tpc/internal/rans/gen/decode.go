package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/asmgen"
)

// refillOrders gives, for each set of lanes that need a word, the byte shuffle that hands out
// four big-endian words, the last one first.
func refillOrders() Mem {
	const none = 0x80808080
	var orders []uint32
	for set := range 1 << lanes {
		next := lanes - 1
		for lane := range lanes {
			if set>>lane&1 == 0 {
				orders = append(orders, none, none)
				continue
			}
			orders = append(orders, swappedWord(next), none)
			next--
		}
	}
	return asmgen.Constant("refillOrders", orders)
}

// decoder holds the registers that last through the kernel.
type decoder struct {
	groups, owners, groupField, orders, data, words reg.Register
	precision, slotMask, lowerBound                 reg.VecVirtual
	stateArray                                      Mem
}

// decode decodes whole rounds, and marks each one's escapes in an element of escaped.
func decode() {
	orderTable := refillOrders()
	TEXT("decodeAVX2", NOSPLIT, `func(values []uint32, states *[16]uint64, groups []struct{ends, later uint32},
		owners []struct{frequency, start, symbol, escape uint32}, precision int, data []byte, escaped []uint16) (end int)`)
	Pragma("noescape")
	values, left, escaped := sliceBase("values"), sliceLen("values"), sliceBase("escaped")
	precision, scratch := Load(Param("precision"), GP64()), GP64()
	d := decoder{
		groups: sliceBase("groups"), owners: sliceBase("owners"), groupField: GP64(), orders: GP64(),
		data: sliceBase("data"), words: sliceLen("data"), precision: shiftCount(precision),
		stateArray: Mem{Base: Load(Param("states"), GP64())},
	}
	SHRQ(Imm(2), d.words)
	LEAQ(orderTable, d.orders)
	const groupBits = 5
	LEAQ(Mem{Base: precision, Disp: -groupBits}, d.groupField) // the length and start of a state's bits that name its group
	SHLQ(Imm(8), d.groupField)
	ORQ(Imm(groupBits), d.groupField)
	MOVQ(I32(-1), scratch)
	BZHIQ(precision, scratch, scratch)
	d.slotMask = broadcast64(scratch)
	MOVQ(U32(1<<(stateBits-32)), scratch)
	d.lowerBound = broadcast64(scratch)

	eachRound(left, func() {
		for stream := 0; stream < streams; stream += 2 * lanes {
			first, second := d.step(stream), d.step(stream+lanes)
			VMOVDQU(halves(lowHalves, first, second), Mem{Base: values, Disp: 4 * stream})
			escapes := GP32()
			VMOVMSKPS(halves(highHalves, first, second), escapes)
			MOVB(escapes.As8(), Mem{Base: escaped, Disp: stream / 8})
		}
		ADDQ(Imm(4*streams), values)
		ADDQ(Imm(2), escaped)
	})
	SHLQ(Imm(2), d.words)
	Store(d.words, Return("end"))
	VZEROUPPER()
	RET()
}

// owner finds the owner of a stream's slot. Scalar loads do that faster than gathers on AMD's processors.
func (d *decoder) owner(stream int) Mem {
	slot, group, number := GP64(), GP64(), GP64()
	MOVQ(d.stateArray.Offset(8*stream), slot)
	BEXTRQ(d.groupField, slot, group)
	SHRXL(slot.As32(), Mem{Base: d.groups, Index: group, Scale: 8}, number.As32())
	POPCNTL(number.As32(), number.As32())
	ADDL(Mem{Base: d.groups, Index: group, Scale: 8, Disp: 4}, number.As32())
	ADDL(number.As32(), number.As32())
	return Mem{Base: d.owners, Index: number, Scale: 8}
}

// step advances four streams, and returns the symbol and the escape mark of each.
func (d *decoder) step(stream int) reg.VecVirtual {
	even, odd, frequency, symbols := YMM(), YMM(), YMM(), YMM()
	VBROADCASTI128(d.owner(stream), even)
	VBROADCASTI128(d.owner(stream+1), odd)
	VINSERTI128(Imm(1), d.owner(stream+2), even, even)
	VINSERTI128(Imm(1), d.owner(stream+3), odd, odd)
	VPUNPCKLQDQ(odd, even, frequency)
	VPUNPCKHQDQ(odd, even, symbols)

	// x = frequency * (x >> precision) + slot - start
	x, low, high, start := YMM(), YMM(), YMM(), YMM()
	VMOVDQU(d.stateArray.Offset(8*stream), x)
	VPSRLQ(d.precision, x, low)
	VPSRLQ(Imm(32), low, high)
	VPAND(d.slotMask, x, x)
	VPMULUDQ(frequency, low, low)
	VPMULUDQ(frequency, high, high)
	VPSRLQ(Imm(32), frequency, start)
	VPSUBQ(start, x, x)
	VPSLLQ(Imm(32), high, high)
	VPADDQ(low, x, x)
	VPADDQ(high, x, x)

	below, shifted, words, needing, count := YMM(), YMM(), YMM(), GP64(), GP64()
	VPCMPGTQ(x, d.lowerBound, below)
	VMOVMSKPD(below, needing.As32())
	VBROADCASTI128(Mem{Base: d.data, Index: d.words, Scale: 4, Disp: -4 * lanes}, words)
	POPCNTL(needing.As32(), count.As32())
	SUBQ(count, d.words)
	SHLL(Imm(5), needing.As32())
	VPSHUFB(Mem{Base: d.orders, Index: needing, Scale: 1}, words, words)
	VPSLLQ(Imm(32), x, shifted)
	VBLENDVPD(below, shifted, x, x)
	VPOR(words, x, x)
	VMOVDQU(x, d.stateArray.Offset(8*stream))
	return symbols
}
