package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
	"unsafe"

	"github.com/driftline-dpl/driftline/gpu/internal/native"
)

// Stream is a queue of work that the GPU does in order, and beside that of other streams.
//
// Its methods only queue, and return no error: after the first, they do nothing until [Stream.Sync]
// has returned it. Host memory given to a stream belongs to the GPU until then, after an error too.
// A copy of memory that is not pinned may wait for the stream's earlier work.
type Stream struct {
	device *Device
	handle uintptr
	err    error
	// reached is what Sync waits for. Unlike a stream, an event can be waited for without spinning.
	reached *Event
	// held keeps host memory from the collector.
	held [][]byte
	// launches is written under the device's lock, for the watchdog.
	launches []launch
	spare    []*Event
}

// launch is a kernel that has not been waited for. begin is nil unless it is timed.
type launch struct {
	kernel     string
	begin, end *Event
}

// NewStream returns an empty stream.
func (d *Device) NewStream() (*Stream, error) {
	handle, err := d.create(d.rt.StreamCreate, d.rt.StreamDestroy, native.StreamNonBlocking)
	if err != nil {
		return nil, err
	}
	s := &Stream{device: d, handle: handle}
	if s.reached, err = d.NewEvent(); err != nil {
		return nil, err
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	d.streams[s] = true
	return s, nil
}

// Close waits for the stream's work, and frees it.
func (s *Stream) Close() {
	d := s.device
	d.lock.Lock()
	_, open := d.releases[s.handle]
	open = open && d.streams[s]
	d.lock.Unlock()
	if !open {
		return
	}
	_ = s.Sync()
	for _, event := range append(s.spare, s.reached) {
		event.Close()
	}
	d.release(s.handle)
	d.lock.Lock()
	defer d.lock.Unlock()
	delete(d.streams, s)
}

// Upload copies values to the start of a buffer. T must have no pointers.
func Upload[T any](s *Stream, to Buffer, values []T) {
	rt := s.device.rt
	s.transfer(bytesOf(values), to, func(offset, host, size uintptr) error {
		return rt.Do(rt.Upload, uintptr(to.Ptr)+offset, host, size, s.handle)
	})
}

// Download fills values from the start of a buffer.
func Download[T any](s *Stream, values []T, from Buffer) {
	rt := s.device.rt
	s.transfer(bytesOf(values), from, func(offset, host, size uintptr) error {
		return rt.Do(rt.Download, host, uintptr(from.Ptr)+offset, size, s.handle)
	})
}

func (s *Stream) transfer(memory []byte, buffer Buffer, queue func(offset, host, size uintptr) error) {
	if s.fits(len(memory), buffer) {
		s.held = append(s.held, memory)
		s.err = s.device.transfer(memory, queue)
	}
}

// fits says whether there is a copy to make.
func (s *Stream) fits(size int, buffer Buffer) bool {
	if s.err == nil && size > buffer.Size {
		s.err = fmt.Errorf("a copy of %d bytes does not fit a GPU buffer of %d", size, buffer.Size)
	}
	return s.err == nil && size > 0
}

// Copy copies a buffer to the start of another.
func (s *Stream) Copy(to, from Buffer) {
	if s.fits(from.Size, to) {
		s.queue(s.device.rt.Copy, uintptr(to.Ptr), uintptr(from.Ptr), uintptr(from.Size), s.handle)
	}
}

// Fill sets every byte of a buffer.
func (s *Stream) Fill(b Buffer, value byte) {
	if b.Size > 0 {
		s.queue(s.device.rt.Fill, uintptr(b.Ptr), uintptr(value), uintptr(b.Size), s.handle)
	}
}

// Record makes the event stand for the work queued so far.
func (s *Stream) Record(e *Event) {
	s.queue(s.device.rt.EventRecord, e.handle, s.handle)
	e.err = s.err
}

// Wait holds back later work until the event's work, as last recorded, is done.
func (s *Stream) Wait(e *Event) {
	s.err = cmp.Or(s.err, e.err)
	s.queue(s.device.rt.StreamWait, s.handle, e.handle, 0)
}

func (s *Stream) queue(f native.Func, args ...uintptr) {
	if s.err == nil {
		s.err = s.device.do(func() error { return s.device.rt.Do(f, args...) })
	}
}

// Launch runs a kernel on that many blocks, which may be none. arguments points to the twin of the
// kernel's struct, which is copied at once.
func (s *Stream) Launch(k *Kernel, blocks int, arguments any) {
	if s.err != nil || blocks == 0 {
		return
	}
	value := reflect.ValueOf(arguments)
	if value.Kind() != reflect.Pointer || value.Type().Elem().Size() != k.argumentBytes {
		s.err = fmt.Errorf("kernel %s takes a pointer to a struct of %d bytes, which %T is not", k.Name, k.argumentBytes, arguments)
		return
	}
	// AMD counts a grid's threads in 32 bits.
	if blocks < 0 || blocks > math.MaxUint32/k.Block {
		s.err = fmt.Errorf("kernel %s cannot run on %d blocks of %d threads", k.Name, blocks, k.Block)
		return
	}
	d := s.device
	if turns := d.turns.Load(); turns != nil {
		defer turns.take(s)()
	}
	l := launch{kernel: k.Name}
	d.lock.Lock()
	timed := d.kernelTimes != nil
	d.lock.Unlock()
	if timed {
		l.begin = s.mark()
	}
	if s.err == nil {
		s.err = d.do(func() error { return s.launch(k, blocks, value.UnsafePointer()) })
	}
	if l.end = s.mark(); s.err != nil {
		s.err = fmt.Errorf("kernel %s: %w", k.Name, s.err)
		return
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	s.launches = append(s.launches, l)
}

func (s *Stream) launch(k *Kernel, blocks int, arguments unsafe.Pointer) error {
	rt := s.device.rt
	if rt.Backend == CUDA {
		return rt.Do(rt.Launch, k.handle, uintptr(blocks), 1, 1, uintptr(k.Block), 1, 1, 0, s.handle, uintptr(unsafe.Pointer(&arguments)), 0)
	}
	// ROCm 5 takes arguments only in this form.
	extra := struct {
		bufferKey uintptr
		buffer    unsafe.Pointer
		sizeKey   uintptr
		size      *uintptr
		end       uintptr
	}{native.HIPLaunchBuffer, arguments, native.HIPLaunchSize, &k.argumentBytes, native.HIPLaunchEnd}
	return rt.Do(rt.Launch, k.handle, uintptr(blocks), 1, 1, uintptr(k.Block), 1, 1, 0, s.handle, 0, uintptr(unsafe.Pointer(&extra)))
}

// mark records an event that has a time.
func (s *Stream) mark() (e *Event) {
	if last := len(s.spare) - 1; last >= 0 {
		e, s.spare = s.spare[last], s.spare[:last]
	} else if s.err == nil {
		e, s.err = s.device.newEvent(0)
	}
	if s.err == nil {
		s.Record(e)
	}
	return e
}

// Sync waits for all that is queued, and returns the first error since the last Sync.
func (s *Stream) Sync() error {
	d, rt := s.device, s.device.rt
	err := d.do(func() error {
		if err := rt.Do(rt.EventRecord, s.reached.handle, s.handle); err != nil {
			return err
		}
		return rt.Do(rt.EventSync, s.reached.handle)
	})
	if stall, ok := errors.AsType[*StallError](err); ok {
		return stall
	}
	if err != nil && len(s.launches) > 0 {
		err = fmt.Errorf("%w, after kernel %s", err, strings.Join(kernelNames(s.launches), " or "))
	}
	for _, l := range s.launches {
		if s.spare = append(s.spare, l.end); l.begin != nil {
			s.spare = append(s.spare, l.begin)
			err = cmp.Or(err, d.addKernelTime(l))
		}
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	err = cmp.Or(s.err, err)
	s.err, s.held, s.launches = nil, nil, s.launches[:0]
	return err
}

func (d *Device) addKernelTime(l launch) error {
	var milliseconds float32
	err := d.do(func() error {
		return d.rt.Do(d.rt.EventElapsed, uintptr(unsafe.Pointer(&milliseconds)), l.begin.handle, l.end.handle)
	})
	d.lock.Lock()
	defer d.lock.Unlock()
	if err == nil && d.kernelTimes != nil {
		d.kernelTimes[l.kernel] += time.Duration(float64(milliseconds) * float64(time.Millisecond))
	}
	return err
}

// Event stands for the work that was queued on a stream when it was recorded; before that, for none.
type Event struct {
	device *Device
	handle uintptr
	// err is why that work was not all queued.
	err error
}

// NewEvent returns an event.
func (d *Device) NewEvent() (*Event, error) {
	return d.newEvent(native.EventBlockingSync | native.EventNoTiming)
}

func (d *Device) newEvent(flags uintptr) (*Event, error) {
	handle, err := d.create(d.rt.EventCreate, d.rt.EventDestroy, flags)
	return &Event{device: d, handle: handle}, err
}

// Sync waits for the event's work.
func (e *Event) Sync() error {
	rt := e.device.rt
	return cmp.Or(e.err, e.device.do(func() error { return rt.Do(rt.EventSync, e.handle) }))
}

// Close frees the event.
func (e *Event) Close() {
	e.device.release(e.handle)
	e.handle = 0
}
