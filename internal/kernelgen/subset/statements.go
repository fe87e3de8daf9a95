package subset

import (
	"go/ast"
	"go/token"
)

// assignments gives the operator of x += y and its like.
var assignments = map[token.Token]token.Token{
	token.ADD_ASSIGN: token.ADD, token.SUB_ASSIGN: token.SUB, token.MUL_ASSIGN: token.MUL, token.QUO_ASSIGN: token.QUO, token.REM_ASSIGN: token.REM,
	token.AND_ASSIGN: token.AND, token.OR_ASSIGN: token.OR, token.XOR_ASSIGN: token.XOR,
	token.SHL_ASSIGN: token.SHL, token.SHR_ASSIGN: token.SHR,
}

func (r *reader) block(list []ast.Stmt, mayLoop bool) []Stmt {
	var block []Stmt
	for _, statement := range list {
		if loop, ok := statement.(*ast.RangeStmt); ok && mayLoop {
			block = append(block, r.loop(loop))
		} else {
			block = append(block, r.statement(statement)...)
		}
	}
	return block
}

func (r *reader) statement(statement ast.Stmt) []Stmt {
	switch s := statement.(type) {
	case *ast.DeclStmt:
		return r.declaration(s.Decl.(*ast.GenDecl))
	case *ast.AssignStmt:
		if op, ok := assignments[s.Tok]; ok {
			return []Stmt{r.store(s, s.Lhs, r.binary(&ast.BinaryExpr{X: s.Lhs[0], Op: op, Y: s.Rhs[0]}, false))}
		}
		if s.Tok == token.DEFINE || s.Tok == token.ASSIGN {
			return r.assignment(s, s.Lhs, s.Rhs)
		}
	case *ast.IncDecStmt:
		if kind := r.kindOf(s.X); kind != Float32 {
			op := map[token.Token]Op{token.INC: Add, token.DEC: Sub}[s.Tok]
			return []Stmt{r.store(s, []ast.Expr{s.X}, &Operation{op, kind, []Expr{r.place(s.X), &Const{kind, 1}}})}
		}
	case *ast.ExprStmt:
		return []Stmt{r.store(s, nil, r.values([]ast.Expr{s.X})...)}
	case *ast.IfStmt:
		if s.Init == nil {
			branch := &If{Cond: r.value(s.Cond), Then: r.block(s.Body.List, false)}
			if block, ok := s.Else.(*ast.BlockStmt); ok {
				branch.Else = r.block(block.List, false)
			} else if s.Else != nil {
				branch.Else = r.statement(s.Else)
			}
			return []Stmt{branch}
		}
	case *ast.ReturnStmt:
		if !r.gpuOnly {
			r.refuse(s, "a function may return only at its end, unless it is for the GPU only")
		}
		if len(s.Results) == 0 {
			return []Stmt{&Return{}}
		}
		return []Stmt{&Return{r.values(s.Results)}}
	case *ast.ForStmt, *ast.RangeStmt:
		r.refuse(s, "the only loop is a range over a slice, at the top level of a kernel")
	}
	r.refuse(statement, "this statement is not in the subset")
	return nil
}

func (r *reader) loop(s *ast.RangeStmt) Stmt {
	name, _ := s.X.(*ast.Ident)
	index, _ := s.Key.(*ast.Ident)
	slice := r.vars[r.info.Uses[name]]
	if slice == nil || slice.Type.Kind != Slice || s.Value != nil || s.Tok != token.DEFINE {
		r.refuse(s, "a loop must have the form: for i := range slice")
	}
	r.loops[r.info.Defs[index]] = slice
	return &Range{Slice: slice, Body: r.block(s.Body.List, false)}
}

func (r *reader) declaration(decl *ast.GenDecl) []Stmt {
	var block []Stmt
	for _, spec := range decl.Specs {
		spec, ok := spec.(*ast.ValueSpec)
		if !ok {
			r.refuse(decl, "a type must be declared outside functions")
		}
		if decl.Tok == token.VAR {
			var names []ast.Expr
			for _, name := range spec.Names {
				names = append(names, name)
			}
			block = append(block, r.assignment(spec, names, spec.Values)...)
		}
	}
	return block
}

// assignment also declares those targets that are new.
func (r *reader) assignment(at ast.Node, targets, values []ast.Expr) []Stmt {
	var block []Stmt
	var storedTo, stored []ast.Expr
	for i, target := range targets {
		if name, ok := target.(*ast.Ident); ok && r.info.Defs[name] != nil {
			v := r.variable(name, r.info.Defs[name])
			if v.Pointer {
				if len(values) != len(targets) {
					r.refuse(name, "the pointer %s must be bound where it is declared", v.Name)
				}
				block = append(block, &Bind{v, r.pointee(values[i])})
				continue
			}
			block = append(block, &Declare{v})
		}
		storedTo = append(storedTo, target)
		if i < len(values) {
			stored = append(stored, values[i])
		}
	}
	if len(stored) == 0 {
		return block
	}
	read := r.values
	if len(stored) < len(values) {
		read = r.pureValues
	}
	assign := r.store(at, storedTo, read(stored)...)
	assign.Initial = len(block) > 0
	return append(block, assign)
}

func (r *reader) store(at ast.Node, targets []ast.Expr, values ...Expr) *Assign {
	assign := &Assign{Pos: r.files.Position(at.Pos()), Values: values}
	for _, target := range targets {
		place := r.place(target)
		r.typeOf(target, r.info.TypeOf(target)) // refuses a pointer
		if holds(place.Var.Type, Array) {
			r.refuse(target, "shared data cannot be written")
		}
		if place.Var.Pointer {
			r.open[len(r.open)-1].writes = true
		}
		assign.Targets = append(assign.Targets, place)
	}
	return assign
}
