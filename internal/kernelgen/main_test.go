package main

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

// The test finds each go:generate line of the module that runs kernelgen.
func TestGeneratedFilesAreCurrent(t *testing.T) {
	directive := regexp.MustCompile(`(?m)^//go:generate go run (?:\.\.|\S*/kernelgen) (.*)`)
	found := 0
	err := filepath.WalkDir(refdata.Checkout(), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		for _, line := range directive.FindAllSubmatch(refdata.ReadFile(t, path), -1) {
			found++
			t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
				t.Chdir(filepath.Dir(path))
				checkCurrent(t, strings.Fields(string(line[1])))
			})
		}
		return nil
	})
	if err != nil || found < 2 {
		t.Fatalf("found %d directives, and the error %v", found, err)
	}
}

func checkCurrent(t *testing.T, commandLine []string) {
	var a arguments
	if _, err := kong.Must(&a).Parse(commandLine); err != nil {
		t.Fatal(err)
	}
	files, err := a.generate()
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if !bytes.Equal(refdata.ReadFile(t, name), content) {
			t.Errorf("%s is stale; run go generate", name)
		}
	}
}

const frame = `package p
type shared struct { table [6]float32 }
type item struct { x, y float32; i int32 }
var global float32
func (it *item) bump() float32 { it.i++; return it.x }
func endless(x float32) float32 { return endless(x) }
func set(x *float32) { *x = 1 }
type twin item
func same[T any](x T) T { return x }
`

// checkRefusal translates a function for one back end, and expects an error.
func checkRefusal(t *testing.T, backEnd arguments, function, want string) {
	t.Helper()
	backEnd.Files = []string{filepath.Join(t.TempDir(), "kernel.go")}
	if err := os.WriteFile(backEnd.Files[0], []byte(frame+function), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := backEnd.generate(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s\ngot %v, want an error with %q", function, err, want)
	}
}

func TestRefusesWhatItCannotTranslateExactly(t *testing.T) {
	for body, want := range map[string]string{
		"it.x = it.x*it.y + 1":                      "kernel.go:12:8: this product could be fused",
		"p := it.x * it.y; it.x = p + 1":            "could be fused",
		"it.x *= it.y":                              "could be fused",
		"it.x = float32(1 - -(it.x * it.y))":        "could be fused",
		"it.x = it.x/2 + 1":                         "could be fused",
		"it.x = min(it.x, it.y)":                    "min and max of two integers",
		"it.x = float32(float64(it.x) + 1)":         "float64 is not in the subset",
		"n := 1; it.i = int32(n)":                   "int is not in the subset",
		"it.i = it.i / 3":                           "/ on int32",
		"it.i = it.i << it.i":                       "shift must be by a constant",
		"it.i = it.i >> 32":                         "shift must be by a constant",
		"it.x = s.table[it.i]":                      "constant mask below 6",
		"it.x = s.table[it.i&7]":                    "constant mask below 6",
		"s.table[0] = 1":                            "shared data cannot be written",
		"t := s.table; it.x = t[0]":                 "holds an array",
		"it.x = global":                             "global is not a local variable",
		"it.x = it.y + it.bump()":                   "item.bump writes through a pointer",
		"it.x = endless(1)":                         "endless is recursive",
		"if it.i > 0 { return }":                    "return only at its end",
		"for it.i > 0 { it.i-- }":                   "the only loop",
		"for n := range items { items[n+1].i = 0 }": "items is not a local variable",
		"for _, v := range items { it.i = v.i }":    "for i := range slice",
		"p := &it.x; p = &it.y; *p = 1":             "*float32 is not in the subset",
		"var p *item; p.x = 1":                      "must be bound",
		"switch it.i { case 1: it.x = 0 }":          "statement is not in the subset",
		"set(&s.table[1])":                          "shared data cannot be written",
		"u := uint32(it.i); it.i = int32(u)":        "only in that of device functions",
		"it.x = same(it.y)":                         "same is generic",
		"it.x = twin(*it).y":                        "not in the subset",
		"v := twin(*it); it.x = v.y":                "struct cannot be converted",
		"it.x = missing":                            "undefined: missing",
	} {
		kernel := "//kernelgen:kernel\nfunc kernel(s *shared, it *item, items []item) {\n" + body + "\n}"
		checkRefusal(t, arguments{Output: "lanes"}, kernel, want)
		checkRefusal(t, arguments{HIP: "lanes.hip"}, kernel, want)
	}
}

func TestRefusesDeviceFunctionsThatItCannotTranslateExactly(t *testing.T) {
	for body, want := range map[string]string{
		"if u > 0 { return it.x * it.y }":   "could be fused",
		"u /= u":                            "positive constant",
		"it.i %= -1":                        "positive constant",
		"u <<= u":                           "shift must be by a constant",
		"u = uint32(uint64(u) * 3 >> 32)":   "uint64 is not in the subset",
		"it.x = max(it.x, 0)":               "min and max of two integers",
		"s.table[u&3] = 0":                  "shared data cannot be written",
		"if u > 0 { return it.bump() + 1 }": "writes through a pointer",
	} {
		device := "//kernelgen:device\nfunc device(s *shared, it *item, u uint32) float32 {\n" + body + "\nreturn 0\n}"
		checkRefusal(t, arguments{HIP: "lanes.hip"}, device, want)
	}
}
