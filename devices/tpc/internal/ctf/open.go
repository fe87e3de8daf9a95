package ctf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"github.com/driftline-dpl/driftline/internal/rootio"
)

const (
	zstdMagic = "\x28\xb5\x2f\xfd"
	// maxUnpackedBytes bounds a file that is compressed as a whole, and so must be held in memory.
	maxUnpackedBytes = 512 << 20
)

// Source is an open file, or its content if that was compressed with zstd.
type Source struct {
	*io.SectionReader
	io.Closer
}

// OpenSource opens a ROOT file of any kind.
func OpenSource(path string) (*Source, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := contentOf(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Source{content, file}, nil
}

// IsCompressedROOT reports whether a file is a ROOT file that was compressed as a whole. It unpacks only the start.
func IsCompressedROOT(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() //nolint:errcheck // only read
	stream, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return false
	}
	defer stream.Close()
	var magic [len(rootio.Magic)]byte
	_, _ = io.ReadFull(stream, magic[:])
	return string(magic[:]) == rootio.Magic
}

func contentOf(file *os.File) (*io.SectionReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("a ROOT file cannot be read from a folder, pipe or device")
	}
	var magic [len(zstdMagic)]byte
	if n, _ := file.ReadAt(magic[:], 0); string(magic[:n]) != zstdMagic {
		return io.NewSectionReader(file, 0, info.Size()), nil
	}
	stream, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	data, err := io.ReadAll(io.LimitReader(stream, maxUnpackedBytes+1))
	if err != nil {
		return nil, corruptf("zstd: %v", err)
	}
	if len(data) > maxUnpackedBytes {
		return nil, fmt.Errorf("%w: it unpacks to more than %d bytes; run unzstd on it", rootio.ErrTooLarge, maxUnpackedBytes)
	}
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), nil
}

// File is a [Reader] of a file that it has opened.
type File struct {
	*Reader
	io.Closer
}

// Open opens a CTF file, which may be compressed with zstd.
func Open(path string) (*File, error) {
	s, err := OpenSource(path)
	if err != nil {
		return nil, err
	}
	r, err := NewReader(s, s.Size())
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &File{r, s}, nil
}

// LoadDictionary reads a dictionary file, which may be compressed with zstd.
func LoadDictionary(path string) (*Dictionary, error) {
	s, err := OpenSource(path)
	if err != nil {
		return nil, err
	}
	d, err := ReadDictionary(s, s.Size())
	return d, errors.Join(err, s.Close())
}
