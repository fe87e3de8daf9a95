package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/wire"
)

// holding is the inputs of a call that has been answered, which its worker still uses.
// Their round pays for them, and has no verdict yet.
type holding struct {
	worker *worker
	round  *round
	inputs []delivery
}

// Holdable returns what a worker may keep: the holders share half of the critical memory.
func (s *Scheduler) Holdable(workerID int) int64 {
	holds := func(w *worker) bool { return w.device.Holds && !w.device.Expendable }
	if !holds(s.workers[workerID]) {
		return 0
	}
	var holders int64
	for _, w := range s.workers {
		if holds(w) {
			holders++
		}
	}
	return max(1, s.budget()/2/holders)
}

// causesAbove returns the causes given by devices that this one's inputs stem from.
func causesAbove(d *device, v *Verdict) []string {
	if len(v.Causes) == 0 {
		return nil
	}
	above := map[string]bool{}
	for open := slices.Clone(d.producers); len(open) > 0; open = open[1:] {
		if !above[open[0].Name] {
			above[open[0].Name], open = true, append(open, open[0].producers...)
		}
	}
	return slices.DeleteFunc(slices.Clone(v.Causes), func(cause string) bool {
		name, _, _ := strings.Cut(cause, ":")
		return !above[name]
	})
}

// holdInputs takes the inputs out of the worker's task, so that answering does not let them go.
func (s *Scheduler) holdInputs(w *worker) {
	c := w.call
	s.holds[c.id], c.inputs = &holding{w, c.round, c.inputs}, nil
	w.holds++
	c.round.unsynced++
}

// Release ends a hold. An error means that the message is refused and nothing has changed.
func (s *Scheduler) Release(workerID int, release *wire.Release) error {
	h := s.holds[release.Call]
	if h == nil || h.worker.id != workerID {
		return fmt.Errorf("it releases the inputs of call %d, which it does not hold", release.Call)
	}
	delete(s.holds, release.Call)
	h.worker.holds--
	h.round.unsynced--
	for _, input := range h.inputs {
		s.letGo(input.value, h.worker.device)
	}
	r := h.round
	if r.number == 0 { // it may have been reported already
		r = &round{}
	}
	r.verdict.Withdrawn = cmp.Or(r.verdict.Withdrawn, release.Result.Withdrawn)
	if r.verdict.add(h.worker.device.Name, &release.Result); r.number == 0 {
		s.reportAside(r)
	}
	s.touch(h.worker.device)
	s.advance()
	return nil
}
