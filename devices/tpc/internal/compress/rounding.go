package compress

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
)

// The greatest values that rounding yields.
const (
	maxRoundedQMax = 1023
	maxRoundedQTot = 25599
	maxWidth       = math.MaxUint8
)

// roundColumns rounds values to some significant bits, or not at all for 0, and counts those that change.
func roundColumns[T uint8 | uint16](threads int, significant uint8, limit T, columns ...[]T) int {
	if significant == 0 {
		return 0
	}
	rounded := make([]T, int(limit)+1)
	for value := range rounded {
		unit := 1 << max(bits.Len(uint(value))-int(significant), 0)
		rounded[value] = T(min((value+unit/2)&^(unit-1), int(limit)))
	}
	var pieces [][]T
	for _, column := range columns {
		pieces = slices.AppendSeq(pieces, slices.Chunk(column, 1<<18))
	}
	var changed atomic.Int64
	forEach(threads, len(pieces), func(i int) { changed.Add(int64(replace(pieces[i], rounded))) })
	return int(changed.Load())
}

func replace[T uint8 | uint16](column, replacements []T) (changed int) {
	for i, value := range column {
		rounded := replacements[value]
		column[i] = rounded
		if rounded != value {
			changed++
		}
	}
	return changed
}
