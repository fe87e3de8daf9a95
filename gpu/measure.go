package gpu

import (
	"context"
	"time"

	"github.com/driftline-dpl/driftline/bench"
)

// Timing has the times of checked runs.
type Timing struct {
	// Whole is from host memory to host memory.
	Whole bench.Times
	// Kernels is the sum over all launches, so those that overlap count twice. ByKernel splits it up.
	Kernels  bench.Times
	ByKernel map[string]bench.Times
}

// Measure times a trial for about that long. Its host memory is pinned, as the pool is in a workflow.
func (m *Module) Measure(ctx context.Context, trial *Trial, duration time.Duration) (Timing, error) {
	d := m.Device
	d.trials.Add(1)
	defer d.trials.Add(-1)
	attempt, err := trial.OnGPU(m)
	if err != nil {
		return Timing{}, err
	}
	defer attempt.Free()
	d.PinOnUse(func(memory []byte) ([]byte, bool) { return memory, true })
	defer d.UnpinAll()
	defer d.PinOnUse(nil)

	timing := Timing{ByKernel: map[string]bench.Times{}}
	if timing.Whole, err = attempt.Repeat(ctx, duration/2); err != nil {
		return Timing{}, err
	}
	// Timing the kernels costs time of its own, so it has other runs.
	for range timing.Whole {
		times, err := d.TimeKernels(func() error {
			_, err := attempt.Once(ctx)
			return err
		})
		if err != nil {
			return Timing{}, err
		}
		for kernel, took := range times {
			timing.ByKernel[kernel] = append(timing.ByKernel[kernel], took)
		}
		timing.Kernels = append(timing.Kernels, times.Sum())
	}
	return timing, nil
}
