package supervisor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/suggest"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// Node lets any goroutine watch and command a workflow. Once that has ended, it shows how.
type Node struct {
	s *supervisor
	// Invite, if set in Attach, returns a new address of the console.
	Invite func() string
}

// ask has the supervisor's goroutine do some work, and reports whether it has.
func (s *supervisor) ask(work func()) bool {
	done := make(chan struct{})
	s.post(func() {
		work()
		close(done)
	})
	select {
	case <-done:
		return true
	case <-s.over:
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
}

// look reads the supervisor's state, which no longer changes once it takes no work.
func (n *Node) look(read func()) {
	if !n.s.ask(read) {
		read()
	}
}

// Status returns the status, with what each process uses.
func (n *Node) Status() (status *Status) {
	n.look(func() { status = n.s.status() })
	status.measure()
	return status
}

// Timeline returns the latest calls for timeframes.
func (n *Node) Timeline() (spans []Span) {
	n.look(func() { spans = n.s.recentSpans() })
	return spans
}

// Conditions returns the calibration object that was used last, by path.
func (n *Node) Conditions() (objects map[string]port.Object) {
	n.look(func() { objects = maps.Clone(n.s.lastUsed) })
	return objects
}

// Want has an output made even if no device consumes it. It is for Attach to call.
func (n *Node) Want(output topology.Feed) {
	for _, slot := range n.s.slots {
		if slot.deviceIndex == output.Device {
			slot.wanted[output.Output] = true
		}
	}
}

// Ended is closed when the workflow has ended.
func (n *Node) Ended() <-chan struct{} { return n.s.over }

// Command carries out a request. The context ends if its sender gives up.
func (n *Node) Command(ctx context.Context, request *control.Request) control.Reply[Status] {
	switch request.Verb {
	case "status":
		return reply{Status: n.Status()}
	case "tap":
		return n.tap(ctx, port.Descriptor(request.Descriptor))
	case "profile":
		if request.Kind == proc.CensusKind && request.Device == "" { // the supervisor's own
			return reply{Attachments: [][]byte{proc.TakeCensus().JSON()}}
		}
	case "console":
		if n.Invite == nil {
			return reply{Error: "this workflow has no console: run it with --listen"}
		}
		return reply{Attachments: [][]byte{[]byte(n.Invite())}}
	}
	answer := make(chan reply, 1)
	n.s.post(func() { n.s.take(transition{request, answer}) })
	select {
	case reply := <-answer:
		return reply
	case <-ctx.Done():
		return reply{Error: ctx.Err().Error()}
	case <-n.s.over:
		if len(answer) > 0 {
			return <-answer
		}
		return reply{Error: errEnded.Error()}
	}
}

// profile has a replica profile itself. The answer follows when it has.
func (s *supervisor) profile(t transition) error {
	at := slices.IndexFunc(s.slots, func(slot *slot) bool { return slot.name == t.Device || slot.device.Name == t.Device })
	if at < 0 {
		var names []string
		for _, slot := range s.slots {
			names = append(names, slot.name)
		}
		return fmt.Errorf("there is no device %.80q%s", t.Device, suggest.Hint(t.Device, names))
	}
	switch p := s.slots[at].process; {
	case p == nil || p.dropped || p.ordered == joining:
		return fmt.Errorf("%s is not up", t.Device)
	case p.profiler != nil:
		return fmt.Errorf("%s is being profiled already", t.Device)
	default:
		p.profiler = t.answer
		s.send(p, &wire.Down{Profile: &wire.ProfileOrder{Kind: t.Kind, Duration: min(t.Timeout, 10*time.Minute)}})
	}
	return nil
}

func (p *process) answerProfiler(profile *wire.Profile) {
	if p.profiler != nil {
		p.profiler <- reply{Error: profile.Error, Attachments: [][]byte{profile.Data}}
		p.profiler = nil
	}
}
