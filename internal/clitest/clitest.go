// Package clitest runs real programs and workflows for tests.
package clitest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// Patience bounds every wait. It is long, since tests make no claim about speed.
const Patience = 3 * time.Minute

var build = sync.OnceValues(func() ([]byte, error) {
	command := exec.Command("go", "tool", "-n", "driftline")
	command.Dir, command.Stderr = refdata.Checkout(), os.Stderr
	return command.Output()
})

// Driftline returns the path of the stock program, in Go's build cache.
func Driftline(tb testing.TB) string {
	tb.Helper()
	path, err := build()
	if err != nil {
		tb.Fatalf("building driftline: %v", err)
	}
	return string(bytes.TrimSpace(path))
}

// Until waits for a condition.
func Until(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited in vain for %s", what)
		}
		time.Sleep(pause)
	}
}

// Job is a running workflow. It is killed at the end of the test.
type Job struct {
	// Process is the one that the user would have started.
	Process *os.Process
	Session string

	tb      testing.TB
	dir     string
	command *exec.Cmd
	ended   chan struct{}
}

var sessions atomic.Int64

// Start runs "program run args...", with a session and a report of its own.
func Start(tb testing.TB, program string, args ...string) *Job {
	tb.Helper()
	j := &Job{tb: tb, dir: tb.TempDir(), Session: fmt.Sprintf("test-%d-%d", os.Getpid(), sessions.Add(1)), ended: make(chan struct{})}
	output, err := os.Create(filepath.Join(j.dir, "output"))
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = output.Close() }()
	j.command = exec.Command(program, slices.Concat([]string{"run", "--session", j.Session, "--report", filepath.Join(j.dir, "report")}, args)...)
	j.command.Stdout, j.command.Stderr, j.command.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true}
	if err := j.command.Start(); err != nil {
		tb.Fatal(err)
	}
	j.Process = j.command.Process
	go func() {
		_ = j.command.Wait() // Job.Wait reads the status
		close(j.ended)
	}()
	tb.Cleanup(func() {
		if !j.Ended() {
			processes := proc.Descendants(j.Process.Pid)
			_ = j.Process.Kill() // it may have just ended
			AwaitGone(tb, processes)
		}
		if tb.Failed() {
			tb.Logf("%q printed:\n%.8000s", args, j.Output())
		}
	})
	return j
}

// Run is [Start] and [Job.Wait].
func Run(tb testing.TB, status int, program string, args ...string) Result {
	tb.Helper()
	return Start(tb, program, args...).Wait(status)
}

// AwaitGone waits until none of the processes lives.
func AwaitGone(tb testing.TB, processes []proc.Info) {
	tb.Helper()
	for _, process := range processes {
		Until(tb, "the end of "+process.String(), func() bool {
			info, exists := proc.Look(process.PID)
			return !exists || info.State == "Z"
		})
	}
}

// Ended reports whether the job's first process has exited.
func (j *Job) Ended() bool {
	select {
	case <-j.ended:
		return true
	default:
		return false
	}
}

// Output returns all that the job has printed so far.
func (j *Job) Output() string { return string(refdata.ReadFile(j.tb, filepath.Join(j.dir, "output"))) }

// AwaitOutput waits until the job has printed the text.
func (j *Job) AwaitOutput(text string) {
	j.tb.Helper()
	Until(j.tb, fmt.Sprintf("the output %q", text), func() bool {
		ended := j.Ended()
		found := strings.Contains(j.Output(), text)
		if ended && !found {
			j.tb.Fatalf("the job ended without printing %q", text)
		}
		return found
	})
}

// Try sends a command.
func (j *Job) Try(request control.Request) (*supervisor.Status, error) {
	return control.Ask[supervisor.Status](j.Session, &request)
}

// Ctl sends a command that must succeed.
func (j *Job) Ctl(request control.Request) *supervisor.Status {
	j.tb.Helper()
	status, err := j.Try(request)
	if err != nil {
		j.tb.Fatalf("ctl %s: %v", request.Verb, err)
	}
	return status
}

// Await returns the first status that meets the condition.
func (j *Job) Await(what string, condition func(*supervisor.Status) bool) (status *supervisor.Status) {
	j.tb.Helper()
	Until(j.tb, what, func() bool {
		if j.Ended() {
			j.tb.Fatalf("the job ended before %s", what)
		}
		status, _ = j.Try(control.Request{Verb: "status"}) // it may not be listening yet
		return status != nil && condition(status)
	})
	return status
}

// AwaitState waits until the workflow is in that state.
func (j *Job) AwaitState(state supervisor.State) *supervisor.Status {
	j.tb.Helper()
	return j.Await("the state "+string(state), func(status *supervisor.Status) bool { return status.State == state })
}

// Result is how a job ended.
type Result struct {
	supervisor.Report
	Output string
}

// Wait waits for the job to exit with that status, and for a report whose counts add up.
func (j *Job) Wait(status int) (result Result) {
	j.tb.Helper()
	select {
	case <-j.ended:
	case <-time.After(Patience):
		j.tb.Fatal("the job does not end")
	}
	if j.command.ProcessState.ExitCode() != status {
		j.tb.Fatalf("the job ended with %s, not status %d", j.command.ProcessState, status)
	}
	result.Output = j.Output()
	if err := json.Unmarshal(refdata.ReadFile(j.tb, filepath.Join(j.dir, "report")), &result.Report); err != nil {
		j.tb.Fatal(err)
	}
	if n := result.Timeframes; n.Admitted != n.Completed+n.Damaged+n.Failed || result.ExitStatus != status {
		j.tb.Fatalf("the report has status %d and the counts %+v", result.ExitStatus, n)
	}
	return result
}

// Contains fails the test for each part that the text lacks.
func Contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is missing in:\n%.4000s", part, text)
		}
	}
}
