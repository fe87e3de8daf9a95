package systemtest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

var kills = flag.Int("kills", 20, "workflows that are killed at random")

// checkGone checks that a job which has ended has left none of its processes.
func checkGone(tb testing.TB, processes []proc.Info) {
	tb.Helper()
	for _, process := range processes {
		if info, exists := proc.Look(process.PID); exists && info.Name == process.Name {
			tb.Errorf("%s has survived", info)
		}
	}
}

func TestEachFaultOfEachDeviceInEachStep(t *testing.T) {
	t.Parallel()
	for fault, end := range map[string]string{
		"exit3": "exited with status 3", "exit0": "exited with status 0", "panic": "exited with status 2",
		"segfault": "was killed by SIGSEGV", "kill": "was killed by SIGKILL",
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			for _, device := range []string{"source", "stage", "sink"} {
				for step, doing := range map[string]string{"configure": "(while configuring)", "process": "(at timeframe 5", "finish": "(at the end of the stream)"} {
					result := start(t, chain(t), "source.count=10", device+".fault="+fault, device+".when="+step).Wait(1)
					if failure := result.Failure; !strings.HasPrefix(failure.Message, device+" "+end+" "+doing) || !slices.Contains(failure.LastOutput, lastWords) && fault != "panic" {
						t.Errorf("%s in %s: %s", device, step, failure.Describe())
					}
					if fault == "panic" {
						clitest.Contains(t, result.Failure.Describe(), "panic: a planned panic")
					}
				}
			}
		})
	}
}

// By then the calls are sent ahead, and the last answers may still be on their way when the death is known.
func TestACrashAmongBriefCallsNamesItsTimeframe(t *testing.T) {
	t.Parallel()
	for i, device := range slices.Repeat([]string{"source", "stage", "sink"}, 3) {
		at := uint32(500 + i)
		result := start(t, chain(t), device+".fault=kill", fmt.Sprint(device, ".at=", at)).Wait(1)
		equal(t, "the timeframe of "+result.Failure.Message, result.Failure.Timeframe, at)
	}
}

func TestGrandchildrenDieToo(t *testing.T) {
	t.Parallel()
	for victim, message := range map[string]string{
		"a device": "sink was killed by SIGKILL", "the supervisor": "the supervisor was killed by SIGKILL", "the parent": "", "nobody": "",
	} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			job := start(t, chain(t), "source.delay=1ms", "stage.fault=daemon")
			var processes []proc.Info
			clitest.Until(t, "two sleepers", func() bool {
				processes = proc.Descendants(job.Process.Pid)
				return len(slices.DeleteFunc(slices.Clone(processes), func(p proc.Info) bool { return p.Name != "sleep" })) == 2
			})
			switch status := job.Ctl(verb("status")); victim {
			case "a device":
				_ = unix.Kill(processNamed(t, status, "sink").PID, unix.SIGKILL)
			case "the supervisor":
				_ = unix.Kill(status.PID, unix.SIGKILL)
			case "the parent":
				_ = job.Process.Kill()
				clitest.AwaitGone(t, processes)
				return
			case "nobody":
				job.Ctl(verb("terminate"))
				job.Wait(0)
			}
			if message != "" {
				clitest.Contains(t, job.Wait(1).Failure.Message, message)
			}
			checkGone(t, processes)
		})
	}
}

func TestASignalToOneDeviceIsItsEnd(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t), "source.delay=1ms")
	_ = unix.Kill(processNamed(t, awaitAdmitted(job, 1), "stage").PID, unix.SIGTERM)
	clitest.Contains(t, job.Wait(1).Failure.Message, "stage was terminated by SIGTERM")
}

