package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

// scatter takes eight samples at a time, and the last eight overlap those before. Fewer than eight
// in all are left to the caller.
func scatter() {
	line := Load(Param("l"), GP64())
	columns, amplitudes := Load(Param("columns").Base(), GP64()), Load(Param("amplitudes").Base(), GP64())
	last, gain, i := Load(Param("columns").Len(), GP64()), Load(Param("gain"), GP64()), GP64()
	SUBQ(Imm(8), last)
	XORQ(i, i)
	loop := func(name string, body func()) {
		Label(name)
		CMPQ(i, last)
		CMOVQGT(last, i)
		body()
		CMPQ(i, last)
		LEAQ(Mem{Base: i, Disp: 8}, i)
		JLT(LabelRef(name))
	}
	sample := func(array reg.Register, k int) reg.GPVirtual {
		value := GP64()
		MOVWLZX(Mem{Base: array, Index: i, Scale: 2, Disp: 2 * k}, value.As32())
		return value
	}
	// store writes the four cells in the words of a register.
	store := func(cells reg.GPVirtual, at func(k int) reg.Register) {
		for k := range 4 {
			MOVW(cells.As16(), cellAt(line, at(k), 0))
			if k < 3 {
				SHRQ(Imm(16), cells)
			}
		}
	}

	TESTQ(gain, gain)
	JNZ(LabelRef("calibrated"))
	ones := GP64()
	MOVQ(U64(0x0001000100010001), ones)
	loop("uncalibrated", func() {
		for half := range 2 {
			cells := GP64()
			MOVQ(Mem{Base: amplitudes, Index: i, Scale: 2, Disp: 8 * half}, cells)
			LEAQ(Mem{Base: ones, Index: cells, Scale: 8}, cells)
			store(cells, func(k int) reg.Register { return sample(columns, 4*half+k) })
		}
	})
	VZEROUPPER()
	RET()

	loop("calibrated", func() {
		for half := range 2 {
			var at [4]reg.Register
			factors := XMM()
			for k := range at {
				at[k] = sample(columns, 4*half+k)
				if factor := (Mem{Base: gain, Index: at[k], Scale: 4}); k == 0 {
					VMOVSS(factor, factors)
				} else {
					VBLENDPS(Imm(1<<k), applyTo(XMM(), VBROADCASTSS, factor), factors, factors)
				}
			}
			v, cells := XMM(), GP64()
			VPMOVZXWD(Mem{Base: amplitudes, Index: i, Scale: 2, Disp: 8 * half}, v)
			VPSLLD(Imm(2), v, v)
			VCVTDQ2PS(v, v)
			VMULPS(factors, v, v)
			VCVTTPS2DQ(v, v)
			VPACKSSDW(v, v, v)
			VPMINSW(repeated(int16(constantOf("maxCharge"))), v, v)
			VMOVQ(v, cells)
			ADDQ(cells, cells)
			ORQ(repeated[int16](1), cells)
			store(cells, func(k int) reg.Register { return at[k] })
		}
	})
}

const cellsPerVector = 16

func erase() {
	line, width, column := Load(Param("l"), GP64()), Load(Param("width"), GP64()), GP64()
	nothing := zero()
	XORQ(column, column)
	Label("cells")
	for i := range 8 {
		VMOVDQU(nothing, cellAt(line, column, i*cellsPerVector))
	}
	ADDQ(U32(8*cellsPerVector), column)
	CMPQ(column, width)
	JLT(LabelRef("cells"))
}

