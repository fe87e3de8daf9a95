package supervisor

import (
	"fmt"
	"time"

	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// The watchdog warns after this part of its time, early enough for the stacks to be printed.
const warningPart = 5

const leastPriority = 19

// watch looks for processes that owe an answer and make no progress.
func (s *supervisor) watch(now time.Time) {
	for _, slot := range s.slots {
		p := slot.process
		if p == nil || p.since.IsZero() || slot.wrapped() {
			continue
		}
		silent := now.Sub(p.since)
		switch {
		case slot.device.Expendable && p.ordered == "":
			// Progress does not extend the hold, which bounds how long buffers are kept.
			if held := now.Sub(p.called); held > slot.device.Hold {
				slot.placement.Nice = leastPriority // it may have been spinning, and may again
				s.blame(p, fmt.Sprintf("did not answer within its hold of %s", slot.device.Hold))
			}
		case s.Watchdog == 0 || p.waitReason != "":
		case !p.warned && silent > s.Watchdog/warningPart:
			p.warned = true
			s.warn(slot, fmt.Sprintf("%s has made no progress for %s (%s)%s", slot.name, silent.Round(100*time.Millisecond), s.inHand(p), frozenHint(p)))
			for _, line := range s.whoWaits() {
				s.warn(slot, "  "+line)
			}
			if p.ordered != joining {
				s.send(p, &wire.Down{Stacks: true})
			}
		case silent > s.Watchdog:
			waits := s.whoWaits()
			if failure := s.blame(p, fmt.Sprintf("made no progress for %s%s", s.Watchdog, frozenHint(p))); failure != nil {
				failure.Details = waits
			}
		}
	}
}

// frozenHint explains why a process may be unable to print its stacks.
func frozenHint(p *process) string {
	info, _ := proc.Look(p.pid)
	return map[string]string{
		"T": "; its process is stopped by a signal",
		"t": "; its process is stopped by a debugger",
		"D": "; its process is waiting in the kernel",
	}[info.State]
}

// mostWaitLines keeps the explanation readable on a node of hundreds of devices.
const mostWaitLines = 30

// whoWaits says what the devices do, those with work in hand first.
func (s *supervisor) whoWaits() []string {
	var busy, idle []string
	for _, slot := range s.slots {
		if line := slot.name + " " + s.activityOf(slot); s.scheduler.Activity(slot.worker).Busy {
			busy = append(busy, line)
		} else {
			idle = append(idle, line)
		}
	}
	busy = append(busy, idle...)
	return busy[:min(len(busy), mostWaitLines)]
}
