// Kernelgen translates arithmetic that is written once, in a plain subset of Go, into code for
// other hardware that gives the same bits. It is run by go generate:
//
//	kernelgen [--output NAME] [--hip NAME.hip] FILE...
//
// Package subset describes the language, package avx2 the files NAME.go, NAME_amd64.go and
// NAME_amd64.s, and package hip the device functions for GPUs.
package main

import (
	"errors"
	"os"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/internal/kernelgen/avx2"
	"github.com/driftline-dpl/driftline/internal/kernelgen/hip"
	"github.com/driftline-dpl/driftline/internal/kernelgen/subset"
)

type arguments struct {
	Output string   `help:"How the names of the generated Go and assembly files begin."`
	HIP    string   `name:"hip" help:"The file for the device functions."`
	Files  []string `arg:"" help:"Go files with the marked functions and all that they use."`
}

func main() {
	var a arguments
	parsed := kong.Parse(&a)
	files, err := a.generate()
	parsed.FatalIfErrorf(err)
	for name, content := range files {
		parsed.FatalIfErrorf(os.WriteFile(name, content, 0o644))
	}
}

// generate returns the content of each file by its name.
func (a *arguments) generate() (map[string][]byte, error) {
	if a.Output == "" && a.HIP == "" {
		return nil, errors.New("give --output, --hip or both")
	}
	program, err := subset.Load(a.Files...)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	if a.Output != "" {
		if len(program.Kernels) == 0 {
			return nil, errors.New("--output needs a function marked " + subset.KernelDirective)
		}
		vectorised, err := avx2.Generate(program)
		if err != nil {
			return nil, err
		}
		for suffix, content := range vectorised {
			files[a.Output+suffix] = content
		}
	}
	if a.HIP != "" {
		files[a.HIP], err = hip.Generate(program)
	}
	return files, err
}
