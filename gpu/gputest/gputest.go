// Package gputest runs kernels without a GPU, through the real binding, on a stand-in for the vendors'
// libraries that g++ builds. A test that uses it is skipped where there is no g++.
//
// The stand-in is strict. New memory, SHARED memory and lanes that have returned are full of 0xA5. Work
// is done only when something waits for it. A write next to a buffer, a copy outside one, and lanes that
// wait at different lines break the GPU. It cannot show a vendor's miscompilation, a race between
// memory accesses, or speed.
package gputest

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// patience is the watchdog's limit, for a loaded machine.
const patience = 10 * time.Minute

// Open opens the stand-in's first GPU until the test ends.
func (s *StandIn) Open(tb testing.TB, backend gpu.Backend, config gpu.Config) *gpu.Device {
	tb.Helper()
	cards, err := gpu.List(backend, s.Library)
	must(tb, err)
	if config.Cache == "" {
		config.Cache = s.Cache
	}
	if config.Timeout == 0 {
		config.Timeout = patience
	}
	device, err := gpu.Open(cards[0], config)
	must(tb, err)
	tb.Cleanup(func() { _ = device.Close() })
	return device
}

// Load returns the stage's program on a new stand-in.
func Load(tb testing.TB, stage gpu.Stage, config Config) *gpu.Module {
	tb.Helper()
	module, err := New(tb, config).Open(tb, gpu.HIP, gpu.Config{RTC: config.RTC}).Load(tb.Context(), stage, config.Variant)
	must(tb, err)
	return module
}

// Each runs the test with waves of 32 and 64, each in both orders of threads.
func Each(t *testing.T, stage gpu.Stage, test func(*testing.T, *gpu.Module)) {
	t.Helper()
	for _, wave := range []int{32, 64} {
		for _, order := range []string{"forward", "reverse"} {
			t.Run(fmt.Sprint("wave", wave, order), func(t *testing.T) {
				test(t, Load(t, stage, Config{Wave: wave, Reverse: order == "reverse"}))
			})
		}
	}
}

const sanitizedVariable = "DRIFTLINE_GPUTEST_SANITIZED"

func isSanitized() bool { return os.Getenv(sanitizedVariable) != "" }

// Sanitized runs the calling test again in a process with AddressSanitizer and UndefinedBehaviorSanitizer,
// and there calls test.
func Sanitized(t *testing.T, stage gpu.Stage, test func(*testing.T, *gpu.Module)) {
	t.Helper()
	if isSanitized() {
		test(t, Load(t, stage, Config{}))
	} else if output, err := rerunSanitized(t); err != nil {
		t.Errorf("under the sanitizers: %v\n%s", err, output)
	}
}

func rerunSanitized(t *testing.T) ([]byte, error) {
	t.Helper()
	New(t, Config{}) // so that g++ does not run under the sanitizer
	found, err := exec.Command("g++", "-print-file-name=libasan.so").Output()
	must(t, err)
	sanitizer := strings.TrimSpace(string(found))
	if _, err := os.Stat(sanitizer); err != nil {
		refdata.Missing(t, "g++'s libasan")
	}
	if raceDetector {
		t.Skip("AddressSanitizer cannot share a process with the race detector")
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", pattern)
	child.Env = append(os.Environ(), sanitizedVariable+"=1", "LD_PRELOAD="+sanitizer, "ASAN_OPTIONS=detect_leaks=0:use_sigaltstack=0")
	output, err := child.CombinedOutput()
	if err == nil && strings.Contains(string(output), "--- SKIP: "+t.Name()) {
		t.Skipf("%s", output)
	}
	if err == nil && !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("the test did not run under the sanitizers:\n%s", output)
	}
	return output, err
}

// Options returns the options that put a device on a new stand-in.
func Options(tb testing.TB, config Config) map[string]string {
	tb.Helper()
	return New(tb, config).Options(config)
}

// Options returns the options that put a device on the stand-in.
func (s *StandIn) Options(config Config) map[string]string {
	options := map[string]string{"gpu": "hip", "gpu-library": s.Library, "gpu-cache": s.Cache, "gpu-timeout": patience.String()}
	if config.RTC {
		options["rtc"] = "true"
	}
	if config.Variant != "" {
		options["gpu-variant"] = config.Variant
	}
	if config.Stall != "" {
		options["gpu-timeout"] = "5s"
	}
	return options
}

// Flags returns the flags that put a workflow on a new stand-in.
func Flags(tb testing.TB, config Config) []string {
	tb.Helper()
	return AsFlags(Options(tb, config))
}

// AsFlags turns options into the flags that they are bound to.
func AsFlags(options map[string]string) (flags []string) {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		flags = append(flags, "--"+name+"="+options[name])
	}
	return flags
}
