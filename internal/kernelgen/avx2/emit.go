// Package avx2 is the back end of kernelgen that runs a kernel for many items at once, one in each
// of the eight lanes of some 256-bit vectors. Every operation of the source stays one rounded operation.
package avx2

import (
	"fmt"
	"go/token"
	"go/types"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"

	"github.com/driftline-dpl/driftline/internal/kernelgen/subset"
)

// Lanes is the number of items that a generated function takes.
const Lanes = vectors * vectorWords

const (
	vectors     = 2
	vectorWords = 8
	wordBytes   = 4
	vectorBytes = vectorWords * wordBytes
)

// Predicates of VCMPPS. With NaN, only notEqual holds.
var predicates = map[opcode]operand.U8{opEqual: 0x00, opNotEqual: 0x04, opLess: 0x11, opLessEqual: 0x12}

var commutative = []opcode{
	opAdd, opMul, opEqual, opNotEqual, opAddInt, opMulInt, opMinInt, opMaxInt, opEqualInt, opAnd, opOr, opXor,
}

type emitter struct {
	*build.Context
	pool      operand.Mem
	constants []int
	bases     map[int]reg.Register // by cell.base
	remaining reg.Register         // iterations of the current loop
}

func assemble(program *subset.Program) (text []byte, err error) {
	defer subset.CatchRefusal(&err)
	e := &emitter{Context: build.NewContext()}
	e.pool = e.StaticGlobal("constants")
	e.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, kernel := range program.Kernels {
		e.function(kernel)
	}
	file, err := e.Result()
	if err == nil {
		err = pass.Compile.Execute(file)
	}
	if err != nil {
		return nil, err
	}
	return printer.NewGoAsm(printer.Config{Name: "kernelgen"}).Print(file)
}

func (e *emitter) constant(bits int) operand.Mem {
	if !slices.Contains(e.constants, bits) {
		e.constants = append(e.constants, bits)
		for range vectorWords / 2 {
			e.AppendDatum(operand.U64(uint64(bits)<<32 | uint64(bits)))
		}
	}
	return e.pool.Offset(vectorBytes * slices.Index(e.constants, bits))
}

func (e *emitter) address(c cell) operand.Mem {
	return operand.Mem{Base: e.bases[c.base], Disp: vectorBytes * c.slot}
}

func (e *emitter) sharedWord(offset int) operand.Mem {
	return operand.Mem{Base: e.bases[shared], Disp: wordBytes * offset}
}

func signature(kernel *subset.Func) *gotypes.Signature {
	var params []*types.Var
	for number, param := range kernel.Params {
		name := types.NewTypeName(token.NoPos, nil, typeName(number, param), nil)
		item := types.NewNamed(name, types.NewStruct(nil, nil), nil)
		var t types.Type = types.NewSlice(item)
		if param.Pointer {
			t = types.NewPointer(item)
		}
		params = append(params, types.NewParam(token.NoPos, nil, param.Name, t))
	}
	return gotypes.NewSignature(nil, types.NewSignatureType(nil, nil, nil, types.NewTuple(params...), nil, false))
}

func (e *emitter) function(kernel *subset.Func) {
	e.Function(kernel.Name + "AVX2")
	e.Signature(signature(kernel))
	e.bases = map[int]reg.Register{frame: e.GP64()}
	for number, param := range kernel.Params {
		if param.Pointer {
			e.bases[number] = e.Load(e.ParamIndex(number), e.GP64())
		}
	}
	// Go aligns the stack to words only, and a vector across two cache lines is slow to store.
	e.LEAQ(operand.NewStackAddr(vectorBytes-1), e.bases[frame])
	e.ANDQ(operand.I8(-vectorBytes), e.bases[frame])

	list, slots := lower(kernel)
	list = interleave(schedule(list))
	r := newRegisters(e, list, slots*vectors)
	r.beginStretch(list)
	for position, i := range list {
		if i.isControl() {
			r.control(i)
			r.beginStretch(list[position+1:])
		} else if i.op > opLoad {
			r.compute(i)
		}
		clear(r.claimed[:])
	}
	e.VZEROUPPER()
	e.RET()
	e.AllocLocal(vectorBytes * (r.slots + 1))
}

// beginStretch notes the loads up to the next branch. Each stands for its cell's content now.
func (r *registers) beginStretch(list []*instruction) {
	for _, i := range list {
		if i.isControl() {
			return
		}
		if i.op == opLoad {
			r.loads = append(r.loads, i)
		}
	}
}

