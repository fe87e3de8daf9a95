package ctf

import (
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

func BenchmarkDecodeOurs(b *testing.B) {
	eachInput(b, func(b *testing.B, path string, number int64) {
		benchmarkDecode(b, writeFile(b, columnsOf(b, path, number)), 0)
	})
}

func benchmarkEncode(b *testing.B, c *tpcdata.Compressed) {
	var coded Coded
	for b.Loop() {
		check(b, coded.Encode(header(1), c, 1))
	}
	reportPerCluster(b, c)
	b.ReportMetric(float64(coded.Bytes())/float64(c.Len()), "bytes/cluster")
}

func BenchmarkEncode(b *testing.B) {
	eachInput(b, func(b *testing.B, path string, number int64) { benchmarkEncode(b, columnsOf(b, path, number)) })
}
