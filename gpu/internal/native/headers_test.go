package native_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/gpu/internal/native"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// shapes sums up what matters of a C function to a caller that passes only words: the size of each
// parameter, and of the number or pointer that it points to.
const shapes = `
#include <stddef.h>
#include <type_traits>
template <class T> constexpr unsigned long long digit() {
	using To = std::remove_cv_t<std::remove_pointer_t<T>>;
	static_assert(std::is_pointer_v<T> || std::is_integral_v<T> || std::is_enum_v<T>);
	if constexpr (std::is_pointer_v<T> && std::is_scalar_v<To> && !std::is_same_v<To, char>) return sizeof(To) == 4 ? 5 : 9;
	else return sizeof(T);
}
template <class R, class... A> constexpr unsigned long long shape(R (*)(A...)) {
	unsigned long long all = digit<R>();
	return ((all = all * 10 + digit<A>()), ..., all);
}
`

// evaluate has g++ work out constant expressions after some source.
func evaluate(t *testing.T, source string, expressions []string, flags ...string) map[string]int64 {
	t.Helper()
	source += shapes
	for i, expression := range expressions {
		source += fmt.Sprintf("extern const long long value%d = 1 + (%s);\n", i, expression)
	}
	compiler := exec.Command(refdata.Program(t, "g++"), append(flags, "-std=c++17", "-w", "-x", "c++", "-S", "-o", "-", "-")...)
	compiler.Stdin, compiler.Stderr = strings.NewReader(source), t.Output()
	assembly, err := compiler.Output()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]int64{}
	for _, match := range regexp.MustCompile(`value(\d+):\s+\.(?:quad|xword)\s+(\d+)`).FindAllStringSubmatch(string(assembly), -1) {
		i, _ := strconv.Atoi(match[1])
		value, _ := strconv.ParseInt(match[2], 10, 64)
		values[expressions[i]] = value - 1
	}
	if len(values) != len(expressions) {
		t.Fatalf("found %d of %d values", len(values), len(expressions))
	}
	return values
}

// functions returns an expression for the shape of each function that is bound, and that has one name.
func functions(backend native.Backend, tables ...any) (expressions []string) {
	for _, table := range tables {
		for field := range reflect.TypeOf(table).Fields() {
			if names := strings.Fields(field.Tag.Get(string(backend))); len(names) == 1 {
				expressions = append(expressions, "shape(&"+names[0]+")")
			}
		}
	}
	return expressions
}

// compare checks the constants, and that each function takes in the vendor's header what it takes in the
// stand-in. All other tests show that the stand-in takes what Go passes.
func compare(t *testing.T, header string, flags, shapes []string, constants map[string]int64) {
	t.Helper()
	want := evaluate(t, `#include "../../gputest/standin/standin.cc"`+"\n", shapes)
	maps.Copy(want, constants)
	for expression, got := range evaluate(t, header, slices.Collect(maps.Keys(want)), flags...) {
		if got != want[expression] {
			t.Errorf("%s is %d in the header, and %d here", expression, got, want[expression])
		}
	}
}

func TestHIPHeaders(t *testing.T) {
	t.Parallel()
	const header = `
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
`
	probe := exec.Command(refdata.Program(t, "g++"), "-x", "c++", "-M", "-")
	probe.Stdin = strings.NewReader(header)
	if probe.Run() != nil {
		refdata.Missing(t, "HIP's headers, as in libamdhip64-dev")
	}
	constants := map[string]int64{
		"hipErrorOutOfMemory": native.OutOfMemory, "hipErrorNoDevice": native.NoDevice, "hipErrorNotReady": native.NotReady,
		"hipErrorInvalidDevice": native.HIPInvalidDevice, "hipStreamNonBlocking": native.StreamNonBlocking,
		"hipEventBlockingSync": native.EventBlockingSync, "hipEventDisableTiming": native.EventNoTiming,
		"hipDeviceScheduleBlockingSync":         native.HIPBlockingSync,
		"hipDeviceAttributeMultiprocessorCount": native.HIPComputeUnits, "hipDeviceAttributeWarpSize": native.HIPWaveSize,
		"long(HIP_LAUNCH_PARAM_BUFFER_POINTER)": native.HIPLaunchBuffer, "long(HIP_LAUNCH_PARAM_BUFFER_SIZE)": native.HIPLaunchSize,
		"long(HIP_LAUNCH_PARAM_END)": native.HIPLaunchEnd, "shape(&hipGetDeviceProperties)": 484, "sizeof(hipDeviceProp_t) < 8192": 1,
		fmt.Sprintf("offsetof(hipDeviceProp_t, gcnArchName) == (HIP_VERSION_MAJOR < 6 ? %d : %d)", native.HIPArchOffset5, native.HIPArchOffset6): 1,
	}
	compare(t, header, nil, functions(native.HIP, native.Runtime{}, native.Compiler{}), constants)
}

