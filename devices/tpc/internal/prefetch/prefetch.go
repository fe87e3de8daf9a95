// Package prefetch asks the processor for memory that will soon be needed. A plain read would not
// do, because the processor stalls behind it, where a prefetch overlaps with the work that follows.
package prefetch

import "unsafe"

// Slice asks for all elements of a slice.
func Slice[T any](s []T) { bytes(Address(s, 0), len(s)*int(unsafe.Sizeof(s[0]))) }

// Address returns where an element is or would be.
func Address[T any](s []T, i int) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(s))) + uintptr(i)*unsafe.Sizeof(s[0])
}