func (r *registers) control(i *instruction) {
	if i.op == opSkipIfNone {
		mask := r.register(i.operands[0])
		r.VTESTPS(mask, mask) // moves leave the flags alone
		r.release(i)
	}
	r.leave()
	again, done := fmt.Sprintf("again%d", i.number), fmt.Sprintf("done%d", i.number)
	switch i.op {
	case opSkipIfNone:
		r.JZ(operand.LabelRef(done))
	case opLoop:
		slice := r.ParamIndex(i.cell.base)
		r.bases[i.cell.base], r.remaining = r.Load(slice.Base(), r.GP64()), r.Load(slice.Len(), r.GP64())
		r.TESTQ(r.remaining, r.remaining)
		r.JZ(operand.LabelRef(done))
		r.Label(again)
	case opNext:
		r.ADDQ(operand.U32(vectorBytes*i.cell.slot), r.bases[i.cell.base])
		r.DECQ(r.remaining)
		r.JNZ(operand.LabelRef(again))
		r.Label(done)
	default:
		r.Label(done)
	}
}

func (r *registers) compute(i *instruction) {
	x := i.operands
	switch i.op {
	case opStore:
		r.store(i)
	case opBroadcast:
		r.VBROADCASTSS(r.sharedWord(i.number), r.result(i))
	case opGather:
		index, mask, result := r.register(x[0]), vectorRegisters[r.claim()], r.result(i)
		r.VPCMPEQD(mask, mask, mask)
		r.VPXOR(result, result, result)
		r.VGATHERDPS(mask, r.sharedWord(i.number).Idx(index, wordBytes), result)
		r.release(i)
	case opPermute:
		r.finish(i, r.VPERMPS, r.sharedWord(i.number), r.register(x[0]))
	case opShiftLeft:
		r.finish(i, r.VPSLLD, operand.U8(i.number), r.register(x[0]))
	case opShiftRight:
		r.finish(i, r.VPSRAD, operand.U8(i.number), r.register(x[0]))
	case opSqrt, opToFloat, opToInt:
		emit := map[opcode]func(...operand.Op){opSqrt: r.VSQRTPS, opToFloat: r.VCVTDQ2PS, opToInt: r.VCVTTPS2DQ}[i.op]
		r.finish(i, emit, r.anywhere(x[0]))
	case opSelect:
		blend := func(o ...operand.Op) { r.VBLENDVPS(o[0], o[2], o[1], o[3]) }
		r.finish(i, blend, r.register(x[2]), r.register(x[0]), r.anywhere(x[1]))
	default:
		r.binary(i)
	}
}

func (r *registers) store(i *instruction) {
	value := i.operands[0]
	r.detach(func(c cell) bool { return c == i.cell })
	r.VMOVUPS(r.register(value), r.address(i.cell))
	r.release(i)
	if _, copied := r.copies[value]; !copied && value.op != opConstant {
		r.copies[value], r.loads = i.cell, append(r.loads, value)
	}
}

func (r *registers) binary(i *instruction) {
	emit := map[opcode]func(...operand.Op){
		opAdd: r.VADDPS, opSub: r.VSUBPS, opMul: r.VMULPS, opDiv: r.VDIVPS, opMin: r.VMINPS, opMax: r.VMAXPS,
		opAddInt: r.VPADDD, opSubInt: r.VPSUBD, opMulInt: r.VPMULLD, opMinInt: r.VPMINSD, opMaxInt: r.VPMAXSD,
		opEqualInt: r.VPCMPEQD, opGreaterInt: r.VPCMPGTD,
		opAnd: r.VANDPS, opAndNot: r.VANDNPS, opOr: r.VORPS, opXor: r.VXORPS,
	}[i.op]
	if predicate, ok := predicates[i.op]; ok {
		emit = func(o ...operand.Op) { r.VCMPPS(predicate, o[0], o[1], o[2]) }
	}
	// Only the second operand can come from memory.
	first, second := i.operands[0], i.operands[1]
	if slices.Contains(commutative, i.op) && !r.holding(first) && r.holding(second) {
		first, second = second, first
	}
	if r.holding(second) {
		r.register(second)
	}
	inRegister := r.register(first)
	r.finish(i, emit, r.anywhere(second), inRegister)
}

// finish emits an instruction, with a register for its result as the last operand.
func (r *registers) finish(i *instruction, emit func(...operand.Op), operands ...operand.Op) {
	r.release(i)
	emit(append(operands, r.result(i))...)
}
