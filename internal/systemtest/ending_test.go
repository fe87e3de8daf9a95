package systemtest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

func runCommand(t *testing.T, words ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), clitest.Patience)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, program, append([]string{"run"}, arguments(words)...)...)
}

// fullPipe returns a pipe that nobody reads, and to which any write blocks.
func fullPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	equal(t, "the pipe", err, nil)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	must(writer.Write(make([]byte, must(unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)))))
	return writer
}

func TestOutputThatNobodyReadsHoldsUpNeitherReportNorSignal(t *testing.T) {
	t.Parallel()
	for signal, status := range map[unix.Signal]int{unix.SIGTERM: 0, unix.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "report")
			command, pipe := runCommand(t, chain(t), "source.count=10", "--report", path), fullPipe(t)
			command.Stdout, command.Stderr = pipe, pipe
			equal(t, "the start", command.Start(), nil)
			var report supervisor.Report
			clitest.Until(t, "the report", func() bool {
				text, _ := os.ReadFile(path)
				return json.Unmarshal(text, &report) == nil
			})
			equal(t, "timeframes", report.Timeframes, allCompleted(10))
			processes := proc.Descendants(command.Process.Pid)
			_ = command.Process.Signal(signal)
			_ = command.Wait()
			equal(t, "the status", command.ProcessState.ExitCode(), status)
			clitest.AwaitGone(t, processes)
		})
	}
}

func TestAReportToStandardOutputKeepsWhatIsThere(t *testing.T) {
	t.Parallel()
	path := writeFile(t, "job.log", "an earlier job\n")
	log := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
	defer func() { _ = log.Close() }()
	command := runCommand(t, chain(t), "source.count=3", "--report=/dev/stdout")
	command.Stdout = log
	equal(t, "the run", command.Run(), nil)
	clitest.Contains(t, string(must(os.ReadFile(path))), "an earlier job", `"completed": 3`, "3 completed")
}

func TestWhatWouldFailLaterIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{"--report=/proc/report": "cannot be written", "--watchdog=-1s": "cannot be negative"} {
		command := runCommand(t, chain(t), "source.count=3", flag)
		output, _ := command.CombinedOutput()
		equal(t, "the status for "+flag, command.ProcessState.ExitCode(), 2)
		clitest.Contains(t, string(output), want)
	}
}

func TestSignalsEndAWorkflowWhoseSupervisorIsFrozen(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t))
	equal(t, "the freeze", unix.Kill(awaitAdmitted(job, 5).PID, unix.SIGSTOP), nil)
	_ = job.Process.Signal(unix.SIGINT)
	equal(t, "stopped early", job.Wait(0).StoppedEarly, true)
}

func TestFurtherSignalsKillASupervisorThatHangs(t *testing.T) {
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "workflow.yaml")
	equal(t, "the pipe", unix.Mkfifo(fifo, 0o600), nil)
	job := start(t, fifo)
	silent := must(os.OpenFile(fifo, os.O_WRONLY, 0)) // returns once the supervisor reads it
	defer func() { _ = silent.Close() }()
	clitest.Until(t, "the end", func() bool {
		if !strings.Contains(job.Output(), "killed") && len(proc.Descendants(job.Process.Pid)) > 0 {
			_ = job.Process.Signal(unix.SIGINT)
			time.Sleep(time.Second)
		}
		return job.Ended()
	})
	equal(t, "the failure", job.Wait(1).Failure.Message, "the supervisor was killed by SIGKILL")
}

func TestJobsMayShareAProcessID(t *testing.T) {
	t.Parallel()
	command := exec.CommandContext(t.Context(), "sh", "-c", `read go; exec "$@"`, "sh", program, "run", chain(t), "--set=source.count=3")
	gate := must(command.StdinPipe())
	equal(t, "the start", command.Start(), nil)
	other := must(control.Listen(strconv.Itoa(command.Process.Pid), func(context.Context, *control.Request) (none control.Reply[int]) { return none }))
	defer other.Close()
	fmt.Fprintln(gate)
	equal(t, "the run", command.Wait(), nil)
}

