package hip

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/internal/kernelgen/subset"
)

var symbols = map[subset.Op]string{
	subset.Add: "+", subset.Sub: "-", subset.Mul: "*", subset.Div: "/", subset.Rem: "%",
	subset.And: "&", subset.Or: "|", subset.Xor: "^", subset.ShiftLeft: "<<", subset.ShiftRight: ">>",
	subset.Equal: "==", subset.NotEqual: "!=", subset.Less: "<", subset.LessEqual: "<=",
}

// functions holds the operators that are conversions, or come from the prelude.
var functions = map[subset.Op]string{
	subset.Sqrt: "::sqrt_exact", subset.Abs: "::abs_float", subset.Min: "::least", subset.Max: "::greatest",
	subset.ToFloat32: "f32", subset.ToInt32: "i32",
}

// value returns an expression that can be an operand. It always has the C++ type of its Go type.
func (f *function) value(e subset.Expr) string {
	text, open := f.expression(e)
	if open {
		return "(" + text + ")"
	}
	return text
}

// bare is value for a place where no parentheses are needed.
func (f *function) bare(e subset.Expr) string {
	text, _ := f.expression(e)
	return text
}

func (f *function) list(values []subset.Expr) string {
	var texts []string
	for _, value := range values {
		if value == nil {
			texts = append(texts, "{}")
		} else {
			texts = append(texts, f.bare(value))
		}
	}
	return strings.Join(texts, ", ")
}

// expression also says whether its text is open, which means that it needs parentheses as an operand.
func (f *function) expression(expression subset.Expr) (text string, open bool) {
	switch e := expression.(type) {
	case *subset.Const:
		text = constant(e)
		return text, text[0] == '-'
	case *subset.Place:
		return f.place(e), e.Var.Pointer && len(e.Path) == 0
	case *subset.Operation:
		return f.operation(e)
	case *subset.Convert:
		return cast(e.To, f.bare(e.Operand)), false
	case *subset.Literal:
		return fmt.Sprintf("%s{%s}", f.global(f.structName(e.Type)), f.list(e.Fields)), false
	}
	return f.call(expression.(*subset.Call)), false
}

func cast(to subset.Kind, text string) string { return scalars[to] + "(" + text + ")" }

func constant(c *subset.Const) string {
	number := strconv.Itoa(int(int32(c.Bits)))
	switch {
	case c.Kind == subset.Bool:
		return strconv.FormatBool(c.Bits != 0)
	case c.Kind == subset.Float32:
		x := float64(math.Float32frombits(c.Bits))
		if x == math.Trunc(x) && math.Abs(x) <= 1<<24 {
			return fmt.Sprintf("%.1ff", x)
		}
		return strconv.FormatFloat(x, 'x', -1, 32) + "f"
	case c.Kind == subset.Uint32:
		return fmt.Sprint(c.Bits, "u")
	case c.Kind != subset.Int32 || int32(c.Bits) == math.MinInt32:
		return cast(c.Kind, number)
	}
	return number
}

func (f *function) place(p *subset.Place) string {
	text, pointer := f.vars[p.Var], p.Var.Pointer
	for _, step := range p.Path {
		switch {
		case step.Field != nil && pointer:
			text += "->" + f.fieldName(p, step.Field)
		case step.Field != nil:
			text += "." + f.fieldName(p, step.Field)
		case pointer:
			text = fmt.Sprintf("(*%s)[%s]", text, f.bare(step.Index))
		default:
			text += "[" + f.bare(step.Index) + "]"
		}
		pointer = false
	}
	if pointer {
		return "*" + text
	}
	return text
}

func (f *function) fieldName(p *subset.Place, field *subset.Field) string {
	f.declare(p.Var.Item(), "_") // names all fields that the variable leads to
	return f.fields[field]
}

func (f *function) address(p *subset.Place) string {
	return strings.TrimPrefix("&"+f.place(p), "&*")
}

func (f *function) call(call *subset.Call) string {
	callee := f.function(call.Func)
	arguments := make([]string, len(call.Args))
	for i, param := range call.Func.Params {
		if !param.Pointer {
			arguments[i] = f.bare(call.Args[i])
			continue
		}
		pointee := call.Args[i].(*subset.Place)
		arguments[i] = f.address(pointee)
		if at, ok := callee.written[param]; ok {
			f.written[f.root(pointee.Var)] = at
		}
	}
	return fmt.Sprintf("%s(%s)", f.global(callee.name), strings.Join(arguments, ", "))
}

func (f *function) operation(e *subset.Operation) (text string, open bool) {
	x := e.Operands
	if name, ok := functions[e.Op]; ok {
		return name + "(" + f.list(x) + ")", false
	}
	switch e.Op {
	case subset.Equal, subset.NotEqual, subset.Less, subset.LessEqual:
		return f.infix(x, symbols[e.Op]), true
	}
	switch {
	case e.Kind == subset.Bool && e.Op == subset.Not:
		return "!" + f.value(x[0]), false
	case e.Kind == subset.Bool:
		return f.infix(x, strings.Repeat(symbols[e.Op], 2)), true
	case e.Kind == subset.Float32 && e.Op == subset.Neg:
		return "-" + f.value(x[0]), true
	case e.Kind == subset.Float32:
		return f.infix(x, symbols[e.Op]), true
	}
	return f.integer(e)
}

func (f *function) infix(x []subset.Expr, symbol string) string {
	return f.value(x[0]) + " " + symbol + " " + f.value(x[1])
}

// integer wraps round as Go does. In C++ only unsigned arithmetic may, and narrow numbers widen to int.
func (f *function) integer(e *subset.Operation) (text string, open bool) {
	x, widened := e.Operands, e.Kind != subset.Int32 && e.Kind != subset.Uint32
	unsigned := func(operand subset.Expr) string {
		if e.Kind == subset.Uint32 {
			return f.value(operand)
		}
		widened = true
		return cast(subset.Uint32, f.bare(operand))
	}
	switch e.Op {
	case subset.Neg:
		text = "0u - " + unsigned(x[0])
	case subset.Not:
		text = "~" + f.value(x[0])
	case subset.Add, subset.Sub, subset.Mul, subset.ShiftLeft:
		text = unsigned(x[0]) + " " + symbols[e.Op] + " " + f.value(x[1])
	default:
		text = f.infix(x, symbols[e.Op])
	}
	if widened {
		return cast(e.Kind, text), false
	}
	return text, true
}
