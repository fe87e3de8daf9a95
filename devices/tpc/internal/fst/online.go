package fst

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/internal/proc"
)

// online takes the online chain through all its runs, and checks each before the next starts.
func (t *test) online(ctx context.Context) (err error) {
	if t.conditions, err = serveConditions(ctx, t.folder); err != nil {
		return fmt.Errorf("the conditions server: %w", err)
	}
	defer func() { err = errors.Join(err, t.conditions.close()) }()
	if err := t.followGains(ctx, false); err != nil {
		return err
	}
	if t.Nodes == 0 {
		t.site, err = t.newNode()
	} else {
		t.site, err = t.newFarm(ctx)
	}
	if err != nil {
		return err
	}
	err = t.cycle(ctx)
	closing, cancel := withPatience(ctx)
	defer cancel()
	if err != nil {
		cancel()
	}
	processes := proc.Descendants(os.Getpid())
	err = errors.Join(err, t.site.close(closing), awaitGone(context.WithoutCancel(ctx), processes))
	if t.log.Lost("online", t.checks.Lost); err == nil || errors.Is(err, errInexact) {
		t.log.Exact("CTFs against the plain path", err == nil)
	}
	if err != nil {
		return err
	}
	return t.concludeOnline()
}

func (t *test) cycle(ctx context.Context) error {
	var loaded time.Duration
	var previous *run
	for number := uint32(1); ; number++ {
		r := &run{plan: t.nextPlan(number, loaded)}
		if r.plan == nil {
			return nil
		}
		stop := t.log.Block(fmt.Sprint("run ", number))
		err := t.execute(ctx, r)
		if stop(); err == nil {
			err = errors.Join(r.checkSameProcesses(previous), t.review(ctx, r))
		}
		if err != nil {
			return fmt.Errorf("run %d%s: %w", number, r.describeFault(), err)
		}
		if previous = r; number >= keptRun {
			loaded += r.elapsed
		}
		n := r.counts.Timeframes
		fmt.Printf("Run %d: %d completed, %d damaged, %d failed in %.1f s%s.\n", number, n.Completed, n.Damaged, n.Failed, r.elapsed.Seconds(), r.describeFault())
	}
}

func (r *run) describeFault() string {
	if r.struck == "" {
		return ""
	}
	return ", with " + r.struck
}

// checkSameProcesses requires that stop and start have replaced no critical process.
func (r *run) checkSameProcesses(previous *run) error {
	if previous == nil {
		return nil
	}
	for _, m := range previous.survivors() {
		for i, was := range m.before.Processes {
			if now := m.status.Processes[i]; !was.Expendable && now.PID != was.PID {
				return fmt.Errorf("%s of %s was process %d, and is now %d", was.Name, m.name, was.PID, now.PID)
			}
		}
		if !slices.Contains(r.members, m) {
			return fmt.Errorf("%s did not take part with the processes of the run before", m.name)
		}
	}
	return nil
}

// review checks a run that has ended, and makes ready for the next.
func (t *test) review(ctx context.Context, r *run) error {
	if err := t.audit(ctx, r); err != nil {
		return err
	}
	if t.checks.Runs++; r.struck != "" {
		t.checks.Faults[r.fault]++
	}
	switch r.number {
	case calibrationRun:
		t.calibratedOn = t.checks.Clusters
	case keptRun:
		t.kept = t.reference
	}
	if err := t.followGains(ctx, r.victim == nil); err != nil {
		return err
	}
	if err := t.tidy(ctx, r); err != nil {
		return err
	}
	census, err := takeCensus(ctx, r.survivors())
	if err != nil || r.number == calibrationRun {
		return err
	}
	return t.growth.add(census)
}

// concludeOnline judges what only all runs together can show.
func (t *test) concludeOnline() error {
	err := errors.Join(t.growth.add(nil), t.throughput.judge(t.Rate))
	if t.checks.Sampled == 0 {
		err = errors.Join(err, errors.New("quality control has stored no histograms in any run"))
	}
	for _, fault := range t.Faults {
		if t.checks.Faults[fault] == 0 {
			err = errors.Join(err, fmt.Errorf("the fault %s found nothing to strike", fault))
		}
	}
	if err != nil {
		return err
	}
	t.logTimes("online chain, steady", t.throughput.Clusters, t.throughput.Seconds, t.throughput.CPUSeconds)
	t.log.Note("nodes for 50 kHz Pb-Pb", t.throughput.Nodes)
	n := t.counts.Timeframes
	fmt.Printf("All %s timeframes are accounted for, and the %s clusters in their CTFs equal those of the plain Go path, bit for bit.\n",
		humanize.Comma(int64(n.Admitted)), humanize.Comma(int64(t.checks.Clusters)))
	fmt.Printf("Each run applied the gains that the one before had measured. Their error fell from %.1f %% to at most %.1f %% RMS.\n",
		100*t.checks.GainsBefore, 100*t.checks.GainsAfter)
	fmt.Printf("Quality control sampled %s timeframes, and its histograms have their clusters.\n%s\n", humanize.Comma(int64(t.checks.Sampled)), t.growth.summary())
	return nil
}
