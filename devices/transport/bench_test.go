package transport

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/clitest"
)

// The timeframes of the benchmarks, and how many are not timed.
const (
	parts, partBytes = 360, 64 << 10
	timeframeBytes   = parts * partBytes
	warmUp           = 40
)

var benchDevices = []dpl.Definition{
	dpl.Define[partsSource]("parts-source", "Makes timeframes of many parts, whose content it leaves as it is."),
	dpl.Define[clock]("clock", "Times the timeframes that arrive."),
}

type partsSource struct {
	Out   dpl.Output[rawdata.Blocks] `data:"TST/RAWDATA"`
	Count uint32                     `option:"count" help:"Timeframes to make."`
	Parts int                        `option:"parts" help:"Parts of each."`
}

func (s *partsSource) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if tf.Counter = tf.Number; tf.Number > s.Count {
		return dpl.ErrEndOfStream
	}
	blocks, err := s.Out.MakeUnzeroed(ctx, tf, s.Parts, s.Parts*partBytes)
	for i := 0; i < s.Parts && err == nil; i++ {
		blocks.Payload.Offsets[i+1] = int64(i+1) * partBytes
	}
	return err
}

type clock struct {
	In          dpl.Input[rawdata.Blocks] `data:"TST/RAWDATA"`
	first, last time.Time
}

func (c *clock) Process(_ context.Context, tf *dpl.Timeframe) error {
	if c.last = time.Now(); tf.Number == warmUp {
		c.first = c.last
	}
	return nil
}

func (c *clock) Finish(_ context.Context, tf *dpl.Timeframe) error {
	tf.Count("nanoseconds", int64(c.last.Sub(c.first)))
	return nil
}

func reportRate(b *testing.B, elapsed time.Duration, bytes int) {
	b.ReportMetric(float64(elapsed)/float64(b.N), "ns/op")
	b.ReportMetric(float64(b.N)/elapsed.Seconds(), "timeframes/s")
	b.ReportMetric(float64(b.N*bytes)/float64(elapsed), "GB/s")
}

func sourceOfParts(b *testing.B, parts int) string {
	return fmt.Sprintf("name: parts-source, options: {count: %d, parts: %d}", warmUp+b.N, parts)
}

// finish reports the rate at the first job.
func finish(b *testing.B, bytes int, jobs ...*clitest.Job) {
	waitAll(0, jobs...)
	reportRate(b, time.Duration(jobs[0].Wait(0).Totals["nanoseconds"]), bytes)
}

// BenchmarkChain forwards timeframes through nodes on loopback, beside bare programs that only move the bytes.
func BenchmarkChain(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // for the NATS server
	for _, hops := range []int{3, 1} {
		for _, bulk := range []string{"direct", "nats"} {
			b.Run(fmt.Sprintf("nodes=%d/%s", hops+1, bulk), func(b *testing.B) {
				f := newFarm(b, "--bulk="+bulk, "--memory=480MiB")
				var jobs []*clitest.Job
				for node := hops; node >= 0; node-- {
					from, to := receiverOf(fmt.Sprint("hop", node), "TST/RAWDATA", 1), senderOf(fmt.Sprint("hop", node+1), "TST/RAWDATA")
					switch node {
					case 0:
						from = sourceOfParts(b, parts)
					case hops:
						to = "name: clock"
					}
					jobs = append(jobs, f.start(fmt.Sprint("node", node), workflow(b, from, to)))
				}
				finish(b, timeframeBytes, jobs...)
			})
			b.Run(fmt.Sprintf("nodes=%d/bare-%s", hops+1, bulk), func(b *testing.B) { bareChain(b, hops, bulk == "direct") })
		}
	}
}

// BenchmarkBuilding joins the pieces of four senders on one node.
func BenchmarkBuilding(b *testing.B) {
	for _, bulk := range []string{"direct", "nats"} {
		for _, parts := range []int{4, parts, 10 * parts} {
			b.Run(fmt.Sprintf("%s/parts=%d", bulk, parts), func(b *testing.B) {
				f := newFarm(b)
				memory := fmt.Sprint("--memory=", 4<<20+4*parts*partBytes)
				jobs := []*clitest.Job{f.start("x", workflow(b, "name: clock"), "tf-builder", "--bulk="+bulk), f.assigner("a,b,c,d")}
				for _, name := range []string{"a", "b", "c", "d"} {
					jobs = append(jobs, f.start(name, workflow(b, sourceOfParts(b, parts/4), "name: tf-sender"), "--bulk="+bulk, memory))
				}
				finish(b, parts*partBytes, jobs...)
			})
		}
	}
}

// BenchmarkReplay replays a file from the page cache, and gives the rate per core of all the replaying node's processes.
func BenchmarkReplay(b *testing.B) {
	const inFile = 8
	input := rawFile(b, inFile, func(tf *tffile.Timeframe) {
		tf.Blocks = slices.Repeat(tf.Blocks[:1], parts)
		for i := range tf.Blocks {
			tf.Blocks[i].SubSpec, tf.Blocks[i].Payload = uint32(i), make([]byte, partBytes)
		}
	})
	for _, bulk := range []string{"local", "direct", "nats"} {
		b.Run(bulk, func(b *testing.B) {
			f, loops := newFarm(b), (warmUp+b.N)/inFile
			args := []string{"--input", input, fmt.Sprint("--loop=", loops), "--memory=240MiB"}
			var replay *clitest.Job
			if bulk == "local" {
				replay = clitest.Start(b, program, append(args, workflow(b, theReader, "name: clock"))...)
			} else {
				f.assigner("a")
				f.start("x", workflow(b, "name: clock"), "tf-builder", "--bulk="+bulk)
				replay = f.start("a", append(args, "tf-sender", "--bulk="+bulk)...)
			}
			result := replay.Wait(0)
			b.ReportMetric(float64(loops*inFile*timeframeBytes)/result.CPUSeconds/1e9, "GB/s/core")
			b.ReportMetric(float64(loops*inFile)/result.Seconds, "timeframes/s")
		})
	}
}
