package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// warm is a worker's workflow, which lasts from task to task until it fails.
type warm struct {
	*shift
	session  string
	workflow *child.Workflow
	// memory is the size of its pool, as last worked out at sized.
	memory int64
	sized  time.Time
}

// sessionPrefix begins the session of every worker's workflow, by which a machine's workers know of each other.
const sessionPrefix = "worker-"

// ErrRefused says that the workflow would not start.
var ErrRefused = errors.New("the workflow was refused")

// descriptorPath is where another process of this user can open the file.
func descriptorPath(file *os.File) string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())
}

// prepare starts the workflow if it is not running, and gives it its present share of the memory.
func (w *warm) prepare(ctx context.Context) (err error) {
	if w.workflow != nil {
		select {
		case <-w.workflow.Done(): // between tasks, which is no file's fault
			w.workflow.Report()
			w.workflow = nil
		default:
		}
	}
	if w.workflow == nil {
		w.memory = w.fairShare(1)
		args := []string{
			w.job.ID, "--job=" + descriptorPath(w.jobFile), fmt.Sprint("--memory=", w.memory),
			fmt.Sprint("--max-in-flight=", w.job.MaxInFlight), fmt.Sprint("--watchdog=", w.job.Watchdog),
		}
		w.workflow, err = child.Start(ctx, child.Config{Args: args, Session: w.session, Output: w.Output})
		w.sized = time.Time{}
	}
	if err == nil && time.Since(w.sized) > time.Second {
		memory := w.fairShare(0)
		if w.sized = time.Now(); memory != w.memory {
			w.memory = memory
			_, err = w.workflow.Ask(ctx, control.Request{Verb: "resize", Memory: memory})
		}
	}
	if ended, ok := errors.AsType[child.Ended](err); ok && ended.Report.ExitStatus == supervisor.ExitRefused {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return w.orEnd(ctx, err)
}

// fairShare returns the size of a pool, once that many further workflows have started.
func (w *warm) fairShare(further int) int64 {
	sessions, _ := control.Sessions() // without them, its own workers still count
	sessions = slices.DeleteFunc(sessions, func(session string) bool { return !strings.HasPrefix(session, sessionPrefix) })
	ofGroup, _ := pool.Choose(0, w.processes*w.Workers) // the workflow refuses what cannot be
	return share(w.job.Memory, pool.Default(pool.Machine(), w.processes*w.Workers), ofGroup.Memory, w.Workers, len(sessions)+further)
}

// process has the workflow make the results of a task in a folder.
func (w *warm) process(ctx context.Context, c *claim, dir string) (*supervisor.Report, error) {
	watched, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if w.job.Watchdog > 0 {
		go watch(watched, w.workflow, w.job.Watchdog, stop)
	}
	status, err := w.workflow.Ask(watched, control.Request{Verb: "process", Task: &port.Task{Name: c.Input, Path: descriptorPath(c.file)}, Output: dir})
	if err != nil {
		return nil, w.orEnd(ctx, err)
	}
	return status.Task, nil
}

// watch is the watchdog's own watchdog: the worker's beats would otherwise keep a frozen supervisor's task for ever.
func watch(ctx context.Context, workflow *child.Workflow, limit time.Duration, giveUp func(error)) {
	for missed := 0; pause(ctx, limit/2) == nil; {
		asking, cancel := context.WithTimeout(ctx, limit/2)
		_, _ = workflow.Ask(asking, control.Request{Verb: "status"}) // any answer will do
		if missed++; asking.Err() == nil {
			missed = 0
		}
		if cancel(); missed == 2 { // one may be due to a suspension of the whole job
			giveUp(fmt.Errorf("the workflow's supervisor has not answered for %s", limit))
		}
	}
}

// signalSpread is the time within which a signal to the whole job, which may be what ended the workflow, reaches this process too.
const signalSpread = 300 * time.Millisecond

// orEnd ends the workflow after an error, so that it writes no more.
func (w *warm) orEnd(ctx context.Context, err error) error {
	if err != nil {
		if w.workflow != nil {
			w.workflow.Kill()
			w.workflow = nil
		}
		_ = pause(ctx, signalSpread) // the caller looks at the context
	}
	return err
}

// exitTime is what an idle workflow has to exit in good order.
const exitTime = 30 * time.Second

func (w *warm) close(ctx context.Context) {
	if w.workflow != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), exitTime)
		defer cancel()
		w.workflow.Terminate(ctx)
	}
}
