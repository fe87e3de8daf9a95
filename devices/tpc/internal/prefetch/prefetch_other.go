//go:build !amd64

package prefetch

// Lines does nothing on this processor.
func Lines(_, _, _ uintptr) {}

func bytes(uintptr, int) {}
