package farmcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/console"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/odc"
	"github.com/driftline-dpl/driftline/internal/version"
)

// farmLog returns the log of a command that stays.
func farmLog() *slog.Logger { return slog.New(timedLines{os.Stderr}) }

// timedLines prints messages, which have no attributes, after the time of day.
type timedLines struct{ out io.Writer }

func (timedLines) Enabled(context.Context, slog.Level) bool { return true }
func (h timedLines) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h timedLines) WithGroup(string) slog.Handler          { return h }

func (h timedLines) Handle(_ context.Context, record slog.Record) (err error) {
	if record.Level >= slog.LevelWarn {
		record.Message = "warning: " + record.Message
	}
	for line := range strings.SplitSeq(record.Message, "\n") {
		_, err = fmt.Fprintln(h.out, record.Time.Format(time.DateTime), logs.Printable(line))
	}
	return err
}

// controlFarm is a farm's controller until done says so. It logs what changes, and keeps the latest status.
func controlFarm(ctx context.Context, f *farm.Farm, log *slog.Logger, latest *atomic.Pointer[farm.Status], done func(*farm.View) bool) error {
	before := new(farm.Status)
	return f.Control(ctx, func(view *farm.View) bool {
		status := view.Status()
		if status.State != farm.Down || before.Farm != "" { // an earlier life is no news
			status.LogChanges(before, log)
			before = status
		}
		latest.Store(status)
		return done(view)
	})
}

// serveConsole shows the farms' latest status, if an address is given.
func serveConsole(address string, latest []atomic.Pointer[farm.Status]) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	server, err := console.ServeBoard(address, func() console.Board {
		var all []*farm.Status
		for i := range latest {
			if status := latest[i].Load(); status != nil {
				all = append(all, status)
			}
		}
		return farmBoard(all)
	})
	if err != nil {
		return nil, cli.WithStatus(cli.StatusUsage, fmt.Errorf("the console: %w", err))
	}
	fmt.Println("console:", server.Address())
	return server.Close, nil
}

type upCommand struct {
	File string `arg:"" help:"A farm file."`
	launchFlags
	farmTimeout
	Listen string `placeholder:"[HOST]:PORT" help:"Serve a console with the farm's nodes. By default on loopback."`
}

func (c *upCommand) Run(p *cli.Program, parent *Command) error {
	file, err := loadFarm(p, c.File, parent.NATS)
	if err != nil {
		return err
	}
	latest := make([]atomic.Pointer[farm.Status], 1)
	stop, err := serveConsole(c.Listen, latest)
	if err != nil {
		return err
	}
	defer stop()
	return parent.visit("controller", func(s *site) error {
		f, log := s.farm(file.Name), farmLog()
		var up atomic.Pointer[farm.Record]
		group, ctx := errgroup.WithContext(s.ctx)
		group.Go(func() error {
			record, err := c.bringUp(ctx, f, file, log)
			up.Store(record)
			return err
		})
		group.Go(func() error {
			return controlFarm(ctx, f, log, &latest[0], func(view *farm.View) bool {
				ours := up.Load()
				return ours != nil && view.Commands >= ours.Commands && (!view.Up() || view.ID != ours.ID)
			})
		})
		switch err := group.Wait(); {
		case s.ctx.Err() != nil:
			log.Info(fmt.Sprintf("farm %s goes on without a controller: farm up takes control again, and farm down ends it", f.Name))
		case err != nil:
			return err
		case latest[0].Load().Error != "":
			return errors.New(latest[0].Load().Error)
		}
		return nil
	})
}

// bringUp returns the farm's record once it is up, whoever brought it up.
func (c *upCommand) bringUp(ctx context.Context, f *farm.Farm, file *farmFile, log *slog.Logger) (*farm.Record, error) {
	view, err := f.Up(ctx, c.Timeout, file.blueprint(c.launchFlags), farm.Ready)
	if err == nil {
		return view.Record, nil
	} else if !errors.Is(err, farm.ErrUp) {
		if !c.Local && !c.Slurm && view != nil && view.Admissions == 0 {
			err = fmt.Errorf("%w\nno node came: start farm agent on each, or give --local or --slurm", err)
		}
		return nil, err
	}
	record, err := f.Record(ctx)
	if err != nil {
		return nil, err
	} else if record.Digest != file.digest {
		return nil, cli.WithStatus(cli.StatusUsage, fmt.Errorf("farm %s is up from another farm file or other workflow files: take it down first, or give this one another name", f.Name))
	}
	log.Info(fmt.Sprintf("farm %s is already up: taking control", f.Name))
	return record, nil
}

type agentCommand struct {
	File      string `arg:"" help:"The farm file, as it is on this node."`
	Group     string `required:"" placeholder:"NAME" help:"The node's group."`
	Name      string `placeholder:"NAME" help:"The node's name. By default the host's."`
	Index     *int   `placeholder:"N" help:"Its place in the group, from 0, if not any will do."`
	Slurm     bool   `help:"Take name and place from the task of a Slurm array."`
	UntilDown bool   `help:"Exit when the farm goes down, instead of waiting for the next time."`
	FarmID    string `hidden:""`
}

