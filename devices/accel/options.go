// Package accel gives a device a GPU: the options, the choice of a card, the self-test, the pinning of
// the pool, and the way back to the CPU. It also has the command gpu.
package accel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/internal/bytesize"
)

// Options are embedded in a device. The commands have the same as flags.
type Options struct {
	GPU         string        `option:"gpu" effect:"none" flag:"gpu" default:"auto" enum:"auto,off,hip,cuda" help:"The GPUs to use. With auto, a missing or failing one means the CPU."`
	RTC         bool          `option:"rtc" effect:"none" flag:"rtc" default:"false" help:"Compile the GPU's kernels at run time, with the settings as constants."`
	GPUCache    string        `option:"gpu-cache" effect:"none" flag:"gpu-cache" placeholder:"DIR" help:"Lasting folder for compiled kernels, self-tests and tuning. By default ~/.cache/driftline/gpu."`
	GPUMemory   bytesize.Size `option:"gpu-memory" effect:"none" flag:"gpu-memory" placeholder:"SIZE" help:"The most GPU memory for each process. By default all that is free."`
	GPUTimeout  time.Duration `option:"gpu-timeout" effect:"none" flag:"gpu-timeout" default:"4m" help:"Stop when a GPU has not answered for this long. Keep it below --watchdog, which cannot name the kernel."`
	GPULibrary  string        `option:"gpu-library" effect:"none" flag:"gpu-library" placeholder:"FILE" help:"The libamdhip64 or libcuda to load, if not the installed one."`
	GPUCompiler string        `option:"gpu-compiler" effect:"none" flag:"gpu-compiler" placeholder:"FILE" help:"The libhiprtc or libnvrtc to load, if not the installed one."`
	GPUVariant  string        `option:"gpu-variant" effect:"none" placeholder:"NAME" help:"The variant of the kernels to use, if not the tuned or default one."`
}

const (
	auto = "auto"
	off  = "off"
)

func (o *Options) config() gpu.Config {
	return gpu.Config{RTC: o.RTC, Compiler: o.GPUCompiler, Cache: o.GPUCache, Memory: int64(o.GPUMemory), Timeout: o.GPUTimeout}
}

func (o *Options) check() error {
	if o.GPUTimeout < 0 {
		return fmt.Errorf("--gpu-timeout is %v; give a positive time", o.GPUTimeout)
	}
	return nil
}

// cards returns those of the first allowed back end that has any. The error is a [gpu.ErrNoGPU] only if
// nothing is wrong but that.
func (o *Options) cards() ([]gpu.Info, error) {
	switch o.GPU {
	case off:
		return nil, fmt.Errorf("%w: --gpu is off", gpu.ErrNoGPU)
	case string(gpu.HIP), string(gpu.CUDA):
		return gpu.List(gpu.Backend(o.GPU), o.GPULibrary)
	}
	var causes []string
	var fault error
	for _, backend := range []gpu.Backend{gpu.HIP, gpu.CUDA} {
		if backend == gpu.HIP && o.GPULibrary == "" && lacksAMDDriver() {
			causes = append(causes, "AMD's driver has no "+amdDriverFile)
			continue
		}
		cards, err := gpu.List(backend, o.GPULibrary)
		switch {
		case err == nil:
			return cards, nil
		case errors.Is(err, gpu.ErrNoGPU) && o.GPULibrary != "":
			return nil, err
		case errors.Is(err, gpu.ErrNoGPU):
			causes = append(causes, strings.TrimPrefix(err.Error(), gpu.ErrNoGPU.Error()+": "))
		case fault == nil:
			fault = err
		}
	}
	if fault != nil {
		return nil, fault
	}
	return nil, fmt.Errorf("%w: %s", gpu.ErrNoGPU, strings.Join(causes, "; "))
}

const amdDriverFile = "/dev/kfd"

// lacksAMDDriver spares a node without a card the loading of ROCm, which takes longer than the rest of a device's start.
func lacksAMDDriver() bool {
	_, err := os.Stat(amdDriverFile)
	return errors.Is(err, fs.ErrNotExist)
}
