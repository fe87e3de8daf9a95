package topology

import "github.com/driftline-dpl/driftline/internal/port"

// Catalog knows the devices that workflows can name. An empty executable is this program.
type Catalog interface {
	// Types lists the kinds of device in an executable.
	Types(executable string) ([]port.Type, error)
	// Describe returns the ports of a device with the given options.
	// A wrong option is reported as a *port.OptionError.
	Describe(executable, deviceType string, options port.Values) (port.Description, error)
	// BuiltIn maps the names of the built-in workflows to their YAML.
	BuiltIn() map[string]string
}

// Request is what the user asked for on the command line.
type Request struct {
	// Workflows are names of built-in workflows or paths of files, which are merged.
	Workflows []string
	// Texts, by the names in Workflows, stand in for the files.
	Texts map[string]string
	// Flags has the values of the workflow-wide flags that options are bound to, by flag name.
	Flags port.Values
	// Set has DEVICE.OPTION=VALUE.
	Set []string
	// ConfigKeyValues has lists of KEY=VALUE separated by semicolons.
	ConfigKeyValues []string
	// Pipeline has lists of DEVICE:N separated by commas.
	Pipeline []string
	// Save has descriptors of outputs, for each of which an arrow-writer is added.
	Save []string
	// Threads and Severity, unless zero, replace those settings of every device.
	Threads  int
	Severity string
	// SharedFlags are the framework's own flags that options may be bound to as well. No device has to take them.
	SharedFlags map[string]string
	// Conditions says where they come from.
	Conditions port.ConditionSources
}

// Pin fills Texts, so that the request no longer depends on its workflow files.
func (r *Request) Pin(catalog Catalog) (err error) {
	r.Texts = map[string]string{}
	for _, name := range r.Workflows {
		if _, builtIn := catalog.BuiltIn()[name]; !builtIn && err == nil {
			r.Texts[name], err = readText(name)
		}
	}
	return err
}
