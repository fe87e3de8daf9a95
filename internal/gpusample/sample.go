// Package gpusample is a small, whole program, on which package gpu and its users are tested.
package gpusample

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/driftline-dpl/driftline/gpu"
)

//go:generate go run ../../gpu/gpugen

//go:embed kernels.json sample.hip aot
var files embed.FS

// Program has the kernels count, offsets and keep.
var Program = &gpu.Program{Files: files}

// Stage returns the program for a threshold.
func Stage(threshold uint32) gpu.Stage {
	return gpu.Stage{
		Program: Program, Constants: gpu.Constants{"THRESHOLD": threshold},
		NewTrial: func(_ context.Context, size gpu.Size, seed uint64) (*gpu.Trial, error) {
			return newTrial(threshold, size, seed), nil
		},
	}
}

// OnCPU fills roots, which is as long as values, and returns the part that is used.
func OnCPU(roots []float32, values []uint32, threshold uint32) []float32 {
	roots = roots[:0]
	for i, value := range values {
		if value >= threshold {
			roots = append(roots, float32(float32(math.Sqrt(float64(float32(value))))*0.1)+1/float32(i+1))
		}
	}
	return roots
}

// Engine does what OnCPU does on a GPU.
type Engine struct {
	device                *gpu.Device
	stream                *gpu.Stream
	count, offsets, keep  *gpu.Kernel
	values, counts, roots gpu.Buffer
}

type arguments struct {
	values, counts, roots gpu.Ptr
	n, threshold          uint32
}

// NewEngine returns an engine on the module's device.
func NewEngine(module *gpu.Module) (e *Engine, err error) {
	e = &Engine{device: module.Device}
	for name, kernel := range map[string]**gpu.Kernel{"count": &e.count, "offsets": &e.offsets, "keep": &e.keep} {
		if *kernel, err = module.Kernel(name); err != nil {
			return nil, err
		}
	}
	e.stream, err = e.device.NewStream()
	return e, err
}

// Run is OnCPU.
func (e *Engine) Run(roots []float32, values []uint32, threshold uint32) ([]float32, error) {
	d, s, blocks := e.device, e.stream, e.count.Blocks(len(values))
	if err := cmp.Or(d.Grow(&e.values, 4*len(values)), d.Grow(&e.counts, 4*blocks+4), d.Grow(&e.roots, 4*len(values))); err != nil {
		return nil, err
	}
	a := &arguments{e.values.Ptr, e.counts.Ptr, e.roots.Ptr, uint32(len(values)), threshold}
	kept := make([]uint32, 1)
	gpu.Upload(s, e.values, values)
	s.Launch(e.count, blocks, a)
	s.Launch(e.offsets, 1, a)
	s.Launch(e.keep, blocks, a)
	gpu.Download(s, kept, e.counts.Slice(4*blocks, 4))
	if err := s.Sync(); err != nil {
		return nil, err
	}
	roots = roots[:min(int(kept[0]), len(values))]
	gpu.Download(s, roots, e.roots)
	return roots, s.Sync()
}

// Close frees the engine's GPU memory.
func (e *Engine) Close() {
	e.stream.Close()
	for _, buffer := range []gpu.Buffer{e.values, e.counts, e.roots} {
		e.device.Free(buffer)
	}
}

func newTrial(threshold uint32, size gpu.Size, seed uint64) *gpu.Trial {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]uint32, map[gpu.Size]int{gpu.Quick: 20_001, gpu.Small: 30_000, gpu.Large: 100_000, gpu.Full: 1_000_000}[size])
	for i := range values {
		values[i] = random.Uint32N(1000)
	}
	want := OnCPU(nil, values, threshold)
	room, got := make([]float32, len(values)), []float32(nil)
	check := func() error {
		defer clear(room)
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				return fmt.Errorf("root %d is %v instead of %v", i, got[i], want[i])
			}
		}
		if len(got) != len(want) {
			return fmt.Errorf("%d roots instead of %d", len(got), len(want))
		}
		return nil
	}
	return &gpu.Trial{
		Items: int64(len(values)),
		OnGPU: func(module *gpu.Module) (gpu.Attempt, error) {
			engine, err := NewEngine(module)
			return gpu.Attempt{Check: check, Close: engine.Close, Run: func(context.Context) (err error) {
				got, err = engine.Run(room, values, threshold)
				return err
			}}, err
		},
	}
}
