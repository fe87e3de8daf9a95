package jobs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func never(_, _ entry) bool { return false }

// Whatever is submitted, and in whatever portions, each input has one folder of its own for good.
func TestFoldersAreDistinctAndStay(t *testing.T) {
	name := rapid.Custom(func(t *rapid.T) entry {
		return entry{Input: rapid.SampledFrom([]string{"/a/", "/b/", "root://host//c/"}).Draw(t, "dir") +
			rapid.SampledFrom([]string{"x", "X", "x.1", ".jobs", "", ".", "а б", strings.Repeat("я", 120) + "1", strings.Repeat("я", 120) + "2"}).Draw(t, "stem") +
			rapid.SampledFrom([]string{"", ".root", ".root.zst"}).Draw(t, "extension")}
	})
	rapid.Check(t, func(t *rapid.T) {
		var index []entry
		for _, inputs := range rapid.SliceOfN(rapid.SliceOf(name), 1, 4).Draw(t, "submissions") {
			before := slices.Clone(index)
			var numbers []int
			if index, numbers = enter(index, inputs, never); !slices.Equal(index[:len(before)], before) {
				t.Fatalf("%v became %v", before, index)
			}
			for i, number := range numbers {
				if index[number].Input != inputs[i].Input {
					t.Fatalf("%s has the entry %v", inputs[i].Input, index[number])
				}
			}
		}
		taken := map[string]bool{}
		for _, e := range index {
			folder := strings.ToLower(e.Folder)
			if taken[folder] || taken["input "+e.Input] || folder == "" || folder[0] == '.' || strings.Contains(folder, "/") || len(folder) > 255 || !utf8.ValidString(e.Folder) {
				t.Fatalf("%v in %v", e, index)
			}
			taken[folder], taken["input "+e.Input] = true, true
		}
	})
}

func TestOnlyTheFirstAttemptIsCommitted(t *testing.T) {
	o, task := output(t.TempDir()), Task{Number: 1, Folder: "x"}
	attempt := func(task Task, worker string) string {
		dir := o.attempt(task, worker)
		if err := errors.Join(os.MkdirAll(dir, 0o777), os.WriteFile(filepath.Join(dir, "by"), []byte(worker), 0o666)); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	givenUp, neighbour := attempt(task, "a"), attempt(Task{Number: 11}, "a")
	if _, err := o.takeOver(task, time.Hour); !errors.Is(err, errTended) {
		t.Errorf("a fresh attempt: %v", err)
	}
	if workers, err := o.takeOver(task, 0); err != nil || !slices.Equal(workers, []string{"a"}) {
		t.Fatalf("took over from %v: %v", workers, err)
	}
	if err := o.commit(givenUp, task); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the attempt that was given up: %v", err)
	}
	if err := o.commit(attempt(task, "b"), task); err != nil {
		t.Fatal(err)
	}
	if err := o.commit(attempt(task, "c"), task); !errors.Is(err, fs.ErrExist) {
		t.Errorf("the late attempt: %v", err)
	}
	if by, _ := os.ReadFile(filepath.Join(o.folder("x"), "by")); string(by) != "b" {
		t.Errorf("the folder is that of %q", by)
	}
	if _, err := os.Stat(neighbour); err != nil {
		t.Error(err)
	}
}

func TestAnAttemptThatWasMadeAgainIsNotSealed(t *testing.T) {
	o, task := output(t.TempDir()), Task{Number: 1, Folder: "x"}
	dir := o.attempt(task, "a")
	write := func(name string) error { // as a writer does
		return errors.Join(os.MkdirAll(dir, 0o777), os.WriteFile(filepath.Join(dir, name), []byte(name), 0o666))
	}
	if err := errors.Join(os.MkdirAll(o.state("work"), 0o777), begin(dir), write("first")); err != nil {
		t.Fatal(err)
	}
	if _, err := o.takeOver(task, 0); errors.Join(err, write("second")) != nil {
		t.Fatal(err)
	}
	if err := new(Manifest).seal(t.Context(), dir); !errors.Is(err, errTakenOver) {
		t.Errorf("sealing a folder without its first file: %v", err)
	}
}

func TestHiddenSecretsMergeNoInputs(t *testing.T) {
	for _, c := range []struct {
		a, b    string
		refused bool
	}{
		{"https://host/get?key=1", "https://host/get?key=2", false},
		{"https://host/get.php?key=1", "https://host/get.php?key=2", true},
	} {
		a, b := remoteEntry(c.a), remoteEntry(c.b)
		if refused := checkDistinct([]entry{a, b, a}) != nil; refused != c.refused || refused != (a.Input == b.Input) {
			t.Errorf("%s and %s are %s and %s, refused: %v", c.a, c.b, a.Input, b.Input, refused)
		}
	}
}
