package scheduler

import (
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Outcome is how a timeframe ended. Later ones are worse.
type Outcome uint8

// The outcomes.
const (
	Completed Outcome = iota
	Damaged
	Failed
)

func (o Outcome) String() string { return [...]string{"completed", "damaged", "failed"}[o] }

// Verdict is the last word on a timeframe. Verdicts come in admission order. One with
// the Number 0 has what devices counted or complained of outside any timeframe.
type Verdict struct {
	Number   uint32
	Identity port.Identity
	Outcome  Outcome
	// Causes explain an outcome other than Completed, each led by its device.
	Causes []string
	// Withdrawn is the total under which it counts, if a holder has found it to lie beyond the stop.
	Withdrawn string
	// PassedOver names the devices that lacked an input.
	PassedOver []string
	Counts     map[string]int64
	Triggers   []port.Trigger
	// Used has the calibration objects that were looked up for it. It may share its array with others.
	Used []port.Object
}

func (v *Verdict) blame(outcome Outcome, cause string) {
	if outcome > v.Outcome {
		v.Outcome, v.Causes = outcome, slices.Insert(v.Causes, 0, cause)
	} else {
		v.Causes = append(v.Causes, cause)
	}
}

func (v *Verdict) add(device string, result *port.Result) {
	for _, damage := range result.Damage {
		v.blame(Damaged, device+": "+damage)
	}
	if result.Failure != "" {
		v.blame(Failed, device+": "+result.Failure)
	}
	for name, n := range result.Counts {
		if v.Counts == nil {
			v.Counts = map[string]int64{}
		}
		v.Counts[name] += n
	}
	v.Triggers = append(v.Triggers, result.Triggers...)
	v.use(result.Used)
}

func (v *Verdict) use(objects []port.Object) {
	if v.Used == nil {
		v.Used = slices.Clip(objects)
		return
	}
	for _, object := range objects {
		if !slices.Contains(v.Used, object) {
			v.Used = append(v.Used, object)
		}
	}
}

// judge gives their verdicts to the leading timeframes that are done and stored.
func (s *Scheduler) judge() {
	for len(s.unjudged) > 0 && s.unjudged[0].open == 0 && s.unjudged[0].unsynced == 0 {
		s.commands = append(s.commands, s.unjudged[0].verdict)
		s.tellVerdict(&s.unjudged[0].verdict)
		s.unjudged[0], s.unjudged = nil, s.unjudged[1:]
	}
}

func (s *Scheduler) reportAside(r *round) {
	if len(r.verdict.Causes)+len(r.verdict.Counts) > 0 {
		s.commands = append(s.commands, r.verdict)
	}
}

// Abandon gives every timeframe its verdict, after Halt. Those that are not done and stored fail.
func (s *Scheduler) Abandon() {
	unsyncedAt := map[*round][]string{}
	for _, w := range s.workers {
		for _, r := range w.unsynced {
			unsyncedAt[r] = append(unsyncedAt[r], w.device.Name)
		}
	}
	for _, h := range s.holds {
		unsyncedAt[h.round] = append(unsyncedAt[h.round], h.worker.device.Name)
	}
	for _, r := range s.unjudged {
		slices.Sort(unsyncedAt[r])
		if r.open > 0 {
			r.verdict.blame(Failed, "the workflow ended while it was at "+strings.Join(holders(r), ", "))
		} else if r.unsynced > 0 {
			r.verdict.blame(Failed, "the workflow ended before it was stored by "+strings.Join(unsyncedAt[r], ", "))
		}
		s.commands = append(s.commands, r.verdict)
	}
	s.unjudged = nil
}

// holders names the critical devices that have the round in hand or in their queue.
func holders(r *round) (names []string) {
	for _, t := range r.tasks {
		if t != nil && t.unanswered == 0 && !t.device.Expendable {
			names = append(names, t.device.Name)
		}
	}
	return names
}
