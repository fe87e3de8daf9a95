package rans

import "iter"

// chunkLen is the number of values that pass through the coders at a time, to stay in the first-level cache.
const chunkLen = 1024

// Column is the memory that a block is coded from or decoded into. If Low is set, each value is
// High x 2^LowBits + Low. A value that is too wide for its field wraps.
type Column struct {
	High, Low Field
	LowBits   int
}

// Field is a slice of [Uint8s], [Uint16s] or [Uint32s].
type Field interface {
	Len() int
	// union returns the bits that are set in any element.
	union() uint32
	// widen shifts each value left and puts an element, from the given one on, into its low bits.
	widen(values []uint32, from, shift int)
	// narrow sets the elements, from the given one on, to value >> shift & mask.
	narrow(values []uint32, from, shift int, mask uint32)
}

type (
	// Uint8s is a [Field].
	Uint8s []uint8
	// Uint16s is a [Field].
	Uint16s []uint16
	// Uint32s is a [Field].
	Uint32s []uint32
)

// Len returns the number of elements.
func (f Uint8s) Len() int { return len(f) }

// Len returns the number of elements.
func (f Uint16s) Len() int { return len(f) }

// Len returns the number of elements.
func (f Uint32s) Len() int { return len(f) }

func (f Uint8s) union() uint32  { return union(f) }
func (f Uint16s) union() uint32 { return union(f) }
func (f Uint32s) union() uint32 { return union(f) }

func (f Uint8s) widen(values []uint32, from, shift int) {
	widen(values, f[from:], shift, vector.widen8)
}

func (f Uint16s) widen(values []uint32, from, shift int) {
	widen(values, f[from:], shift, vector.widen16)
}

func (f Uint32s) widen(values []uint32, from, shift int) {
	widen(values, f[from:], shift, vector.widen32)
}

func (f Uint8s) narrow(values []uint32, from, shift int, mask uint32) {
	narrow(f[from:], values, shift, mask, vector.narrow8)
}

func (f Uint16s) narrow(values []uint32, from, shift int, mask uint32) {
	narrow(f[from:], values, shift, mask, vector.narrow16)
}

func (f Uint32s) narrow(values []uint32, from, shift int, mask uint32) {
	narrow(f[from:], values, shift, mask, vector.narrow32)
}

type element interface{ uint8 | uint16 | uint32 }

func union[T element](field []T) uint32 {
	var all T
	for ; len(field) >= 8; field = field[8:] {
		all |= field[0] | field[1] | field[2] | field[3] | field[4] | field[5] | field[6] | field[7]
	}
	for _, value := range field {
		all |= value
	}
	return uint32(all)
}

func widen[T element](values []uint32, field []T, shift int, kernel func([]uint32, []T, int)) {
	field, done := field[:len(values)], 0
	if kernel != nil {
		done = wholeRounds(len(values))
		kernel(values[:done], field, shift)
	}
	for i := done; i < len(values); i++ {
		values[i] = uint32(uint64(values[i])<<(shift&63)) | uint32(field[i])
	}
}

func narrow[T element](field []T, values []uint32, shift int, mask uint32, kernel func([]uint32, []T, int, uint32)) {
	field, done := field[:len(values)], 0
	if kernel != nil {
		done = wholeRounds(len(values))
		kernel(values[:done], field, shift, mask&uint32(^T(0)))
	}
	for i := done; i < len(values); i++ {
		field[i] = T(values[i] >> (shift & 31) & mask)
	}
}

// Len returns the number of values.
func (c Column) Len() int { return c.High.Len() }

// Fits reports whether each element of Low fits its bits.
func (c Column) Fits() bool { return c.Low == nil || c.Low.union()>>c.LowBits == 0 }

func (c Column) load(values []uint32, from int) {
	c.High.widen(values, from, 32)
	if c.Low != nil {
		c.Low.widen(values, from, c.LowBits)
	}
}

func (c Column) store(values []uint32, from int) {
	c.High.narrow(values, from, c.LowBits, 1<<32-1)
	if c.Low != nil {
		c.Low.narrow(values, from, 0, 1<<c.LowBits-1)
	}
}

// chunks yields the column's values in order, loaded into buffer.
func (c Column) chunks(buffer *[chunkLen]uint32) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		for from, n := 0, c.Len(); from < n; from += chunkLen {
			values := buffer[:min(chunkLen, n-from)]
			if c.load(values, from); !yield(values) {
				return
			}
		}
	}
}
