package rans

// kernels are the assembly versions of inner loops. Each takes whole rounds of [Streams] values,
// and is nil where the processor has none.
type kernels struct {
	widen8   func(values []uint32, field []uint8, shift int)
	widen16  func(values []uint32, field []uint16, shift int)
	widen32  func(values []uint32, field []uint32, shift int)
	narrow8  func(values []uint32, field []uint8, shift int, mask uint32)
	narrow16 func(values []uint32, field []uint16, shift int, mask uint32)
	narrow32 func(values []uint32, field []uint32, shift int, mask uint32)
	decode   func(values []uint32, states *[Streams]uint64, groups []slotGroup, owners []slotOwner, precision int,
		data []byte, escaped []uint16) (end int)
	lookUp func(ranges []slotRange, values, pageAt []uint32, cells []slotRange, escapeStart uint64, escaped []uint16)
	encode func(ranges []slotRange, states *[Streams]uint64, out []byte, precision int) (written int)
}

var vector kernels

func wholeRounds(n int) int { return n &^ (Streams - 1) }

// escapeMarks has a bit for each value of a chunk, which is set if the value is a literal.
type escapeMarks [chunkLen / Streams]uint16
