package farmcli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/slurm"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// ExportCommand is "topology export".
type ExportCommand struct {
	File      string           `arg:"" help:"A farm file."`
	Output    string           `required:"" placeholder:"DIR" type:"path" help:"Folder for the plans and the Slurm jobs, and later for the jobs' logs."`
	Overwrite bool             `help:"Replace an earlier export in that folder."`
	NATS      natsconn.Options `embed:""`
}

// Run carries the command out.
func (c *ExportCommand) Run(p *cli.Program) error {
	if err := c.NATS.Check(); err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	file, err := loadFarm(p, c.File, c.NATS)
	if err != nil {
		return err
	}
	files, places := map[string]string{}, 0
	for _, group := range file.Groups {
		if files[group.Name+".sbatch"], err = file.launcher(c.Output).SlurmJob(&group, "", nil).Script(); err != nil {
			return cli.WithStatus(cli.StatusUsage, group.Errorf("%w", err))
		}
		for index := range group.Count {
			if files[filepath.Join("plans", topology.PlaceName(group.Name, index)+".txt")], err = file.plan(&group, index); err != nil {
				return cli.WithStatus(cli.StatusUsage, err)
			}
		}
		places += group.Count
	}
	for name := range files {
		if _, err := os.Lstat(filepath.Join(c.Output, name)); err == nil && !c.Overwrite {
			return cli.WithStatus(cli.StatusUsage, fmt.Errorf("%s has an earlier export: give --overwrite, or another folder", c.Output))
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
	fmt.Fprintf(&text, "Node %s of farm %s runs:\n\n%s\n%s\n\n", topology.PlaceName(group.Name, index), f.Name, slurm.Quote("cd", f.Dir), slurm.Quote(append(command, topology.HideSecrets(args, devices)...)...))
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
