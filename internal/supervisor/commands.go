package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/suggest"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/wire"
)

type reply = control.Reply[Status]

// transition is a command that changes the workflow's state.
type transition struct {
	*control.Request
	answer chan<- reply
}

func (s *supervisor) answer(t transition, err error) {
	outcome := reply{Status: s.status()}
	outcome.Status.Task, s.task = s.task, nil
	if err != nil {
		outcome.Error = err.Error()
	}
	t.answer <- outcome
}

// take answers a command at once if it can be, and queues it otherwise.
func (s *supervisor) take(t transition) {
	if t.Verb == "terminate" || t.Verb == "stop" && !s.Controlled {
		s.limitStepUnderWay(cmp.Or(t.Timeout, s.StopTimeout))
	}
	switch {
	case t.Verb == "profile":
		if err := s.profile(t); err != nil {
			s.answer(t, err)
		}
	case t.Verb == "severity":
		s.answer(t, s.setSeverity(t.Device, t.Severity))
	case !s.Controlled && (t.Verb == "stop" || t.Verb == "terminate"):
		s.terminating, s.StopTimeout = true, cmp.Or(t.Timeout, s.StopTimeout)
		s.transitions = append(s.transitions, t)
	case !s.Controlled:
		s.answer(t, fmt.Errorf("%s needs a workflow that was run with --controlled", t.Verb))
	default:
		s.transitions = append(s.transitions, t)
	}
}

// limitStepUnderWay bounds the set-up, start or stop for which a request to end the workflow has to wait.
func (s *supervisor) limitStepUnderWay(timeout time.Duration) {
	owesStep := func(slot *slot) bool {
		return slot.process != nil && slot.process.ordered != "" && !slot.device.Expendable
	}
	switch r := s.run; {
	case timeout <= 0:
	case r != nil && r.stopping:
		s.after(timeout, func() {
			if s.run == r && !s.scheduler.Drained() {
				s.failForLateness(timeout)
			}
		})
	case slices.ContainsFunc(s.slots, owesStep):
		s.after(timeout, func() {
			if at := slices.IndexFunc(s.slots, owesStep); at >= 0 {
				s.blame(s.slots[at].process, fmt.Sprintf("held up the workflow's end for %s", timeout))
			}
		})
	}
}

// obey carries out commands until one says to terminate, which is answered once all is over.
func (s *supervisor) obey() {
	s.inform(fmt.Sprintf("%s: waiting for commands in session %s", s.state, s.Session))
	for s.await(func() bool { return len(s.transitions) > 0 || s.terminating }, 0) == nil {
		if s.terminating || s.transitions[0].Verb == "terminate" {
			s.terminating = true
			if timeout := s.StopTimeout; s.state == Running {
				if len(s.transitions) > 0 {
					timeout = cmp.Or(s.transitions[0].Timeout, timeout)
				}
				_ = s.stop(timeout) // a failure is in the report
			}
			return
		}
		err := s.transit(s.transitions[0].Request)
		if s.report.Failure != nil {
			return
		}
		s.answer(s.transitions[0], err)
		s.transitions = s.transitions[1:]
	}
}

// transit carries out one command. One that asks for the present state is no error, but for start.
func (s *supervisor) transit(request *control.Request) error {
	if s.state == Running && request.Verb != "stop" {
		return fmt.Errorf("cannot %s while run %d is RUNNING: stop it first", request.Verb, s.run.Number)
	}
	switch request.Verb {
	case "configure", "start":
		if s.state == Idle {
			if err := s.configure(); err != nil {
				return err
			}
		}
		if request.Verb == "start" {
			s.lastRun = cmp.Or(request.Run, s.lastRun+1)
			return s.start(s.lastRun, request.Properties)
		}
	case "stop":
		if s.state == Running {
			return s.stop(cmp.Or(request.Timeout, s.StopTimeout))
		}
	case "process":
		return s.runTask(request)
	case "reset":
		s.state = ResettingTask
		if s.dismiss(); s.report.Failure == nil {
			s.state = Idle
		}
	case "resize":
		return s.resize(request.Memory)
	default:
		return fmt.Errorf("there is no command %.40q", request.Verb)
	}
	return nil
}

// answerLastTransitions answers the commands that were under way when the workflow ended.
func (s *supervisor) answerLastTransitions() {
	for _, t := range s.transitions {
		switch {
		case s.report.Failure != nil:
			s.answer(t, errors.New(s.report.Failure.Describe()))
		case t.Verb == "terminate" || t.Verb == "stop":
			s.answer(t, nil)
		default:
			s.answer(t, errEnded)
		}
	}
}

func (s *supervisor) resize(memory int64) error {
	if memory < s.Reserve {
		return errors.New("the pool cannot be smaller than --reserve")
	}
	if err := s.size.SetMemory(memory); err != nil {
		return err
	}
	if s.scheduler != nil {
		s.scheduler.Resize(memory)
		s.carryOut()
	}
	return nil
}

// setSeverity changes what one device logs, or without a name, all.
func (s *supervisor) setSeverity(name, severity string) error {
	var level slog.Level
	if level.UnmarshalText([]byte(severity)) != nil {
		return fmt.Errorf("severity %.40q is none of debug, info, warn, error", severity)
	}
	if name != "" && !slices.ContainsFunc(s.Plan.Devices, func(d topology.Device) bool { return d.Name == name }) {
		var names []string
		for _, device := range s.Plan.Devices {
			names = append(names, device.Name)
		}
		return fmt.Errorf("there is no device %.80q%s", name, suggest.Hint(name, names))
	}
	for _, slot := range s.slots {
		if name == "" || slot.device.Name == name {
			slot.device.Severity = level
			if p := slot.process; p != nil && p.ordered != joining {
				s.send(p, &wire.Down{Severity: &level})
			}
		}
	}
	return nil
}

var notInNames = regexp.MustCompile(`[^\w.-]`)

// nodeName tells this workflow's files from those of other machines and sessions.
func (s *supervisor) nodeName() string {
	name, _ := os.Hostname() // a nameless machine still has its session
	if s.Session != control.DefaultSession || name == "" {
		name += "_" + s.Session
	}
	return notInNames.ReplaceAllString(name, "_")
}
