// Package cluster finds the TPC's clusters in zero-suppressed pages, with the same bits as O2.
//
// The result does not depend on the ZS format, the number of threads, the processor or the GPU.
// Clusters are sorted by sector and row, and within a row by the time bin and then the pad of their peak.
package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// Config sets up a [Finder].
type Config struct {
	Settings Settings
	Wiring   *geometry.Wiring // needed for formats 3 and 4
	Gain     *Gain            // nil for a gain of 1
	Threads  int              // 0 means 1
	Plain    bool             // use no vector instructions
}

// A Finder clusters one timeframe at a time, and keeps its working memory between them.
type Finder struct {
	settings Settings
	wiring   *geometry.Wiring
	gain     []factors // by CRU
	workers  []*worker
	results  []regionResult
	wasNoisy [geometry.CRUs]bool
}

// New returns a finder, or an error if a setting is out of range.
func New(config Config) (*Finder, error) {
	if err := config.Settings.Validate(); err != nil {
		return nil, err
	}
	f := &Finder{settings: config.Settings, wiring: config.Wiring}
	if config.Gain != nil {
		f.gain = config.Gain.factors()
	}
	for range min(max(1, config.Threads), geometry.CRUs) {
		f.workers = append(f.workers, &worker{
			settings: &f.settings,
			decoder:  zs.NewDecoder(config.Wiring, config.Plain),
			pipeline: newPipeline(&f.settings, zs.HasVector() && !config.Plain),
		})
	}
	// With spare results, threads go on while an earlier region is still in work.
	f.results = make([]regionResult, 3*len(f.workers)-2)
	return f, nil
}

// Vector reports whether the finder runs the AVX2 path.
func (f *Finder) Vector() bool { return f.workers[0].pipeline.vector }

// Index sorts a timeframe's pages for [Finder.Run]. Its count of samples bounds the rows of both tables.
func (f *Finder) Index(payloads []zs.Payload, firstOrbit uint32) *zs.Index {
	return zs.NewIndex(payloads, zs.Window{FirstOrbit: firstOrbit, LastBin: f.settings.LastBin()}, len(f.workers))
}

// Run writes a timeframe's clusters to out. Damaged pages are no error: afterwards, the index has
// the faults and the triggers. Link-based data without a wiring map gives [zs.ErrNoWiring].
func (f *Finder) Run(ctx context.Context, index *zs.Index, out Output) error {
	return f.run(index, func(examined []span) error { return f.pass(ctx, index, examined, out) })
}

// run makes as many passes over a timeframe as it takes to settle where noisy pads are looked for.
func (f *Finder) run(index *zs.Index, pass func(examined []span) error) error {
	if got, want := index.Window().LastBin, f.settings.LastBin(); got != want {
		return fmt.Errorf("the index ends with time bin %d, but the finder's settings with %d", got, want)
	}
	assumed := f.settings.examinedSpans(index.EndBin())
	if err := pass(assumed); err != nil {
		return err
	}
	// The latest page decides how noisy pads are judged everywhere, and it may have been damaged.
	if actual := f.settings.examinedSpans(index.EndBin()); !slices.Equal(actual, assumed) {
		return pass(actual)
	}
	return nil
}

func (f *Finder) pass(ctx context.Context, index *zs.Index, examined []span, out Output) error {
	var order sequencer
	order.clusters.resize, order.digits.resize = out.Clusters, out.Digits
	order.clusters.bound = index.Samples()
	order.digits.bound = order.clusters.bound

	free := make(chan *regionResult, len(f.results))
	for i := range f.results {
		free <- &f.results[i]
	}
	var taken atomic.Int32
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range f.workers {
		group.Go(func() error {
			for ctx.Err() == nil {
				// A result is taken before a region, so the earliest unfinished region always has one.
				var result *regionResult
				select {
				case result = <-free:
				case <-ctx.Done():
					continue
				}
				cru := int(taken.Add(1)) - 1
				if cru >= geometry.CRUs {
					free <- result
					return nil
				}
				job := regionJob{cru: cru, examined: examined, digits: out.Digits != nil, wasNoisy: &f.wasNoisy[cru]}
				if f.gain != nil {
					job.gain = &f.gain[cru]
				}
				if err := w.process(index, job, result); err != nil {
					return err
				}
				if err := order.deliver(result, free); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := order.clusters.trim(); err != nil {
		return err
	}
	return order.digits.trim()
}

// Result is what [Finder.Find] makes of a timeframe.
type Result struct {
	Clusters tpcdata.Clusters
	Triggers tpcdata.Triggers
	Faults   []zs.Fault
}

// Find is [Finder.Index] and [Finder.Run], with the result on the heap.
func (f *Finder) Find(ctx context.Context, payloads []zs.Payload, firstOrbit uint32) (*Result, error) {
	result, index := new(Result), f.Index(payloads, firstOrbit)
	if err := f.Run(ctx, index, Output{Clusters: ClustersOnHeap(&result.Clusters)}); err != nil {
		return nil, err
	}
	result.Triggers, result.Faults = *index.Triggers(), index.Faults()
	return result, nil
}
