package ctf

import (
	"math/bits"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// eachInput runs a benchmark for entries of O2's files: the Pb-Pb timeframe on which O2 was timed, and a small pp one.
func eachInput(b *testing.B, run func(b *testing.B, path string, number int64)) {
	b.Run("pbpb", func(b *testing.B) { run(b, refdata.Path(b, "ctf/o2_ctf_pbpb.root"), 0) })
	b.Run("pp", func(b *testing.B) { run(b, refdata.Path(b, "ctf/o2_ctf_ans10_comb.root"), 1) })
}

func columnsOf(b *testing.B, path string, number int64) *tpcdata.Compressed {
	_, c, err := decode(open(b, refdata.ReadFile(b, path)), number)
	check(b, err)
	return c
}

func reportPerCluster(b *testing.B, c *tpcdata.Compressed) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*c.Len()), "ns/cluster")
}

// benchmarkDecode includes reading the blocks from the page cache, and building their tables.
func benchmarkDecode(b *testing.B, path string, number int64) {
	file, err := os.Open(path)
	check(b, err)
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	check(b, err)
	c := columnsOf(b, path, number)
	for b.Loop() {
		b.StopTimer()
		r, err := NewReader(file, info.Size()) // a new one has no basket in memory
		check(b, err)
		b.StartTimer()
		e, err := r.Entry(number)
		check(b, err)
		check(b, r.Decode(e, c))
	}
	reportPerCluster(b, c)
}

func BenchmarkDecodeO2(b *testing.B) { eachInput(b, benchmarkDecode) }

// eachColumns runs a benchmark for the columns of each input, and for the Pb-Pb ones with random
// low bits in the charges, which have as many symbols as charges that were never rounded.
func eachColumns(b *testing.B, run func(b *testing.B, c *tpcdata.Compressed)) {
	eachInput(b, func(b *testing.B, path string, number int64) { run(b, columnsOf(b, path, number)) })
	b.Run("unrounded", func(b *testing.B) {
		c, random := columnsOf(b, refdata.Path(b, "ctf/o2_ctf_pbpb.root"), 0), rand.New(rand.NewPCG(1, 2))
		for _, charges := range [][]uint16{c.Attached.QTot, c.Attached.QMax, c.Unattached.QTot, c.Unattached.QMax} {
			for i, charge := range charges {
				charges[i] -= uint16(random.Uint32N(1 << max(bits.Len16(charge)-4, 0)))
			}
		}
		run(b, c)
	})
}

func BenchmarkDecodeOurs(b *testing.B) {
	eachColumns(b, func(b *testing.B, c *tpcdata.Compressed) { benchmarkDecode(b, writeFile(b, c), 0) })
}

func benchmarkEncode(b *testing.B, c *tpcdata.Compressed) {
	var coded Coded
	for b.Loop() {
		check(b, coded.Encode(header(1), c, 1))
	}
	reportPerCluster(b, c)
	b.ReportMetric(float64(coded.Bytes())/float64(c.Len()), "bytes/cluster")
}

func BenchmarkEncode(b *testing.B) { eachColumns(b, benchmarkEncode) }
