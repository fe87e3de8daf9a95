package prefetch

// Lines asks for two cache lines at the first address, and one at each of the others. They need not be valid.
func Lines(a, b, c uintptr)

func bytes(at uintptr, length int)
