package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// pinning keeps punches away from pages that are registered with a GPU, which would go on using them.
// Each process that pins gives up a range before its punch. Later calls and grants may count on that
// range or on the memory that it frees, so they wait their turn.
type pinning struct {
	pinners []*pinner
	// heldBack has the steps that wait until no pinner owes an answer.
	heldBack []func()
}

type pinner struct {
	*process
	owed int
	// silent is how long it has owed an answer, counted in beats so that a suspended job is not blamed.
	silent time.Duration
}

func (p *pinning) pinnerOf(process *process) *pinner {
	if at := slices.IndexFunc(p.pinners, func(other *pinner) bool { return other.process == process }); at >= 0 {
		return p.pinners[at]
	}
	return nil
}

func (p *pinning) onUnpinned(process *process) error {
	pinner := p.pinnerOf(process)
	if pinner == nil || pinner.owed == 0 {
		return errors.New("it gives up memory unasked")
	}
	pinner.owed, pinner.silent = pinner.owed-1, 0
	p.catchUp()
	return nil
}

// onGone drops the steps that wait. A pinner is critical, so the pool and all processes end too.
func (p *pinning) onGone(process *process) {
	if p.pinnerOf(process) != nil {
		p.pinners = slices.DeleteFunc(p.pinners, func(other *pinner) bool { return other.process == process })
		p.heldBack = nil
	}
}

func (p *pinning) waits() bool {
	return slices.ContainsFunc(p.pinners, func(pinner *pinner) bool { return pinner.owed > 0 })
}

func (p *pinning) catchUp() {
	if !p.waits() {
		for _, step := range p.heldBack {
			step()
		}
		p.heldBack = nil
	}
}

// punch gives a range back to the system once no process has it pinned.
func (s *supervisor) punch(hole scheduler.Punch) {
	for _, p := range s.pinning.pinners {
		p.owed++
		s.send(p.process, &wire.Down{Unpin: &wire.Range{Offset: hole.Offset, Size: hole.Size}})
	}
	s.pinning.heldBack = append(s.pinning.heldBack, func() {
		if err := s.pool.Punch(hole.Offset, hole.Size); err != nil {
			s.fail(&Failure{Message: "freeing memory of the pool: " + err.Error()})
		}
	})
	s.pinning.catchUp()
}

// assign sends a call or a grant in its turn. A call that is sent ahead is not yet the process's work.
func (s *supervisor) assign(p *process, message *wire.Down, ahead bool) {
	switch {
	case p == nil:
	case s.pinning.waits():
		s.pinning.heldBack = append(s.pinning.heldBack, func() { s.assign(p, message, ahead) })
	case ahead:
		s.send(p, message)
	default:
		if p.setToWork(); message.Call != nil {
			p.called = p.since
		}
		s.send(p, message)
	}
}

func (s *supervisor) watchPinners() {
	for _, p := range s.pinning.pinners {
		if p.owed == 0 || s.Watchdog == 0 {
			continue
		}
		if p.silent += beatPeriod; p.silent > s.Watchdog {
			s.blame(p.process, fmt.Sprintf("has not given up pinned memory for %s%s", s.Watchdog, frozenHint(p.process)))
		}
	}
}
