package dpltest

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/port"
)

// junk fills new output buffers.
const junk = 0xA5

// memory stands in for the pool. Each buffer is a mapping of its own, whose addresses stay
// reserved after its call, so that any later use faults.
type memory struct {
	limit int64
	// live has the mappings of the current call, and dead those of earlier ones.
	live, dead [][]byte
	outputs    map[int][][]byte
	stopping   chan struct{}
}

func (m *memory) allocate(size, capacity int64) ([]byte, error) {
	mapping, err := unix.Mmap(-1, 0, int(max(size, capacity, 1)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", max(size, capacity), err)
	}
	m.live = append(m.live, mapping)
	return mapping[:size], nil
}

// readOnly returns a copy of data that cannot be written to.
func (m *memory) readOnly(data port.Data) (port.Data, error) {
	data.Bytes = slices.Clone(data.Bytes)
	for i, content := range data.Bytes {
		buffer, err := m.allocate(int64(len(content)), 0)
		if err != nil {
			return data, err
		}
		copy(buffer, content)
		if err := unix.Mprotect(buffer[:cap(buffer)], unix.PROT_READ); err != nil {
			return data, err
		}
		data.Bytes[i] = slices.Clip(buffer)
	}
	return data, nil
}

// Resize moves a buffer whenever the pool is allowed to grow it elsewhere.
func (m *memory) Resize(_ context.Context, output int, sizes, capacities []int64) ([][]byte, error) {
	var total int64
	for _, size := range sizes {
		total += size
	}
	if total > m.limit {
		return nil, fmt.Errorf("it needs %d bytes, and the memory has %d", total, m.limit)
	}
	if m.outputs[output] == nil {
		m.outputs[output] = make([][]byte, len(sizes))
	}
	if capacities == nil {
		capacities = sizes
	}
	buffers := make([][]byte, len(sizes))
	for i, old := range m.outputs[output] {
		buffer := old[:min(int64(cap(old)), sizes[i])]
		if old == nil || int64(len(buffer)) < sizes[i] {
			var err error
			if buffer, err = m.allocate(sizes[i], capacities[i]); err != nil {
				return nil, err
			}
			copy(buffer, old)
			if err := poison(old[:cap(old)]); err != nil {
				return nil, err
			}
		}
		for j := len(old); j < len(buffer); j++ {
			buffer[j] = junk
		}
		m.outputs[output][i], buffers[i] = buffer, slices.Clip(buffer)
	}
	return buffers, nil
}

func (m *memory) Progress(string) {}

func (m *memory) Stopping() <-chan struct{} { return m.stopping }

func poison(mapping []byte) error {
	if len(mapping) == 0 {
		return nil
	}
	return errors.Join(unix.Mprotect(mapping, unix.PROT_NONE), unix.Madvise(mapping, unix.MADV_DONTNEED))
}

// endCall poisons all that the call could see.
func (m *memory) endCall() (err error) {
	for _, mapping := range m.live {
		err = errors.Join(err, poison(mapping))
	}
	m.dead, m.live = append(m.dead, m.live...), nil
	clear(m.outputs)
	return err
}

func (m *memory) release() (err error) {
	for _, mapping := range slices.Concat(m.dead, m.live) {
		err = errors.Join(err, unix.Munmap(mapping))
	}
	m.dead, m.live = nil, nil
	return err
}

// ErrBufferMisuse says that a device wrote to an input, or used a buffer that was no longer its own.
var ErrBufferMisuse = errors.New("the device wrote to an input, or used a column after its call or after Make had moved it")

// watch runs the device's code, and turns a fault on one of the buffers into an error.
func (m *memory) watch(code func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if fault, ok := cause.(interface{ Addr() uintptr }); ok && m.contains(fault.Addr()) {
			err = fmt.Errorf("%w\n%s", ErrBufferMisuse, debug.Stack())
		} else if cause != nil {
			panic(cause)
		}
	}()
	return code()
}

func (m *memory) contains(address uintptr) bool {
	return slices.ContainsFunc(slices.Concat(m.dead, m.live), func(mapping []byte) bool {
		return address-uintptr(unsafe.Pointer(&mapping[0])) < uintptr(len(mapping))
	})
}

// onHeap returns a copy of data that outlives the call.
func onHeap(data port.Data) port.Data {
	data.Bytes = slices.Clone(data.Bytes)
	for i, content := range data.Bytes {
		aligned := make([]uint64, len(content)/8+1)
		data.Bytes[i] = unsafe.Slice((*byte)(unsafe.Pointer(&aligned[0])), len(content))
		copy(data.Bytes[i], content)
	}
	return data
}