// identify returns the node's name, and its place or -1.
func (c *agentCommand) identify(count int) (name string, index int, err error) {
	switch name, index = c.Name, -1; {
	case c.Index != nil:
		index = *c.Index
	case c.Slurm:
		if index, err = strconv.Atoi(os.Getenv("SLURM_ARRAY_TASK_ID")); err != nil {
			return "", 0, errors.New("--slurm is for the tasks of a Slurm array")
		}
	}
	if (c.Index != nil || c.Slurm) && (index < 0 || index >= count) {
		return "", 0, fmt.Errorf("group %s has the places 0 to %d, and no place %d", c.Group, count-1, index)
	}
	if name == "" && c.Slurm {
		name = os.Getenv("SLURMD_NODENAME")
	} else if name == "" {
		name, _ = os.Hostname() // an empty one is refused next
	}
	return name, index, nodes.CheckName(name)
}

func (c *agentCommand) Run(p *cli.Program, parent *Command) error {
	file, err := loadFarm(p, c.File, parent.NATS)
	if err != nil {
		return err
	}
	group, err := file.Group(c.Group)
	if err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	name, index, err := c.identify(group.Count)
	if err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	load := func() (*farm.Local, error) {
		file, err := loadFarm(p, c.File, parent.NATS)
		if err != nil {
			return nil, err
		}
		group, err := file.Group(c.Group)
		if err != nil {
			return nil, err
		}
		return &farm.Local{
			Digest: file.digest, Dir: file.Dir,
			RunArgs: func(index int) ([]string, error) {
				if err := file.checkUnchanged(); err != nil {
					return nil, err
				}
				return file.runArgs(group, index)
			},
			WorkerArgs: slices.Concat([]string{"jobs", "work", "--stay", "--node=" + name}, file.natsArgs, file.Args(group.Async, group, max(0, index))),
		}, nil
	}
	return parent.visit("agent "+name, func(s *site) error {
		return (&farm.Agent{
			Farm: s.farm(file.Name), Name: name, Group: c.Group, Index: index, Version: version.Program(), UntilDown: c.UntilDown, FarmID: c.FarmID,
			Program: file.self, Load: load, Log: farmLog(), Output: os.Stderr,
		}).Run(s.ctx)
	})
}

type serveODCCommand struct {
	Files []string `arg:"" name:"file" help:"The farm files that callers may choose among."`
	launchFlags
	odc.Access
	Listen  string        `default:"127.0.0.1:50051" placeholder:"HOST:PORT" help:"Where to serve. By default ${default}."`
	Timeout time.Duration `default:"30s" help:"For requests that give none."`
	Console string        `placeholder:"[HOST]:PORT" help:"Serve a console with the farms' nodes. By default on loopback."`
}

func (c *serveODCCommand) Run(p *cli.Program, parent *Command) error {
	service := &odc.Service{Timeout: c.Timeout, Log: farmLog()}
	server, err := odc.NewServer(service, c.Access)
	if err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	var names []string
	for _, path := range c.Files {
		file, err := loadFarm(p, path, parent.NATS)
		if err != nil {
			return err
		}
		if slices.Contains(names, file.Name) {
			return cli.WithStatus(cli.StatusUsage, fmt.Errorf("%s: an earlier file has a farm %s too", path, file.Name))
		}
		names = append(names, file.Name)
	}
	latest := make([]atomic.Pointer[farm.Status], len(names))
	stop, err := serveConsole(c.Console, latest)
	if err != nil {
		return err
	}
	defer stop()
	return parent.visit("ODC service", func(s *site) error {
		listener, err := net.Listen("tcp", c.Listen)
		if err != nil {
			return cli.WithStatus(cli.StatusUsage, err)
		}
		group, ctx := errgroup.WithContext(s.ctx)
		for i, name := range names {
			service.Offers = append(service.Offers, odc.Offer{Farm: s.farm(name), Blueprint: func() (farm.Blueprint, error) {
				file, err := loadFarm(p, c.Files[i], parent.NATS) // as the agents will find it
				if err != nil {
					return farm.Blueprint{}, err
				} else if file.Name != name {
					return farm.Blueprint{}, fmt.Errorf("%s now has the farm %s: restart the service", c.Files[i], file.Name)
				}
				return file.blueprint(c.launchFlags), nil
			}})
			group.Go(func() error {
				return controlFarm(ctx, s.farm(name), service.Log, &latest[i], func(*farm.View) bool { return false })
			})
		}
		service.Log.Info(fmt.Sprintf("serving %s at %s", strings.Join(names, ", "), listener.Addr()))
		group.Go(func() error { return server.Serve(ctx, listener) })
		if err := group.Wait(); s.ctx.Err() == nil {
			return err
		}
		return nil
	})
}
