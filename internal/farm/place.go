package farm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// place is one admission of an agent to its farm.
type place struct {
	*Agent
	local        *Local
	farmID, name string
	member       Member

	workflow *child.Workflow
	// look is the workflow as last seen. memory is what it was last given, which is 0 for the default.
	look   Workflow
	memory int64
	// before is the workflow's account over all runs before the last.
	before Counts
	done   Order
}

const (
	lookPeriod = 250 * time.Millisecond
	// droppedGrace is the time in which a node that the farm has given up may still drain.
	droppedGrace = 5 * time.Second
)

// fill carries out a member's orders until it gives up its place, or loses it.
func (a *Agent) fill(local *Local, farmID string, member Member) {
	p := &place{
		Agent: a, local: local, farmID: farmID, member: member, name: topology.PlaceName(a.Group, member.Index),
		look: Workflow{State: Idle}, done: Order{Admission: member.Admission},
	}
	a.note(func(r *Report) {
		r.Busy, r.Available, r.Role, r.Done, r.End, r.Warning, r.Workflow = true, false, nodes.Online, p.done, nil, "", p.look
	})
	held, cancel := a.until(context.Background(), func(n news) bool { _, held := p.order(n); return !held })
	defer cancel()
	err := p.obey(held)
	if err != nil && !errors.As(err, new(child.Ended)) && held.Err() == nil {
		a.Log.Warn(fmt.Sprintf("node %s: %v", a.Name, err))
	}
	// Leaving takes as long as the workflow's own drain may, unless the farm no longer waits for it.
	leaving, abandon := context.WithCancel(context.Background())
	defer abandon()
	defer context.AfterFunc(held, func() { time.AfterFunc(droppedGrace, abandon) })()
	if errors.Is(err, errMute) || errors.Is(err, errLate) {
		abandon()
	}
	if p.workflow != nil {
		p.say("is draining")
	}
	if last := p.dismiss(leaving); err == nil {
		err = last
	}
	n, _ := a.latest()
	end := &End{Cause: n.offline(), Orderly: true}
	if ended, exited := errors.AsType[child.Ended](err); exited && ended.Report.Failure != nil {
		end = &End{Cause: ended.Report.Failure.Message}
	} else if err != nil && (!exited || n.quitting == "") { // a batch system signals workflow and agent alike
		end = &End{Cause: err.Error()}
	}
	a.note(func(r *Report) { r.End, r.Workflow, r.Activity = end, p.look, "has left "+p.name })
}

// order returns what the record asks of this admission, if that still holds.
func (p *place) order(n news) (order Order, held bool) {
	m := n.Members[p.Name]
	if n.ID != p.farmID || m.Admission != p.member.Admission {
		return order, false
	}
	return n.Order(m), true
}

// After these errors a workflow is killed, not drained.
var (
	errMute = fmt.Errorf("its workflow has not answered for %s", muteTime)
	errLate = errors.New("its workflow did not stop in time")
)

const muteTime = time.Minute

// obey returns nil when the node is to leave, and else what went wrong.
func (p *place) obey(held context.Context) error {
	for {
		n, more := p.latest()
		order, holds := p.order(n)
		if !holds || n.offline() != "" {
			return nil
		}
		if order != p.done {
			if err := p.carryOut(held, n, order); errors.Is(err, errOvertaken) {
				continue
			} else if err != nil {
				return err
			}
			p.done = order
		} else if p.workflow != nil {
			ctx, cancel := context.WithTimeoutCause(held, muteTime, errMute)
			err := p.ask(ctx, control.Request{Verb: "status"})
			if cancel(); err != nil {
				return err
			}
		}
		p.say(map[State]string{Idle: "is idle", Ready: "is ready", Running: fmt.Sprintf("is in run %d", n.Run.Number)}[order.State])
		select {
		case <-more:
		case <-time.After(lookPeriod):
		}
	}
}

func (p *place) say(activity string) {
	p.note(func(r *Report) { r.Activity, r.Done, r.Workflow = activity+" as "+p.name, p.done, p.look })
}

var errOvertaken = errors.New("the order has changed")

