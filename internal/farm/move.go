package farm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/internal/nodes"
)

// OfNode returns the farm that a node's agent serves, or nil if it has no agent that is there.
func OfNode(ctx context.Context, conn *nats.Conn, register *nodes.Register, name string) (*Farm, error) {
	node, err := register.Node(ctx, name)
	if err != nil || !node.Here() || !node.Presence.Movable {
		return nil, err
	}
	report, _, err := nodes.Get[Report](ctx, register, nodes.PresenceKey+name)
	return &Farm{Name: report.Farm, Conn: conn, Register: register}, err
}

var errNothingToDo = errors.New("nothing to do")

// setLeaving sets a member aside for a move, if its group can spare it, or takes that back.
func setLeaving(name string, leaving bool) Command {
	return func(r *Record, _ time.Duration, _ time.Time) error {
		m, member := r.Members[name]
		if !member || r.Goal == Down {
			return errNothingToDo
		}
		staying, group := 0, r.Groups[m.Group]
		for other, o := range r.Members {
			if other != name && o.Group == m.Group && !o.Leaving && (!r.runIsOn() || r.takesPart(o)) {
				staying++
			}
		}
		if leaving && staying < group.Minimum && r.Error == "" {
			return refuse("node %s stays: without it, group %s of farm %s would have %d of %d nodes, and it needs %d",
				name, group.Name, r.Name, staying, group.Count, group.Minimum)
		}
		m.Leaving = leaving
		r.Members[name] = m
		return nil
	}
}

// Move gives a node of this farm another role, and waits until it has drained and taken that up.
// It returns what the node then does.
func (f *Farm) Move(ctx context.Context, name string, role nodes.Role) (activity string, err error) {
	view, err := f.Look(ctx)
	if err != nil {
		return "", err
	}
	if role == nodes.Online && view.Up() {
		if err := new(nodes.Mark).Refusal(name, view.Nodes[name].Version, view.Version); err != nil {
			return "", Refusal{err}
		}
	}
	if _, err := f.Send(ctx, DefaultTimeout, setLeaving(name, role == nodes.Async)); err != nil && !errors.Is(err, errNothingToDo) {
		return "", err
	}
	if err := f.Register.Move(ctx, name, role); err != nil {
		return "", err
	}
	return f.AwaitNode(ctx, name, func(mark nodes.Mark) bool { return mark.Role == role })
}

// AwaitNode waits until a node follows a mark of that kind, and returns what it then does.
func (f *Farm) AwaitNode(ctx context.Context, name string, marked func(nodes.Mark) bool) (activity string, err error) {
	view, err := f.Await(ctx, func(view *View) bool {
		node := view.Nodes[name]
		return node.Absent || node.Left || marked(node.Mark) && view.follows(name)
	})
	if err != nil {
		return "", fmt.Errorf("node %s has its new mark, and is still on its way: %w", name, err)
	}
	if node := view.Nodes[name]; node.Absent || node.Left {
		return "", fmt.Errorf("node %s has its new mark, but its agent has gone", name)
	}
	return view.Activity(name), nil
}

// follows reports whether a node has done all that its mark asks for.
func (v *View) follows(name string) bool {
	node := v.Nodes[name]
	m, member := v.Members[name]
	switch {
	case node.Mark.Bad != "":
		return !node.Busy && !member
	case node.Mark.Role == nodes.Async:
		return node.Role == nodes.Async && !member && node.Busy
	case member:
		return v.obeys(name, v.Nodes) && (v.takesPart(m) || v.State() != Running || !v.Groups[m.Group].Join)
	}
	// It has just been stepped, so a node that is available has no place to go to.
	return node.Available && (!v.Up() || node.FarmID == v.ID)
}
