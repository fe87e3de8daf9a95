package accel_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func run(t *testing.T, status int, flags []string, more ...string) clitest.Result {
	t.Helper()
	return clitest.Run(t, status, program, slices.Concat([]string{"roots"}, flags, more)...)
}

func expectOnCPU(t *testing.T, result clitest.Result, timeframes int64) {
	t.Helper()
	if got := result.Totals["on_cpu"]; got != timeframes {
		t.Errorf("%d timeframes were done on the CPU instead of %d\n%s", got, timeframes, result.Output)
	}
}

func TestBothBackEndsRunEmbeddedCode(t *testing.T) {
	for mode, arch := range map[string]string{"auto": "gfx906", "hip": "gfx942", "cuda": "sm_90"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			standIn, flags := install(t, gputest.Config{Arch: arch}, mode)
			standIn.Forget()
			result := run(t, 0, flags)
			expectOnCPU(t, result, 0)
			if clitest.Contains(t, result.Output, "rooter ran on", arch); result.Totals["gpu_microseconds"] == 0 {
				t.Errorf("no kernel time in %v", result.Totals)
			}
			if compiles := standIn.Journal("compile"); len(compiles) > 0 || strings.Contains(result.Output, "warning:") {
				t.Errorf("compiled %q, and printed\n%s", compiles, result.Output)
			}
		})
	}
}

func TestEachReplicaHasItsOwnGPU(t *testing.T) {
	t.Parallel()
	standIn, flags := install(t, gputest.Config{GPUs: 4}, "hip")
	expectOnCPU(t, run(t, 0, flags, "--pipeline=rooter:3", "--set=source.timeframes=12"), 0)
	if got := slices.Sorted(slices.Values(standIn.Journal("load"))); !slices.Equal(got, []string{"load on GPU 0", "load on GPU 1", "load on GPU 2"}) {
		t.Errorf("got %q", got)
	}
}

func TestSelfTestIsRememberedAndSetUpOutlastsRuns(t *testing.T) {
	t.Parallel()
	standIn, flags := install(t, gputest.Config{}, "hip")
	run(t, 0, flags)
	if got := len(standIn.Journal("launch keep")); got != 1+4 {
		t.Errorf("%d launches for a self-test and 4 timeframes", got)
	}
	standIn.Forget()
	job := clitest.Start(t, program, append(flags, "roots", "--controlled")...)
	job.AwaitState(supervisor.Ready)
	for number := range uint32(2) {
		job.Ctl(control.Request{Verb: "start", Run: number + 1})
		clitest.Until(t, "the run's timeframes", func() bool { return len(standIn.Journal("launch keep")) >= 4*int(number+1) })
		job.Ctl(control.Request{Verb: "stop"})
	}
	job.Ctl(control.Request{Verb: "terminate"})
	job.Wait(0)
	if launches, loads := len(standIn.Journal("launch keep")), len(standIn.Journal("load")); launches != 8 || loads != 1 {
		t.Errorf("%d launches and %d loads for two runs of 4 timeframes", launches, loads)
	}
}

func TestUnusableGPU(t *testing.T) {
	for name, c := range map[string]struct {
		config gputest.Config
		cause  string
		warns  bool
	}{
		"absent": {gputest.Config{GPUs: -1}, "sees no card", false},
		"wrong":  {gputest.Config{Wrong: "keep"}, "fails its self-test on hip GPU 0 (stand-in, gfx908): wrong result: root 0 is", true},
		"broken": {gputest.Config{Fault: "count"}, "hipErrorIllegalAddress", true},
		"tiny":   {gputest.Config{Memory: 1000}, "out of GPU memory", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, flags := install(t, c.config, "auto")
			result := run(t, 0, flags)
			expectOnCPU(t, result, 4)
			clitest.Contains(t, result.Output, "using the CPU", c.cause)
			if strings.Contains(result.Output, "warning:") != c.warns {
				t.Errorf("a warning is due: %v\n%s", c.warns, result.Output)
			}
			_, flags = install(t, c.config, "hip")
			clitest.Contains(t, run(t, 2, flags).Output, "--gpu hip", c.cause)
		})
	}
}

func TestDriverThatAbortsTheProcess(t *testing.T) {
	t.Parallel()
	_, flags := install(t, gputest.Config{Crash: "count"}, "auto")
	result := run(t, 0, flags, "--pipeline=rooter:2")
	expectOnCPU(t, result, 4)
	clitest.Contains(t, result.Output, "while configuring, and is started again with gpu=off")
	clitest.Contains(t, run(t, 1, flags, "--set=rooter.gpu=hip").Failure.Message, "rooter")
	_, flags = install(t, gputest.Config{Crash: "count", After: 2}, "auto")
	clitest.Contains(t, run(t, 1, flags).Failure.Message, "rooter", "timeframe 2")
}

