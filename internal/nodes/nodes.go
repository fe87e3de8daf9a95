// Package nodes is the register of a site's nodes, in a JetStream bucket: what each is meant to do,
// whether it is marked bad, and what it last said of itself.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Role is the kind of work that a node does.
type Role string

// The roles.
const (
	Online Role = "online"
	Async  Role = "async"
)

// Mark is what has been decided about a node. It outlasts the node's processes.
type Mark struct {
	// Role is empty until the node is first moved.
	Role Role `json:"role,omitempty"`
	// Bad is the reason for which the node is to do no work.
	Bad      string    `json:"bad,omitempty"`
	BadSince time.Time `json:"bad_since,omitzero"`
}

// Presence is what a node says of itself, once in each [Heartbeat].
type Presence struct {
	// Instance tells two processes with one name apart.
	Instance string `json:"instance,omitempty"`
	Version  string `json:"version"`
	// Role is the work that it does or drains, if any.
	Role     Role   `json:"role,omitempty"`
	Activity string `json:"activity,omitempty"`
	// Movable says that it follows its mark's role.
	Movable bool `json:"movable,omitempty"`
	// Left says that it has exited in good order.
	Left bool `json:"left,omitempty"`
}

// A node speaks once in each Heartbeat, and counts as gone after Silence.
const (
	Heartbeat = time.Second
	Silence   = 15 * time.Second
)

// Node is one entry of the register.
type Node struct {
	Name     string    `json:"name"`
	Mark     Mark      `json:"mark"`
	Presence Presence  `json:"presence"`
	Seen     time.Time `json:"seen,omitzero"`
}

// Here reports whether the node has spoken lately, and has not left.
func (n *Node) Here() bool { return !n.Presence.Left && time.Since(n.Seen) < Silence }

// The first words of the register's keys. A node's name follows.
const (
	MarkKey     = "mark."
	PresenceKey = "presence."
)

var nameForm = regexp.MustCompile(`^[A-Za-z0-9][\w-]*(\.[\w-]+)*$`)

// CheckName refuses what cannot be the name of a node.
func CheckName(name string) error {
	if len(name) > 64 || !nameForm.MatchString(name) {
		return fmt.Errorf("%.80q is no name for a node: use up to 64 letters, digits, - and _, with single dots between them", name)
	}
	return nil
}

// Mark returns a node's mark, which is empty for one that has none.
func (r *Register) Mark(ctx context.Context, name string) (Mark, error) {
	mark, _, err := Get[Mark](ctx, r, MarkKey+name)
	return mark, err
}

func (r *Register) changeMark(ctx context.Context, name string, change func(*Mark)) error {
	if err := CheckName(name); err != nil {
		return err
	}
	_, err := patiently(ctx, func(ctx context.Context) (Mark, error) {
		return Update(ctx, r, MarkKey+name, func(mark *Mark) error { change(mark); return nil })
	})
	return err
}

// Move gives a node another role. A bad mark stays.
func (r *Register) Move(ctx context.Context, name string, role Role) error {
	return r.changeMark(ctx, name, func(mark *Mark) { mark.Role = role })
}

const maxReasonRunes = 1000

// MarkBad keeps a node from all work until [Register.MarkGood].
func (r *Register) MarkBad(ctx context.Context, name, reason string) error {
	if reason = strings.Join(strings.Fields(reason), " "); reason == "" {
		return errors.New("a bad mark needs a reason")
	}
	return r.changeMark(ctx, name, func(mark *Mark) {
		mark.Bad, mark.BadSince = fmt.Sprintf("%.*s", maxReasonRunes, reason), time.Now()
	})
}

// MarkGood lifts a bad mark.
func (r *Register) MarkGood(ctx context.Context, name string) error {
	return r.changeMark(ctx, name, func(mark *Mark) { mark.Bad, mark.BadSince = "", time.Time{} })
}

// Refusal returns why a node with this mark and version may not do work that needs the wanted version.
func (m *Mark) Refusal(name, version, wanted string) error {
	switch {
	case m.Bad != "":
		return fmt.Errorf("node %s is marked bad: %s", name, m.Bad)
	case version != wanted:
		return fmt.Errorf("node %s has version %s of the software, and the work needs %s", name, version, wanted)
	}
	return nil
}

// Announce records what a node says of itself.
func (r *Register) Announce(ctx context.Context, name string, presence Presence) error {
	if err := CheckName(name); err != nil {
		return err
	}
	return r.Put(ctx, PresenceKey+name, presence)
}

// Node returns one node's entry. It is empty but for the name if the node is unknown.
func (r *Register) Node(ctx context.Context, name string) (node Node, err error) {
	if err := CheckName(name); err != nil {
		return node, err
	}
	var entry jetstream.KeyValueEntry
	if node.Presence, entry, err = Get[Presence](ctx, r, PresenceKey+name); err != nil {
		return node, err
	} else if entry != nil {
		node.Seen = entry.Created()
	}
	node.Name = name
	node.Mark, err = r.Mark(ctx, name)
	return node, err
}

// List returns all nodes that have ever spoken or been marked, by name.
func (r *Register) List(ctx context.Context) ([]Node, error) {
	entries, err := r.Entries(ctx, MarkKey+">", PresenceKey+">")
	byName := map[string]Node{}
	for _, entry := range entries {
		_, name, _ := strings.Cut(entry.Key(), ".")
		node := byName[name]
		if node.Name = name; strings.HasPrefix(entry.Key(), MarkKey) {
			err = errors.Join(err, Decode(entry, &node.Mark))
		} else {
			node.Seen, err = entry.Created(), errors.Join(err, Decode(entry, &node.Presence))
		}
		byName[name] = node
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Node) int { return strings.Compare(a.Name, b.Name) }), err
}
