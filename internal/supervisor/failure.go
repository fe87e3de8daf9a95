package supervisor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// Failure is the first cause of a workflow's end.
type Failure struct {
	Message string `json:"message"`
	Device  string `json:"device,omitempty"`
	// Signal or Status is set if the device's process ended.
	Signal string `json:"signal,omitempty"`
	Status *int   `json:"status,omitempty"`
	// Timeframe is the number of the one that the device had in hand.
	Timeframe uint32 `json:"timeframe,omitempty"`
	Run       uint32 `json:"run,omitempty"`
	// Details say who waited for whom, and what else went wrong on the way out.
	Details    []string `json:"details,omitempty"`
	LastOutput []string `json:"last_output,omitempty"`

	// refusal says that the cause lies in the configuration, if no run has begun.
	refusal bool
	// mendable says that it is no crash, but an error that other options may avoid.
	mendable bool
	culprit  *process
}

func (f *Failure) Error() string { return f.Message }

// fail ends the workflow, unless an earlier cause already has. It returns the first cause.
func (s *supervisor) fail(failure *Failure) *Failure {
	if s.report.Failure == nil {
		s.report.Failure, s.state, failure.Run = failure, Error, s.runNumber.Load()
		if s.scheduler != nil {
			s.scheduler.Halt()
		}
	}
	return s.report.Failure
}

// blame ends the workflow for a fault of a critical process, or drops an expendable one.
// It returns the failure only if this is its first cause.
func (s *supervisor) blame(p *process, predicate string) *Failure {
	if p.dropped || s.report.Failure != nil {
		return nil //nolint:nilerr // this is not the first cause
	}
	failure := &Failure{Message: p.slot.name + " " + predicate, Device: p.slot.name, culprit: p}
	if doing := s.inHand(p); doing != "" {
		failure.Message += " (" + doing + ")"
	}
	if p.slot.device.Expendable {
		s.dropExpendable(p, failure.Message)
		return nil
	}
	failure.Timeframe = s.scheduler.Activity(p.slot.worker).Number
	return s.fail(failure)
}

func (s *supervisor) inHand(p *process) string {
	switch activity := s.scheduler.Activity(p.slot.worker); {
	case p.ordered != "":
		return "while " + string(p.ordered)
	case activity.Identity.Source != "":
		return fmt.Sprintf("at %s: counter %d of %s", activity, activity.Identity.Counter, activity.Identity.Source)
	case activity.Busy:
		return "at " + activity.String()
	case p.state == Exiting:
		return "while exiting"
	}
	return ""
}

func (s *supervisor) blameError(p *process, text string) {
	if failure := s.blame(p, "failed: "+text); failure != nil {
		failure.refusal, failure.mendable = p.ordered != "", true
	} else if !p.dropped { // a writer that could not save what it had
		s.failOrAdd(fmt.Sprintf("then %s failed: %s", p.slot.name, text))
	}
	p.dropped = true
}

func (s *supervisor) blameExit(p *process, exit proc.Exit) {
	failure := s.blame(p, exit.String())
	if failure == nil {
		return
	}
	if exit.Status.Signaled() {
		failure.Signal = unix.SignalName(exit.Status.Signal())
	} else {
		failure.Status = new(exit.Status.ExitStatus())
	}
}

func (s *supervisor) failForMemory(lack scheduler.OutOfMemory) {
	what := "a summary"
	if lack.Number > 0 {
		what = fmt.Sprintf("timeframe %d", lack.Number)
	}
	mebibytes := func(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }
	s.fail(&Failure{Device: lack.Device, Timeframe: lack.Number, mendable: true, Message: fmt.Sprintf(
		"%s does not fit in the pool of %s: by the time of %s it needs %s. Give at least --memory %dMiB; with %dMiB that need is always met",
		what, pool.Text(s.size.Memory), lack.Device, pool.Text(lack.Least), mebibytes(lack.Least), mebibytes(lack.Safe))})
}

func (s *supervisor) failForLateness(timeout time.Duration) *Failure {
	var late []string
	for _, slot := range s.slots {
		if activity := s.scheduler.Activity(slot.worker); activity.Busy && !activity.WaitsForMemory && !slot.device.Expendable {
			late = append(late, fmt.Sprintf("%s still has %s", slot.name, activity))
		}
	}
	return s.fail(&Failure{
		Message: fmt.Sprintf("the run did not stop within %s: %s", timeout, strings.Join(late, ", ")),
		Details: s.scheduler.Unfinished(),
	})
}

func (s *supervisor) failForLedger(err error) {
	s.failOrAdd("writing the table of timeframes: " + err.Error())
}

// failOrAdd is for a fault that the user must hear of even if it is not the first.
func (s *supervisor) failOrAdd(message string) {
	if first := s.fail(&Failure{Message: message}); first.Message != message {
		first.Details = append(first.Details, message)
	}
}

// salvageTime is how long healthy writers have to sync before they too are killed.
const salvageTime = 500 * time.Millisecond

// abort kills everything after a failure, and accounts for each timeframe.
func (s *supervisor) abort() {
	failure := s.report.Failure
	saving := func(slot *slot) bool {
		p := slot.process
		return p != nil && p != failure.culprit && !p.dropped && s.scheduler.OwesSync(slot.worker)
	}
	for _, p := range s.byPID {
		if saving(p.slot) {
			s.send(p, &wire.Down{Sync: true})
		} else {
			proc.Kill(p.pid)
		}
	}
	_ = s.handleEvents(func() bool { return !slices.ContainsFunc(s.slots, saving) }, salvageTime) // the late are killed next
	s.killAll()
	if failure.culprit != nil {
		failure.LastOutput = failure.culprit.output.last()
	}
	if s.run != nil {
		s.scheduler.Abandon()
		s.carryOut()
		for i := range s.Plan.Devices {
			if err := s.Recover(&s.Plan.Devices[i], &s.run.Run); err != nil {
				failure.Details = append(failure.Details, fmt.Sprintf("recovering the files of %s: %v", s.Plan.Devices[i].Name, err))
			}
		}
		s.endRun()
	}
	s.releasePool()
}

// KillTimeout is how long killed processes have to be gone, besides the time for freeing the pool.
const KillTimeout = 10 * time.Second

// killAll leaves no descendant, or names those that it could not end.
func (s *supervisor) killAll() {
	for _, p := range s.byPID {
		p.dropped = true
		proc.Kill(p.pid)
	}
	timeout := KillTimeout
	if s.scheduler != nil {
		timeout += time.Duration(s.pool.Resident()>>30) * time.Second
	}
	for _, survivor := range proc.KillAll(timeout, s.onExit) {
		message := fmt.Sprintf("process %s could not be killed", survivor)
		if p := s.byPID[survivor.PID]; p != nil {
			message = p.slot.name + ": " + message
		}
		s.failOrAdd(message)
	}
	printed := time.After(time.Second)
	for _, capture := range s.captures {
		select {
		case <-capture.done:
		case <-printed:
			return
		}
	}
}
