package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Limits of a merged workflow.
const (
	maxDevices   = 10_000
	maxProcesses = 16_384
)

// builder collects the devices of a request. Until the plan is made, a [Feed] indexes its devices.
type builder struct {
	catalog   Catalog
	overrides *overrides
	// types has the catalog's answer for each executable.
	types   map[string][]port.Type
	devices []*draft
	byName  map[string]*draft
	// outputs has every output in the order of the files, and producers the same by descriptor.
	outputs   []Feed
	producers map[port.Descriptor]Feed
	processes int
}

// Build reads and merges the requested workflows, applies the command line to them, and wires
// their devices. Its error starts with the file and line, or the flag, that is at fault.
func Build(request Request, catalog Catalog) (*Plan, error) {
	b, name, err := collect(request, catalog)
	if err != nil {
		return nil, err
	}
	for i := range b.devices {
		if err := b.describe(i); err != nil {
			return nil, err
		}
	}
	plan := &Plan{Name: name, Conditions: request.Conditions}
	if plan.Uncalibrated, err = b.addFetchers(&plan.Conditions); err != nil {
		return nil, err
	}
	if err := b.addSavers(request.Save); err != nil {
		return nil, err
	}
	if err := b.overrides.checkDevices(b.byName, true); err != nil {
		return nil, err
	}
	if plan.Devices, err = b.wire(); err != nil {
		return nil, err
	}
	return plan, nil
}

// collect gathers the devices of a request, and returns the name of the whole.
func collect(request Request, catalog Catalog) (*builder, string, error) {
	if len(request.Workflows) == 0 {
		return nil, "", errors.New("name at least one workflow")
	}
	overrides, err := parseOverrides(request)
	if err != nil {
		return nil, "", err
	}
	b := &builder{
		catalog: catalog, overrides: overrides,
		types: map[string][]port.Type{}, byName: map[string]*draft{}, producers: map[port.Descriptor]Feed{},
	}
	name, err := b.merge(request.Workflows, request.Texts)
	if err != nil {
		return nil, "", err
	}
	if err := overrides.checkDevices(b.byName, false); err != nil {
		return nil, "", err
	}
	if err := overrides.checkTaken(b.devices); err != nil {
		return nil, "", err
	}
	return b, name, nil
}

// merge adds the devices of all workflows, and returns the name of the whole.
func (b *builder) merge(workflows []string, pinned map[string]string) (string, error) {
	texts := map[string]string{}
	maps.Copy(texts, b.catalog.BuiltIn())
	maps.Copy(texts, pinned)
	var names []string
	var drafts []*draft
	for i, name := range workflows {
		if slices.Contains(workflows[:i], name) {
			return "", fmt.Errorf("the workflow %s is given twice", name)
		}
		w, err := loadWorkflow(name, texts)
		if err != nil {
			return "", err
		}
		names, drafts = append(names, w.name), append(drafts, w.devices...)
	}
	return strings.Join(names, "+"), b.addUnreplaced(drafts)
}

// add takes a device in under its name, and looks up its type.
func (b *builder) add(d *draft) error {
	if first := b.byName[d.Name]; first != nil {
		return d.at.errorf("there is already a device %s, at %s; give one of them another name, and keep its type with the key type", d.Name, first.at)
	}
	if len(b.devices) == maxDevices {
		return d.at.errorf("there are more devices than the limit of %d", maxDevices)
	}
	b.devices, b.byName[d.Name] = append(b.devices, d), d

	types, known := b.types[d.Executable]
	if !known {
		var err error
		if types, err = b.catalog.Types(d.Executable); err != nil {
			return d.at.errorf("device %s: %w", d.Name, err)
		}
		b.types[d.Executable] = types
	}
	i := slices.IndexFunc(types, func(t port.Type) bool { return t.Name == d.Type.Name })
	if i < 0 {
		var names []string
		for _, t := range types {
			names = append(names, t.Name)
		}
		return d.typeAt.errorf("%s has no device of type %.80q%s", cmp.Or(d.Executable, "this program"), d.Type.Name, suggest.Hint(d.Type.Name, names))
	}
	d.Type = types[i]
	return d.checkOptionNames()
}

