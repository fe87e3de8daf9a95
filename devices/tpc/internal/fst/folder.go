package fst

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// The parts of the folder. Workflows run in it and are given these names, so no text of the user's reaches a list or a farm file.
const (
	rawDir     = "raw"
	damagedDir = "damaged"
	inputList  = "input.txt"
	ccdbDir    = "ccdb"
	spoolDir   = "spool" // within ccdbDir
	runsDir    = "runs"
	farmDir    = "farm"
	farmFile   = "farm.yaml"
	asyncDir   = "async"
	logsDir    = "logs"
	scratchDir = "tmp"
	// lockFile also marks a folder as a test's.
	lockFile = "fst.lock"
)

var parts = []string{rawDir, damagedDir, inputList, ccdbDir, runsDir, farmDir, farmFile, asyncDir, logsDir, scratchDir}

// folder has all the files of one test.
type folder struct {
	dir       string
	temporary bool
	lock      *flock.Flock
}

// claimFolder takes the folder, or makes a temporary one. It replaces only an earlier test's files, and only if asked.
func claimFolder(dir string, overwrite bool, bytes int64) (f *folder, err error) {
	if f = (&folder{temporary: dir == ""}); f.temporary {
		dir, err = os.MkdirTemp("", "driftline-fst-")
	} else {
		err = os.MkdirAll(dir, 0o777)
	}
	if err == nil {
		f.dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}
	f.lock = flock.New(f.path(lockFile))
	if err := f.clear(overwrite, bytes); err != nil {
		return nil, errors.Join(err, f.close(false))
	}
	return f, nil
}

func (f *folder) clear(overwrite bool, bytes int64) error {
	for _, part := range parts {
		switch {
		case !f.has(part):
		case !f.has(lockFile):
			return fmt.Errorf("%s is there, and is not from an earlier test: choose another --output", f.path(part))
		case !overwrite:
			return fmt.Errorf("%s has the files of an earlier test: choose another --output, or give --overwrite", f.dir)
		}
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("another test is running in %s", f.dir)
	}
	var err error
	for _, part := range parts {
		err = errors.Join(err, os.RemoveAll(f.path(part)))
	}
	var disk unix.Statfs_t
	if err := errors.Join(err, unix.Statfs(f.dir, &disk)); err != nil {
		return err
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < uint64(bytes) {
		_ = os.Remove(f.path(lockFile)) // or whatever the user puts here later would pass for a test's
		return fmt.Errorf("this test needs up to %s of disk, and %s has %s: choose another --output", humanize.Bytes(uint64(bytes)), f.dir, humanize.Bytes(free))
	}
	return errors.Join(os.Mkdir(f.path(logsDir), 0o777), os.Mkdir(f.path(scratchDir), 0o777))
}

// checkOutside refuses a file of the user's that would lie among a test's own, and be deleted with them.
func checkOutside(dir, flag, path string) error {
	if dir == "" || path == "" {
		return nil
	}
	for _, part := range parts {
		if within, err := filepath.Rel(kong.ExpandPath(filepath.Join(dir, part)), kong.ExpandPath(path)); err == nil && filepath.IsLocal(within) {
			return fmt.Errorf("%s lies in %s, which a test replaces whole: choose another %[1]s or --output", flag, filepath.Join(dir, part))
		}
	}
	return nil
}

func (f *folder) path(names ...string) string {
	return filepath.Join(append([]string{f.dir}, names...)...)
}

// ofRun returns where a controlled workflow with that output folder writes a run.
func (f *folder) ofRun(output string, run uint32) string {
	return f.path(output, strconv.Itoa(int(run)))
}

func (f *folder) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// openLog opens the file that takes what a process prints.
func (f *folder) openLog(name string) (*os.File, error) {
	return os.OpenFile(f.path(logsDir, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// env gives the test's processes a temporary folder of their own, in which leftovers show.
func (f *folder) env() []string { return []string{"TMPDIR=" + f.path(scratchDir)} }

// close removes a temporary folder, unless it is evidence of a failure.
func (f *folder) close(failed bool) error {
	err := f.lock.Close()
	if failed {
		fmt.Printf("\nFAIL. The files and logs are in %s\n", f.dir)
	} else if f.temporary {
		err = errors.Join(err, os.RemoveAll(f.dir))
	}
	return err
}
