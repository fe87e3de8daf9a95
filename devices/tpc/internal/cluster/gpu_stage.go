package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/gpu"
)

// Stage returns the kernels for these settings, with the input for their self-test and tuning.
func Stage(settings Settings) gpu.Stage {
	c := settings.cuts()
	return gpu.Stage{
		Program: program,
		Constants: gpu.Constants{
			"PEAK": c.peak, "GATE": c.gate, "SINGLE_TIME": c.singleTime, "SINGLE_PAD": c.singlePad, "TOTAL": c.total,
			"MIN_SPLIT": c.minSplit, "VALLEY": c.valley, "VALLEY_FACTOR": c.valleyFactor, "SHIFT": c.shift,
			"NOISY_PADS": len(settings.examinedSpans(0)) > 0, "SATURATION": settings.saturation(),
		},
		NewTrial: func(ctx context.Context, size gpu.Size, seed uint64) (*gpu.Trial, error) {
			config := Config{Settings: settings, Wiring: geometry.SyntheticWiring()}
			config.Settings.Orbits, config.Settings.Triggered = geometry.MaxOrbits, false
			build := collisions
			if size == gpu.Quick {
				build = awkwardExercises
			}
			exercises, err := build(ctx, config, size, seed)
			if err != nil {
				return nil, err
			}
			return newTrial(ctx, exercises)
		},
	}
}

// An exercise is a timeframe with the finder for it.
type exercise struct {
	name       string
	config     Config
	payloads   []zs.Payload
	firstOrbit uint32
	digits     bool
	want       outcome
}

type outcome struct {
	clusters tpcdata.Clusters
	digits   tpcdata.Digits
	faults   []zs.Fault
}

// run goes from pages to columns, on the CPU if g is nil.
func (e *exercise) run(ctx context.Context, f *Finder, g *GPU, into *outcome) (err error) {
	index, out := f.Index(e.payloads, e.firstOrbit), Output{Clusters: ClustersOnHeap(&into.clusters)}
	if e.digits {
		out.Digits = DigitsOnHeap(&into.digits)
	}
	if g == nil {
		err = f.Run(ctx, index, out)
	} else {
		err = f.RunOn(ctx, g, index, out)
	}
	into.faults = index.Faults()
	return err
}

func (o *outcome) difference(want *outcome) error {
	if !slices.Equal(o.faults, want.faults) {
		return fmt.Errorf("the faults are %v, but should be %v", o.faults, want.faults)
	}
	return cmp.Or(tpcdata.Difference(&o.digits, &want.digits), tpcdata.Difference(&o.clusters, &want.clusters))
}

func newTrial(ctx context.Context, exercises []exercise) (*gpu.Trial, error) {
	threads := runtime.GOMAXPROCS(0)
	trial := &gpu.Trial{
		OnGPU: func(module *gpu.Module) (gpu.Attempt, error) {
			g, err := NewGPU(module)
			if err != nil {
				return gpu.Attempt{}, err
			}
			attempt, err := newAttempt(exercises, threads, g)
			attempt.Close = g.Close
			return attempt, err
		},
	}
	for i := range exercises {
		e := &exercises[i]
		e.config.Threads = threads
		f, err := New(e.config)
		if err == nil {
			err = e.run(ctx, f, nil, &e.want)
		}
		if err != nil {
			return nil, err
		}
		trial.Items += int64(e.want.clusters.Len())
	}
	return trial, nil
}

func newAttempt(exercises []exercise, threads int, g *GPU) (attempt gpu.Attempt, err error) {
	finders, got := make([]*Finder, len(exercises)), make([]outcome, len(exercises))
	for i, e := range exercises {
		e.config.Threads = threads
		if finders[i], err = New(e.config); err != nil {
			return attempt, err
		}
		// Like an output in the pool, the columns never move.
		if _, err = ClustersOnHeap(&got[i].clusters)(e.want.clusters.Len()); err != nil {
			return attempt, err
		}
	}
	attempt.Run = func(ctx context.Context) error {
		for i := range exercises {
			if err := exercises[i].run(ctx, finders[i], g, &got[i]); err != nil {
				return fmt.Errorf("%s: %w", exercises[i].name, err)
			}
		}
		return nil
	}
	attempt.Check = func() (first error) {
		for i := range exercises {
			if err := got[i].difference(&exercises[i].want); err != nil && first == nil {
				first = fmt.Errorf("%s: %w", exercises[i].name, err)
			}
			tpcdata.Clear(&got[i].clusters)
			tpcdata.Clear(&got[i].digits)
		}
		return first
	}
	return attempt, nil
}

