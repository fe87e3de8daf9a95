package systemtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func allCompleted(n int) supervisor.Timeframes {
	return supervisor.Timeframes{Admitted: n, Completed: n}
}

func TestEachTimeframeReachesTheSinkOnce(t *testing.T) {
	t.Parallel()
	result := start(t, chain(t), "--pipeline=stage:4", "source.count=10000", "stage.jitter=300us").Wait(0)
	equal(t, "timeframes", result.Timeframes, allCompleted(10000))
	equal(t, "arrivals", result.Totals["TST/B"], 10000)
	equal(t, "sporadic arrivals", result.Totals["TST/RARE"], 1000)
	if regexp.MustCompile(`(?i)warn|error`).MatchString(result.Output) {
		t.Errorf("a healthy run printed:\n%s", result.Output)
	}
}

// newGate returns the path of a gate, and what opens it.
func newGate(t *testing.T) (path string, open func()) {
	path = filepath.Join(t.TempDir(), "gate")
	return path, func() { _ = must(os.Create(path)).Close() }
}

func TestAJoinWaitsForItsLateSide(t *testing.T) {
	t.Parallel()
	gate, open := newGate(t)
	job := start(t, chain(t, stageBetween("late", "A", "C")), "source.count=200", "late.fault=gate", "late.gate="+gate)
	job.AwaitOutput(lastWords)
	time.Sleep(2 * time.Second)
	status := job.Ctl(verb("status"))
	equal(t, "the sink", processNamed(t, status, "sink").Activity, "waits for late")
	equal(t, "the bottleneck", status.Bottleneck, "late")
	open()
	result := job.Wait(0)
	equal(t, "arrivals from both sides", [2]int64{result.Totals["TST/B"], result.Totals["TST/C"]}, [2]int64{200, 200})
}

func TestAnOmittedOutputFailsItsTimeframe(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	result := start(t, chain(t, theWriter), "--output", dir, "source.count=30", "stage.omit-every=10").Wait(3)
	equal(t, "timeframes", result.Timeframes, supervisor.Timeframes{Admitted: 30, Completed: 27, Failed: 3})
	equal(t, "the table", checkStored(t, dir), result.Timeframes)
	equal(t, "the cause", result.Problems[1].Causes[0], "stage: returned without its output TST/B")
	clitest.Contains(t, result.Output, "made up: timeframe 20 (counter 20) failed")
}

func TestAbsentDataNeedsNoCode(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	result := start(t, chain(t, theWriter), "--output", dir, "source.count=30", "source.absent-every=3").Wait(0)
	equal(t, "timeframes", result.Timeframes, allCompleted(30))
	equal(t, "arrivals", result.Totals["TST/B"], 20)
	clitest.Contains(t, column(t, filepath.Join(dir, "timeframes*"), "cause")[2], "stage was passed over: no TST/A")
}

func TestAnErrorStopsAllOrFailsItsTimeframe(t *testing.T) {
	t.Parallel()
	stopped := start(t, chain(t), "source.count=30", "stage.fault=error").Wait(1)
	equal(t, "the failure", stopped.Failure.Message, "stage failed: a planned error (at timeframe 5: counter 5 of made up)")
	failed := start(t, chain(t), "source.count=30", "stage.fault=error", "stage.on-error=fail").Wait(3)
	equal(t, "timeframes", failed.Timeframes, supervisor.Timeframes{Admitted: 30, Completed: 29, Failed: 1})
}

