package systemtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
)

var testModule = app.Module{Devices: []dpl.Definition{
	dpl.Define[source]("source", "Makes stamped timeframes."),
	dpl.Define[stage]("stage", "Checks and copies them."),
	dpl.Define[sink]("sink", "Checks that each comes once, in order."),
	dpl.Define[tally]("tally", "Sums their counters."),
	dpl.Define[tallyMerger]("tally-merger", "Adds up the last sums of all replicas."),
	dpl.Define[user]("user", "Uses conditions."),
	dpl.Define[doubler]("doubler", "Derives a table from one."),
	dpl.Define[seeker]("seeker", "Looks one up itself."),
}, Views: []app.View{app.NewView("Words", "TST/B", func(p *payload) []app.Plot {
	return []app.Plot{{Title: "the first words", Marks: "bars", X: []float32{0, 1}, Y: []float32{float32(p.Words[0]), float32(math.NaN())}}}
})}}

// payload has every word equal to the stamp of its timeframe.
type payload struct {
	Words []uint64
}

func stamp(tf *dpl.Timeframe) uint64 { return uint64(tf.Run)<<32 | uint64(tf.Counter) }

func fill(ctx context.Context, tf *dpl.Timeframe, out *dpl.Output[payload], words int) error {
	// Made in two steps, so that outputs grow in place or move.
	for _, length := range []int{words / 2, words} {
		made, err := out.Make(ctx, tf, length)
		if err != nil {
			return err
		}
		for i := slices.Index(made.Words, 0); i >= 0 && i < length; i++ {
			made.Words[i] = stamp(tf)
		}
	}
	return nil
}

func verify(tf *dpl.Timeframe, in *dpl.Input[payload]) error {
	for descriptor, value := range in.All(tf) {
		if len(value.Words) == 0 || slices.ContainsFunc(value.Words, func(word uint64) bool { return word != stamp(tf) }) {
			return fmt.Errorf("%s is not that of run %d, counter %d", descriptor, tf.Run, tf.Counter)
		}
	}
	return nil
}

func every(n uint32, tf *dpl.Timeframe) bool { return n > 0 && tf.Counter%n == 0 }

func shuffled(counter uint32) uint32 { return counter * 37 % 101 }

type source struct {
	Conduct
	Out         dpl.Output[payload] `data:"TST/A"`
	Rare        dpl.Output[payload] `data:"TST/RARE,sporadic"`
	Count       uint32              `option:"count" help:"Timeframes in a run; 0 is no end."`
	Words       int                 `option:"words" default:"4" help:"Size of the largest."`
	Vary        bool                `option:"vary" help:"Sizes are random."`
	AbsentEvery uint32              `option:"absent-every" help:"Period of timeframes without data."`
	Shuffle     bool                `option:"shuffle" help:"Their times are out of order."`
	Idle        bool                `option:"idle" help:"Wait for the stop instead of ending."`
}

func (s *source) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	if value, given := run.Properties["echo"]; given {
		fmt.Println("property of", len(value), "bytes in run", run.Number)
	}
	return &sourceRun{source: s, run: run.Number}, s.commit("start", nil)
}

type sourceRun struct {
	*source
	run, counter uint32
	ended        bool
}

func (s *sourceRun) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if s.ended {
		return errors.New("called after the end of its stream")
	}
	if s.counter == s.Count && s.Idle {
		defer tf.Wait("the stop")()
		<-tf.Stopping()
	}
	if s.counter == s.Count && (s.Count > 0 || s.Idle) {
		s.ended = true
		return dpl.ErrEndOfStream
	}
	s.counter++
	tf.Identity = dpl.Identity{Run: s.run, Counter: s.counter, CreatedMs: 1000 * uint64(s.counter), Source: "made up"}
	if s.Shuffle {
		tf.CreatedMs = 1000 * uint64(shuffled(s.counter))
	}
	if err := s.work(tf); err != nil || every(s.AbsentEvery, tf) {
		return err
	}
	if every(10, tf) && s.Rare.Wanted() {
		if err := fill(ctx, tf, &s.Rare, 1); err != nil {
			return err
		}
	}
	words := s.Words
	if s.Vary {
		words = 1 + rand.New(rand.NewPCG(1, stamp(tf))).IntN(words)
	}
	return fill(ctx, tf, &s.Out, words)
}

type stage struct {
	Conduct
	In        dpl.Input[payload]
	Out       dpl.Output[payload]
	OmitEvery uint32 `option:"omit-every" help:"Period of timeframes without output."`
}