func TestOffLoadsNothing(t *testing.T) {
	t.Parallel()
	standIn, flags := install(t, gputest.Config{}, "off")
	expectOnCPU(t, run(t, 0, flags), 4)
	if loads := standIn.Journal("load"); len(loads) > 0 {
		t.Errorf("got %q", loads)
	}
}

func TestFaultDuringARun(t *testing.T) {
	t.Parallel()
	config := gputest.Config{Fault: "keep", After: 2} // the self-test, and one timeframe
	_, flags := install(t, config, "auto")
	result := run(t, 0, flags)
	expectOnCPU(t, result, 3)
	clitest.Contains(t, result.Output, "using the CPU from now on", "timeframe=2", "went on with the CPU after a fault")
	_, flags = install(t, config, "hip")
	clitest.Contains(t, run(t, 1, flags, "--set=rooter.on-error=fail").Output, "timeframe 2", "hipErrorIllegalAddress", "keep")
}

func TestTimeframeTooLargeForTheGPU(t *testing.T) {
	t.Parallel()
	_, flags := install(t, gputest.Config{}, "auto")
	result := run(t, 0, flags, "--gpu-memory=200KiB", "--set=source.least=30000", "--set=source.most=30000")
	expectOnCPU(t, result, 4)
	clitest.Contains(t, result.Output, "using the CPU for one timeframe", "out of GPU memory")
}

func TestStallStopsTheWorkflow(t *testing.T) {
	t.Parallel()
	_, flags := install(t, gputest.Config{Stall: "offsets", After: 3}, "auto")
	result := run(t, 1, flags, "--set=rooter.on-error=fail")
	clitest.Contains(t, result.Failure.Message, "rooter", "timeframe 3", "hip GPU 0", "has stalled for 5s in kernel offsets")
}

// The stand-in fails a test in which a registered page is punched out.
var underPressure = []string{"--memory=3MiB", "--set=source.least=70000", "--set=source.most=180000"}

func TestPoolIsPinnedAndNeverPunchedMeanwhile(t *testing.T) {
	t.Parallel()
	standIn, flags := install(t, gputest.Config{GPUs: 2}, "hip")
	run(t, 0, flags, append(underPressure, "--pipeline=rooter:2", "--set=source.timeframes=30")...)
	registered, pinnedCopies := len(standIn.Journal("register")), len(standIn.Journal("pinned copy"))
	if unregistered := len(standIn.Journal("unregister")); pinnedCopies < 30 || registered != unregistered || registered < 10 {
		t.Errorf("%d registrations, %d ended, and %d pinned copies", registered, unregistered, pinnedCopies)
	}
}

func TestRegistrationsLast(t *testing.T) {
	t.Parallel()
	standIn, flags := install(t, gputest.Config{}, "hip")
	run(t, 0, flags, "--max-in-flight=1", "--set=source.timeframes=10", "--set=source.least=70000", "--set=source.most=70000")
	if registered, pinnedCopies := len(standIn.Journal("register")), len(standIn.Journal("pinned copy")); registered > 2 || pinnedCopies < 10 {
		t.Errorf("%d registrations for %d pinned copies", registered, pinnedCopies)
	}
}

func TestUnpinnableMemoryStillWorks(t *testing.T) {
	t.Parallel()
	_, flags := install(t, gputest.Config{Unpinnable: true}, "hip")
	result := run(t, 0, flags, underPressure...)
	if strings.Count(result.Output, "cannot be pinned") != 1 {
		t.Errorf("expected one warning:\n%s", result.Output)
	}
}

func TestFrozenPinnerIsNamed(t *testing.T) {
	t.Parallel()
	_, flags := install(t, gputest.Config{}, "hip")
	job := clitest.Start(t, program, slices.Concat(flags, underPressure, []string{"roots", "--controlled", "--watchdog=8s"})...)
	job.AwaitState(supervisor.Ready)
	job.Ctl(control.Request{Verb: "start", Run: 1})
	job.Await("the end of the input", func(s *supervisor.Status) bool { return s.Drained })
	status := job.Ctl(control.Request{Verb: "stop"})
	if err := syscall.Kill(status.Processes[1].PID, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	clitest.Until(t, "the process to stop", func() bool {
		info, _ := proc.Look(status.Processes[1].PID)
		return info.State == "T"
	})
	if after := job.Ctl(control.Request{Verb: "resize", Memory: 64 << 10}); after.PoolBytes != status.PoolBytes || status.PoolBytes == 0 {
		t.Errorf("the pool went from %d to %d bytes while it was pinned", status.PoolBytes, after.PoolBytes)
	}
	clitest.Contains(t, job.Wait(1).Failure.Message, "rooter", "has not given up pinned memory")
}
