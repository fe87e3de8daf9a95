package avx2

import "slices"

// schedule orders the instructions of each stretch between branches.
func schedule(list []*instruction) []*instruction {
	var ordered []*instruction
	for len(list) > 0 {
		end := slices.IndexFunc(list, (*instruction).isControl)
		if end < 0 {
			return append(ordered, storeEarly(list)...)
		}
		ordered = append(append(ordered, storeEarly(list[:end])...), list[end])
		list = list[end+1:]
	}
	return ordered
}

// storeEarly moves each store up to where its value is known and its cell's old value is used up.
// That frees a register without a spill. A select that feeds the store moves with it.
func storeEarly(stretch []*instruction) []*instruction {
	ordered := slices.DeleteFunc(slices.Clone(stretch), func(i *instruction) bool { return i.op == opStore })
	for _, store := range stretch {
		if store.op != opStore {
			continue
		}
		value := store.operands[0]
		if at := slices.Index(ordered, value); at >= 0 && value.op == opSelect {
			ordered = slices.Delete(ordered, at, at+1)
			ordered = slices.Insert(ordered, afterLast(ordered, func(i *instruction) bool {
				return i.op > opLoad && slices.Contains(value.inputs(), i)
			}), value)
		}
		old := func(i *instruction) bool { return i.op == opLoad && i.cell == store.cell }
		ordered = slices.Insert(ordered, afterLast(ordered, func(i *instruction) bool {
			return i == value || slices.ContainsFunc(i.inputs(), old)
		}), store)
	}
	// Constants and loads cost nothing where they stand, and must precede the users that have moved.
	slices.SortStableFunc(ordered, func(a, b *instruction) int { return int(min(a.op, opLoad+1) - min(b.op, opLoad+1)) })
	return ordered
}

func afterLast(list []*instruction, matches func(*instruction) bool) int {
	for at, i := range slices.Backward(list) {
		if matches(i) {
			return at + 1
		}
	}
	return 0
}

// interleave repeats each instruction for every vector of a call. A kernel is mostly one long chain of
// dependent operations, too long for the processor to look beyond, so a single vector leaves it idle.
func interleave(list []*instruction) []*instruction {
	var result []*instruction
	twins := map[*instruction][]*instruction{}
	emit := func(i instruction) *instruction {
		result = append(result, &i)
		return &i
	}
	for _, i := range list {
		switch {
		case i.op == opConstant || i.op == opBroadcast:
			twins[i] = slices.Repeat([]*instruction{emit(*i)}, vectors)
		case i.isControl():
			control := *i
			control.cell.slot *= vectors
			if masks := twins[i.operands[0]]; masks != nil {
				control.operands[0] = masks[0]
				for _, mask := range masks[1:] {
					control.operands[0] = emit(instruction{op: opOr, operands: [3]*instruction{control.operands[0], mask}})
				}
			}
			emit(control)
		default:
			for vector := range vectors {
				twin := *i
				twin.cell.slot = i.cell.slot*vectors + vector
				for n, input := range i.inputs() {
					twin.operands[n] = twins[input][vector]
				}
				twins[i] = append(twins[i], emit(twin))
			}
		}
	}
	return result
}
