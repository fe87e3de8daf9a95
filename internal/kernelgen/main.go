// Kernelgen translates arithmetic that is written once, in a plain subset of Go, into code for
// other hardware that gives the same bits. It is run by go generate:
//
//	kernelgen --output NAME FILE...
//
// Package subset describes the language, and package avx2 the files NAME.go, NAME_amd64.go and
// NAME_amd64.s.
package main

import (
	"os"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/internal/kernelgen/avx2"
	"github.com/driftline-dpl/driftline/internal/kernelgen/subset"
)

func main() {
	var arguments struct {
		Output string   `required:"" help:"How the names of the generated files begin."`
		Files  []string `arg:"" help:"Go files with the kernels and all that they use."`
	}
	kong.Parse(&arguments).FatalIfErrorf(generate(arguments.Output, arguments.Files))
}

func generate(output string, sources []string) error {
	program, err := subset.Load(sources...)
	if err != nil {
		return err
	}
	files, err := avx2.Generate(program)
	if err != nil {
		return err
	}
	for suffix, content := range files {
		if err := os.WriteFile(output+suffix, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
