package benchmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/track"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/internal/bench"
)

// A stage is an algorithm, called as a library. Like a device, it keeps its working memory between
// runs, and writes to columns that are already in memory.
type stage struct {
	name string
	// prepare sets up an attempt, for the CPU if there is no module.
	prepare func(ctx context.Context, t *timeframe, threads int, module *gpu.Module) (bench.Attempt, error)
	// kernels is nil if there are none.
	kernels func() gpu.Stage
}

var stages = []stage{
	{"clustering", clustering, func() gpu.Stage { return cluster.Stage(cluster.DefaultSettings()) }},
	{"tracking", tracking, nil},
	{"track-encoding", trackEncoding, nil},
	{"track-decoding", trackDecoding, func() gpu.Stage { return compress.DecodeStage(compress.DecodeSettings{}) }},
	{"entropy-encoding", entropyEncoding, nil},
	{"entropy-decoding", entropyDecoding, nil},
}

func (s *session) timeStage(ctx context.Context, t *timeframe, stage stage) {
	blank := bench.Row{Name: stage.name, Items: int64(t.found.Clusters.Len()), Unit: "cluster"}
	for _, threads := range orElse(s.Threads, 1, cores()) {
		row := blank
		row.On = english.Plural(threads, "thread", "")
		attempt, err := stage.prepare(ctx, t, threads, nil)
		if row.Err = err; err == nil {
			runtime.GC() // so that the set-up's garbage is not collected at the stage's cost
			row = s.repeat(ctx, row, attempt, ownCPU)
		}
		s.add(ctx, row)
	}
	if stage.kernels != nil {
		s.add(ctx, s.gpus.Time(ctx, blank, stage.kernels(), &gpu.Trial{Items: blank.Items, OnGPU: func(module *gpu.Module) (bench.Attempt, error) {
			attempt, err := stage.prepare(ctx, t, cores(), module)
			attempt.Runs = s.Runs
			return attempt, err
		}}, s.Time)...)
	}
}

func clustering(_ context.Context, t *timeframe, threads int, module *gpu.Module) (attempt bench.Attempt, err error) {
	finder, err := t.finder(threads, false)
	if err != nil {
		return attempt, err
	}
	var card *cluster.GPU
	if module != nil {
		if card, err = cluster.NewGPU(module); err != nil {
			return attempt, err
		}
		attempt.Close = card.Close
	}
	got := like(&t.found.Clusters)
	var triggers *tpcdata.Triggers
	attempt.Run = func(ctx context.Context) (err error) {
		index, out := finder.Index(t.payloads, t.Identity(1).FirstOrbit), cluster.Output{Clusters: cluster.ClustersOnHeap(got)}
		if card != nil {
			err = finder.RunOn(ctx, card, index, out)
		} else {
			err = finder.Run(ctx, index, out)
		}
		if faults := index.Faults(); len(faults) > 0 {
			return errors.Join(err, faults[0])
		}
		triggers = index.Triggers()
		return err
	}
	attempt.Check = func() error {
		defer spoil(got)
		return cmp.Or(tpcdata.Difference(got, &t.found.Clusters), difference(triggers, &t.found.Triggers))
	}
	return attempt, nil
}

func tracking(ctx context.Context, t *timeframe, threads int, _ *gpu.Module) (attempt bench.Attempt, err error) {
	want, err := t.tracks(ctx)
	if err != nil {
		return attempt, err
	}
	var tracker track.Tracker
	in, got := t.toTrack(&t.found.Clusters), tracks{like(want.Fitted), like(want.Hits)}
	attempt.Run = func(ctx context.Context) error {
		if err := tracker.Find(ctx, in, threads); err != nil {
			return err
		}
		if size := tracker.Size(); size.Tracks != want.Fitted.Len() || size.Fitted != len(want.Fitted.Clusters.Values) || size.Hits != len(want.Hits.Hits.Cluster) {
			return fmt.Errorf("wrong result: %d tracks with %d hits, not %d with %d", size.Tracks, size.Hits, want.Fitted.Len(), len(want.Hits.Hits.Cluster))
		}
		tracker.WriteTracks(got.Fitted)
		tracker.WriteHits(got.Hits)
		return nil
	}
	attempt.Check = func() error {
		return errors.Join(checkAndSpoil(got.Fitted, want.Fitted), checkAndSpoil(got.Hits, want.Hits))
	}
	return attempt, nil
}

func trackEncoding(ctx context.Context, t *timeframe, threads int, _ *gpu.Module) (attempt bench.Attempt, err error) {
	tracks, _ := t.tracks(ctx) // the encoding has its error
	want, err := t.encoding(ctx)
	if err != nil {
		return attempt, err
	}
	var encoding compress.Encoding
	got := like(want.columns)
	attempt.Run = func(context.Context) error {
		if err := encoding.Plan(t.toEncode(tracks), compress.Lossless(), threads); err != nil {
			return err
		}
		t.copyTriggers(got)
		_, err := encoding.Write(got)
		return err
	}
	attempt.Check = func() error { return checkAndSpoil(got, want.columns) }
	return attempt, nil
}

func trackDecoding(ctx context.Context, t *timeframe, threads int, module *gpu.Module) (attempt bench.Attempt, err error) {
	want, err := t.encoding(ctx)
	if err != nil {
		return attempt, err
	}
	var card *compress.GPUDecoder
	if module != nil {
		if card, err = compress.NewGPUDecoder(module, compress.DecodeSettings{}); err != nil {
			return attempt, err
		}
		attempt.Close = card.Close
	}
	got := like(want.decoded)
	attempt.Run = func(context.Context) (err error) {
		if card != nil {
			_, err = card.Decode(got, want.columns, threads)
		} else {
			_, err = compress.Decode(got, want.columns, compress.DecodeSettings{}, threads)
		}
		return err
	}
	attempt.Check = func() error {
		defer spoil(got)
		return tpcdata.Difference(got, want.decoded)
	}
	return attempt, nil
}

func entropyEncoding(ctx context.Context, t *timeframe, threads int, _ *gpu.Module) (attempt bench.Attempt, err error) {
	want, err := t.encoding(ctx)
	if err != nil {
		return attempt, err
	}
	var coded ctf.Coded
	counter := uint32(1) // tells each run's result from the one before
	attempt.Run = func(context.Context) error { return coded.Encode(t.ctfHeader(counter), want.columns, threads) }
	attempt.Check = func() error {
		if counter++; coded.Counter != counter-1 {
			return errors.New("nothing was encoded")
		}
		dir := filepath.Join(t.dir, "coded")
		_, err := storeCTF(dir, &coded)
		return errors.Join(cmp.Or(err, checkCTFs(dir, want.columns, 1)), os.RemoveAll(dir))
	}
	return attempt, nil
}

// entropyDecoding includes reading the blocks from the page cache and building the tables, but not opening the file.
func entropyDecoding(ctx context.Context, t *timeframe, threads int, _ *gpu.Module) (attempt bench.Attempt, err error) {
	want, _ := t.encoding(ctx) // the file has its error
	path, err := t.ctfFile(ctx)
	if err != nil {
		return attempt, err
	}
	file, err := ctf.Open(path)
	if err != nil {
		return attempt, err
	}
	got := like(want.columns)
	attempt.Close = func() { _ = file.Close() } // only read
	attempt.Run = func(context.Context) error { return decodeEntry(file, 0, got, threads) }
	attempt.Check = func() error {
		fresh, err := ctf.Open(path) // has no block in memory
		if err == nil {
			attempt.Close()
			file = fresh
		}
		return cmp.Or(err, checkAndSpoil(got, want.columns))
	}
	return attempt, nil
}
