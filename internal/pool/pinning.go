package pool

import "unsafe"

// Writable returns a buffer through the writable mapping, if it lies in the pool. Drivers pin nothing else.
func (v *View) Writable(buffer []byte) ([]byte, bool) {
	for _, mapping := range [][]byte{v.writable, v.readOnly} {
		offset := uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) - uintptr(unsafe.Pointer(&mapping[0]))
		if offset < uintptr(len(mapping)) {
			return v.writable[offset:][:len(buffer)], true
		}
	}
	return nil, false
}

// Around returns a range with the rest of the huge pages that it touches: one that is pinned anywhere cannot be split.
func (v *View) Around(offset, size int64) []byte {
	const within = 2<<20 - 1
	return v.writable[offset&^within : min(int64(len(v.writable)), (offset+size+within)&^within)]
}
