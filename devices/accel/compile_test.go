package accel_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestEightPinnedProcessesCompileOnce(t *testing.T) {
	t.Parallel()
	standIn, flags := install(t, gputest.Config{GPUs: 8}, "hip")
	standIn.Forget()
	args := slices.Concat([]string{"-c", fmt.Sprint(someCore(t)), program, "run", "roots", "--rtc", "--pipeline=rooter:8", "--set=source.timeframes=16"}, flags)
	if output, err := exec.CommandContext(t.Context(), refdata.Program(t, "taskset"), args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	compiles, cores := standIn.Journal("compile"), 0
	if len(compiles) == 1 {
		_, _ = fmt.Sscanf(compiles[0], "compile gfx908 on %d cores", &cores)
	}
	if loads := standIn.Journal("load"); cores < runtime.NumCPU() || len(loads) != 8 {
		t.Errorf("got %q and %q", compiles, loads)
	}
}

func someCore(t *testing.T) (core int) {
	t.Helper()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	for !allowed.IsSet(core) {
		core++
	}
	return core
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		t.Fatalf("%s matches %q", pattern, paths)
	}
	return paths[0]
}

// The source includes nothing, so these compilers need no headers; the stand-in's g++ is given -nostdinc.
func TestRealCompilersSurviveAHostileMachine(t *testing.T) {
	for _, arch := range []string{"gfx906", "sm_90"} {
		t.Run(arch, func(t *testing.T) {
			cache, output := t.TempDir(), filepath.Join(t.TempDir(), "code")
			args := []string{"gpu", "compile", "--arch", arch, "--output", output, "--overwrite", "--gpu-cache", cache,
				"--gpu-compiler=" + gputest.Compiler(t, gpu.BackendOf(arch))}
			t.Setenv("TMPDIR", filepath.Join(cache, "wiped"))
			compile := func() (entry string, modified os.FileInfo) {
				t.Helper()
				command(t, 0, args...)
				if code, _ := os.ReadFile(output); !bytes.HasPrefix(code, []byte(elf.ELFMAG)) {
					t.Fatalf("the output begins with %.8q", code)
				}
				if names, _ := os.ReadDir(cache); len(names) != 2 {
					t.Fatalf("besides an entry and its lock, the cache has something: %v", names)
				}
				entry = strings.TrimSuffix(only(t, cache+"/*.lock"), ".lock")
				info, err := os.Stat(entry)
				if err != nil {
					t.Fatal(err)
				}
				return entry, info
			}
			entry, first := compile()
			if _, again := compile(); !os.SameFile(first, again) {
				t.Error("a good entry was replaced")
			}
			// This is what a full disk and a killed compiler leave.
			if err := errors.Join(os.Truncate(entry, first.Size()/2), os.MkdirAll(entry+".tmp/comgr-1", 0o700)); err != nil {
				t.Fatal(err)
			}
			if _, healed := compile(); healed.Size() < first.Size()*3/4 {
				t.Errorf("the entry has %d bytes, and had %d", healed.Size(), first.Size())
			}
		})
	}
}

func TestCompilerThatCrashesIsNamed(t *testing.T) {
	t.Parallel()
	cache := t.TempDir()
	output := command(t, 1, "gpu", "compile", "--arch=gfx999", "--gpu-cache", cache, "--gpu-compiler="+gputest.Compiler(t, gpu.HIP))
	clitest.Contains(t, output, "compiling sample for gfx999")
	only(t, cache+"/*")
}
