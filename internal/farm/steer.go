package farm

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/driftline-dpl/driftline/internal/nodes"
)

// Farm is the way to one farm's record, whether or not the farm is up.
type Farm struct {
	Name     string
	Conn     *nats.Conn
	Register *nodes.Register
}

func (f *Farm) recordKey() string { return "farm." + f.Name }

// Observers write these keys all the time, so that they can tell silence from their own deafness.
func (f *Farm) controllerKey() string { return "controller." + f.Name }
func (f *Farm) commandKey() string    { return "command." + f.Name }

// newsSubject carries the record's revision, so that agents need not poll it.
func (f *Farm) newsSubject() string { return "driftline.farm." + f.Name }

func (f *Farm) patterns() []string {
	return []string{f.recordKey(), f.controllerKey(), f.commandKey(), nodes.PresenceKey + ">", nodes.MarkKey + ">"}
}

// View is a farm's record, and all that is known of the nodes.
type View struct {
	*Record
	Nodes Sightings
	// Controlled says that a controller has steered lately.
	Controlled bool
}

const (
	beatPeriod = 250 * time.Millisecond
	stepPeriod = 25 * time.Millisecond
)

// mirror follows the bucket.
type mirror struct {
	View
	farm *Farm
	// clock runs only while updates arrive. heard has its reading at each node's last report.
	clock      time.Duration
	lastUpdate time.Time
	heard      map[string]time.Duration
	revisions  map[string]uint64
	// told is the last revision of the record that agents were told of.
	told uint64
	// due says that there is reason for a step.
	due bool
}

func (f *Farm) newMirror() *mirror {
	return &mirror{View: View{Record: &Record{Name: f.Name}, Nodes: Sightings{}}, farm: f, heard: map[string]time.Duration{}, revisions: map[string]uint64{}}
}

// take enters an update. A fresh one has just been written, whatever the server's clock says.
func (m *mirror) take(entry jetstream.KeyValueEntry, fresh bool) error {
	key := entry.Key()
	if entry.Revision() <= m.revisions[key] {
		return nil
	}
	if m.revisions[key] = entry.Revision(); fresh {
		m.clock += min(time.Since(m.lastUpdate), 2*beatPeriod)
	}
	m.lastUpdate = time.Now()
	recent := fresh || time.Since(entry.Created()) < nodes.Silence
	_, name, _ := strings.Cut(key, ".")
	node := m.Nodes[name]
	before := node.Report
	m.due = m.due || !strings.HasPrefix(key, nodes.PresenceKey)
	switch {
	case key == m.farm.recordKey():
		m.Record = new(Record)
		return nodes.Decode(entry, m.Record)
	case key == m.farm.controllerKey():
		m.Controlled = recent && string(entry.Value()) == "true"
	case strings.HasPrefix(key, nodes.MarkKey):
		if node.Mark = (nodes.Mark{}); nodes.Decode(entry, &node.Mark) == nil {
			m.Nodes[name] = node
		}
	case strings.HasPrefix(key, nodes.PresenceKey): // a node that cannot be understood falls silent
		if node = (Sighting{Mark: node.Mark, Revision: entry.Revision(), Absent: !recent}); nodes.Decode(entry, &node.Report) == nil {
			m.Nodes[name], m.heard[name], m.due = node, m.clock, m.due || node.urgent(&before)
		}
	}
	return nil
}

// Record returns the farm's record, which is empty if it never was up.
func (f *Farm) Record(ctx context.Context) (*Record, error) {
	record, _, err := nodes.Get[Record](ctx, f.Register, f.recordKey())
	record.Name = f.Name
	return &record, err
}

// Records returns those of all farms that ever were up.
func Records(ctx context.Context, register *nodes.Register) ([]Record, error) {
	entries, err := register.Entries(ctx, (&Farm{Name: ">"}).recordKey())
	records := make([]Record, len(entries))
	for i, entry := range entries {
		err = errors.Join(err, nodes.Decode(entry, &records[i]))
	}
	return records, err
}

// Look returns the farm as it is, and decides nothing.
func (f *Farm) Look(ctx context.Context) (*View, error) {
	entries, err := f.Register.Entries(ctx, f.patterns()...)
	m := f.newMirror()
	for _, entry := range entries {
		err = errors.Join(err, m.take(entry, false))
	}
	return &m.View, err
}

// Control steers the farm as its controller, until observe returns true or the context ends.
// The view is valid during the call.
func (f *Farm) Control(ctx context.Context, observe func(*View) (done bool)) error {
	defer f.Register.Put(context.WithoutCancel(ctx), f.controllerKey(), false) //nolint:errcheck // it expires anyway
	return f.steer(ctx, f.controllerKey(), observe)
}

// Await steers the farm until the condition holds, and returns it as it then is.
func (f *Farm) Await(ctx context.Context, condition func(*View) bool) (last *View, err error) {
	err = f.steer(ctx, f.commandKey(), func(view *View) bool {
		last = view
		return condition(view)
	})
	return last, err
}

func (f *Farm) steer(ctx context.Context, beatKey string, observe func(*View) bool) error {
	m := f.newMirror()
	for {
		done, err := m.follow(ctx, beatKey, observe)
		if done || err != nil && !errors.As(err, new(nodes.Unreachable)) {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		case <-time.After(beatPeriod):
		}
	}
}

// follow steers for as long as one watch delivers. It decides only upon updates, so never while it is cut off.
func (m *mirror) follow(ctx context.Context, beatKey string, observe func(*View) bool) (done bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates, err := m.farm.Register.Watch(ctx, m.farm.patterns()...)
	if err != nil {
		return false, err
	}
	beats, steps := time.NewTicker(beatPeriod), time.NewTicker(stepPeriod)
	defer beats.Stop()
	defer steps.Stop()
	for caughtUp := false; err == nil; {
		select {
		case entry, open := <-updates:
			if !open {
				return false, nil
			}
			if entry != nil {
				err = m.take(entry, caughtUp)
			}
			caughtUp = caughtUp || entry == nil
		case <-beats.C:
			m.spreadNews()
			err = m.farm.Register.Put(ctx, beatKey, true)
		case <-steps.C:
			if caughtUp && m.due {
				m.due = false
				if err = m.step(ctx); errors.Is(err, nodes.ErrOvertaken) { // the other writer's record is on its way
					err = nil
				} else if err == nil && observe(&m.View) {
					return true, nil
				}
			}
		case <-ctx.Done():
			return false, nil
		}
	}
	return false, err
}

func (m *mirror) spreadNews() {
	_ = m.farm.Conn.Publish(m.farm.newsSubject(), strconv.AppendUint(nil, m.revisions[m.farm.recordKey()], 10)) // the next beat repeats it
}

func (m *mirror) step(ctx context.Context) error {
	for name, node := range m.Nodes {
		if !node.Silent && m.clock-m.heard[name] > nodes.Silence {
			node.Absent, node.Silent = true, true
			m.Nodes[name] = node
		}
	}
	key, next := m.farm.recordKey(), m.clone()
	if next.Step(m.Nodes, time.Now()); !reflect.DeepEqual(next, m.Record) {
		revision, err := m.farm.Register.Swap(ctx, key, next, m.revisions[key])
		if err != nil {
			return err
		}
		m.Record, m.revisions[key] = next, revision
	}
	if m.told != m.revisions[key] {
		m.told = m.revisions[key]
		m.spreadNews()
	}
	return nil
}
