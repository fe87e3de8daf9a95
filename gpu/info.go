package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/driftline-dpl/driftline/gpu/internal/native"
)

// Backend is a vendor's API.
type Backend = native.Backend

// The back ends.
const (
	HIP  = native.HIP
	CUDA = native.CUDA
)

// ErrNoGPU means that a back end's library is not installed, or sees no card.
var ErrNoGPU = errors.New("no GPU")

// Info describes a card.
type Info struct {
	Backend Backend
	// Index counts the cards that the back end shows to this process.
	Index int
	// Name is the model, Arch such as "gfx906" or "sm_90", and Bus the PCI address.
	Name, Arch, Bus string
	// Driver is the version of the back end's library.
	Driver             string
	Memory             int64
	Wave, ComputeUnits int

	runtime     *native.Runtime
	handle      uintptr
	driverMajor int
}

// String names the card in messages.
func (i Info) String() string {
	return fmt.Sprintf("%s GPU %d (%s, %s)", i.Backend, i.Index, i.Name, i.Arch)
}

// List returns a back end's cards, at least one. library is the file to load, or empty for the installed one.
func List(backend Backend, library string) ([]Info, error) {
	rt, err := native.OpenRuntime(backend, library)
	if errors.Is(err, native.ErrNotInstalled) {
		return nil, fmt.Errorf("%w: %w", ErrNoGPU, err)
	} else if err != nil {
		return nil, err
	}
	var count int32
	if err = rt.Do(rt.Init, 0); err == nil {
		err = rt.Do(rt.DeviceCount, uintptr(unsafe.Pointer(&count)))
	}
	if err != nil && !hasCode(err, native.NoDevice) && !hasCode(err, native.HIPInvalidDevice) {
		return nil, err
	}
	if count == 0 {
		return nil, fmt.Errorf("%w: %s sees no card", ErrNoGPU, rt.File)
	}
	cards := make([]Info, count)
	for index := range cards {
		if cards[index], err = describe(rt, index); err != nil {
			return nil, err
		}
	}
	return cards, nil
}

func describe(rt *native.Runtime, index int) (Info, error) {
	var handle int32
	if err := rt.Do(rt.DeviceGet, uintptr(unsafe.Pointer(&handle)), uintptr(index)); err != nil {
		return Info{}, err
	}
	info := Info{Backend: rt.Backend, Index: index, runtime: rt, handle: uintptr(handle)}
	wave, units := uintptr(native.HIPWaveSize), uintptr(native.HIPComputeUnits)
	if rt.Backend == CUDA {
		wave, units = native.CUDAWaveSize, native.CUDAComputeUnits
	}
	var errs [7]error
	name, bus := make([]byte, 256), make([]byte, 64)
	var memory int64
	errs[0] = rt.Do(rt.DeviceName, uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)-1), info.handle)
	errs[1] = rt.Do(rt.DeviceBus, uintptr(unsafe.Pointer(&bus[0])), uintptr(len(bus)-1), info.handle)
	errs[2] = rt.Do(rt.DeviceMemory, uintptr(unsafe.Pointer(&memory)), info.handle)
	info.Arch, errs[3] = rt.Arch(info.handle)
	info.Driver, info.driverMajor, errs[4] = rt.Driver()
	info.Wave, errs[5] = rt.Number(info.handle, wave)
	info.ComputeUnits, errs[6] = rt.Number(info.handle, units)
	// ROCm has no name for a card that its table of models lacks.
	info.Name, info.Bus, info.Memory = cmp.Or(native.Text(name), "unnamed"), strings.ToLower(native.Text(bus)), memory
	return info, errors.Join(errs[:]...)
}

func hasCode(err error, code int32) bool {
	refusal, ok := errors.AsType[*native.Error](err)
	return ok && refusal.Code == code
}

// BackendOf returns the back end of an architecture.
func BackendOf(arch string) Backend {
	if strings.HasPrefix(arch, "sm_") {
		return CUDA
	}
	return HIP
}
