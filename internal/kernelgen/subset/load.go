package subset

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
)

// These comments mark a kernel, and a function that is translated for the GPU only.
const (
	KernelDirective = "//kernelgen:kernel"
	DeviceDirective = "//kernelgen:device"
)

// Load reads the marked functions in some files, which must compile without the rest of their package.
// Only what those functions reach has to be in the subset.
func Load(paths ...string) (program *Program, err error) {
	r := &reader{
		files: token.NewFileSet(),
		info: &types.Info{
			Types: map[ast.Expr]types.TypeAndValue{},
			Defs:  map[*ast.Ident]types.Object{},
			Uses:  map[*ast.Ident]types.Object{},

			Selections: map[*ast.SelectorExpr]*types.Selection{},
		},
		decls: map[types.Object]*ast.FuncDecl{},
		funcs: map[*ast.FuncDecl]*Func{},
		vars:  map[types.Object]*Var{},
		loops: map[types.Object]*Var{},

		structs: map[*types.Named]*Type{},
	}
	name, marked, err := r.parse(paths)
	if err != nil {
		return nil, err
	}
	defer CatchRefusal(&err)
	read := &Program{Package: name}
	for _, decl := range marked {
		if isKernel(decl) {
			read.Kernels = append(read.Kernels, r.kernel(decl))
		}
	}
	r.gpuOnly = true
	for _, decl := range marked {
		if !isKernel(decl) {
			read.Device = append(read.Device, r.function(decl))
		}
	}
	return read, nil
}

type refusal struct{ error }

// Refuse abandons a translation. It unwinds to [CatchRefusal].
func Refuse(at token.Position, format string, args ...any) {
	panic(refusal{fmt.Errorf("%s: %s", at, fmt.Sprintf(format, args...))})
}

// CatchRefusal turns a call of [Refuse] into an error. It must be deferred.
func CatchRefusal(err *error) {
	switch cause := recover().(type) {
	case nil:
	case refusal:
		*err = cause.error
	default:
		panic(cause)
	}
}

type reader struct {
	files *token.FileSet
	info  *types.Info
	decls map[types.Object]*ast.FuncDecl
	funcs map[*ast.FuncDecl]*Func
	vars  map[types.Object]*Var
	loops map[types.Object]*Var // the slice that each loop index runs over
	open  []*Func               // being read, innermost last

	structs map[*types.Named]*Type
	gpuOnly bool // once all that the kernels reach has been read
}

func (r *reader) refuse(at ast.Node, format string, args ...any) {
	Refuse(r.files.Position(at.Pos()), format, args...)
}

func (r *reader) parse(paths []string) (name string, marked []*ast.FuncDecl, err error) {
	var files []*ast.File
	for _, path := range paths {
		file, err := parser.ParseFile(r.files, path, nil, parser.ParseComments)
		if err != nil {
			return "", nil, err
		}
		files = append(files, file)
	}
	config := types.Config{Importer: importer.ForCompiler(r.files, "source", nil)}
	pkg, err := config.Check("", r.files, files, r.info)
	if err != nil {
		return "", nil, err
	}
	for _, file := range files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && decl.Body != nil {
				r.decls[r.info.Defs[decl.Name]] = decl
				if isKernel(decl) || isMarked(decl, DeviceDirective) {
					marked = append(marked, decl)
				}
			}
		}
	}
	if len(marked) == 0 {
		return "", nil, errors.New("no function is marked " + KernelDirective + " or " + DeviceDirective)
	}
	return pkg.Name(), marked, nil
}

func isKernel(decl *ast.FuncDecl) bool { return isMarked(decl, KernelDirective) }

func isMarked(decl *ast.FuncDecl, directive string) bool {
	return decl.Doc != nil && slices.ContainsFunc(decl.Doc.List, func(c *ast.Comment) bool { return c.Text == directive })
}

func (r *reader) kernel(decl *ast.FuncDecl) *Func {
	f := r.function(decl)
	if decl.Recv != nil || len(f.Results) > 0 || len(f.Params) < 2 {
		r.refuse(decl, "a kernel is a plain function of shared data and an item, without results")
	}
	if shared := f.Params[0]; !shared.Pointer || shared.Type.Kind != Struct || holds(shared.Type, Bool) {
		r.refuse(decl, "a kernel's first parameter must point to a struct without bools")
	}
	for _, param := range f.Params[1:] {
		item := param.Item()
		flat := item.Kind == Struct && !slices.ContainsFunc(item.Fields, func(f Field) bool { return f.Type.Kind > Int32 })
		if !flat || param.Pointer == (param.Type.Kind == Slice) {
			r.refuse(decl, "%s must be a pointer to, or a slice of, a struct of float32 and int32", param.Name)
		}
	}
	return f
}

