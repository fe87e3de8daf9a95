package track

import (
	"flag"
	"runtime"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
)

var benchOrbits = flag.Int("orbits", 2, "length of the simulated Pb-Pb timeframe in benchmarks")

// benchmark times clusters to both outputs, on as many threads as -cpu gives.
func benchmark(b *testing.B, s sample) {
	s.Truth = nil
	tracker := s.track(b, runtime.GOMAXPROCS(0))
	tracks, hits := tracker.Tracks(), tracker.Hits()
	for b.Loop() {
		cctest.Check(b, tracker.Find(b.Context(), s.Timeframe, runtime.GOMAXPROCS(0)))
		tracker.WriteTracks(tracks)
		tracker.WriteHits(hits)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*max(s.Clusters.Len(), 1)), "ns/cluster")
}

func BenchmarkSimulated(b *testing.B) {
	pbpb, distorted, pp := sim.PbPb(), sim.PbPb(), sim.PP()
	pbpb.Orbits, distorted.Orbits, distorted.Distortions, pp.Orbits = *benchOrbits, *benchOrbits, spaceCharge(-5), 128
	b.Run("pbpb", func(b *testing.B) { benchmark(b, simulated(b, pbpb)) })
	b.Run("distorted", func(b *testing.B) { benchmark(b, simulated(b, distorted)) })
	b.Run("pp", func(b *testing.B) { benchmark(b, simulated(b, pp)) })
}

func BenchmarkReference(b *testing.B) {
	for _, name := range []string{"pp", "pbpb-small", "long", "late-dense"} {
		b.Run(name, func(b *testing.B) { benchmark(b, reference(b, name, 0)) })
	}
}

func BenchmarkWithoutRealTracks(b *testing.B) {
	for _, name := range []string{"noise", "saturated", "all in one place"} {
		b.Run(name, func(b *testing.B) { benchmark(b, hopeless[name]()) })
	}
}
