package topology

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// PlaceName returns the name under which the node in that place of a group meets the others.
func PlaceName(group string, index int) string { return group + "-" + strconv.Itoa(index) }

// Group returns the group of that name.
func (f *Farm) Group(name string) (*Group, error) {
	var names []string
	for i := range f.Groups {
		if f.Groups[i].Name == name {
			return &f.Groups[i], nil
		}
		names = append(names, f.Groups[i].Name)
	}
	return nil, fmt.Errorf("farm %s has no group %.80q%s", f.Name, name, suggest.Hint(name, names))
}

// workflows returns the group's workflows, with the absolute paths of files.
func (f *Farm) workflows(group *Group, catalog Catalog) []string {
	names := slices.Clone(group.Workflows)
	for i, name := range names {
		if _, builtIn := catalog.BuiltIn()[name]; !builtIn && !filepath.IsAbs(name) {
			names[i] = filepath.Join(f.Dir, name)
		}
	}
	return names
}

// Digest is equal on two machines if they read the same farm and the same workflow files.
func (f *Farm) Digest(catalog Catalog) (string, error) {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	err := encoder.Encode(f)
	for _, group := range f.Groups {
		for _, name := range f.workflows(&group, catalog) {
			if _, builtIn := catalog.BuiltIn()[name]; !builtIn && err == nil {
				var text string
				if text, err = readText(name); err == nil {
					err = encoder.Encode(text)
				}
			}
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil)), err
}

var placeholder = regexp.MustCompile(`\{(index|number|count|node|(?:count|nodes):[^{}]*)\}`)

func (f *Farm) checkPlaceholders() error {
	for _, group := range f.Groups {
		for _, flag := range slices.Concat(group.Flags, group.Async) {
			for _, match := range placeholder.FindAllStringSubmatch(flag.Value, -1) {
				if _, name, ofGroup := strings.Cut(match[1], ":"); ofGroup {
					if _, err := f.Group(strings.TrimSpace(name)); err != nil {
						return flag.at.errorf("%.80s: %w", match[0], err)
					}
				}
			}
		}
	}
	return nil
}

// Args spells flags for the node in that place of the group.
func (f *Farm) Args(flags []Flag, group *Group, index int) (args []string) {
	fill := func(match string) string {
		of := group
		word, name, ofGroup := strings.Cut(match[1:len(match)-1], ":")
		if ofGroup {
			of, _ = f.Group(strings.TrimSpace(name)) // checked when the file was read
		}
		switch word {
		case "index":
			return strconv.Itoa(index)
		case "number":
			return strconv.Itoa(index + 1)
		case "count":
			return strconv.Itoa(of.Count)
		case "node":
			return PlaceName(of.Name, index)
		}
		names := make([]string, of.Count)
		for i := range names {
			names[i] = PlaceName(of.Name, i)
		}
		return strings.Join(names, ",")
	}
	for _, flag := range flags {
		args = append(args, "--"+flag.Name+"="+placeholder.ReplaceAllStringFunc(flag.Value, fill))
	}
	return args
}

// GPUFlag is the workflow-wide flag that every device with a GPU path takes.
const GPUFlag = "gpu"

// Takes reports whether the device has an option that is bound to the workflow-wide flag.
func (d *Device) Takes(flag string) bool {
	return slices.ContainsFunc(d.Type.Options, func(option port.Option) bool { return option.Flag == flag })
}

// RunArgs returns the arguments of the command run for the node in that place of the group, but for its memory.
// The offered flags, as --NAME=VALUE, are passed on with the names of farm and place if a device takes them.
func (f *Farm) RunArgs(group *Group, index int, offered []string, catalog Catalog) ([]string, error) {
	devices, err := Outline(Request{Workflows: f.workflows(group, catalog)}, catalog)
	if err != nil {
		return nil, group.Errorf("%w", err)
	}
	var args []string
	for _, arg := range append([]string{"--farm=" + f.Name, "--node=" + PlaceName(group.Name, index)}, offered...) {
		name, _, _ := strings.Cut(arg[2:], "=")
		if slices.ContainsFunc(devices, func(d Device) bool { return d.Takes(name) }) {
			args = append(args, arg)
		}
	}
	onGPUs := slices.DeleteFunc(devices, func(d Device) bool { return group.GPUs == 0 || !d.Takes(GPUFlag) })
	if group.GPUs > 0 && len(onGPUs) == 0 {
		return nil, group.Errorf("it has GPUs, but no device of its workflow can use one")
	}
	for _, device := range onGPUs { // each replica takes the GPU of its own number
		args = append(args, fmt.Sprintf("--pipeline=%s:%d", device.Name, group.GPUs))
		for _, node := range group.NUMA {
			args = append(args, fmt.Sprintf("--set=%s.numa=%d", device.Name, node))
		}
	}
	return slices.Concat(args, f.Args(group.Flags, group, index), []string{"--"}, f.workflows(group, catalog)), nil
}

// Errorf returns an error that points to the group's place in its file.
func (g *Group) Errorf(format string, args ...any) error {
	return g.at.errorf("group %s: %w", g.Name, fmt.Errorf(format, args...))
}

// Outline returns a request's devices with their options and settings, but without ports. It finds the
// mistakes that do not depend on the machine, whose files a device may read when it declares its ports.
func Outline(request Request, catalog Catalog) (devices []Device, err error) {
	b, _, err := collect(request, catalog)
	if err != nil {
		return nil, err
	}
	for _, d := range b.devices {
		if err := b.settle(d); err != nil {
			return nil, err
		}
		devices = append(devices, d.Device)
	}
	return devices, nil
}

// CheckOrder refuses a group that is listed, and so stopped, before one that sends to it. It takes each
// group's [Outline]. Devices that meet other nodes take the flag --farm, and those that meet each other
// have the same option channel.
func (f *Farm) CheckOrder(outlines [][]Device, catalog Catalog) error {
	sent, awaited := map[string]bool{}, map[string]*Group{}
	for i, devices := range outlines {
		group := &f.Groups[i]
		sends, receives := map[string]string{}, map[string]bool{}
		for _, device := range slices.DeleteFunc(slices.Clone(devices), func(d Device) bool { return !d.Takes("farm") }) {
			description, err := catalog.Describe(device.Executable, device.Type.Name, device.Options)
			if err != nil {
				return group.Errorf("device %s: %w", device.Name, err)
			}
			if channel := strings.Join(device.Options["channel"], ""); len(description.Inputs) == 0 {
				receives[channel] = true
			} else {
				sends[channel] = device.Name
			}
		}
		for channel, device := range sends {
			if early := awaited[channel]; early != nil {
				return group.Errorf("its %s sends to group %s, which would stop first: list the groups in the order in which data flow", device, early.Name)
			}
		}
		for channel := range receives {
			// Unlike devices have unlike default channels, so there one earlier sender has to do.
			if awaited[channel] == nil && (channel != "" || !sent[channel]) {
				awaited[channel] = group
			}
		}
		for channel := range sends {
			sent[channel] = true
		}
	}
	return nil
}
