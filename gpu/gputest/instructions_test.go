package gputest

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestInexactCodeIsNoticed(t *testing.T) {
	const (
		source = `extern "C" __attribute__((global)) void kernel(float *x) { x[0] = x[1] * x[2] + x[3] / __builtin_sqrtf(x[4]); }`
		amd    = "-x hip --offload-arch=gfx906 --no-gpu-bundle-output -mcode-object-version=4 "
		ptx    = "-x cuda --offload-arch=sm_70 --cuda-path=/nonexistent --cuda-feature=+ptx63 -S "
	)
	for options, want := range map[string]string{
		amd:                        "",
		amd + "-ffp-contract=fast": "8 fused operations",
		amd + "-fno-hip-fp32-correctly-rounded-divide-sqrt": "inexact operations",
		amd + "-fgpu-flush-denormals-to-zero":               "inexact operations",
		ptx:                                                 "",
		ptx + "-ffp-contract=fast":                          "fma.rn.f32",
		ptx + "-ffast-math":                                 "approx",
		ptx + "-fgpu-flush-denormals-to-zero":               ".ftz",
	} {
		clang := exec.CommandContext(t.Context(), refdata.Program(t, "clang-19"),
			strings.Fields("--cuda-device-only -nogpulib -nogpuinc -O3 -ffp-contract=off "+options+" -o - -")...)
		clang.Stdin = strings.NewReader(source)
		code, err := clang.Output()
		must(t, err)
		if err := inexact(t, code); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}
