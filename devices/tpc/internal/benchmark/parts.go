package benchmark

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/dpl"
)

// Devices returns those that time the framework and the network, apart from any detector.
func Devices() []dpl.Definition {
	return []dpl.Definition{
		dpl.Define[source]("bench-source", "Makes timeframes of many parts, to time a chain of devices or a network."),
		dpl.Define[relay]("bench-relay", "Checks those timeframes and makes new ones, or at the end of a chain counts their rate and latency."),
	}
}

// parts is a timeframe with a row for each part: its header and its body.
type parts struct {
	Link, Counter []uint32
	Body          dpl.List[uint8] `arrow:"body,list"`
	// Stamp is what the words in the bodies start from, or 0 if nobody touches them.
	Stamp uint64
	// MadeNs is when the source sent it, by its machine's monotonic clock.
	MadeNs int64
}

const partBytes = 64 << 10

// The totals that the last relay counts in each run.
const (
	spanTotal    = "bench_first_to_last_ns"
	latencyTotal = "bench_median_latency_ns"
	// A timeframe that has lost its rows or its stamp would pass its own check.
	headersTotal = "bench_checked_headers"
	bodiesTotal  = "bench_checked_bodies"
)

func monotonicNs() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for a bad clock
	return now.Nano()
}

// stampStep returns the distance between the stamped words. The first timeframe has them everywhere. The
// rest have one in each page, which shows any chunk that is lost or misplaced, and takes next to no time.
func stampStep(counter uint32) int {
	if counter == 1 {
		return 8
	}
	return 4096
}

func stampAt(stamp uint64, counter uint32, offset int) uint64 {
	return (stamp + uint64(counter)<<40 + uint64(offset)) * 0x9E3779B97F4A7C15
}

func stampBodies(bodies []byte, stamp uint64, counter uint32) {
	for at, step := 0, stampStep(counter); at < len(bodies); at += step {
		binary.LittleEndian.PutUint64(bodies[at:], stampAt(stamp, counter, at))
	}
}

func makeParts(ctx context.Context, tf *dpl.Timeframe, out *dpl.Output[parts], count int, stamp uint64) (*parts, error) {
	made, err := out.MakeUnzeroed(ctx, tf, count, count*partBytes)
	if err != nil {
		return nil, err
	}
	for i := range count {
		made.Link[i], made.Counter[i], made.Body.Offsets[i+1] = uint32(i), tf.Counter, int64(i+1)*partBytes
	}
	if made.Stamp = stamp; stamp != 0 {
		stampBodies(made.Body.Values, stamp, tf.Counter)
	}
	return made, nil
}

func (p *parts) check(counter uint32) error {
	for i, link := range p.Link {
		if link != uint32(i) || p.Counter[i] != counter || p.Body.Offsets[i+1] != int64(i+1)*partBytes {
			return fmt.Errorf("the header of part %d has changed", i)
		}
	}
	for at, step := 0, stampStep(counter); p.Stamp != 0 && at < len(p.Body.Values); at += step {
		if binary.LittleEndian.Uint64(p.Body.Values[at:]) != stampAt(p.Stamp, counter, at) {
			return fmt.Errorf("byte %d of part %d has changed", at%partBytes, at/partBytes)
		}
	}
	return nil
}

type source struct {
	Out        dpl.Output[parts] `data:"BCH/PARTS"`
	Timeframes uint32            `option:"timeframes" default:"1000" help:"The timeframes in a run."`
	Parts      uint16            `option:"parts" default:"360" help:"The parts of 64 KiB in each."`
	Stamp      uint64            `option:"stamp" default:"1" help:"The seed of words in the parts, which bench-relay checks. With 0, nobody touches them."`
}

func (s *source) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if tf.Counter = tf.Number; tf.Number > s.Timeframes {
		return dpl.ErrEndOfStream
	}
	made, err := makeParts(ctx, tf, &s.Out, int(s.Parts), s.Stamp)
	if err == nil {
		made.MadeNs = monotonicNs()
	}
	return err
}

type relay struct {
	In  dpl.Input[parts]  `data:"BCH/PARTS"`
	Out dpl.Output[parts] `data:"BCH/RELAYED"`

	first, last time.Time
	latencies   []int64

	headers, bodies int64
}

func (r *relay) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := r.In.Get(tf)
	if err := in.check(tf.Counter); err != nil {
		return err
	}
	if r.Out.Wanted() {
		made, err := makeParts(ctx, tf, &r.Out, len(in.Link), in.Stamp)
		if err == nil {
			made.MadeNs = in.MadeNs
		}
		return err
	}
	if r.last = time.Now(); r.first.IsZero() {
		r.first = r.last
	}
	if r.headers += int64(len(in.Link)); in.Stamp != 0 {
		r.bodies += int64(len(in.Body.Values) / partBytes)
	}
	r.latencies = append(r.latencies, monotonicNs()-in.MadeNs)
	return nil
}

func (r *relay) Finish(_ context.Context, tf *dpl.Timeframe) error {
	if slices.Sort(r.latencies); len(r.latencies) > 0 {
		tf.Count(spanTotal, int64(r.last.Sub(r.first)))
		tf.Count(latencyTotal, r.latencies[len(r.latencies)/2])
		tf.Count(headersTotal, r.headers)
		tf.Count(bodiesTotal, r.bodies)
	}
	return nil
}
