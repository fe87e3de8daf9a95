package child_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func start(t *testing.T, args ...string) (*child.Workflow, error) {
	return child.Start(t.Context(), child.Config{Program: clitest.Driftline(t), Args: args, Dir: t.TempDir(), Output: io.Discard})
}

func ready(t *testing.T) *child.Workflow {
	input := filepath.Join(t.TempDir(), "unread.root")
	if err := os.WriteFile(input, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	workflow, err := start(t, "tpc-decode", "--input="+input, "--output=out")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { workflow.Kill() })
	return workflow
}

func TestRefusal(t *testing.T) {
	for _, args := range [][]string{{"no-such-workflow"}, {"tpc-decode", "--no-such-flag"}} {
		_, err := start(t, args...)
		if ended, ok := errors.AsType[child.Ended](err); !ok || ended.Report.ExitStatus != supervisor.ExitRefused {
			t.Errorf("%q: %v", args, err)
		}
	}
}

func TestCommandsAndTheEnd(t *testing.T) {
	workflow := ready(t)
	if status, err := workflow.Ask(t.Context(), control.Request{Verb: "resize", Memory: 64 << 20}); err != nil || status.MemoryBytes != 64<<20 {
		t.Fatal(status, err)
	}
	if _, err := workflow.Ask(t.Context(), control.Request{Verb: "dance"}); err == nil || errors.As(err, new(child.Ended)) {
		t.Fatalf("a refused command gave %v", err)
	}
	if report := workflow.Terminate(t.Context()); report.ExitStatus != 0 || report.Workflow != "tpc-decode" {
		t.Fatalf("%+v", report)
	}
	if _, err := workflow.Ask(t.Context(), control.Request{Verb: "status"}); !errors.As(err, new(child.Ended)) {
		t.Fatalf("a command after the end gave %v", err)
	}
}

func TestCrash(t *testing.T) {
	workflow := ready(t)
	status, err := workflow.Ask(t.Context(), control.Request{Verb: "status"})
	if err := errors.Join(err, syscall.Kill(status.Processes[0].PID, syscall.SIGKILL)); err != nil {
		t.Fatal(err)
	}
	_, err = workflow.Await(t.Context(), func(*supervisor.Status) bool { return false })
	clitest.Contains(t, err.Error(), "ctf-reader was killed by SIGKILL")
}

func TestKillWaitsForTheSupervisorsReport(t *testing.T) {
	clitest.Contains(t, ready(t).Kill().Failure.Message, "parent process was killed")
}
