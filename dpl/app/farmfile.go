package app

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/slurm"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// farmFile is a farm file as this program reads it. All its paths are absolute.
type farmFile struct {
	*topology.Farm
	program            *program
	self, path, digest string
	natsArgs           []string
}

// loadFarm reads a farm file, and finds the mistakes in it that do not depend on a node.
func (p *program) loadFarm(path string, nats natsconn.Options) (_ *farmFile, err error) {
	defer func() { err = WithStatus(StatusUsage, err) }()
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
	if err := f.CheckOrder(outlines, p.catalog()); err != nil {
		return nil, err
	}
	f.digest, err = f.Digest(p.catalog())
	return f, err
}

func (f *farmFile) runArgs(group *topology.Group, index int) ([]string, error) {
	return f.RunArgs(group, index, f.natsArgs, f.program.catalog())
}

// checkUnchanged keeps a node from running another program or workflow than its agent has vouched for.
// Both are read anew whenever a workflow starts.
func (f *farmFile) checkUnchanged() error {
	running, runningErr := os.Stat("/proc/self/exe")
	installed, installedErr := os.Stat(f.self)
	digest, err := f.Digest(f.program.catalog())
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
	var run runCommand
	run.Workflow.Bound = kong.Plugins{boundFlags(f.program.Devices)}
	parser, err := kong.New(&run, kong.NoDefaultHelp())
	if err != nil {
		return nil, err
	}
	if _, err := parser.Parse(args); err != nil {
		return nil, group.Errorf("%w", err)
	}
	devices, err := topology.Outline(run.Workflow.request(), f.program.catalog())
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
	blueprint := farm.Blueprint{File: f.Farm, Version: Version(), Digest: f.digest}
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

type exportCommand struct {
	File      string           `arg:"" help:"A farm file."`
	Output    string           `required:"" placeholder:"DIR" type:"path" help:"Folder for the plans and the Slurm jobs, and later for the jobs' logs."`
	Overwrite bool             `help:"Replace an earlier export in that folder."`
	NATS      natsconn.Options `embed:""`
}

func (c *exportCommand) Run(p *program) error {
	if err := c.NATS.Check(); err != nil {
		return WithStatus(StatusUsage, err)
	}
	file, err := p.loadFarm(c.File, c.NATS)
	if err != nil {
		return err
	}
	files, places := map[string]string{}, 0
	for _, group := range file.Groups {
		if files[group.Name+".sbatch"], err = file.launcher(c.Output).SlurmJob(&group, "", nil).Script(); err != nil {
			return WithStatus(StatusUsage, group.Errorf("%w", err))
		}
		for index := range group.Count {
			if files[filepath.Join("plans", topology.PlaceName(group.Name, index)+".txt")], err = file.plan(&group, index); err != nil {
				return WithStatus(StatusUsage, err)
			}
		}
		places += group.Count
	}
	for name := range files {
		if _, err := os.Lstat(filepath.Join(c.Output, name)); err == nil && !c.Overwrite {
			return WithStatus(StatusUsage, fmt.Errorf("%s has an earlier export: give --overwrite, or another folder", c.Output))
		}
	}
	err = os.MkdirAll(filepath.Join(c.Output, "plans"), 0o777)
	for name, text := range files {
		if err == nil {
			err = os.WriteFile(filepath.Join(c.Output, name), []byte(text), 0o666)
		}
	}
	if err == nil {
		fmt.Printf("farm %s: %s has a Slurm job for each of %d groups, and a plan for each of %d nodes\n", file.Name, c.Output, len(file.Groups), places)
	}
	return err
}

// plan describes the node in that place: its command, and where each process runs.
func (f *farmFile) plan(group *topology.Group, index int) (string, error) {
	args, argsErr := f.runArgs(group, index)
	devices, err := f.outline(group, index)
	if err := errors.Join(argsErr, err); err != nil {
		return "", err
	}
	command := []string{f.self, "run", "--controlled"}
	if group.Memory > 0 {
		command = append(command, fmt.Sprint("--memory=", group.Memory))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Node %s of farm %s runs:\n\n%s\n%s\n\n", topology.PlaceName(group.Name, index), f.Name, slurm.Quote("cd", f.Dir), slurm.Quote(append(command, args...)...))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DEVICE\tREPLICA\tTYPE\tNUMA\tGPU")
	for _, device := range devices {
		for replica := range device.Replicas {
			numa, gpu := "-", "-"
			if len(device.NUMA) > 0 {
				numa = fmt.Sprint(device.NUMA[replica%len(device.NUMA)])
			}
			if group.GPUs > 0 && device.Takes(topology.GPUFlag) {
				gpu = fmt.Sprint(replica % group.GPUs)
			}
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", device.Name, replica, device.Type.Name, numa, gpu)
		}
	}
	err = table.Flush()
	return text.String(), err
}
