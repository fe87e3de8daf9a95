package jobs_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

// BenchmarkOverhead times whole tasks of one word each, with the syncs of their files, less the command's start and end.
func BenchmarkOverhead(b *testing.B) {
	const tasks = 500
	for _, kind := range []string{"run", "farm"} {
		b.Run(kind, func(b *testing.B) {
			s, runs := newFarm(b), 0
			seconds := func(input string) float64 {
				runs++
				args, began := []string{"words", "--input=" + input, fmt.Sprint("--output=out", runs)}, time.Now()
				if kind == "run" {
					s.start(append([]string{"jobs", "run"}, args...)...).wait(0)
				} else {
					s.queue(append([]string{"jobs", "submit"}, args...)...).wait(0)
					s.work("a").wait(0)
				}
				return time.Since(began).Seconds()
			}
			s.fill(tasks+1, "")
			for b.Loop() {
				one := seconds("in/000.words")
				b.ReportMetric(1000*one, "ms/command")
				b.ReportMetric(1000*(seconds("in")-one)/tasks, "ms/task")
			}
		})
	}
}

// BenchmarkTwoWorkers compares two workers on two cores with one on both, and with one on a single core.
// Even on one thread a worker uses more than a core, since it reads and commits beside its workflow.
func BenchmarkTwoWorkers(b *testing.B) {
	s := newSite(b)
	s.start("simulate", "--preset=pbpb", "--no-truth", "--output=raw").wait(0)
	s.start("run", "tpc-sync", "--input=raw", "--pad-map=raw/pad-map", "--orbits=2", "--bz=-5.00668", "--output=made").wait(0)
	s.check(os.Mkdir(s.path("ctf"), 0o777))
	for i := range 12 {
		s.check(os.Link(s.path("made/"+s.folders("made")[0]), s.path(fmt.Sprint("ctf/", i, ".root"))))
	}
	taskset := refdata.Program(b, "taskset")
	seconds := func(workers int, cores string) float64 {
		// Children inherit the cores from this process.
		s.check(exec.Command(taskset, "--all-tasks", "--pid", "--cpu-list", cores, fmt.Sprint(os.Getpid())).Run())
		s.check(os.RemoveAll(s.path("out")))
		began := time.Now()
		s.start("jobs", "run", "tpc-async", "--input=ctf", "--output=out", "--gpu=off", "--threads=1", fmt.Sprint("--workers=", workers)).wait(0)
		return time.Since(began).Seconds()
	}
	for b.Loop() {
		alone, one, two := seconds(1, "0"), seconds(1, "0,1"), seconds(2, "0,1")
		b.ReportMetric(alone/two, "speedup-with-a-core-each")
		b.ReportMetric(one/two, "speedup-on-two-cores")
	}
}

// BenchmarkSubmit has a server with NATS's defaults. One with sync_interval: always takes an fsync for each task.
func BenchmarkSubmit(b *testing.B) {
	for _, tasks := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(tasks), func(b *testing.B) {
			s := newSite(b)
			s.startKillableQueue()
			s.fill(tasks, "")
			report := func(unit, expected string, start func() *process) {
				began := time.Now()
				start().wait(0, expected)
				b.ReportMetric(time.Since(began).Seconds(), unit)
			}
			for b.Loop() {
				report("s/submit", fmt.Sprint("queued ", tasks), func() *process { return s.submit() })
				report("s/repeat", "queued 0", func() *process { return s.submit() })
				report("s/status", fmt.Sprint(tasks, " waiting"), func() *process { return s.queue("jobs", "status") })
				report("s/cancel", "cancelled", func() *process { return s.queue("jobs", "cancel") })
			}
		})
	}
}