func (d *draft) checkOptionNames() error {
	names := optionNames(d.Type.Options)
	for _, name := range names {
		if slices.Contains(settingNames, name) {
			return d.typeAt.errorf("type %s declares an option %s, which is the name of a setting; its author must rename it", d.Type.Name, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.options)) {
		switch at := d.options[name].at; {
		case slices.Contains(settingNames, name):
			return at.errorf("device %s: %s is a setting; put it beside name, not under options", d.Name, name)
		case !slices.Contains(names, name):
			return at.errorf("device %s has no option %q%s", d.Name, name, suggest.Hint(name, names))
		}
	}
	return nil
}

// settle gives a device its final options and settings.
func (b *builder) settle(d *draft) error {
	if err := b.overrides.apply(d); err != nil {
		return err
	}
	if err := d.applySettings(); err != nil {
		return err
	}
	if b.processes += d.Replicas; b.processes > maxProcesses {
		return d.at.errorf("with device %s there are more processes than the limit of %d", d.Name, maxProcesses)
	}
	d.Options = valuesOf(d.options)
	return nil
}

// describe settles a device, and learns its ports.
func (b *builder) describe(index int) (err error) {
	d := b.devices[index]
	if err := b.settle(d); err != nil {
		return err
	}
	if d.Description, err = b.catalog.Describe(d.Executable, d.Type.Name, d.Options); err != nil {
		at := d.at
		if wrong, ok := errors.AsType[*port.OptionError](err); ok {
			at = cmp.Or(d.options[wrong.Option].at, at)
		}
		return at.errorf("device %s: %w", d.Name, err)
	}
	if err := d.applyDescriptors(); err != nil {
		return err
	}
	for i, output := range d.Outputs {
		feed := Feed{index, i}
		if first, taken := b.producers[output.Descriptor]; taken {
			return b.outputAt(feed).errorf("%s is made both by %s and by %s at %s; give one of them another descriptor under outputs",
				output.Descriptor, b.outputName(feed), b.outputName(first), b.outputAt(first))
		}
		b.outputs, b.producers[output.Descriptor] = append(b.outputs, feed), feed
	}
	return nil
}

// applyDescriptors puts the descriptors that the file gives in place of the declared ones.
func (d *draft) applyDescriptors() error {
	d.Inputs, d.Outputs = slices.Clone(d.Inputs), slices.Clone(d.Outputs)
	var inputs, outputs []string
	var missing error
	for i, input := range d.Inputs {
		if input.Condition != nil {
			continue
		}
		inputs = append(inputs, input.Name)
		switch g, ok := d.inputs[input.Name]; {
		case ok && g.descriptor.HasWildcard() && input.Schema != nil && !input.Descriptor.HasWildcard():
			return g.at.errorf("device %s: input %s takes a single output, so %s can have no wildcard", d.Name, input.Name, g.descriptor)
		case ok:
			d.Inputs[i].Descriptor = g.descriptor
		case input.Descriptor == "":
			missing = d.at.errorf("device %s needs a descriptor for its input: add inputs: {%s: ORIGIN/DESCRIPTION}", d.Name, input.Name)
		}
	}
	for i, output := range d.Outputs {
		outputs = append(outputs, output.Name)
		switch g, ok := d.outputs[output.Name]; {
		case ok && g.descriptor.HasWildcard():
			return g.at.errorf("device %s: output %s can have no wildcard", d.Name, output.Name)
		case ok:
			d.Outputs[i].Descriptor = g.descriptor
		case output.Descriptor == "":
			missing = d.at.errorf("device %s needs a descriptor for its output: add outputs: {%s: ORIGIN/DESCRIPTION}", d.Name, output.Name)
		}
	}
	return cmp.Or(d.checkPortNames("input", d.inputs, inputs), d.checkPortNames("output", d.outputs, outputs), missing)
}

func (d *draft) checkPortNames(side string, givens map[string]givenDescriptor, names []string) error {
	for _, name := range slices.Sorted(maps.Keys(givens)) {
		if !slices.Contains(names, name) {
			return givens[name].at.errorf("device %s has no %s %q%s", d.Name, side, name, suggest.Hint(name, names))
		}
	}
	return nil
}

func (b *builder) output(feed Feed) *port.Output { return &b.devices[feed.Device].Outputs[feed.Output] }

func (b *builder) outputName(feed Feed) string {
	return b.devices[feed.Device].Name + "." + b.output(feed).Name
}

func (b *builder) outputAt(feed Feed) place {
	d := b.devices[feed.Device]
	return cmp.Or(d.outputs[b.output(feed).Name].at, d.at)
}