func TestEachRunLogsItsOwnProblems(t *testing.T) {
	t.Parallel()
	job := startControlled(t, chain(t), "source.count=120", "stage.omit-every=1")
	for range 2 {
		job.Ctl(verb("start"))
		job.Await("the end of the input", func(s *supervisor.Status) bool { return s.Drained })
		job.Ctl(verb("stop"))
	}
	job.Ctl(verb("terminate"))
	equal(t, "warnings of a first timeframe", strings.Count(job.Wait(3).Output, "timeframe 1 (counter 1) failed"), 2)
}

func TestAMonitorsBadInputLeavesTheStatusAlone(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t, theMonitor), "source.delay=5ms", "monitor.fault=bad-input", "monitor.at=1", "--controlled")
	job.Await("the monitor", func(s *supervisor.Status) bool { return processNamed(t, s, "monitor").State == supervisor.Ready })
	job.Ctl(verb("start"))
	job.AwaitOutput("a planned bad input")
	job.Ctl(verb("terminate"))
	job.Wait(0)
}

func TestTerminateDoesNotWaitForAStepThatHangs(t *testing.T) {
	t.Parallel()
	for step, want := range map[string]string{
		"configure": "source held up the workflow's end for 100ms (while configuring)",
		"start":     "source held up the workflow's end for 100ms (while starting the run)",
		"finish":    "the run did not stop within 100ms: sink still has",
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			hung := "source"
			if step == "finish" {
				hung = "sink"
			}
			job := start(t, chain(t), "--controlled", "--stop-timeout=0", hung+".fault=hang", hung+".when="+step)
			job.Await("the control socket", func(*supervisor.Status) bool { return true })
			go func() {
				_, _ = job.Try(verb("start"))
				_, _ = job.Try(verb("stop"))
			}()
			job.AwaitOutput(lastWords)
			_, _ = job.Try(control.Request{Verb: "terminate", Timeout: 100 * time.Millisecond})
			clitest.Contains(t, job.Wait(1).Failure.Message, want)
		})
	}
}

func TestTheKernelKillsAMonitorFirst(t *testing.T) {
	t.Parallel()
	status := startControlled(t, chain(t, theMonitor)).Ctl(verb("status"))
	equal(t, "its score", string(must(os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", processNamed(t, status, "monitor").PID)))), "1000\n")
}

func TestAPanicInRecoverLosesNeitherFirstCauseNorTable(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	result := start(t, chain(t, theWriter), "--output", dir, "--log-format=json", "stage.fault=exit3", "sink.bad-recovery=true").Wait(1)
	clitest.Contains(t, result.Failure.Message, "stage exited with status 3")
	clitest.Contains(t, result.Output, "recovering the files of sink: panic: a planned panic in Recover", `"msg":"about to recover"`)
	equal(t, "the table", checkStored(t, dir), result.Timeframes)
}

func TestAMonitorThatDiesAtTheEndLeavesNoUnfinishedFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	unfinished := func() int { return len(must(filepath.Glob(filepath.Join(dir, "*.part")))) }
	job := start(t, chain(t, theWriter+", expendable: true"), "--output", dir, "source.delay=5ms", "writer.sync-period=1h", "writer.hold=1h")
	status := job.Await("a sample", func(s *supervisor.Status) bool { return processNamed(t, s, "writer").Processed > 0 })
	writer := processNamed(t, status, "writer").PID
	equal(t, "the freeze", unix.Kill(writer, unix.SIGSTOP), nil)
	awaitAdmitted(job, 10)
	equal(t, "a file is open", unfinished() > 0, true)
	job.Ctl(verb("stop"))
	job.Wait(0)
	equal(t, "unfinished files", unfinished(), 0)
}
