package gpu

import (
	"bytes"
	_ "embed" // for the prelude
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/driftline-dpl/driftline/gpu/internal/aot"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

//go:embed prelude.hip
var prelude string

// Program is the kernels of one package.
type Program struct {
	// Files has kernels.json, the sources that it names, and in aot/ what gpugen made of them.
	Files fs.FS

	once     sync.Once
	manifest manifest
	sources  string
	err      error
}

// manifest is the content of kernels.json.
type manifest struct {
	Name     string    `json:"name"`
	Sources  []string  `json:"sources"`
	Variants []Variant `json:"variants"`
}

// Variant is one way to compile a program. All give the same bits, and tuning picks the fastest.
type Variant struct {
	Name string `json:"name"`
	// Values are macros of the source.
	Values map[string]int `json:"values"`
	// Not has the beginnings of the architectures that must not use it: "sm" is all of NVIDIA's.
	Not []string `json:"not"`
}

// Constants are settings of a run, each a bool, int32, uint32 or float32. The source reads one with SETTING.
type Constants map[string]any

func (p *Program) read() error {
	p.once.Do(func() {
		text, err := fs.ReadFile(p.Files, "kernels.json")
		if err == nil {
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.DisallowUnknownFields()
			err = decoder.Decode(&p.manifest)
		}
		for _, name := range p.manifest.Sources {
			if err == nil {
				text, err = fs.ReadFile(p.Files, name)
				p.sources += fmt.Sprintf("#line 1 %q\n%s\n", name, text)
			}
		}
		if len(p.manifest.Variants) == 0 {
			p.manifest.Variants = []Variant{{Name: "default"}}
		}
		if err != nil {
			p.err = fmt.Errorf("kernels.json: %w", err)
		}
	})
	return p.err
}

// Name returns the program's name.
func (p *Program) Name() string {
	_ = p.read() // every other method reports it
	return p.manifest.Name
}

// Variants returns the variants that an architecture may use, at least one, with the default first.
func (p *Program) Variants(arch string) ([]Variant, error) {
	if err := p.read(); err != nil {
		return nil, err
	}
	allowed := slices.DeleteFunc(slices.Clone(p.manifest.Variants), func(v Variant) bool {
		return slices.ContainsFunc(v.Not, func(prefix string) bool { return strings.HasPrefix(arch, prefix) })
	})
	if len(allowed) == 0 {
		return nil, fmt.Errorf("%s has no variant for %s", p.Name(), arch)
	}
	return allowed, nil
}

// Variant returns the named one of [Program.Variants], or for "" the default.
func (p *Program) Variant(arch, name string) (Variant, error) {
	allowed, err := p.Variants(arch)
	if err != nil {
		return Variant{}, err
	}
	var names []string
	for _, variant := range allowed {
		if name == "" || name == variant.Name {
			return variant, nil
		}
		names = append(names, variant.Name)
	}
	return Variant{}, fmt.Errorf("%s has no variant %q for %s%s", p.Name(), name, arch, suggest.Hint(name, names))
}

// Embeds says whether the program has code for the variant that runs on an architecture.
func (p *Program) Embeds(arch string, variant Variant) bool { return p.embedded(arch, variant) != nil }

func (p *Program) embedded(arch string, variant Variant) []byte {
	target, found := aot.TargetOf(arch)
	source, err := p.Source(variant, nil)
	if !found || err != nil {
		return nil
	}
	bundle, _ := aot.Read(p.Files, target) // a program may come without any
	return bundle[aot.Key(source)]
}

// Source returns all that a compiler is given. With nil constants, the code reads its settings from
// its arguments.
func (p *Program) Source(variant Variant, constants Constants) (string, error) {
	if err := p.read(); err != nil {
		return "", err
	}
	var source strings.Builder
	for _, name := range slices.Sorted(maps.Keys(variant.Values)) {
		fmt.Fprintf(&source, "#define %s %d\n", name, variant.Values[name])
	}
	if constants != nil {
		source.WriteString("#define SPECIALISED\n")
	}
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		var literal string
		switch value := constants[name].(type) {
		case bool:
			literal = fmt.Sprint(value)
		case int32:
			literal = fmt.Sprintf("i32(%d)", value)
		case uint32:
			literal = fmt.Sprintf("%du", value)
		case float32:
			if literal = fmt.Sprintf("%xf", value); math.IsInf(float64(value), 0) || math.IsNaN(float64(value)) {
				literal = fmt.Sprintf("bits_float(%#xu)", math.Float32bits(value))
			}
		default:
			return "", fmt.Errorf("%s: the constant %s cannot be of type %T", p.Name(), name, value)
		}
		fmt.Fprintf(&source, "#define SETTING_%s %s\n", name, literal)
	}
	fmt.Fprintf(&source, "#line 1 \"prelude.hip\"\n%s%s", prelude, p.sources)
	return source.String(), nil
}
