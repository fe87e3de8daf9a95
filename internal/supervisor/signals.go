package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

// signals counts the requests to terminate. A batch system sends each to every process, so those
// that come by way of the parent and those that come directly may be the same.
type signals struct{ forwarded, direct int }

// echoTime is the time within which the parent takes two signals for one. timeout(1) sends its signal
// to the command and then to its group, and many launchers pass on a Ctrl-C that the terminal sends too.
const echoTime = 25 * time.Millisecond

func (s *supervisor) watchSignals() {
	direct := make(chan os.Signal, 2)
	signal.Notify(direct, unix.SIGINT, unix.SIGTERM)
	go func() {
		for range direct {
			s.Interrupted()
			s.post(func() { s.onSignal(&s.signals.direct) })
		}
	}()
	go func() {
		for one := make([]byte, 1); ; {
			_, err := s.Parent.Read(one)
			if s.Interrupted(); err != nil {
				s.post(func() { s.fail(&Failure{Message: "the workflow's parent process was killed"}) })
				return
			}
			s.post(func() { s.onSignal(&s.signals.forwarded) })
		}
	}()
}

// onSignal drains at the first signal, and aborts at the second.
func (s *supervisor) onSignal(count *int) {
	*count++
	switch {
	case *count > 1:
		s.fail(&Failure{Message: "aborted by a second signal"})
	case s.terminating:
	case s.state == InitializingDevice || s.state == InitializingTask:
		s.fail(&Failure{Message: "interrupted while the devices were being set up"})
	default:
		if s.terminating = true; s.state != Running {
			s.limitStepUnderWay(s.StopTimeout)
		}
		s.after(echoTime, func() { s.inform("stopping: the admitted timeframes are finished first; signal again to abort") })
	}
}

// signalSpread is the time within which a signal to the whole job reaches all its processes.
const signalSpread = 300 * time.Millisecond

// onDeviceSignal takes a signal that reached only one device for that device's end.
func (s *supervisor) onDeviceSignal(p *process, name string) {
	s.after(signalSpread, func() {
		if s.signals == (signals{}) && s.byPID[p.pid] == p {
			if failure := s.blame(p, fmt.Sprintf("was terminated by %s", name)); failure != nil {
				failure.Signal = name
			}
		}
	})
}

// tellParent gives the parent the report to write should the supervisor die.
func (s *supervisor) tellParent(now time.Time) {
	timeframes := s.timeframes()
	if timeframes == s.snapshot || now.Sub(s.lastSnapshot) < time.Second {
		return
	}
	s.lastSnapshot = now
	snapshot := Snapshot{Workflow: s.report.Workflow, Runs: s.report.Runs, Timeframes: timeframes, Totals: s.report.Totals}
	// A parent that is stopped must not stop the workflow, and one that is dead is noticed by reading.
	if s.Parent.SetWriteDeadline(time.Now().Add(time.Millisecond)) == nil && json.NewEncoder(s.Parent).Encode(snapshot) == nil {
		s.snapshot = timeframes
	}
}
