package usage

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/gpu/internal/aot"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func sampleCode(tb testing.TB, target string) (codes [][]byte) {
	tb.Helper()
	bundle, err := aot.Read(os.DirFS("../../../internal/gpusample"), target)
	if err != nil {
		tb.Fatal(err)
	}
	for _, code := range bundle {
		codes = append(codes, code)
	}
	return codes
}

func TestCodeObject(t *testing.T) {
	kernels, err := Check(sampleCode(t, "gfx906")[0])
	if err != nil || len(kernels) != 3 || kernels[1].Name != "offsets" || kernels[1].LocalBytes != 8 || kernels[1].VectorRegisters == 0 {
		t.Errorf("got %v, %v", kernels, err)
	}
}

func compile(t *testing.T, source string, args ...string) []byte {
	t.Helper()
	clang := exec.Command(refdata.Program(t, "clang-19"), append(args, "--cuda-device-only", "-nogpulib", "-nogpuinc", "-O2", "-o", "-", "-")...)
	clang.Stdin, clang.Stderr = strings.NewReader(source), t.Output()
	code, err := clang.Output()
	if err != nil {
		t.Fatal(err)
	}
	return code
}

func TestSpillsAreRefused(t *testing.T) {
	_, err := Check(compile(t, `extern "C" __attribute__((global, amdgpu_flat_work_group_size(1024, 1024))) void greedy(volatile float *at) {
		float all[100];
		_Pragma("unroll") for (int i = 0; i < 100; i++) all[i] = *at;
		_Pragma("unroll") for (int i = 0; i < 100; i++) *at = all[i];
	}`, "-x", "hip", "--offload-arch=gfx906", "--no-gpu-bundle-output", "-mcode-object-version=4"))
	if err == nil || !strings.Contains(err.Error(), "kernel greedy spills") {
		t.Errorf("got %v", err)
	}
}

func TestTooMuchLocalMemoryIsRefused(t *testing.T) {
	kernels, err := Check(compile(t, `__attribute__((shared)) volatile int both[10000];
	extern "C" __attribute__((global)) void modest(int i) { both[i] = 1; }
	extern "C" __attribute__((global)) void greedy(int i) { __attribute__((shared)) volatile short own[5000]; own[i] = both[i]; }`,
		"-x", "cuda", "--offload-arch=sm_70", "--cuda-path=/nonexistent", "-S"))
	if err == nil || err.Error() != "kernel greedy has 50000 bytes of local memory, and may have 49152" || kernels[0].LocalBytes != 40000 {
		t.Errorf("got %v, %v", kernels, err)
	}
}

func TestAHugeListOfKernelsIsRefusedBeforeItIsAllocated(t *testing.T) {
	code := bytes.Clone(sampleCode(t, "gfx906")[0])
	const key = "amdhsa.kernels"
	copy(code[bytes.Index(code, []byte(key))+len(key):], "\xdd\xff\xff\xff\xff")
	if _, err := Check(code); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(sampleCode(f, "gfx906")[0])
	f.Add([]byte(".entry k(\n.shared .align 4 .b8 s[8];\nst s;\n}\n"))
	f.Fuzz(func(t *testing.T, code []byte) {
		if kernels, err := Check(code); err == nil && len(kernels) == 0 {
			t.Error("code without kernels passes")
		}
	})
}