func TestMistakesAreRefusedBeforeTheStart(t *testing.T) {
	t.Parallel()
	for _, mistake := range []struct{ words, want []string }{
		{[]string{chain(t, stageBetween("picky", "RARE", "C"))}, []string{"test.yaml:5", "picky", "source", "sporadic"}},
		{[]string{chain(t, stageBetween("lonely", "AA", "C"))}, []string{"test.yaml:5", "lonely", "TST/AA", "TST/A"}},
		{[]string{chain(t), workflow(t, theStage)}, []string{"test.yaml:3", "test.yaml:2", "stage"}},
		{[]string{chain(t), "--pipeline=stag:2"}, []string{"stag", "stage"}},
		{[]string{chain(t), "snk.delay=1s"}, []string{"snk", "sink"}},
		{[]string{chain(t), "sink.dealy=1s"}, []string{"dealy", "delay"}},
		{[]string{chain(t), "stage.expendable=true"}, []string{"sink", "stage", "expendable"}},
		{[]string{chain(t, theTally), "--pipeline=tally:2", "--save=SUM/TOTAL"}, []string{"tally", "merge"}},
		{[]string{chain(t), "--memory=1PiB"}, []string{"--memory", "has only"}},
		{[]string{chain(t), "stage.cpus=1023"}, []string{"stage", "core 1023"}},
		{[]string{chain(t), "stage.numa=63"}, []string{"stage", "NUMA node 63"}},
		{[]string{chain(t), "stage.wrapper=no-such-profiler"}, []string{"stage", "no-such-profiler"}},
	} {
		result := start(t, append(mistake.words, "source.fault=exit3", "source.when=configure")...).Wait(2)
		clitest.Contains(t, result.Failure.Message, mistake.want...)
		if strings.Contains(result.Output, lastWords) {
			t.Errorf("%q started a device", mistake.words)
		}
	}
}

func TestATightPoolMakesSteadyProgress(t *testing.T) {
	t.Parallel()
	// The sink holds A and B, of up to 512 KiB each.
	const memory = 1 << 20 * 5 / 2
	result := start(t, chain(t), fmt.Sprint("--memory=", memory), "--max-in-flight=500", "--pipeline=stage:3",
		"source.count=500", "source.words=65536", "source.vary=true", "stage.jitter=1ms").Wait(0)
	equal(t, "timeframes", result.Timeframes, allCompleted(500))
	if result.PoolPeakBytes == 0 || result.PoolPeakBytes > memory {
		t.Errorf("the pool had %d bytes", result.PoolPeakBytes)
	}
}

func TestATimeframeThatCannotFitNamesItsNeed(t *testing.T) {
	t.Parallel()
	words := []string{chain(t), "--output", t.TempDir(), "source.count=3", "source.words=1000000"}
	result := start(t, append(words, "--memory=12MiB")...).Wait(1)
	clitest.Contains(t, result.Failure.Message, "timeframe 1 does not fit in the pool of 12 MiB", "Give at least --memory 16MiB")
	equal(t, "timeframes", result.Timeframes, supervisor.Timeframes{Admitted: 1, Failed: 1})
	start(t, append(words, "--memory=16MiB")...).Wait(0)
}

func TestTheStatusNamesTheSlowStage(t *testing.T) {
	t.Parallel()
	job := start(t, workflow(t, theSource, stageBetween("first", "A", "C"), stageBetween("slow", "C", "D"), stageBetween("last", "D", "B"), theSink),
		"--max-in-flight=7", "slow.delay=200ms")
	status := job.Await("a backlog", func(s *supervisor.Status) bool { return processNamed(t, s, "slow").Queued == 6 })
	equal(t, "the bottleneck", status.Bottleneck, "slow")
	equal(t, "timeframes in flight", status.InFlight, 7)
	equal(t, "the source", processNamed(t, status, "source").Activity, "waits for one of 7 timeframes in flight to finish")
	equal(t, "a victim", processNamed(t, status, "last").Activity, "waits for slow")
}

func TestSummariesOfReplicasAreMerged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	job := start(t, chain(t, theTally, "name: tally-merger"), "--pipeline=tally:3", "--save=SUM/MERGED", "--output", dir,
		"source.count=100", "source.idle=true", "tally.period=10ms", "tally.jitter=1ms")
	job.Await("totals on the timer", func(s *supervisor.Status) bool { return s.Totals["parts"] > 6 && s.Timeframes.Admitted == 100 })
	job.Ctl(verb("stop"))
	job.Wait(0)
	if got := column(t, filepath.Join(dir, "merged.tables", "*.arrow"), "counters"); !slices.Equal(got, []string{"5050"}) {
		t.Errorf("the merged sums are %q", got)
	}
}
