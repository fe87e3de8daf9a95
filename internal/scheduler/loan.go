package scheduler

import (
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// Loan shows a value of a watched output to someone outside the workflow, who soon calls Return.
// Like a kept output it counts as memory of the younger rounds, and is not made if they have none to spare.
type Loan struct {
	Output   topology.Feed
	Number   uint32
	Identity port.Identity
	wire.Value
	Offsets []int64

	value *value
}

func (Loan) command() {}

// Watch says whether the values of an output are to be lent.
func (s *Scheduler) Watch(output topology.Feed, watched bool) {
	s.devices[output.Device].outputs[output.Output].watched = watched
}

func (s *Scheduler) lend(t *task, output int, v *value) {
	if s.halted || v.bytes > s.roomOfTheYounger() {
		return
	}
	s.loans++
	v.holders++
	s.chargeRound(&s.keeping, v.bytes, 0)
	s.commands = append(s.commands, Loan{
		topology.Feed{Device: t.device.index, Output: output}, t.round.number, t.round.verdict.Identity, v.Value, v.offsets, v,
	})
}

// Return ends a loan.
func (s *Scheduler) Return(loan Loan) {
	s.loans--
	s.chargeRound(&s.keeping, -loan.value.bytes, 0)
	s.release(loan.value, false)
	s.advance()
}