// searchDense takes the maximum of each column over the three lines once, and shifts it to
// both sides. It handles 64 columns at a time, which gives a word of candidate bits. A second loop
// lists the bits, because its branches would otherwise wait for the long chain of vector instructions.
func searchDense() {
	pipeline, start := Load(Param("p"), GP64()), GP64()
	Load(Param("start"), start.As32())
	at := locate(load64(field(pipeline, "pipeline.lines")), start)
	before, line, after := at.line(-1), at.line(0), at.line(1)
	column, words := GP64(), AllocLocal(zs.Columns/8)
	word := GP64()
	XORQ(column, column)
	XORQ(word, word)
	ones, nothing := apply(VMOVDQU, repeated[int16](1)), zero()

	type vector struct{ before, cells, after, tallest reg.VecVirtual }
	fresh := func() vector { return vector{YMM(), YMM(), YMM(), YMM()} }
	load := func(v vector, offset int) vector {
		VMOVDQU(cellAt(before, column, offset), v.before)
		VMOVDQU(cellAt(line, column, offset), v.cells)
		VMOVDQU(cellAt(after, column, offset), v.after)
		applyTo(v.tallest, VPMAXSW, apply(VPMAXSW, v.before, v.after), v.cells)
		return v
	}
	// A seam is the lanes on both sides of the border between two vectors.
	first, firstSeam := load(fresh(), 0), YMM()
	applyTo(firstSeam, VPERM2I128, nothing, first.tallest, Imm(0x21))

	Label("columns")
	var found [4]reg.VecVirtual
	current, leftSeam := first, firstSeam
	for i := range found {
		offset, following, rightSeam := i*cellsPerVector, fresh(), YMM()
		left := apply(VPALIGNR, current.tallest, leftSeam, Imm(14))
		if i == len(found)-1 {
			following, rightSeam = first, firstSeam
		}
		beaten := apply(VPCMPGTW, apply(VPMAXSW, left, current.before), current.cells)
		above := apply(VPMAXSW, current.after, field(pipeline, "pipeline.peakThresholds").Idx(column, 2).Offset(2*offset))
		counts := field(pipeline, "pipeline.counts").Idx(column, 2).Offset(2 * offset)
		VMOVDQU(apply(VPADDW, apply(VPAND, current.cells, ones), counts), counts)

		load(following, offset+cellsPerVector)
		applyTo(rightSeam, VPERM2I128, current.tallest, following.tallest, Imm(0x21))
		right := apply(VPALIGNR, rightSeam, current.tallest, Imm(2))
		found[i] = apply(VPANDN, beaten, apply(VPCMPGTW, current.cells, apply(VPMAXSW, above, right)))
		current, leftSeam = following, rightSeam
	}
	for i := range 2 {
		bits := GP32()
		VPMOVMSKB(apply(VPERMQ, apply(VPACKSSWB, found[2*i], found[2*i+1]), Imm(0xD8)), bits)
		MOVL(bits, words.Idx(word, 8).Offset(4*i))
		VMOVDQU(nothing, voteAt(line, column, 32*i))
	}
	INCQ(word)
	ADDQ(Imm(64), column)
	CMPQ(column, field(pipeline, "pipeline.width"))
	JLT(LabelRef("columns"))

	candidates, base, n, i := Load(Param("candidates").Base(), GP64()), GP32(), GP64(), GP64()
	Load(Param("start"), base)
	XORQ(n, n)
	XORQ(i, i)
	Label("words")
	appendSpots(load64(words.Idx(i, 8)), base, candidates, n)
	ADDL(Imm(64), base)
	INCQ(i)
	CMPQ(i, word)
	JLT(LabelRef("words"))
	Store(n, ReturnIndex(0))
}

// appendSpots appends base plus the position of each set bit to the n spots. It always writes four
// at a time, so that it seldom has to loop.
func appendSpots(bits reg.GPVirtual, base, spots, n reg.Register) {
	const atOnce = 4
	at, count := GP64(), GP64()
	LEAQ(Mem{Base: spots, Index: n, Scale: 4}, at)
	POPCNTQ(bits, count)
	ADDQ(count, n)
	Label("bits")
	for i := range atOnce {
		position := GP64()
		TZCNTQ(bits, position)
		ADDL(base, position.As32())
		MOVL(position.As32(), Mem{Base: at, Disp: 4 * i})
		BLSRQ(bits, bits)
	}
	LEAQ(Mem{Base: at, Disp: 4 * atOnce}, at)
	JNZ(LabelRef("bits"))
}
