package benchmark

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/clitest"
)

var quick = []string{"--time=0s", "--runs=1", "--threads=2"}

func driftlineBench(t *testing.T, status int, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), clitest.Driftline(t), append([]string{"bench"}, args...)...)
	output, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != status {
		t.Fatalf("%v: %v instead of status %d\n%s", args, command.ProcessState, status, output)
	}
	return string(output)
}

func matches(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("%q is missing from\n%s", pattern, output)
		}
	}
}

func requireEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestEveryBenchmarkIsTimedCheckedAndCompared(t *testing.T) {
	t.Parallel()
	logs, scratch := t.TempDir(), filepath.Join(t.TempDir(), "a, [b] {c}")
	first, second := filepath.Join(logs, "first.log"), filepath.Join(logs, "more", "second.log")
	output := driftlineBench(t, 0, append(quick, "--size=small", "--timeframes=2", "--nodes=3", "--gpu=off", "--mllog="+first, "--scratch="+scratch)...)
	for _, group := range groups() {
		for _, name := range group.members {
			matches(t, output, `^`+name+` +[\d.]+ \w?s +[\d.]+ \w?s .* exact`)
		}
	}
	matches(t, output, `yardstick \d+\.\d ms`, `^Tracking finds [\d.]+ %`, `median latency$`)
	requireEmpty(t, scratch)
	clitest.Contains(t, driftlineBench(t, 2, "--only=ccdb", "--mllog="+first), "--overwrite")

	output = driftlineBench(t, 0, append(quick, "--only=clustering", "--preset=pp", "--format=2,4", "--seed=2", "--gpu=off", "--mllog=-")...)
	matches(t, output, `^pp, 2 orbits, format 2: `, `^pp, 2 orbits, format 4: `)
	check(t, os.Mkdir(filepath.Dir(second), 0o777))
	check(t, os.WriteFile(second, []byte(output), 0o666))
	clitest.Contains(t, driftlineBench(t, 0, "check", logs), "2 logs passed")
	matches(t, driftlineBench(t, 0, "compare", first, second), `^clustering +2 threads +CPU .* 1\+1 +[\d.]+ +[\d.]+ to .* too few runs; other input`, `^hop .* only in the base`)

	missing := filepath.Join(logs, "missing.log")
	clitest.Contains(t, driftlineBench(t, 1, "check", first, missing), "it is missing", "1 of 2 logs failed")
	clitest.Contains(t, driftlineBench(t, 1, "compare", "--csv", first, second, missing), ",clustering,2 threads,wall,cluster,", "it is missing")
}

func TestGPURows(t *testing.T) {
	t.Parallel()
	args := append(gputest.Flags(t, gputest.Config{}), "--only=clustering,track-decoding,tpc-decode", "--occupancy=0.03", "--orbits=1", "--timeframes=1")
	const onGPU = ` .* exact +hip GPU 0 \(stand-in.*, `
	matches(t, driftlineBench(t, 0, append(args, quick...)...), `^Pb-Pb at 0.03 %, 1 orbit`,
		`^clustering`+onGPU+`with transfers`, `^track-decoding`+onGPU+`kernels`, `^tpc-decode .* exact +GPU, 1 timeframe`)
}

func TestAnInterruptFailsTheLogAndLeavesNothing(t *testing.T) {
	t.Parallel()
	log, scratch := filepath.Join(t.TempDir(), "run.log"), t.TempDir()
	command := exec.CommandContext(t.Context(), clitest.Driftline(t), "bench", "--only=tpc-decode", "--size=small", "--time=1h", "--gpu=off", "--mllog="+log, "--scratch="+scratch)
	check(t, command.Start())
	clitest.Until(t, "an output", func() bool {
		files, _ := filepath.Glob(filepath.Join(scratch, "*", "output"))
		return len(files) > 0
	})
	check(t, command.Process.Signal(os.Interrupt))
	if command.Wait() == nil {
		t.Error("it has succeeded")
	}
	clitest.Contains(t, driftlineBench(t, 1, "check", log), `"aborted": interrupt`)
	requireEmpty(t, scratch)
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	for words, message := range map[string]string{
		"--only=traking": "did you mean tracking", "--threads=1,0": "--threads is 0", "--format=5": "format", "--orbits=2,300": "not 300",
		"--occupancy=90": "occupancy of 90 %", "--preset=xe": "--preset", "--time=-1s": "--time", "--nodes=1": "--nodes", "check": "<log>", "compare a": "<other>",
		"--only=hop --occupancy=1": "--occupancy is only for stages and commands", "--only=tracking --timeframes=4": "only for commands", "--orbits=1 --nodes=3": "only for network",
	} {
		clitest.Contains(t, driftlineBench(t, 2, strings.Fields(words)...), message)
	}
}
