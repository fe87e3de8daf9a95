package avx2

import "github.com/driftline-dpl/driftline/internal/kernelgen/subset"

const signBit = 1 << 31

// direct lists the operators that are one instruction.
var direct = map[subset.Kind]map[subset.Op]opcode{
	subset.Float32: {
		subset.Add: opAdd, subset.Sub: opSub, subset.Mul: opMul, subset.Div: opDiv, subset.Sqrt: opSqrt,
		subset.Equal: opEqual, subset.NotEqual: opNotEqual, subset.Less: opLess, subset.LessEqual: opLessEqual,
		subset.ToInt32: opToInt,
	},
	subset.Int32: {
		subset.Add: opAddInt, subset.Sub: opSubInt, subset.Mul: opMulInt, subset.Min: opMinInt, subset.Max: opMaxInt,
		subset.Or: opOr, subset.Xor: opXor, subset.Equal: opEqualInt, subset.ToFloat32: opToFloat,
	},
	subset.Bool: {subset.Or: opOr},
}

// operate applies an operator. A bool is a lane of equal bits.
func (c *code) operate(op subset.Op, kind subset.Kind, x []*instruction) *instruction {
	if opcode, ok := direct[kind][op]; ok {
		return c.apply(opcode, x...)
	}
	switch op {
	case subset.Neg:
		if kind == subset.Int32 {
			return c.apply(opSubInt, c.constant(0), x[0])
		}
		return c.apply(opXor, x[0], c.constant(signBit))
	case subset.Abs:
		return c.apply(opAnd, x[0], c.constant(signBit-1))
	case subset.And:
		return c.and(x[0], x[1])
	case subset.Not:
		return c.not(x[0])
	case subset.ShiftLeft:
		return c.add(instruction{op: opShiftLeft, operands: [3]*instruction{x[0]}, number: x[1].number})
	case subset.ShiftRight:
		return c.add(instruction{op: opShiftRight, operands: [3]*instruction{x[0]}, number: x[1].number})
	case subset.NotEqual:
		return c.not(c.apply(opEqualInt, x...))
	case subset.Less:
		return c.apply(opGreaterInt, x[1], x[0])
	case subset.LessEqual:
		return c.not(c.apply(opGreaterInt, x...))
	default:
		panic("the front end passed an unknown operator")
	}
}

// blockCost counts the operations of a block and of all that it calls.
func blockCost(body []subset.Stmt) (cost int) {
	for _, statement := range body {
		switch s := statement.(type) {
		case *subset.Bind:
			cost += expressionCost(s.To)
		case *subset.Assign:
			cost += expressionCost(s.Values...)
			for _, target := range s.Targets {
				cost += expressionCost(target)
			}
		case *subset.If:
			cost += expressionCost(s.Cond) + blockCost(s.Then) + blockCost(s.Else)
		}
	}
	return cost
}

func expressionCost(list ...subset.Expr) (cost int) {
	for _, expression := range list {
		switch e := expression.(type) {
		case *subset.Place:
			for _, step := range e.Path {
				cost += expressionCost(step.Index)
			}
		case *subset.Operation:
			cost += 1 + expressionCost(e.Operands...)
		case *subset.Literal:
			cost += expressionCost(e.Fields...)
		case *subset.Call:
			cost += expressionCost(e.Args...) + blockCost(e.Func.Body) + expressionCost(e.Func.Results...)
		}
	}
	return cost
}
