package systemtest

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	traces "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

var remoteModule = app.Module{Devices: []dpl.Definition{
	dpl.Define[keeper]("keeper", "Holds each timeframe until a few more have come."),
	dpl.Define[follower]("follower", "Reads a timeframe only when the one before has its verdict."),
}}

type keeper struct {
	In     dpl.Input[payload] `data:"TST/A,optional"`
	Holder dpl.Holder
	held   []func()
}

func (k *keeper) Process(_ context.Context, tf *dpl.Timeframe) error {
	words, want, release := k.In.Get(tf).Words, stamp(tf), k.Holder.Hold(tf)
	fate := map[uint32]dpl.Fate{3: {Causes: []string{"a dent"}}, 4: {Failed: true, Causes: []string{"a loss"}}, 100: {Withdrawn: "withdrawn"}}[tf.Counter]
	k.held = append(k.held, func() {
		if len(words) > 0 && words[len(words)-1] != want {
			fate = dpl.Fate{Failed: true, Causes: []string{"its memory was reused"}}
		}
		release(fate)
	})
	if tf.Count("calls", 1); len(k.held) > 5 {
		k.held[0]()
		k.held = k.held[1:]
	}
	return nil
}

func (k *keeper) Finish(context.Context, *dpl.Timeframe) error {
	for _, release := range k.held {
		go release()
	}
	return nil
}

func TestHeldInputsStayAndDecideTheVerdict(t *testing.T) {
	t.Parallel()
	result := start(t, workflow(t, theSource, "name: keeper"), "source.count=100", "source.words=100000", "source.absent-every=7", "--memory=12MiB").Wait(3)
	equal(t, "timeframes", result.Timeframes, supervisor.Timeframes{Admitted: 99, Completed: 97, Damaged: 1, Failed: 1})
	equal(t, "calls and withdrawn timeframes", [2]int64{result.Totals["calls"], result.Totals["withdrawn"]}, [2]int64{98, 1})
	clitest.Contains(t, result.Output, "keeper: a dent", "keeper: a loss")
}

type follower struct {
	Out dpl.Output[payload] `data:"TST/A"`

	hurry    func(uint32)
	verdicts chan dpl.News
	room     func() int64
}

func (f *follower) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	rooms := make(chan int64, 100)
	f.verdicts, f.room = make(chan dpl.News, 1), sync.OnceValue(func() int64 { return <-rooms })
	f.hurry = run.Follow(func(news dpl.News) {
		if news.Number > 0 {
			f.verdicts <- news
		} else {
			rooms <- news.Room
		}
	})
	return f, nil
}

func (f *follower) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if tf.Counter = tf.Number; tf.Number > 1 {
		f.hurry(tf.Number - 1)
		tf.Note(fmt.Sprint(<-f.verdicts))
	}
	if tf.Note(fmt.Sprint("room ", f.room())); tf.Number > 3 {
		return dpl.ErrEndOfStream
	}
	return fill(ctx, tf, &f.Out, 4)
}

func TestASourceHearsVerdictsAndHurriesWriters(t *testing.T) {
	t.Parallel()
	result := start(t, workflow(t, "name: follower", theStage, theWriter), "stage.omit-every=2", "writer.sync-period=1h", "--memory=8MiB", "--output", t.TempDir()).Wait(3)
	equal(t, "the news", fmt.Sprint(result.Notes), "[room 8388608 {1 false [] 0} {2 true [stage: returned without its output TST/B] 0} {3 false [] 0}]")
}

func TestTracesCrossNodes(t *testing.T) {
	t.Parallel()
	r, url := startReceiver(t, "http/protobuf")
	traced, server := withEnvironment(t, program, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"), natstest.Start(t)
	dir := t.TempDir()
	far := clitest.Start(t, traced, append(server.Args(), "--patience=3m", "--output", dir,
		workflow(t, "name: receiver, options: {data: [TST/A], senders: 1, min-free: 1}", theStage, theWriter))...)
	clitest.Run(t, 0, traced, append(server.Args(), "--patience=3m", "--set=source.count=5", workflow(t, theSource, "name: sender, inputs: {data: TST/A}"))...)
	far.Wait(0)
	equal(t, "stored rows", len(column(t, filepath.Join(dir, "b-*.arrow"), "tf")), 5*4)
	byID, paths := map[string]*traces.Span{}, map[string]int{}
	for _, span := range r.spans {
		byID[string(span.TraceId)+string(span.SpanId)] = span
	}
	for _, span := range r.spans {
		path := ""
		for ; span != nil; span = byID[string(span.TraceId)+string(span.ParentSpanId)] {
			path = "/" + span.Name + path
		}
		paths[path]++
	}
	for _, path := range []string{"/timeframe/source", "/timeframe/sender/timeframe/receiver", "/timeframe/sender/timeframe/writer"} {
		equal(t, path, paths[path], 5)
	}
	equal(t, "spans", len(r.spans), 5*7)
}
