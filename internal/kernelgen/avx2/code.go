package avx2

import (
	"math"
	"slices"
)

// opcode is an operation on eight lanes, or a piece of control flow.
type opcode int

const (
	// These stand for memory, and need no instruction of their own.
	opConstant opcode = iota
	opLoad

	opAdd
	opSub
	opMul
	opDiv
	opSqrt
	opMin // the second operand if either is NaN
	opMax
	opEqual
	opNotEqual
	opLess
	opLessEqual
	opAddInt
	opSubInt
	opMulInt
	opMinInt
	opMaxInt
	opEqualInt
	opGreaterInt
	opAnd
	opAndNot // inverts the first operand
	opOr
	opXor
	opShiftLeft
	opShiftRight
	opToFloat
	opToInt
	opSelect    // the second operand where the third is set, else the first
	opBroadcast // a shared word
	opPermute   // of eight shared words
	opGather    // shared words

	// The rest have effects.
	opStore
	opSkipIfNone // to the matching opJoin, if no lane of the operand is set
	opJoin
	opLoop // over the slice that is the cell's base
	opNext
)

// cell is a vector's home in memory.
type cell struct {
	base int // a kernel parameter's number, or frame
	slot int // in vectors
}

const frame = -1

// instruction is also the value that it computes, which never changes.
type instruction struct {
	op       opcode
	operands [3]*instruction
	number   int // a constant's bits, a shift, a shared word's offset, or a label
	cell     cell
}

const allOnes = math.MaxUint32

func (i *instruction) inputs() []*instruction {
	if end := slices.Index(i.operands[:], nil); end >= 0 {
		return i.operands[:end]
	}
	return i.operands[:]
}

func (i *instruction) is(constant int) bool { return i.op == opConstant && i.number == constant }

func (i *instruction) isControl() bool { return i.op > opStore }

// code is a kernel being built. Within a stretch between branches, equal values are computed once.
type code struct {
	list  []*instruction
	known map[instruction]*instruction
}

func (c *code) add(i instruction) *instruction {
	if same := c.known[i]; same != nil {
		return same
	}
	c.list = append(c.list, &i)
	if i.op < opStore {
		c.known[i] = &i
	} else if i.isControl() {
		clear(c.known)
	}
	return &i
}

func (c *code) constant(bits uint32) *instruction {
	return c.add(instruction{op: opConstant, number: int(bits)})
}

func (c *code) apply(op opcode, operands ...*instruction) *instruction {
	i := instruction{op: op}
	copy(i.operands[:], operands)
	return c.add(i)
}

func (c *code) not(x *instruction) *instruction { return c.apply(opXor, x, c.constant(allOnes)) }

// inverted returns x, given not(x).
func inverted(i *instruction) (*instruction, bool) {
	return i.operands[0], i.op == opXor && i.operands[1].is(allOnes)
}

func (c *code) and(x, y *instruction) *instruction {
	if plain, ok := inverted(x); ok {
		return c.apply(opAndNot, plain, y)
	}
	if plain, ok := inverted(y); ok {
		return c.apply(opAndNot, plain, x)
	}
	return c.apply(opAnd, x, y)
}

func (c *code) choose(mask, then, otherwise *instruction) *instruction {
	if plain, ok := inverted(mask); ok {
		mask, then, otherwise = plain, otherwise, then
	}
	switch {
	case then == otherwise:
		return then
	case mask.op == opLess && mask.operands == [3]*instruction{then, otherwise}:
		return c.apply(opMin, then, otherwise)
	case mask.op == opLess && mask.operands == [3]*instruction{otherwise, then}:
		return c.apply(opMax, then, otherwise)
	case otherwise.is(0):
		return c.and(mask, then)
	case then.is(0):
		return c.apply(opAndNot, mask, otherwise)
	}
	return c.apply(opSelect, otherwise, then, mask)
}

// prune drops values that nothing uses, and stores to variables that nothing loads.
func prune(list []*instruction) []*instruction {
	needed, loaded := map[*instruction]bool{}, map[cell]bool{}
	for before := -1; before != len(needed); {
		before = len(needed)
		for _, i := range slices.Backward(list) {
			if needed[i] || i.isControl() || i.op == opStore && (i.cell.base != frame || loaded[i.cell]) {
				needed[i] = true
				for _, input := range i.inputs() {
					needed[input] = true
				}
				if i.op == opLoad {
					loaded[i.cell] = true
				}
			}
		}
	}
	return slices.DeleteFunc(list, func(i *instruction) bool { return !needed[i] })
}