func TestAWriterSavesWhatItHasWhenAnotherDies(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	result := start(t, chain(t, theWriter), "--output", dir, "--max-in-flight=1", "writer.sync-period=1h", "stage.fault=kill").Wait(1)
	equal(t, "the table", checkStored(t, dir), result.Timeframes)
	// A writer that is starved of CPU is killed before it has synced, and then nothing counts.
	if n := result.Timeframes; n.Admitted != 5 || n.Completed != 4 && n.Completed != 0 {
		t.Errorf("the counts are %+v", n)
	}
}

// TestChaos kills one process of a busy workflow at a random moment, and starts again in the same folder.
func TestChaos(t *testing.T) {
	t.Parallel()
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	words := []string{chain(t, theWriter, theTally, theMonitor), "--output", dir, "--overwrite", "--memory=2MiB", "--pipeline=stage:2",
		"source.words=8192", "source.vary=true", "stage.jitter=1ms", "writer.sync-period=15ms", "tally.period=5ms"}
	completed := 0
	for kill := 0; kill < *kills && !t.Failed(); kill++ {
		job := start(t, words...)
		status := job.AwaitState(supervisor.Running)
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		processes := proc.Descendants(job.Process.Pid)
		victims := append(slices.DeleteFunc(status.Processes, func(p supervisor.ProcessStatus) bool { return p.Expendable }),
			supervisor.ProcessStatus{Name: "the supervisor", PID: status.PID})
		victim := victims[random.IntN(len(victims))]
		equal(t, "the signal", unix.Kill(victim.PID, unix.SIGKILL), nil)
		result := job.Wait(1)
		clitest.Contains(t, result.Failure.Message, victim.Name+" was killed by SIGKILL")
		checkGone(t, processes)
		if slices.Contains(must(control.Sessions()), job.Session) {
			t.Error("the control socket is left")
		}
		if stored := checkStored(t, dir); victim.PID != status.PID {
			equal(t, "the table", stored, result.Timeframes)
			equal(t, "unfinished files", fmt.Sprint(must(filepath.Glob(filepath.Join(dir, "*.part")))), "[]")
		}
		completed += result.Timeframes.Completed
	}
	start(t, append(words, "source.count=20")...).Wait(0)
	equal(t, "the last run's table", checkStored(t, dir), allCompleted(20))
	equal(t, "unfinished files", fmt.Sprint(must(filepath.Glob(filepath.Join(dir, "*.part")))), "[]")
	t.Logf("%d kills, %d timeframes completed", *kills, completed)
}

func TestUnsoundMessagesStopTheWorkflow(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string]string{
		"version": "build both with one release", "malformed": "malformed message", "gap": "message 1 arrived where 4 was due",
		"stale": "it is stale", "unleased": "larger than its memory", "hang-up": "lost its connection",
	} {
		result := start(t, chain(t), "stage.env="+impostorMark+"="+kind).Wait(1)
		equal(t, "the culprit", result.Failure.Device, "stage")
		clitest.Contains(t, result.Failure.Message, want)
	}
}

func TestTheWatchdogShowsStacksAndWhoWaits(t *testing.T) {
	t.Parallel()
	result := start(t, chain(t), "--watchdog=5s", "stage.fault=hang").Wait(1)
	clitest.Contains(t, result.Failure.Describe(), "stage made no progress for 5s (at timeframe 5", "sink waits for stage")
	clitest.Contains(t, result.Output, "warning: stage has made no progress", "systemtest.hangForEver")
}

func TestTheWatchdogSparesProgressWaitsAndWrappers(t *testing.T) {
	t.Parallel()
	gate, open := newGate(t)
	job := start(t, chain(t, stageBetween("wrapped", "A", "C")), "--watchdog=5s", "source.count=5", "source.idle=true",
		"stage.fault=progress", "stage.gate="+gate, "wrapped.fault=gate", "wrapped.gate="+gate, "wrapped.wrapper=env")
	job.AwaitOutput("[wrapped] " + lastWords)
	time.Sleep(6 * time.Second)
	open()
	job.Ctl(verb("stop"))
	equal(t, "timeframes", job.Wait(0).Timeframes, allCompleted(5))
}