func (p *place) carryOut(held context.Context, n news, order Order) error {
	if p.look.State == Running && (order.State != Running || order.Epoch != p.look.Epoch) {
		if err := p.stop(held, n.Run); err != nil {
			return err
		}
	}
	if order.State == Idle || order.Memory == 0 && p.memory != 0 {
		if err := p.dismiss(held); err != nil || order.State == Idle {
			return err
		}
	}
	if p.workflow == nil {
		if err := p.configure(held, order.Memory); err != nil {
			return err
		}
	}
	if err := p.resize(held, order.Memory); err != nil || order.State != Running || p.look.State == Running {
		return err
	}
	p.say("is starting")
	p.before, p.look.Epoch, p.look.Counts = p.before.Plus(1, p.look.Counts), order.Epoch, Counts{}
	return p.ask(held, control.Request{Verb: "start", Run: n.Run.Number, Properties: n.Properties})
}

// stop drains the run within its grace, which a later command may cut short.
func (p *place) stop(held context.Context, run Run) error {
	p.say("is stopping")
	ctx, giveUp := context.WithCancelCause(held)
	defer giveUp(nil)
	hurried, cancel := p.until(ctx, func(n news) bool { return n.Run.Stopped == run.Stopped && n.Run.Grace < run.Grace })
	defer cancel()
	defer context.AfterFunc(hurried, func() {
		n, _ := p.latest()
		time.AfterFunc(n.Run.Grace, func() { giveUp(errLate) })
	})()
	return p.ask(ctx, control.Request{Verb: "stop", Timeout: run.Grace})
}

func (p *place) configure(held context.Context, memory int64) error {
	p.say("is setting up")
	args, err := p.local.RunArgs(p.member.Index)
	if err != nil {
		return err
	}
	if memory != 0 {
		args = append([]string{fmt.Sprint("--memory=", memory)}, args...)
	}
	wanted, cancel := p.until(held, func(n news) bool { order, _ := p.order(n); return order.State == Idle || n.offline() != "" })
	defer cancel()
	// The session is in the names of the node's files, which a later admission to the same run must not take.
	session := fmt.Sprintf("%s.%s%d", p.name, p.farmID, p.member.Admission)
	p.workflow, err = child.Start(wanted, child.Config{Program: p.Program, Args: args, Session: session, Dir: p.local.Dir, Output: p.Output})
	if err != nil && wanted.Err() != nil {
		return errOvertaken
	} else if err != nil {
		return err
	}
	p.memory, p.before, p.look = memory, Counts{}, Workflow{Session: session}
	return p.ask(held, control.Request{Verb: "status"})
}

// resize leaves the pool as it is if the node cannot have that much.
func (p *place) resize(held context.Context, memory int64) error {
	var warning string
	if memory != p.memory {
		switch err := p.ask(held, control.Request{Verb: "resize", Memory: memory}); {
		case err == nil:
			p.memory = memory
		case errors.As(err, new(child.Ended)) || held.Err() != nil:
			return err
		default:
			warning = err.Error()
		}
	}
	p.note(func(r *Report) { r.Warning = warning })
	return nil
}

// ask commands the workflow, and keeps what the answer shows.
func (p *place) ask(ctx context.Context, request control.Request) error {
	status, err := p.workflow.Ask(ctx, request)
	if status == nil {
		return err
	}
	look := &p.look
	look.State, look.MemoryBytes, look.PoolBytes, look.Drained, look.Bottleneck = status.State, status.MemoryBytes, status.PoolBytes, status.Drained, status.Bottleneck
	look.Counts = Counts{status.Timeframes, status.Faults, status.Totals}.Plus(-1, p.before)
	look.Devices = make([]Device, len(status.Processes))
	for i, process := range status.Processes {
		look.Devices[i] = Device{process.Name, process.State, process.Expendable}
	}
	return err
}

// dismiss ends the workflow, if there is one, and keeps its last counts.
func (p *place) dismiss(ctx context.Context) error {
	if p.workflow == nil {
		return nil
	}
	report := p.workflow.Terminate(ctx)
	counts := p.look.Counts
	if report.Runs > 0 {
		counts = Counts{report.Timeframes, report.Faults(), report.Totals}.Plus(-1, p.before)
	}
	p.workflow, p.memory, p.look = nil, 0, Workflow{State: Idle, Epoch: p.look.Epoch, Counts: counts}
	if report.Failure != nil {
		p.look.State = supervisor.Error
		return child.Ended{Report: report}
	}
	return nil
}
