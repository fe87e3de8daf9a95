// Package jobscli has the commands that run a workflow over many files.
package jobscli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/jobs"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/slurm"
)

// Command is "jobs".
type Command struct {
	Run    runCommand    `cmd:"" help:"Run a job on this machine."`
	Submit submitCommand `cmd:"" help:"Queue a job for a farm's workers."`
	Work   workCommand   `cmd:"" help:"Work at the queued jobs."`
	Status statusCommand `cmd:"" help:"Show how far jobs are."`
	Retry  retryCommand  `cmd:"" help:"Queue the files again that were set aside."`
	Cancel cancelCommand `cmd:"" help:"Take a job out of the queue, and stop its workers. Its results stay."`
}

// ownFlags reach no device. Its options of these names need --set.
var ownFlags = []string{"nats", "nats-creds", "nats-ca", "nats-cert", "nats-key", "workers", "wait", "lease", "slurm", "slurm-option"}

// New returns the command, with the flags of the program's devices.
func New(p *cli.Program) *Command {
	c := new(Command)
	c.Run.Workflow.Offer(p.Devices, ownFlags...)
	c.Submit.Workflow.Offer(p.Devices, ownFlags...)
	return c
}

// queueFlags lead to a site's queue.
type queueFlags struct {
	NATS natsconn.Options `embed:""`
}

// visit calls a command with the queue.
func (f *queueFlags) visit(name string, command func(context.Context, *jobs.Queue) error) error {
	if err := f.NATS.Check(); err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	if err := f.NATS.MakePathsAbsolute(); err != nil {
		return err
	}
	ctx := cli.UntilSignal()
	conn, err := f.NATS.Connect("driftline jobs " + name)
	if err != nil {
		return err
	}
	defer conn.Close()
	queue, err := jobs.Open(ctx, conn)
	if err != nil {
		return err
	}
	if err = command(ctx, queue); errors.Is(err, jobs.ErrNoJob) {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	return err
}

// jobChoice names a job in a site's queue.
type jobChoice struct {
	queueFlags
	Job string `arg:"" optional:"" help:"A job's name or output folder."`
}

func (c *jobChoice) visitJob(name string, command func(context.Context, *jobs.Queue, *jobs.Job) error) error {
	return c.visit(name, func(ctx context.Context, queue *jobs.Queue) error {
		job, err := queue.Find(ctx, c.Job)
		if err != nil {
			return err
		}
		return command(ctx, queue, job)
	})
}

type submitCommand struct {
	jobFlags
	queueFlags
	followFlags
	slurmFlags
	Wait  bool          `help:"Follow the job to its end, and exit with its status."`
	Lease time.Duration `default:"30s" help:"The silence after which a worker's tasks go to others."`
}

func (c *submitCommand) Validate() error {
	if c.Lease < time.Second {
		return errors.New("--lease must be at least 1s")
	}
	return c.followFlags.check(c.Wait)
}

func (c *submitCommand) Run(p *cli.Program) error {
	if err := c.slurmFlags.check(); err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	return c.visit("submit", func(ctx context.Context, queue *jobs.Queue) error {
		job, survey, err := c.survey(ctx, p)
		if err != nil {
			return cli.WithStatus(cli.StatusUsage, err)
		}
		job.Lease = c.Lease
		added, err := queue.Submit(ctx, job, survey)
		if survey.Close(); err != nil {
			return err
		}
		fmt.Printf("%s: queued %d of %d files; %d are done\n", job.ID, added, job.Total, job.Found)
		if err := c.start(ctx, queue, job, c.NATS, job.Total-job.Found); err != nil {
			return err
		}
		if c.Wait {
			ctx, stop := context.WithCancelCause(ctx)
			defer stop(nil)
			if c.Slurm {
				go func() { stop(awaitDesertion(ctx, queue, job)) }()
			}
			return c.await(ctx, queue, job)
		}
		for _, cause := range job.Unusable {
			fmt.Println("  no task:", jobs.Printable(cause))
		}
		if job.UnusableCount > 0 {
			return cli.Exit(cli.StatusDamaged)
		}
		return nil
	})
}

// slurmFlags ask Slurm for workers.
type slurmFlags struct {
	Slurm       bool     `help:"Start workers as a Slurm array."`
	Workers     uint16   `placeholder:"N" help:"The size of that array. By default 1."`
	SlurmOption []string `sep:"none" placeholder:"NAME[=VALUE]" help:"One of sbatch's long options, such as partition=async."`
}

func (f *slurmFlags) check() error {
	if !f.Slurm && (f.Workers > 0 || f.SlurmOption != nil) {
		return errors.New("--workers and --slurm-option need --slurm; without it, start workers with jobs work")
	}
	_, err := (&slurm.Job{Options: f.SlurmOption}).Script()
	return err
}

// start starts no more workers than there are tasks.
func (f *slurmFlags) start(ctx context.Context, queue *jobs.Queue, job *jobs.Job, servers natsconn.Options, tasks int) error {
	if !f.Slurm || tasks == 0 {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	array := slurm.Job{
		Name: job.ID, Tasks: min(max(1, int(f.Workers)), tasks), Dir: job.Dir, LogDir: job.LogDir(),
		Options: append([]string{"requeue"}, f.SlurmOption...), Command: append([]string{self, "jobs", "work", job.ID}, servers.Args()...),
	}
	var id string
	if err = os.MkdirAll(array.LogDir, 0o777); err == nil {
		id, err = array.Submit(ctx)
	}
	if err != nil {
		return fmt.Errorf("the tasks are queued, but no worker was started: %w", err)
	}
	fmt.Printf("%s: Slurm array %s of %d; its logs go to %s\n", job.ID, id, array.Tasks, jobs.Printable(array.LogDir))
	return queue.NoteSlurm(ctx, job, id)
}

// awaitDesertion returns once Slurm has no worker left for a job that needs one.
func awaitDesertion(ctx context.Context, queue *jobs.Queue, job *jobs.Job) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(5 * time.Second):
		}
		if status, err := queue.Status(ctx, job); err == nil && status.Left > 0 && status.Living == 0 {
			if active, err := slurm.Active(ctx, job.ID); err == nil && !active {
				return errors.New("all of Slurm's workers have ended, and tasks are left; see their logs in " + job.LogDir() + ", and repeat the command")
			}
		}
	}
}

