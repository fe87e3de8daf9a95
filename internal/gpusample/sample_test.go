package gpusample_test

import (
	"testing"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/gpusample"
)

func selfTest(t *testing.T, module *gpu.Module) {
	if err := module.SelfTest(t.Context(), gpusample.Stage(500)); err != nil {
		t.Error(err)
	}
}

func TestKernels(t *testing.T) { gputest.Each(t, gpusample.Stage(500), selfTest) }

func TestKernelsSanitized(t *testing.T) { gputest.Sanitized(t, gpusample.Stage(500), selfTest) }

func TestKernelsSpecialised(t *testing.T) {
	selfTest(t, gputest.Load(t, gpusample.Stage(500), gputest.Config{RTC: true, Variant: "wide"}))
}

func BenchmarkStandIn(b *testing.B) {
	engine, err := gpusample.NewEngine(gputest.Load(b, gpusample.Stage(0), gputest.Config{}))
	values := make([]uint32, 100_000)
	for roots := make([]float32, len(values)); err == nil && b.Loop(); {
		_, err = engine.Run(roots, values, 0)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func TestProgram(t *testing.T) { gputest.CheckProgram(t, gpusample.Stage(500)) }
