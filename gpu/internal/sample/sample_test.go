package sample_test

import (
	"testing"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/gpu/internal/sample"
)

func selfTest(t *testing.T, module *gpu.Module) {
	if err := module.SelfTest(t.Context(), sample.Stage(500)); err != nil {
		t.Error(err)
	}
}

func TestKernels(t *testing.T) { gputest.Each(t, sample.Stage(500), selfTest) }

func TestKernelsSanitized(t *testing.T) { gputest.Sanitized(t, sample.Stage(500), selfTest) }

func TestKernelsSpecialised(t *testing.T) {
	selfTest(t, gputest.Load(t, sample.Stage(500), gputest.Config{RTC: true, Variant: "wide"}))
}

func BenchmarkStandIn(b *testing.B) {
	engine, err := sample.NewEngine(gputest.Load(b, sample.Stage(0), gputest.Config{}))
	values := make([]uint32, 100_000)
	for roots := make([]float32, len(values)); err == nil && b.Loop(); {
		_, err = engine.Run(roots, values, 0)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func TestProgram(t *testing.T) { gputest.CheckProgram(t, sample.Stage(500)) }
