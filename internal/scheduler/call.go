package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// call is a task that a worker has been sent.
type call struct {
	*task
	id uint64
	// leased has the extent of each buffer, or nil. moved has those that buffers have outgrown,
	// which the worker may still be copying from.
	leased, moved []*extent
	// held and need are the call's part of its round's.
	held, need int64
	// wants is set while the worker waits for memory.
	wants []wire.Want
}

func (s *Scheduler) begin(w *worker, t *task) {
	s.lastCall++
	c := &call{task: t, id: s.lastCall, leased: make([]*extent, w.device.buffers)}
	if w.call == nil {
		w.call = c
	} else {
		w.ahead = append(w.ahead, c)
	}
	message := &wire.Call{ID: s.lastCall, Occasion: t.occasion, Number: t.round.number, Identity: t.round.verdict.Identity}
	for _, input := range t.inputs {
		v := input.value
		message.Inputs = append(message.Inputs, wire.Input{Port: input.port, Feed: input.feed, Replica: v.replica, Value: v.Value, Offsets: v.offsets, Serial: v.serial})
	}
	// Producers answer in any order, which a device must not be able to see.
	slices.SortFunc(message.Inputs, func(a, b wire.Input) int { return cmp.Or(a.Port-b.Port, a.Feed-b.Feed) })
	if w.device.Holds {
		message.Causes = firstOf(causesAbove(w.device, &t.round.verdict))
	}
	if t.occasion == port.OnTimeframe {
		message.Leases = s.lendUsual(w, c)
	}
	s.commands = append(s.commands, Call{w.id, message, t.readyAt, c != w.call})
}

func (s *Scheduler) current(workerID int, callID uint64) (*worker, error) {
	w := s.workers[workerID]
	if w.call == nil || w.call.id != callID {
		return nil, fmt.Errorf("stale message about call %d, which it does not have", callID)
	}
	return w, nil
}

// Done takes a worker's answer. An error means that the message is refused and nothing has changed.
func (s *Scheduler) Done(workerID int, done *wire.Done) error {
	w, err := s.current(workerID, done.Call)
	if err != nil {
		return err
	}
	sizes, err := checkOutputs(w, done.Outputs)
	if err != nil {
		return err
	}
	c, d := w.call, w.device
	r := c.round
	if keep := done.Result.Keep; keep != nil && slices.ContainsFunc(keep.Unchanged, func(i int) bool { return i < 0 || i >= len(d.outputs) }) {
		return errors.New("it keeps an unknown output")
	}
	if done.Held && (!d.Holds || d.Expendable) {
		return errors.New("it holds inputs, but may not")
	}
	if r == s.reading && done.Identity != nil && r.number != s.admitted+1 {
		return errors.New("it read on after the end of its stream")
	}
	if done.Result.Synced {
		s.synced(w)
	}
	if !d.Expendable {
		r.verdict.add(d.Name, &done.Result)
		if !done.Brief {
			r.slow, s.lead = true, s.lead/2
		}
	}
	if r == s.reading {
		if s.reading = nil; len(w.ahead) > 0 {
			s.reading = w.ahead[0].round
		}
		if done.Identity == nil {
			s.endCall(w)
			s.reportAside(r)
			s.stopping = true
			s.advance()
			return nil
		}
		s.admit(r, *done.Identity)
	}
	if done.Held {
		s.holdInputs(w)
	}
	values := s.seal(w, done.Outputs, sizes)
	if c.occasion == port.OnTimeframe {
		noteProcessed(w, r, &done.Result, values)
		if d.store != nil {
			values = s.restock(c, &done.Result, values)
		}
	}
	s.answer(c.task, values)
	s.advance()
	return nil
}

