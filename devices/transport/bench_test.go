package transport

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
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
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // for the NATS server, and the bare clients
	for _, hops := range []int{3, 1} {
		for _, bulk := range []string{"direct", "nats"} {
			b.Run(fmt.Sprintf("nodes=%d/%s", hops+1, bulk), func(b *testing.B) {
				f := newFarm(b, "--bulk="+bulk, "--memory=480MiB")
				var jobs []*clitest.Job
				for node := hops; node >= 0; node-- {
					from, to := receiverOf(fmt.Sprint("hop", node), "TST/RAWDATA", 1), senderOf(fmt.Sprint("hop", node+1), "TST/RAWDATA")
					if node == 0 {
						from = sourceOfParts(b, parts)
					} else if node == hops {
						to = "name: clock"
					}
					jobs = append(jobs, f.start(fmt.Sprint("node", node), workflow(b, from, to)))
				}
				finish(b, timeframeBytes, jobs...)
			})
			b.Run(fmt.Sprintf("nodes=%d/bare-%s", hops+1, map[string]string{"direct": "tcp", "nats": "nats"}[bulk]), func(b *testing.B) {
				bareChain(b, hops, map[string]func(*testing.B) (io.Writer, io.Reader){"direct": tcpHop, "nats": natsHop}[bulk])
			})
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

// bareChain has each node receive whole timeframes into one of two buffers, while it sends the other.
func bareChain(b *testing.B, hops int, newHop func(*testing.B) (io.Writer, io.Reader)) {
	var from io.Reader
	var began time.Time
	for node := range hops + 1 {
		in, empty, filled := from, make(chan []byte, 2), make(chan []byte, 2)
		empty <- slices.Repeat([]byte{1}, timeframeBytes)
		empty <- slices.Repeat([]byte{2}, timeframeBytes)
		go func() {
			defer close(filled)
			for range warmUp + b.N {
				buffer := <-empty
				if in != nil {
					must(io.ReadFull(in, buffer))
				}
				filled <- buffer
			}
		}()
		if node == hops {
			for n := 1; n <= warmUp+b.N; n++ {
				if empty <- <-filled; n == warmUp {
					began = time.Now()
				}
			}
			break
		}
		var to io.Writer
		to, from = newHop(b)
		go func() {
			for buffer := range filled {
				must(to.Write(buffer))
				empty <- buffer
			}
		}()
	}
	reportRate(b, time.Since(began), timeframeBytes)
}

func tcpHop(b *testing.B) (io.Writer, io.Reader) {
	listener := must(listenWith(b.Context(), "127.0.0.1", "reno"))
	from := must(net.Dial("tcp", listener.Addr().String()))
	to := must(listener.Accept())
	b.Cleanup(func() { _, _, _ = to.Close(), from.Close(), listener.Close() })
	return to, from
}

// natsPipe publishes chunks within an acknowledged window.
type natsPipe struct {
	conn   *nats.Conn
	window chan struct{}
	chunks chan *nats.Msg
}

func natsHop(b *testing.B) (io.Writer, io.Reader) {
	server := natstest.Start(b)
	pipe, reader := &natsPipe{must(server.Connect("from")), make(chan struct{}, windowChunks), make(chan *nats.Msg, windowChunks)}, must(server.Connect("to"))
	b.Cleanup(func() { pipe.conn.Close(); reader.Close() })
	must(reader.ChanSubscribe("chunk", pipe.chunks))
	must(pipe.conn.Subscribe("ack", func(*nats.Msg) { <-pipe.window }))
	if err := reader.Flush(); err != nil {
		b.Fatal(err)
	}
	return pipe, pipe
}

func (p *natsPipe) Write(buffer []byte) (int, error) {
	for chunk := range slices.Chunk(buffer, chunkBytes) {
		p.window <- struct{}{}
		if err := p.conn.PublishRequest("chunk", "ack", chunk); err != nil {
			return 0, err
		}
	}
	return len(buffer), nil
}

func (p *natsPipe) Read(buffer []byte) (int, error) {
	chunk := <-p.chunks
	return copy(buffer, chunk.Data), chunk.Respond(nil)
}
