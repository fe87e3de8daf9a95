package fst

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// localFarm is the online chain as a farm on this machine, with an embedded NATS server. Its controller
// and agents are the commands that a user would give, but as children, so that they end with the test.
type localFarm struct {
	folder *folder
	server *natsconn.Server
	farm   farm.Farm
	// commands has the arguments of each process, and processes those that live, by name.
	commands  map[string][]string
	processes map[string]*child.Process
	// members has those of the last run, by session.
	members map[string]*member
}

const controller = "controller"

func (t *test) newFarm(ctx context.Context) (*localFarm, error) {
	groups, err := t.writeFarm()
	if err != nil {
		return nil, err
	}
	f := &localFarm{
		folder: t.folder, farm: farm.Farm{Name: farmName}, processes: map[string]*child.Process{},
		commands: map[string][]string{controller: {"up", farmFile, fmt.Sprint("--timeout=", patience)}},
	}
	for _, group := range groups {
		for index := range group.Count {
			name := topology.PlaceName(group.Name, index)
			f.commands[name] = []string{"agent", farmFile, "--group=" + group.Name, "--name=" + name, fmt.Sprint("--index=", index)}
		}
	}
	if f.server, err = natsconn.Embed(t.folder.path(farmDir, "nats")); err != nil {
		return nil, err
	}
	if f.farm.Conn, err = f.server.Connect("driftline fst"); err == nil {
		f.farm.Register, err = nodes.Open(ctx, f.farm.Conn)
	}
	if err != nil {
		f.farm.Conn.Close()
		f.server.Close()
		return nil, err
	}
	return f, nil
}

func (f *localFarm) outputs() []string {
	return []string{filepath.Join(farmDir, assignerGroup), filepath.Join(farmDir, readoutGroup), runsDir, filepath.Join(farmDir, qcGroup)}
}

// launch starts the processes that are missing.
func (f *localFarm) launch() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	for name, args := range f.commands {
		if f.processes[name] != nil {
			continue
		}
		log, err := f.folder.openLog(name)
		if err != nil {
			return err
		}
		command := exec.Command(program, slices.Concat([]string{"farm"}, f.server.Args(), args)...)
		command.Dir, command.Env, command.Stdout, command.Stderr = f.folder.dir, append(os.Environ(), f.folder.env()...), log, log
		process, err := child.StartProcess(command)
		if err := errors.Join(err, log.Close()); err != nil {
			return err
		}
		f.processes[name] = process
	}
	return nil
}

// watch returns a context that ends if the controller or an agent does.
func (f *localFarm) watch(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	for name, process := range f.processes {
		go func() {
			select {
			case <-process.Done():
				cancel(fmt.Errorf("%s ended with %s", name, process.Exit()))
			case <-ctx.Done():
			}
		}()
	}
	return ctx, func() { cancel(nil) }
}

// awaitAll returns the status once every place has a node in that state, or has failed to.
func (f *localFarm) awaitAll(ctx context.Context, state farm.State) (*farm.Status, error) {
	view, err := f.farm.Await(ctx, func(view *farm.View) bool {
		nodes := view.Status().Nodes
		lags := func(node farm.NodeStatus) bool { return node.Place == "" || node.State != state }
		return view.Error != "" || view.State() == state && len(nodes) == len(f.commands)-1 && !slices.ContainsFunc(nodes, lags)
	})
	if err != nil {
		return nil, fmt.Errorf("the farm is not %s: %w", state, errors.Join(err, context.Cause(ctx)))
	} else if view.Error != "" {
		return nil, errors.New(view.Error)
	}
	return view.Status(), nil
}

func (f *localFarm) start(ctx context.Context, run uint32) (members []*member, err error) {
	if err := f.launch(); err != nil {
		return nil, err
	}
	ctx, cancel := f.watch(ctx)
	defer cancel()
	if run > 1 { // which gives a node whose workflow has failed another chance
		_, err = f.farm.Do(ctx, patience, farm.Configure)
	}
	if err == nil {
		_, err = f.awaitAll(ctx, farm.Ready)
	}
	if err == nil {
		_, err = f.farm.Do(ctx, patience, farm.Start(run, nil))
	}
	if err != nil {
		return nil, err
	}
	status, err := f.awaitAll(ctx, farm.Running)
	if err != nil {
		return nil, err
	}
	known := f.members
	f.members = map[string]*member{}
	for _, node := range status.Nodes {
		m := known[node.Session]
		if m == nil {
			m = &member{name: node.Name, session: node.Session, reads: node.Group == readoutGroup, processes: node.Group == processingGroup, status: new(supervisor.Status)}
		}
		m.before, f.members[m.session], members = m.status, m, append(members, m)
	}
	return members, nil
}

func (f *localFarm) stop(ctx context.Context, victim *victim) (farm.Counts, error) {
	if victim != nil && victim.device == "" {
		// The new agent tells the farm that the old one is gone, and may join what is left of the run.
		delete(f.processes, victim.name)
		if err := f.launch(); err != nil {
			return farm.Counts{}, err
		}
	}
	ctx, cancel := f.watch(ctx)
	defer cancel()
	view, err := f.farm.Do(ctx, patience, farm.Stop)
	if err != nil {
		return farm.Counts{}, errors.Join(err, context.Cause(ctx))
	}
	status := view.Status()
	for _, loss := range status.Losses {
		if victim == nil || loss.Node != victim.name {
			return farm.Counts{}, errors.New(loss.String())
		}
	}
	if victim != nil && len(status.Losses) == 0 {
		return farm.Counts{}, fmt.Errorf("the farm has not noticed the loss of %s", victim.name)
	}
	var counts farm.Counts
	for _, group := range status.Groups {
		switch group.Name {
		case qcGroup:
			continue // its fault is the death of a sender, which is expendable
		case assignerGroup:
			counts.Timeframes = group.Timeframes
		case processingGroup:
			counts.Totals = group.Totals
		}
		counts.Faults += group.Faults
	}
	return counts, nil
}

func (f *localFarm) close(ctx context.Context) (err error) {
	if ctx.Err() == nil {
		_, err = f.farm.Down(ctx, patience)
	}
	for _, process := range f.processes {
		process.Signal(os.Kill) // it has nothing left to do, or the test has failed
		process.Exit()
	}
	f.farm.Conn.Close()
	f.server.Close()
	return err
}
