package gainfit

import (
	"math"
	"math/bits"
	"sync"
)

// Logarithms are to base 2, with this many bits behind the point. math.Log and math.Exp are of no use,
// since their last bits depend on the processor.
const fractionBits = 16

// logTable has the logarithm of each 16-bit number, and 0 for 0.
var logTable = sync.OnceValue(func() *[1 << 16]int32 {
	table := new([1 << 16]int32)
	for n := 1; n < len(table); n++ {
		log := bits.Len(uint(n)) - 1
		// Squaring the mantissa, which has 31 bits behind the point, doubles its logarithm and so gives the next bit.
		mantissa := uint64(n) << (31 - log)
		for range fractionBits {
			mantissa = mantissa * mantissa >> 31
			carry := mantissa >> 32
			log, mantissa = 2*log+int(carry), mantissa>>carry
		}
		table[n] = int32(log)
	}
	return table
})

// power is the inverse of a logarithm.
func power(log int64) float64 {
	result, root := math.Ldexp(1, int(log>>fractionBits)), 2.0
	for bit := fractionBits - 1; bit >= 0; bit-- {
		if root = math.Sqrt(root); log>>bit&1 != 0 {
			result *= root
		}
	}
	return result
}
