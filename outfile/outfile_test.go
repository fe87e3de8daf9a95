package outfile

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, path, content string) *File {
	t.Helper()
	file, err := Create(path)
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	_, err = file.WriteString(content)
	check(t, err)
	return file
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	got, err := fs.Glob(os.DirFS(dir), "*")
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("the folder has %q (%v), want %q", got, err, want)
	}
}

func TestFinalNameComesWithTheCommit(t *testing.T) {
	dir := t.TempDir()
	kept, dropped := create(t, filepath.Join(dir, "a"), "x"), create(t, filepath.Join(dir, "b"), "y")
	wantFiles(t, dir, "a.part", "b.part")
	if _, err := Create(kept.Path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second Create gives %v", err)
	}
	kept.Path = filepath.Join(dir, "renamed")
	check(t, errors.Join(kept.Commit(), dropped.Discard()))
	wantFiles(t, dir, "renamed")
}

func TestCommitReplacesNothingAndLosesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	check(t, create(t, path, "old").Commit())
	if err := create(t, path, "new").Commit(); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
	for path, want := range map[string]string{path: "old", path + PartSuffix: "new"} {
		if got, err := os.ReadFile(path); string(got) != want {
			t.Errorf("%s has %q, %v", path, got, err)
		}
	}
}

func TestClaim(t *testing.T) {
	if err := (Folder{}).Claim("*"); err == nil || !strings.Contains(err.Error(), "--output") {
		t.Errorf("without a folder: %v", err)
	}
	folder := Folder{Dir: filepath.Join(t.TempDir(), "new", "run [1]*")}
	check(t, folder.Claim("a-*"))
	for _, name := range []string{"a-1", "b-1"} {
		check(t, create(t, filepath.Join(folder.Dir, name), "").Commit())
	}
	if err := folder.Claim("a-*"); err == nil || !strings.Contains(err.Error(), "a-1 is there") {
		t.Errorf("with an earlier file: %v", err)
	}
	wantFiles(t, folder.Dir, "a-1", "b-1")
	folder.Overwrite = true
	check(t, folder.Claim("a-*"))
	wantFiles(t, folder.Dir, "b-1")
}

func TestSalvageTakesOnlyAbandonedFiles(t *testing.T) {
	folder := Folder{Dir: t.TempDir()}
	create(t, filepath.Join(folder.Dir, "a-alive"), "")
	for _, name := range []string{"a-dead", "b-dead"} {
		check(t, create(t, filepath.Join(folder.Dir, name), "").Close())
	}
	check(t, folder.Salvage("a-*", (*File).Commit))
	wantFiles(t, folder.Dir, "a-alive.part", "a-dead", "b-dead.part")
}

func TestBulkWriterKeepsEveryByte(t *testing.T) {
	content := make([]byte, 2*bulkBlockBytes+1)
	source := rand.NewChaCha8([32]byte{})
	_, _ = source.Read(content)
	random := rand.New(source)
	// A block that is not aligned meets the refusal that a file system without direct I/O gives.
	unaligned := make([]byte, bulkBlockBytes+1)[1:1]
	for _, writer := range []*BulkWriter{{}, {Cached: true}, {block: unaligned}} {
		for _, size := range []int{len(content), 0, bulkBlockBytes, 13} {
			file := create(t, filepath.Join(t.TempDir(), "a"), "")
			writer.Reset(file)
			for left := content[:size]; len(left) > 0; {
				n, err := writer.Write(left[:min(len(left), 1<<random.IntN(24)+1)])
				check(t, err)
				left = left[n:]
			}
			check(t, errors.Join(writer.Finish(), file.Commit()))
			if got, err := os.ReadFile(file.Path); err != nil || !bytes.Equal(got, content[:size]) || writer.Size() != int64(size) {
				t.Errorf("%d bytes came back as %d, %v", size, len(got), err)
			}
		}
	}
}
