package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/gpu/internal/native"
)

// ErrOutOfMemory means that the GPU, or the share in [Config.Memory], has no room.
var ErrOutOfMemory = errors.New("out of GPU memory")

// Ptr is an address on the GPU: the twin of a pointer in a kernel's arguments.
type Ptr uint64

// Buffer is a range of GPU memory.
type Buffer struct {
	Ptr  Ptr
	Size int
}

// Slice returns a part of the buffer. Like slicing in Go, it panics outside the bounds.
func (b Buffer) Slice(offset, size int) Buffer {
	if offset < 0 || size < 0 || offset > b.Size-size {
		panic(fmt.Sprintf("gpu: %d bytes at %d lie outside a buffer of %d", size, offset, b.Size))
	}
	return Buffer{b.Ptr + Ptr(offset), size}
}

// Alloc returns GPU memory of any content, aligned to 256 bytes.
func (d *Device) Alloc(size int) (Buffer, error) {
	if size <= 0 {
		return Buffer{}.Slice(0, size), nil
	}
	var address uintptr
	var err error
	fits := d.charge(size)
	if fits {
		address, err = d.create(d.rt.Alloc, d.rt.Free, uintptr(size))
	}
	if !fits || err != nil {
		d.charge(-size)
		if !fits || hasCode(err, native.OutOfMemory) {
			err = fmt.Errorf("%v: %w for %s", d.Info, ErrOutOfMemory, humanize.IBytes(uint64(size)))
		}
		return Buffer{}, err
	}
	d.lock.Lock()
	d.buffers[Ptr(address)] = size
	d.lock.Unlock()
	if d.trials.Load() > 0 {
		err = d.do(func() error {
			return cmp.Or(d.rt.Do(d.rt.FillNow, address, 0xA5, uintptr(size)), d.rt.Do(d.rt.DeviceSync))
		})
	}
	return Buffer{Ptr(address), size}, err
}

func (d *Device) charge(size int) (fits bool) {
	d.lock.Lock()
	defer d.lock.Unlock()
	d.allocated += int64(size)
	return d.config.Memory == 0 || d.allocated <= d.config.Memory
}

// Free waits for the GPU, and frees what Alloc returned. The zero Buffer may be freed too.
func (d *Device) Free(b Buffer) {
	d.lock.Lock()
	d.allocated -= int64(d.buffers[b.Ptr])
	delete(d.buffers, b.Ptr)
	d.lock.Unlock()
	d.release(uintptr(b.Ptr))
}

// Grow replaces a buffer that has fewer bytes than size. Its content is then lost.
func (d *Device) Grow(b *Buffer, size int) (err error) {
	if b.Size < size {
		d.Free(*b)
		*b, err = d.Alloc(size)
	}
	return err
}

// FreeMemory returns about how many bytes Alloc can still give. Other processes may take them first.
func (d *Device) FreeMemory() (int, error) {
	var free, total int64
	if err := d.do(func() error {
		return d.rt.Do(d.rt.MemoryInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	}); err != nil {
		return 0, err
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	if d.config.Memory > 0 {
		return int(min(free, d.config.Memory-d.allocated)), nil
	}
	return int(free), nil
}

// AllocHost returns n elements of pinned host memory, of any content. T must have no pointers.
func AllocHost[T any](d *Device, n int) ([]T, error) {
	size := uintptr(n) * unsafe.Sizeof(*new(T))
	if size == 0 {
		return nil, nil
	}
	page := uintptr(os.Getpagesize())
	size = (size + page - 1) &^ (page - 1) // whole pages, as every other pinned range
	address, err := d.create(d.rt.AllocHost, d.rt.FreeHost, size, 0)
	if err != nil {
		return nil, err
	}
	d.pins.own(address, size)
	return unsafe.Slice(*(**T)(unsafe.Pointer(&address)), n), nil
}

// FreeHost frees what AllocHost returned.
func FreeHost[T any](d *Device, memory []T) {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(memory)))
	d.pins.disown(address)
	d.release(address)
}

func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}
