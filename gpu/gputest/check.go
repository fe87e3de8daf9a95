package gputest

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/internal/aot"
	"github.com/driftline-dpl/driftline/gpu/internal/native"
	"github.com/driftline-dpl/driftline/gpu/internal/rtc"
	"github.com/driftline-dpl/driftline/gpu/internal/usage"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// mostBundleBytes keeps the repository small.
const mostBundleBytes = 1 << 20

// CheckProgram checks that the embedded code is that of today's source, spills no registers and fits the
// local memory, and that the vendors' compilers take every variant with the stage's constants. No code may
// have a fused or approximate float operation.
//
// Those compilers are the installed ones, or the files that DRIFTLINE_HIPRTC and DRIFTLINE_NVRTC name.
func CheckProgram(t *testing.T, stage gpu.Stage) {
	t.Helper()
	for _, target := range aot.Targets() {
		t.Run("embedded/"+target, func(t *testing.T) {
			for variant, code := range embedded(t, stage.Program, target) {
				_, err := usage.Check(code)
				if err = errors.Join(err, inexact(t, code)); err != nil {
					t.Errorf("variant %s: %v", variant, err)
				}
			}
			if data, _ := fs.ReadFile(stage.Program.Files, aot.File(target)); len(data) > mostBundleBytes {
				t.Errorf("%s has %d bytes: drop some variants", aot.File(target), len(data))
			}
		})
	}
	for _, arch := range []string{"gfx906", "gfx908", "sm_90"} {
		t.Run("rtc/"+arch, func(t *testing.T) {
			config := gpu.Config{Compiler: Compiler(t, gpu.BackendOf(arch)), Cache: lastingFolder()}
			target, _ := aot.TargetOf(arch)
			for name, ahead := range embedded(t, stage.Program, target) {
				wanted, _ := usage.Check(ahead)
				variant, err := stage.Program.Variant(arch, name)
				must(t, err)
				code, err := stage.Compile(t.Context(), arch, variant, config)
				must(t, err)
				if err := errors.Join(exportsKernels(code, wanted), inexact(t, code)); err != nil {
					t.Errorf("variant %s: %v", variant.Name, err)
				}
			}
		})
	}
}

// exportsKernels checks that code has what [gpu.Module.Kernel] looks up.
func exportsKernels(code []byte, kernels []usage.Kernel) error {
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return err
	}
	symbols, err := file.DynamicSymbols()
	if errors.Is(err, elf.ErrNoSymbols) { // a cubin
		symbols, err = file.Symbols()
	}
	for _, kernel := range kernels {
		for _, name := range []string{kernel.Name, kernel.Name + "_shape"} {
			if !slices.ContainsFunc(symbols, func(symbol elf.Symbol) bool { return symbol.Name == name }) {
				err = errors.Join(err, fmt.Errorf("the code lacks %s", name))
			}
		}
	}
	return err
}

// Compiler returns what to give as [gpu.Config.Compiler] for a vendor's real compiler, or skips the test.
func Compiler(tb testing.TB, backend gpu.Backend) string {
	tb.Helper()
	variable := map[gpu.Backend]string{gpu.HIP: "DRIFTLINE_HIPRTC", gpu.CUDA: "DRIFTLINE_NVRTC"}[backend]
	path := os.Getenv(variable)
	if _, err := rtc.Identify(tb.Context(), rtc.Job{Choice: native.Choice{Backend: backend, File: path}}); err != nil {
		if path != "" {
			tb.Fatalf("%s: %v", variable, err)
		}
		refdata.Missing(tb, fmt.Sprintf("the run-time compiler for %s, or %s set to its library: %v", backend, variable, err))
	}
	return path
}

// embedded returns a target's code by the name of its variant.
func embedded(tb testing.TB, program *gpu.Program, target string) map[string][]byte {
	tb.Helper()
	bundle, err := aot.Read(program.Files, target)
	must(tb, err)
	variants, err := program.Variants(target)
	must(tb, err)
	codes := map[string][]byte{}
	for _, variant := range variants {
		source, err := program.Source(variant, nil)
		must(tb, err)
		if codes[variant.Name] = bundle[aot.Key(source)]; codes[variant.Name] == nil {
			tb.Fatalf("%s is stale: run go generate", aot.File(target))
		}
	}
	return codes
}

// Learn lets the stand-in load the stage's embedded code for an architecture. It then runs the same source.
func (s *StandIn) Learn(tb testing.TB, stage gpu.Stage, arch string) {
	tb.Helper()
	target, _ := aot.TargetOf(arch)
	for name, code := range embedded(tb, stage.Program, target) {
		variant, err := stage.Program.Variant(target, name)
		must(tb, err)
		source, err := stage.Program.Source(variant, nil)
		must(tb, err)
		job := rtc.Job{Choice: native.Choice{Backend: gpu.HIP, File: s.Library}, Name: name, Arch: s.ownArch, Source: source}
		twin, err := rtc.Compile(tb.Context(), job, s.Cache)
		must(tb, err)
		hash := fnv.New64a()
		hash.Write(code)
		must(tb, os.WriteFile(filepath.Join(filepath.Dir(s.Library), fmt.Sprintf("%016x.so", hash.Sum64())), twin, 0o600))
	}
}
