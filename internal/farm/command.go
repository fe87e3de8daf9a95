package farm

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/suggest"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// Command changes a record, or refuses to. It is as pure as [Record.Step].
type Command func(r *Record, timeout time.Duration, now time.Time) error

// Refusal is the error of a command that does not fit the farm's state, and has changed nothing.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Send stores a command, and does not wait for the nodes.
func (f *Farm) Send(ctx context.Context, timeout time.Duration, command Command) (*Record, error) {
	name := rand.Text()
	return nodes.Retry(ctx, timeout, func(ctx context.Context) (*Record, error) {
		record, err := nodes.Update(ctx, f.Register, f.recordKey(), func(r *Record) error {
			if r.LastCommand == name { // only its answer was lost
				return nil
			}
			r.Name = f.Name
			err := command(r, timeout, time.Now())
			r.LastCommand, r.Commands = name, r.Commands+1
			return err
		})
		return &record, err
	})
}

// Do sends a command and waits for its outcome. The view may come with an error. When the context
// ends, the command goes on.
func (f *Farm) Do(ctx context.Context, timeout time.Duration, command Command) (*View, error) {
	sent, err := f.Send(ctx, timeout, command)
	if err != nil {
		return nil, err
	}
	return f.Outcome(ctx, sent)
}

// Outcome waits until the farm has reached the goal of a record that [Farm.Send] returned, or has failed to.
func (f *Farm) Outcome(ctx context.Context, sent *Record) (*View, error) {
	view, err := f.Await(ctx, func(view *View) bool { return view.Commands >= sent.Commands && view.arrived() })
	switch {
	case err != nil:
		return view, fmt.Errorf("farm %s is not yet %s: %w", f.Name, sent.Goal, err)
	case view.Error != "":
		return view, errors.New(view.Error)
	case view.Goal != sent.Goal:
		return view, fmt.Errorf("another command has made farm %s %s", f.Name, view.Goal)
	}
	return view, nil
}

// Blueprint is what a farm comes up from.
type Blueprint struct {
	File               *topology.Farm
	Version, Digest    string
	Partition, Session string
	// Memory, unless 0, is for the nodes of groups that give none.
	Memory int64
	// Launch starts the agents, unless they are there by other means.
	Launch func(context.Context, *Farm, *Record) error
}

// The causes of refusals that callers tell apart.
var (
	ErrUp    = errors.New("already up")
	ErrNotUp = errors.New("not up")
)

// BringUp makes a new farm, whose nodes go to IDLE or READY.
func BringUp(from Blueprint, goal State) Command {
	id := strings.ToLower(rand.Text()[:6])
	return func(r *Record, timeout time.Duration, now time.Time) error {
		if r.Up() {
			return refuse("farm %s is %w", r.Name, ErrUp)
		}
		*r = Record{
			Name: r.Name, ID: id, Version: from.Version, Digest: from.Digest, Partition: from.Partition, Session: from.Session,
			Commands: r.Commands, PastRuns: r.PastRuns, Members: map[string]Member{},
		}
		for _, g := range from.File.Groups {
			r.Groups = append(r.Groups, Group{Name: g.Name, Count: g.Count, Minimum: g.Minimum, Join: g.Join, Memory: cmp.Or(g.Memory, from.Memory)})
		}
		r.aim(goal, timeout, now)
		return nil
	}
}

// CheckUp refuses a farm that is down or going down.
func (r *Record) CheckUp() error {
	if r.ID == "" || r.Goal == Down {
		return refuse("farm %s is %w", r.Name, ErrNotUp)
	}
	return nil
}

func (r *Record) checkBetweenRuns(verb string) error {
	switch err := r.CheckUp(); {
	case err != nil:
		return err
	case r.Goal == Running:
		return refuse("cannot %s while run %d is RUNNING: stop it first", verb, r.NextRun)
	case r.runIsOn():
		return refuse("cannot %s while run %d is still stopping", verb, r.Run.Number)
	}
	return nil
}

// retry forgets an error, and gives failed nodes another chance.
func (r *Record) retry(goal State, timeout time.Duration, now time.Time) {
	r.Error, r.Losses = "", nil
	r.aim(goal, timeout, now)
}

// Configure starts the nodes' workflows.
func Configure(r *Record, timeout time.Duration, now time.Time) error {
	err := r.checkBetweenRuns("configure")
	if err == nil {
		r.retry(Ready, timeout, now)
	}
	return err
}

