package gpu

import (
	"context"
	"sync"
	"time"

	"github.com/driftline-dpl/driftline/internal/bench"
)

// Timing has the times of checked runs.
type Timing struct {
	// Whole is from host memory to host memory.
	Whole bench.Times
	// Kernels is the sum over all launches, run one at a time. ByKernel splits it up.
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
	defer d.unpinAll()
	defer d.PinOnUse(nil)

	timing := Timing{ByKernel: map[string]bench.Times{}}
	if timing.Whole, err = attempt.Repeat(ctx, duration/2); err != nil {
		return Timing{}, err
	}
	// The kernels are timed in runs of their own, in which those of different streams cannot slow each other.
	last, err := d.NewEvent()
	if err != nil {
		return Timing{}, err
	}
	defer last.Close()
	d.turns.Store(&turns{last: last})
	defer d.turns.Store(nil)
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

// turns makes each launch wait for the one before, on whatever stream.
type turns struct {
	lock sync.Mutex
	last *Event
}

func (t *turns) take(s *Stream) (pass func()) {
	t.lock.Lock()
	s.Wait(t.last)
	return func() {
		s.Record(t.last)
		t.lock.Unlock()
	}
}
