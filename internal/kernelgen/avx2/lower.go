package avx2

import (
	"cmp"
	"maps"
	"slices"

	"github.com/driftline-dpl/driftline/internal/kernelgen/subset"
)

// A branch with more operations than this is jumped over when no lane takes it.
const worthSkipping = 32

// lowering turns a kernel into straight stretches of vector code by running it symbolically,
// with all calls inlined.
//
// Every scalar of a variable has a cell in memory, but assignments only note the new value in
// pending. A short if runs both branches and merges their pending values by its condition. A long
// one becomes a region that may be skipped. Memory is what carries values across its borders: pending
// values are stored there, in the lanes that are active and no others.
type lowering struct {
	code
	places  map[*subset.Var]address
	pending map[cell]*instruction
	active  []*instruction // the mask of each enclosing region
	depths  []int          // for each frame slot, the number of regions around its variable
	labels  int

	sharedWords int
}

// address is a place, resolved. In shared data, slot counts words, and index adds to it in each lane.
type address struct {
	cell
	index *instruction
	reach int // the greatest index
}

const shared = 0 // the first parameter

func lower(kernel *subset.Func) (list []*instruction, slots int) {
	l := &lowering{
		code:    code{known: map[instruction]*instruction{}},
		places:  map[*subset.Var]address{},
		pending: map[cell]*instruction{},

		sharedWords: kernel.Params[shared].Type.Scalars(),
	}
	for number, param := range kernel.Params {
		l.places[param] = address{cell: cell{base: number}}
	}
	l.block(kernel.Body)
	l.flush()
	return prune(l.list), len(l.depths)
}

func (l *lowering) block(body []subset.Stmt) {
	defer l.forgetFrom(len(l.depths))
	l.statements(body)
}

// forgetFrom ends the scope of the variables from a frame slot onwards.
func (l *lowering) forgetFrom(slot int) {
	maps.DeleteFunc(l.pending, func(c cell, _ *instruction) bool { return c.base == frame && c.slot >= slot })
}

func (l *lowering) statements(body []subset.Stmt) {
	for _, statement := range body {
		switch s := statement.(type) {
		case *subset.Declare:
			l.declare(s.Var, l.zero(s.Var.Type))
		case *subset.Bind:
			l.places[s.Var] = l.resolve(s.To)
		case *subset.Assign:
			l.assign(s)
		case *subset.If:
			l.branch(s)
		case *subset.Range:
			l.flush()
			loop := instruction{op: opLoop, cell: l.places[s.Slice].cell, number: l.label()}
			l.add(loop)
			l.block(s.Body)
			l.flush()
			loop.op, loop.cell.slot = opNext, s.Slice.Item().Scalars()
			l.add(loop)
		}
	}
}

func (l *lowering) label() int {
	l.labels++
	return l.labels
}

func (l *lowering) declare(v *subset.Var, values []*instruction) {
	l.places[v] = address{cell: cell{frame, len(l.depths)}}
	for _, value := range values {
		l.pending[cell{frame, len(l.depths)}] = value
		l.depths = append(l.depths, len(l.active))
	}
}

func (l *lowering) assign(s *subset.Assign) {
	values := l.values(s.Values)
	for _, target := range s.Targets {
		to := l.resolve(target)
		if to.base == shared {
			subset.Refuse(s.Pos, "shared data cannot be written")
		}
		for range target.Type.Scalars() {
			l.pending[to.cell], values = values[0], values[1:]
			to.slot++
		}
	}
}

func (l *lowering) branch(s *subset.If) {
	condition := l.value(s.Cond)[0]
	if max(blockCost(s.Then), blockCost(s.Else)) > worthSkipping {
		l.flush()
		l.region(condition, s.Then)
		l.region(l.not(condition), s.Else)
		return
	}
	before := maps.Clone(l.pending)
	l.block(s.Then)
	then := l.pending
	l.pending = before
	l.block(s.Else)

	changed := maps.Clone(then)
	maps.Copy(changed, l.pending)
	for _, c := range sortedCells(changed) {
		l.pending[c] = l.choose(condition, cmp.Or(then[c], l.load(c)), l.read(c))
	}
}

