package systemtest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// cpuOf is the processor time that the processes have used.
func cpuOf(pids []int) (total time.Duration) {
	for _, pid := range pids {
		total += proc.CPUTime(pid)
	}
	return total
}

// timeRun makes one run of a controlled job, and returns the processor time that it took.
func timeRun(job *clitest.Job) time.Duration {
	pids := pidsOf(job.Ctl(verb("status")))
	before := cpuOf(pids)
	job.Ctl(verb("start"))
	for !job.Ctl(verb("status")).Drained {
		time.Sleep(200 * time.Millisecond) // each look costs a little
	}
	defer job.Ctl(verb("stop"))
	return cpuOf(pids) - before
}

// startObserved starts a job that exports metrics each second, traces 1 %, and is asked what an open console asks.
func startObserved(b *testing.B, program string, args ...string) *clitest.Job {
	_, url := startReceiver(b, "http/protobuf")
	job := clitest.Start(b, withEnvironment(b, program, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_METRIC_EXPORT_INTERVAL=1000",
		"OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01"), append(args, "--listen=:0")...)
	address, token := consoleOf(job)
	key := logIn(address, token)
	ask := time.NewTicker(time.Second)
	var asking sync.WaitGroup
	b.Cleanup(asking.Wait)
	asking.Go(func() {
		for ; b.Context().Err() == nil; <-ask.C {
			for _, path := range []string{"/api/state", "/api/details", "/api/plots?view=Clusters&choice=sector+0,+row+30", "/metrics"} {
				request("GET", address+path, "Authorization", key)
			}
		}
	})
	return job
}

// compareObserved compares the processor time of a workflow with and without all telemetry, in turns.
func compareObserved(b *testing.B, words func() []string) {
	driftline := clitest.Driftline(b)
	plain, observed := clitest.Start(b, driftline, words()...), startObserved(b, driftline, words()...)
	for _, job := range []*clitest.Job{plain, observed} {
		job.AwaitState(supervisor.Ready)
		timeRun(job) // gets the pool its pages
	}
	var ratios []float64
	for b.Loop() {
		less := timeRun(plain)
		ratios = append(ratios, timeRun(observed).Seconds()/less.Seconds())
	}
	slices.Sort(ratios)
	b.ReportMetric(100*(ratios[len(ratios)/2]-1), "%-more-cpu")
}

func BenchmarkObservedHop(b *testing.B) {
	devices := []string{"name: bench-source, outputs: {out: BCH/P0}, options: {timeframes: 20000, stamp: 0}"}
	for i := range 3 {
		devices = append(devices, fmt.Sprintf("name: hop%d, type: bench-relay, inputs: {in: BCH/P%d}, outputs: {out: BCH/P%d}", i, i, i+1))
	}
	compareObserved(b, func() []string { return []string{workflow(b, devices...), "--controlled"} })
}

func BenchmarkObservedClusters(b *testing.B) {
	dir := b.TempDir()
	must(exec.Command(clitest.Driftline(b), "simulate", "--preset=pbpb", "--no-truth", "--output", dir).Output())
	compareObserved(b, func() []string {
		return []string{"tpc-clusters", "--controlled", "--input", dir, "--pad-map", filepath.Join(dir, "pad-map"), "--loop=8", "--output", b.TempDir()}
	})
}

// BenchmarkHungMonitor compares the rates of two chains, of which one has a hung monitor.
// They take short turns, so that both see the same machine.
func BenchmarkHungMonitor(b *testing.B) {
	const turn = 100 * time.Millisecond
	jobs := []*clitest.Job{
		start(b, chain(b), "source.words=16384"),
		start(b, chain(b, theMonitor), "source.words=16384", "monitor.fault=hang", "monitor.at=1", "monitor.hold=1h"),
	}
	var supervisors, admitted [2]int
	for i, job := range jobs {
		status := awaitAdmitted(job, 100)
		supervisors[i], admitted[i] = status.PID, status.Timeframes.Admitted
		_ = unix.Kill(status.PID, unix.SIGSTOP)
	}
	var ratios []float64
	for b.Loop() {
		var rates [2]float64
		for i, job := range jobs {
			began := time.Now()
			_ = unix.Kill(supervisors[i], unix.SIGCONT)
			time.Sleep(turn)
			now := job.Ctl(verb("status")).Timeframes.Admitted
			_ = unix.Kill(supervisors[i], unix.SIGSTOP)
			rates[i], admitted[i] = float64(now-admitted[i])/time.Since(began).Seconds(), now
		}
		ratios = append(ratios, rates[1]/rates[0])
	}
	for _, pid := range supervisors {
		_ = unix.Kill(pid, unix.SIGCONT)
	}
	slices.Sort(ratios)
	b.ReportMetric(100*(1-ratios[len(ratios)/2]), "%-slower")
}

func BenchmarkCrashToAllGone(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		job := start(b, chain(b, theWriter, theTally, theMonitor), "--output", b.TempDir(), "--pipeline=stage:8", "source.delay=1ms")
		victim := processNamed(b, awaitAdmitted(job, 100), "sink").PID
		processes := proc.Descendants(job.Process.Pid)
		b.StartTimer()
		_ = unix.Kill(victim, unix.SIGKILL)
		job.Wait(1)
		checkGone(b, processes)
	}
}

func BenchmarkStopThenStart(b *testing.B) {
	job := startControlled(b, chain(b, theWriter, theTally, theMonitor), "--output", b.TempDir(), "source.idle=true")
	job.Ctl(verb("start"))
	for b.Loop() {
		job.Ctl(verb("stop"))
		job.Ctl(verb("start"))
	}
}

// BenchmarkLargeNode starts 400 devices, and looks at them while they are idle after some work.
func BenchmarkLargeNode(b *testing.B) {
	const devices, idleTime = 400, 10 * time.Second
	path := tree(b, devices)
	for b.Loop() {
		began := time.Now()
		job := start(b, path, "source.count=100", "source.idle=true")
		pids := pidsOf(job.AwaitState(supervisor.Running))
		b.ReportMetric(time.Since(began).Seconds(), "s-to-running")
		job.Await("the work", func(s *supervisor.Status) bool { return s.Timeframes.Completed == 100 })
		time.Sleep(time.Second)
		before := cpuOf(pids)
		time.Sleep(idleTime)
		b.ReportMetric((cpuOf(pids)-before).Seconds()*1e3/idleTime.Seconds()/devices, "idle-cpu-ms/s/device")
		var most int64
		for _, pid := range pids[1:] {
			most = max(most, proc.PrivateBytes(pid))
		}
		b.ReportMetric(float64(most)/(1<<20), "private-MiB/device")
		b.ReportMetric(float64(proc.PrivateBytes(pids[0]))/(1<<20), "supervisor-MiB")
		job.Ctl(verb("terminate"))
		job.Wait(0)
	}
}
