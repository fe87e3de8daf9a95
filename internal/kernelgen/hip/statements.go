package hip

import (
	"cmp"
	"fmt"
	"go/token"
	"strings"

	"github.com/driftline-dpl/driftline/internal/kernelgen/subset"
)

// function writes one function. Each of its variables gets a name of its own, as Go and C++ disagree
// on where a scope begins.
type function struct {
	*unit
	name    string
	result  *subset.Type // nil, the only result, or a struct of several
	body    strings.Builder
	depth   int
	locals  names
	vars    map[*subset.Var]string
	bound   map[*subset.Var]*subset.Var    // the variable into which a local pointer leads
	written map[*subset.Var]token.Position // variables that are stored to, or through
}

func (u *unit) function(source *subset.Func) *function {
	if f := u.funcs[source]; f != nil {
		return f
	}
	f := &function{
		unit: u, name: u.globals.claim(source.Name), depth: 1, locals: names{},
		vars: map[*subset.Var]string{}, bound: map[*subset.Var]*subset.Var{}, written: map[*subset.Var]token.Position{},
	}
	u.funcs[source] = f
	head := "void " + f.name
	if f.result = resultOf(f.name, source.Returns); f.result != nil {
		head = u.declare(f.result, f.name)
	}
	declared := make([]string, len(source.Params))
	for i, param := range source.Params {
		declared[i] = f.local(param)
	}
	f.block(source.Body)
	if len(source.Results) > 0 {
		f.statement(&subset.Return{Values: source.Results})
	}

	var classes []string
	for i, param := range source.Params {
		_, written := f.written[param]
		switch {
		case param.Type.Kind == subset.Slice:
			class := f.locals.claim(fmt.Sprintf("View%d", i))
			classes, declared[i] = append(classes, "class "+class), class+" *"+declared[i]
		case !param.Pointer:
			declared[i] = u.declare(param.Type, declared[i])
		case written:
			declared[i] = u.declare(param.Type, "*"+declared[i])
		default:
			declared[i] = "const " + u.declare(param.Type, "*"+declared[i])
		}
	}
	if len(classes) > 0 {
		fmt.Fprintf(&u.code, "template <%s>\n", strings.Join(classes, ", "))
	}
	fmt.Fprintf(&u.code, "DEVICE %s(%s) {\n%s}\n\n", head, strings.Join(declared, ", "), &f.body)
	return f
}

func resultOf(function string, results []*subset.Type) *subset.Type {
	switch len(results) {
	case 0:
		return nil
	case 1:
		return results[0]
	}
	tuple := &subset.Type{Kind: subset.Struct, Name: function + "_results"}
	for i, result := range results {
		tuple.Fields = append(tuple.Fields, subset.Field{Name: fmt.Sprint("r", i), Type: result})
	}
	return tuple
}

func (f *function) local(v *subset.Var) string {
	f.vars[v] = f.locals.claim(cmp.Or(v.Name, "unnamed"))
	return f.vars[v]
}

// global returns a name of the namespace, in a form that no variable can hide.
func (f *function) global(name string) string { return f.namespace + "::" + name }

func (f *function) line(format string, args ...any) {
	f.body.WriteString(strings.Repeat("\t", f.depth))
	fmt.Fprintf(&f.body, format+"\n", args...)
}

func (f *function) nested(body []subset.Stmt) {
	f.depth++
	f.block(body)
	f.depth--
}

func (f *function) block(body []subset.Stmt) {
	for i := 0; i < len(body); i++ {
		if declaration, ok := body[i].(*subset.Declare); ok && i+1 < len(body) {
			if first, ok := body[i+1].(*subset.Assign); ok && initialises(first, declaration.Var) {
				name := f.declare(declaration.Var.Type, f.local(declaration.Var))
				f.line("%s = %s;", name, f.bare(first.Values[0]))
				i++
				continue
			}
		}
		f.statement(body[i])
	}
}

func initialises(s *subset.Assign, v *subset.Var) bool {
	return s.Initial && len(s.Targets) == 1 && s.Targets[0].Var == v
}

func (f *function) statement(statement subset.Stmt) {
	switch s := statement.(type) {
	case *subset.Declare:
		f.line("%s = {};", f.declare(s.Var.Type, f.local(s.Var)))
	case *subset.Bind:
		f.bound[s.Var] = f.root(s.To.Var)
		f.line("auto *%s = %s;", f.local(s.Var), f.address(s.To))
	case *subset.Assign:
		f.assign(s)
	case *subset.If:
		f.line("if (%s) {", f.bare(s.Cond))
		f.nested(s.Then)
		if len(s.Else) > 0 {
			f.line("} else {")
			f.nested(s.Else)
		}
		f.line("}")
	case *subset.Range:
		view, index, item := f.vars[s.Slice], f.locals.claim("i"), f.locals.claim("item")
		f.line("for (i32 %[1]s = 0; %[1]s < %[2]s->size(); %[1]s++) {", index, view)
		f.line("\t%s = %s->load(%s);", f.declare(s.Slice.Item(), item), view, index)
		f.vars[s.Slice] = item
		f.nested(s.Body)
		f.vars[s.Slice] = view
		f.line("\t%s->store(%s, %s);", view, index, item)
		f.line("}")
	case *subset.Return:
		switch {
		case f.result == nil:
			f.line("return;")
		case len(s.Values) > 1:
			f.line("return {%s};", f.list(s.Values))
		case len(resultsOf(s.Values[0])) > 1:
			f.line("return {%s};", strings.Join(f.evaluate(s.Values), ", "))
		default:
			f.line("return %s;", f.bare(s.Values[0]))
		}
	}
}

// resultsOf returns the types that a call returns, and nil for any other expression.
func resultsOf(e subset.Expr) []*subset.Type {
	if call, ok := e.(*subset.Call); ok {
		return call.Func.Returns
	}
	return nil
}

func (f *function) assign(s *subset.Assign) {
	switch len(s.Targets) {
	case 0:
		f.line("%s;", f.bare(s.Values[0]))
	case 1:
		f.line("%s = %s;", f.value(s.Targets[0]), f.bare(s.Values[0]))
	default:
		for i, value := range f.evaluate(s.Values) {
			f.line("%s = %s;", f.value(s.Targets[i]), value)
		}
	}
	for _, target := range s.Targets {
		f.written[f.root(target.Var)] = s.Pos
	}
}

// evaluate puts several values, or the results of one call, into variables, and returns those.
func (f *function) evaluate(values []subset.Expr) (held []string) {
	for _, value := range values {
		name := f.locals.claim("value")
		f.line("auto %s = %s;", name, f.bare(value))
		held = append(held, name)
	}
	if len(values) > 1 {
		return held
	}
	var fields []string
	for i := range resultsOf(values[0]) {
		fields = append(fields, fmt.Sprintf("%s.r%d", held[0], i))
	}
	return fields
}

func (f *function) root(v *subset.Var) *subset.Var { return cmp.Or(f.bound[v], v) }
