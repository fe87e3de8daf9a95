package arrowio

import (
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/outfile"
)

const absent = -1

// wantClusters replays, expects these numbers of clusters, and returns the bad inputs and notes.
func wantClusters(t *testing.T, want []int, options ...string) (badInputs, notes string) {
	t.Helper()
	timeframes, badInputs, notes, err := replayAll(options...)
	check(t, err)
	var got []int
	for _, result := range timeframes {
		if value := dpltest.Out[tpcdata.Clusters](result, "TPC/CLUSTERS"); value != nil {
			got = append(got, value.Len())
		} else {
			got = append(got, absent)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q gives %d clusters, want %d", options, got, want)
	}
	return badInputs, notes
}

func TestChoiceOfInput(t *testing.T) {
	dir, other := saveClusters(t, 1, 0, 3), saveClusters(t, 4)
	wantClusters(t, []int{1, 0, 3, 4, 1, 0, 3, 4}, "input="+dir+"/", "input="+other, "loop=2", "data=TPC/*")
	wantClusters(t, nil, "input="+saveClusters(t), "loop=-1")
	if bad, _ := wantClusters(t, []int{0, 3}, "input="+dir+"/clusters-000002.arrow", "input="+dir+"/clusters-000003.arrow"); bad != "" {
		t.Error(bad)
	}
}

func TestSavedStatusIsKept(t *testing.T) {
	dir := saveClusters(t, 1, 2, 3)
	damaged, failed := verdict(1), verdict(2)
	damaged.Outcome, damaged.Causes, failed.Outcome = scheduler.Damaged, []string{"a torn page"}, scheduler.Failed
	writeLedger(t, dpl.Run{Output: outfile.Folder{Dir: dir}}, damaged, failed, verdict(3))
	if _, notes := wantClusters(t, []int{1, 3}, "input="+dir); !strings.Contains(notes, "had failed") {
		t.Errorf("the notes are %q", notes)
	}
	if timeframes, _, _, _ := replayAll("input=" + dir); !strings.Contains(strings.Join(timeframes[0].Damage, ""), "a torn page") {
		t.Errorf("the damage is %q", timeframes[0].Damage)
	}
}

func TestBadFileIsNamedAndTheRestReplayed(t *testing.T) {
	for want, spoil := range map[string]func(path string) error{
		"clusters-000002.arrow: the file is cut off":   func(path string) error { return os.Truncate(path, 900) },
		"clusters-000002.arrow: the file is empty":     func(path string) error { return os.Truncate(path, 0) },
		"clusters-000002.arrow: this is not an Arrow":  func(path string) error { return os.WriteFile(path, []byte("sector,row\n"), 0o666) },
		"clusters-000003.arrow: the file before it, n": os.Remove,
	} {
		dir := saveClusters(t, 1, 2, 3)
		check(t, spoil(filepath.Join(dir, "clusters-000002.arrow")))
		if bad, _ := wantClusters(t, []int{1, absent, 3, 1, absent, 3}, "input="+dir, "loop=2"); strings.Count(bad, want) != 1 {
			t.Errorf("the bad inputs are %q, want %q once", bad, want)
		}
	}
}

func TestTimeframeWithoutOneOfItsTablesFails(t *testing.T) {
	dir, value := t.TempDir(), dpltest.In("TST/RICH", &rich{})
	save(t, writerConfig(outfile.Folder{Dir: dir}, value, "file-size=1"), []dpltest.Value{value}, []dpltest.Value{value})
	check(t, os.Remove(filepath.Join(dir, "rich.tables/extra-000001.arrow")))
	timeframes, _, _, err := replayAll("input=" + dir)
	check(t, err)
	if !strings.Contains(timeframes[0].Failure, `no file has its table "extra"`) || timeframes[1].Failure != "" {
		t.Errorf("the failures are %q and %q", timeframes[0].Failure, timeframes[1].Failure)
	}
	check(t, os.RemoveAll(filepath.Join(dir, "rich.tables")))
	_, _, _, err = replayAll("input=" + dir)
	wantError(t, err, "keep the folder *.tables")
}

func TestReaderRefusals(t *testing.T) {
	dir, copied, stale, retyped := saveClusters(t, 1), saveClusters(t, 1), saveClusters(t, 1), t.TempDir()
	check(t, os.Link(filepath.Join(copied, "clusters-000001.arrow"), filepath.Join(copied, "copy.arrow")))
	writeLedger(t, dpl.Run{Output: outfile.Folder{Dir: stale}, Provenance: map[string]string{"started": "later"}}, verdict(1))
	save(t, writerConfig(outfile.Folder{Dir: retyped}, dpltest.In("TPC/CLUSTERS", &rich{})))
	for want, options := range map[string][]string{
		"give --input":               nil,
		"no such file":               {"input=" + dir + "/nothing"},
		"has no timeframes*.arrow":   {"input=" + t.TempDir()},
		"did you mean TPC/CLUSTERS?": {"input=" + dir, "data=TPC/CLUSTER"},
		"given twice":                {"input=" + dir, "input=" + dir},
		"hold the same timeframes":   {"input=" + copied},
		"is not from the run":        {"input=" + stale},
		"has it as":                  {"input=" + dir, "input=" + retyped},
	} {
		_, _, _, err := replayAll(options...)
		wantError(t, err, want)
	}
}

func TestInspect(t *testing.T) {
	dir := saveClusters(t, 7)
	for name, parts := range map[string][]string{
		"clusters-000001.arrow":   {"7 rows in 1 record batches", "1 timeframes, tf 1 to 1", "0.015625 time bin", "TPC/CLUSTERS", "noon", "256"},
		"timeframes-000001.arrow": {"first_orbit", "completed", "a.tf", "[1 values]"},
	} {
		var out strings.Builder
		check(t, inspect(&out, filepath.Join(dir, name)))
		for _, part := range parts {
			if !strings.Contains(out.String(), part) {
				t.Errorf("%q is missing in\n%s", part, &out)
			}
		}
	}
}

// TestFilesOfFirstVersionReplay guards the format: testdata/v1 is never rewritten.
func TestFilesOfFirstVersionReplay(t *testing.T) {
	timeframes, badInputs, notes, err := replayAll("input=testdata/v1")
	if err != nil || badInputs+notes != "" || len(timeframes) != 2 {
		t.Fatal(len(timeframes), badInputs, notes, err)
	}
	if got := dpltest.Out[rich](timeframes[1], "TST/RICH"); !reflect.DeepEqual(got, someRich()) || timeframes[1].Identity != verdict(2).Identity {
		t.Errorf("got %+v in %+v", got, timeframes[1].Identity)
	}
}

// FuzzFile replaces one file of a folder. Each must give its timeframes or an error, and never a panic.
func FuzzFile(f *testing.F) {
	files := []string{"rich-000001.arrow", "rich.tables/scalars-000001.arrow", "timeframes-000001.arrow"}
	for i, name := range files {
		content, err := os.ReadFile(filepath.Join("testdata/v1", name))
		check(f, err)
		f.Add(uint8(i), content)
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		dir := t.TempDir()
		path := filepath.Join(dir, files[int(which)%len(files)])
		check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
		check(t, os.WriteFile(path, content, 0o666))
		if err := inspect(io.Discard, path); err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
		if _, _, _, err := replayAll("input=" + dir); err != nil && !strings.Contains(err.Error(), dir) && !strings.Contains(err.Error(), "the memory has") {
			t.Errorf("the error does not name the input: %v", err)
		}
	})
}
