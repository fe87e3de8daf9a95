package supervisor

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/scheduler"
)

// book collects a run's verdicts, and writes them to its ledger without holding up the supervisor.
// A run without an output folder has a nil book.
type book struct {
	ledger    *ledger.Ledger
	rows      []scheduler.Verdict
	lastFlush time.Time
	// writing has the outcome of the write under way, if there is one.
	writing chan error
}

// flushPeriod is the least time between two files of the ledger.
const flushPeriod = time.Second

func openBook(run *port.Run) (*book, error) {
	if run.Output.Dir == "" {
		return nil, nil
	}
	opened, err := ledger.Open(run.Output, run.Provenance)
	return &book{ledger: opened, lastFlush: time.Now()}, err
}

// flushLedgerIfDue writes soon after writers have synced, so that their files are not long without their rows.
func (s *supervisor) flushLedgerIfDue(now time.Time) {
	b := s.run.book
	if b == nil || b.writing != nil && len(b.writing) == 0 {
		return
	}
	if err := b.wait(); err != nil {
		s.failForLedger(err)
	} else if len(b.rows) > 0 && now.Sub(b.lastFlush) >= flushPeriod && s.run.Task == nil { // no clock shapes the files of a task
		rows, writing := b.rows, make(chan error, 1)
		b.rows, b.writing, b.lastFlush = nil, writing, now
		go func() { writing <- b.ledger.Write(rows) }()
	}
}

func (b *book) wait() (err error) {
	if b.writing != nil {
		err, b.writing = <-b.writing, nil
	}
	return err
}

// close writes the last rows. A run that ended well has a table even without any. One that
// was refused at its first timeframe has none, so that the corrected command finds the folder empty.
func (b *book) close(failure *Failure) error {
	if b == nil {
		return nil
	}
	if err := b.wait(); err != nil {
		return err
	}
	if failure != nil && failure.mendable && failure.Timeframe == 1 {
		return nil
	}
	if len(b.rows) > 0 || failure == nil && b.ledger.Empty() {
		return b.ledger.Write(b.rows)
	}
	return nil
}

// How much of the trouble with a run's timeframes is logged. The ledger has all of it.
const (
	loggedProblems = 100
	loggedCauses   = 5
)

// record enters a verdict in the ledger, the report and the log.
func (s *supervisor) record(verdict scheduler.Verdict) {
	if verdict.Withdrawn != "" && verdict.Outcome == scheduler.Completed {
		s.report.Totals[verdict.Withdrawn]++
		return
	}
	if verdict.Number > 0 && s.run.book != nil {
		s.run.book.rows = append(s.run.book.rows, verdict)
	}
	s.report.add(&verdict)
	for _, object := range verdict.Used {
		s.lastUsed[object.Path] = object
	}
	s.run.traceVerdict(&verdict)
	if verdict.Outcome == scheduler.Completed || s.report.Failure != nil {
		return
	}
	warn := func(message string) {
		s.say(logs.Entry{Level: slog.LevelWarn, Run: verdict.Identity.Run, Timeframe: verdict.Number, Message: message})
	}
	switch s.run.problems++; {
	case s.run.problems == loggedProblems+1:
		warn("further damaged and failed timeframes are only counted here; the timeframes table has each")
	case s.run.problems <= loggedProblems:
		what := "outside any timeframe"
		if verdict.Number > 0 {
			ended := map[scheduler.Outcome]string{scheduler.Damaged: "is damaged", scheduler.Failed: "failed"}[verdict.Outcome]
			what = fmt.Sprintf("timeframe %d (counter %d) %s", verdict.Number, verdict.Identity.Counter, ended)
		}
		if verdict.Identity.Source != "" {
			what = verdict.Identity.Source + ": " + what
		}
		for _, cause := range verdict.Causes[:min(len(verdict.Causes), loggedCauses)] {
			warn(what + ": " + cause)
		}
		if more := len(verdict.Causes) - loggedCauses; more > 0 {
			warn(fmt.Sprintf("%s: and %d more", what, more))
		}
	}
}

// recordRemarks takes what a call said that is not about its timeframe.
func (s *supervisor) recordRemarks(slot *slot, result *port.Result) {
	for _, bad := range result.BadInputs {
		if s.run.badInputs++; s.run.badInputs <= mostListed {
			s.warn(slot, bad)
		}
		if slot.device.Expendable {
			continue
		}
		if s.report.BadInputCount++; len(s.report.BadInputs) < mostListed {
			s.report.BadInputs = append(s.report.BadInputs, bad)
		}
	}
	for _, note := range result.Notes {
		if len(s.report.Notes) < mostListed && !slices.Contains(s.report.Notes, note) {
			s.report.Notes = append(s.report.Notes, note)
		}
	}
	if slot.device.Expendable && result.Failure != "" && !slot.complained {
		slot.complained = true
		s.warn(slot, fmt.Sprintf("%s skipped a sample: %s; further ones are only counted", slot.name, result.Failure))
	}
}
