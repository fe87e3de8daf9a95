package native

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"unsafe"
)

// Runtime is libamdhip64 or libcuda.
type Runtime struct {
	Backend Backend
	// File is the real path of the library.
	File string

	Init          Func `hip:"hipInit" cuda:"cuInit"`
	Version       Func `hip:"hipRuntimeGetVersion" cuda:"cuDriverGetVersion"`
	ErrorName     Func `hip:"hipGetErrorName" cuda:"cuGetErrorName"`
	DeviceCount   Func `hip:"hipGetDeviceCount" cuda:"cuDeviceGetCount"`
	DeviceGet     Func `hip:"hipDeviceGet" cuda:"cuDeviceGet"`
	DeviceName    Func `hip:"hipDeviceGetName" cuda:"cuDeviceGetName"`
	DeviceBus     Func `hip:"hipDeviceGetPCIBusId" cuda:"cuDeviceGetPCIBusId"`
	DeviceMemory  Func `hip:"hipDeviceTotalMem" cuda:"cuDeviceTotalMem_v2"`
	Attribute     Func `hip:"hipDeviceGetAttribute" cuda:"cuDeviceGetAttribute"`
	Properties    Func `hip:"hipGetDevicePropertiesR0600 hipGetDeviceProperties"`
	RetainContext Func `cuda:"cuDevicePrimaryCtxRetain"`
	DropContext   Func `cuda:"cuDevicePrimaryCtxRelease_v2"`
	// Select takes HIP's index of a device, or CUDA's context. It holds for the calling thread.
	Select      Func `hip:"hipSetDevice" cuda:"cuCtxSetCurrent"`
	DeviceFlags Func `hip:"hipSetDeviceFlags"`
	DeviceSync  Func `hip:"hipDeviceSynchronize" cuda:"cuCtxSynchronize"`

	MemoryInfo Func `hip:"hipMemGetInfo" cuda:"cuMemGetInfo_v2"`
	Alloc      Func `hip:"hipMalloc" cuda:"cuMemAlloc_v2"`
	Free       Func `hip:"hipFree" cuda:"cuMemFree_v2"`
	AllocHost  Func `hip:"hipHostMalloc" cuda:"cuMemHostAlloc"`
	FreeHost   Func `hip:"hipHostFree" cuda:"cuMemFreeHost"`
	Register   Func `hip:"hipHostRegister" cuda:"cuMemHostRegister_v2"`
	Unregister Func `hip:"hipHostUnregister" cuda:"cuMemHostUnregister"`

	Upload      Func `hip:"hipMemcpyHtoDAsync" cuda:"cuMemcpyHtoDAsync_v2"`
	Download    Func `hip:"hipMemcpyDtoHAsync" cuda:"cuMemcpyDtoHAsync_v2"`
	DownloadNow Func `hip:"hipMemcpyDtoH" cuda:"cuMemcpyDtoH_v2"`
	Copy        Func `hip:"hipMemcpyDtoDAsync" cuda:"cuMemcpyDtoDAsync_v2"`
	Fill        Func `hip:"hipMemsetD8Async" cuda:"cuMemsetD8Async"`
	FillNow     Func `hip:"hipMemsetD8" cuda:"cuMemsetD8_v2"`

	StreamCreate  Func `hip:"hipStreamCreateWithFlags" cuda:"cuStreamCreate"`
	StreamDestroy Func `hip:"hipStreamDestroy" cuda:"cuStreamDestroy_v2"`
	StreamWait    Func `hip:"hipStreamWaitEvent" cuda:"cuStreamWaitEvent"`
	EventCreate   Func `hip:"hipEventCreateWithFlags" cuda:"cuEventCreate"`
	EventDestroy  Func `hip:"hipEventDestroy" cuda:"cuEventDestroy_v2"`
	EventRecord   Func `hip:"hipEventRecord" cuda:"cuEventRecord"`
	EventQuery    Func `hip:"hipEventQuery" cuda:"cuEventQuery"`
	EventSync     Func `hip:"hipEventSynchronize" cuda:"cuEventSynchronize"`
	EventElapsed  Func `hip:"hipEventElapsedTime" cuda:"cuEventElapsedTime"`

	ModuleLoad     Func `hip:"hipModuleLoadData" cuda:"cuModuleLoadData"`
	ModuleUnload   Func `hip:"hipModuleUnload" cuda:"cuModuleUnload"`
	ModuleFunction Func `hip:"hipModuleGetFunction" cuda:"cuModuleGetFunction"`
	ModuleGlobal   Func `hip:"hipModuleGetGlobal" cuda:"cuModuleGetGlobal_v2"`
	Launch         Func `hip:"hipModuleLaunchKernel" cuda:"cuLaunchKernel"`
}