// collisions simulates Pb-Pb data in format 4. The pages lie in one buffer, as they do in the pool.
func collisions(ctx context.Context, config Config, size gpu.Size, seed uint64) ([]exercise, error) {
	run, sectors := sim.PbPb(), geometry.Sectors
	switch run.Seed = seed; size {
	case gpu.Small:
		run.Orbits, sectors = 1, 2
	case gpu.Full:
		run.Orbits = 32
	}
	particles, err := sim.Collide(run, 1)
	if err != nil {
		return nil, err
	}
	var all packedBlocks
	enough := errors.New("enough sectors")
	err = particles.ReadOut(ctx, func(sector *sim.Sector) error {
		if all.add(sector.Endpoints); sector.Number == 0 {
			all.data = slices.Grow(all.data, len(all.data)*sectors*9/8)
		}
		if sector.Number+1 == sectors {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) {
		return nil, err
	}
	return []exercise{{name: "Pb-Pb", config: config, payloads: all.payloads(), firstOrbit: run.Identity(1).FirstOrbit}}, nil
}

// packedBlocks are blocks of pages end to end.
type packedBlocks struct {
	data []byte
	ends []int
}

func (b *packedBlocks) add(endpoints []zsenc.Endpoint) {
	for _, endpoint := range endpoints {
		for _, block := range endpoint.Blocks {
			b.data = append(b.data, block...)
			b.ends = append(b.ends, len(b.data))
		}
	}
}

func (b *packedBlocks) payloads() []zs.Payload {
	payloads, start := make([]zs.Payload, len(b.ends)), 0
	for i, end := range b.ends {
		payloads[i], start = zs.Payload{Data: b.data[start:end], Offset: int64(start)}, end
	}
	return payloads
}

// awkwardExercises use every path of the kernels: each format, gain, digits, noisy pads that come
// later, blocks that span pages, and a page that comes twice.
func awkwardExercises(_ context.Context, config Config, _ gpu.Size, seed uint64) (exercises []exercise, _ error) {
	random := rand.New(rand.NewPCG(seed, 0))
	gain := new(Gain)
	for sector := range gain {
		for pad := range gain[sector] {
			gain[sector][pad] = uint16(random.Uint32())
		}
	}
	// These are not compiled into the kernels, and short fragments need few samples.
	settings := &config.Settings
	settings.FragmentLength, settings.NoisyQuickCheck, settings.NoisyRun = 40, false, min(settings.NoisyRun, 12)

	for format := zspage.FormatRows10; format <= zspage.FormatDense; format++ {
		endpoints, err := zsenc.Encode(zsenc.Config{Format: format, Wiring: config.Wiring}, awkwardSamples(random))
		if err != nil {
			return nil, err
		}
		var all packedBlocks
		all.add(endpoints)
		e := exercise{name: fmt.Sprint("ZS format ", format), config: config, digits: true}
		if format%2 == 0 {
			all.add(endpoints[len(endpoints)-1:])
			e.config.Gain = gain
		}
		e.payloads = all.payloads()
		exercises = append(exercises, e)
	}
	return exercises, nil
}

// awkwardSamples fills some bins of the first and the last region with ties, zeros and saturation.
func awkwardSamples(random *rand.Rand) (samples []zsenc.Sample) {
	for last, bins := range []span{{0, 50}, {geometry.FirstBin(1) - 10, geometry.FirstBin(1) + 10}} {
		sector, region := geometry.SplitCRU(last * (geometry.CRUs - 1))
		firstRow, endRow := geometry.RegionRows(region)
		for row := firstRow; row < endRow; row++ {
			for i := range geometry.Pads(row) * (bins.end - bins.start) {
				pad, bin := i%geometry.Pads(row), bins.start+i/geometry.Pads(row)
				busy := pad == 20 && bin >= 4*(row-firstRow)
				if busy || random.IntN(4) == 0 {
					amplitude := [...]int{0, 40, 40, random.IntN(400), random.IntN(2000), zsenc.MaxAmplitude}[random.IntN(5+row%2)]
					samples = append(samples, zsenc.Sample{Sector: uint8(sector), Row: uint8(row), Pad: uint8(pad), Bin: uint32(bin), Amplitude: uint16(amplitude)})
				}
			}
		}
	}
	return samples
}
