package pool

import "golang.org/x/sys/unix"

// Window is a read-only look at some buffers, which outlives the pool.
type Window [][]byte

// Window maps the buffers at the given offsets.
func (p Pool) Window(offsets, sizes []int64) (Window, error) {
	window := make(Window, len(offsets))
	for i, offset := range offsets {
		if sizes[i] == 0 {
			continue
		}
		var err error
		if window[i], err = unix.Mmap(int(p.Fd()), offset, int(sizes[i]), unix.PROT_READ, unix.MAP_SHARED); err != nil {
			window.Close()
			return nil, err
		}
	}
	return window, nil
}

// Close unmaps them.
func (w Window) Close() {
	for _, buffer := range w {
		_ = unix.Munmap(buffer) // fails only for an empty one
	}
}
