package ctf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/driftline-dpl/driftline/internal/rootio"
	"github.com/driftline-dpl/driftline/outfile"
)

// Writer stores timeframes in the files of a folder. A file has its final name only once it is whole and synced.
type Writer struct {
	Folder outfile.Folder
	// Host is the last part of the files' names.
	Host string
	// Replica tells apart several writers of one host. Names show it unless it is 0.
	Replica int
	// A file is closed before it grows beyond MaxBytes, unless it is empty, and when it has MaxTimeframes.
	// 0 sets no limit.
	MaxBytes      int64
	MaxTimeframes int
	// Reproducible files are dated by their first timeframe, not by the clock.
	Reproducible bool
	// Done says where and how files are announced to the transfer service.
	Done DoneRecords

	file  *outfile.File
	tree  *rootio.TreeWriter
	run   uint64
	names map[string]int // how many files had each name so far
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9.-]`)

func (w *Writer) host() string { return unsafeInName.ReplaceAllString(w.Host, "-") }

// patterns match this host's files.
func (w *Writer) patterns() []string {
	stem := "o2_ctf_run*_orbit*_tf*_" + w.host()
	return []string{stem + ".root", stem + "_*.root"}
}

// nextPath names a file after its first timeframe, with a number added if a timeframe comes again.
func (w *Writer) nextPath(first Header) string {
	name := fmt.Sprintf("o2_ctf_run%08d_orbit%010d_tf%010d_%s", first.Run, first.FirstOrbit, first.Counter, w.host())
	if w.Replica > 0 {
		name += fmt.Sprint("_r", w.Replica)
	}
	if w.names == nil {
		w.names = map[string]int{}
	}
	if w.names[name]++; w.names[name] > 1 {
		name += fmt.Sprint("_", w.names[name])
	}
	return filepath.Join(w.Folder.Dir, name+".root")
}

// Prepare makes the folders, and tests that records can be written.
func (w *Writer) Prepare() error {
	if w.Folder.Dir == "" {
		return errors.New("no output folder: give --output DIR")
	}
	if err := w.Done.check(w.Folder.Dir); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(w.Folder.Dir, 0o777), os.MkdirAll(cmp.Or(w.Done.Dir, w.Folder.Dir), 0o777))
}

// Write appends a timeframe. synced says that all stored timeframes are now safe, as they are
// whenever a file was closed. It may come with an error: when this timeframe cannot be stored,
// as on a full disk, the file is closed with the earlier ones.
func (w *Writer) Write(c *Coded) (synced bool, err error) {
	rotating := w.tree != nil && (c.Run != w.run || w.MaxBytes > 0 && w.tree.SizeWith(c.Bytes()) > w.MaxBytes)
	if rotating {
		if err := w.Close(); err != nil {
			return false, err
		}
	}
	if w.tree == nil {
		err = w.create(c.Header)
	}
	if err == nil {
		err = w.tree.Fill(c.objects()...)
	}
	var syncErr error
	switch {
	case err != nil || w.tree.Entries() >= min(cmp.Or(w.MaxTimeframes, rootio.MaxEntries), rootio.MaxEntries):
		syncErr = w.Close()
	case rotating:
		syncErr = w.Sync()
	default:
		return false, nil
	}
	return syncErr == nil, errors.Join(err, syncErr)
}

func (w *Writer) create(first Header) error {
	path := w.nextPath(first)
	if _, err := os.Lstat(path); err == nil && !w.Folder.Overwrite {
		return fmt.Errorf("%s is there from an earlier run: choose another --output, or give --overwrite", path)
	}
	file, err := outfile.Create(path)
	if err != nil {
		return err
	}
	var created time.Time
	if w.Reproducible {
		created = time.UnixMilli(int64(first.CreatedMs)).UTC()
	}
	tree, err := rootio.CreateTree(file.File, filepath.Base(path), layout, created)
	if err == nil {
		err = outfile.SyncDir(w.Folder.Dir)
	}
	if err != nil {
		return errors.Join(err, file.Discard())
	}
	w.file, w.tree, w.run = file, tree, first.Run
	return nil
}

// Sync makes the timeframes written so far survive a crash. After an error the open file is left to Recover.
func (w *Writer) Sync() error {
	if w.tree == nil {
		return nil
	}
	err := w.tree.Sync()
	if err != nil { // the kernel may have dropped the pages, and a second sync would not say so
		err = errors.Join(err, w.file.Close())
		w.file, w.tree = nil, nil
	}
	return err
}

// Close finishes the open file, if there is one. Write may follow. After an error the file is left to Recover.
func (w *Writer) Close() error {
	if w.tree == nil {
		return nil
	}
	file, tree := w.file, w.tree
	w.file, w.tree = nil, nil
	return w.finish(file, tree)
}

func (w *Writer) finish(file *outfile.File, tree *rootio.TreeWriter) error {
	if tree.Entries() == 0 {
		return file.Discard()
	}
	if err := tree.Finish(); err != nil {
		return errors.Join(err, file.Close())
	}
	if w.Folder.Overwrite {
		if err := errors.Join(w.Done.remove(file.Path), removeIfThere(file.Path)); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	return w.Done.commit(file)
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Recover finishes the files that dead writers of this host have left in the folder, each with the
// timeframes that were synced, and returns their paths. It leaves alone a file that it cannot finish.
func (w *Writer) Recover() (paths []string, err error) {
	for _, pattern := range w.patterns() {
		err = errors.Join(err, w.Done.recover(pattern), w.Folder.Salvage(pattern, func(file *outfile.File) error {
			tree, err := rootio.ResumeTree(file.File, filepath.Base(file.Path), layout)
			switch {
			case errors.Is(err, rootio.ErrNeverSynced):
				return file.Discard()
			case err != nil:
				return errors.Join(fmt.Errorf("cannot recover %s: %w", file.Name(), err), file.Close())
			}
			if err = w.finish(file, tree); err == nil && tree.Entries() > 0 {
				paths = append(paths, file.Path)
			}
			return err
		}))
	}
	return paths, err
}
