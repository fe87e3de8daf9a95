package tffile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	// bufferSize is small, so that most of a large payload bypasses the buffer.
	bufferSize = 16 << 10
	// maxZstdWindow is the limit that the zstd command applies by default.
	maxZstdWindow = 128 << 20
	unknownSize   = -1
)

// stream is the bytes of a file after decompression.
type stream struct {
	*bufio.Reader
	offset int64
	size   int64         // or unknownSize
	seeker io.ReadSeeker // set if the size is known
	zstd   *zstd.Decoder
}

func newStream(src io.Reader) (*stream, error) {
	s := &stream{Reader: bufio.NewReaderSize(src, bufferSize), size: unknownSize}
	if seeker, ok := src.(io.ReadSeeker); ok {
		if size, err := seeker.Seek(0, io.SeekEnd); err == nil { // a pipe refuses
			if _, err := seeker.Seek(0, io.SeekStart); err != nil {
				return nil, err
			}
			s.size, s.seeker = size, seeker
		}
	}
	head, err := s.Peek(len(magic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !isZstd(head) {
		return s, nil
	}
	decoder, err := zstd.NewReader(s.Reader, zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderLowmem(false))
	if err != nil {
		return nil, err
	}
	return &stream{Reader: bufio.NewReaderSize(&decompressor{src: decoder}, bufferSize), size: unknownSize, zstd: decoder}, nil
}

// decompressor repeats its first error. The decoder would go on to deliver a block that failed its checksum.
type decompressor struct {
	src io.Reader
	err error
}

func (d *decompressor) Read(dst []byte) (n int, err error) {
	if d.err == nil {
		n, d.err = d.src.Read(dst)
		if errors.Is(d.err, zstd.ErrWindowSizeExceeded) {
			d.err = fmt.Errorf("zstd: %w; the limit is %d MiB, so unpack the file first with zstd -d --long=31", d.err, maxZstdWindow>>20)
		} else if d.err != nil && !errors.Is(d.err, io.EOF) {
			d.err = fmt.Errorf("zstd: %w", d.err)
		}
	}
	return n, d.err
}

func (s *stream) readFull(dst []byte) (int, error) {
	n, err := io.ReadFull(s.Reader, dst)
	s.offset += int64(n)
	return n, err
}

// skipTo moves forward to an offset.
func (s *stream) skipTo(offset int64) error {
	distance := offset - s.offset
	if s.seeker == nil || distance <= int64(s.Buffered()) {
		n, err := s.Discard(int(distance))
		s.offset += int64(n)
		return err
	}
	s.Reset(s.seeker)
	s.offset = min(offset, s.size)
	if _, err := s.seeker.Seek(s.offset, io.SeekStart); err != nil || offset <= s.size {
		return err
	}
	return io.EOF
}

// signature is how much of a DataHeader tells what it describes.
const signature = atDescription + descriptionWidth

func describes(raw []byte, prefix string) bool {
	return len(raw) >= signature && startsDataHeader(raw) && bytes.HasPrefix(raw[atDescription:], []byte(prefix))
}

// atHeader reports whether a DataHeader comes next, with a description that starts with prefix.
func (s *stream) atHeader(prefix string) bool {
	raw, _ := s.Peek(signature) // the next read meets an error again
	return describes(raw, prefix)
}

// nearHeader reports whether a DataHeader starts within the next bytes, as in a file of which only
// the start is damaged.
func (s *stream) nearHeader() bool {
	window, _ := s.Peek(bufferSize) // the next read meets an error again
	return findHeader(window, "") >= 0
}

// findHeader returns the place of the first DataHeader with a description that starts with prefix, or -1.
func findHeader(window []byte, prefix string) int {
	for at := 0; ; at++ {
		distance := bytes.Index(window[at:], []byte(magic))
		if distance < 0 {
			return -1
		}
		if at += distance; describes(window[at:], prefix) {
			return at
		}
	}
}

// skipToHeader moves to the next DataHeader with a description that starts with prefix,
// or to the limit if that comes first.
func (s *stream) skipToHeader(prefix string, limit int64) error {
	for s.offset < limit {
		window, _ := s.Peek(bufferSize) // a short window leads to skipTo, which meets the error again
		if len(window) < signature {
			return s.skipTo(limit)
		}
		if at := findHeader(window, prefix); at >= 0 {
			return s.skipTo(min(limit, s.offset+int64(at)))
		}
		if err := s.skipTo(min(limit, s.offset+int64(len(window)-signature)+1)); err != nil {
			return err
		}
	}
	return nil
}
