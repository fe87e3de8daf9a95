package fst

import (
	"bytes"
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// started is a use of the command, with a working folder and a temporary one of its own.
type started struct {
	*exec.Cmd
	process *child.Process
	scratch string
	output  bytes.Buffer
}

func start(t *testing.T, args ...string) *started {
	s := &started{Cmd: exec.Command(clitest.Driftline(t), append([]string{"fst", "--report=report.json"}, args...)...), scratch: t.TempDir()}
	s.Dir, s.Env, s.Stdout, s.Stderr = t.TempDir(), append(os.Environ(), "TMPDIR="+s.scratch), &s.output, &s.output
	var err error
	if s.process, err = child.StartProcess(s.Cmd); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.process.Signal(os.Kill)
		s.process.Exit()
	})
	return s
}

func startSmall(t *testing.T, args ...string) *started {
	return start(t, append([]string{"--preset=pp", "--orbits=2", "--duration=1ms"}, args...)...)
}

// wait requires the exit status and the texts, and that temporary files are kept only after a failure.
func (s *started) wait(t *testing.T, status int, texts ...string) (r report) {
	t.Helper()
	if s.process.Exit().ExitCode() != status {
		t.Fatalf("%v ended with %v:\n%s", s.Args, s.ProcessState, &s.output)
	}
	clitest.Contains(t, s.output.String(), texts...)
	if left, _ := os.ReadDir(s.scratch); (len(left) > 0) != strings.Contains(s.output.String(), "FAIL") {
		t.Errorf("%v has left %v", s.Args, left)
	}
	if err := json.Unmarshal(refdata.ReadFile(t, filepath.Join(s.Dir, "report.json")), &r); err != nil || r.Checks.Passed != (status == 0) {
		t.Errorf("the report is %+v: %v", r, err)
	}
	return r
}

// check requires that bench check accepts the benchmark log, or that it does not.
func (s *started) check(t *testing.T, valid bool) {
	t.Helper()
	if output, err := exec.Command(s.Path, "bench", "check", filepath.Join(s.Dir, "log")).CombinedOutput(); (err == nil) != valid {
		t.Errorf("bench check: %v\n%s", err, output)
	}
}

// tracker waits for that device of the online chain.
func (s *started) tracker(t *testing.T) (tracker proc.Info) {
	for runs := []string(nil); len(runs) == 0; runs, _ = fs.Glob(os.DirFS(s.scratch), "*/runs/2") {
		select {
		case <-s.process.Done():
			t.Fatalf("it ended before its second run:\n%s", &s.output)
		case <-time.After(pollPeriod):
		}
	}
	processes := proc.Descendants(s.Process.Pid)
	return processes[slices.IndexFunc(processes, func(p proc.Info) bool {
		args, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(p.PID), "cmdline"))
		return bytes.Contains(args, []byte("tpc-tracker"))
	})]
}

func TestEightAtOnce(t *testing.T) {
	kept, plain := startSmall(t, "--output=a {node}", "--mllog=log"), startSmall(t, "--memory=40MiB")
	faulty, farm := startSmall(t, "--faults=all", "--seed=2"), startSmall(t, "--nodes=2", "--faults=node,damage")
	paced, rushed := startSmall(t, "--nodes=1", "--rate=0.2"), startSmall(t, "--rate=1e6", "--mllog=log")
	crashed, interrupted := startSmall(t, "--duration=1h", "--rate=1"), startSmall(t, "--duration=1h", "--rate=1")

	for s, end := range map[*started]func(tracker int) error{
		crashed:     func(tracker int) error { return syscall.Kill(tracker, syscall.SIGKILL) },
		interrupted: func(int) error { return interrupted.Process.Signal(os.Interrupt) },
	} {
		tracker, processes := s.tracker(t), proc.Descendants(s.Process.Pid)
		expect(t, "the signal", end(tracker.PID), "")
		clitest.AwaitGone(t, processes)
	}
	if n := crashed.wait(t, 1, "FAIL", "tpc-tracker was killed by SIGKILL").Timeframes; n.Admitted != n.Completed+n.Failed {
		t.Errorf("after a crash that was not planned: %+v", n)
	}
	interrupted.wait(t, 1, "no verdict")

	first, second := kept.wait(t, 0, "PASS", "would keep up with Pb-Pb at 50 kHz"), plain.wait(t, 0)
	if first.Checks.Figures != second.Checks.Figures || first.Checks.Runs != 2 || first.Clusters != int64(first.Checks.Clusters) || first.Throughput.Nodes < 1 {
		t.Errorf("one seed gave %+v and %+v", first, second)
	}
	kept.check(t, true)
	ctfs, _ := fs.Glob(os.DirFS(kept.Dir), "*/runs/*/*.root")
	if len(ctfs) != 1 {
		t.Fatalf("the CTFs that are kept are %v", ctfs)
	}
	path := filepath.Join(kept.Dir, ctfs[0])
	expect(t, "cutting the CTF", os.Truncate(path, int64(len(refdata.ReadFile(t, path))-100)), "")
	_, err := readCTFs(filepath.Dir(path), "")
	expect(t, "a CTF without its end", err, path)

	if r := faulty.wait(t, 0); len(r.Checks.Faults) != 4 || r.Timeframes.Damaged == 0 {
		t.Errorf("with all faults: %+v", r)
	}
	if r := farm.wait(t, 0, "node processing-1 killed"); r.Timeframes.Failed > 0 || r.Timeframes.Damaged == 0 {
		t.Errorf("on a farm: %+v", r)
	}
	paced.wait(t, 0, "no more than this --rate")
	rushed.wait(t, 1, "does not keep up")
	rushed.check(t, false)
}

var standIn = flag.Bool("stand-in", false, "also run the whole test on the stand-in for a GPU, which is slow")

func TestOnAGPU(t *testing.T) {
	if !*standIn {
		t.Skip("give -stand-in")
	}
	if r := startSmall(t, append(gputest.Flags(t, gputest.Config{}), "--orbits=1")...).wait(t, 0, "and a GPU"); len(r.GPUs) != 1 {
		t.Errorf("the report has %v", r.GPUs)
	}
}

func TestRefusals(t *testing.T) {
	for args, want := range map[string]string{
		"--faults=node":                 "needs --nodes 2",
		"--faults=crash --nodes=1":      "needs --nodes 2",
		"--nodes=65":                    "1 to 64",
		"--rate=-1":                     "--rate is -1",
		"--rate=NaN":                    "--rate is NaN",
		"--duration=0s":                 "--duration is 0s",
		"--orbits=0":                    "1 to 256 orbits",
		"--orbits=256 --nodes=64":       "of memory",
		"--gpu=hip --gpu-library=/none": "/none",
		"--output=. --mllog=logs/1.log": "a test replaces whole",
	} {
		start(t, strings.Fields(args)...).wait(t, 2, want)
	}
}
