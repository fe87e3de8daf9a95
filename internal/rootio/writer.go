package rootio

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// TreeWriter writes a file with one tree, so that neither a crash nor a full disk costs a synced entry.
//
// The file starts with the class descriptions. Each entry then adds one basket per branch, in a fixed
// order, and the index of baskets is written only by Finish. Until then the header's end marks the last
// synced entry: Sync moves it only once the baskets before it are on disk, so [ResumeTree] can rebuild
// the index from the baskets' keys and trust all that it finds there. Room for the index is reserved
// with each entry, so Finish still works after Fill has found the disk full.
type TreeWriter struct {
	outline
	file    *os.File
	layout  *Layout
	tops    []*splitBranch
	holders []*splitBranch
	out     *bufio.Writer
	entries int
}

// MaxEntries is the most that a [TreeWriter] takes, which keeps its index within a record.
const MaxEntries = 100_000

func newTreeWriter(file *os.File, name string, layout *Layout) *TreeWriter {
	w := &TreeWriter{outline: newOutline(name), file: file, layout: layout, out: bufio.NewWriterSize(nil, 64<<10)}
	w.tops, w.holders = layout.split()
	return w
}

// CreateTree starts a tree in an empty file, which records the given name as its own, and which the caller closes.
// Its date and UUID follow from the name and the time, unless that is zero.
func CreateTree(file *os.File, name string, layout *Layout, created time.Time) (*TreeWriter, error) {
	w := newTreeWriter(file, name, layout)
	if !created.IsZero() {
		sum := sha256.Sum256(fmt.Append(nil, name, created.UnixMilli()))
		w.date, w.uuid = packDate(created), [16]byte(sum[:])
	}
	record, err := w.classesRecord(slices.Concat(layout.Classes, treeClasses))
	if err != nil {
		return nil, err
	}
	w.end = w.classes.at // the descriptions do not count as synced yet
	if _, err := file.WriteAt(append(w.head(Key{}, Key{}), record...), 0); err != nil {
		return nil, err
	}
	w.end += int64(len(record))
	return w, nil
}

// ErrNeverSynced says that a writer ended before it had synced anything.
var ErrNeverSynced = errors.New("nothing was synced")

// ResumeTree takes over the file of a writer with the same name and layout that ended at any point.
// It keeps the entries that were synced.
func ResumeTree(file *os.File, name string, layout *Layout) (*TreeWriter, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	f := &File{source: file, size: info.Size()}
	if c := f.peek(0, firstRecordAt); f.size <= firstRecordAt || c.err == nil && slices.Max(c.data) == 0 {
		return nil, ErrNeverSynced
	}
	if err := f.readHeader(); err != nil {
		return nil, err
	}
	if f.header.end == f.header.classesAt {
		return nil, ErrNeverSynced
	}
	w := newTreeWriter(file, name, layout)
	if w.classes, err = f.keyAt(f.header.classesAt); err != nil {
		return nil, err
	}
	w.end = w.classes.at + int64(w.classes.recordBytes)
	var entry []Key
	foreign := w.classes.at != int64(len(w.head(Key{}, Key{})))
	stop, err := f.walk(min(f.header.end, f.size), func(key Key) {
		if key.Class != basketClass {
			return
		}
		foreign = foreign || key.Name != w.holders[len(entry)].name || key.entries != 1
		if entry = append(entry, key); len(entry) == len(w.holders) {
			w.add(entry)
			entry = entry[:0]
		}
	})
	switch {
	case err != nil:
		return nil, err
	case foreign:
		return nil, corruptf("the file has another name or layout")
	case stop < f.header.end && !w.indexAt(f):
		return nil, corruptf("the synced entries end at byte %d, but only %d bytes are sound", f.header.end, stop)
	}
	return w, nil
}

// indexAt reports whether an earlier Finish has put its index behind the entries found, so that none is missing.
func (w *TreeWriter) indexAt(f *File) bool {
	key, err := f.keyAt(w.end)
	return err == nil && key.Class == tTree.Name
}

// Entries returns the number of entries written.
func (w *TreeWriter) Entries() int { return w.entries }

// SizeWith bounds the size of the finished file with one more entry, whose counted arrays take the given bytes.
func (w *TreeWriter) SizeWith(arrayBytes int64) int64 {
	const smallBasketBytes = 128 // on average
	return w.end + arrayBytes + smallBasketBytes*int64(len(w.holders)) + w.indexBytes(w.entries+1)
}

