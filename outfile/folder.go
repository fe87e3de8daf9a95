package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Folder is where a run's files go.
type Folder struct {
	// Dir is empty if the user named no folder.
	Dir string
	// Node is set, to a name for this machine, if other machines write to the same folder.
	Node string
	// Overwrite says that the user asked for earlier results to be replaced.
	Overwrite bool
}

// Claim makes sure that the folder exists and has no file whose name matches the pattern.
// It removes such files only if the user asked for that.
func (f Folder) Claim(pattern string) error {
	if f.Dir == "" {
		return errors.New("no output folder: give --output DIR")
	}
	if err := os.MkdirAll(f.Dir, 0o777); err != nil {
		return err
	}
	paths, err := f.Glob(pattern)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if !f.Overwrite {
			return fmt.Errorf("%s is there from an earlier run: choose another --output, or give --overwrite", path)
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Glob returns the paths of the folder's files whose names match the pattern.
func (f Folder) Glob(pattern string) ([]string, error) {
	if f.Dir == "" {
		return nil, nil
	}
	paths, err := fs.Glob(os.DirFS(f.Dir), pattern)
	for i, name := range paths {
		paths[i] = filepath.Join(f.Dir, name)
	}
	return paths, err
}

// Salvage passes to finish each unfinished file whose writer is dead and whose final name matches
// the pattern. finish commits or discards the file; [File.Discard] is such a function.
func (f Folder) Salvage(pattern string, finish func(*File) error) error {
	paths, err := f.Glob(pattern + PartSuffix)
	for _, path := range paths {
		file, openErr := openLocked(strings.TrimSuffix(path, PartSuffix), 0)
		switch {
		case openErr == nil:
			err = errors.Join(err, finish(file))
		case !errors.Is(openErr, ErrLocked) && !errors.Is(openErr, fs.ErrNotExist):
			err = errors.Join(err, openErr)
		}
	}
	return err
}
