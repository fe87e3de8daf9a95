package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/outfile"
)

// RunCommand is "run".
type RunCommand struct {
	Workflow WorkflowFlags `embed:""`

	Output    string `placeholder:"DIR" help:"Folder for the results."`
	Overwrite bool   `help:"Replace the results of an earlier run in that folder."`
	Report    string `placeholder:"FILE" help:"Write an account of the run as JSON, after a failure too."`

	Memory      bytesize.Size `placeholder:"SIZE" help:"Bound on all buffers. By default 55 % of the machine or control group."`
	Reserve     bytesize.Size `placeholder:"SIZE" help:"Memory kept free for the oldest timeframe, if its need is known. By default half."`
	MaxInFlight uint16        `placeholder:"N" help:"Bound on the timeframes in work. By default one more than there are processes."`

	Controlled  bool          `help:"Wait for commands from ctl instead of running once."`
	Session     string        `placeholder:"NAME" help:"Name under which ctl finds this workflow."`
	StopTimeout time.Duration `default:"1m" help:"How long a stop may take to drain. 0 is no limit."`
	Watchdog    time.Duration `default:"5m" help:"Stop when a device makes no progress for this long. 0 never does."`

	Observe observeFlags `embed:"" group:"Watching"`

	Job string `hidden:"" help:"The file in which a worker has put its job, which stands in for the workflow."`
}

// Run carries the command out.
func (c *RunCommand) Run(p *Program) error {
	// With a closed pipe or a busy terminal for output, the work still goes on.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	if c.Observe.quiet = c.Job != ""; p.Supervises {
		signal.Ignore(unix.SIGTTOU)
		return c.supervise(p)
	}
	if min(c.Watchdog, c.StopTimeout) < 0 {
		return WithStatus(StatusUsage, errors.New("--watchdog and --stop-timeout cannot be negative; 0 is no limit"))
	}
	if err := errors.Join(CheckReportPath("--report", c.Report), CheckReportPath("--html", c.Observe.HTML)); err != nil {
		return WithStatus(StatusUsage, err)
	}
	status, substitute, err := supervisor.RunChild(p.Args, p.Totals)
	switch {
	case err != nil:
		return fmt.Errorf("starting the supervisor: %w", err)
	case substitute != nil:
		return c.conclude(context.Background(), p, substitute, c.Observe.startLog())
	}
	return Exit(status)
}

func (c *RunCommand) supervise(p *Program) error {
	// All the supervisor's goroutines pass each message on in turn. On one thread, none has to be woken.
	runtime.GOMAXPROCS(1)
	parent, observers := supervisor.ParentSocket(), c.Observe.startLog()
	slog.SetDefault(observers.log.Logger()) // for devices' Declare and Recover
	report := new(supervisor.NewReport(p.Totals))
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	config, err := c.configure(p, parent)
	if err == nil {
		config.Interrupted = interrupt
		err = observers.watch(config, p.Views)
	}
	if err != nil {
		report.Refuse(err)
	} else {
		report = supervisor.Run(*config)
	}
	err = c.conclude(ctx, p, report, observers)
	_ = supervisor.TellConcluded(parent) // fails only if the parent is gone
	return err
}

func (c *RunCommand) configure(p *Program, parent *os.File) (*supervisor.Config, error) {
	catalog := p.Catalog()
	plan, made, err := c.plan(catalog)
	if err != nil {
		return nil, err
	}
	session := c.Session
	if c.Controlled {
		session = cmp.Or(session, control.DefaultSession)
	} else if plan.Conditions.NotAfter == 0 { // a batch job sees the database as it was at its start
		plan.Conditions.NotAfter = time.Now().UnixMilli()
	}
	return &supervisor.Config{
		Plan: plan, Memory: int64(c.Memory), Reserve: int64(c.Reserve), MaxInFlight: int(c.MaxInFlight),
		Output: outfile.Folder{Dir: c.Output, Overwrite: c.Overwrite}, Provenance: made, Totals: p.Totals,
		Controlled: c.Controlled, Session: session, Watchdog: c.Watchdog, StopTimeout: c.StopTimeout,
		Parent: parent, Recover: catalog.recover,
	}, nil
}

// lastWordsTime is how long a workflow that was told to end waits for its output to be read.
const lastWordsTime = 2 * time.Second

// conclude tells the user how the workflow went. The reports come first, since printing may block.
func (c *RunCommand) conclude(ctx context.Context, p *Program, report *supervisor.Report, observers *observers) error {
	err := observers.close(report)
	if c.Report != "" {
		text, jsonErr := report.JSON()
		err = errors.Join(err, jsonErr, ReplaceFile(c.Report, append(text, '\n')))
	}
	printed, stopWaiting := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { time.AfterFunc(lastWordsTime, stopWaiting) })
	go func() {
		defer stopWaiting()
		observers.log.Close()
		observers.terminal.Close()
		if report.Failure != nil && c.Observe.LogFormat == "text" && !c.Observe.quiet {
			fmt.Fprintf(os.Stderr, "%s: %s\n", p.Name, report.Failure.Describe())
		}
		if report.ExitStatus != StatusUsage && !c.Observe.quiet {
			printSummary(os.Stdout, report, c.Output)
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s: a report could not be written: %v\n", p.Name, err)
		}
	}()
	if <-printed.Done(); err != nil {
		return Exit(StatusFailed)
	}
	return Exit(report.ExitStatus)
}
