package farm

import (
	"maps"
	"time"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/nodes"
)

// Sighting is what is known of a node.
type Sighting struct {
	Report
	Mark     nodes.Mark
	Revision uint64
	// Absent says that its last report is old. Silent says that the observer itself has waited for
	// another in vain, and only that costs a place.
	Absent, Silent bool
}

// Sightings has all nodes, by name.
type Sightings map[string]Sighting

// DefaultTimeout is the time that a transition has, unless its command gives another.
const DefaultTimeout = 2 * time.Minute

// Limits that keep the record within one NATS message.
const (
	maxCauseRunes = 600
	maxLosses     = 100
	// maxPropertyJSON is for properties in which most characters need escapes.
	maxPropertyJSON = control.MaxPropertyBytes * 3 / 2
	maxPastRuns     = 1000
)

// Step makes all the decisions that are due.
func (r *Record) Step(seen Sightings, now time.Time) {
	for r.Up() {
		r.release(seen, now)
		if r.Phase != Preparing { // before a spare node can hide the loss
			r.requireMinimum(seen, now)
		}
		r.admit(seen, now)
		if !r.advance(seen, now) {
			return
		}
	}
}

// obeys reports whether the member has carried out its order.
func (r *Record) obeys(name string, seen Sightings) bool {
	m, node := r.Members[name], seen[name]
	return node.FarmID == r.ID && node.Instance == m.Instance && node.Done == r.Order(m)
}

// awaited returns the members without whom the phase cannot end.
func (r *Record) awaited(seen Sightings) map[string]bool {
	awaited, obeying := map[string]bool{}, make([]int, len(r.Groups))
	for name, m := range r.Members {
		switch {
		case r.obeys(name, seen):
			obeying[m.Group]++
		case r.Phase == Preparing, r.Phase == Starting && r.takesPart(m), r.Phase == Stopping && r.takesPart(m) && m.Group < r.Run.Stopped:
			awaited[name] = true
		}
	}
	if r.Phase == Preparing && r.Goal == Running { // a start does not wait for those that can join later
		maps.DeleteFunc(awaited, func(name string, _ bool) bool {
			group := r.Members[name].Group
			return r.Groups[group].Join && obeying[group] >= max(1, r.Groups[group].Minimum)
		})
	}
	return awaited
}

// advance takes the farm to its next phase if it can, and reports whether it did.
func (r *Record) advance(seen Sightings, now time.Time) bool {
	if (r.Phase == Starting || r.Phase == InRun) && r.Goal != Running {
		r.Phase = Stopping
		return true
	}
	switch {
	case len(r.awaited(seen)) > 0:
		return false
	case r.Phase == Preparing && r.Goal == Down:
		r.Phase, r.Members = Resting, map[string]Member{}
	case r.Phase == Preparing && (r.Error != "" || now.After(r.Due) || r.gathered(seen)):
		r.requireMinimum(seen, now)
		r.Phase, r.Gathered = Resting, r.Gathered || r.Error == ""
	case r.Phase == Resting && r.Goal == Running:
		r.beginRun(seen, now)
	case r.Phase == Starting:
		r.Phase = InRun
	case r.Phase == Stopping && r.Run.Stopped < len(r.Groups):
		r.stopNextGroup(now)
	case r.Phase == Stopping:
		for name := range r.Members {
			r.addCounts(name, seen)
		}
		if r.Phase = Resting; r.Goal != Ready {
			r.prepare(now)
		}
	default:
		return false
	}
	return true
}

// aim sets the goal, and the time in which it is to be reached.
func (r *Record) aim(goal State, timeout time.Duration, now time.Time) {
	r.Goal, r.Timeout, r.Deadline = goal, timeout, now.Add(timeout)
	if !r.runIsOn() {
		r.prepare(now)
	} else if due := r.stopDue(now); r.Phase == Stopping && due.Before(r.Due) {
		r.stopBy(due, now)
	}
}

// dueAt returns the time at which that share of the command's timeout is over. If no one has
// steered for a while, the nodes still get the least share.
func (r *Record) dueAt(share, least float64, now time.Time) time.Time {
	part := func(share float64) time.Duration { return time.Duration(share * float64(r.Timeout)) }
	return now.Add(max(r.Deadline.Sub(now)-part(1-share), part(least)))
}

func (r *Record) prepare(now time.Time) {
	share := 0.9
	if r.Goal == Running {
		share = 0.7
	}
	r.Phase, r.Due = Preparing, r.dueAt(share, 0.1, now)
}

func (r *Record) beginRun(seen Sightings, now time.Time) {
	for name, m := range r.Members {
		if r.obeys(name, seen) {
			m.Epoch = r.Run.Epoch + 1
			r.Members[name] = m
		}
	}
	r.Run = Run{Number: r.NextRun, Epoch: r.Run.Epoch + 1}
	r.PastRuns = append(r.PastRuns[max(0, len(r.PastRuns)+1-maxPastRuns):], r.NextRun)
	r.Phase, r.Due = Starting, r.dueAt(0.9, 0.2, now)
}

func (r *Record) stopNextGroup(now time.Time) {
	r.Run.Stopped++
	r.stopBy(r.stopDue(now), now)
}

func (r *Record) stopBy(due, now time.Time) {
	r.Due, r.Run.Grace = due, due.Sub(now)*4/5 // the rest is for ending a workflow that is late
}

// stopDue gives the first group most of the time, since its drain is that of all. Each later one
// keeps a share in which to close its files, however long the earlier ones take.
func (r *Record) stopDue(now time.Time) time.Time {
	first, each := 0.6, 0.35/float64(len(r.Groups))
	if r.Goal != Ready { // the workflows must end as well
		first = 0.5
	}
	return r.dueAt(first+each*float64(r.Run.Stopped), each, now)
}
