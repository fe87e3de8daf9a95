// Package farmcli has the commands that bring up, drive and show a farm.
package farmcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Command is "farm".
type Command struct {
	NATS natsconn.Options `embed:""`

	Up       upCommand       `cmd:"" help:"Bring a farm up, and stay as its controller."`
	Status   statusCommand   `cmd:"" help:"Show the farm's state, and each node's memory and version."`
	Set      setCommand      `cmd:"" help:"Change the nodes' memory between runs."`
	Start    startCommand    `cmd:"" help:"Start a run on all nodes."`
	Stop     stopCommand     `cmd:"" help:"Stop the run, group by group, and close all files."`
	Down     downCommand     `cmd:"" help:"Stop the run, if there is one, and end the farm."`
	Node     nodeCommand     `cmd:"" help:"List nodes, move them between online and async, and mark them bad or good."`
	Agent    agentCommand    `cmd:"" help:"Serve a farm as one of its nodes."`
	ServeODC serveODCCommand `cmd:"" name:"serve-odc" help:"Let a control system drive farms through ODC's gRPC service."`
}

// site is a connection to the NATS servers that a site's farms share.
type site struct {
	// ctx ends at the first signal. A second one ends the process.
	ctx      context.Context
	conn     *nats.Conn
	register *nodes.Register
}

// visit connects, and gives the error of a command its exit status.
func (c *Command) visit(name string, command func(*site) error) error {
	if err := c.NATS.Check(); err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	ctx := cli.UntilSignal()
	conn, err := c.NATS.Connect("driftline farm " + name)
	if err != nil {
		return err
	}
	defer conn.Close()
	register, err := nodes.Open(ctx, conn)
	if err != nil {
		return err
	}
	if err = command(&site{ctx, conn, register}); errors.As(err, new(farm.Refusal)) {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	return err
}

func (s *site) farm(name string) *farm.Farm {
	return &farm.Farm{Name: name, Conn: s.conn, Register: s.register}
}

// farmChoice names the farm that a command is for.
type farmChoice struct {
	Farm string `placeholder:"NAME" help:"The farm, if several are up."`
	JSON bool   `help:"Print the farm's status as JSON."`
}

var errNoFarm = errors.New("no farm is up: bring one up with farm up FILE")

// choose returns the farm that the user named, or else the only one that is up, or the only one.
func (c *farmChoice) choose(s *site) (*farm.Farm, error) {
	records, err := farm.Records(s.ctx, s.register)
	if err != nil {
		return nil, err
	}
	var all, up []string
	for _, record := range records {
		if all = append(all, record.Name); record.Up() {
			up = append(up, record.Name)
		}
	}
	switch {
	case slices.Contains(all, c.Farm):
		return s.farm(c.Farm), nil
	case c.Farm != "":
		err = fmt.Errorf("farm %.80q is %w, and never was%s", c.Farm, farm.ErrNotUp, suggest.Hint(c.Farm, all))
	case len(up) == 1:
		return s.farm(up[0]), nil
	case len(all) == 1:
		return s.farm(all[0]), nil
	case len(up) == 0:
		err = errNoFarm
	default:
		err = fmt.Errorf("several farms are up: give --farm with one of %s", strings.Join(slices.Sorted(slices.Values(up)), ", "))
	}
	return nil, cli.WithStatus(cli.StatusUsage, err)
}

// command carries out a command on the chosen farm, and shows the farm as it leaves it, also after a failure.
func (c *farmChoice) command(parent *Command, show func(io.Writer, *farm.Status), do func(context.Context, *farm.Farm) (*farm.View, error)) error {
	return parent.visit("command", func(s *site) error {
		chosen, err := c.choose(s)
		if err != nil {
			return err
		}
		view, err := do(s.ctx, chosen)
		if view != nil && c.JSON {
			return errors.Join(err, cli.PrintJSON(view.Status()))
		} else if view != nil {
			show(os.Stdout, view.Status())
		}
		return err
	})
}

// farmTimeout bounds a transition.
type farmTimeout struct {
	Timeout time.Duration `default:"2m" help:"How long the nodes may take. Those that are late are given up."`
}

func (t *farmTimeout) Validate() error {
	if t.Timeout <= 0 {
		return errors.New("--timeout must be more than 0")
	}
	return nil
}

// bound returns a context for waiting on a transition, which outlasts the timeout unless JetStream is away.
func (t *farmTimeout) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, t.Timeout+2*nodes.Silence, errors.New("JetStream has not answered in time; the command stays in force"))
}

type statusCommand struct{ farmChoice }

func (c *statusCommand) Run(parent *Command) error {
	return c.command(parent, printFarm, func(ctx context.Context, f *farm.Farm) (*farm.View, error) { return f.Look(ctx) })
}

type setCommand struct {
	farmChoice
	farmTimeout
	Memory bytesize.Size `required:"" placeholder:"SIZE" help:"The new bound on each node's buffers."`
	Group  []string      `placeholder:"NAME" help:"The groups to change. By default all."`
}

func (c *setCommand) Run(parent *Command) error {
	return c.command(parent, printState, func(ctx context.Context, f *farm.Farm) (*farm.View, error) {
		ctx, cancel := c.bound(ctx)
		defer cancel()
		return f.Resize(ctx, c.Timeout, c.Group, int64(c.Memory))
	})
}

type startCommand struct {
	farmChoice
	farmTimeout
	cli.StartFlags
}

func (c *startCommand) Run(parent *Command) error {
	properties, err := c.AllProperties()
	if err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	for began := time.Now(); ; time.Sleep(upLag / 25) {
		err := c.command(parent, printState, func(ctx context.Context, f *farm.Farm) (*farm.View, error) {
			ctx, cancel := c.bound(ctx)
			defer cancel()
			return f.Do(ctx, c.Timeout, farm.Start(c.Number, properties))
		})
		if !errors.Is(err, errNoFarm) && !errors.Is(err, farm.ErrNotUp) || time.Since(began) > upLag {
			return err
		}
	}
}

// upLag is how long a start waits for a farm up that a script has just put in the background.
const upLag = 5 * time.Second

type stopCommand struct {
	farmChoice
	farmTimeout
	AtEnd bool `help:"First wait for the end of the input."`
}

func (c *stopCommand) Run(parent *Command) error {
	return c.command(parent, printAccount, func(ctx context.Context, f *farm.Farm) (*farm.View, error) {
		if c.AtEnd {
			if err := f.AwaitEndOfInput(ctx); err != nil {
				return nil, err
			}
		}
		ctx, cancel := c.bound(ctx)
		defer cancel()
		return withTrouble(f.Do(ctx, c.Timeout, farm.Stop))
	})
}

// withTrouble makes an error of a run that has ended, but may have lost something.
func withTrouble(view *farm.View, err error) (*farm.View, error) {
	if err == nil {
		if trouble := view.Status().Trouble(); trouble != "" {
			err = cli.WithStatus(cli.StatusDamaged, fmt.Errorf("run %d: %s", view.Run.Number, trouble))
		}
	}
	return view, err
}

type downCommand struct {
	farmChoice
	farmTimeout
}

func (c *downCommand) Run(parent *Command) error {
	return c.command(parent, printAccount, func(ctx context.Context, f *farm.Farm) (*farm.View, error) {
		ctx, cancel := c.bound(ctx)
		defer cancel()
		before, err := f.Record(ctx)
		if err != nil {
			return nil, err
		}
		if before.Goal == farm.Running {
			return withTrouble(f.Down(ctx, c.Timeout))
		}
		return f.Down(ctx, c.Timeout)
	})
}
