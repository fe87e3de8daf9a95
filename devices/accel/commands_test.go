package accel_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/clitest"
)

func line(t *testing.T, status int, words string, flags []string) string {
	t.Helper()
	return command(t, status, append(strings.Fields(words), flags...)...)
}

func matches(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Errorf("%q is missing from\n%s", pattern, output)
		}
	}
}

func TestTuningReachesLaterRuns(t *testing.T) {
	t.Parallel()
	_, flags := install(t, gputest.Config{GPUs: 2}, "auto")
	clitest.Contains(t, line(t, 0, "gpu info", flags), "hip GPU 1 (stand-in, gfx908)", "HIP 6.3.0, bus 0000:c1:00.0, 4.0 GiB", "sample: variant narrow (not tuned), embedded code")
	output := line(t, 0, "gpu tune --size=quick --time=1ms --limit=10m", flags)
	matches(t, output, `narrow +[\d.]+ ms in kernels`, `wide +[\d.]+ ms in kernels`)
	_, best, _ := strings.Cut(strings.TrimSpace(output), "later runs use ")
	clitest.Contains(t, line(t, 0, "gpu info --rtc", flags), "variant "+best+" (tuned), compiled at run time")
	clitest.Contains(t, run(t, 0, flags).Output, `variant="`+best)
}

func TestSelftestTriesEveryCard(t *testing.T) {
	t.Parallel()
	_, flags := install(t, gputest.Config{GPUs: 2, Wrong: "keep", After: 1}, "auto")
	matches(t, line(t, 1, "gpu selftest", flags), `passed  sample on hip GPU 0`, `FAILED  sample fails its self-test on hip GPU 1 .* root 0 is`, `1 of 2 self-tests failed`)
}

func TestCommandsWithoutAGPU(t *testing.T) {
	t.Parallel()
	_, flags := install(t, gputest.Config{GPUs: -1}, "auto")
	clitest.Contains(t, line(t, 0, "gpu info", flags), "Workflows use the CPU", "sees no card")
	clitest.Contains(t, line(t, 0, "bench", flags), "sees no card")
	for _, words := range []string{"gpu selftest", "gpu tune"} {
		clitest.Contains(t, line(t, 1, words, flags), "sees no card")
	}
	clitest.Contains(t, line(t, 1, "bench", append(flags, "--gpu=hip")), "sees no card")
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	for words, message := range map[string]string{
		"gpu info --stage=sampel":                       `no stage "sampel"`,
		"gpu info --gpu-timeout=-1s":                    "--gpu-timeout",
		"gpu tune --limit=0s":                           "--limit",
		"gpu compile --arch=mi50":                       "such as gfx906",
		"gpu compile --arch=gfx906 --gpu-variant=wide":  `no variant "wide" for gfx906`,
		"gpu compile --arch=gfx906 --output=" + program: "--overwrite",
	} {
		clitest.Contains(t, line(t, 2, words, nil), message)
	}
}
