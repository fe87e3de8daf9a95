// Package rootio reads and writes the part of ROOT's file format that compressed timeframes and
// conditions use: objects in the top directory, and trees of split objects.
//
// Objects are decoded by the class descriptions that the file carries, and read record by record,
// so a file is never loaded whole.
package rootio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Magic starts every ROOT file.
const Magic = "root"

// MaxRecordBytes is the most that an object or a basket holds, since ROOT frames objects with 30-bit lengths.
const MaxRecordBytes = 1<<30 - 2

const wideFileVersion = 1000000 // added to the version of a file with 64-bit positions

// File is a ROOT file open for reading.
type File struct {
	// MaxBytes bounds the decompressed size of each record read. It starts as [MaxRecordBytes].
	MaxBytes int
	// Damage tells why the file's index is of no use, or is nil. If it is set, Keys and Classes hold
	// what a walk over the records has found, and [File.Tree] gives the baskets found.
	Damage error
	// Keys lists the objects of the top directory.
	Keys []Key
	// Classes are the file's class descriptions.
	Classes Classes

	source  io.ReaderAt
	size    int64
	header  fileHeader
	baskets []Key // found by the walk
}

type fileHeader struct {
	begin, end int64
	nameBytes  int64
	classesAt  int64
}

// Open reads the index of a file of the given size. A file that is cut off, was never closed or has
// a corrupt index still opens: see [File.Damage].
func Open(source io.ReaderAt, size int64) (*File, error) {
	f := &File{MaxBytes: MaxRecordBytes, source: source, size: size}
	if err := f.readHeader(); err != nil {
		return nil, err
	}
	if err := f.readIndex(); err != nil {
		return f, f.salvage(err)
	}
	return f, nil
}

// read fills buffer, or a larger one, with n bytes of the file.
func (f *File) read(buffer []byte, at int64, n int) ([]byte, error) {
	if at < 0 || n < 0 || at > f.size-int64(n) {
		return nil, corruptf("%d bytes at byte %d lie outside the file of %d", n, at, f.size)
	}
	buffer = slices.Grow(buffer[:0], n)[:n]
	got, err := f.source.ReadAt(buffer, at)
	switch {
	case got == n:
		return buffer, nil
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w at byte %d of %d", ErrCutOff, at+int64(got), f.size)
	}
	return nil, err
}

// peek returns a cursor over n bytes of the file, or over those that are left.
func (f *File) peek(at int64, n int) *cursor {
	data, err := f.read(nil, at, int(min(int64(n), max(f.size-at, 1))))
	return &cursor{data: data, err: err}
}

func (f *File) readHeader() error {
	if f.size == 0 {
		return fmt.Errorf("%w: it is empty", ErrNotROOT)
	}
	c := f.peek(0, firstRecordAt)
	if c.err != nil {
		return c.err
	}
	if string(c.take(len(Magic))) != Magic {
		return ErrNotROOT
	}
	wide := c.u32() >= wideFileVersion
	f.header.begin, f.header.end = int64(c.u32()), c.position(wide)
	c.position(wide) // free list
	c.take(4 + 4)
	f.header.nameBytes = int64(c.u32())
	c.take(1 + 4)
	f.header.classesAt = c.position(wide)
	if c.err != nil {
		return fmt.Errorf("%w at byte %d, in its header", ErrCutOff, f.size)
	}
	return nil
}

func (f *File) readIndex() error {
	if f.header.end > f.size {
		return fmt.Errorf("%w at byte %d of %d", ErrCutOff, f.size, f.header.end)
	}
	c := f.peek(f.header.begin+f.header.nameBytes, directoryBytes)
	wide := c.u16() > wideVersion
	c.take(4 * 4)
	c.position(wide)
	c.position(wide)
	keysAt := c.position(wide)
	if c.err != nil {
		return fmt.Errorf("directory: %w", c.err)
	}
	if keysAt == 0 {
		return ErrUnclosed
	}
	if err := f.readKeys(keysAt); err != nil {
		return fmt.Errorf("list of keys: %w", err)
	}
	if f.header.classesAt == 0 {
		return nil
	}
	key, err := f.keyAt(f.header.classesAt)
	if err == nil {
		err = f.readClasses(key)
	}
	if err != nil {
		return fmt.Errorf("class descriptions: %w", err)
	}
	return nil
}

func (f *File) readKeys(at int64) error {
	list, err := f.keyAt(at)
	if err != nil {
		return err
	}
	body, err := f.read(nil, at+int64(list.keyBytes), list.recordBytes-list.keyBytes)
	c := cursor{data: body, err: err}
	for n := c.count(); n > 0 && c.err == nil; n-- {
		f.Keys = append(f.Keys, c.key())
	}
	return c.err
}

// keyAt reads the key of the record at a place in the file.
func (f *File) keyAt(at int64) (Key, error) {
	const usualKeyBytes = 256
	c := f.peek(at, usualKeyBytes)
	key := c.key()
	if key.keyBytes > usualKeyBytes {
		c = f.peek(at, key.keyBytes)
		key = c.key()
	}
	if c.err != nil {
		return key, c.err
	}
	return key, key.check(at)
}

// check tests that the key can head a record at the given place.
func (k *Key) check(at int64) error {
	if k.at != at || k.keyBytes == 0 || k.recordBytes < k.keyBytes || k.PlainBytes < 0 {
		return corruptf("no record starts at byte %d", at)
	}
	return nil
}

// body reads a record's content, decompressed. It reuses buffer if it can.
func (f *File) body(buffer []byte, key Key) ([]byte, error) {
	if key.PlainBytes > f.MaxBytes {
		return nil, fmt.Errorf("%w: a record of %d bytes exceeds the limit of %d", ErrTooLarge, key.PlainBytes, f.MaxBytes)
	}
	at, storedBytes := key.at+int64(key.keyBytes), key.recordBytes-key.keyBytes
	if storedBytes >= key.PlainBytes {
		return f.read(buffer, at, key.PlainBytes)
	}
	stored, err := f.read(nil, at, storedBytes)
	if err != nil {
		return nil, err
	}
	return decompress(buffer, stored, key.PlainBytes)
}

// Key returns the newest key of a name.
func (f *File) Key(name string) (Key, error) {
	found := slices.DeleteFunc(slices.Clone(f.Keys), func(k Key) bool { return k.Name != name })
	if len(found) == 0 {
		return Key{}, cmp.Or(f.Damage, fmt.Errorf("object %q %w", name, ErrNotFound))
	}
	slices.Reverse(found) // of equal cycles, the one written last
	return slices.MaxFunc(found, func(a, b Key) int { return a.Cycle - b.Cycle }), nil
}

// Bytes returns the undecoded content of a key.
func (f *File) Bytes(key Key) ([]byte, error) { return f.body(nil, key) }

// Value decodes the object of a key. See [Object] for the types that it may have.
func (f *File) Value(key Key) (any, error) {
	body, err := f.Bytes(key)
	if err != nil {
		return nil, fmt.Errorf("object %q: %w", key.Name, err)
	}
	d := newDecoder(body, key.keyBytes, f.Classes)
	value := d.value(key.Class)
	if d.err != nil {
		return nil, fmt.Errorf("object %q: %w", key.Name, d.err)
	}
	return value, nil
}

// Get decodes the named object into a Go value, by the rules of [Unmarshal]. It refuses a damaged file.
func (f *File) Get(name string, into any) error {
	key, err := f.Key(name)
	if err = cmp.Or(f.Damage, err); err != nil {
		return err
	}
	value, err := f.Value(key)
	if err != nil {
		return err
	}
	return Unmarshal(value, into)
}
