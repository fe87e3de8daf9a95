package topology

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// workflow is the content of one file.
type workflow struct {
	name    string
	devices []*draft
}

// draft is a device on its way into a plan, with the places that errors point to.
type draft struct {
	Device
	at, typeAt place
	// replaces names a device that this one takes the place of.
	replaces given
	// options and settings have what the user gave, by name.
	options, settings map[string]given
	inputs, outputs   map[string]givenDescriptor
}

// given is the value of an option or setting.
type given struct {
	texts []string
	at    place
	// listed says that the file has the texts as a list.
	listed bool
}

type givenDescriptor struct {
	descriptor port.Descriptor
	at         place
}

func newDraft(at place) *draft {
	return &draft{
		at: at, typeAt: at,
		options: map[string]given{}, settings: map[string]given{},
		inputs: map[string]givenDescriptor{}, outputs: map[string]givenDescriptor{},
	}
}

// loadWorkflow reads a built-in workflow or, if none has that name, a file.
func loadWorkflow(name string, builtIn map[string]string) (*workflow, error) {
	if text, ok := builtIn[name]; ok {
		return parseWorkflow(name, text)
	}
	text, err := readText(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a built-in workflow%s", name, suggest.Hint(filepath.Base(name), slices.Collect(maps.Keys(builtIn))))
	} else if err != nil {
		return nil, err
	}
	return parseWorkflow(name, text)
}

// readText reads a file up to just past the limit.
func readText(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, utf.BOMOverride(transform.Nop)), maxFileBytes+1))
	return string(text), err
}

// parseFile parses the text of a file of that kind: a workflow or a farm.
func parseFile(file, kind, text string) (*node, error) {
	if len(text) > maxFileBytes {
		return nil, place(file).errorf("a %s file is limited to %d MiB", kind, maxFileBytes>>20)
	}
	if strings.ContainsRune(text, 0) {
		return nil, place(file).errorf("this is binary data, not a %s; data files are given with --input", kind)
	}
	return parseYAML(file, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
}

func parseWorkflow(file, text string) (*workflow, error) {
	root, err := parseFile(file, "workflow", text)
	if err != nil {
		return nil, err
	}
	if root.kind != mapping {
		return nil, root.at.errorf("a workflow is a mapping with the keys name and devices, not %s", root.kind)
	}
	w := &workflow{name: strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))}
	for _, e := range root.entries {
		switch e.key {
		case "name":
			if w.name, err = e.text(); len(w.name) > maxKeyBytes || strings.ContainsFunc(w.name, unicode.IsControl) {
				err = e.at.errorf("a workflow's name is one line of at most %d bytes", maxKeyBytes)
			}
		case "devices":
			w.devices, err = parseDevices(e, filepath.Dir(file))
		default:
			err = e.at.errorf("unknown key %q%s", e.key, suggest.Hint(e.key, []string{"name", "devices"}))
		}
		if err != nil {
			return nil, err
		}
	}
	if len(w.devices) == 0 {
		return nil, root.at.errorf("the workflow has no devices")
	}
	return w, nil
}

func parseDevices(e entry, dir string) (devices []*draft, err error) {
	if err := e.expect(list); err != nil {
		return nil, err
	}
	if len(e.value.items) > maxDevices {
		return nil, e.at.errorf("there are more devices than the limit of %d", maxDevices)
	}
	for _, item := range e.value.items {
		device, err := parseDevice(item, dir)
		if err != nil {
			return nil, err
		}
		devices = append(devices, device)
	}
	return devices, nil
}

