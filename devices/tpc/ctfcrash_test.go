package tpc

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/devices/tpc/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/outfile"
)

// storedTimeframes decodes all CTFs of a folder, which must be whole, and counts their entries.
func storedTimeframes(t *testing.T, dir string) (n int64) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.root*"))
	for _, path := range paths {
		file, err := ctf.Open(path)
		if err != nil || file.Damage() != nil || filepath.Ext(path) != ".root" {
			t.Fatalf("%s is not whole: %v", path, err)
		}
		for number := range file.Entries() {
			entry, err := file.Entry(number)
			if err != nil || file.Decode(entry, tpcdata.NewCompressed(entry.Size)) != nil {
				t.Fatalf("%s: entry %d is not sound: %v", path, number, err)
			}
		}
		n += file.Entries()
		_ = file.Close()
	}
	return n
}

// descendantNamed returns a process below pid that has the name among its arguments, or 0.
func descendantNamed(pid int, name string) int {
	for _, process := range proc.Descendants(pid) {
		if arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", process.PID)); slices.Contains(strings.Split(string(arguments), "\x00"), name) {
			return process.PID
		}
	}
	return 0
}

func TestCTFsHoldTheCompletedTimeframesAfterAKill(t *testing.T) {
	work := t.TempDir()
	program, workflow := filepath.Join(work, "driftline"), filepath.Join(work, "copy.yaml")
	out, err := exec.Command("go", "build", "-o", program, "../../cmd/driftline").CombinedOutput()
	if err = errors.Join(err, os.WriteFile(workflow, []byte("name: copy\ndevices: [{name: ctf-reader}, {name: ctf-writer}]"), 0o666)); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, victim := range []string{"ctf-writer", "ctf-reader"} {
		dir, reportPath := filepath.Join(work, victim), filepath.Join(work, victim+".json")
		cmd := exec.CommandContext(t.Context(), program, "run", workflow, "--input", storeCTF(t, nil, nil, nil), "--loop=-1",
			"--set", "ctf-writer.sync-period=20ms", "--output", dir, "--report", reportPath)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		for size, start := int64(0), time.Now(); size < 3<<20 && time.Since(start) < time.Minute; time.Sleep(5 * time.Millisecond) {
			if parts, _ := filepath.Glob(filepath.Join(dir, "*.root.part")); len(parts) > 0 {
				if info, err := os.Stat(parts[0]); err == nil {
					size = info.Size()
				}
			}
		}
		pid := descendantNamed(cmd.Process.Pid, victim)
		if pid == 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
			t.Fatalf("cannot kill %s", victim)
		}
		_ = cmd.Wait()
		var report struct {
			Timeframes struct{ Admitted, Completed int64 }
		}
		if err := json.Unmarshal(refdata.ReadFile(t, reportPath), &report); err != nil {
			t.Fatal(err)
		}
		// A kill just after a sync leaves timeframes that are stored but were not reported so.
		n, stored := report.Timeframes, storedTimeframes(t, dir)
		if cmd.ProcessState.ExitCode() != 1 || n.Completed == 0 || stored < n.Completed || stored > n.Admitted {
			t.Errorf("%s killed: %v with %+v, and %d stored", victim, cmd.ProcessState, n, stored)
		}
	}
}

func TestCTFWriterThatCannotGoOnKeepsWhatItHas(t *testing.T) {
	run := dpl.Run{Output: outfile.Folder{Dir: t.TempDir(), Node: "node"}}
	taken := filepath.Join(run.Output.Dir, "o2_ctf_run00000005_orbit0000000000_tf0000000001_node.root")
	writer, err := dpltest.Start(t.Context(), CTFWriter(), dpltest.Config{Run: run})
	if err = errors.Join(err, os.Rename(storeCTF(t, nil), taken)); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, number := range []uint32{4, 5, 6} {
		writer.Next = dpl.Identity{Run: number, Counter: 1}
		result, err := writer.Process(t.Context(), dpltest.In("TPC/COMPCLUSTERS", smallCompressed(9)))
		got = append(got, fmt.Sprint(result.Synced, strings.Contains(result.Failure, "--overwrite"), err != nil))
	}
	if want := []string{"false false false", "true true false", "false false true"}; !slices.Equal(got, want) {
		t.Errorf("synced, failed and stopped are %q, want %q", got, want)
	}
	if err := writer.Close(); err != nil || storedTimeframes(t, run.Output.Dir) != 2 {
		t.Errorf("a timeframe is lost: %v", err)
	}
}
