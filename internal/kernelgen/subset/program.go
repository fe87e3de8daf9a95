// Package subset is kernelgen's front end. It reads Go source, refuses whatever a back end could
// not translate to the same bits, and returns the rest as a small tree that knows no hardware.
//
// The subset has float32, int32 and bool, structs and arrays of them, functions and methods without
// recursion, if, and a kernel's range over a slice. A function returns only at its end. Pointers are
// parameters, or are bound once by p := &place. Nothing in it can panic or depend on evaluation order.
//
// What only a GPU runs may also use narrow and unsigned integers, named number types, division by a
// constant, and return statements anywhere.
package subset

import "go/token"

// Program is the marked functions of some files of one package.
type Program struct {
	Package string
	Kernels []*Func
	Device  []*Func // for the GPU only
}

// Kind is the shape of a [Type].
type Kind int

// The kinds of the subset.
const (
	Float32 Kind = iota
	Int32
	Bool
	Struct
	Array
	Slice // only as a kernel's parameter

	// These are for the GPU only.
	Int16
	Int8
	Uint32
	Uint16
	Uint8
)

// Type is the type of a value. Each struct has a single one.
type Type struct {
	Kind   Kind
	Name   string  // of a struct or named number
	Fields []Field // of a struct
	Bytes  int     // of a struct
	Elem   *Type   // of an array or slice
	Len    int     // of an array
}

// Field is a member of a struct.
type Field struct {
	Name   string
	Type   *Type
	Offset int // scalars before it
}

// Scalars returns how many numbers and bools a value consists of.
func (t *Type) Scalars() int {
	switch t.Kind {
	case Struct:
		last := t.Fields[len(t.Fields)-1]
		return last.Offset + last.Type.Scalars()
	case Array:
		return t.Len * t.Elem.Scalars()
	default:
		return 1
	}
}

// Func is a marked function, or one that it calls.
//
// A kernel is what runs for many items side by side. Its first parameter points to a struct that
// all items share and none writes. Each other one is a pointer to, or a slice of, a flat struct
// that belongs to one item. None of them holds a bool, so every scalar in them has four bytes.
type Func struct {
	Name    string // a method's is Type.name
	Params  []*Var // a receiver comes first
	Body    []Stmt
	Results []Expr // evaluated after the body
	Returns []*Type
	writes  bool // through a pointer
}

// Var is a parameter or a local variable. Names can repeat; a variable is its address.
type Var struct {
	Name    string
	Type    *Type // of what it points to, if it is a pointer
	Pointer bool
}

// Stmt is a [Declare], [Bind], [Assign], [If], [Range] or [Return].
type Stmt interface{ stmt() }

// Declare makes a zeroed variable that lasts to the end of the enclosing block.
type Declare struct{ Var *Var }

// Bind makes a pointer that lasts to the end of the enclosing block.
type Bind struct {
	Var *Var
	To  *Place
}

// Assign evaluates all values and then stores them. The values are one for each target, or a single
// [Call] with a result for each. A call whose results are not used has no targets.
type Assign struct {
	Pos     token.Position
	Targets []*Place
	Values  []Expr
	Initial bool // it is the statement that declares its new targets
}

// If runs one of two blocks.
type If struct {
	Cond       Expr
	Then, Else []Stmt
}

// Range runs a block for each element of a slice. It occurs only at the top level of a kernel.
type Range struct {
	Slice *Var
	Body  []Stmt
}

// Return leaves a function before its end, with values as in an [Assign]. It is for the GPU only.
type Return struct{ Values []Expr }

func (*Return) stmt()  {}
func (*Declare) stmt() {}
func (*Bind) stmt()    {}
func (*Assign) stmt()  {}
func (*If) stmt()      {}
func (*Range) stmt()   {}

// Expr is a [Const], [Place], [Operation], [Convert], [Literal] or [Call].
type Expr interface{ expr() }

// Const is a scalar constant. A bool's bits are all alike.
type Const struct {
	Kind Kind
	Bits uint32
}

// Place is a variable or a part of one. A slice stands for the current element of its [Range].
type Place struct {
	Var  *Var
	Path []Step
	Type *Type
}

// Step leads into a struct by a field, or into an array by an index that is known to be in range.
type Step struct {
	Field *Field
	Index Expr
	Elem  *Type // with Index
	Len   int   // with Index
}

// Operation applies an operator to scalars. Each float32 result is rounded by itself.
type Operation struct {
	Op       Op
	Kind     Kind // of the first operand
	Operands []Expr
}

// Convert is a conversion of numbers other than [ToFloat32] and [ToInt32]. It is for the GPU only.
type Convert struct {
	To      Kind
	Operand Expr
}

// Literal is a struct with a value for each field; nil stands for zero.
type Literal struct {
	Type   *Type
	Fields []Expr
}

// Call has a [Place] as the argument of each pointer parameter.
type Call struct {
	Func *Func
	Args []Expr
}

func (*Const) expr()     {}
func (*Place) expr()     {}
func (*Operation) expr() {}
func (*Convert) expr()   {}
func (*Literal) expr()   {}
func (*Call) expr()      {}

// Op is an operator with Go's meaning.
type Op int

// The operators of the subset.
const (
	Add Op = iota
	Sub
	Mul
	Div // of integers only for the GPU, and by a positive Const
	Rem // likewise
	Neg
	Sqrt
	Abs
	Min // integers only
	Max // integers only
	And // of bits or bools; neither operand has an effect
	Or
	Xor
	Not
	ShiftLeft // by a Const below 32
	ShiftRight
	Equal
	NotEqual
	Less
	LessEqual
	ToFloat32
	ToInt32 // defined only within the range of int32, as in Go
)
