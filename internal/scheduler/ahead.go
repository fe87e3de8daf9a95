package scheduler

import "github.com/driftline-dpl/driftline/internal/wire"

// Where all calls are brief, waking processes costs more than their work. Calls are then sent ahead,
// so that a process finds several when it wakes, and the window widens by the lead to supply them.
//
// A call that waits at a device's only replica begins just when it would have from the device's queue,
// so the rules against deadlock hold as they are. The lead grows with each timeframe whose calls were
// all brief. A slow call halves it, since more timeframes in flight would then cost memory and gain nothing.
const (
	leadPerCall = 2
	mostLead    = leadPerCall * wire.MostAhead
)

// takesAhead reports whether a busy worker is to be sent another timeframe. What is lent with
// that call cannot be taken back before it begins, so memory must be plentiful.
func (s *Scheduler) takesAhead(w *worker) bool {
	d := w.device
	return len(w.ahead) < s.lead/leadPerCall && s.critical < s.budget()/4 && d.Replicas == 1 && !d.Expendable && !d.Holds && d.store == nil
}

// readsAhead is takesAhead for the source. One that follows its node chooses each timeframe by the room there is then.
func (s *Scheduler) readsAhead() bool {
	return s.reading != nil && !s.sourceTickDue && !s.follower.follows && s.takesAhead(s.workers[0])
}

// calls counts those that the worker has yet to answer.
func (w *worker) calls() int {
	if w.call == nil {
		return 0
	}
	return 1 + len(w.ahead)
}