// Results and flags that are the same for both vendors.
const (
	OutOfMemory = 2
	NoDevice    = 100
	NotReady    = 600

	StreamNonBlocking = 1
	EventBlockingSync = 1
	EventNoTiming     = 2
)

// What only one vendor has.
const (
	HIPInvalidDevice = 101 // what ROCm 5 says for "no device"

	HIPBlockingSync = 4

	HIPComputeUnits = 63
	HIPWaveSize     = 87

	HIPLaunchBuffer = 1
	HIPLaunchSize   = 2
	HIPLaunchEnd    = 3

	// The name of the architecture lies at these offsets of hipDeviceProp_t.
	HIPArchOffset5 = 396
	HIPArchOffset6 = 1160

	CUDAWaveSize     = 10
	CUDAComputeUnits = 16
	CUDAMajor        = 75
	CUDAMinor        = 76
)

var hipRuntimes = []string{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}

func rocmFolders() []string { return searchPath("ROCM_PATH", "/opt/rocm/lib") }

// OpenRuntime loads the back end's library: the given file, or else the installed one.
func OpenRuntime(backend Backend, path string) (*Runtime, error) {
	var lib library
	var err error
	switch {
	case path != "":
		lib, err = loadNamed(path)
	case backend == HIP:
		lib, err = load(hipRuntimes, rocmFolders()...)
	default:
		lib, err = load([]string{"libcuda.so.1"}, loaderPath)
	}
	if err != nil {
		return nil, err
	}
	r := &Runtime{Backend: backend}
	if err := lib.bind(r, backend); err != nil {
		return nil, err
	}
	r.File, err = r.Init.file()
	return r, err
}

// Error is a call that the vendor's library refused, or a fault that it reported there.
type Error struct {
	Call string
	Code int32
	// Name is the vendor's name of the code.
	Name string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %s (%d)", e.Call, cmp.Or(e.Name, "an unknown error"), e.Code)
}

// Do calls the function, and turns its result into an [*Error].
//
//go:uintptrescapes
func (r *Runtime) Do(f Func, args ...uintptr) error {
	code := f.Call(args...)
	if code == 0 {
		return nil
	}
	var name uintptr
	if r.Backend == HIP {
		name = call(r.ErrorName.address, uintptr(code))
	} else {
		r.ErrorName.Call(uintptr(code), uintptr(unsafe.Pointer(&name)))
	}
	return &Error{f.Name, code, textAt(name)}
}

// Driver returns the library's version, such as "HIP 6.3.42134" or "CUDA 13.0 (580.65.06)", and its first number.
func (r *Runtime) Driver() (text string, major int, err error) {
	var version int32
	err = r.Do(r.Version, uintptr(unsafe.Pointer(&version)))
	if r.Backend == HIP {
		major = int(version / 10_000_000)
		return fmt.Sprintf("HIP %d.%d.%d", major, version/100_000%100, version%100_000), major, err
	}
	_, release, _ := strings.Cut(filepath.Base(r.File), ".so.")
	return fmt.Sprintf("CUDA %d.%d (%s)", version/1000, version/10%100, release), int(version / 1000), err
}

// Arch returns a device's architecture without its features, such as "gfx906" or "sm_90".
func (r *Runtime) Arch(device uintptr) (string, error) {
	if r.Backend == CUDA {
		major, err := r.Number(device, CUDAMajor)
		if err != nil {
			return "", err
		}
		minor, err := r.Number(device, CUDAMinor)
		return fmt.Sprintf("sm_%d%d", major, minor), err
	}
	properties := make([]byte, 8192) // room for a later release's
	err := r.Do(r.Properties, uintptr(unsafe.Pointer(&properties[0])), device)
	offset := HIPArchOffset5
	if strings.HasSuffix(r.Properties.Name, "R0600") {
		offset = HIPArchOffset6
	}
	arch, _, _ := strings.Cut(Text(properties[offset:]), ":")
	return arch, err
}

// Number returns an attribute of a device.
func (r *Runtime) Number(device, attribute uintptr) (int, error) {
	var value int32
	err := r.Do(r.Attribute, uintptr(unsafe.Pointer(&value)), attribute, device)
	return int(value), err
}

// Make is [Runtime.Do] for a function whose first argument gets its result.
func (r *Runtime) Make(f Func, result *uintptr, args ...uintptr) error {
	var pinner runtime.Pinner
	pinner.Pin(result)
	defer pinner.Unpin()
	return r.Do(f, append([]uintptr{uintptr(unsafe.Pointer(result))}, args...)...)
}
