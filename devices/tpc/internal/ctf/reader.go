package ctf

import (
	"errors"
	"fmt"
	"io"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/rans"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

// Reader reads the entries of a file, one at a time. Its exported fields may be set between calls.
type Reader struct {
	// Dictionary has the tables for entries that embed none.
	Dictionary *Dictionary
	// MemoryLimit is the most bytes that an entry's columns may take. It starts as [DefaultMemoryLimit].
	MemoryLimit int64
	// Threads is the number of blocks that are decoded at a time.
	Threads int

	file    *rootio.File
	tree    *rootio.Tree
	buffers [blockCount][]byte // by thread
}

// DefaultMemoryLimit admits about 280 million clusters.
const DefaultMemoryLimit = 4 << 30

const maxEntries = 1_000_000

// NewReader opens a CTF of the given size. It opens a damaged file too if that has any entry: see [Reader.Damage].
func NewReader(source io.ReaderAt, size int64) (*Reader, error) {
	file, err := rootio.Open(source, size)
	if err != nil {
		return nil, err
	}
	tree, err := file.Tree(treeName)
	if errors.Is(err, rootio.ErrNotFound) {
		return nil, fmt.Errorf("%w: the ROOT file has no tree %q", ErrNotCTF, treeName)
	}
	if err != nil {
		return nil, err
	}
	if tree.Entries > maxEntries {
		return nil, fmt.Errorf("%w: %d timeframes, of at most %d in a file", rootio.ErrTooLarge, tree.Entries, maxEntries)
	}
	return &Reader{MemoryLimit: DefaultMemoryLimit, file: file, tree: tree}, nil
}

// Damage tells why the file is not whole, or is nil. The entries of a damaged file are those of which a trace was found.
func (r *Reader) Damage() error { return r.file.Damage }

// Entries returns the number of timeframes.
func (r *Reader) Entries() int64 { return r.tree.Entries }

// Entry reads the description of a timeframe, counted from 0, and checks its size against the memory limit.
// With an error it returns what it could read, which is nil unless that includes the header.
func (r *Reader) Entry(number int64) (*Entry, error) {
	s := entrySource{file: r.file, tree: r.tree, number: number}
	e := &Entry{number: number}
	if s.header(e); s.err != nil {
		return nil, s.err
	}
	if e.Detectors&TPC == 0 {
		return e, nil
	}
	if s.wrapper(e); s.err != nil {
		return e, s.err
	}
	if err := e.check(); err != nil {
		return e, err
	}
	if bytes := ColumnBytes(e.Size); bytes > r.MemoryLimit {
		return e, fmt.Errorf("%w: the columns of %d clusters take %d bytes, and the limit is %d",
			ErrMemory, e.Size.Attached+e.Size.Unattached, bytes, r.MemoryLimit)
	}
	return e, nil
}

// Decode decodes an entry that came without an error into columns of its size, overwriting all of them.
func (r *Reader) Decode(e *Entry, into *tpcdata.Compressed) error {
	if err := checkLengths(into, e.Size); err != nil {
		return err
	}
	if err := r.Dictionary.check(e); err != nil {
		return err
	}
	into.Mode, into.Bz, into.MaxTimeBin = e.Mode, e.Bz, e.MaxTimeBin
	columns := blockColumns(into, &triggerSteps{into.Triggers.Orbit, into.Triggers.BunchCrossing}, e.Size, e.Combined)
	err := eachBlock(&columns, r.Threads, func(thread, block int) error {
		if columns[block].length == 0 {
			return nil
		}
		return r.decodeBlock(e, block, columns[block].Column, &r.buffers[thread])
	})
	for thread, buffer := range r.buffers {
		if cap(buffer) > worthKeeping(into.Len()) {
			r.buffers[thread] = nil
		}
	}
	sumSteps(&into.Triggers, e.firstTriggerOrbit)
	return err
}

// worthKeeping bounds a buffer that is to serve the next entry. A dense table can be far larger than its column.
func worthKeeping(values int) (bytes int) {
	const basketOfSmallEntries = 16 << 20
	return basketOfSmallEntries + 2*wordBytes*values
}

func (r *Reader) decodeBlock(e *Entry, block int, column rans.Column, buffer *[]byte) error {
	if branch := r.tree.Branches[blockBranch(block)+"payload"]; branch != nil {
		defer branch.Trim(worthKeeping(column.Len()))
	}
	b, s := &e.Blocks[block], entrySource{file: r.file, tree: r.tree, number: e.number, buffer: buffer}
	words, err := s.payload(block, b)
	var lookup *rans.Lookup
	if err == nil && b.external() {
		lookup, err = r.Dictionary.lookup(block, e.Version)
	}
	if err != nil {
		return err
	}
	return b.decode(column, words, e.Version, lookup)
}
