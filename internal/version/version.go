// Package version says which code this program is.
package version

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

const (
	driftline = "github.com/driftline-dpl/driftline"
	devel     = "(devel)"
)

// Program returns the version of the main module. Two programs with the same one are built from the same code.
func Program() string { return program() }

var program = sync.OnceValue(func() string { return of(buildInfo(), buildID) })

func buildInfo() *debug.BuildInfo {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info
	}
	return new(debug.BuildInfo)
}

// of adds the build's ID to a version that stands for any code.
func of(info *debug.BuildInfo, buildID func() string) string {
	version := info.Main.Version
	switch {
	case version == "" || version == devel:
		return "devel+" + buildID()
	case strings.HasSuffix(version, "+dirty"):
		return version + "." + buildID()
	case slices.ContainsFunc(info.Deps, isFolder):
		return version + "+" + buildID()
	}
	return version
}

// isFolder reports whether a module's code came from a folder, by go.work or a replacement.
func isFolder(module *debug.Module) bool {
	if module.Replace != nil {
		module = module.Replace
	}
	return module.Version == "" || module.Version == devel
}

// buildID abridges the checksum of this program that the go command has left in it, as the last part of its build ID.
// A program that was linked without one is summed whole.
func buildID() string {
	const self = "/proc/self/exe"
	var identity []byte
	if program, err := elf.Open(self); err == nil {
		defer program.Close() //nolint:errcheck // only read
		if section := program.Section(".note.go.buildid"); section != nil {
			note, _ := section.Data()
			_, identity, _ = bytes.Cut(note[max(0, bytes.LastIndexByte(note, '/')):], []byte("/"))
		}
	}
	if len(identity) == 0 {
		identity, _ = os.ReadFile(self) // without it, no workflow can start either
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(identity))
}

// Full returns [Program] followed by the Driftline in a user's program, the compiler and the platform.
func Full() string {
	parts := []string{runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	for _, module := range buildInfo().Deps {
		if module.Path == driftline && isFolder(module) {
			parts = slices.Insert(parts, 0, "Driftline from a folder")
		} else if module.Path == driftline {
			parts = slices.Insert(parts, 0, "Driftline "+module.Version)
		}
	}
	return fmt.Sprintf("%s (%s)", Program(), strings.Join(parts, ", "))
}
