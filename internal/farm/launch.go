package farm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/slurm"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// Launcher starts a farm's agents, which exit when it goes down. All its paths are absolute.
type Launcher struct {
	File *topology.Farm
	// Agent is the command for an agent of that file, and LogDir takes their output.
	Agent  []string
	LogDir string
}

func (l *Launcher) command(group *topology.Group, farmID string) []string {
	command := append(slices.Clone(l.Agent), "--group="+group.Name, "--until-down")
	if farmID != "" {
		command = append(command, "--farm-id="+farmID)
	}
	return command
}

// Local starts all agents on this machine. They outlive this process, so that a controller can be restarted.
func (l *Launcher) Local(_ context.Context, _ *Farm, record *Record) error {
	if err := os.MkdirAll(l.LogDir, 0o777); err != nil {
		return err
	}
	for _, group := range l.File.Groups {
		for index := range group.Count {
			name := l.File.Name + "-" + topology.PlaceName(group.Name, index)
			log, err := os.OpenFile(filepath.Join(l.LogDir, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
			if err != nil {
				return err
			}
			args := append(l.command(&group, record.ID), "--name="+name, "--index="+strconv.Itoa(index))
			agent := exec.Command(args[0], args[1:]...)
			agent.Stdout, agent.Stderr, agent.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
			if err := errors.Join(agent.Start(), log.Close()); err != nil {
				return err
			}
			go agent.Wait() //nolint:errcheck // the farm notices its end
		}
	}
	return nil
}

// SlurmJob returns the job that gives each place of a group a whole node. As an array, it starts
// with the nodes that are free, and the end of one task is nothing to the others.
func (l *Launcher) SlurmJob(group *topology.Group, farmID string, excluded []string) *slurm.Job {
	options := []string{"exclusive", "mem=0", "no-requeue"}
	if slices.ContainsFunc(group.Slurm, func(option string) bool { return strings.HasPrefix(option, "mem") }) {
		options = slices.Delete(options, 1, 2) // Slurm takes only one way of asking
	}
	if group.GPUs > 0 {
		options = append(options, fmt.Sprint("gres=gpu:", group.GPUs))
	}
	options = append(options, group.Slurm...)
	if len(excluded) > 0 {
		for _, option := range group.Slurm {
			if own, excludes := strings.CutPrefix(option, "exclude="); excludes {
				excluded = append(slices.Clip(excluded), own)
			}
		}
		options = append(options, "exclude="+strings.Join(excluded, ","))
	}
	return &slurm.Job{
		Name: l.File.Name + "-" + group.Name, Tasks: group.Count, Dir: l.File.Dir, LogDir: l.LogDir, Options: options,
		Command: append(l.command(group, farmID), "--slurm"),
	}
}

// Slurm submits a job for each group, away from the nodes that are marked bad or moved to async.
func (l *Launcher) Slurm(ctx context.Context, f *Farm, record *Record) error {
	known, err := slurm.Nodes(ctx)
	registered, listErr := f.Register.List(ctx)
	if err := errors.Join(err, listErr, os.MkdirAll(l.LogDir, 0o777)); err != nil {
		return err
	}
	var excluded []string
	for _, node := range registered {
		if (node.Mark.Bad != "" || node.Mark.Role == nodes.Async) && slices.Contains(known, node.Name) {
			excluded = append(excluded, node.Name)
		}
	}
	for _, group := range l.File.Groups {
		id, err := l.SlurmJob(&group, record.ID, excluded).Submit(ctx)
		if err != nil {
			return fmt.Errorf("group %s: %w", group.Name, err)
		}
		if _, err := f.Send(ctx, DefaultTimeout, func(r *Record, _ time.Duration, _ time.Time) error {
			r.Jobs = append(r.Jobs, id)
			return nil
		}); err != nil {
			return errors.Join(err, slurm.Cancel(context.WithoutCancel(ctx), id))
		}
	}
	return nil
}

// Up brings a farm up to IDLE or READY. If it does not get there, it is taken down again, unless the context has ended.
func (f *Farm) Up(ctx context.Context, timeout time.Duration, from Blueprint, goal State) (view *View, err error) {
	sent, err := f.Send(ctx, timeout, BringUp(from, goal))
	if err != nil {
		return nil, err
	}
	if from.Launch != nil {
		err = from.Launch(ctx, f, sent)
	}
	if err == nil {
		// Another command may come at any time, and is no failure.
		if view, err = f.Await(ctx, func(view *View) bool { return view.Commands >= sent.Commands && view.Phase != Preparing }); err == nil && !view.Gathered {
			err = errors.New(cmp.Or(view.Error, "it was taken down before it had its nodes"))
		}
	}
	if err != nil && ctx.Err() == nil {
		if _, downErr := f.Down(ctx, timeout); !errors.As(downErr, new(Refusal)) {
			err = errors.Join(err, downErr)
		}
	}
	return view, err
}

// Down takes the farm down, and keeps its Slurm tasks that still wait from starting. Those that run exit by themselves.
func (f *Farm) Down(ctx context.Context, timeout time.Duration) (*View, error) {
	sent, err := f.Send(ctx, timeout, TakeDown)
	if err != nil {
		return nil, err
	}
	var cancelErr error
	if len(sent.Jobs) > 0 {
		cancelErr = slurm.CancelPending(ctx, sent.Jobs...)
	}
	view, err := f.Outcome(ctx, sent)
	if sent.Error != "" && view != nil && !view.Up() { // that error is not this command's
		err = nil
	}
	return view, errors.Join(err, cancelErr)
}
