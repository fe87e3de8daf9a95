package tpc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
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

// startCopying starts an endless copy of a CTF into a folder, and waits until many timeframes are completed.
func startCopying(t *testing.T, dir string) (*clitest.Job, *supervisor.Status) {
	workflow := filepath.Join(t.TempDir(), "copy.yaml")
	cctest.Check(t, os.WriteFile(workflow, []byte("name: copy\ndevices: [{name: ctf-reader}, {name: ctf-writer}]"), 0o666))
	job := clitest.Start(t, clitest.Driftline(t), workflow, "--input", storeCTF(t, nil, nil, nil), "--loop=-1",
		"--set", "ctf-writer.sync-period=20ms", "--output", dir)
	return job, job.Await("100 timeframes", func(s *supervisor.Status) bool { return s.Timeframes.Completed >= 100 })
}

func TestCTFsHoldTheCompletedTimeframesAfterAKill(t *testing.T) {
	for victim := range 2 {
		dir := t.TempDir()
		job, status := startCopying(t, dir)
		proc.Kill(status.Processes[victim].PID)
		// A kill just after a sync leaves timeframes that are stored but were not reported so.
		n := job.Wait(1).Timeframes
		if stored := int(storedTimeframes(t, dir)); stored < n.Completed || stored > n.Admitted {
			t.Errorf("%+v killed: %+v, and %d stored", status.Processes[victim], n, stored)
		}
	}
}

func TestNextRunFinishesTheCTFOfAKilledSupervisor(t *testing.T) {
	dir := t.TempDir()
	job, status := startCopying(t, dir)
	processes := proc.Descendants(job.Process.Pid)
	proc.Kill(job.Process.Pid)
	proc.Kill(status.PID)
	clitest.AwaitGone(t, processes)
	parts, _ := filepath.Glob(filepath.Join(dir, "*"+outfile.PartSuffix))
	for _, part := range parts { // a killed process looks gone while one of its threads still syncs
		clitest.Until(t, "the release of "+part, func() bool {
			file, err := os.Open(part)
			return err != nil || errors.Join(outfile.Lock(file), file.Close()) == nil
		})
	}
	writer, err := dpltest.Start(t.Context(), ctfWriterDevice(), dpltest.Config{Run: dpl.Run{Output: outfile.Folder{Dir: dir}}})
	cctest.Check(t, err)
	if stored := int(storedTimeframes(t, dir)); writer.Close() != nil || stored < status.Timeframes.Completed {
		t.Errorf("%d of %d completed timeframes are stored", stored, status.Timeframes.Completed)
	}
}

func TestCTFWriterThatCannotGoOnKeepsWhatItHas(t *testing.T) {
	run := dpl.Run{Output: outfile.Folder{Dir: t.TempDir(), Node: "node"}}
	taken := filepath.Join(run.Output.Dir, "o2_ctf_run00000005_orbit0000000000_tf0000000001_node.root")
	writer, err := dpltest.Start(t.Context(), ctfWriterDevice(), dpltest.Config{Run: run})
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
