package rootio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

const (
	chunkHeaderBytes = 9
	maxChunkBytes    = 1<<24 - 1
	lz4ChecksumBytes = 8
)

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
})

func u24(b []byte) int { return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 }

// decompress expands a run of compressed chunks into buffer. Memory grows only as chunks prove sound.
func decompress(buffer, stored []byte, plainBytes int) ([]byte, error) {
	plain, chunks := buffer[:0], cursor{data: stored}
	for len(plain) < plainBytes {
		header := chunks.take(chunkHeaderBytes)
		if header == nil {
			return nil, chunks.err
		}
		packed, size := chunks.take(u24(header[3:])), u24(header[6:])
		if chunks.err != nil || size > plainBytes-len(plain) {
			return nil, corruptf("a compressed chunk overruns its record")
		}
		plain = slices.Grow(plain, size)[:len(plain)+size]
		if err := expand(string(header[:2]), packed, plain[len(plain)-size:]); err != nil {
			return nil, corruptf("%q chunk: %v", header[:2], err)
		}
	}
	return plain, nil
}

// expand fills plain from one chunk.
func expand(algorithm string, packed, plain []byte) (err error) {
	var stream io.Reader
	switch algorithm {
	case "ZL":
		stream, err = zlib.NewReader(bytes.NewReader(packed))
	case "XZ":
		stream, err = xz.ReaderConfig{DictCap: lzma.MinDictCap}.NewReader(bytes.NewReader(packed)) // the chunk raises that as needed
	case "ZS":
		decoder, err := zstdDecoder()
		if err != nil {
			return err
		}
		got, err := decoder.DecodeAll(packed, plain[:0:len(plain)])
		return checkExpanded(len(got), len(plain), err)
	case "L4":
		if len(packed) < lz4ChecksumBytes || be.Uint64(packed) != xxhash.Sum64(packed[lz4ChecksumBytes:]) {
			return errors.New("wrong checksum")
		}
		n, err := lz4.UncompressBlock(packed[lz4ChecksumBytes:], plain)
		return checkExpanded(n, len(plain), err)
	default:
		err = errors.New("unknown compression")
	}
	if err != nil {
		return err
	}
	if _, err := io.ReadFull(stream, plain); err != nil {
		return err
	}
	extra, err := io.Copy(io.Discard, io.LimitReader(stream, 1)) // the checksum is tested at the end
	return checkExpanded(len(plain)+int(extra), len(plain), err)
}

func checkExpanded(got, want int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("does not expand to its %d bytes", want)
	}
	return err
}

// compress returns plain as zlib chunks, or as it is if that is no longer.
func compress(plain []byte) []byte {
	var stored []byte
	for chunk := range slices.Chunk(plain, maxChunkBytes) {
		var packed bytes.Buffer
		stream := zlib.NewWriter(&packed)
		_, err := stream.Write(chunk)
		err = errors.Join(err, stream.Close())
		n, m := packed.Len(), len(chunk)
		if err != nil || n+chunkHeaderBytes >= m {
			return plain
		}
		const deflate = 8
		stored = append(stored, 'Z', 'L', deflate, byte(n), byte(n>>8), byte(n>>16), byte(m), byte(m>>8), byte(m>>16))
		stored = append(stored, packed.Bytes()...)
	}
	return stored
}
