package track

// prefetch asks for two cache lines at the first address, and one at each of the others. They need
// not be valid. A plain read would not do, because the processor soon stalls behind it.
//
//go:noescape
func prefetch(a, b, c uintptr)