func (l *lowering) region(mask *instruction, body []subset.Stmt) {
	if len(body) == 0 {
		return
	}
	if len(l.active) > 0 {
		mask = l.and(mask, l.active[len(l.active)-1])
	}
	label := l.label()
	l.add(instruction{op: opSkipIfNone, operands: [3]*instruction{mask}, number: label})
	l.active = append(l.active, mask)
	l.block(body)
	l.flush()
	l.active = l.active[:len(l.active)-1]
	l.add(instruction{op: opJoin, number: label})
}

// flush stores the pending values. Control flow must follow, as it ends the life of earlier loads.
func (l *lowering) flush() {
	for _, c := range sortedCells(l.pending) {
		value, old := l.pending[c], l.load(c)
		if depth := len(l.active); depth > 0 && (c.base != frame || l.depths[c.slot] < depth) {
			value = l.choose(l.active[depth-1], value, old)
		}
		if value != old {
			l.add(instruction{op: opStore, operands: [3]*instruction{value}, cell: c})
		}
	}
	clear(l.pending)
	clear(l.known)
}

func sortedCells(values map[cell]*instruction) []cell {
	return slices.SortedFunc(maps.Keys(values), func(a, b cell) int { return cmp.Or(a.base-b.base, a.slot-b.slot) })
}

func (l *lowering) load(c cell) *instruction { return l.add(instruction{op: opLoad, cell: c}) }

func (l *lowering) read(c cell) *instruction { return cmp.Or(l.pending[c], l.load(c)) }

func (l *lowering) resolve(place *subset.Place) address {
	at := l.places[place.Var]
	for _, step := range place.Path {
		if step.Field != nil {
			at.slot += step.Field.Offset
			continue
		}
		index, stride := l.value(step.Index)[0], step.Elem.Scalars()
		if index.op == opConstant {
			at.slot += index.number * stride
			continue
		}
		if stride > 1 {
			index = l.apply(opMulInt, index, l.constant(uint32(stride)))
		}
		if at.index != nil {
			index = l.apply(opAddInt, at.index, index)
		}
		at.index, at.reach = index, at.reach+(step.Len-1)*stride
	}
	return at
}

func (l *lowering) fetch(place *subset.Place) []*instruction {
	at := l.resolve(place)
	values := make([]*instruction, place.Type.Scalars())
	for i := range values {
		switch {
		case at.base != shared:
			values[i] = l.read(at.cell)
		case at.index == nil:
			values[i] = l.add(instruction{op: opBroadcast, number: at.slot})
		case at.reach < vectorWords && at.slot+vectorWords <= l.sharedWords:
			values[i] = l.add(instruction{op: opPermute, operands: [3]*instruction{at.index}, number: at.slot})
		default:
			values[i] = l.add(instruction{op: opGather, operands: [3]*instruction{at.index}, number: at.slot})
		}
		at.slot++
	}
	return values
}

func (l *lowering) zero(t *subset.Type) []*instruction {
	return slices.Repeat([]*instruction{l.constant(0)}, t.Scalars())
}

func (l *lowering) values(list []subset.Expr) []*instruction {
	var values []*instruction
	for _, e := range list {
		values = append(values, l.value(e)...)
	}
	return values
}

// value returns a vector for each scalar of an expression.
func (l *lowering) value(expression subset.Expr) []*instruction {
	switch e := expression.(type) {
	case *subset.Const:
		return []*instruction{l.constant(e.Bits)}
	case *subset.Place:
		return l.fetch(e)
	case *subset.Operation:
		return []*instruction{l.operate(e.Op, e.Kind, l.values(e.Operands))}
	case *subset.Literal:
		var values []*instruction
		for i, field := range e.Fields {
			if field == nil {
				values = append(values, l.zero(e.Type.Fields[i].Type)...)
			} else {
				values = append(values, l.value(field)...)
			}
		}
		return values
	}
	return l.inline(expression.(*subset.Call))
}

func (l *lowering) inline(call *subset.Call) []*instruction {
	// An argument may call the same function, so no parameter is set before all are known.
	addresses, values := make([]address, len(call.Args)), make([][]*instruction, len(call.Args))
	for i, param := range call.Func.Params {
		if param.Pointer {
			addresses[i] = l.resolve(call.Args[i].(*subset.Place))
		} else {
			values[i] = l.value(call.Args[i])
		}
	}
	defer l.forgetFrom(len(l.depths))
	for i, param := range call.Func.Params {
		if param.Pointer {
			l.places[param] = addresses[i]
		} else {
			l.declare(param, values[i])
		}
	}
	l.statements(call.Func.Body)
	return l.values(call.Func.Results)
}
