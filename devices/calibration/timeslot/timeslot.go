// Package timeslot groups timeframes into slots by their counter, for calibrations that sum up a stretch
// of a run. It has no clock and does no I/O, so the same timeframes in the same order give the same slots.
package timeslot

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
)

// Totals of the report, which count the timeframes that are in no slot that was returned.
const (
	LateTotal   = "slot_timeframes_late"
	UnusedTotal = "slot_timeframes_too_thin"
)

// MaxOpen bounds the slots that are open, and so their memory. Beyond it the oldest closes early.
const MaxOpen = 64

// Options are for a device to embed.
type Options struct {
	Length   uint32 `option:"slot-length" default:"100000" help:"Timeframe counters in a slot; the first slot starts at 1. With 0, a run is one slot."`
	MaxDelay uint32 `option:"max-delay" default:"1000" help:"A slot stays open until a counter comes that is more than this beyond its end."`
}

// Slot is what the timeframes of one or more neighbouring slots add up to.
type Slot[T any] struct {
	Run        uint32
	Timeframes int64
	// Each of them looks its conditions up for a time from From up to, but not including, Until, in ms since 1970.
	// One without a time of creation does not count here, unless none has one.
	From, Until int64
	Data        T

	lastCounter int64
}

// cover extends the slot's times. An end of 0 stands for none.
func (s *Slot[T]) cover(from, until int64) {
	if s.Until == 0 {
		s.From, s.Until = from, until
	} else if until != 0 {
		s.From, s.Until = min(s.From, from), max(s.Until, until)
	}
}

// Slots has the open slots. The zero value of T is an empty slot's data.
type Slots[T any] struct {
	Options
	// Merge adds an earlier slot's data to a later one's.
	Merge func(later, earlier *T)
	// Enough says whether a result can be made of the data. If not, it is merged into the next slot.
	Enough func(*T) bool

	run    uint32
	newest int64      // the highest counter of the run
	closed int64      // the last counter of the newest slot that has closed
	open   []*Slot[T] // the oldest first
	thin   *Slot[T]   // closed, and waiting for the next to close
}

// Add calls fill with the data of the timeframe's slot, unless the timeframe is late. It returns the slots
// that are complete by now, the oldest first. A timeframe of another run ends the run before it.
func (s *Slots[T]) Add(tf *dpl.Timeframe, fill func(*T)) (complete []*Slot[T]) {
	if tf.Run != s.run {
		complete, s.run = s.Finish(tf), tf.Run
	}
	counter := int64(tf.Counter)
	s.newest = max(s.newest, counter)
	last := s.lastCounterOfSlot(counter)
	if s.closes(last) || last <= s.closed {
		tf.Count(LateTotal, 1)
		tf.Note(fmt.Sprintf("Some timeframes came after their calibration slot had closed, and are in no result. "+
			"The option max-delay sets how long a slot waits, and at most %d are open.", MaxOpen))
		return complete
	}
	at, found := slices.BinarySearchFunc(s.open, last, func(slot *Slot[T], last int64) int { return cmp.Compare(slot.lastCounter, last) })
	if !found {
		s.open = slices.Insert(s.open, at, &Slot[T]{Run: tf.Run, lastCounter: last})
	}
	slot := s.open[at]
	slot.Timeframes++
	// A missing time must not stretch a result over all the objects before it.
	if created := int64(tf.CreatedMs); created > 0 && created < ccdb.Forever {
		slot.cover(max(created-port.ConditionToleranceMs, 0), created+port.ConditionToleranceMs+1)
	}
	fill(&slot.Data)
	for len(s.open) > MaxOpen || s.closes(s.open[0].lastCounter) {
		complete = s.closeOldest(complete)
	}
	return complete
}

// Finish ends the run, and returns the slots that have enough data.
func (s *Slots[T]) Finish(tf *dpl.Timeframe) (complete []*Slot[T]) {
	for len(s.open) > 0 {
		complete = s.closeOldest(complete)
	}
	if s.thin != nil {
		tf.Count(UnusedTotal, s.thin.Timeframes)
		tf.Note("The last timeframes of a run had too little data for a calibration result.")
	}
	s.thin, s.newest, s.closed = nil, 0, 0
	return complete
}

func (s *Slots[T]) lastCounterOfSlot(counter int64) int64 {
	length := cmp.Or(int64(s.Length), 1<<32)
	return (max(counter, 1) + length - 1) / length * length
}

func (s *Slots[T]) closes(lastCounter int64) bool { return lastCounter+int64(s.MaxDelay) < s.newest }

func (s *Slots[T]) closeOldest(complete []*Slot[T]) []*Slot[T] {
	slot := s.open[0]
	s.open, s.closed = slices.Delete(s.open, 0, 1), slot.lastCounter
	if thin := s.thin; thin != nil {
		s.Merge(&slot.Data, &thin.Data)
		slot.Timeframes += thin.Timeframes
		slot.cover(thin.From, thin.Until)
	}
	if !s.Enough(&slot.Data) {
		s.thin = slot
		return complete
	}
	s.thin, slot.Until = nil, max(slot.Until, 1)
	return append(complete, slot)
}
