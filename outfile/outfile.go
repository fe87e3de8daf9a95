// Package outfile writes files that are whole and synced once they have their final name,
// and that replace nothing.
package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// PartSuffix ends the name of a file that is still being written.
const PartSuffix = ".part"

// File is an output in the making. It is locked while open, which tells it from an abandoned one.
type File struct {
	*os.File
	// Path is the name that Commit gives the file. It may be changed until then.
	Path string
}

// Create opens a new file, which is named path + PartSuffix until it is committed.
func Create(path string) (*File, error) {
	return openLocked(path, os.O_CREATE|os.O_EXCL)
}

func openLocked(path string, flags int) (*File, error) {
	file, err := os.OpenFile(path+PartSuffix, os.O_RDWR|flags, 0o666)
	if err != nil {
		return nil, err
	}
	if err := Lock(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{File: file, Path: path}, nil
}

// ErrLocked says that a living process holds a file or folder.
var ErrLocked = errors.New("in use by another process")

// Lock reserves a file or folder until it is closed. Cluster file systems that are mounted
// without locks grant every request.
func Lock(file *os.File) error {
	if errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return fmt.Errorf("%s: %w", file.Name(), ErrLocked)
	}
	return nil
}

// Commit syncs the file, gives it its final name and closes it. It fails if that name is taken.
func (f *File) Commit() error {
	err := f.Sync()
	if err == nil {
		err = renameExclusive(f.Name(), f.Path)
	}
	if err == nil {
		err = SyncDir(filepath.Dir(f.Path))
	}
	return errors.Join(err, f.Close())
}

// Discard removes and closes the unfinished file.
func (f *File) Discard() error {
	return errors.Join(os.Remove(f.Name()), f.Close())
}

func renameExclusive(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // NFS and Lustre take no rename flags
		if err := os.Link(from, to); err != nil {
			return err
		}
		return os.Remove(from)
	}
	if err != nil {
		return &fs.PathError{Op: "rename to", Path: to, Err: err}
	}
	return nil
}

// SyncDir makes the names in a folder survive a power cut.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
