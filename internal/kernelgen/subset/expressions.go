package subset

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"math"
	"slices"
)

// operators lists the binary operators of each kind, with int32 for all integers. Greater-than is less-than, turned round.
var operators = map[Kind]map[token.Token]Op{
	Float32: {
		token.ADD: Add, token.SUB: Sub, token.MUL: Mul, token.QUO: Div,
		token.EQL: Equal, token.NEQ: NotEqual, token.LSS: Less, token.LEQ: LessEqual, token.GTR: Less, token.GEQ: LessEqual,
	},
	Int32: {
		token.ADD: Add, token.SUB: Sub, token.MUL: Mul, token.QUO: Div, token.REM: Rem,
		token.AND: And, token.OR: Or, token.XOR: Xor, token.SHL: ShiftLeft, token.SHR: ShiftRight,
		token.EQL: Equal, token.NEQ: NotEqual, token.LSS: Less, token.LEQ: LessEqual, token.GTR: Less, token.GEQ: LessEqual,
	},
	Bool: {token.LAND: And, token.LOR: Or},
}

// values reads the right side of a statement. Only there, and alone, may a call have effects:
// Go leaves open whether the variables of an expression are read before or after its calls.
func (r *reader) values(list []ast.Expr) []Expr {
	if call, ok := list[0].(*ast.CallExpr); ok && len(list) == 1 && r.callee(call) != nil {
		result := r.call(call)
		if result.Func.writes {
			r.open[len(r.open)-1].writes = true
		}
		return []Expr{result}
	}
	return r.pureValues(list)
}

func (r *reader) pureValues(list []ast.Expr) []Expr {
	var values []Expr
	for _, e := range list {
		values = append(values, r.value(e))
	}
	return values
}

func (r *reader) value(e ast.Expr) Expr { return r.operand(e, false) }

func (r *reader) kindOf(e ast.Expr) Kind { return r.typeOf(e, r.info.TypeOf(e)).Kind }

// operand reads an expression. It is shielded if what takes its value cannot be fused with a product.
func (r *reader) operand(expression ast.Expr, shielded bool) Expr {
	if holds(r.typeOf(expression, r.info.TypeOf(expression)), Array) {
		r.refuse(expression, "an array cannot be copied")
	}
	if known := r.info.Types[expression].Value; known != nil {
		return constOf(r.kindOf(expression), known)
	}
	switch e := ast.Unparen(expression).(type) {
	case *ast.BinaryExpr:
		return r.binary(e, shielded)
	case *ast.UnaryExpr:
		op, ok := map[token.Token]Op{token.SUB: Neg, token.NOT: Not, token.XOR: Not}[e.Op]
		if !ok {
			r.refuse(e, "unary %s is not in the subset", e.Op)
		}
		return &Operation{op, r.kindOf(e.X), []Expr{r.operand(e.X, shielded)}}
	case *ast.CallExpr:
		return r.callExpression(e)
	case *ast.CompositeLit:
		return r.literal(e)
	}
	return r.place(expression)
}

func constOf(kind Kind, value constant.Value) *Const {
	c := &Const{Kind: kind}
	switch {
	case kind == Float32:
		number, _ := constant.Float32Val(value)
		c.Bits = math.Float32bits(number)
	case kind != Bool:
		number, _ := constant.Int64Val(constant.ToInt(value))
		c.Bits = uint32(number)
	case constant.BoolVal(value):
		c.Bits = math.MaxUint32
	}
	return c
}

// smallConstant returns the value of a constant expression from 0 to limit-1.
func (r *reader) smallConstant(e ast.Expr, limit int) (*Const, bool) {
	if known := r.info.Types[e].Value; known != nil {
		number, exact := constant.Int64Val(constant.ToInt(known))
		return &Const{Int32, uint32(number)}, exact && number >= 0 && number < int64(limit)
	}
	return nil, false
}

