package farmcli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/version"
)

// farmFile is a farm file as this program reads it. All its paths are absolute.
type farmFile struct {
	*topology.Farm
	program            *cli.Program
	self, path, digest string
	natsArgs           []string
}

// loadFarm reads a farm file, and finds the mistakes in it that do not depend on a node.
func loadFarm(p *cli.Program, path string, nats natsconn.Options) (_ *farmFile, err error) {
	defer func() { err = cli.WithStatus(cli.StatusUsage, err) }()
	f := &farmFile{program: p}
	if f.Farm, err = topology.LoadFarm(path); err != nil {
		return nil, err
	}
	if f.self, err = os.Executable(); err != nil {
		return nil, err
	}
	if err := nats.MakePathsAbsolute(); err != nil {
		return nil, err
	}
	f.path, f.natsArgs = filepath.Join(f.Dir, filepath.Base(path)), nats.Args()
	outlines := make([][]topology.Device, len(f.Groups))
	for i := range f.Groups {
		if outlines[i], err = f.outline(&f.Groups[i], 0); err != nil {
			return nil, err
		}
	}
	if err := f.CheckOrder(outlines, p.Catalog()); err != nil {
		return nil, err
	}
	f.digest, err = f.Digest(p.Catalog())
	return f, err
}

func (f *farmFile) runArgs(group *topology.Group, index int) ([]string, error) {
	return f.RunArgs(group, index, f.natsArgs, f.program.Catalog())
}

// checkUnchanged keeps a node from running another program or workflow than its agent has vouched for.
// Both are read anew whenever a workflow starts.
func (f *farmFile) checkUnchanged() error {
	running, runningErr := os.Stat("/proc/self/exe")
	installed, installedErr := os.Stat(f.self)
	digest, err := f.Digest(f.program.Catalog())
	switch err := errors.Join(runningErr, installedErr, err); {
	case err != nil:
		return err
	case !os.SameFile(running, installed):
		return fmt.Errorf("the program %s has been replaced since its agent started: restart the agent", f.self)
	case digest != f.digest:
		return errors.New("its workflow files have changed since the farm came up")
	}
	return nil
}

// outline returns the devices of the node in that place.
func (f *farmFile) outline(group *topology.Group, index int) ([]topology.Device, error) {
	args, err := f.runArgs(group, index)
	if err != nil {
		return nil, err
	}
	var run cli.RunCommand
	run.Workflow.Offer(f.program.Devices)
	parser, err := kong.New(&run, kong.NoDefaultHelp())
	if err != nil {
		return nil, err
	}
	if _, err := parser.Parse(args); err != nil {
		return nil, group.Errorf("%w", err)
	}
	devices, err := topology.Outline(run.Workflow.Request(), f.program.Catalog())
	if err != nil {
		return nil, group.Errorf("%w", err)
	}
	return devices, nil
}

// launchFlags say how a farm's agents are started.
type launchFlags struct {
	Local bool   `xor:"launch" help:"Start all nodes on this machine."`
	Slurm bool   `xor:"launch" help:"Ask Slurm for the nodes. With neither flag, they are machines on which farm agent runs."`
	Logs  string `placeholder:"DIR" type:"path" help:"Folder for those nodes' logs. By default FARM-logs beside the farm file."`
}

func (f *farmFile) launcher(logDir string) *farm.Launcher {
	return &farm.Launcher{
		File: f.Farm, Agent: slices.Concat([]string{f.self, "farm", "agent", f.path}, f.natsArgs),
		LogDir: cmp.Or(logDir, filepath.Join(f.Dir, f.Name+"-logs")),
	}
}

func (f *farmFile) blueprint(how launchFlags) farm.Blueprint {
	blueprint := farm.Blueprint{File: f.Farm, Version: version.Program(), Digest: f.digest}
	if how.Local {
		blueprint.Launch, blueprint.Memory = f.launcher(how.Logs).Local, f.localShare()
	} else if how.Slurm {
		blueprint.Launch = f.launcher(how.Logs).Slurm
	}
	return blueprint
}

// localShare divides the pool that one workflow would get on this machine among the nodes that are given no memory.
func (f *farmFile) localShare() int64 {
	whole, _ := pool.Choose(0, 0) // a node would report the same error
	left, sharers := whole.Memory, int64(0)
	for _, group := range f.Groups {
		if left -= int64(group.Count) * group.Memory; group.Memory == 0 {
			sharers += int64(group.Count)
		}
	}
	return max(1<<20, max(left, whole.Memory/8)/max(1, sharers)&^(1<<20-1))
}