type statusCommand struct {
	jobChoice
	followFlags
	Wait bool `help:"Follow the job to its end, and exit with its status."`
	JSON bool `help:"Print a list of statuses as JSON."`
}

func (c *statusCommand) Validate() error {
	if c.Wait && c.JSON {
		return errors.New("with --wait, give --report FILE for JSON")
	}
	return c.check(c.Wait)
}

func (c *statusCommand) Run() error {
	if c.Wait {
		return c.visitJob("status", c.await)
	}
	return c.visit("status", func(ctx context.Context, queue *jobs.Queue) (err error) {
		chosen := make([]*jobs.Job, 1)
		if c.Job == "" {
			chosen, err = queue.Jobs(ctx)
		} else {
			chosen[0], err = queue.Find(ctx, c.Job)
		}
		statuses := make([]*jobs.Status, len(chosen))
		for i := 0; i < len(chosen) && err == nil; i++ {
			statuses[i], err = queue.Status(ctx, chosen[i])
		}
		switch {
		case err != nil:
			return err
		case c.JSON:
			return cli.PrintJSON(statuses)
		case len(statuses) == 0:
			fmt.Println("the queue has no job")
		}
		for _, status := range statuses {
			status.Summarise(os.Stdout)
		}
		return nil
	})
}

type retryCommand struct {
	jobChoice
	slurmFlags
}

func (c *retryCommand) Run() error {
	if err := c.check(); err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	return c.visitJob("retry", func(ctx context.Context, queue *jobs.Queue, job *jobs.Job) error {
		added, err := queue.Retry(ctx, job)
		if err != nil {
			return err
		}
		fmt.Printf("%s: queued %d of %d files again\n", job.ID, added, job.Total)
		status, err := queue.Status(ctx, job)
		if err != nil {
			return err
		}
		return c.start(ctx, queue, job, c.NATS, status.Left)
	})
}

type cancelCommand struct{ jobChoice }

func (c *cancelCommand) Run() error {
	return c.visitJob("cancel", func(ctx context.Context, queue *jobs.Queue, job *jobs.Job) error {
		if err := queue.Cancel(ctx, job); err != nil {
			return err
		}
		fmt.Printf("%s: cancelled; what was committed stays in %s\n", job.ID, jobs.Printable(job.Output))
		if len(job.Slurm) > 0 {
			return slurm.Cancel(ctx, job.Slurm...)
		}
		return nil
	})
}