// cudaToolkit returns the folder with lib and include that NVRTC came in.
func cudaToolkit(t *testing.T) string {
	t.Helper()
	library, err := filepath.EvalSymlinks(gputest.Compiler(t, native.CUDA))
	toolkit := filepath.Dir(filepath.Dir(library))
	if _, missing := os.Stat(filepath.Join(toolkit, "include", "cuda.h")); err != nil || missing != nil {
		refdata.Missing(t, "cuda.h and nvrtc.h in the toolkit of DRIFTLINE_NVRTC")
	}
	return toolkit
}

func TestCUDAHeaders(t *testing.T) {
	t.Parallel()
	constants := map[string]int64{
		"CUDA_ERROR_OUT_OF_MEMORY": native.OutOfMemory, "CUDA_ERROR_NO_DEVICE": native.NoDevice, "CUDA_ERROR_NOT_READY": native.NotReady,
		"CU_STREAM_NON_BLOCKING": native.StreamNonBlocking, "CU_EVENT_BLOCKING_SYNC": native.EventBlockingSync, "CU_EVENT_DISABLE_TIMING": native.EventNoTiming,
		"CU_DEVICE_ATTRIBUTE_WARP_SIZE": native.CUDAWaveSize, "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT": native.CUDAComputeUnits,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": native.CUDAMajor, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": native.CUDAMinor,
	}
	flags := []string{"-I", filepath.Join(cudaToolkit(t), "include")}
	compare(t, "#include <cuda.h>\n#include <nvrtc.h>\n", flags, functions(native.CUDA, native.Runtime{}, native.Compiler{}), constants)
}

func TestRealLibrariesHaveEveryFunction(t *testing.T) {
	t.Run("hip", func(t *testing.T) {
		runtime, err := native.OpenRuntime(native.HIP, "")
		if errors.Is(err, native.ErrNotInstalled) {
			refdata.Missing(t, "libamdhip64")
		} else if err != nil {
			t.Fatal(err)
		}
		// No machine has so many.
		var device int32
		if err := runtime.Do(runtime.DeviceGet, uintptr(unsafe.Pointer(&device)), 9999); err == nil || !strings.Contains(err.Error(), "hipDeviceGet: hipError") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("cuda", func(t *testing.T) {
		if _, err := native.OpenRuntime(native.CUDA, filepath.Join(cudaToolkit(t), "lib", "stubs", "libcuda.so")); err != nil {
			t.Error(err)
		}
	})
}

func TestWrongLibrary(t *testing.T) {
	text := filepath.Join(t.TempDir(), "libamdhip64.so.6")
	if err := os.WriteFile(text, []byte("not a library"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, cause := range map[string]string{text: "file too short", text + ".gone": "No such file"} {
		if _, err := native.OpenRuntime(native.HIP, path); err == nil || errors.Is(err, native.ErrNotInstalled) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestToolkitInTheVariableComesFirst(t *testing.T) {
	standIn, root := gputest.New(t, gputest.Config{}), t.TempDir()
	if err := os.Symlink(filepath.Dir(standIn.Library), filepath.Join(root, "lib")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("ROCM_PATH", root)
	if runtime, err := native.OpenRuntime(native.HIP, ""); err != nil || runtime.File != standIn.Library {
		t.Errorf("got %+v, %v", runtime, err)
	}
}
