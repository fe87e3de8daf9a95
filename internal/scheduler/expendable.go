package scheduler

import (
	"math/rand/v2"
	"slices"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Skip is why an expendable device missed a timeframe or summary.
type Skip string

// The causes of skips.
const (
	SkipNotSampled Skip = "not sampled"
	SkipBusy       Skip = "busy"
	SkipShareFull  Skip = "share full"
	SkipDown       Skip = "down"
	SkipFailed     Skip = "failed"
)

// How many ready tasks may wait for an expendable device. Summaries are small and hard to replace.
const (
	waitingSamples   = 4
	waitingSummaries = 256
)

// sampled depends on the timeframe's identity alone, so every node and every replay decides alike.
func sampled(d *device, identity port.Identity) bool {
	return d.Sample >= 1 || rand.New(rand.NewPCG(d.SampleSeed, uint64(identity.Run)<<32|uint64(identity.Counter))).Float64() < d.Sample
}

// offer charges a value to an expendable consumer's share, or skips its task.
func (s *Scheduler) offer(t *task, v *value) bool {
	switch d := t.device; {
	case t.occasion == port.OnTimeframe && !sampled(d, t.round.verdict.Identity):
		s.skip(t, SkipNotSampled)
	case d.share+v.bytes > s.shareOf(d):
		s.skip(t, SkipShareFull)
	default:
		d.share += v.bytes
		return true
	}
	return false
}

// queueSample lets a ready task of an expendable device wait, unless too many do.
func (s *Scheduler) queueSample(t *task) {
	d, limit := t.device, waitingSamples
	if t.occasion != port.OnTimeframe {
		limit = waitingSummaries
	}
	switch {
	case !d.anyUp():
		s.skip(t, SkipDown)
	case d.ready() > limit:
		s.skip(t, SkipBusy)
	default:
		s.touch(d)
	}
}

func (d *device) anyUp() bool {
	return slices.ContainsFunc(d.replicas, func(w *worker) bool { return w.up })
}

func (s *Scheduler) skip(t *task, cause Skip) {
	if t.only == nil {
		t.device.stats.skip(cause, 1)
	}
	s.drop(t)
}

// Up says that a replica of an expendable device is ready for the run.
func (s *Scheduler) Up(workerID int) {
	s.workers[workerID].up = true
	s.touch(s.workers[workerID].device)
	s.advance()
}

// Down says that a replica of an expendable device takes no more calls. It keeps the buffers
// of the one that it has until it is Reaped, since a frozen process can wake and write.
func (s *Scheduler) Down(workerID int) {
	w := s.workers[workerID]
	w.up = false
	s.emptyStore(w.device)
	s.skipQueued(w.device, SkipDown, func(t *task) bool { return t.only == w || !w.device.anyUp() })
	s.advance()
}

// Reaped says that the process of a replica that is Down is gone.
func (s *Scheduler) Reaped(workerID int) {
	if w := s.workers[workerID]; w.call != nil {
		t := w.call.task
		if t.only == nil {
			w.device.stats.skip(SkipDown, 1)
		}
		s.endCall(w)
		s.answer(t, nil)
	}
	s.advance()
}

// DropSamples skips the timeframes that wait for expendable devices, so that they can finish.
func (s *Scheduler) DropSamples() {
	for _, d := range s.devices {
		if d.Expendable {
			s.skipQueued(d, SkipBusy, func(t *task) bool { return t.occasion == port.OnTimeframe })
		}
	}
	s.advance()
}

func (s *Scheduler) skipQueued(d *device, cause Skip, doomed func(*task) bool) {
	for _, t := range slices.Clone(d.queue) {
		if t.unanswered == 0 && doomed(t) {
			s.skip(t, cause)
		}
	}
	s.touch(d)
}
