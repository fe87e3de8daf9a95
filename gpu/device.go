package gpu

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/driftline-dpl/driftline/gpu/internal/native"
)

// Config says how a card is used. Its zero value is good.
type Config struct {
	// RTC compiles programs at run time, with their stage's constants.
	RTC bool
	// Compiler is the file of hipRTC or NVRTC, if not the installed one.
	Compiler string
	// Cache is the folder for compiled code, passed self-tests and tuning results.
	// By default it is driftline/gpu in the user's cache folder.
	Cache string
	// Memory is the most GPU memory to take, in bytes; by default all that is free.
	Memory int64
	// Timeout is how long one call may wait for the GPU; by default 4 minutes.
	Timeout time.Duration
}

// Error is a call that the vendor's library refused, or a fault of the GPU that it reported there.
// It has the Call, the vendor's Code and its Name.
type Error = native.Error

// Device is an open card.
type Device struct {
	Info   Info
	config Config
	rt     *native.Runtime
	// selector is what makes this the calling thread's device.
	selector uintptr
	stall    atomic.Pointer[StallError]
	pins     pins
	// turns is set while kernels are to run one at a time.
	turns atomic.Pointer[turns]
	// trials counts those under way. Their new memory is spoilt, as it may hold an earlier one's right result.
	trials atomic.Int32

	lock sync.Mutex
	// releases has, for each thing that is open, the call that frees it.
	releases  map[uintptr]native.Func
	buffers   map[Ptr]int
	allocated int64
	streams   map[*Stream]bool
	modules   map[*Module]bool
	// kernelTimes is nil unless kernels are being timed.
	kernelTimes KernelTimes
}

// Open opens a card that [List] returned.
func Open(card Info, config Config) (*Device, error) {
	config.Timeout = cmp.Or(config.Timeout, 4*time.Minute)
	d := &Device{
		Info: card, config: config, rt: card.runtime, selector: uintptr(card.Index),
		releases: map[uintptr]native.Func{}, buffers: map[Ptr]int{}, streams: map[*Stream]bool{}, modules: map[*Module]bool{},
	}
	if card.Backend == CUDA {
		var context uintptr
		if err := d.rt.Do(d.rt.RetainContext, uintptr(unsafe.Pointer(&context)), card.handle); err != nil {
			return nil, fmt.Errorf("%v: %w", card, err)
		}
		d.selector = context
		return d, nil
	}
	// ROCm spins while it waits, whatever an event's flags say.
	return d, d.do(func() error { return d.rt.Do(d.rt.DeviceFlags, native.HIPBlockingSync) })
}

// Sync waits for the work of all streams.
func (d *Device) Sync() error { return d.do(func() error { return d.rt.Do(d.rt.DeviceSync) }) }

// Close waits for the GPU, and frees all that was made on the device.
func (d *Device) Close() error {
	err := d.Sync()
	d.unpinAll()
	d.lock.Lock()
	handles := slices.Collect(maps.Keys(d.releases))
	d.lock.Unlock()
	for _, handle := range handles {
		d.release(handle)
	}
	if d.Info.Backend == CUDA && d.stall.Load() == nil {
		d.rt.DropContext.Call(d.Info.handle)
	}
	return err
}

// do makes calls of the vendor's library on a thread that has this device selected. Almost any call can
// block on a stalled GPU, so they run in a goroutine that can be left behind.
func (d *Device) do(calls func() error) error {
	if stall := d.stall.Load(); stall != nil {
		return stall
	}
	finished, err := d.within(d.config.Timeout, calls)
	if !finished {
		d.stall.CompareAndSwap(nil, &StallError{Card: d.Info, Timeout: d.config.Timeout, Kernels: d.stalledKernels()})
		return d.stall.Load()
	}
	if err != nil {
		return fmt.Errorf("%v: %w", d.Info, err)
	}
	return nil
}

func (d *Device) within(limit time.Duration, calls func() error) (finished bool, err error) {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := d.rt.Do(d.rt.Select, d.selector)
		if err == nil {
			err = calls()
		}
		result <- err
	}()
	select {
	case err := <-result:
		return true, err
	case <-time.After(limit):
		return false, nil
	}
}

// create calls a function whose first argument gets a new handle, which Close frees unless release does.
func (d *Device) create(maker, free native.Func, args ...uintptr) (uintptr, error) {
	handle := new(uintptr)
	if err := d.do(func() error { return d.rt.Make(maker, handle, args...) }); err != nil {
		return 0, err
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	d.releases[*handle] = free
	return *handle, nil
}

// release frees a handle once. That fails only on a GPU whose fault some other call reports.
func (d *Device) release(handle uintptr) {
	d.lock.Lock()
	free, open := d.releases[handle]
	delete(d.releases, handle)
	d.lock.Unlock()
	if open {
		_ = d.do(func() error { return d.rt.Do(free, handle) })
	}
}

// KernelTimes has the GPU's time in each kernel.
type KernelTimes map[string]time.Duration

// Sum counts kernels that ran side by side twice.
func (k KernelTimes) Sum() (sum time.Duration) {
	for _, took := range k {
		sum += took
	}
	return sum
}

// TimeKernels runs work, and returns the GPU's time in each kernel whose stream was synchronised.
func (d *Device) TimeKernels(work func() error) (KernelTimes, error) {
	times := KernelTimes{}
	d.lock.Lock()
	d.kernelTimes = times
	d.lock.Unlock()
	err := work()
	d.lock.Lock()
	d.kernelTimes = nil
	d.lock.Unlock()
	return times, err
}
