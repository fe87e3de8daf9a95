package jobscli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/jobs"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/slurm"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/version"
)

// crewFlags say how many workers a process has.
type crewFlags struct {
	Workers uint16 `default:"1" placeholder:"N" help:"Files in work at once, each in a workflow of its own."`
}

// newCrew returns workers that drain at SIGUSR1. tune changes a job's request for them.
func (f *crewFlags) newCrew(p *cli.Program, node string, output io.Writer, tune func(*jobs.Job)) (*jobs.Crew, error) {
	signals, drain := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, unix.SIGUSR1)
	go func() {
		<-signals
		close(drain)
	}()
	if f.Workers == 0 {
		return nil, cli.WithStatus(cli.StatusUsage, errors.New("--workers must be at least 1"))
	}
	return &jobs.Crew{
		Node: node, Version: version.Program(), Workers: int(f.Workers), Output: output, Drain: drain,
		Log: func(message string) { fmt.Fprintln(output, time.Now().Format(time.TimeOnly), jobs.Printable(message)) },
		Prepare: func(job *jobs.Job) (*topology.Plan, jobs.Fetcher, error) {
			tune(job)
			plan, err := cli.PlanOf(job, p.Catalog())
			if err != nil {
				return nil, nil, err
			}
			reader, _, err := fileReader(p, plan)
			if err != nil {
				return nil, nil, err
			}
			return plan, reader.Fetch, nil
		},
	}, nil
}

type workCommand struct {
	jobChoice
	crewFlags
	Node string `placeholder:"NAME" help:"This node's name in the site's register. By default the host's."`
	Stay bool   `help:"Wait for further jobs instead of exiting."`

	Memory   bytesize.Size `placeholder:"SIZE" help:"Bound on the buffers of all workers on this machine, in place of the job's."`
	Threads  uint16        `placeholder:"N" help:"Threads per device, in place of the job's."`
	Pipeline []string      `sep:"none" placeholder:"DEVICE:N" help:"Run N replicas of a device."`
	Set      []string      `sep:"none" placeholder:"DEVICE.OPTION=VALUE" help:"Set an option or setting that changes no result."`
}

func (c *workCommand) tune(job *jobs.Job) {
	request := &job.Request
	job.Memory, request.Threads = cmp.Or(int64(c.Memory), job.Memory), cmp.Or(int(c.Threads), request.Threads)
	request.Pipeline, request.Set = slices.Concat(request.Pipeline, c.Pipeline), slices.Concat(request.Set, c.Set)
}

func (c *workCommand) Run(p *cli.Program) error {
	host, _ := os.Hostname() // an empty name is refused
	crew, err := c.newCrew(p, cmp.Or(c.Node, os.Getenv("SLURMD_NODENAME"), host), os.Stderr, c.tune)
	if err != nil {
		return err
	}
	if err := nodes.CheckName(crew.Node); err != nil {
		return cli.WithStatus(cli.StatusUsage, fmt.Errorf("--node: %w", err))
	}
	return c.visit("work", func(ctx context.Context, queue *jobs.Queue) error {
		wanted := func(*jobs.Job) bool { return true }
		if c.Job != "" {
			named, err := queue.Find(ctx, c.Job)
			if err != nil {
				return err
			}
			wanted = func(job *jobs.Job) bool { return job.ID == named.ID }
		}
		served, err := crew.Work(ctx, queue, wanted, c.Stay)
		switch {
		case errors.Is(err, cli.ErrInterrupted):
			return fmt.Errorf("%w; unfinished tasks were handed back", err)
		case err != nil:
			return errors.New(jobs.Printable(err.Error()))
		case crew.Drained():
			return nil
		}
		if len(served) == 0 {
			fmt.Println("no job has a task left")
		}
		return concludeWork(ctx, queue, served)
	})
}

// concludeWork sums up the jobs that workers have seen to their end, and returns the worst status.
func concludeWork(ctx context.Context, queue *jobs.Queue, served []*jobs.Job) error {
	exit := 0
	for _, job := range served {
		var status *jobs.Status
		if err := jobs.Persist(ctx, func() (err error) { status, err = queue.Status(ctx, job); return err }); err != nil {
			return fmt.Errorf("job %s: %w", job.ID, err)
		}
		if status.Summarise(os.Stdout); exit != cli.StatusFailed {
			exit = cmp.Or(status.ExitStatus(), exit)
		}
		if os.Getenv("SLURM_JOB_ID") != "" && status.Over() && len(status.Slurm()) > 0 {
			_ = slurm.CancelPending(ctx, status.Slurm()...) // if they start after all, they find no task and exit
		}
	}
	return cli.Exit(exit)
}

type runCommand struct {
	jobFlags
	crewFlags
	followFlags
}

// localLease is long, since the workers and their queue die together.
const localLease = time.Hour

func (c *runCommand) Run(p *cli.Program) error {
	ctx, display := cli.UntilSignal(), newJobDisplay()
	defer display.close()
	crew, err := c.newCrew(p, "local", display, func(*jobs.Job) {})
	if err := cmp.Or(err, cli.WithStatus(cli.StatusUsage, c.check(true))); err != nil {
		return err
	}
	job, survey, err := c.survey(ctx, p)
	if err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	defer survey.Close()
	job.Lease = localLease
	status, err := c.runLocally(ctx, job, survey, crew, display)
	display.close()
	if status == nil || status.Completed+status.Damaged == 0 {
		err = errors.Join(err, survey.Unpin()) // so that a corrected command is not refused
		if errors.Is(err, jobs.ErrRefused) {
			return cli.WithStatus(cli.StatusUsage, err)
		}
	}
	if status == nil {
		return err
	}
	if status.Left == 0 {
		err = nil // the other workers have done the work of those that stopped
	} else {
		first, _, _ := strings.Cut(cmp.Or(err, errors.New("drained by SIGUSR1")).Error(), "\n")
		err = fmt.Errorf("%s; repeat the command to do what is missing", jobs.Printable(first))
	}
	return c.conclude(status, err)
}

// runLocally returns the status at which the crew has stopped, and why it has.
func (c *runCommand) runLocally(ctx context.Context, job *jobs.Job, survey *jobs.Survey, crew *jobs.Crew, display *jobDisplay) (*jobs.Status, error) {
	server, err := natsconn.Embed(job.ServerDir())
	defer os.RemoveAll(job.ServerDir()) //nolint:errcheck // it has only a token, which ends with the server
	if err != nil {
		return nil, err
	}
	defer server.Close()
	conn, err := server.Connect("driftline jobs run")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	queue, err := jobs.OpenPrivate(ctx, conn)
	if err == nil {
		_, err = queue.Submit(ctx, job, survey)
	}
	if err != nil {
		return nil, err
	}
	following, stop := context.WithCancel(ctx)
	defer stop()
	ended, err := c.follow(following, queue, job, display)
	if err != nil {
		return nil, err
	}
	crew.Workers = min(crew.Workers, max(1, job.Total-job.Found))
	cause := crew.Serve(ctx, queue, job)
	stop()
	<-ended
	status, err := queue.Status(context.WithoutCancel(ctx), job)
	return status, errors.Join(cause, err)
}