func (r *reader) binary(e *ast.BinaryExpr, shielded bool) Expr {
	kind := r.kindOf(e.X)
	family := kind
	if kind > Slice {
		family = Int32
	}
	op, ok := operators[family][e.Op]
	divides := family == Int32 && (op == Div || op == Rem)
	if !ok || divides && !r.gpuOnly {
		r.refuse(e, "%s on %s is not in the subset", e.Op, r.info.TypeOf(e.X))
	}
	if _, ok := r.smallConstant(e.Y, math.MaxInt32); divides && !ok {
		r.refuse(e.Y, "integers can be divided only by a positive constant")
	}
	if op == ShiftLeft || op == ShiftRight {
		distance, ok := r.smallConstant(e.Y, 32)
		if !ok {
			r.refuse(e.Y, "a shift must be by a constant below 32")
		}
		return &Operation{op, kind, []Expr{r.value(e.X), distance}}
	}
	// The compiler turns some divisions by a constant into products.
	if product := op == Mul || op == Div && r.info.Types[e.Y].Value != nil; product && kind == Float32 && !shielded {
		r.refuse(e, "this product could be fused with a sum; wrap it in float32(...)")
	}
	shields := op != Add && op != Sub
	operands := []Expr{r.operand(e.X, shields), r.operand(e.Y, shields)}
	if e.Op == token.GTR || e.Op == token.GEQ {
		slices.Reverse(operands)
	}
	return &Operation{op, kind, operands}
}

func (r *reader) callExpression(e *ast.CallExpr) Expr {
	if r.info.Types[e.Fun].IsType() {
		return r.conversion(e)
	}
	if name, ok := e.Fun.(*ast.Ident); ok && r.info.Types[name].IsBuiltin() {
		op, ok := map[string]Op{"min": Min, "max": Max}[name.Name]
		if !ok || len(e.Args) != 2 || r.kindOf(e) == Float32 {
			r.refuse(e, "the only built-in functions are min and max of two integers")
		}
		return &Operation{op, r.kindOf(e), r.pureValues(e.Args)}
	}
	if r.callee(e) == nil {
		r.refuse(e, "%s is not a function in the given files", types.ExprString(e.Fun))
	}
	call := r.call(e)
	if call.Func.writes {
		r.refuse(e, "%s writes through a pointer, so it cannot be part of an expression", call.Func.Name)
	}
	return call
}

func (r *reader) conversion(e *ast.CallExpr) Expr {
	to := r.kindOf(e)
	if op, argument, ok := r.mathCall(e.Args[0]); ok && to == Float32 {
		return &Operation{op, Float32, []Expr{r.operand(argument, true)}}
	}
	from, operand := r.kindOf(e.Args[0]), r.operand(e.Args[0], true)
	switch {
	case to == Struct:
		r.refuse(e, "a struct cannot be converted")
	case from == to:
		return operand
	case max(from, to) > Int32:
		return &Convert{to, operand}
	}
	return &Operation{map[Kind]Op{Float32: ToFloat32, Int32: ToInt32}[to], from, []Expr{operand}}
}

// mathCall recognises math.Sqrt(float64(x)) and math.Abs(float64(x)). Rounded to float32,
// they are the correctly rounded float32 operations.
func (r *reader) mathCall(e ast.Expr) (op Op, argument ast.Expr, ok bool) {
	call, ok := e.(*ast.CallExpr)
	if !ok {
		return 0, nil, false
	}
	function, ok := r.info.Uses[nameOf(call.Fun)].(*types.Func)
	if !ok {
		return 0, nil, false
	}
	if op, ok = map[string]Op{"math.Sqrt": Sqrt, "math.Abs": Abs}[function.FullName()]; !ok {
		return 0, nil, false
	}
	widening, ok := call.Args[0].(*ast.CallExpr)
	if !ok || !r.info.Types[widening.Fun].IsType() || r.kindOf(widening.Args[0]) != Float32 {
		return 0, nil, false
	}
	return op, widening.Args[0], true
}

