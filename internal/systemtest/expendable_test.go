package systemtest

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

var theMonitor = stageBetween("monitor", "B", "SEEN") + ", expendable: true"

func monitorOf(result clitest.Result) supervisor.DeviceReport {
	return result.Devices[slices.IndexFunc(result.Devices, func(d supervisor.DeviceReport) bool { return d.Name == "monitor" })]
}

func TestAMonitorCannotHoldUpTheRest(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]struct {
		signal unix.Signal
		words  []string
	}{
		"killed":            {signal: unix.SIGKILL},
		"frozen":            {signal: unix.SIGSTOP},
		"slow":              {words: []string{"monitor.delay=1s"}},
		"hung":              {words: []string{"monitor.fault=hang", "monitor.at=1"}},
		"failing":           {words: []string{"monitor.fault=error", "monitor.at=1"}},
		"never configuring": {words: []string{"monitor.fault=hang", "monitor.when=configure"}},
		"dying at once":     {words: []string{"monitor.fault=panic", "monitor.when=configure"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With this hold, nothing but skipping lets the rest go on.
			job := start(t, append(harm.words, chain(t, theMonitor), "--memory=4MiB", "source.words=4096", "monitor.hold=1h")...)
			if status := awaitAdmitted(job, 10); harm.signal != 0 {
				equal(t, "the signal", unix.Kill(processNamed(t, status, "monitor").PID, harm.signal), nil)
			}
			awaitAdmitted(job, 500)
			job.Ctl(verb("stop"))
			result := job.Wait(0)
			monitor := monitorOf(result)
			accounted := monitor.Processed
			for skipped := range maps.Values(monitor.Skipped) {
				accounted += skipped
			}
			equal(t, "timeframes processed or skipped", int(accounted), result.Timeframes.Completed)
			if len(monitor.Skipped) == 0 {
				t.Error("the monitor skipped nothing")
			}
		})
	}
}

func TestAHungMonitorIsRestartedAfterItsHold(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t, theMonitor), "source.delay=1ms", "monitor.fault=hang", "monitor.at=1", "monitor.hold=500ms")
	job.Await("the monitor's return at nice level 19", func(s *supervisor.Status) bool {
		monitor := processNamed(t, s, "monitor")
		priority, _ := unix.Getpriority(unix.PRIO_PROCESS, monitor.PID)
		return monitor.Restarts > 0 && monitor.Processed > 0 && priority == 20-19
	})
	job.Ctl(verb("stop"))
	clitest.Contains(t, job.Wait(0).Output, "monitor did not answer within its hold of 500ms (at timeframe 1")
}

func TestARestartedWriterGoesOnWithItsFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	job := start(t, chain(t, theWriter+", expendable: true"), "--output", dir, "source.delay=2ms", "writer.sync-period=10ms")
	files := func() int { return len(must(filepath.Glob(filepath.Join(dir, "b-*.arrow")))) }
	clitest.Until(t, "a file", func() bool { return files() > 0 })
	_ = unix.Kill(processNamed(t, job.Ctl(verb("status")), "writer").PID, unix.SIGKILL)
	job.Await("the restart", func(s *supervisor.Status) bool { return processNamed(t, s, "writer").Restarts > 0 })
	before := files()
	clitest.Until(t, "another file", func() bool { return files() > before })
	job.Ctl(verb("stop"))
	job.Wait(0)
	equal(t, "the first stored timeframe", column(t, filepath.Join(dir, "b-*.arrow"), "tf")[0], "1")
}

func TestSamplesAreTheSameEachTime(t *testing.T) {
	t.Parallel()
	sample := func(words ...string) (taken []string, notTaken int64) {
		dir := t.TempDir()
		// So few timeframes are sampled that none can be skipped for another cause.
		result := start(t, append(words, chain(t, theMonitor), "--save=TST/SEEN", "--output", dir, "source.count=40", "source.words=1", "monitor.sample=0.07")...).Wait(0)
		return column(t, filepath.Join(dir, "seen*.arrow"), "tf"), monitorOf(result).Skipped[scheduler.SkipNotSampled]
	}
	first, notTaken := sample()
	again, _ := sample("--pipeline=stage:3", "stage.jitter=1ms")
	other, _ := sample("monitor.sample-seed=2")
	if len(first) == 0 || len(first)+int(notTaken) != 40 || !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("sampled %v and not %d, then %v, and with another seed %v", first, notTaken, again, other)
	}
}
