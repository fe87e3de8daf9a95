package supervisor

import (
	"errors"
	"fmt"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/proc"
)

const (
	// expendableGrace is how long a transition waits for expendable devices after the critical ones.
	expendableGrace = 2 * time.Second

	firstRestartDelay   = 200 * time.Millisecond
	longestRestartDelay = time.Minute
)

// dropExpendable kills an expendable process, with a warning if there is a message.
func (s *supervisor) dropExpendable(p *process, message string) {
	if p.dropped {
		return
	}
	p.dropped, p.since = true, time.Time{}
	if s.byPID[p.pid] == p {
		proc.Kill(p.pid)
	}
	s.scheduler.Down(p.slot.worker)
	if message != "" {
		s.warn(p.slot, message+"; it is expendable, so the rest go on")
	}
}

func (s *supervisor) onExpendableGone(p *process) {
	if s.scheduler == nil {
		return
	}
	s.scheduler.Down(p.slot.worker)
	s.scheduler.Reaped(p.slot.worker)
	if s.state == Ready || s.state == Running || s.state == InitializingDevice || s.state == InitializingTask {
		if time.Since(p.spawned) > longestRestartDelay {
			p.slot.backOff.Reset()
		}
		p.slot.restartAt = time.Now().Add(p.slot.backOff.NextBackOff())
	}
}

func (s *supervisor) restartExpendables(now time.Time) {
	if s.state != Ready && s.state != Running || s.run != nil && s.scheduler.Stopping() {
		return
	}
	for _, slot := range s.slots {
		if slot.process == nil && !slot.restartAt.IsZero() && now.After(slot.restartAt) {
			slot.restartAt = time.Time{}
			slot.restarts++
			s.spawn(slot)
		}
	}
}

// finishExpendables lets expendable devices catch up for a moment and then finish, each within its hold.
func (s *supervisor) finishExpendables() error {
	err := s.await(s.scheduler.Finished, expendableGrace)
	if errors.Is(err, errTimeout) {
		s.scheduler.DropSamples()
		for _, p := range s.byPID {
			if activity := s.scheduler.Activity(p.slot.worker); activity.Busy && activity.Occasion != port.OnFinish &&
				time.Since(p.since) >= expendableGrace && !p.slot.wrapped() {
				s.blame(p, fmt.Sprintf("did not answer within %s at the end of the run", expendableGrace))
			}
		}
		err = s.await(s.scheduler.Finished, 0)
	}
	for _, p := range s.byPID {
		if p.ordered == starting { // it must not wake up in this run
			s.dropExpendable(p, "")
		} else if p.slot.device.Expendable {
			s.scheduler.Down(p.slot.worker)
		}
	}
	for _, slot := range s.slots {
		if slot.device.Expendable && slot.process == nil && slot.epoch == s.epoch { // it died, and no successor has tidied up
			if err := s.Recover(slot.device, &s.run.Run); err != nil {
				s.warn(slot, fmt.Sprintf("recovering the files of %s: %v", slot.name, err))
			}
		}
	}
	return err
}
