// Package app is the command line of a Driftline program. It knows no detector: a program
// gives it devices and workflows, and gets run, ctl, topology, devices and inspect.
//
//	func main() {
//		app.Main(arrowio.Module, tpc.Module, app.Module{Devices: []dpl.Definition{dpl.Define[counter]("counter", "Counts clusters.")}})
//	}
package app

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/conditions"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/internal/worker"
)

// Module is what a package adds to a program.
type Module struct {
	Devices []dpl.Definition
	// Workflows maps the names of built-in workflows to their YAML.
	Workflows  map[string]string
	Commands   []Command
	Inspectors []Inspector
	Views      []View
	// Totals are those names given to [dpl.Timeframe.Count] that every report has, even at 0.
	Totals []string
}

// Command is a further subcommand.
type Command struct {
	Name, Help string
	// Flags points to a struct with github.com/alecthomas/kong's tags and a method Run() error.
	// An error means exit status 1, unless it is made by [WithStatus].
	Flags any
}

// Inspector shows one kind of file for "inspect".
type Inspector struct {
	// Kind names the files in a message, such as "Arrow IPC files".
	Kind string
	// Recognises is given the file's first 256 bytes, or all of a shorter one.
	Recognises func(head []byte) bool
	// Inspect says what is in the file. An error means that it is damaged, and exit status 3.
	Inspect func(w io.Writer, path string) error
}

// The exit statuses of all commands.
const (
	StatusFailed  = supervisor.ExitFailed
	StatusUsage   = supervisor.ExitRefused
	StatusDamaged = supervisor.ExitDamaged
)

type statusError struct {
	status int
	// cause is nil if all has been said.
	cause error
}

func (e statusError) Error() string { return fmt.Sprint(e.cause) }
func (e statusError) Unwrap() error { return e.cause }

// WithStatus makes a command's error end the program with that exit status. It keeps nil as it is.
func WithStatus(status int, err error) error {
	if err == nil {
		return nil
	}
	return statusError{status, err}
}

// Version returns the version of the program's main module, as the Go tool recorded it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// program is all modules together.
type program struct {
	Module
	name string
	args []string
	// supervises says that this process is the supervisor of the run that args ask for.
	supervises bool
}

// Main runs the command in os.Args and exits. Workflows start the program again for each of their
// processes, so main should do nothing else.
func Main(modules ...Module) {
	p := &program{Module: Module{Workflows: map[string]string{}}, name: filepath.Base(os.Args[0]), args: os.Args[1:]}
	for _, module := range modules {
		p.Devices = append(p.Devices, module.Devices...)
		p.Commands = append(p.Commands, module.Commands...)
		p.Inspectors = append(p.Inspectors, module.Inspectors...)
		p.Views = append(p.Views, module.Views...)
		p.Totals = append(p.Totals, module.Totals...)
		maps.Copy(p.Workflows, module.Workflows)
	}
	p.Devices = append(p.Devices, conditions.Fetcher(p.Devices))
	os.Exit(p.statusOf(p.dispatch()))
}

func (p *program) statusOf(err error) int {
	if err == nil {
		return 0
	}
	exit := statusError{StatusFailed, err}
	if errors.As(err, &exit); exit.cause != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", p.name, err)
	}
	return exit.status
}

// dispatch takes the roles that a workflow gives its processes, or else the user's command.
func (p *program) dispatch() error {
	if len(p.args) == 0 {
		p.args = []string{"--help"}
	}
	switch p.args[0] {
	case worker.Command:
		link, err := strconv.Atoi(p.args[len(p.args)-1])
		if err != nil {
			return fmt.Errorf("%s is for the supervisor to use", worker.Command)
		}
		return worker.Run(link, p.Devices)
	case proc.PlaceCommand:
		return proc.Place(p.args[1:])
	case catalogCommand:
		return p.serveCatalog()
	case supervisor.Command:
		p.supervises, p.args = true, p.args[1:]
	}
	return p.parseAndRun()
}

type commands struct {
	Run      runCommand      `cmd:"" help:"Run a workflow."`
	Ctl      ctlCommand      `cmd:"" help:"Command a running workflow."`
	Topology topologyCommand `cmd:"" help:"Check or draw a workflow without running it, or export a farm."`
	Jobs     jobsCommand     `cmd:"" help:"Run a workflow over many files, each as a task of its own."`
	Farm     farmCommand     `cmd:"" help:"Run workflows on many nodes as one."`
	Devices  devicesCommand  `cmd:"" help:"List the devices and built-in workflows, or show a device's options and ports."`
	Inspect  inspectCommand  `cmd:"" help:"Show what is in a file."`
}

func (p *program) parseAndRun() error {
	var root commands
	for _, flags := range []*workflowFlags{&root.Run.Workflow, &root.Topology.Check.Workflow, &root.Topology.Graph.Workflow} {
		flags.Bound = kong.Plugins{boundFlags(p.Devices)}
	}
	for _, flags := range []*workflowFlags{&root.Jobs.Run.Workflow, &root.Jobs.Submit.Workflow} {
		flags.Bound = kong.Plugins{boundFlags(p.Devices, jobsOwnFlags...)}
	}
	options := []kong.Option{
		kong.Name(p.name), kong.Description("Runs reconstruction workflows: graphs of devices that pass timeframes."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}), kong.Bind(p),
	}
	for _, command := range p.Commands {
		options = append(options, kong.DynamicCommand(command.Name, command.Help, "", command.Flags))
	}
	parser, err := kong.New(&root, options...)
	if err != nil {
		return err
	}
	parsed, err := parser.Parse(joinNegativeNumbers(p.args))
	if err != nil {
		return WithStatus(StatusUsage, err)
	}
	return parsed.Run()
}

// joinNegativeNumbers turns "--bz -5" into "--bz=-5", since the number would be taken for a flag.
func joinNegativeNumbers(args []string) (joined []string) {
	for i, arg := range args {
		_, err := strconv.ParseFloat(arg, 64)
		if err == nil && arg[0] == '-' && i > 0 && len(args[i-1]) > 2 && strings.HasPrefix(args[i-1], "--") && !strings.Contains(args[i-1], "=") {
			joined[len(joined)-1] += "=" + arg
		} else {
			joined = append(joined, arg)
		}
	}
	return joined
}
