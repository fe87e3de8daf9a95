package cluster

import (
	"flag"
	"fmt"
	"sync"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

var benchOrbits = flag.Int("orbits", 2, "length of the simulated Pb-Pb timeframe in benchmarks")

// benchmark times pages to clusters with all validation, into columns that are already in memory.
func benchmark(b *testing.B, config Config, tf rawtest.Timeframe) {
	finder, clusters := mustFinder(b, config), new(tpcdata.Clusters)
	find := func() {
		index := finder.Index(tf.Payloads, tf.FirstOrbit)
		if err := finder.Run(b.Context(), index, Output{Clusters: ClustersOnHeap(clusters)}); err != nil {
			b.Fatal(err)
		}
		if index.Triggers(); len(index.Faults()) > 0 {
			b.Fatal(index.Faults())
		}
	}
	find()
	for b.Loop() {
		find()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*clusters.Len()), "ns/cluster")
}

func simulated(b *testing.B, format int) rawtest.Timeframe {
	config := sim.PbPb()
	config.Orbits, config.Format, config.Wiring = *benchOrbits, format, geometry.SyntheticWiring()
	tf, err := sim.Simulate(b.Context(), config, 1)
	if err != nil {
		b.Fatal(err)
	}
	return rawtest.Timeframe{Payloads: rawtest.Payloads(tf.Payloads...), FirstOrbit: tf.FirstOrbit}
}

func BenchmarkPbPb(b *testing.B) {
	tf := sync.OnceValue(func() rawtest.Timeframe { return simulated(b, 4) })
	gain := new(Gain)
	for sector := range gain {
		for pad := range gain[sector] {
			gain[sector][pad] = uint16(30000 + pad*37%5000)
		}
	}
	for _, c := range []struct {
		name   string
		config Config
	}{
		{"1thread", Config{}}, {"2threads", Config{Threads: 2}}, {"gain", Config{Gain: gain}}, {"plain", Config{Plain: true}},
	} {
		c.config.Settings, c.config.Wiring = DefaultSettings(), geometry.SyntheticWiring()
		b.Run(c.name, func(b *testing.B) { benchmark(b, c.config, tf()) })
	}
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
