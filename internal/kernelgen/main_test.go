package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for dir, sources := range map[string][]string{
		"sample":                     {"sample.go"},
		"../../devices/tpc/compress": {"model.go", "filter.go"},
	} {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Chdir(dir)
			fresh := t.TempDir()
			if err := generate(filepath.Join(fresh, "lanes"), sources); err != nil {
				t.Fatal(err)
			}
			for _, name := range []string{"lanes.go", "lanes_amd64.go", "lanes_amd64.s"} {
				if !bytes.Equal(refdata.ReadFile(t, name), refdata.ReadFile(t, filepath.Join(fresh, name))) {
					t.Errorf("%s is stale; run go generate", name)
				}
			}
		})
	}
}

const frame = `package p
type shared struct { table [6]float32 }
type item struct { x, y float32; i int32 }
var global float32
func (it *item) bump() float32 { it.i++; return it.x }
func endless(x float32) float32 { return endless(x) }
//kernelgen:kernel
func kernel(s *shared, it *item, items []item) {
BODY
}`

func TestRefusesWhatItCannotTranslateExactly(t *testing.T) {
	for body, want := range map[string]string{
		"it.x = it.x*it.y + 1":                      "kernel.go:9:8: this product could be fused",
		"p := it.x * it.y; it.x = p + 1":            "could be fused",
		"it.x *= it.y":                              "could be fused",
		"it.x = float32(1 - -(it.x * it.y))":        "could be fused",
		"it.x = it.x/2 + 1":                         "could be fused",
		"it.x = min(it.x, it.y)":                    "min and max of two int32",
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
		"it.x = missing":                            "undefined: missing",
	} {
		dir := t.TempDir()
		source := filepath.Join(dir, "kernel.go")
		if err := os.WriteFile(source, []byte(strings.Replace(frame, "BODY", body, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := generate(filepath.Join(dir, "lanes"), []string{source}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", body, err, want)
		}
	}
}
