package gputest

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/gpu/internal/cache"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

//go:embed standin
var standinFiles embed.FS

// Config says what the stand-in pretends to be. Its zero value is one sound GPU with waves of 64.
type Config struct {
	// Wave is 32 or 64.
	Wave int
	// Reverse runs lanes, waves, blocks and streams from the last to the first.
	Reverse bool
	// Memory is each GPU's in bytes; by default 4 GiB.
	Memory int
	// GPUs is their number: by default one, and none if negative.
	GPUs int
	// Arch is what they claim to be. By default it is one that no program has embedded code for.
	Arch string
	// Unpinnable refuses to register host memory.
	Unpinnable bool
	// Stale leaves in new memory what the last buffer of that size held, as a real GPU may.
	Stale bool

	// Stall, Fault, Crash and Wrong name a kernel, or "*" for any, that never ends, breaks the GPU,
	// aborts the process, or does nothing. The first After launches of it are sound.
	Stall, Fault, Crash, Wrong string
	After                      int

	// Variant and RTC are for [Load] and [Options].
	Variant string
	RTC     bool
}

// StandIn is a copy of the library, with a state of its own in each process that loads it.
type StandIn struct {
	// Library is its file, and Cache a folder for compiled code that lasts from one test to the next.
	Library, Cache string

	ownArch string
}

// built is the library, and a cache for the code that this version of it compiles.
type built struct {
	library []byte
	cache   string
}

// lastingFolder keeps compiled code between tests, as Go's own cache does.
func lastingFolder() string {
	folder, err := os.UserCacheDir()
	if err != nil {
		folder = os.TempDir()
	}
	return filepath.Join(folder, "driftline", "gputest")
}

var build = sync.OnceValues(func() (built, error) {
	version, err := exec.Command("g++", "--version").Output()
	if err != nil {
		return built{}, err
	}
	key := []string{string(version)}
	names, _ := fs.Glob(standinFiles, "standin/*")
	for _, name := range names {
		source, _ := standinFiles.ReadFile(name)
		key = append(key, string(source))
	}
	entry := cache.At(lastingFolder(), "standin", key...)
	library, err := entry.Get(context.Background(), func(scratch string) ([]byte, error) {
		if err := os.CopyFS(scratch, standinFiles); err != nil {
			return nil, err
		}
		compiler := exec.Command("g++", "-std=c++17", "-O1", "-fPIC", "-shared", "-fvisibility=hidden", "-fno-gnu-unique", "-fno-exceptions",
			"-Wl,-Bsymbolic", "standin/standin.cc", "-o", "standin.so")
		compiler.Dir = scratch
		if output, err := compiler.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building the stand-in: %w\n%s", err, output)
		}
		return os.ReadFile(filepath.Join(scratch, "standin.so"))
	})
	return built{library, entry.Path() + ".cache"}, err
})

// New installs a stand-in for the length of the test, which fails if the stand-in saw any misuse.
func New(tb testing.TB, config Config) *StandIn {
	tb.Helper()
	refdata.Program(tb, "g++")
	if runtime.GOARCH != "amd64" {
		tb.Skip("the stand-in's fibers are written for amd64")
	}
	built, err := build()
	must(tb, err)
	folder := tb.TempDir()
	s := &StandIn{Library: filepath.Join(folder, "libamdhip64.so.6"), Cache: built.cache, ownArch: config.ownArch()}
	must(tb, os.WriteFile(s.Library, built.library, 0o600))
	// A compiler is known by its file's name, size and time.
	must(tb, os.Chtimes(s.Library, time.Unix(1, 0), time.Unix(1, 0)))
	for _, name := range []string{"block.h", "kernel.h"} {
		header, _ := standinFiles.ReadFile("standin/" + name)
		must(tb, os.WriteFile(filepath.Join(folder, name), header, 0o600))
	}
	must(tb, os.WriteFile(filepath.Join(folder, "setup"), config.setup(), 0o600))
	tb.Cleanup(func() {
		if misuses := s.Journal("misuse"); len(misuses) > 0 {
			tb.Errorf("the stand-in saw: %s", strings.Join(misuses, "\n"))
		}
	})
	return s
}

// ownArch tells apart the builds of a program for the stand-in.
func (c Config) ownArch() string {
	if isSanitized() {
		return fmt.Sprint("sanitized", cmp.Or(c.Wave, 64))
	}
	return fmt.Sprint("standin", cmp.Or(c.Wave, 64))
}

func (c Config) setup() []byte {
	digit := map[bool]int{true: 1}
	return fmt.Appendln(nil, max(0, cmp.Or(c.GPUs, 1)), cmp.Or(c.Wave, 64), digit[c.Reverse], cmp.Or(c.Memory, 4<<30), c.After, digit[c.Unpinnable], digit[c.Stale],
		digit[isSanitized()], cmp.Or(c.Arch, c.ownArch()), cmp.Or(c.Stall, "-"), cmp.Or(c.Fault, "-"), cmp.Or(c.Wrong, "-"), cmp.Or(c.Crash, "-"))
}

// Journal returns what all processes have asked of the stand-in, as far as it begins with the prefix:
// "compile ARCH on N cores", "load on GPU N", "launch KERNEL", "register BYTES", "unregister BYTES",
// "pinned copy BYTES" or "misuse: WHAT".
func (s *StandIn) Journal(prefix string) (lines []string) {
	journal, _ := os.ReadFile(s.journal()) // it begins with the first line
	for line := range strings.Lines(string(journal)) {
		if strings.HasPrefix(line, prefix) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// Forget empties the journal, for a test that expects misuse.
func (s *StandIn) Forget() { _ = os.Remove(s.journal()) }

func (s *StandIn) journal() string { return filepath.Join(filepath.Dir(s.Library), "journal") }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
