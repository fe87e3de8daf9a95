package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// DevicesCommand is "devices".
type DevicesCommand struct {
	Names []string `arg:"" optional:"" name:"name" completes:"devices" help:"Devices or built-in workflows to show. By default all devices."`
}

// Run carries the command out.
func (c *DevicesCommand) Run(p *Program) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if len(c.Names) == 0 {
		for i := range p.Devices {
			showDevice(table, &p.Devices[i])
		}
		fmt.Fprintln(table, "Settings of any device, given like its options:")
		showOptions(table, topology.SettingOptions())
		fmt.Fprintf(table, "\nBuilt-in workflows: %s\n", strings.Join(slices.Sorted(maps.Keys(p.Workflows)), ", "))
	}
	for _, name := range c.Names {
		definition, err := port.Find(p.Devices, name)
		workflow, builtIn := p.Workflows[name]
		if err != nil && !builtIn {
			return WithStatus(StatusUsage, err)
		}
		if err == nil {
			showDevice(table, definition)
		}
		if builtIn {
			fmt.Fprintf(table, "# the built-in workflow %s\n%s\n", name, strings.TrimSpace(workflow))
		}
	}
	return table.Flush()
}

func showDevice(w io.Writer, definition *port.Definition) {
	fmt.Fprintf(w, "%s: %s\n", definition.Name, definition.Help)
	description := definition.Sketch()
	showPort := func(direction, name string, descriptor port.Descriptor, word string, schema *port.Schema) {
		columns := "any type"
		if schema != nil {
			columns = schema.String()
		}
		fmt.Fprintf(w, "  %s %s %s: %s\n", direction, name, strings.TrimSpace(cmp.Or(string(descriptor), "(named by the workflow)")+" "+word), columns)
	}
	for _, condition := range description.OnDemand {
		fmt.Fprintf(w, "  condition %s, if it is needed\n", condition.Path)
	}
	for _, input := range description.Inputs {
		if input.Condition != nil {
			showPort("condition", input.Name, port.Descriptor(input.Condition.Path), string(input.Need), input.Schema)
			continue
		}
		showPort("input", input.Name, input.Descriptor, string(input.Need), input.Schema)
	}
	// Outputs of one type, such as one for each detector, share a line.
	for outputs := description.Outputs; len(outputs) > 0; {
		first, alike := outputs[0], 1
		for ; alike < len(outputs) && outputs[alike].Cadence == first.Cadence && outputs[alike].Schema.String() == first.Schema.String(); alike++ {
			first.Name, first.Descriptor = outputs[0].Name+" to "+outputs[alike].Name, first.Descriptor+", "+outputs[alike].Descriptor
		}
		showPort("output", first.Name, first.Descriptor, string(first.Cadence), first.Schema)
		outputs = outputs[alike:]
	}
	showOptions(w, definition.Options)
	fmt.Fprintln(w)
}

func showOptions(w io.Writer, options []port.Option) {
	for _, option := range options {
		value := option.Default
		if value == "" {
			value = placeholder(&option)
		}
		var remarks []string
		for _, remark := range []struct {
			applies bool
			text    string
		}{
			{option.Required, "required"},
			{option.Repeated, "repeatable"},
			{len(option.Choices) > 0, "one of " + strings.Join(option.Choices, ", ")},
			{option.Flag != "", "flag --" + option.Flag},
			{option.Key != "", "key " + option.Key},
		} {
			if remark.applies {
				remarks = append(remarks, remark.text)
			}
		}
		if remarks != nil {
			option.Help += " (" + strings.Join(remarks, "; ") + ")"
		}
		fmt.Fprintf(w, "  %s=%s\t%s\n", option.Name, value, option.Help)
	}
}
