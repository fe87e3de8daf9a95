package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/internal/bench"
)

// Bench is the GPU's part of a benchmark command, in whose flags it is embedded.
type Bench struct {
	Kernels bool `help:"Add a row for each GPU kernel."`
	Options `embed:""`

	models []gpu.Info
}

// Find chooses one card of each model, and returns their names. If there is none and the options
// allow that, it says why.
func (b *Bench) Find() (names []string, whyNone string, err error) {
	if err := b.check(); err != nil {
		return nil, "", usage("%w", err)
	}
	cards, err := b.cards()
	if errors.Is(err, gpu.ErrNoGPU) && (b.GPU == auto || b.GPU == off) {
		return nil, err.Error(), nil
	}
	b.models = onePerModel(cards)
	for _, card := range b.models {
		names = append(names, card.String())
	}
	return names, "", err
}

// Args returns the flags that make a workflow use the first of those cards, or nil without one.
func (b *Bench) Args() []string {
	if len(b.models) == 0 {
		return nil
	}
	args := []string{"--gpu=" + string(b.models[0].Backend), fmt.Sprint("--rtc=", b.RTC), fmt.Sprint("--gpu-timeout=", b.GPUTimeout)}
	for flag, value := range map[string]string{"gpu-cache": b.GPUCache, "gpu-library": b.GPULibrary, "gpu-compiler": b.GPUCompiler} {
		if value != "" {
			args = append(args, "--"+flag+"="+value)
		}
	}
	if b.GPUMemory > 0 {
		args = append(args, fmt.Sprint("--gpu-memory=", int64(b.GPUMemory)))
	}
	return args
}

// Time completes the row for each of those cards, with about that long of a trial. Only a card that passes the self-test is timed.
func (b *Bench) Time(ctx context.Context, row bench.Row, stage gpu.Stage, trial *gpu.Trial, duration time.Duration) (rows []bench.Row) {
	for _, card := range b.models {
		var timing gpu.Timing
		on := card.String()
		row.Err = b.withDevice(card, func(device *gpu.Device) error {
			module, err := b.selfTest(ctx, device, stage)
			if err == nil {
				on += ", " + module.Variant.Name
				timing, err = module.Measure(ctx, trial, duration)
			}
			return err
		})
		add := func(timed string, times bench.Times) {
			row.On, row.Wall = on+", "+timed, times
			rows = append(rows, row)
		}
		if add("with transfers", timing.Whole); row.Err != nil {
			continue
		}
		if add("kernels", timing.Kernels); !b.Kernels {
			continue
		}
		for _, name := range slices.SortedFunc(maps.Keys(timing.ByKernel), func(a, b string) int {
			return cmp.Compare(timing.ByKernel[b].Median(), timing.ByKernel[a].Median())
		}) {
			add("kernel "+name, timing.ByKernel[name])
		}
	}
	return rows
}
