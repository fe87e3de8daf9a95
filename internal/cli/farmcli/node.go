package farmcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/console"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

type nodeCommand struct {
	List     nodeListCommand `cmd:"" help:"Show all nodes with their roles, versions and marks."`
	Move     nodeMoveCommand `cmd:"" help:"Drain a node, and give it the other kind of work."`
	MarkBad  markBadCommand  `cmd:"" help:"Drain a node, and keep it from all work."`
	MarkGood markGoodCommand `cmd:"" help:"Let a node that was marked bad work again."`
}

type nodeListCommand struct {
	JSON bool `help:"Print the list as JSON."`
}

func (c *nodeListCommand) Run(parent *Command) error {
	return parent.visit("command", func(s *site) error {
		all, err := s.register.List(s.ctx)
		if err != nil {
			return err
		} else if c.JSON {
			return cli.PrintJSON(append([]nodes.Node{}, all...))
		}
		table := console.Table{Columns: []string{"node", "role", "version", "mark", "activity"}}
		for _, node := range all {
			mark, activity := "good", node.Presence.Activity
			switch {
			case node.Seen.IsZero():
				activity = "has had no agent"
			case node.Presence.Left:
				activity = "exited " + humanize.Time(node.Seen)
			case !node.Here():
				activity = "was last heard of " + humanize.Time(node.Seen)
			}
			if node.Mark.Bad != "" {
				mark = fmt.Sprintf("bad since %s: %s", node.Mark.BadSince.Format(time.DateTime), node.Mark.Bad)
			}
			table.Rows = append(table.Rows, []string{node.Name, string(cmp.Or(node.Mark.Role, nodes.Online)), cmp.Or(node.Presence.Version, "-"), mark, activity})
		}
		printTable(os.Stdout, table)
		return nil
	})
}

// nodeChange has what all changes to a node have.
type nodeChange struct {
	Node    string        `arg:"" help:"The node's name."`
	Timeout time.Duration `default:"10m" help:"How long to wait for the node. The change holds either way."`
}

// apply gives change the farm that the node's agent serves, or nil if that is not there.
func (c *nodeChange) apply(parent *Command, mustBeKnown bool, change func(context.Context, *nodes.Register, *farm.Farm) (activity string, err error)) error {
	if err := nodes.CheckName(c.Node); err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	return parent.visit("command", func(s *site) error {
		ctx, cancel := context.WithTimeoutCause(s.ctx, c.Timeout, fmt.Errorf("%s have passed", c.Timeout))
		defer cancel()
		node, err := s.register.Node(ctx, c.Node)
		if err != nil {
			return err
		}
		if mustBeKnown && node.Seen.IsZero() && node.Mark == (nodes.Mark{}) {
			all, err := s.register.List(ctx)
			var names []string
			for _, known := range all {
				names = append(names, known.Name)
			}
			return errors.Join(err, cli.WithStatus(cli.StatusUsage, fmt.Errorf("there is no node %s%s", c.Node, suggest.Hint(c.Node, names))))
		}
		served, err := farm.OfNode(ctx, s.conn, s.register, c.Node)
		if err != nil {
			return err
		}
		activity, err := change(ctx, s.register, served)
		if err == nil {
			fmt.Printf("node %s %s\n", c.Node, logs.Printable(cmp.Or(activity, "has its new mark, but no agent at present")))
		}
		return err
	})
}

type nodeMoveCommand struct {
	nodeChange
	Role nodes.Role `arg:"" enum:"online,async" help:"One of ${enum}."`
}

func (c *nodeMoveCommand) Run(parent *Command) error {
	return c.apply(parent, true, func(ctx context.Context, register *nodes.Register, served *farm.Farm) (string, error) {
		if served == nil {
			return "", register.Move(ctx, c.Node, c.Role)
		}
		return served.Move(ctx, c.Node, c.Role)
	})
}

type markBadCommand struct {
	nodeChange
	Reason string `required:"" placeholder:"TEXT" help:"What is wrong with it."`
}

func (c *markBadCommand) Run(parent *Command) error {
	if strings.TrimSpace(c.Reason) == "" {
		return cli.WithStatus(cli.StatusUsage, errors.New("--reason is empty"))
	}
	return c.apply(parent, false, func(ctx context.Context, register *nodes.Register, served *farm.Farm) (string, error) {
		if err := register.MarkBad(ctx, c.Node, c.Reason); err != nil || served == nil {
			return "", err
		}
		return served.AwaitNode(ctx, c.Node, func(mark nodes.Mark) bool { return mark.Bad != "" })
	})
}

type markGoodCommand struct{ nodeChange }

func (c *markGoodCommand) Run(parent *Command) error {
	return c.apply(parent, true, func(ctx context.Context, register *nodes.Register, served *farm.Farm) (string, error) {
		if err := register.MarkGood(ctx, c.Node); err != nil || served == nil {
			return "", err
		}
		return served.AwaitNode(ctx, c.Node, func(mark nodes.Mark) bool { return mark.Bad == "" })
	})
}
