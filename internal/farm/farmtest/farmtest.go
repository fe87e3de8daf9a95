// Package farmtest runs farms of real processes for tests, by the commands that users give.
package farmtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// Site is a folder, NATS servers and the farm called test.
type Site struct {
	*farm.Farm
	Dir  string
	NATS natsconn.Options

	tb      testing.TB
	started []*Process
}

// New makes a site whose folder has an awkward name. At the end of the test, all processes that work in it are killed.
func New(tb testing.TB, servers natsconn.Options) *Site {
	tb.Helper()
	conn, err := servers.Connect("test")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(conn.Close)
	s := &Site{Farm: &farm.Farm{Name: "test", Conn: conn}, Dir: filepath.Join(tb.TempDir(), `it's a "farm" $x %j 衝突`), NATS: servers, tb: tb}
	if s.Register, err = nodes.Open(tb.Context(), conn); errors.Join(err, os.Mkdir(s.Dir, 0o777)) != nil {
		tb.Fatal("no site: ", err)
	}
	tb.Cleanup(func() {
		var ours []proc.Info
		// Agents outlive the controller that started them, so they are found by their folder.
		links, _ := filepath.Glob("/proc/[0-9]*/cwd")
		for _, link := range links {
			var process proc.Info
			if dir, _ := os.Readlink(link); dir == s.Dir {
				_, _ = fmt.Sscanf(link, "/proc/%d/cwd", &process.PID)
				proc.Kill(process.PID)
				ours = append(ours, process)
			}
		}
		if clitest.AwaitGone(tb, ours); tb.Failed() {
			s.showLogs()
		}
	})
	return s
}

func (s *Site) showLogs() {
	_ = filepath.WalkDir(s.Dir, func(path string, _ os.DirEntry, _ error) error {
		if log, _ := os.ReadFile(path); strings.HasSuffix(path, ".log") {
			s.tb.Logf("%s:\n%s", filepath.Base(path), log[max(0, len(log)-2000):])
		}
		return nil
	})
}

// Path returns that of a file in the site's folder.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Write makes a file in the site's folder.
func (s *Site) Write(name, text string) {
	s.tb.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(s.Path(name)), 0o777), os.WriteFile(s.Path(name), []byte(text), 0o666)); err != nil {
		s.tb.Fatal(err)
	}
}

func (s *Site) command(args []string) *exec.Cmd {
	command := exec.Command(clitest.Driftline(s.tb), slices.Concat(args, s.NATS.Args())...)
	command.Dir = s.Dir
	return command
}

// Run runs a command that must end with that status, and returns all that it printed. It adds the flags for NATS.
func (s *Site) Run(status int, args ...string) string {
	s.tb.Helper()
	var output bytes.Buffer
	command := s.command(args)
	command.Stdout, command.Stderr = &output, &output
	process, err := child.StartProcess(command)
	if err != nil {
		s.tb.Fatal(err)
	}
	if exit := s.await(process, args); exit.ExitCode() != status {
		s.tb.Fatalf("%q ended with %s, not status %d:\n%s", args, exit, status, &output)
	}
	return output.String()
}

func (s *Site) await(process *child.Process, what any) *os.ProcessState {
	s.tb.Helper()
	clitest.Until(s.tb, fmt.Sprint("the end of ", what), func() bool { return ended(process) })
	return process.Exit()
}

func ended(process *child.Process) bool {
	select {
	case <-process.Done():
		return true
	default:
		return false
	}
}

// checkProcesses ends the test if one has failed unexpectedly.
func (s *Site) checkProcesses() {
	for _, p := range s.started {
		if !p.waited && ended(p.Process) && p.Exit().ExitCode() > 0 {
			p.Wait(0)
		}
	}
}

// Process is a command that stays.
type Process struct {
	*child.Process
	site *Site
	log  string
	// waited says that its exit was expected.
	waited bool
}

// Start is like Run, but does not wait.
func (s *Site) Start(args ...string) *Process {
	s.tb.Helper()
	p := &Process{site: s, log: s.Path(fmt.Sprintf("%d-%s.log", len(s.started), args[1]))}
	s.started = append(s.started, p)
	log, err := os.Create(p.log)
	if err == nil {
		command := s.command(args)
		command.Stdout, command.Stderr = log, log
		p.Process, err = child.StartProcess(command)
	}
	if err := errors.Join(err, log.Close()); err != nil {
		s.tb.Fatal(err)
	}
	return p
}

// Agent starts that of a node, with the file test.yaml.
func (s *Site) Agent(name, group string, flags ...string) *Process {
	s.tb.Helper()
	return s.Start(append([]string{"farm", "agent", "test.yaml", "--name", name, "--group", group}, flags...)...)
}

// Output returns what the process has printed so far.
func (p *Process) Output() string { return string(refdata.ReadFile(p.site.tb, p.log)) }

// AwaitOutput returns the rest of the line on which the process prints the text.
func (p *Process) AwaitOutput(text string) (rest string) {
	p.site.tb.Helper()
	clitest.Until(p.site.tb, fmt.Sprintf("the output %q", text), func() bool {
		p.site.checkProcesses()
		_, after, found := strings.Cut(p.Output(), text)
		rest, _, _ = strings.Cut(after, "\n")
		return found
	})
	return rest
}

// Wait requires an exit with that status, and returns the output.
func (p *Process) Wait(status int) string {
	p.site.tb.Helper()
	p.waited = true
	if exit := p.site.await(p.Process, p.log); exit.ExitCode() != status {
		p.site.tb.Fatalf("%s ended with %s, not status %d", filepath.Base(p.log), exit, status)
	}
	return p.Output()
}

// Kill ends the process without warning.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	p.Exit()
}

// Until returns the first status that meets the condition. It does not steer.
func (s *Site) Until(what string, condition func(*farm.Status) bool) (status *farm.Status) {
	s.tb.Helper()
	failedBefore := s.tb.Failed()
	defer func() {
		if s.tb.Failed() && !failedBefore {
			last, _ := json.Marshal(status)
			s.tb.Logf("the last status: %s", last)
		}
	}()
	clitest.Until(s.tb, what, func() bool {
		time.Sleep(50 * time.Millisecond) // a look takes a consumer of its own
		view, err := s.Look(s.tb.Context())
		status = view.Status()
		if err == nil && condition(status) {
			return true
		} else if s.checkProcesses(); status.Error != "" && status.Phase == farm.Resting {
			s.tb.Fatalf("the farm has failed before %s: %s", what, status.Error)
		}
		return false
	})
	return status
}

// UntilState waits until the farm rests or runs in that state.
func (s *Site) UntilState(state farm.State) *farm.Status {
	s.tb.Helper()
	return s.Until("the state "+string(state), func(status *farm.Status) bool {
		return status.State == state && (status.Phase == farm.Resting || status.Phase == farm.InRun)
	})
}
