package avx2

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

var vectorRegisters = [...]reg.VecPhysical{
	reg.Y0, reg.Y1, reg.Y2, reg.Y3, reg.Y4, reg.Y5, reg.Y6, reg.Y7,
	reg.Y8, reg.Y9, reg.Y10, reg.Y11, reg.Y12, reg.Y13, reg.Y14, reg.Y15,
}

// registers assigns vector registers while code is emitted, since avo's allocator cannot spill.
// When none is free, the value that is needed last gives way. No register is kept across a branch.
type registers struct {
	*emitter
	holders [len(vectorRegisters)]*instruction
	claimed [len(vectorRegisters)]bool // by the current instruction
	uses    map[*instruction][]int     // positions still to come
	copies  map[*instruction]cell      // where a value also lies in memory
	loads   []*instruction             // all that had such a copy in a variable, in order
	slots   int                        // of the frame; spills go beyond the variables
	spills  int                        // the first of those
}

func newRegisters(e *emitter, list []*instruction, slots int) *registers {
	r := &registers{emitter: e, uses: map[*instruction][]int{}, copies: map[*instruction]cell{}, slots: slots, spills: slots}
	for position, i := range list {
		for _, input := range i.inputs() {
			r.uses[input] = append(r.uses[input], position)
		}
	}
	for _, i := range list {
		if i.op == opLoad {
			r.copies[i] = i.cell
		}
	}
	return r
}

func (r *registers) nextUse(value *instruction) int {
	if len(r.uses[value]) == 0 {
		return math.MaxInt
	}
	return r.uses[value][0]
}

func (r *registers) holding(value *instruction) bool { return slices.Contains(r.holders[:], value) }

func (r *registers) memory(value *instruction) operand.Mem {
	if value.op == opConstant {
		return r.constant(value.number)
	}
	return r.address(r.copies[value])
}

// anywhere returns a value as a register or in memory.
func (r *registers) anywhere(value *instruction) operand.Op {
	if r.holding(value) {
		return r.register(value)
	}
	return r.memory(value)
}

// register returns a value in a register, which it keeps for the current instruction.
func (r *registers) register(value *instruction) reg.VecPhysical {
	n := slices.Index(r.holders[:], value)
	if n < 0 {
		n = r.claim()
		r.VMOVUPS(r.memory(value), vectorRegisters[n])
		r.holders[n] = value
	}
	r.claimed[n] = true
	return vectorRegisters[n]
}

func (r *registers) claim() int {
	best := -1
	for n, holder := range r.holders {
		if !r.claimed[n] && (best < 0 || r.nextUse(holder) > r.nextUse(r.holders[best])) {
			best = n
		}
	}
	r.vacate(best)
	r.claimed[best] = true
	return best
}

func (r *registers) vacate(n int) {
	value := r.holders[n]
	if _, copied := r.copies[value]; len(r.uses[value]) > 0 && !copied && value.op != opConstant {
		r.copies[value] = cell{frame, r.slots}
		r.slots++
		r.VMOVUPS(vectorRegisters[n], r.memory(value))
	}
	r.holders[n] = nil
}

// release notes that an instruction has read its operands, so that its result may replace one.
func (r *registers) release(i *instruction) {
	for _, input := range i.inputs() {
		r.uses[input] = r.uses[input][1:]
	}
	clear(r.claimed[:])
}

func (r *registers) result(i *instruction) reg.VecPhysical {
	n := r.claim()
	r.holders[n] = i
	return vectorRegisters[n]
}

// detach stops the values that are still needed from relying on cells that are about to change.
func (r *registers) detach(changes func(cell) bool) {
	for _, value := range r.loads {
		if at, ok := r.copies[value]; ok && changes(at) {
			if len(r.uses[value]) > 0 {
				r.register(value)
				clear(r.claimed[:])
			}
			delete(r.copies, value)
		}
	}
}

// leave puts all values that are still needed into spill slots, which are written only once.
func (r *registers) leave() {
	r.detach(func(c cell) bool { return c.base != frame || c.slot < r.spills })
	r.loads = nil
	for n := range r.holders {
		r.vacate(n)
	}
}
