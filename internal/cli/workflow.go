package cli

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// WorkflowFlags say which devices there are, and with what options.
type WorkflowFlags struct {
	Workflows []string `arg:"" name:"workflow" completes:"workflows" help:"A built-in workflow or a YAML file. Several are merged."`

	Bound kong.Plugins `embed:""`

	Set             []string `sep:"none" placeholder:"DEVICE.OPTION=VALUE" help:"Set an option or setting of one device."`
	ConfigKeyValues []string `name:"configKeyValues" sep:"none" placeholder:"KEY=VALUE;..." help:"Set options by O2's keys."`
	Pipeline        []string `sep:"none" placeholder:"DEVICE:N" help:"Run N replicas of a device."`
	Save            []string `sep:"none" placeholder:"DESCRIPTOR" help:"Also write this output to Arrow files."`
	Threads         uint16   `placeholder:"N" help:"Threads per device. By default the cores, divided among its replicas."`
	Severity        string   `placeholder:"LEVEL" completes:"debug,info,warn,error" help:"Least severe message that devices log: debug, info, warn or error."`

	Conditions conditionFlags `embed:"" group:"Conditions"`
}

// Offer adds the workflow-wide flags that the devices' options are bound to, but for those that the command has taken.
// It comes before parsing.
func (f *WorkflowFlags) Offer(definitions []port.Definition, taken ...string) {
	var fields []reflect.StructField
	seen := map[string]bool{}
	for flag := range new(conditionFlags).shared() {
		seen[flag] = true
	}
	for _, definition := range definitions {
		for _, option := range definition.Options {
			if option.Flag == "" || seen[option.Flag] || slices.Contains(taken, option.Flag) {
				continue
			}
			seen[option.Flag] = true
			field := reflect.StructField{Name: "Flag" + strconv.Itoa(len(fields)), Type: reflect.TypeFor[[]string]()}
			tag := fmt.Sprintf(`name:%q help:%q sep:"none"`, option.Flag, strings.ReplaceAll(option.Help, "$", "$$"))
			if option.Type == "bool" {
				field.Type = reflect.TypeFor[*bool]()
			} else {
				tag += fmt.Sprintf(" placeholder:%q completes:%q", placeholder(&option), strings.Join(option.Choices, ","))
			}
			field.Tag = reflect.StructTag(tag)
			fields = append(fields, field)
		}
	}
	f.Bound = kong.Plugins{reflect.New(reflect.StructOf(fields)).Interface()}
}

func placeholder(option *port.Option) string {
	switch {
	case len(option.Choices) > 0:
		return strings.Join(option.Choices, "|")
	case option.Type == "int":
		return "N"
	case option.Type == "string":
		return "TEXT"
	}
	return strings.ToUpper(option.Type)
}

// Plan builds and checks the workflow.
func (f *WorkflowFlags) Plan(catalog *Catalog) (_ *topology.Plan, err error) {
	request := f.Request()
	if request.Conditions, err = f.Conditions.sources(); err != nil {
		return nil, err
	}
	return topology.Build(request, catalog)
}

// Request is all that the flags ask for, but for the sources of conditions.
func (f *WorkflowFlags) Request() topology.Request {
	request := topology.Request{
		Workflows: f.Workflows, Flags: port.Values{}, Set: f.Set, ConfigKeyValues: f.ConfigKeyValues,
		Pipeline: f.Pipeline, Save: f.Save, Threads: int(f.Threads), Severity: f.Severity, SharedFlags: f.Conditions.shared(),
	}
	for field, value := range reflect.ValueOf(f.Bound[0]).Elem().Fields() {
		if value.IsNil() {
			continue
		}
		if texts, ok := value.Interface().([]string); ok {
			request.Flags[field.Tag.Get("name")] = texts
		} else {
			request.Flags[field.Tag.Get("name")] = []string{strconv.FormatBool(value.Elem().Bool())}
		}
	}
	return request
}