func nameOf(e ast.Expr) *ast.Ident {
	if selector, ok := e.(*ast.SelectorExpr); ok {
		return selector.Sel
	}
	name, _ := e.(*ast.Ident)
	return name
}

func (r *reader) callee(e *ast.CallExpr) *ast.FuncDecl { return r.decls[r.info.Uses[nameOf(e.Fun)]] }

func (r *reader) call(e *ast.CallExpr) *Call {
	decl := r.callee(e)
	call := &Call{Func: r.function(decl)}
	if method, ok := e.Fun.(*ast.SelectorExpr); ok {
		embedding := r.info.Selections[method].Index()
		call.Args = append(call.Args, r.place(method.X).through(embedding[:len(embedding)-1]))
	}
	if isKernel(decl) || len(call.Args)+len(e.Args) != len(call.Func.Params) {
		r.refuse(e, "%s must not be a kernel, and needs an argument for each parameter", call.Func.Name)
	}
	for _, argument := range e.Args {
		if call.Func.Params[len(call.Args)].Pointer {
			call.Args = append(call.Args, r.pointee(argument))
		} else {
			call.Args = append(call.Args, r.value(argument))
		}
	}
	return call
}

func (r *reader) literal(e *ast.CompositeLit) Expr {
	t := r.typeOf(e, r.info.TypeOf(e))
	literal := &Literal{Type: t, Fields: make([]Expr, len(t.Fields))}
	for i, element := range e.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			i = slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == nameOf(pair.Key).Name })
			element = pair.Value
		}
		literal.Fields[i] = r.value(element)
	}
	return literal
}

// pointee reads &place, or a pointer variable.
func (r *reader) pointee(e ast.Expr) *Place {
	if address, ok := e.(*ast.UnaryExpr); ok && address.Op == token.AND {
		return r.place(address.X)
	}
	return r.place(e)
}

func (r *reader) place(expression ast.Expr) *Place {
	switch e := ast.Unparen(expression).(type) {
	case *ast.Ident:
		if v := r.vars[r.info.ObjectOf(e)]; v != nil && v.Type.Kind != Slice {
			return &Place{Var: v, Type: v.Type}
		}
		r.refuse(e, "%s is not a local variable or parameter that can be used here", e.Name)
	case *ast.StarExpr:
		return r.place(e.X)
	case *ast.SelectorExpr:
		if selection := r.info.Selections[e]; selection != nil && selection.Kind() == types.FieldVal {
			return r.place(e.X).through(selection.Index())
		}
	case *ast.IndexExpr:
		return r.element(e)
	}
	r.refuse(expression, "%s is not in the subset", types.ExprString(expression))
	return nil
}

// through extends a place by the fields of these numbers.
func (p *Place) through(fields []int) *Place {
	for _, i := range fields {
		field := &p.Type.Fields[i]
		p.Path, p.Type = append(p.Path, Step{Field: field}), field.Type
	}
	return p
}

func (r *reader) element(e *ast.IndexExpr) *Place {
	if slice := r.loops[r.info.Uses[nameOf(e.Index)]]; slice != nil && slice == r.vars[r.info.Uses[nameOf(e.X)]] {
		return &Place{Var: slice, Type: slice.Type.Elem}
	}
	place := r.place(e.X)
	step := Step{Elem: place.Type.Elem, Len: place.Type.Len}
	if index, ok := r.smallConstant(e.Index, place.Type.Len); ok {
		step.Index = index
	} else if masked, ok := e.Index.(*ast.BinaryExpr); ok && masked.Op == token.AND {
		if _, ok := r.smallConstant(masked.Y, place.Type.Len); ok {
			step.Index = r.value(masked)
		}
	}
	if step.Index == nil {
		r.refuse(e.Index, "an index must be a constant, or x&mask with a constant mask below %d", place.Type.Len)
	}
	place.Path, place.Type = append(place.Path, step), step.Elem
	return place
}
