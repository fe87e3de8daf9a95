package tffile

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"
)

// What can be wrong with a file. Reading can go on after ErrCorrupt, with the next sound header.
// Any other error ends the file: further calls return [io.EOF].
var (
	ErrEmpty   = errors.New("the file is empty")
	ErrForeign = errors.New("not a raw timeframe file")
	ErrCutOff  = errors.New("cut off")
	ErrCorrupt = errors.New("corrupt")
)

// Meta describes a timeframe's place in its file.
type Meta struct {
	Number  int       // in the file, from 1
	Offset  int64     // after decompression
	Size    int64     // with all headers
	Created time.Time // zero if the file does not say
}

// Reader walks a file front to back, a timeframe and then a block at a time. Whatever the caller
// does not read is skipped. Its errors do not name the file.
type Reader struct {
	in         *stream
	file       *os.File
	meta       Meta
	header     Header
	end        int64 // of the current timeframe
	payloadEnd int64 // of the current block
	finished   bool
}

// Open opens a raw timeframe file. Compression with zstd is recognised by content.
func Open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r, err := NewReader(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r.file = file
	return r, nil
}

// NewReader is [Open] for any source, which it reads from its start.
func NewReader(src io.Reader) (*Reader, error) {
	in, err := newStream(src)
	if err != nil {
		return nil, err
	}
	r := &Reader{in: in}
	head, err := in.Peek(len(magic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		r.meta.Number = 1
		err = r.fail(err)
	case len(head) == 0:
		err = ErrEmpty
	case !strings.HasPrefix(magic, string(head)) && !in.nearHeader():
		err = fmt.Errorf("%w: it starts with %q, not with an O2 header%s", ErrForeign, head, guessKind(head))
	default:
		return r, nil
	}
	return nil, errors.Join(err, r.Close())
}

func guessKind(head []byte) string {
	const pageHeaderSize = 64
	switch {
	case string(head) == "root":
		return "; it is a ROOT file, such as a compressed timeframe"
	case len(head) > 1 && head[0] >= 4 && head[0] <= 7 && head[1] == pageHeaderSize:
		return "; it looks like bare readout pages"
	}
	return ""
}

// Close releases the decompressor, and the file if [Open] opened it.
func (r *Reader) Close() error {
	if r.in.zstd != nil {
		r.in.zstd.Close()
	}
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

// SizesChecked reports whether the sizes of timeframes and blocks are checked against the size of
// the file. In a compressed file or a pipe they cannot be, and must not size an allocation.
func (r *Reader) SizesChecked() bool { return r.in.size != unknownSize }

// NextTimeframe moves to the next timeframe. It returns [io.EOF] after the last.
func (r *Reader) NextTimeframe() (Meta, error) {
	if r.finished {
		return Meta{}, io.EOF
	}
	if err := r.in.skipTo(max(r.end, r.in.offset)); err != nil {
		return Meta{}, r.fail(err)
	}
	if _, err := r.in.Peek(1); errors.Is(err, io.EOF) {
		return Meta{}, io.EOF
	}
	r.meta = Meta{Number: r.meta.Number + 1, Offset: r.in.offset}
	err := r.readMeta()
	r.payloadEnd = r.in.offset
	r.end = max(r.in.offset, r.meta.Offset+r.meta.Size)
	var flaw flaw
	switch {
	case errors.As(err, &flaw):
		r.finished = r.in.skipToHeader(metaDescription, math.MaxInt64) != nil
		return Meta{}, r.corrupt(flaw, r.meta.Offset)
	case err != nil:
		return Meta{}, r.fail(err)
	case r.SizesChecked() && r.end > r.in.size:
		if err := r.in.skipToHeader(metaDescription, r.end); err != nil {
			return Meta{}, r.fail(err)
		}
		return Meta{}, r.endEarly(r.meta.Offset)
	}
	return r.meta, nil
}

func (r *Reader) readMeta() error {
	if err := r.readHeaderStack(); err != nil {
		return err
	}
	if r.header.Description != metaDescription || r.header.Size != metaSize {
		return flawf("it starts with %d bytes of %q instead of %s", r.header.Size, r.header.Description, metaDescription)
	}
	var meta [metaSize]byte
	if _, err := r.in.readFull(meta[:]); err != nil {
		return err
	}
	size := int64(le.Uint64(meta[8:]))
	if size < r.in.offset-r.meta.Offset || size > math.MaxInt64-r.in.offset {
		return flawf("it claims %d bytes", uint64(size))
	}
	r.meta.Size = size
	if written := int64(le.Uint64(meta[16:])); written > 0 {
		r.meta.Created = time.UnixMilli(written)
	}
	return nil
}

// NextBlock moves to the timeframe's next data block. It returns [io.EOF] after the last.
func (r *Reader) NextBlock() (Header, error) {
	for !r.finished {
		if err := r.in.skipTo(max(r.payloadEnd, r.in.offset)); err != nil {
			return Header{}, r.fail(err)
		}
		start := r.in.offset
		if start >= r.end {
			break
		}
		if r.in.atHeader(metaDescription) {
			return Header{}, r.endEarly(start)
		}
		err := r.readHeaderStack()
		if err == nil && (r.header.Size < 0 || r.header.Size > r.end-r.in.offset) {
			err = flawf("a block of %d bytes overruns it", uint64(r.header.Size))
		}
		if err != nil {
			return Header{}, r.recoverBlock(err, start)
		}
		r.header.Offset = r.in.offset
		r.payloadEnd = r.in.offset + r.header.Size
		if r.header.Description != indexDescription {
			return r.header, nil
		}
	}
	return Header{}, io.EOF
}

// endEarly ends the timeframe where the reader has met the next one.
func (r *Reader) endEarly(start int64) error {
	cause := flaw(fmt.Sprintf("it claims to end at byte %d, but another starts at byte %d", r.end, r.in.offset))
	r.end = r.in.offset
	return r.corrupt(cause, start)
}

func (r *Reader) recoverBlock(err error, start int64) error {
	var flaw flaw
	if !errors.As(err, &flaw) {
		return r.fail(err)
	}
	if err := r.in.skipToHeader("", r.end); err != nil {
		return r.fail(err)
	}
	return r.corrupt(flaw, start)
}

// Read reads from the current block's payload. It fills dst, unless the payload ends first.
func (r *Reader) Read(dst []byte) (int, error) {
	left := r.payloadEnd - r.in.offset
	if left <= 0 || r.finished {
		return 0, io.EOF
	}
	n, err := r.in.readFull(dst[:min(left, int64(len(dst)))])
	if err != nil {
		return n, r.fail(err)
	}
	return n, nil
}

// readHeaderStack reads a DataHeader and skips the headers chained to it.
// It moves at least one byte on, so that a search after a flaw makes progress.
func (r *Reader) readHeaderStack() error {
	for depth := range maxStack {
		size, chained, err := r.peekHeader(depth == 0)
		if err != nil {
			_ = r.in.skipTo(r.in.offset + 1) // fails only with err
			return err
		}
		if err := r.in.skipTo(r.in.offset + int64(size)); err != nil || !chained {
			return err
		}
	}
	return flawf("more than %d headers are chained", maxStack)
}

func (r *Reader) peekHeader(first bool) (size int, chained bool, err error) {
	raw, err := r.in.Peek(baseHeaderSize)
	if err != nil {
		return 0, false, err
	}
	size, chained = int(le.Uint32(raw[atHeaderSize:])), le.Uint32(raw[atFlags:])&flagChained != 0
	version := le.Uint32(raw[atVersion:])
	switch {
	case string(raw[:len(magic)]) != magic, first && !startsDataHeader(raw):
		return 0, false, flawf("there is no O2 header")
	case first && (version == 0 || version > currentVersion):
		return 0, false, flawf("a header has version %d, and only 1 to %d are known", version, currentVersion)
	case size < baseHeaderSize, size > bufferSize, first && size < sizeOfVersion[version]:
		return 0, false, flawf("a header claims %d bytes", size)
	}
	if raw, err = r.in.Peek(size); err == nil && first {
		r.header.decode(raw)
	}
	return size, chained, err
}

// flaw is damage to the structure, as opposed to a failure to read.
type flaw string

func (f flaw) Error() string { return string(f) }

func flawf(format string, args ...any) error { return flaw(fmt.Sprintf(format, args...)) }

func (r *Reader) corrupt(cause flaw, start int64) error {
	return fmt.Errorf("timeframe %d is %w at byte %d: %w; skipped %d bytes",
		r.meta.Number, ErrCorrupt, start, cause, r.in.offset-start)
}

// fail ends the file with a failure to read.
func (r *Reader) fail(err error) error {
	r.finished = true
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("timeframe %d is unreadable at byte %d: %w", r.meta.Number, r.in.offset, err)
	}
	size := max(r.in.size, r.in.offset+int64(r.in.Buffered()))
	if r.meta.Size == 0 {
		return fmt.Errorf("timeframe %d is %w at byte %d, in its header", r.meta.Number, ErrCutOff, size)
	}
	return fmt.Errorf("timeframe %d is %w at byte %d of %d", r.meta.Number, ErrCutOff, size, r.end)
}
