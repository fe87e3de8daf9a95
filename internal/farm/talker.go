package farm

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/internal/nodes"
)

// talker is the half of an agent that talks to JetStream. While that does not answer, the work goes on as last ordered.
type talker struct {
	*Agent
	// newest is the last revision of the record that was heard of.
	newest atomic.Uint64
	nudged chan struct{}
	// revision and written are those of the record in hand, which was last checked then.
	revision         uint64
	written, checked time.Time
	// marked is when the mark in hand was written.
	marked time.Time
}

func (t *talker) nudge(message *nats.Msg) {
	if revision, err := strconv.ParseUint(string(message.Data), 10, 64); err == nil && t.newest.Swap(revision) != revision {
		signal(t.nudged)
	}
}

func (t *talker) run(ctx context.Context, worked <-chan struct{}) error {
	beats := time.NewTicker(nodes.Heartbeat)
	defer beats.Stop()
	for troubled := false; ; {
		var err error
		select {
		case <-worked:
			t.note(func(r *Report) { r.Left, r.Busy, r.Available, r.Activity = true, false, false, "has exited" })
			return t.speak(ctx)
		case <-t.spoke:
			err = t.speak(ctx)
		case <-t.nudged:
			err = t.listen(ctx)
		case <-beats.C:
			if err = t.speak(ctx); err == nil {
				err = t.listen(ctx)
			}
		}
		if err != nil && !troubled {
			t.Log.Warn(fmt.Sprintf("node %s goes on as last ordered: %v", t.Name, err))
		}
		troubled = err != nil
	}
}

func (t *talker) speak(ctx context.Context) error {
	t.mutex.Lock()
	report := t.report
	t.mutex.Unlock()
	return t.Farm.Register.Put(ctx, nodes.PresenceKey+t.Name, report)
}

// listen reads the node's mark, and the record if that may have changed. A copy may be older than one read before.
func (t *talker) listen(ctx context.Context) error {
	mark, entry, err := nodes.Get[nodes.Mark](ctx, t.Farm.Register, nodes.MarkKey+t.Name)
	if err != nil {
		return err
	}
	if entry != nil && entry.Created().After(t.marked) {
		t.marked = entry.Created()
		t.hear(func(n *news) { n.mark = mark })
	}
	if t.newest.Load() <= t.revision && time.Since(t.checked) < nodes.Silence {
		return nil
	}
	record, entry, err := nodes.Get[Record](ctx, t.Farm.Register, t.Farm.recordKey())
	if err != nil {
		return err
	}
	if t.checked = time.Now(); entry == nil || entry.Revision() <= t.revision && !entry.Created().After(t.written) {
		return nil
	}
	t.revision, t.written = entry.Revision(), entry.Created()
	if t.FarmID == "" && record.Up() {
		t.FarmID = record.ID
	}
	t.hear(func(n *news) {
		if n.Record = &record; t.UntilDown && t.FarmID != "" && (record.ID != t.FarmID || !record.Up()) && n.quitting == "" {
			n.quitting = "the farm is down"
		}
	})
	return nil
}
