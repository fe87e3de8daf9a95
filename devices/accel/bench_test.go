package accel_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/devices/accel"
	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/bench"
	"github.com/driftline-dpl/driftline/internal/gpusample"
)

// benchCommand prints the GPU's rows of the sample stage.
type benchCommand struct {
	GPUs accel.Bench `embed:""`
}

func (c *benchCommand) Run() error {
	ctx, stage := context.Background(), gpusample.Stage(threshold)
	names, whyNone, err := c.GPUs.Find()
	trial, trialErr := stage.NewTrial(ctx, gpu.Large, 1)
	if err := errors.Join(err, trialErr); err != nil {
		return err
	}
	fmt.Println(names, whyNone, c.GPUs.Args())
	for _, row := range c.GPUs.Time(ctx, bench.Row{Name: "sample", Items: trial.Items, Unit: "value"}, stage, trial, time.Millisecond) {
		row.Write(os.Stdout)
		err = errors.Join(err, row.Err)
	}
	return err
}

func TestBench(t *testing.T) {
	t.Parallel()
	standIn, flags := install(t, gputest.Config{Arch: "sm_90", GPUs: 2}, "cuda")
	const timed = `sample +[\d.]+ \w?s .* exact +cuda GPU 0 \(stand-in, sm_90\), narrow, `
	output := line(t, 0, "bench --kernels", flags)
	if matches(t, output, `--gpu=cuda .*--gpu-library=`, timed+`with transfers`, timed+`kernels`, timed+`kernel offsets`); strings.Contains(output, "GPU 1") {
		t.Errorf("one card of a model is enough:\n%s", output)
	}
	if len(standIn.Journal("pinned copy")) == 0 {
		t.Error("the host's memory was not pinned")
	}
}

func TestBenchCountsNoWrongResult(t *testing.T) {
	t.Parallel()
	for after, cause := range map[int]string{0: `fails its self-test .* root`, 1: `  wrong result: root`} {
		_, flags := install(t, gputest.Config{Wrong: "keep", After: after}, "auto")
		output := line(t, 1, "bench", flags)
		if matches(t, output, `FAILED +hip GPU 0`, cause); strings.Contains(output, "exact") {
			t.Errorf("no row should have a time:\n%s", output)
		}
	}
}
