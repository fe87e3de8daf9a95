package rootio

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var testLayout = &Layout{
	Name: "tree",
	Classes: Classes{Describe("Event", 1, 1,
		Number("number", "long"), Number("count", "int"), Counted("values", "short", "count"))},
	Branches: []TopBranch{{Name: "event.", Class: "Event"}},
}

func createTree(t *testing.T) (*os.File, *TreeWriter) {
	file, err := os.Create(filepath.Join(t.TempDir(), "test.root"))
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	w, err := CreateTree(file, "test.root", testLayout, time.Time{})
	check(t, err)
	return file, w
}

func fill(t *testing.T, w *TreeWriter, n int) {
	for range n {
		i := w.Entries()
		check(t, w.Fill(&Object{Members: map[string]any{"number": i, "count": 2, "values": []int16{int16(i), 7}}}))
	}
}

func requireTree(t *testing.T, file *os.File, entries int64, damage error) {
	t.Helper()
	info, err := file.Stat()
	check(t, err)
	f, err := Open(file, info.Size())
	check(t, err)
	tree, err := f.Tree("tree")
	check(t, err)
	if !errors.Is(f.Damage, damage) || tree.Entries != entries {
		t.Fatalf("%d entries, damage %v", tree.Entries, f.Damage)
	}
	for i := range entries {
		got, err := tree.Branches["event.values"].Entry(i)
		if want := []byte{1, byte(i >> 8), byte(i), 0, 7}; err != nil || !bytes.Equal(got, want) {
			t.Fatalf("entry %d is %x: %v", i, got, err)
		}
	}
}

func TestFileOver4GB(t *testing.T) {
	file, w := createTree(t)
	fill(t, w, 2)
	for range 5 { // gaps, which take no room on disk
		const gap = 1 << 30
		_, err := file.WriteAt(be.AppendUint32(nil, 1<<32-gap), w.end)
		check(t, err)
		w.end += gap
	}
	fill(t, w, 2)
	check(t, w.Sync())
	requireTree(t, file, 4, ErrUnclosed)
	w, err := ResumeTree(file, "test.root", testLayout)
	check(t, err)
	check(t, w.Finish())
	requireTree(t, file, 4, nil)
}

func TestMoreBasketsThanAKeyCanNumber(t *testing.T) {
	file, w := createTree(t)
	fill(t, w, 1<<16+10)
	requireTree(t, file, 1<<16+10, ErrUnclosed)
	reserved := w.end + w.indexBytes(w.entries)
	check(t, w.Finish())
	requireTree(t, file, 1<<16+10, nil)
	if info, err := file.Stat(); err != nil || info.Size() > reserved {
		t.Errorf("the index outgrew its room: %v", err)
	}
}

func TestResumeKeepsWhatWasSyncedWhereverTheWriterEnded(t *testing.T) {
	for ending, want := range map[string]int64{"after a fill": 2, "before the last header": 2, "finished": 3} {
		file, w := createTree(t)
		fill(t, w, 2)
		check(t, w.Sync())
		syncedHead := w.head(Key{}, Key{})
		fill(t, w, 1)
		if ending != "after a fill" {
			check(t, w.Finish())
		}
		if ending == "before the last header" {
			_, err := file.WriteAt(syncedHead, 0)
			check(t, err)
		}
		if _, err := ResumeTree(file, "another name", testLayout); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s, under another name: %v", ending, err)
		}
		w, err := ResumeTree(file, "test.root", testLayout)
		check(t, err)
		check(t, w.Finish())
		requireTree(t, file, want, nil)
	}
}

func Example() {
	data, _ := os.ReadFile("testdata/zstd.root")
	file, err := Open(bytes.NewReader(data), int64(len(data)))
	var halves []float32
	if err == nil {
		err = file.Get("halves", &halves)
	}
	fmt.Println(len(halves), halves[0], err)
	// Output: 1000 0.5 <nil>
}
