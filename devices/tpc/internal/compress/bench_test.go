package compress

import (
	"runtime"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// eachInput runs a benchmark on O2's columns: the Pb-Pb timeframe on which O2 was timed, and a small pp one.
// The -cpu flag gives the number of threads.
func eachInput(b *testing.B, run func(*testing.B, *tpcdata.Compressed)) {
	measure := func(b *testing.B, c *tpcdata.Compressed) {
		b.ReportAllocs()
		run(b, c)
		b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*c.Len()), "ns/cluster")
	}
	b.Run("pbpb", func(b *testing.B) { measure(b, pbpb(b)) })
	b.Run("pp", func(b *testing.B) { measure(b, cctest.Columns(b, "pp/cc")) })
}

func benchmarkDecode(b *testing.B, c *tpcdata.Compressed) {
	out := usedClusters(c.Len())
	for b.Loop() {
		_, err := Decode(out, c, DecodeSettings{}, runtime.GOMAXPROCS(0))
		cctest.Check(b, err)
	}
}

func benchmarkEncode(b *testing.B, in Timeframe, settings EncodeSettings) {
	out, _ := encode(b, in, settings, 1)
	var encoding Encoding
	for b.Loop() {
		cctest.Check(b, encoding.Plan(in, settings, runtime.GOMAXPROCS(0)))
		_, err := encoding.Write(out)
		cctest.Check(b, err)
	}
}

func BenchmarkDecode(b *testing.B) { eachInput(b, benchmarkDecode) }

func BenchmarkDecodePortable(b *testing.B) { portably(func() { eachInput(b, benchmarkDecode) }) }

// BenchmarkEncode encodes O2's tracks again, with O2's settings.
func BenchmarkEncode(b *testing.B) {
	eachInput(b, func(b *testing.B, c *tpcdata.Compressed) { benchmarkEncode(b, encoderInput(b, c), production()) })
}

// BenchmarkEncodeUnattached has clusters in the cluster finder's order: by time bin, then by pad.
func BenchmarkEncodeUnattached(b *testing.B) {
	eachInput(b, func(b *testing.B, c *tpcdata.Compressed) {
		rows := decode(b, c, DecodeSettings{}, 1)
		slices.SortFunc(rows, func(x, y cctest.Cluster) int {
			x.Time, y.Time = (x.Time+packing/2)/packing, (y.Time+packing/2)/packing
			return cctest.Compare(x, y)
		})
		benchmarkEncode(b, Timeframe{Clusters: cctest.Table(rows), Bz: c.Bz, MaxTimeBin: c.MaxTimeBin}, Lossless())
	})
}
