package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Stats counts what became of the timeframes offered to one device.
type Stats struct {
	Processed  int64          `json:"processed"`
	PassedOver int64          `json:"passed_over"`
	Skipped    map[Skip]int64 `json:"skipped,omitempty"`
	// Of those processed, it found some Damaged and Failed some. Omitted counts the outputs that it owed.
	Damaged     int64 `json:"damaged,omitempty"`
	Failed      int64 `json:"failed,omitempty"`
	Omitted     int64 `json:"omitted,omitempty"`
	OutputBytes int64 `json:"output_bytes"`
}

func (s *Stats) skip(cause Skip, n int64) {
	if s.Skipped == nil {
		s.Skipped = map[Skip]int64{}
	}
	s.Skipped[cause] += n
}

// Skips returns how many timeframes it skipped, for any cause.
func (s *Stats) Skips() (n int64) {
	for _, skipped := range s.Skipped {
		n += skipped
	}
	return n
}

// Add adds other counts to these.
func (s *Stats) Add(other Stats) {
	s.Processed += other.Processed
	s.PassedOver += other.PassedOver
	s.Damaged += other.Damaged
	s.Failed += other.Failed
	s.Omitted += other.Omitted
	s.OutputBytes += other.OutputBytes
	for cause, n := range other.Skipped {
		s.skip(cause, n)
	}
}

// Stats returns a device's counts over all runs.
func (s *Scheduler) Stats(deviceIndex int) (stats Stats) {
	stats.Add(s.devices[deviceIndex].stats)
	return stats
}

// Unjudged returns how many admitted timeframes have no verdict yet, and how many of them are in work.
func (s *Scheduler) Unjudged() (all, inFlight int) { return len(s.unjudged), s.timeframesInFlight }

// Activity is what a worker has in hand.
type Activity struct {
	Busy, WaitsForMemory bool
	Occasion             port.Occasion
	Number               uint32
	Identity             port.Identity
}

// Activity returns what a worker has in hand.
func (s *Scheduler) Activity(workerID int) Activity {
	c := s.workers[workerID].call
	if c == nil {
		return Activity{}
	}
	return Activity{true, c.wants != nil, c.occasion, c.round.number, c.round.verdict.Identity}
}

// String names the work in hand, such as "timeframe 7".
func (a Activity) String() string {
	if !a.Busy {
		return "nothing"
	}
	return [...]string{
		port.OnTimeframe: fmt.Sprintf("timeframe %d", a.Number),
		port.OnSummary:   "a summary",
		port.OnTick:      "its timer",
		port.OnFinish:    "the end of the stream",
	}[a.Occasion]
}

// Explain says what a worker does, or whom it waits for.
func (s *Scheduler) Explain(workerID int) string {
	w, activity := s.workers[workerID], s.Activity(workerID)
	d := w.device
	switch {
	case activity.WaitsForMemory:
		return fmt.Sprintf("waits for memory for %s", activity)
	case activity.Busy:
		return fmt.Sprintf("works on %s", activity)
	case !w.up:
		return "is down"
	case !s.running || d.finished:
		return "is idle"
	case d.store != nil && len(d.queue) == 0:
		return "is up to date"
	case d.IsSource() && !s.stopping:
		return fmt.Sprintf("waits for one of %d timeframes in flight to finish", s.timeframesInFlight)
	}
	var awaited []string
	for _, producer := range d.producers {
		if len(d.queue) == 0 && !producer.finished || len(d.queue) > 0 && d.queue[0].round.awaits(producer) {
			awaited = append(awaited, producer.Name)
		}
	}
	if len(awaited) == 0 {
		return "waits for another of its replicas"
	}
	return "waits for " + strings.Join(awaited, ", ")
}

func (r *round) awaits(d *device) bool {
	return r.tasks != nil && r.tasks[d.index] != nil || r.origin != nil && r.origin.device == d && !r.origin.answered
}

// Bottleneck names the critical device that holds the others up: of those that work, the one
// with the longest queue, or else the one with the oldest timeframe. It is empty if none works.
func (s *Scheduler) Bottleneck() (name string) {
	longest, oldest := -1, uint(0)
	for _, w := range s.workers {
		if w.device.Expendable || w.call == nil || w.call.wants != nil {
			continue
		}
		if queued, place := s.Queued(w.device.index), s.place(w.call.round); queued > longest || queued == longest && place < oldest {
			name, longest, oldest = w.device.Name, queued, place
		}
	}
	return name
}

// place orders critical rounds by age. The one being read is last.
func (s *Scheduler) place(r *round) uint { return uint(slices.Index(s.flight, r)) }

// Queued returns how many tasks have their inputs and wait for a replica of the device.
func (s *Scheduler) Queued(deviceIndex int) int {
	d := s.devices[deviceIndex]
	if d.IsSource() {
		return d.ready()
	}
	return d.ready() + len(d.replicas[0].ahead)
}

func (d *device) ready() (n int) {
	for _, t := range d.queue {
		if t.unanswered == 0 {
			n++
		}
	}
	return n
}

// Unfinished lists the timeframes in flight, each with who holds it.
func (s *Scheduler) Unfinished() (lines []string) {
	for _, r := range s.flight {
		if r.number > 0 {
			lines = append(lines, fmt.Sprintf("timeframe %d at %s", r.number, strings.Join(holders(r), ", ")))
		}
	}
	return lines
}
