package mllog

import (
	"math"
	"runtime"
	"slices"
	"time"
)

// yardstick returns the best of seven times for a fixed mix of integer, float and cache work on one core.
// Times from different machines are scaled by it, so the work must never change.
func yardstick() time.Duration {
	cells := make([]uint32, 1<<20)
	best := time.Duration(math.MaxInt64)
	for range 7 {
		began := time.Now()
		runtime.KeepAlive(fixedWork(cells))
		best = min(best, time.Since(began))
	}
	return best
}

//go:noinline
func fixedWork(cells []uint32) (sum float32) {
	x := uint32(1)
	for i := range cells {
		x ^= x << 13
		x ^= x >> 17
		x ^= x << 5
		cells[i] = x
	}
	for pass := range uint32(16) {
		for _, cell := range cells {
			sum += float32(math.Sqrt(float64(cells[(cell+pass)%uint32(len(cells))] & 1023)))
		}
	}
	slices.Sort(cells)
	return sum
}
