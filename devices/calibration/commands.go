package calibration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/dpl/app"
)

type commands struct {
	Serve    serveCommand    `cmd:"" help:"Run a server, or a caching proxy."`
	Put      putCommand      `cmd:"" help:"Upload a file as an object."`
	Send     sendCommand     `cmd:"" help:"Upload the objects that a workflow has left in its spool."`
	Get      getCommand      `cmd:"" help:"Download the object that is valid at a time."`
	Ls       listCommand     `cmd:"" help:"List objects and folders."`
	Snapshot snapshotCommand `cmd:"" help:"Copy the objects of one time to a folder that --ccdb and O2 can read."`
}

func usage(err error) error { return app.WithStatus(app.StatusUsage, err) }

// runCommand runs a command until an interrupt.
func runCommand(run func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := run(ctx)
	if errors.Is(err, ccdb.ErrInvalid) {
		return usage(err)
	}
	return err
}

// connection is the flags of every command that is a client.
type connection struct {
	Base        string        `name:"ccdb" required:"" placeholder:"URL|DIR" help:"The server. For reading it may be a snapshot folder, or a list."`
	Patience    time.Duration `default:"30s" help:"How long to retry."`
	credentials `embed:""`
}

// with runs a command with its client.
func (c *connection) with(run func(context.Context, *ccdb.Client) error) error {
	warnings := &rate.Sometimes{Interval: 5 * time.Second}
	client, err := c.open(c.Base, ccdb.Config{Patience: cmp.Or(c.Patience, -1), MaxBytes: 1 << 60, OnWait: func(why error) {
		warnings.Do(func() { fmt.Fprintln(os.Stderr, "waiting:", why) })
	}})
	if err != nil {
		return usage(err)
	}
	defer client.Close()
	return runCommand(func(ctx context.Context) error { return run(ctx, client) })
}

// filters narrow a lookup or a listing.
type filters struct {
	Meta      pairs        `sep:"none" placeholder:"KEY=VALUE" help:"Only objects with this metadata."`
	NotBefore ccdb.Instant `placeholder:"TIME" help:"Only objects created at this time or later."`
	NotAfter  ccdb.Instant `placeholder:"TIME" help:"Only objects created at this time or earlier."`
}

func (f *filters) query(path string, time ccdb.Instant) (ccdb.Query, error) {
	metadata, err := f.Meta.metadata()
	return ccdb.Query{Path: cleanPath(path), Time: int64(time), Metadata: metadata, NotBefore: int64(f.NotBefore), NotAfter: int64(f.NotAfter)}, err
}

func describe(object *ccdb.Object) string {
	return fmt.Sprintf("%s, object %s, valid from %s until %s", object.Path, object.ID, ccdb.Instant(object.From), ccdb.Instant(object.Until))
}
