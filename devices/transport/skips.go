package transport

import (
	"fmt"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
)

// The totals of the timeframes that were skipped, and that only some senders had read when the run was stopped.
const (
	notAdmitted = "not_admitted"
	cutByStop   = "cut_by_stop"
)

// skips reports timeframes that were not admitted, a range of counters at a time.
type skips struct {
	first, last *assign.Account
	total       int64
}

func (s *skips) add(tf *dpl.Timeframe, account *assign.Account) {
	if s.first != nil && account.Identity.Counter != s.last.Identity.Counter+1 {
		s.report(tf)
	}
	if s.last = account; s.first == nil {
		s.first = account
	}
	s.total++
}

func (s *skips) report(tf *dpl.Timeframe) {
	if s.first != nil {
		tf.BadInput(fmt.Errorf("counters %d to %d: %s", s.first.Identity.Counter, s.last.Identity.Counter, assign.NotAdmitted(s.first.SkippedBy)))
		s.first = nil
	}
}
