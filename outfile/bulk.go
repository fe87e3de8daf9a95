package outfile

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	bulkBlockBytes = 4 << 20
	// directAlignment is enough for the logical blocks of common disks.
	directAlignment = 4096
)

// BulkWriter fills a new file from its start, in large blocks that bypass the page cache.
// Copying into its one block costs far less CPU time than having the kernel allocate, fill and
// write back fresh pages, and leaves the final sync little to do. Where the file system has no
// direct I/O, blocks go through the cache and their writeback is started at once.
type BulkWriter struct {
	// Cached makes the writer use the page cache even where it need not.
	Cached bool

	file    *File
	block   []byte
	written int64
	direct  bool
}

// Reset starts on another file, and keeps the block's memory.
func (w *BulkWriter) Reset(file *File) {
	if w.block == nil {
		memory := make([]byte, bulkBlockBytes+directAlignment)
		skip := -int(uintptr(unsafe.Pointer(&memory[0]))) & (directAlignment - 1)
		w.block = memory[skip : skip : skip+bulkBlockBytes]
	}
	w.file, w.block, w.written, w.direct = file, w.block[:0], 0, false
}

// Size returns how many bytes the writer has taken for this file.
func (w *BulkWriter) Size() int64 { return w.written + int64(len(w.block)) }

func (w *BulkWriter) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		taken := min(len(p)-n, cap(w.block)-len(w.block))
		w.block, n = append(w.block, p[n:n+taken]...), n+taken
		if len(w.block) == cap(w.block) {
			err = w.writeBlock(!w.Cached)
		}
	}
	return n, err
}

// Finish writes what is left, after which the file can be committed.
func (w *BulkWriter) Finish() error { return w.writeBlock(false) }

func (w *BulkWriter) writeBlock(direct bool) error {
	err := w.setDirect(direct)
	if err == nil {
		_, err = w.file.WriteAt(w.block, w.written)
	}
	if direct && errors.Is(err, unix.EINVAL) {
		w.Cached = true
		return w.writeBlock(false)
	} else if err != nil {
		return err
	}
	if !direct { // only a hint: the sync of the commit reports any failure
		_ = unix.SyncFileRange(int(w.file.Fd()), w.written, int64(len(w.block)), unix.SYNC_FILE_RANGE_WRITE)
	}
	w.written, w.block = w.written+int64(len(w.block)), w.block[:0]
	return nil
}

func (w *BulkWriter) setDirect(direct bool) error {
	if direct == w.direct {
		return nil
	}
	flags := 0
	if direct {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(w.file.Fd(), unix.F_SETFL, flags)
	if err == nil {
		w.direct = direct
	}
	return err
}
