package gpu_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/gpusample"
)

// rivals is the sample with variants that dawdle, and one that saves time by leaving out a root.
func rivals(t *testing.T) gpu.Stage {
	t.Helper()
	source, err := os.ReadFile("../internal/gpusample/sample.hip")
	must(t, err)
	stage := gpusample.Stage(500)
	stage.Program = programOf(`{"name": "rivals", "sources": ["test.hip"], "variants": [
		{"name": "slow", "values": {"BLOCK": 64, "DAWDLE": 3000, "SKIP": -1}},
		{"name": "sloppy", "values": {"BLOCK": 64, "DAWDLE": 0, "SKIP": 77}},
		{"name": "sound", "values": {"BLOCK": 64, "DAWDLE": 0, "SKIP": -1}},
		{"name": "barred", "values": {"BLOCK": 0}, "not": ["standin"]}]}`,
		strings.Replace(string(source), "if (kept) a.roots", "for (volatile int n = 0; n < DAWDLE; n++) {}\nif (kept && place != SKIP) a.roots", 1))
	return stage
}

func TestTuningRejectsWhatIsFastButWrong(t *testing.T) {
	stage, cache := rivals(t), t.TempDir()
	_, device, _ := open(t, gputest.Config{Stale: true}, gpu.Config{Cache: cache})
	prepared := func() string {
		module, err := device.Prepare(t.Context(), stage, "")
		must(t, err)
		return module.Variant.Name
	}
	if got := prepared(); got != "slow" {
		t.Errorf("the default is %s", got)
	}
	verdicts := map[string]error{}
	var least time.Duration
	var fastest string
	best, err := device.Tune(t.Context(), stage, gpu.Tuning{Size: gpu.Quick, Seed: 1, Limit: time.Hour, Each: time.Nanosecond}, func(c gpu.Candidate) {
		if verdicts[c.Variant] = c.Err; c.Err == nil && (fastest == "" || c.Timing.Kernels.Median() < least) {
			fastest, least = c.Variant, c.Timing.Kernels.Median()
		}
	})
	must(t, errors.Join(err, verdicts["slow"], verdicts["sound"]))
	expectError(t, verdicts["sloppy"], "wrong result: root 77 is")
	if len(verdicts) != 3 || best != fastest || prepared() != best || stage.Tuned(device.Info, cache) != best {
		t.Errorf("chose %s of %v, and prepares %s", best, verdicts, prepared())
	}
	if tuned := gpusample.Stage(500).Tuned(device.Info, cache); tuned != "" {
		t.Errorf("another program got the variant %s", tuned)
	}
}

func TestTuningKeepsItsOrderAndLimit(t *testing.T) {
	stage := rivals(t)
	_, device, _ := open(t, gputest.Config{}, gpu.Config{Cache: t.TempDir()})
	order := func(seed uint64) (tried []string) {
		_, err := device.Tune(t.Context(), stage, gpu.Tuning{Size: gpu.Quick, Seed: seed, Limit: time.Nanosecond}, func(c gpu.Candidate) { tried = append(tried, c.Variant) })
		if !errors.Is(err, gpu.ErrNotTried) {
			t.Errorf("got %v", err)
		}
		return tried
	}
	seen := map[string]bool{}
	for seed := range uint64(8) {
		first := order(seed)
		if seen[strings.Join(first, " ")] = true; !slices.Equal(first, order(seed)) {
			t.Errorf("seed %d has two orders", seed)
		}
	}
	if !seen["slow sloppy sound"] || !seen["slow sound sloppy"] || len(seen) != 2 {
		t.Errorf("got %v", seen)
	}
}

func TestSelfTestIsRememberedPerCardAndCode(t *testing.T) {
	standIn, config := gputest.New(t, gputest.Config{GPUs: 2, Arch: "gfx908", Wrong: "keep", After: 4}), gpu.Config{Cache: t.TempDir()}
	standIn.Learn(t, gpusample.Stage(0), "gfx908")
	cards, err := gpu.List(gpu.HIP, standIn.Library)
	must(t, err)
	prepare := func(card int, threshold uint32, variant string, tests int) (*gpu.Module, error) {
		t.Helper()
		device, err := gpu.Open(cards[card], config)
		must(t, err)
		standIn.Forget()
		module, err := device.Prepare(t.Context(), gpusample.Stage(threshold), variant)
		if got := len(standIn.Journal("launch keep")); got != tests {
			t.Errorf("card %d, threshold %d, variant %q: %d self-tests instead of %d", card, threshold, variant, got, tests)
		}
		return module, err
	}
	for _, tests := range []int{1, 0} {
		_, err1 := prepare(0, 5, "", tests)
		_, err2 := prepare(1, 5, "", tests)
		_, err3 := prepare(0, 6, "", tests)
		_, err4 := prepare(0, 5, "wide", tests)
		must(t, errors.Join(err1, err2, err3, err4))
	}
	// The card goes wrong, and an explicit test finds out.
	module, err := prepare(0, 5, "", 0)
	must(t, err)
	expectError(t, module.SelfTest(t.Context(), gpusample.Stage(5)), "fails its self-test")
	for range 2 {
		_, err = prepare(0, 5, "", 1)
		expectError(t, err, "fails its self-test")
	}
}

func TestEmbeddedCodeNeedsNoCache(t *testing.T) {
	standIn := gputest.New(t, gputest.Config{Arch: "gfx906"})
	standIn.Learn(t, gpusample.Stage(0), "gfx906")
	config := gpu.Config{Cache: filepath.Join(standIn.Library, "below-a-file")}
	_, err := standIn.Open(t, gpu.HIP, config).Prepare(t.Context(), gpusample.Stage(0), "")
	if must(t, err); len(standIn.Journal("launch keep")) != 1 {
		t.Error("there was no self-test")
	}
	config.RTC = true
	_, err = standIn.Open(t, gpu.HIP, config).Prepare(t.Context(), gpusample.Stage(0), "")
	expectError(t, err, "--gpu-cache", "not a directory")
}

// On the stand-in, a stream's work is done only if something waits for it.
func TestMeasuredKernelsTakeTurns(t *testing.T) {
	module := gputest.Load(t, gpusample.Stage(0), gputest.Config{})
	kernel, err1 := module.Kernel("offsets")
	first, err2 := module.Device.NewStream()
	second, err3 := module.Device.NewStream()
	must(t, errors.Join(err1, err2, err3))
	counts := alloc(t, module.Device, 4)
	arguments, ranBefore := [4]gpu.Ptr{1: counts.Ptr}, 0
	timing, err := module.Measure(t.Context(), &gpu.Trial{OnGPU: func(*gpu.Module) (gpu.Attempt, error) {
		return gpu.Attempt{Check: func() error { return nil }, Run: func(context.Context) error {
			got := []byte{0}
			first.Fill(counts, 7)
			gpu.Download(first, got, counts)
			first.Launch(kernel, 1, &arguments)
			second.Launch(kernel, 1, &arguments)
			err := second.Sync()
			ranBefore += int(got[0] / 7)
			return errors.Join(err, first.Sync())
		}}, nil
	}}, 0)
	if must(t, err); ranBefore != len(timing.Kernels) || timing.ByKernel["offsets"].Median() == 0 {
		t.Errorf("%d runs took turns, and the times are %v", ranBefore, timing)
	}
}
