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
