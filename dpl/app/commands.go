package app

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/cli/farmcli"
	"github.com/driftline-dpl/driftline/internal/cli/jobscli"
	"github.com/driftline-dpl/driftline/internal/version"
)

type topologyCommand struct {
	Check  cli.CheckCommand      `cmd:"" help:"Check a workflow's options and wiring."`
	Graph  cli.GraphCommand      `cmd:"" help:"Print a workflow's graph."`
	Export farmcli.ExportCommand `cmd:"" help:"Write each node's plan and the Slurm jobs of a farm file."`
}

// allCommands returns those of every program, and those of the modules.
func (p *program) allCommands() []Command {
	run, topology := new(cli.RunCommand), new(topologyCommand)
	for _, flags := range []*cli.WorkflowFlags{&run.Workflow, &topology.Check.Workflow, &topology.Graph.Workflow} {
		flags.Offer(p.Devices)
	}
	return slices.Concat([]Command{
		{"run", "Run a workflow.", run},
		{"ctl", "Command a running workflow.", new(cli.CtlCommand)},
		{"topology", "Check or draw a workflow without running it, or export a farm.", topology},
		{"jobs", "Run a workflow over many files, each as a task of its own.", jobscli.New(&p.Program)},
		{"farm", "Run workflows on many nodes as one.", new(farmcli.Command)},
		{"devices", "List the devices and built-in workflows, or show a device's options and ports.", new(cli.DevicesCommand)},
		{"inspect", "Show what is in a file.", &inspectCommand{inspectors: p.inspectors}},
	}, p.commands, []Command{
		{"completion", "Print the script with which a shell completes commands and flags.", new(cli.CompletionCommand)},
	})
}

// versionFlag answers before anything else is checked.
type versionFlag bool

func (versionFlag) BeforeReset(parser *kong.Kong) error {
	fmt.Println(parser.Model.Name, version.Full())
	parser.Exit(0)
	return nil
}

func (p *program) parseAndRun() error {
	commands := p.allCommands()
	named := slices.IndexFunc(commands, func(command Command) bool { return command.Name == p.Args[0] })
	var root any = new(struct {
		Version versionFlag `help:"Show the version."`
	})
	if named >= 0 { // the grammar of the others would cost each start several milliseconds
		root, commands = new(struct{}), commands[named:named+1]
	}
	options := []kong.Option{
		kong.Name(p.Name), kong.Description("Runs reconstruction workflows: graphs of devices that pass timeframes."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}), kong.Bind(&p.Program),
	}
	for _, command := range commands {
		options = append(options, kong.DynamicCommand(command.Name, command.Help, "", command.Flags))
	}
	parser, err := kong.New(root, options...)
	if err != nil {
		return err
	}
	if p.Args[0] == cli.CompleteCommand {
		return p.Complete(parser.Model.Node)
	}
	parsed, err := parser.Parse(joinNegativeNumbers(p.Args))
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