func (s *stage) Process(ctx context.Context, tf *dpl.Timeframe) error {
	slog.DebugContext(ctx, "a stage's debug message")
	if err := errors.Join(s.work(tf), verify(tf, &s.In)); err != nil || every(s.OmitEvery, tf) {
		return err
	}
	return errors.Join(fill(ctx, tf, &s.Out, len(s.In.Get(tf).Words)), verify(tf, &s.In))
}

type sink struct {
	Conduct
	In    dpl.Input[payload]
	Other dpl.Input[payload] `data:"TST/*,optional"`
	last  uint32
}

func (s *sink) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if trace.SpanContextFromContext(ctx).IsSampled() {
		tf.Count("traced", 1)
	}
	if tf.Counter <= s.last || tf.Counter != tf.Number {
		return fmt.Errorf("counter %d came as number %d, after %d", tf.Counter, tf.Number, s.last)
	}
	s.last = tf.Counter
	for descriptor := range s.Other.All(tf) {
		tf.Count(string(descriptor), 1)
	}
	return errors.Join(s.work(tf), verify(tf, &s.In), verify(tf, &s.Other))
}

type total struct {
	Run, Timeframes, Counters uint64
}

type tally struct {
	Conduct
	In     dpl.Input[payload]
	Total  dpl.Output[total] `data:"SUM/TOTAL,summary"`
	Period dpl.Timer         `option:"period" help:"Time between totals."`
	sum    total
}

func (t *tally) Process(_ context.Context, tf *dpl.Timeframe) error {
	t.sum = total{uint64(tf.Run), t.sum.Timeframes + 1, t.sum.Counters + uint64(tf.Counter)}
	return errors.Join(t.work(tf), verify(tf, &t.In))
}

func (t *tally) Tick(ctx context.Context, tf *dpl.Timeframe) error {
	return t.Total.Put(ctx, tf, &t.sum)
}

func (t *tally) Finish(ctx context.Context, tf *dpl.Timeframe) error {
	return errors.Join(t.commit("finish", nil), t.Tick(ctx, tf))
}

type tallyMerger struct {
	Parts dpl.AnyInput      `data:"SUM/TOTAL,merge"`
	Total dpl.Output[total] `data:"SUM/MERGED,summary"`
	last  [8]total
}

func (m *tallyMerger) Process(_ context.Context, tf *dpl.Timeframe) error {
	for _, part := range m.Parts.All(tf) {
		m.last[part.Replica] = total{part.Scalars[0].Bits, part.Scalars[1].Bits, part.Scalars[2].Bits}
		tf.Count("parts", 1)
	}
	return nil
}

func (m *tallyMerger) Finish(ctx context.Context, tf *dpl.Timeframe) error {
	var sum total
	for _, part := range m.last {
		sum = total{max(sum.Run, part.Run), sum.Timeframes + part.Timeframes, sum.Counters + part.Counters}
	}
	return m.Total.Put(ctx, tf, &sum)
}

// Conduct is how a test device dawdles and misbehaves.
type Conduct struct {
	Delay  time.Duration `option:"delay" help:"Time for each timeframe."`
	Jitter time.Duration `option:"jitter" help:"Most further time, at random."`
	Fault  string        `option:"fault" help:"What goes wrong."`
	When   string        `option:"when" default:"process" help:"The step in which it does."`
	At     uint32        `option:"at" default:"5" help:"The counter at which it does."`
	Gate   string        `option:"gate" help:"The file for which the faults gate and progress wait."`
	Say    string        `option:"say" help:"What it logs at that counter."`
	Census int           `option:"census" help:"Period, in runs, at which it prints its goroutines and heap."`

	BadRecovery bool `option:"bad-recovery" help:"Panic in Recover."`
}

func (c *Conduct) Configure(context.Context, *dpl.Setup) error { return c.commit("configure", nil) }

func (c *Conduct) Recover(*dpl.Run) error {
	if c.BadRecovery {
		slog.Error("about to recover")
		panic("a planned panic in Recover")
	}
	return nil
}

var finishedRuns int

func (c *Conduct) Finish(context.Context, *dpl.Timeframe) error {
	if finishedRuns++; c.Census > 0 && finishedRuns%c.Census == 0 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		fmt.Fprintln(os.Stderr, "census", runtime.NumGoroutine(), memory.HeapAlloc)
	}
	return c.commit("finish", nil)
}

func (c *Conduct) work(tf *dpl.Timeframe) error {
	time.Sleep(c.Delay + rand.N(c.Jitter+1))
	if tf.Counter != c.At {
		return nil
	}
	if c.Say != "" {
		slog.Warn(c.Say, "counter", tf.Counter)
	}
	return c.commit("process", tf)
}
