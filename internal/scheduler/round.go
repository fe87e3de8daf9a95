package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// round is a timeframe, or one replica's tick or finish, on its way through the graph.
type round struct {
	// number is 0 unless it is a timeframe.
	number uint32
	// tasks has, by device, those that have not answered.
	tasks []*task
	// origin is the task of a tick or finish.
	origin *task
	// open counts the critical tasks that have not answered, and unsynced the writers that owe a sync.
	open, unsynced int
	// held is the memory charged to the round. need is the part of it that is in use.
	held, need int64
	// slow says that one of its critical calls was not brief.
	slow    bool
	verdict Verdict
}

func (r *round) over() bool { return r.open == 0 && r.origin.answered }

// task is one device's part in a round.
type task struct {
	round    *round
	device   *device
	occasion port.Occasion
	// only is the replica that must take the task, if one must.
	only *worker
	// unanswered counts the producers that have yet to answer.
	unanswered int
	readyAt    time.Duration
	inputs     []delivery
	answered   bool
}

type delivery struct {
	edge
	value *value
}

// value is an output that was sent.
type value struct {
	wire.Value
	replica int
	// serial is 0 unless it is kept.
	serial uint64
	// offsets has each buffer's place. extents lacks the empty ones.
	offsets []int64
	extents []*extent
	bytes   int64
	// The round pays for the value while a critical task holds it. Expendable holders pay for themselves.
	round                    *round
	holders, criticalHolders int
}

// openRound queues a tick or finish for one replica.
func (s *Scheduler) openRound(w *worker, occasion port.Occasion) *round {
	r := &round{}
	r.origin = &task{round: r, device: w.device, occasion: occasion, only: w}
	w.device.queue = append(w.device.queue, r.origin)
	s.touch(w.device)
	if !w.device.Expendable {
		r.open++
		s.flight = append(s.flight, r)
	}
	if slices.ContainsFunc(w.device.Outputs, func(o port.Output) bool { return o.Cadence == port.Summary }) {
		s.queueDownstream(r, w.device, port.OnSummary)
	}
	return r
}

// admit gives the timeframe that was read its place in the order.
func (s *Scheduler) admit(r *round, identity port.Identity) {
	r.verdict.Number, r.verdict.Identity = r.number, identity
	s.admitted++
	s.timeframesInFlight++
	s.flight, s.unjudged = append(s.flight, r), append(s.unjudged, r)
	s.queueDownstream(r, s.devices[0], port.OnTimeframe)
}

// queueDownstream gives each device below origin a task. Producers come first in s.devices.
func (s *Scheduler) queueDownstream(r *round, origin *device, occasion port.Occasion) {
	r.tasks = make([]*task, len(s.devices))
	for _, d := range s.devices[origin.index:] {
		if d != origin && r.tasks[d.index] == nil {
			continue
		}
		for _, consumer := range d.consumers {
			if r.tasks[consumer.index] == nil {
				t := &task{round: r, device: consumer, occasion: occasion}
				r.tasks[consumer.index], consumer.queue = t, append(consumer.queue, t)
				if !consumer.Expendable {
					r.open++
				}
			}
			r.tasks[consumer.index].unanswered++
		}
	}
}

// answer ends a task, whether it ran or not, and passes on its values, which are indexed by output.
func (s *Scheduler) answer(t *task, values []*value) {
	d, r := t.device, t.round
	t.answered = true
	for _, input := range t.inputs {
		s.letGo(input.value, d)
	}
	t.inputs = nil
	for i, v := range values {
		if v == nil {
			continue
		}
		if d.outputs[i].watched {
			s.lend(t, i, v)
		}
		s.deliver(r, v, d.outputs[i].edges)
	}
	if r.tasks != nil {
		r.tasks[d.index] = nil
		for _, consumer := range d.consumers {
			if next := r.tasks[consumer.index]; next != nil {
				if next.unanswered--; next.unanswered == 0 {
					s.becomeReady(next)
				}
			}
		}
	}
	s.touch(d)
	if !d.Expendable {
		if r.open--; r.open == 0 {
			s.land(r)
		}
	}
}

// deliver hands a value to its consumers, and ends the producer's own hold on it.
func (s *Scheduler) deliver(r *round, v *value, edges []edge) {
	for _, e := range edges {
		t := r.tasks[e.device.index]
		switch {
		case t == nil:
			continue
		case !e.device.Expendable:
			v.criticalHolders++
		case !s.offer(t, v):
			continue
		}
		v.holders++
		t.inputs = append(t.inputs, delivery{e, v})
	}
	s.release(v, v.round != nil)
}

// letGo ends a consumer's hold on a value.
func (s *Scheduler) letGo(v *value, holder *device) {
	if holder.Expendable {
		holder.share -= v.bytes
	}
	s.release(v, !holder.Expendable)
}

func (s *Scheduler) release(v *value, critical bool) {
	if critical {
		if v.criticalHolders--; v.criticalHolders == 0 {
			s.chargeRound(v.round, -v.bytes, -v.bytes)
		}
	}
	if v.holders--; v.holders == 0 {
		for _, e := range v.extents {
			s.pages.shelve(e)
		}
	}
}

// becomeReady decides, once all producers have answered, whether the task will run.
func (s *Scheduler) becomeReady(t *task) {
	d := t.device
	missing := absentInput(t)
	t.readyAt = s.now
	switch {
	case missing != "" || !hasWork(t):
		if missing != "" {
			if d.stats.PassedOver++; !d.Expendable {
				t.round.verdict.PassedOver = append(t.round.verdict.PassedOver, fmt.Sprintf("%s was passed over: no %s", d.Name, missing))
			}
		}
		s.drop(t)
	case d.Expendable:
		s.queueSample(t)
	default:
		s.touch(d)
	}
}

// hasWork reports whether anything but kept values has come. For a device that makes them, or holds, a timeframe is enough.
func hasWork(t *task) bool {
	if t.device.store != nil || t.device.Holds && t.occasion == port.OnTimeframe {
		return t.occasion == port.OnTimeframe
	}
	return slices.ContainsFunc(t.inputs, func(d delivery) bool { return d.value.serial == 0 })
}

// absentInput returns a required input that the task lacks, if there is one.
func absentInput(t *task) port.Descriptor {
	for i, input := range t.device.Inputs {
		if input.Need == port.Required && t.occasion == port.OnTimeframe && !slices.ContainsFunc(t.inputs, func(d delivery) bool { return d.port == i }) {
			return input.Descriptor
		}
	}
	return ""
}

// drop answers for a task that never starts.
func (s *Scheduler) drop(t *task) {
	at := slices.Index(t.device.queue, t)
	t.device.queue = slices.Delete(t.device.queue, at, at+1)
	s.answer(t, nil)
}

// land takes a round out of flight once its critical tasks have answered.
func (s *Scheduler) land(r *round) {
	at := slices.Index(s.flight, r)
	s.flight = slices.Delete(s.flight, at, at+1)
	if r.number == 0 {
		s.reportAside(r)
		return
	}
	s.timeframesInFlight--
	s.oneHasFinished = true
	if !r.slow {
		s.lead = min(s.lead+1, mostLead)
	}
}
