package systemtest

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

var cycles = flag.Int("cycles", 1000, "stop-start cycles in one set of processes")

func pidsOf(status *supervisor.Status) []int {
	pids := []int{status.PID}
	for _, process := range status.Processes {
		pids = append(pids, process.PID)
	}
	return pids
}

func descriptorsOf(pids []int) (n int) {
	for _, pid := range pids {
		n += len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))))
	}
	return n
}

func TestManyRunsNeitherMixNorGrow(t *testing.T) {
	t.Parallel()
	runs := *cycles
	if testing.Short() {
		runs = 100
	}
	// Each device checks that all its data has the run and counter of its timeframe.
	job := startControlled(t, chain(t, theTally, theMonitor), "--pipeline=stage:2", "source.words=2000", "source.vary=true",
		"stage.jitter=200us", "tally.period=1ms", fmt.Sprint("sink.census=", runs/2))
	pids := pidsOf(job.Ctl(verb("status")))
	var early *supervisor.Status
	var descriptors int
	var private int64
	for run := 1; run <= runs; run++ {
		job.Ctl(verb("start"))
		awaitAdmitted(job, run%4)
		if status := job.Ctl(verb("stop")); run == runs/2 {
			early, descriptors, private = status, descriptorsOf(pids[1:]), proc.PrivateBytes(pids[0])
		}
	}
	late := job.Ctl(verb("status"))
	if !slices.Equal(pidsOf(late), pids) {
		t.Errorf("the processes %v became %v", pids, pidsOf(late))
	}
	equal(t, "the devices' descriptors", descriptorsOf(pids[1:]), descriptors)
	if now := proc.PrivateBytes(pids[0]); descriptorsOf(pids[:1]) > 40 || now > private*3/2 || late.PoolBytes > 2*early.PoolBytes {
		t.Errorf("the supervisor has %d descriptors, and grew from %d to %d bytes; the pool from %d to %d", descriptorsOf(pids[:1]), private, now, early.PoolBytes, late.PoolBytes)
	}
	job.Ctl(verb("terminate"))
	result := job.Wait(0)
	equal(t, "runs", result.Runs, runs)
	equal(t, "arrivals", int(result.Totals["TST/B"]), result.Timeframes.Admitted)
	census := regexp.MustCompile(`census (\d+) (\d+)`).FindAllStringSubmatch(result.Output, -1)
	for i, most := range []int{2, 64 << 10} {
		if before, after := must(strconv.Atoi(census[0][1+i])), must(strconv.Atoi(census[1][1+i])); after > before+most {
			t.Errorf("the sink's goroutines and heap went from %q to %q", census[0][1:], census[1][1:])
		}
	}
	t.Logf("%d runs, %d timeframes", runs, result.Timeframes.Admitted)
}

func TestStatesAndTheirCommands(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	job := startControlled(t, chain(t, theWriter), "--output", dir, "--memory=8MiB", "source.delay=1ms")
	first := proc.Descendants(job.Ctl(verb("status")).PID)
	for _, step := range []struct {
		request control.Request
		state   supervisor.State
		refusal string
	}{
		{request: verb("stop"), state: "READY"},
		{request: control.Request{Verb: "start", Run: 77}, state: "RUNNING"},
		{request: verb("start"), state: "RUNNING", refusal: "run 77 is RUNNING"},
		{request: verb("reset"), state: "RUNNING", refusal: "stop it first"},
		{request: control.Request{Verb: "resize", Memory: 1 << 20}, state: "RUNNING", refusal: "stop it first"},
		{request: verb("stop"), state: "READY"},
		{request: control.Request{Verb: "start", Run: 77}, state: "READY", refusal: "--overwrite"},
		{request: verb("dance"), state: "READY", refusal: "no command"},
		{request: verb("reset"), state: "IDLE"},
		{request: verb("configure"), state: "READY"},
		{request: verb("reset"), state: "IDLE"},
		{request: verb("start"), state: "RUNNING"},
	} {
		status, err := job.Try(step.request)
		if status == nil || status.State != step.state || (err == nil) != (step.refusal == "") || !strings.Contains(fmt.Sprint(err), step.refusal) {
			t.Fatalf("%+v gave %+v and %v", step, status, err)
		}
		equal(t, "the state of a device", processNamed(t, status, "sink").State, step.state)
		if step.state == supervisor.Running {
			awaitAdmitted(job, 3)
		}
	}
	clitest.AwaitGone(t, first)
	job.Ctl(verb("terminate"))
	result := job.Wait(0)
	equal(t, "timeframes in both folders", checkStored(t, filepath.Join(dir, "77")).Completed+checkStored(t, filepath.Join(dir, "78")).Completed, result.Timeframes.Admitted)
}

