// Package app makes a program of devices and workflows. The program has all of Driftline's commands that know no detector.
package app

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strconv"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/conditions"
	"github.com/driftline-dpl/driftline/internal/port"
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
	StatusFailed  = cli.StatusFailed
	StatusUsage   = cli.StatusUsage
	StatusDamaged = cli.StatusDamaged
)

// WithStatus makes a command's error end the program with that exit status. It keeps nil as it is.
func WithStatus(status int, err error) error { return cli.WithStatus(status, err) }

// program is all modules together.
type program struct {
	cli.Program
	commands   []Command
	inspectors []Inspector
}

// Main runs the command in os.Args and exits. Workflows start the program again for each of their
// processes, so main should do nothing else.
func Main(modules ...Module) {
	p := &program{Program: cli.Program{Name: filepath.Base(os.Args[0]), Args: os.Args[1:], Workflows: map[string]string{}}}
	for _, module := range modules {
		for _, device := range module.Devices {
			p.Devices = append(p.Devices, port.Unseal(device))
		}
		p.commands = append(p.commands, module.Commands...)
		p.inspectors = append(p.inspectors, module.Inspectors...)
		p.Views = append(p.Views, module.Views...)
		p.Totals = append(p.Totals, module.Totals...)
		maps.Copy(p.Workflows, module.Workflows)
	}
	p.Devices = append(p.Devices, conditions.Fetcher(p.Devices))
	os.Exit(p.StatusOf(p.dispatch()))
}

// dispatch takes the roles that a workflow gives its processes, or else the user's command.
func (p *program) dispatch() error {
	if len(p.Args) == 0 {
		p.Args = []string{"--help"}
	}
	switch p.Args[0] {
	case worker.Command:
		link, err := strconv.Atoi(p.Args[len(p.Args)-1])
		if err != nil {
			return fmt.Errorf("%s is for the supervisor to use", worker.Command)
		}
		return worker.Run(link, p.Devices)
	case proc.PlaceCommand:
		return proc.Place(p.Args[1:])
	case cli.CatalogCommand:
		return p.ServeCatalog()
	case supervisor.Command:
		p.Supervises, p.Args = true, p.Args[1:]
		return p.dispatch()
	}
	return p.parseAndRun()
}
