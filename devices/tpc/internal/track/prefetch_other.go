//go:build !amd64

package track

func prefetch(_, _, _ uintptr) {}
