// Package child runs a controlled workflow as a child process, and commands it.
package child

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// Config says what to run.
type Config struct {
	// Program is by default this one.
	Program string
	// Args are those of the command run, without --controlled, --session and --report.
	Args []string
	// Session is by default a new name. It is part of the names of the workflow's files.
	Session string
	// Dir is the working folder, and Env is added to this process's environment.
	Dir string
	Env []string
	// Output takes all that the workflow prints.
	Output io.Writer
}

// Workflow is a controlled workflow. Its methods may be called concurrently.
type Workflow struct {
	*Process
	Session string

	// report is valid once concluded is closed.
	report    *supervisor.Report
	concluded chan struct{}
}

// Ended is the error of a command to a workflow that has exited.
type Ended struct{ Report *supervisor.Report }

func (e Ended) Error() string {
	if e.Report.Failure == nil {
		return "the workflow has ended"
	}
	return e.Report.Failure.Describe()
}

const (
	pollPeriod = 10 * time.Millisecond
	// lastWords bounds the wait for a workflow that no longer answers to exit.
	lastWords = 2 * supervisor.KillTimeout
)

// Start returns once the workflow is READY. If it exits before, the error is an [Ended].
// The context bounds only this call.
func Start(ctx context.Context, config Config) (_ *Workflow, err error) {
	if config.Program == "" {
		if config.Program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	w := &Workflow{Session: cmp.Or(config.Session, strings.ToLower(rand.Text()[:10])), concluded: make(chan struct{})}
	// The report goes to a file without a name, which needs no disk and cannot be left behind.
	descriptor, err := unix.MemfdCreate("report", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	report := os.NewFile(uintptr(descriptor), "report")
	own := []string{"run", "--controlled", "--session=" + w.Session, fmt.Sprintf("--report=/proc/%d/fd/%d", os.Getpid(), descriptor)}
	command := exec.Command(config.Program, slices.Concat(own, config.Args)...)
	// Anything but a file gets a pipe, whose end tells that the supervisor too has exited.
	output := io.MultiWriter(cmp.Or(config.Output, io.Discard))
	command.Dir, command.Stdout, command.Stderr = config.Dir, output, output
	command.Env, command.WaitDelay = append(command.Environ(), config.Env...), lastWords
	if w.Process, err = StartProcess(command); err != nil {
		return nil, errors.Join(err, report.Close())
	}
	go w.conclude(report)
	if _, err := w.Await(ctx, func(status *supervisor.Status) bool { return status.State == supervisor.Ready }); err != nil {
		w.Kill()
		return nil, err
	}
	return w, nil
}

func (w *Workflow) conclude(report *os.File) {
	defer close(w.concluded)
	defer report.Close() //nolint:errcheck // only read
	exit := w.Exit()
	if w.report = new(supervisor.Report); json.NewDecoder(report).Decode(w.report) != nil {
		w.report = &supervisor.Report{ExitStatus: supervisor.ExitFailed, Failure: &supervisor.Failure{Message: "the workflow ended without a report: " + exit.String()}}
		if exit.ExitCode() == supervisor.ExitRefused {
			w.report.ExitStatus, w.report.Failure.Message = supervisor.ExitRefused, "the workflow's command line was refused"
		}
	}
}

// Report waits for the workflow to exit, and returns its account.
func (w *Workflow) Report() *supervisor.Report {
	<-w.concluded
	return w.report
}

// Ask returns once a command is carried out. If the workflow exits over it, or has before, the
// error is an [Ended]. When the context ends, the command goes on.
func (w *Workflow) Ask(ctx context.Context, request control.Request) (*supervisor.Status, error) {
	status, err := w.ask(ctx, request)
	if err == nil || ctx.Err() != nil || status != nil && status.State != supervisor.Error && status.State != supervisor.Exiting {
		return status, err
	}
	select {
	case <-w.concluded:
		return status, Ended{w.report}
	case <-ctx.Done():
	case <-time.After(lastWords):
	}
	return status, err
}

func (w *Workflow) ask(ctx context.Context, request control.Request) (*supervisor.Status, error) {
	var status *supervisor.Status
	answered := make(chan error, 1)
	go func() {
		var err error
		status, err = control.Ask[supervisor.Status](w.Session, &request)
		answered <- err
	}()
	select {
	case err := <-answered:
		return status, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Await returns the first status that meets the condition, or an [Ended].
func (w *Workflow) Await(ctx context.Context, condition func(*supervisor.Status) bool) (*supervisor.Status, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, pollPeriod) {
		// An error means that it does not listen yet, or no more.
		if status, err := w.ask(ctx, control.Request{Verb: "status"}); err == nil && condition(status) {
			return status, nil
		}
		select {
		case <-w.concluded:
			return nil, Ended{w.report}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// Terminate stops the run, if there is one, and waits for the exit. When the context ends, it kills.
func (w *Workflow) Terminate(ctx context.Context) *supervisor.Report {
	_, _ = w.ask(ctx, control.Request{Verb: "terminate"}) // the report has any failure
	select {
	case <-w.concluded:
		return w.report
	case <-ctx.Done():
		return w.Kill()
	}
}

// Kill ends the workflow as a crash does: what is synced is kept, and the rest fails.
func (w *Workflow) Kill() *supervisor.Report {
	w.Signal(os.Kill) // the supervisor survives its parent, ends the devices and writes the report
	return w.Report()
}
