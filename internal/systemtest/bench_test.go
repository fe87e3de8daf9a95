package systemtest

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// parts is a timeframe of many parts with their headers, whose contents nobody touches.
type parts struct {
	Link, Orbit []uint32
	Body        dpl.List[uint8] `arrow:"body,list"`
	// MadeNs is when the source sent it, by the monotonic clock.
	MadeNs int64
}

const partCount, partBytes = 360, 64 << 10

func monotonicNs() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return now.Nano()
}

func makeParts(ctx context.Context, tf *dpl.Timeframe, out *dpl.Output[parts]) (*parts, error) {
	made, err := out.MakeUnzeroed(ctx, tf, partCount, partCount*partBytes)
	for i := 0; err == nil && i < partCount; i++ {
		made.Link[i], made.Orbit[i], made.Body.Offsets[i+1] = uint32(i), tf.Counter, int64(i+1)*partBytes
	}
	return made, err
}

type partsSource struct {
	Out   dpl.Output[parts] `data:"TST/P0"`
	Count uint32            `option:"count" help:"Timeframes in a run."`
}

func (s *partsSource) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if tf.Counter = tf.Number; tf.Number > s.Count {
		return dpl.ErrEndOfStream
	}
	made, err := makeParts(ctx, tf, &s.Out)
	if err == nil {
		made.MadeNs = monotonicNs()
	}
	return err
}

type partsStage struct {
	In        dpl.Input[parts]
	Out       dpl.Output[parts]
	latencies []int64
}

func (s *partsStage) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := s.In.Get(tf)
	for i, link := range in.Link {
		if link != uint32(i) || in.Orbit[i] != tf.Counter {
			return fmt.Errorf("part %d is not sound", i)
		}
	}
	if !s.Out.Wanted() {
		s.latencies = append(s.latencies, monotonicNs()-in.MadeNs)
		return nil
	}
	made, err := makeParts(ctx, tf, &s.Out)
	if err == nil {
		made.MadeNs = in.MadeNs
	}
	return err
}

func (s *partsStage) Finish(_ context.Context, tf *dpl.Timeframe) error {
	if slices.Sort(s.latencies); s.latencies != nil {
		tf.Count("median latency", s.latencies[len(s.latencies)/2])
	}
	return nil
}

const hops = 3

// partsChain has four processes, and so three hops.
func partsChain(b *testing.B, more ...string) string {
	devices := []string{"name: source, type: parts-source"}
	for i := range hops {
		devices = append(devices, fmt.Sprintf("name: hop%d, type: parts-stage, inputs: {in: TST/P%d}, outputs: {out: TST/P%d}", i, i, i+1))
	}
	return workflow(b, append(devices, more...)...)
}

// cpuOf is the processor time that the processes have used.
func cpuOf(pids []int) (total time.Duration) {
	for _, pid := range pids {
		total += proc.CPUTime(pid)
	}
	return total
}

// timeRun makes one run of a controlled job, and returns the processor time that it took.
func timeRun(job *clitest.Job) (cpu time.Duration, status *supervisor.Status) {
	pids := pidsOf(job.Ctl(verb("status")))
	before := cpuOf(pids)
	job.Ctl(verb("start"))
	for !job.Ctl(verb("status")).Drained {
		time.Sleep(200 * time.Millisecond) // each look costs a little
	}
	return cpuOf(pids) - before, job.Ctl(verb("stop"))
}

func microseconds(d time.Duration) float64 { return d.Seconds() * 1e6 }

func BenchmarkHop(b *testing.B) {
	const timeframes = 10000
	for _, name := range []string{"saturated", "one-in-flight", "observed"} {
		b.Run(name, func(b *testing.B) {
			args := []string{partsChain(b), "--controlled", fmt.Sprint("--set=source.count=", timeframes)}
			var job *clitest.Job
			switch name {
			case "saturated":
				job = start(b, args...)
			case "one-in-flight":
				job = start(b, append(args, "--max-in-flight=1")...)
			case "observed":
				job = startObserved(b, program, args...)
			}
			job.AwaitState(supervisor.Ready)
			_, status := timeRun(job) // gets the pool its pages
			var cpu time.Duration
			latency := -status.Totals["median latency"]
			for b.Loop() {
				used, last := timeRun(job)
				cpu, status = cpu+used, last
			}
			b.ReportMetric(microseconds(cpu)/float64(b.N*timeframes*hops), "cpu-us/hop")
			b.ReportMetric(microseconds(time.Duration(latency+status.Totals["median latency"]))/float64(b.N*hops), "latency-us/hop")
		})
	}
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

// BenchmarkObservedClusters compares the processor time of tpc-clusters with and without all telemetry, in turns.
func BenchmarkObservedClusters(b *testing.B) {
	driftline, dir := clitest.Driftline(b), b.TempDir()
	must(exec.Command(driftline, "simulate", "--preset=pbpb", "--no-truth", "--output", dir).Output())
	words := func() []string {
		return []string{"tpc-clusters", "--controlled", "--input", dir, "--pad-map", filepath.Join(dir, "pad-map"), "--loop=8", "--output", b.TempDir()}
	}
	plain, observed := clitest.Start(b, driftline, words()...), startObserved(b, driftline, words()...)
	for _, job := range []*clitest.Job{plain, observed} {
		job.AwaitState(supervisor.Ready)
		timeRun(job)
	}
	var ratios []float64
	for b.Loop() {
		less, _ := timeRun(plain)
		more, _ := timeRun(observed)
		ratios = append(ratios, more.Seconds()/less.Seconds())
	}
	slices.Sort(ratios)
	b.ReportMetric(100*(ratios[len(ratios)/2]-1), "%-more-cpu")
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