func TestThePoolIsResizedBetweenRuns(t *testing.T) {
	t.Parallel()
	job := startControlled(t, chain(t), "--memory=1MiB", "--max-in-flight=20", "source.words=131072", "source.count=20", "sink.delay=5ms")
	for _, memory := range []int64{64 << 20, 3 << 20} {
		status := job.Ctl(control.Request{Verb: "resize", Memory: memory})
		job.Ctl(verb("start"))
		after := job.Await("the input's end", func(s *supervisor.Status) bool { return s.Drained })
		if status.PoolBytes > memory || after.PoolBytes > memory || after.PoolBytes < 2<<20 {
			t.Errorf("a pool of %d had %d and then %d bytes", memory, status.PoolBytes, after.PoolBytes)
		}
		job.Ctl(verb("stop"))
	}
	job.Ctl(verb("terminate"))
	equal(t, "timeframes", job.Wait(0).Timeframes, allCompleted(40))
}

// freeze stops a device of a running job, and waits until the window is full.
func freeze(t *testing.T, job *clitest.Job, name string, window int) (pid int) {
	t.Helper()
	pid = processNamed(t, awaitAdmitted(job, 3), name).PID
	equal(t, "the signal", unix.Kill(pid, unix.SIGSTOP), nil)
	clitest.Until(t, "the freeze", func() bool { info, _ := proc.Look(pid); return info.State == "T" })
	job.Await("a full window", func(s *supervisor.Status) bool { return processNamed(t, s, name).Queued == window-1 })
	return pid
}

func TestAStopThatTimesOutNamesWhoIsLate(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t), "--max-in-flight=3", "source.delay=1ms")
	freeze(t, job, "sink", 3)
	_, err := job.Try(control.Request{Verb: "stop", Timeout: 200 * time.Millisecond})
	result := job.Wait(1)
	n := result.Timeframes.Admitted
	clitest.Contains(t, fmt.Sprint(err), fmt.Sprint("did not stop within 200ms: sink still has timeframe ", n-2), fmt.Sprintf("timeframe %d at sink", n))
	equal(t, "failed timeframes", result.Timeframes.Failed, 3)
}

func TestAStopUnderBacklogKeepsTheFinalSummary(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	job := startControlled(t, chain(t, theTally), "--max-in-flight=30", "--save=SUM/TOTAL", "--output", dir, "tally.delay=10ms")
	job.Ctl(control.Request{Verb: "start", Run: 42})
	job.Await("a backlog", func(s *supervisor.Status) bool { return s.InFlight > 20 })
	admitted := job.Ctl(verb("stop")).Timeframes.Admitted
	files := filepath.Join(dir, "42", "total*.tables", "*.arrow")
	equal(t, "the stored run and count", fmt.Sprint(column(t, files, "run"), column(t, files, "timeframes")), fmt.Sprintf("[42] [%d]", admitted))
}

func TestPropertiesAreDeliveredOrRefusedAtOnce(t *testing.T) {
	t.Parallel()
	job := startControlled(t, chain(t), "source.count=1")
	_, err := job.Try(control.Request{Verb: "start", Properties: map[string]string{"echo": strings.Repeat("x", 1<<20)}})
	clitest.Contains(t, fmt.Sprint(err), "the limit is 262144")
	job.Ctl(control.Request{Verb: "start", Run: 9, Properties: map[string]string{"echo": strings.Repeat("\x01", 260_000)}})
	job.AwaitOutput("property of 260000 bytes in run 9")
}

func TestOneSignalDrains(t *testing.T) {
	t.Parallel()
	for name, send := range map[string]func(*clitest.Job){
		"Ctrl-C":  func(job *clitest.Job) { _ = unix.Kill(-job.Process.Pid, unix.SIGINT) },
		"SIGTERM": func(job *clitest.Job) { _ = job.Process.Signal(unix.SIGTERM) },
		"two at once, as from timeout": func(job *clitest.Job) {
			for _, signal := range []unix.Signal{unix.SIGSTOP, unix.SIGINT, unix.SIGTERM, unix.SIGCONT} { // two of a kind might merge
				_ = job.Process.Signal(signal)
			}
		},
		"SIGTERM to each process, as from Slurm": func(job *clitest.Job) {
			processes := proc.Descendants(job.Process.Pid)
			_ = job.Process.Signal(unix.SIGTERM)
			for _, process := range processes {
				_ = unix.Kill(process.PID, unix.SIGTERM)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			job := start(t, chain(t, theWriter), "--output", dir, "--max-in-flight=10", "stage.delay=60ms")
			awaitAdmitted(job, 5)
			send(job)
			result := job.Wait(0)
			equal(t, "stopped early", result.StoppedEarly, true)
			equal(t, "stored timeframes", checkStored(t, dir), allCompleted(result.Timeframes.Admitted))
		})
	}
}

func TestASecondSignalAborts(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t), "sink.fault=hang")
	job.AwaitOutput(lastWords)
	processes := proc.Descendants(job.Process.Pid)
	_ = job.Process.Signal(unix.SIGINT)
	job.AwaitOutput("signal again to abort")
	_ = job.Process.Signal(unix.SIGINT)
	result := job.Wait(1)
	equal(t, "the failure", result.Failure.Message, "aborted by a second signal")
	equal(t, "completed timeframes", result.Timeframes.Completed, 4)
	checkGone(t, processes)
}