// Item returns the struct that a kernel's parameter points to or is a slice of.
func (v *Var) Item() *Type {
	if v.Type.Kind == Slice {
		return v.Type.Elem
	}
	return v.Type
}

func holds(t *Type, kind Kind) bool {
	return t.Kind == kind || t.Elem != nil && holds(t.Elem, kind) ||
		slices.ContainsFunc(t.Fields, func(f Field) bool { return holds(f.Type, kind) })
}

func (r *reader) function(decl *ast.FuncDecl) *Func {
	if f := r.funcs[decl]; f != nil {
		if slices.Contains(r.open, f) {
			r.refuse(decl, "%s is recursive", f.Name)
		}
		return f
	}
	f := &Func{Name: decl.Name.Name}
	r.funcs[decl], r.open = f, append(r.open, f)
	signature := r.info.Defs[decl.Name].Type().(*types.Signature)
	if signature.TypeParams() != nil || signature.RecvTypeParams() != nil {
		r.refuse(decl, "%s is generic", f.Name)
	}
	if receiver := signature.Recv(); receiver != nil {
		f.Params = append(f.Params, r.variable(decl, receiver))
		f.Name = f.Params[0].Type.Name + "." + f.Name
	}
	for param := range signature.Params().Variables() {
		if slice, ok := param.Type().(*types.Slice); ok && isKernel(decl) {
			r.vars[param] = &Var{Name: param.Name(), Type: &Type{Kind: Slice, Elem: r.typeOf(decl, slice.Elem())}}
		} else {
			r.variable(decl, param)
		}
		f.Params = append(f.Params, r.vars[param])
	}

	for result := range signature.Results().Variables() {
		f.Returns = append(f.Returns, r.typeOf(decl, result.Type()))
	}

	body := decl.Body.List
	if signature.Results().Len() == 0 {
		f.Body = r.block(body, isKernel(decl))
	} else {
		last, ok := body[len(body)-1].(*ast.ReturnStmt)
		if !ok || signature.Results().At(0).Name() != "" {
			r.refuse(decl, "%s must have unnamed results and return them at its end", f.Name)
		}
		f.Body = r.block(body[:len(body)-1], false)
		f.Results = r.values(last.Results)
	}
	r.open = r.open[:len(r.open)-1]
	return f
}

func (r *reader) variable(at ast.Node, object types.Object) *Var {
	v := &Var{Name: object.Name()}
	if pointer, ok := object.Type().(*types.Pointer); ok {
		v.Pointer, v.Type = true, r.typeOf(at, pointer.Elem())
	} else if v.Type = r.typeOf(at, object.Type()); holds(v.Type, Array) {
		r.refuse(at, "%s holds an array, which only shared data may", v.Name)
	}
	r.vars[object] = v
	return v
}

var scalarKinds = map[types.BasicKind]Kind{
	types.Float32: Float32, types.Int32: Int32, types.Bool: Bool, types.UntypedBool: Bool,
	types.Int16: Int16, types.Int8: Int8, types.Uint32: Uint32, types.Uint16: Uint16, types.Uint8: Uint8,
}

func (r *reader) typeOf(at ast.Node, t types.Type) *Type {
	switch shape := t.Underlying().(type) {
	case *types.Basic:
		kind, ok := scalarKinds[shape.Kind()]
		named, isNamed := types.Unalias(t).(*types.Named)
		switch {
		case ok && !r.gpuOnly && (isNamed || kind > Bool):
			r.refuse(at, "the type %s is not in the subset of kernels, only in that of device functions", t)
		case ok && isNamed:
			return &Type{Kind: kind, Name: named.Obj().Name()}
		case ok:
			return &Type{Kind: kind}
		}
	case *types.Array:
		if shape.Len() > 0 {
			return &Type{Kind: Array, Elem: r.typeOf(at, shape.Elem()), Len: int(shape.Len())}
		}
	case *types.Struct:
		if named, ok := types.Unalias(t).(*types.Named); ok && shape.NumFields() > 0 && named.TypeParams() == nil {
			return r.structOf(at, named, shape)
		}
	}
	r.refuse(at, "the type %s is not in the subset", t)
	return nil
}

func (r *reader) structOf(at ast.Node, named *types.Named, shape *types.Struct) *Type {
	if r.structs[named] == nil {
		result, offset := &Type{Kind: Struct, Name: named.Obj().Name(), Bytes: int(types.SizesFor("gc", "amd64").Sizeof(shape))}, 0
		for field := range shape.Fields() {
			member := r.typeOf(at, field.Type())
			result.Fields = append(result.Fields, Field{field.Name(), member, offset})
			offset += member.Scalars()
		}
		r.structs[named] = result
	}
	return r.structs[named]
}
