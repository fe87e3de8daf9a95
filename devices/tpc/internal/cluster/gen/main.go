// Command gen writes the AVX2 kernels of package cluster. Their plain twins explain what they compute.
package main

import (
	"encoding/binary"
	"fmt"
	"go/constant"
	"go/types"
	"slices"
	"strings"
	"sync"

	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"golang.org/x/tools/go/packages"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/asmgen"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

const clusterPath = "github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"

const zeroByte = 0x80 // in a shuffle

func main() {
	Package(clusterPath)
	for _, kernel := range []struct {
		name string
		body func()
	}{
		{"scatterVector", scatter},
		{"eraseVector", erase},
		{"searchDenseVector", searchDense},
		{"findMaximaVector", findMaxima},
		{"keepPeaksVector", keepPeaks},
		{"voteVector", vote},
		{"sumVector", sum},
		{"measureVector", measure},
	} {
		Implement(kernel.name)
		Attributes(NOSPLIT)
		kernel.body()
		VZEROUPPER()
		RET()
	}
	asmgen.GenerateAVX2()
}

// field returns the address of a field, named like "line.cells", of the struct at base.
// It asks the package's types, because avo itself resolves only fields of basic types.
func field(base reg.Register, path string) Mem {
	names := strings.Split(path, ".")
	owner, offset := cluster().Scope().Lookup(names[0]).Type(), int64(0)
	for _, name := range names[1:] {
		fields := slices.Collect(owner.Underlying().(*types.Struct).Fields())
		i := slices.IndexFunc(fields, func(f *types.Var) bool { return f.Name() == name })
		owner, offset = fields[i].Type(), offset+gotypes.Sizes.Offsetsof(fields)[i]
	}
	return Mem{Base: base, Disp: int(offset)}
}

// constantOf returns an integer constant of package cluster.
func constantOf(name string) int {
	value, _ := constant.Int64Val(cluster().Scope().Lookup(name).(*types.Const).Val())
	return int(value)
}

var cluster = sync.OnceValue(func() *types.Package {
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax}, clusterPath)
	if err != nil {
		panic(err)
	}
	return loaded[0].Types
})

// A site is a spot taken apart.
type site struct {
	lines, slot, column reg.Register
}

// locate takes apart the spot in a register, which becomes the column.
func locate(lines reg.Register, spot reg.GPVirtual) site {
	slot := GP64()
	MOVL(spot.As32(), slot.As32())
	SHRL(Imm(uint64(constantOf("columnBits"))), slot.As32())
	ANDL(U32(zs.Columns-1), spot.As32())
	return site{lines, slot, spot}
}

// line loads the address of the line dt bins later.
func (s site) line(dt int) reg.Register {
	return load64(Mem{Base: s.lines, Index: s.slot, Scale: 8, Disp: 8 * dt})
}

func load64(from Mem) reg.GPVirtual {
	value := GP64()
	MOVQ(from, value)
	return value
}

func loadSpot(spots, i reg.Register) reg.GPVirtual {
	spot := GP64()
	MOVL(Mem{Base: spots, Index: i, Scale: 4}, spot.As32())
	return spot
}

// forEach loops over the indices of a slice parameter, in steps.
func forEach(slice string, step int, body func(base, i reg.Register)) {
	loops++
	next, test := fmt.Sprint("next", loops), fmt.Sprint("test", loops)
	base, i := Load(Param(slice).Base(), GP64()), GP64()
	XORQ(i, i)
	JMP(LabelRef(test))
	Label(next)
	body(base, i)
	ADDQ(Imm(uint64(step)), i)
	Label(test)
	CMPQ(i, lengthOf(slice))
	JLT(LabelRef(next))
}

var loops int // so far, which keeps their labels apart

func lengthOf(slice string) Mem {
	length, err := Param(slice).Len().Resolve()
	if err != nil {
		panic(err)
	}
	return length.Addr
}

func cellAt(line, column reg.Register, offset int) Mem {
	return field(line, "line.cells").Idx(column, 2).Offset(2 * offset)
}

func voteAt(line, column reg.Register, offset int) Mem {
	return field(line, "line.votes").Idx(column, 1).Offset(offset)
}

var constants = map[string]Mem{}

// repeated returns the address of a 32-byte constant that repeats the values.
func repeated[T int8 | uint8 | int16 | uint16 | int32 | float32](values ...T) Mem {
	size := binary.Size(values)
	key := fmt.Sprintf("%T%v", values, values)
	if _, ok := constants[key]; !ok {
		constants[key] = asmgen.Constant(fmt.Sprint("constant", len(constants)), slices.Repeat(values, 32/size))
	}
	return constants[key]
}

// wordShuffle returns the byte shuffle that picks the given words of each lane; -1 and the rest are zero.
func wordShuffle(words ...int) Mem {
	shuffle := slices.Repeat([]uint8{zeroByte}, 16)
	for i, word := range words {
		if word >= 0 {
			shuffle[2*i], shuffle[2*i+1] = uint8(2*word), uint8(2*word+1)
		}
	}
	return repeated(shuffle...)
}

// byteShuffle is wordShuffle for bytes.
func byteShuffle(bytes ...int) Mem {
	shuffle := slices.Repeat([]uint8{zeroByte}, 16)
	for i, b := range bytes {
		if b >= 0 {
			shuffle[i] = uint8(b)
		}
	}
	return repeated(shuffle...)
}

// apply returns a new vector with the result of an instruction. Operands are in Intel's order, so
// apply(VPSUBW, a, b) is a - b, and only the last may be in memory.
func apply(instruction any, operands ...Op) reg.VecVirtual {
	return applyTo(YMM(), instruction, operands...)
}

func applyTo(result reg.VecVirtual, instruction any, operands ...Op) reg.VecVirtual {
	ops := slices.Clone(operands)
	slices.Reverse(ops)
	ops = append(ops, result)
	switch emit := instruction.(type) {
	case func(...Op):
		emit(ops...)
	case func(Op, Op):
		emit(ops[0], ops[1])
	case func(Op, Op, Op):
		emit(ops[0], ops[1], ops[2])
	case func(Op, Op, Op, Op):
		emit(ops[0], ops[1], ops[2], ops[3])
	default:
		panic(fmt.Sprintf("%T is no instruction", instruction))
	}
	return result
}

// halves loads the two lanes of a vector from two places.
func halves(low, high Mem) reg.VecVirtual {
	return apply(VINSERTI128, apply(VBROADCASTI128, low), high, Imm(1))
}

func zero() reg.VecVirtual {
	v := YMM()
	VPXOR(v, v, v)
	return v
}
