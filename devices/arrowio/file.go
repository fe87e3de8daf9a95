package arrowio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"
	"golang.org/x/sys/unix"
)

// mappedFile is an Arrow IPC file whose batches are views of the page cache.
type mappedFile struct {
	*ipc.FileReader
	path    string
	content []byte
}

// guard runs code that reads a file, and names the file in its error. Arrow's reader panics on some
// damage, and a mapping faults if its file shrinks.
func guard(path string, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the file is damaged (%v)", cause)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	return read()
}

func openFile(path string) (*mappedFile, error) {
	content, err := mapFile(path)
	if err != nil {
		return nil, err
	}
	f := &mappedFile{path: path, content: content}
	err = guard(path, func() (err error) {
		switch {
		case !bytes.HasPrefix(content, ipc.Magic):
			return errors.New("this is not an Arrow IPC file")
		case !bytes.HasSuffix(content[len(ipc.Magic):], ipc.Magic):
			return errors.New("the file is cut off, or still being written")
		}
		if err := checkCounts(content); err != nil {
			return err
		}
		f.FileReader, err = ipc.NewMappedFileReader(content, ipc.WithBodySizeLimit(0), ipc.WithAllocator(boundedAllocator{memory.DefaultAllocator}))
		return err
	})
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func mapFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // a FIFO must not block
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s: the file is empty", path)
	}
	content, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, &os.PathError{Op: "map", Path: path, Err: err}
	}
	return content, nil
}

func (f *mappedFile) close() { _ = unix.Munmap(f.content) }

// eachBatch visits the batches of a file in order.
func (f *mappedFile) eachBatch(visit func(index int, batch arrow.RecordBatch) error) error {
	return guard(f.path, func() error {
		for i := range f.NumRecords() {
			batch, err := f.RecordBatchAt(i)
			if err == nil {
				err = visit(i, batch)
			}
			if err != nil {
				return fmt.Errorf("record batch %d: %w", i+1, err)
			}
		}
		return nil
	})
}

// boundedAllocator limits what a compressed buffer may claim to expand to.
type boundedAllocator struct{ memory.Allocator }

const maxExpandedBytes = 256 << 20

func (a boundedAllocator) Allocate(size int) []byte {
	if size > maxExpandedBytes {
		panic(fmt.Sprintf("a compressed buffer expands to more than the limit of %d MiB", maxExpandedBytes>>20))
	}
	return a.Allocator.Allocate(size)
}

// Slots of the flatbuffer tables in the Arrow format's File.fbs, Schema.fbs and Message.fbs.
const (
	footerSchema, footerBatches                = 6, 10
	schemaFields, schemaMetadata               = 6, 8
	fieldChildren, fieldMetadata               = 14, 16
	messageMetadata                            = 12
	blockBytes, maxFieldNesting, maxSchemaSize = 24, 64, 1 << 16
)

var errCounts = errors.New("the file is damaged: its schema or metadata claims more entries than it can have")

// checkCounts bounds the counts by which Arrow's reader sizes allocations without checking them.
// It panics on offsets that lead outside the file.
func checkCounts(content []byte) error {
	end := len(content) - len(ipc.Magic) - 4
	footer := rootTable(content[end-int(binary.LittleEndian.Uint32(content[end:])) : end])
	budget := maxSchemaSize
	var checkFields func(parent flatbuffers.Table, fields, metadata flatbuffers.VOffsetT, depth int) bool
	checkFields = func(parent flatbuffers.Table, fields, metadata flatbuffers.VOffsetT, depth int) bool {
		start, count := vector(parent, fields)
		_, entries := vector(parent, metadata)
		if budget -= count + entries; budget < 0 || depth > maxFieldNesting {
			return false
		}
		for i := range count {
			if !checkFields(childTable(parent, start+4*i), fieldChildren, fieldMetadata, depth+1) {
				return false
			}
		}
		return true
	}
	if offset := footer.Offset(footerSchema); offset != 0 && !checkFields(childTable(footer, int(footer.Pos)+int(offset)), schemaFields, schemaMetadata, 0) {
		return errCounts
	}
	start, batches := vector(footer, footerBatches)
	for i := range batches {
		message := content[binary.LittleEndian.Uint64(footer.Bytes[start+blockBytes*i:]):]
		if binary.LittleEndian.Uint32(message) == 0xFFFFFFFF { // the continuation mark, which old files lack
			message = message[4:]
		}
		if _, entries := vector(rootTable(message[4:]), messageMetadata); entries > maxSchemaSize {
			return errCounts
		}
	}
	return nil
}

func rootTable(buffer []byte) flatbuffers.Table {
	return flatbuffers.Table{Bytes: buffer, Pos: flatbuffers.GetUOffsetT(buffer)}
}

func childTable(parent flatbuffers.Table, position int) flatbuffers.Table {
	return flatbuffers.Table{Bytes: parent.Bytes, Pos: parent.Indirect(flatbuffers.UOffsetT(position))}
}

func vector(table flatbuffers.Table, slot flatbuffers.VOffsetT) (start, count int) {
	offset := flatbuffers.UOffsetT(table.Offset(slot))
	if offset == 0 {
		return 0, 0
	}
	return int(table.Vector(offset)), table.VectorLen(offset)
}