// Fill adds an entry, made of an object for each top branch. After an error the earlier entries are intact.
func (w *TreeWriter) Fill(objects ...*Object) error {
	if w.entries == MaxEntries {
		return fmt.Errorf("%w: a tree of more than %d entries", ErrTooLarge, MaxEntries)
	}
	keys, at := make([]Key, len(w.holders)), w.end
	var pieces [][]byte
	for i, b := range w.holders {
		keys[i] = Key{Class: basketClass, Name: b.name, Title: w.layout.Name, Cycle: w.entries, at: at, date: w.date, entries: 1}
		record, err := w.basketRecord(&keys[i], b, objects[b.top])
		if err != nil {
			return fmt.Errorf("branch %s: %w", b.name, err)
		}
		pieces = append(pieces, record...)
		at += int64(keys[i].recordBytes)
	}
	if err := w.reserve(at + w.indexBytes(w.entries+1)); err != nil {
		return err
	}
	w.out.Reset(io.NewOffsetWriter(w.file, w.end))
	for _, piece := range pieces {
		_, _ = w.out.Write(piece) // Flush reports the error
	}
	if err := w.out.Flush(); err != nil {
		return err
	}
	w.add(keys)
	return nil
}

// add indexes the baskets of an entry.
func (w *TreeWriter) add(keys []Key) {
	for i, key := range keys {
		b := w.holders[i]
		b.baskets = append(b.baskets, writtenBasket{key.at, int32(key.recordBytes), int32(key.entryBytes)})
		w.end = key.at + int64(key.recordBytes)
	}
	w.entries++
}

// basketRecord completes the key of a basket for one member of an object, and returns the record in pieces.
func (w *TreeWriter) basketRecord(key *Key, b *splitBranch, object *Object) ([][]byte, error) {
	for _, name := range b.path {
		object, _ = object.member(name).(*Object)
	}
	e := encoder{classes: w.layout.Classes}
	raw, _ := object.member(b.member.Name).(Raw)
	if len(raw) > 0 {
		e.data = []byte{1}
	} else {
		e.member(object, b.member)
	}
	key.keyBytes, key.entryBytes = key.size(), len(e.data)+len(raw)
	var offsets []byte
	if b.hasOffsets() {
		offsets = be.AppendUint32(be.AppendUint32(be.AppendUint32(nil, 2), uint32(key.keyBytes)), 0)
	}
	key.PlainBytes = key.entryBytes + len(offsets)
	if key.recordBytes = key.keyBytes + key.PlainBytes; key.recordBytes > MaxRecordBytes {
		return nil, fmt.Errorf("%w: %d bytes exceed the %d of a basket", ErrTooLarge, key.recordBytes, MaxRecordBytes)
	}
	return [][]byte{key.append(nil), e.data, raw, offsets}, e.err
}

// indexBytes bounds what Finish adds, even if nothing compresses.
func (w *TreeWriter) indexBytes(entries int) int64 {
	const fileBytes, branchBytes, basketBytes = 4096, 1024, 4 + 8 + 8
	return fileBytes + int64(len(w.holders))*(branchBytes+int64(entries)*basketBytes)
}

// reserve makes the file system set aside room up to size, where it can.
func (w *TreeWriter) reserve(size int64) error {
	for {
		switch err := unix.Fallocate(int(w.file.Fd()), 0, w.end, size-w.end); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, errors.ErrUnsupported):
			return w.file.Truncate(size)
		case err != nil:
			return &os.PathError{Op: "reserve space in", Path: w.file.Name(), Err: err}
		default:
			return nil
		}
	}
}

// Sync makes the entries written so far survive a crash of the machine.
func (w *TreeWriter) Sync() error { return w.commit(w.head(Key{}, Key{})) }

// commit replaces the start of the file once all that it points to is on disk.
func (w *TreeWriter) commit(head []byte) error {
	if err := w.file.Sync(); err != nil {
		return err
	}
	if _, err := w.file.WriteAt(head, 0); err != nil {
		return err
	}
	return w.file.Sync()
}

// Finish writes the index and syncs the file, which is then a whole ROOT file.
func (w *TreeWriter) Finish() error {
	tree := Key{Class: tTree.Name, Name: w.layout.Name, Title: w.layout.Title, at: w.end}
	index, err := w.objectRecord(&tree, treeClasses, w.layout.treeObject(w.tops, w.entries))
	if err != nil {
		return err
	}
	ending, head := w.ending(tree)
	index = append(index, ending...)
	if _, err := w.file.WriteAt(index, w.end); err != nil {
		return err
	}
	if err := w.file.Truncate(w.end + int64(len(index))); err != nil {
		return err
	}
	return w.commit(head)
}
