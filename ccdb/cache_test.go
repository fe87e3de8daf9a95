package ccdb_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/internal/clitest"
)

func cached(dir string) []string {
	files, _ := filepath.Glob(filepath.Join(dir, "*.*"))
	return files
}

func TestCacheIsKeyedByObjectHealsAndIsBounded(t *testing.T) {
	server, dir := ccdbtest.Start(t), t.TempDir()
	for from := range int64(3) {
		server.Put(ccdb.Object{Path: gainPath, From: from}, fmt.Append(nil, "gain ", from))
	}
	want := func(downloads int64, times ...int64) {
		t.Helper()
		for _, time := range times {
			client := ccdbtest.Client(t, server.URL, ccdb.Config{CacheDir: dir, CacheBytes: 12})
			if got := read(t, client, ccdb.Query{Path: gainPath, Time: time}); got != fmt.Sprint("gain ", time) {
				t.Errorf("at %d: %q", time, got)
			}
		}
		if got := server.Downloads.Swap(0); got != downloads {
			t.Errorf("%v took %d downloads, want %d", times, got, downloads)
		}
	}
	want(2, 0, 1, 0, 1)
	for _, file := range cached(dir) {
		check(t, os.WriteFile(file, []byte("gain 9"), 0o666))
	}
	want(2, 0, 1, 0, 1)
	foreign := filepath.Join(dir, "mine.body")
	check(t, os.WriteFile(foreign, make([]byte, 100), 0o666))
	if want(1, 2, 2); len(cached(dir)) != 3 {
		t.Errorf("want two bodies and the user's file, got %v", cached(dir))
	}
}

var largeBody = strings.Repeat("0123456789abcdef", 1<<14)

// TestFillCache is the body of the processes that TestProcessesShareACache starts.
func TestFillCache(t *testing.T) {
	if os.Getenv("FILL_FROM") == "" {
		t.Skip("only for TestProcessesShareACache to run")
	}
	timeout, _ := time.ParseDuration(os.Getenv("FILL_TIMEOUT"))
	if read(t, ccdbtest.Client(t, os.Getenv("FILL_FROM"), ccdb.Config{CacheDir: os.Getenv("FILL_DIR"), Timeout: timeout}), gainQuery) != largeBody {
		t.Error("the body is torn")
	}
}

func TestProcessesShareACache(t *testing.T) {
	for _, c := range []struct {
		signal  syscall.Signal
		others  int
		timeout string
	}{{syscall.SIGKILL, 19, "1h"}, {syscall.SIGSTOP, 2, "500ms"}} {
		server, dir := ccdbtest.Start(t), t.TempDir()
		server.Put(ccdb.Object{Path: gainPath}, []byte(largeBody))
		var stalled atomic.Bool
		server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method != http.MethodGet || stalled.Swap(true) {
				next.ServeHTTP(w, r)
				return
			}
			fmt.Fprint(w, largeBody[:len(largeBody)/2])
			<-r.Context().Done()
		})
		start := func(timeout string) *exec.Cmd {
			process := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFillCache$")
			process.Env = append(os.Environ(), "FILL_FROM="+server.URL, "FILL_DIR="+dir, "FILL_TIMEOUT="+timeout)
			process.Stdout = new(strings.Builder)
			check(t, process.Start())
			return process
		}
		victim := start("1h")
		clitest.Until(t, "half a download", func() bool {
			info, err := os.Stat(append(cached(dir), "")[0])
			return err == nil && info.Size() > 0
		})
		var others []*exec.Cmd
		for range c.others {
			others = append(others, start(c.timeout))
		}
		clitest.Until(t, "all lookups", func() bool { return server.Lookups.Load() > int64(c.others) })
		check(t, victim.Process.Signal(c.signal))
		for _, other := range others {
			if err := other.Wait(); err != nil {
				t.Errorf("%v: %v: %s", c.signal, err, other.Stdout)
			}
		}
		_ = victim.Process.Kill()
		_ = victim.Wait()
		if c.signal == syscall.SIGKILL && (server.Downloads.Load() != 1 || len(cached(dir)) != 1) {
			t.Errorf("%d further downloads left %v", server.Downloads.Load(), cached(dir))
		}
	}
}
