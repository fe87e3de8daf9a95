// Gpugen compiles the kernel program of the current folder into aot/, for its package to embed.
// It needs Debian's clang-19 and lld-19, and gives the same bytes wherever it runs.
//
//	//go:generate go run github.com/driftline-dpl/driftline/gpu/gpugen
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/internal/aot"
	"github.com/driftline-dpl/driftline/gpu/internal/usage"
)

func main() {
	log.SetFlags(0)
	verbose := flag.Bool("v", false, "print what each kernel uses")
	flag.Parse()
	if err := generate(&gpu.Program{Files: os.DirFS(".")}, *verbose); err != nil {
		log.Fatal("gpugen: ", err)
	}
}

func generate(program *gpu.Program, verbose bool) error {
	var compilers errgroup.Group
	compilers.SetLimit(runtime.GOMAXPROCS(0))
	var lock sync.Mutex
	bundles := map[string]aot.Bundle{}
	for _, target := range aot.Targets() {
		bundle := aot.Bundle{}
		bundles[target] = bundle
		variants, err := program.Variants(target)
		if err != nil {
			return err
		}
		for _, variant := range variants {
			source, err := program.Source(variant, nil)
			if err != nil {
				return err
			}
			compilers.Go(func() error {
				code, kernels, err := compile(source, target)
				lock.Lock()
				defer lock.Unlock()
				for _, kernel := range kernels {
					if verbose {
						fmt.Printf("%-7s %-12s %v\n", target, variant.Name, kernel)
					}
				}
				if err != nil {
					return fmt.Errorf("variant %s for %s: %w", variant.Name, target, err)
				}
				bundle[aot.Key(source)] = code
				return nil
			})
		}
	}
	if err := compilers.Wait(); err != nil {
		return err
	}
	return write(bundles)
}

func compile(source, target string) ([]byte, []usage.Kernel, error) {
	args := []string{"--cuda-device-only", "-nogpulib", "-nogpuinc", "-nostdinc", "-std=c++17", "-O3", "-ffp-contract=off", "-fuse-cuid=none",
		"-fno-ident", "-fno-strict-aliasing", "-Wall", "-Wno-unused", "--offload-arch=" + target, "-o", "-"}
	if target == aot.PTX {
		args = append(args, "-x", "cuda", "--cuda-path=/nonexistent", "--cuda-feature=+ptx63", "-S", "-")
	} else {
		// ROCm 5's loader refuses version 5.
		args = append(args, "-x", "hip", "--no-gpu-bundle-output", "-mcode-object-version=4", "-")
	}
	var code bytes.Buffer
	clang := exec.Command("clang-19", args...)
	clang.Stdin, clang.Stdout, clang.Stderr = strings.NewReader(source), &code, os.Stderr
	if err := clang.Run(); err != nil {
		return nil, nil, err
	}
	kernels, err := usage.Check(code.Bytes())
	return code.Bytes(), kernels, err
}

func write(bundles map[string]aot.Bundle) error {
	if err := os.MkdirAll("aot", 0o755); err != nil {
		return err
	}
	for target, bundle := range bundles {
		data, err := bundle.Encode()
		if err == nil {
			err = renameio.WriteFile(aot.File(target), data, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
