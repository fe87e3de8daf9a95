package fst

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/proc"
)

const pollPeriod = 50 * time.Millisecond

// run is one cycle of start and stop.
type run struct {
	*plan
	members []*member
	window  window
	counts  farm.Counts
	elapsed time.Duration

	// struck says what the fault did, once it has. The doomed processes must be gone after the run.
	struck string
	victim *victim
	doomed []proc.Info
	frozen *os.Process
}

// progress is that of the processing nodes in a run.
type progress struct {
	admitted, processed int
	// drained says that all of the input is processed.
	drained bool
}

// execute starts the run, lets its fault strike, and stops it under load.
func (t *test) execute(ctx context.Context, r *run) (err error) {
	defer r.thaw()
	if err := t.offer(r.input); err != nil {
		return err
	}
	starting, cancel := withPatience(ctx)
	defer cancel()
	if r.members, err = t.site.start(starting, r.number); err != nil {
		return fmt.Errorf("starting: %w", err)
	}
	start := time.Now()
	loadErr := t.load(ctx, r, start)
	// If a workflow has stopped answering, the stop tells why.
	stopping, cancel := withPatience(ctx)
	defer cancel()
	r.counts, err = t.site.stop(stopping, r.victim)
	if t.counts = t.counts.Plus(1, r.counts); err != nil || loadErr != nil {
		return cmp.Or(err, loadErr)
	}
	r.elapsed = time.Since(start)
	for _, m := range r.survivors() {
		err = errors.Join(err, m.look(ctx))
	}
	return err
}

// load returns when the run has lasted long enough, and has gone on after its fault.
func (t *test) load(ctx context.Context, r *run, start time.Time) error {
	var last progress
	moved, admittedAtFault := start, 0
	for {
		now, err := r.look(ctx)
		if err != nil {
			return err
		}
		if now != last {
			if moved = time.Now(); now.processed > last.processed && now.admitted < len(r.input) {
				r.window.add(now.processed, t.allInFlight())
			}
		}
		last = now
		if r.fault != "" && r.struck == "" && now.processed > 0 && (time.Since(start) >= r.faultAt || now.admitted > len(r.input)/4) {
			if err := t.inject(r); err != nil || r.victim != nil && t.Nodes == 0 {
				return err
			}
			admittedAtFault = now.admitted
		}
		survived := now.processed > admittedAtFault && (r.fault == "" || r.struck != "")
		switch {
		case now.drained, survived && time.Since(start) >= r.length && (r.number != keptRun || r.window.timeframes() > 0):
			return nil
		case time.Since(moved) > patience:
			return fmt.Errorf("no timeframe has moved for %v", patience)
		}
		if time.Sleep(pollPeriod); !r.timed() && r.number != calibrationRun {
			time.Sleep(3 * pollPeriod) // only the window needs the precision
		}
	}
}

// survivors returns the members that no fault has ended.
func (r *run) survivors() (members []*member) {
	for _, m := range r.members {
		if r.victim == nil || m != r.victim.member {
			members = append(members, m)
		}
	}
	return members
}

func (r *run) look(ctx context.Context) (progress, error) {
	for _, m := range r.survivors() {
		if !m.reads && !m.processes {
			continue
		}
		if err := m.look(ctx); err != nil {
			return progress{}, err
		}
	}
	now := progress{drained: true}
	for _, m := range r.members {
		if m.processes {
			now.admitted += m.status.Timeframes.Admitted - m.before.Timeframes.Admitted
			now.processed += m.status.Processed() - m.before.Processed()
		}
		now.drained = now.drained && (!m.reads || m.status.Drained)
	}
	return now, nil
}