// checkOutputs returns the buffer sizes of each output, which must lie within the leases.
func checkOutputs(w *worker, outputs []wire.Output) ([][]int64, error) {
	if w.call.wants != nil && len(outputs) > 0 {
		return nil, errors.New("it sent outputs while waiting for memory")
	}
	sizes := make([][]int64, len(outputs))
	for i, made := range outputs {
		if made.Port < 0 || made.Port >= len(w.device.outputs) || i > 0 && made.Port <= outputs[i-1].Port {
			return nil, fmt.Errorf("output %d is unknown or out of order", made.Port)
		}
		declared, out := &w.device.Outputs[made.Port], &w.device.outputs[made.Port]
		if w.call.occasion != port.OnTimeframe && declared.Cadence != port.Summary || len(made.Value.Scalars) != len(declared.Schema.Scalars) {
			return nil, fmt.Errorf("output %s is not as declared", declared.Descriptor)
		}
		var err error
		if sizes[i], err = out.layout.Sizes(made.Value.Lengths); err != nil {
			return nil, err
		}
		for buffer, size := range sizes[i] {
			if e := w.call.leased[out.firstBuffer+buffer]; size > 0 && (e == nil || size > e.charged) {
				return nil, fmt.Errorf("output %s is larger than its memory", declared.Descriptor)
			}
		}
	}
	return sizes, nil
}

// seal ends the call and turns its leases into values, which the producer holds for now.
func (s *Scheduler) seal(w *worker, outputs []wire.Output, sizes [][]int64) []*value {
	c, d := w.call, w.device
	values := make([]*value, len(d.outputs))
	if c.occasion == port.OnTimeframe {
		w.usual = w.usual[:0]
	}
	var total int64
	for i, made := range outputs {
		v := &value{Value: made.Value, replica: w.replica, offsets: make([]int64, len(sizes[i])), holders: 1}
		for index, size := range sizes[i] {
			if size == 0 {
				continue
			}
			buffer := d.outputs[made.Port].firstBuffer + index
			e := c.leased[buffer]
			c.leased[buffer] = nil
			e.charged = s.wholePages(size)
			d.stats.OutputBytes += size
			v.offsets[index], v.extents, v.bytes = e.offset, append(v.extents, e), v.bytes+e.charged
			if c.occasion == port.OnTimeframe {
				w.usual = append(w.usual, buffer)
			}
		}
		if !d.Expendable {
			v.round, v.criticalHolders = c.round, 1
			total += v.bytes
		}
		values[made.Port] = v
	}
	s.endCall(w)
	s.chargeRound(c.round, total, total)
	return values
}

// endCall takes back the call's leases, and moves the worker on to its next, if it has one.
func (s *Scheduler) endCall(w *worker) {
	s.stopAsking(w)
	s.keepOnly(w, nil)
	if w.call = nil; len(w.ahead) > 0 {
		w.call = w.ahead[0]
		w.ahead = slices.Delete(w.ahead, 0, 1)
	}
}

// noteProcessed records that a device has handled a timeframe, and what it still owes.
func noteProcessed(w *worker, r *round, result *port.Result, values []*value) {
	d := w.device
	if d.Expendable && result.Failure != "" {
		d.stats.skip(SkipFailed, 1)
		return
	}
	if d.stats.Processed++; result.Failure != "" {
		d.stats.Failed++
	} else if result.Damage != nil {
		d.stats.Damaged++
	}
	if d.Expendable {
		return
	}
	if result.Unsynced {
		r.unsynced++
		w.unsynced = append(w.unsynced, r)
	}
	if d.IsSource() || result.Failure != "" || result.Keep != nil {
		return
	}
	for i, declared := range d.Outputs {
		if values[i] == nil && (declared.Cadence == port.EveryTimeframe || declared.Cadence == port.Kept) && len(d.outputs[i].edges) > 0 {
			r.verdict.blame(Failed, fmt.Sprintf("%s: returned without its output %s", d.Name, declared.Descriptor))
			d.stats.Omitted++
		}
	}
}

// Synced takes a worker's word that the output of all its answered calls is safe.
func (s *Scheduler) Synced(workerID int) {
	s.synced(s.workers[workerID])
	s.judge()
}

func (s *Scheduler) synced(w *worker) {
	for _, r := range w.unsynced {
		r.unsynced--
	}
	w.unsynced = nil
}

// OwesSync reports whether a worker has processed timeframes that are not yet safe.
func (s *Scheduler) OwesSync(workerID int) bool { return len(s.workers[workerID].unsynced) > 0 }