// Reset ends the nodes' workflows.
func Reset(r *Record, timeout time.Duration, now time.Time) error {
	err := r.checkBetweenRuns("reset")
	if err == nil {
		r.retry(Idle, timeout, now)
	}
	return err
}

// Start begins a run, by default with the next number. Properties, unless nil, replace those set before.
func Start(number uint32, properties map[string]string) Command {
	return func(r *Record, timeout time.Duration, now time.Time) error {
		if err := r.checkBetweenRuns("start"); err != nil {
			return err
		}
		if r.NextRun = number; number == 0 {
			r.NextRun = slices.Max(append([]uint32{0}, r.PastRuns...)) + 1
		}
		if slices.Contains(r.PastRuns, r.NextRun) || r.NextRun == 0 {
			return refuse("farm %s has had a run %d: give another number, so that the two do not mix", r.Name, r.NextRun)
		}
		r.retry(Running, timeout, now)
		if properties == nil {
			return nil
		}
		r.Properties = nil
		return SetProperties(properties)(r, timeout, now)
	}
}

// SetProperties adds to the properties that runs start with.
func SetProperties(properties map[string]string) Command {
	return func(r *Record, _ time.Duration, _ time.Time) error {
		if r.Properties == nil {
			r.Properties = map[string]string{}
		}
		maps.Copy(r.Properties, properties)
		if err := control.CheckProperties(r.Properties); err != nil {
			return Refusal{err}
		}
		if encoded, _ := json.Marshal(r.Properties); len(encoded) > maxPropertyJSON { // strings always encode
			return refuse("the properties have %d bytes as JSON; the limit is %d", len(encoded), maxPropertyJSON)
		}
		return r.CheckUp()
	}
}

// Stop drains the run, if there is one, group by group.
func Stop(r *Record, timeout time.Duration, now time.Time) error {
	switch {
	case r.Goal == Running:
		r.aim(Ready, timeout, now)
	case r.runIsOn():
		r.aim(r.Goal, timeout, now)
	}
	return r.CheckUp()
}

// TakeDown stops the run, if there is one, and ends the farm.
func TakeDown(r *Record, timeout time.Duration, now time.Time) error {
	if !r.Up() {
		return r.CheckUp()
	}
	r.aim(Down, timeout, now)
	return nil
}

// resize gives groups new memory, and has their nodes take it.
func resize(memory map[string]int64) Command {
	return func(r *Record, timeout time.Duration, now time.Time) error {
		if err := r.checkBetweenRuns("resize"); err != nil {
			return err
		}
		for i, group := range r.Groups {
			if size, named := memory[group.Name]; named {
				r.Groups[i].Memory = size
			}
		}
		r.aim(r.Goal, timeout, now)
		return nil
	}
}

// Resize changes the memory of the named groups' nodes, or of all. If one node cannot take it, none keeps it.
func (f *Farm) Resize(ctx context.Context, timeout time.Duration, groups []string, memory int64) (*View, error) {
	before, after := map[string]int64{}, map[string]int64{}
	view, err := f.Do(ctx, timeout, func(r *Record, timeout time.Duration, now time.Time) error {
		var known []string
		for _, group := range r.Groups {
			if known = append(known, group.Name); len(groups) == 0 || slices.Contains(groups, group.Name) {
				before[group.Name], after[group.Name] = group.Memory, memory
			}
		}
		for _, name := range groups {
			if r.Up() && !slices.Contains(known, name) {
				return refuse("farm %s has no group %.80q%s", r.Name, name, suggest.Hint(name, known))
			}
		}
		return resize(after)(r, timeout, now)
	})
	if view == nil || !view.arrived() {
		return view, err
	}
	for _, name := range slices.Sorted(maps.Keys(view.Members)) {
		if warning := view.Nodes[name].Warning; warning != "" {
			view, err = f.Do(ctx, timeout, resize(before))
			return view, errors.Join(fmt.Errorf("the memory stays as it was, because of node %s: %s", name, warning), err)
		}
	}
	return view, err
}

// AwaitEndOfInput returns when the first group's input has ended and is processed, or the run is over.
func (f *Farm) AwaitEndOfInput(ctx context.Context) error {
	_, err := f.Await(ctx, func(view *View) bool { return view.Goal != Running || view.Status().Drained })
	return err
}
