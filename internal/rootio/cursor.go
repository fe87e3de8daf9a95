package rootio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// Errors that tell what is wrong with a file. Each comes wrapped in the details.
var (
	ErrNotROOT     = errors.New("not a ROOT file")
	ErrCutOff      = errors.New("file is cut off")
	ErrUnclosed    = errors.New("file was never closed")
	ErrCorrupt     = errors.New("corrupt")
	ErrTooLarge    = errors.New("too large")
	ErrUnsupported = errors.New("unsupported")
	ErrNotFound    = errors.New("not found")
)

func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

var be = binary.BigEndian

// cursor reads big-endian fields. After its first error it returns zeros, so callers check err once.
type cursor struct {
	data []byte
	at   int
	err  error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.at = len(c.data)
}

func (c *cursor) left() int { return len(c.data) - c.at }

func (c *cursor) take(n int) []byte {
	if n < 0 || n > c.left() {
		c.fail(corruptf("%d bytes wanted at byte %d of a record of %d", n, c.at, len(c.data)))
		return nil
	}
	c.at += n
	return c.data[c.at-n : c.at]
}

func (c *cursor) unsigned(size int) (value uint64) {
	for _, b := range c.take(size) {
		value = value<<8 | uint64(b)
	}
	return value
}

func (c *cursor) u8() int     { return int(c.unsigned(1)) }
func (c *cursor) u16() int    { return int(c.unsigned(2)) }
func (c *cursor) u32() uint32 { return uint32(c.unsigned(4)) }
func (c *cursor) i32() int    { return int(int32(c.u32())) }

// position reads a place in the file, which has 64 bits in the wide form of a record.
func (c *cursor) position(wide bool) int64 {
	if wide {
		return int64(c.unsigned(8))
	}
	return int64(c.u32())
}

// count reads a number of elements, of which each takes at least a byte.
func (c *cursor) count() int {
	n := c.i32()
	if n < 0 || n > c.left() {
		c.fail(corruptf("%d elements claimed with %d bytes left", n, c.left()))
		return 0
	}
	return n
}

const longString = 255 // a length byte that announces a 32-bit length

func (c *cursor) string() string {
	n := c.u8()
	if n == longString {
		n = c.i32()
	}
	return string(c.take(n))
}

func (c *cursor) terminatedString() string {
	text := string(c.take(bytes.IndexByte(c.data[c.at:], 0)))
	c.take(1)
	return text
}

func appendString(b []byte, text string) []byte {
	if len(text) < longString {
		return append(append(b, byte(len(text))), text...)
	}
	return append(be.AppendUint32(append(b, longString), uint32(len(text))), text...)
}
