package cluster

import (
	"flag"
	"fmt"
	"math"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

var (
	benchOrbits = flag.Int("orbits", 2, "length of the simulated Pb-Pb timeframe in benchmarks")
	benchSeed   = flag.Uint64("seed", 1, "seed of that timeframe")
)

// A job turns pages into clusters with all validation, into columns that are already in memory.
type job struct {
	finder   *Finder
	tf       rawtest.Timeframe
	clusters tpcdata.Clusters
}

func newJob(b *testing.B, config Config, tf rawtest.Timeframe) *job {
	j := &job{finder: mustFinder(b, config), tf: tf}
	j.run(b)
	return j
}

// run returns the nanoseconds per cluster.
func (j *job) run(b *testing.B) float64 {
	start := time.Now()
	index := j.finder.Index(j.tf.Payloads, j.tf.FirstOrbit)
	if err := j.finder.Run(b.Context(), index, Output{Clusters: ClustersOnHeap(&j.clusters)}); err != nil {
		b.Fatal(err)
	}
	if index.Triggers(); len(index.Faults()) > 0 {
		b.Fatal(index.Faults())
	}
	return float64(time.Since(start)) / float64(j.clusters.Len())
}

func cpuTime(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return float64(usage.Utime.Nano() + usage.Stime.Nano())
}

// benchmark reports the mean wall time, and the least CPU time, which other load disturbs far less.
func benchmark(b *testing.B, config Config, tf rawtest.Timeframe) {
	j, best := newJob(b, config, tf), math.Inf(1)
	for b.Loop() {
		before := cpuTime(b)
		j.run(b)
		best = min(best, cpuTime(b)-before)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*j.clusters.Len()), "ns/cluster")
	b.ReportMetric(best/float64(j.clusters.Len()), "best-cpu-ns/cluster")
}

func simulated(b *testing.B, format int) rawtest.Timeframe {
	config := sim.PbPb()
	config.Orbits, config.Seed, config.Format = *benchOrbits, *benchSeed, format
	tf, err := sim.Simulate(b.Context(), config, 1)
	if err != nil {
		b.Fatal(err)
	}
	return rawtest.Timeframe{Payloads: rawtest.Payloads(tf.Payloads...), FirstOrbit: tf.FirstOrbit}
}

func forSimulated(config Config) Config {
	config.Settings, config.Wiring = DefaultSettings(), geometry.SyntheticWiring()
	return config
}

func BenchmarkPbPb(b *testing.B) {
	tf := sync.OnceValue(func() rawtest.Timeframe { return simulated(b, 4) })
	gain := new(Gain)
	for sector := range gain {
		for pad := range gain[sector] {
			gain[sector][pad] = uint16(30000 + pad*37%5000)
		}
	}
	b.Run("1thread", func(b *testing.B) { benchmark(b, forSimulated(Config{}), tf()) })
	b.Run("gain", func(b *testing.B) { benchmark(b, forSimulated(Config{Gain: gain}), tf()) })
	b.Run("plain", func(b *testing.B) { benchmark(b, forSimulated(Config{Plain: true}), tf()) })
	noisy := forSimulated(Config{})
	noisy.Settings.NoisyRun = 12 // finds noisy pads in every region, which is the worst case
	b.Run("noisy", func(b *testing.B) { benchmark(b, noisy, tf()) })
	for format := 1; format <= 3; format++ {
		b.Run(fmt.Sprint("zs", format), func(b *testing.B) { benchmark(b, forSimulated(Config{}), simulated(b, format)) })
	}
}

// BenchmarkTwoThreads alternates between one thread and two, and compares their best times.
// It needs two idle cores.
func BenchmarkTwoThreads(b *testing.B) {
	tf := simulated(b, 4)
	one, two := newJob(b, forSimulated(Config{}), tf), newJob(b, forSimulated(Config{Threads: 2}), tf)
	bestOne, bestTwo := math.Inf(1), math.Inf(1)
	for b.Loop() {
		bestOne, bestTwo = min(bestOne, one.run(b)), min(bestTwo, two.run(b))
	}
	b.ReportMetric(bestTwo, "best-ns/cluster")
	b.ReportMetric(bestOne/bestTwo, "speedup")
}

func BenchmarkReference(b *testing.B) {
	for _, c := range []struct {
		name   string
		format int
	}{{"pp", 4}, {"pbpb-small", 4}, {"pbpb-small", 3}, {"pbpb-small", 2}, {"long", 4}, {"gain-noisy", 4}} {
		b.Run(fmt.Sprintf("%s/zs%d", c.name, c.format), func(b *testing.B) {
			benchmark(b, referenceConfig(b, c.name), rawtest.Read(b, fmt.Sprintf("tpc/%s/zs%d.tf.zst", c.name, c.format))[0])
		})
	}
}