var (
	deviceKeys = []string{"name", "type", "executable", "replaces", "options", "inputs", "outputs"}
	deviceName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,63}$`)
)

func parseDevice(item *node, dir string) (*draft, error) {
	if item.kind != mapping {
		return nil, item.at.errorf("a device is a mapping such as {name: my-device}, not %s", item.kind)
	}
	d := newDraft(item.at)
	for _, e := range item.entries {
		if err := d.parseEntry(e, dir); err != nil {
			return nil, err
		}
	}
	if d.Name == "" {
		return nil, d.at.errorf("this device has no name")
	}
	if d.Type.Name == "" {
		d.Type.Name, d.typeAt = d.Name, d.at
	}
	return d, nil
}

func (d *draft) parseEntry(e entry, dir string) (err error) {
	switch e.key {
	case "name":
		d.at = e.at
		if d.Name, err = e.text(); err == nil && !deviceName.MatchString(d.Name) {
			err = e.at.errorf("%.80q is no name for a device: use up to 64 letters, digits, - and _, starting with a letter or digit", d.Name)
		}
	case "type":
		d.typeAt = e.at
		d.Type.Name, err = e.text()
	case "executable":
		if d.Executable, err = e.text(); err == nil && !filepath.IsAbs(d.Executable) {
			d.Executable, err = filepath.Abs(filepath.Join(dir, d.Executable))
		}
	case "replaces":
		var name string
		name, err = e.text()
		d.replaces = given{texts: []string{name}, at: e.at}
	case "options":
		err = fill(d.options, e, entry.given)
	case "inputs":
		err = fill(d.inputs, e, entry.descriptor)
	case "outputs":
		err = fill(d.outputs, e, entry.descriptor)
	default:
		if !slices.Contains(settingNames, e.key) {
			return e.at.errorf("unknown key %q (the device's own options go under options)%s", e.key, suggest.Hint(e.key, slices.Concat(deviceKeys, settingNames)))
		}
		if e.key == "env" && e.value.kind == mapping {
			d.settings[e.key], err = e.environment()
		} else {
			d.settings[e.key], err = e.given()
		}
	}
	return err
}

// fill parses each entry of a mapping.
func fill[T any](into map[string]T, parent entry, parse func(entry) (T, error)) (err error) {
	if err := parent.expect(mapping); err != nil {
		return err
	}
	for _, e := range parent.value.entries {
		if into[e.key], err = parse(e); err != nil {
			return err
		}
	}
	return nil
}

// expect checks the kind of the value. An empty one passes for an empty list or mapping.
func (e entry) expect(kind nodeKind) error {
	if e.value.kind != kind && (e.value.kind != nothing || kind == scalar) {
		return e.at.errorf("%s takes %s, not %s", e.key, kind, e.value.kind)
	}
	return nil
}

func (e entry) text() (string, error) {
	text := strings.TrimSpace(e.value.text)
	if e.value.kind == scalar && text == "" {
		return "", e.at.errorf("%s is empty", e.key)
	}
	return text, e.expect(scalar)
}

func (e entry) descriptor() (givenDescriptor, error) {
	if err := e.expect(scalar); err != nil {
		return givenDescriptor{}, err
	}
	descriptor, err := port.ParseDescriptor(e.value.text)
	if err != nil {
		return givenDescriptor{}, e.at.errorf("%s: %w", e.key, err)
	}
	return givenDescriptor{descriptor, e.at}, nil
}

func (e entry) given() (given, error) {
	if e.value.kind != list {
		return given{texts: []string{e.value.text}, at: e.at}, e.expect(scalar)
	}
	g := given{at: e.at, listed: true}
	for _, item := range e.value.items {
		if item.kind != scalar {
			return g, item.at.errorf("the list %s takes single values, not %s; put text that has { [ or : in quotes", e.key, item.kind)
		}
		g.texts = append(g.texts, item.text)
	}
	return g, nil
}

// environment reads env in the form of a mapping.
func (e entry) environment() (given, error) {
	g := given{at: e.at}
	for _, variable := range e.value.entries {
		if err := variable.expect(scalar); err != nil {
			return g, fmt.Errorf("%w; put text that has { [ or : in quotes", err)
		}
		g.texts = append(g.texts, variable.key+"="+variable.value.text)
	}
	return g, nil
}
