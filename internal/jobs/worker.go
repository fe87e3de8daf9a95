package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// worker takes one task after another through its warm workflow. While that has a task, the
// next one's input is read, and the last one's output is committed.
type worker struct {
	*shift
	// name is NODE/SUFFIX.
	name string
	warm warm
	// held maps the sequence of each task that it holds to its claim.
	held sync.Map
	// late is a request for a task that was not waited for.
	late jetstream.MessageBatch

	ahead *claim
	// committing has the outcome of the commit of finished, if one is under way.
	committing chan error
	finished   *claim
	streak     streak
	// lastSound is the latest task that its workflow has completed.
	lastSound Task

	stateLock sync.Mutex
	state     WorkerState
}

// ErrNoRoom says that a worker has stopped for a full disk.
var ErrNoRoom = errors.New("the disk is full")

// idleWait is how long an idle worker waits for a task before it looks whether any can still come.
const idleWait = time.Second

// serve works until there is nothing more to do, it is to drain, or the context ends.
func (w *worker) serve(ctx context.Context) (err error) {
	beating, stopBeating := context.WithCancel(ctx)
	var heart sync.WaitGroup
	heart.Go(func() { w.beat(beating, w.renew) })
	heart.Go(func() { w.beat(beating, w.checkIn) })
	for err == nil {
		var c *claim
		if c, err = w.next(ctx); c == nil {
			break
		}
		err = w.take(ctx, c)
	}
	if w.ahead != nil {
		w.handBack(w.ahead, 0)
	}
	err = cmp.Or(err, w.settle(ctx))
	if w.late != nil {
		go func() { // as long as the process lasts
			for message := range w.late.Messages() {
				_ = message.Nak() // or else the lease runs out
			}
		}()
	}
	stopBeating()
	heart.Wait()
	w.leave(ctx, err)
	w.warm.close(ctx)
	return err
}

// next returns nil when there is to be no next task.
func (w *worker) next(ctx context.Context) (c *claim, err error) {
	for wait := time.Duration(0); ; wait = idleWait {
		if w.isDraining() || ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err := w.checkNode(ctx); err != nil {
			return nil, err
		}
		if c, w.ahead = w.ahead, nil; c != nil {
			return c, nil
		}
		if c, err = w.fetch(ctx, wait); c != nil || err != nil {
			return c, err
		}
		if err := w.settle(ctx); err != nil {
			return nil, err
		}
		w.endIfIdle(ctx, wait > 0)
	}
}

// take sees a task through the workflow, unless that is not for this worker to do. An error stops the worker.
func (w *worker) take(ctx context.Context, c *claim) error {
	if err := w.warmUp(ctx); err != nil {
		w.handBack(c, 0)
		return err
	}
	if mine, err := w.admit(ctx, c); err != nil {
		w.handBack(c, 0)
		return err
	} else if !mine {
		return nil
	}
	w.update(func(state *WorkerState) { state.Input = c.Input })
	report, err := w.attempt(ctx, c)
	w.update(func(state *WorkerState) { state.Input = "" })
	stop := w.settle(ctx)
	if err != nil {
		return cmp.Or(stop, w.fail(ctx, c, err))
	}
	if w.streak = nil; report.Timeframes.Completed > 0 {
		w.lastSound = c.Task
	}
	committing := make(chan error, 1)
	w.finished, w.committing = c, committing
	go func() { committing <- w.commit(ctx, c, report) }()
	return stop
}

// warmUp readies the workflow. What goes wrong over that is no file's fault.
func (w *worker) warmUp(ctx context.Context) error {
	for tries := 1; ; tries++ {
		err := w.warm.prepare(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, ErrRefused) {
			return cmp.Or(context.Cause(ctx), err)
		}
		if w.Log("the workflow did not start: " + err.Error()); tries == maxStreak {
			return w.markBad(ctx, fmt.Sprintf("it failed to start %d times", tries), err)
		}
	}
}

// admit reports whether the worker is to attempt a task. If not, it has been dealt with, or there is an error.
func (w *worker) admit(ctx context.Context, c *claim) (bool, error) {
	unfinished, err := w.output.takeOver(c.Task, w.job.Lease/2)
	if errors.Is(err, errTended) {
		w.handBack(c, w.job.Lease/2)
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("the job's output folder is gone or out of reach: %w", err)
	}
	if manifest, err := ReadManifest(w.output.folder(c.Folder)); err == nil {
		return false, w.acknowledge(ctx, c, manifest)
	}
	if !c.again {
		return true, nil
	}
	trouble, err := w.history(ctx, c)
	for _, worker := range unfinished {
		if err == nil {
			failure := Failure{Worker: strings.Replace(worker, "@", "/", 1), Cause: fmt.Sprintf("its worker died, or was silent for %s", w.job.Lease)}
			w.Log(fmt.Sprintf("%s: taking over from %s", c.Input, failure.Worker))
			trouble, err = w.recordFailure(ctx, c, failure)
		}
	}
	switch {
	case err != nil:
		return false, err
	case trouble.SetAside():
		w.conclude(ctx, c)
		return false, nil
	case len(trouble.Failures) > 0 && trouble.leaveToOthers(w.name, w.living(ctx)):
		w.handBack(c, retryPause)
		return false, nil
	}
	return true, nil
}

func (w *worker) attemptDir(c *claim) string {
	return w.output.attempt(c.Task, strings.Replace(w.name, "/", "@", 1))
}

func (w *worker) attempt(ctx context.Context, c *claim) (*supervisor.Report, error) {
	if err := begin(w.attemptDir(c)); err != nil {
		return nil, unfit{err}
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(func() {
		// Near the end, a task in reserve would be missed by an idle worker.
		if waiting, taken, err := w.queue.backlog(ctx, w.job); err == nil && waiting > taken && w.ahead == nil && !w.isDraining() {
			w.ahead, _ = w.fetch(ctx, 0) // next meets the same error
		}
	})
	if <-c.opened; c.openErr != nil {
		return nil, c.openErr
	}
	report, err := w.warm.process(ctx, c, w.attemptDir(c))
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(causesOf(report), blamesStorage); at >= 0 {
		return nil, errors.New(causesOf(report)[at])
	}
	return report, nil
}

// unfit is the error of a worker that can do none of the job's tasks. It counts against no file.
type unfit struct{ error }

// commit runs beside the next attempt.
func (w *worker) commit(ctx context.Context, c *claim, report *supervisor.Report) error {
	input, err := c.checked()
	if err != nil {
		return err
	}
	manifest := newManifest(w.job, input, report)
	if err := manifest.seal(ctx, w.attemptDir(c)); err != nil {
		return err
	}
	if err := w.output.commit(w.attemptDir(c), c.Task); errors.Is(err, fs.ErrExist) {
		if manifest, err = ReadManifest(w.output.folder(c.Folder)); err != nil {
			return fmt.Errorf("%s is in the way, and is no result of this job: %w", w.output.folder(c.Folder), err)
		}
		_, _ = discard(w.attemptDir(c)) // the next submission sweeps up
		return w.acknowledge(ctx, c, manifest)
	} else if err != nil {
		return err
	}
	w.update(func(state *WorkerState) { state.count(report) })
	if len(manifest.Causes) > 0 {
		w.Log(fmt.Sprintf("%s is damaged: %s", c.Input, strings.TrimPrefix(firstCause(manifest.Causes), c.Input+": ")))
	}
	return w.acknowledge(ctx, c, manifest)
}

func (w *worker) acknowledge(ctx context.Context, c *claim, manifest *Manifest) error {
	if damage := firstCause(manifest.Causes); damage != "" {
		if _, err := w.record(ctx, c, func(trouble *Trouble) { trouble.Damage = fmt.Sprintf("%.*s", longestCause, damage) }); err != nil {
			return err
		}
	}
	w.conclude(ctx, c)
	return nil
}

// settle waits for the commit under way.
func (w *worker) settle(ctx context.Context) error {
	committing := w.committing
	if w.committing = nil; committing != nil {
		if err := <-committing; err != nil {
			return w.fail(ctx, w.finished, err)
		}
	}
	return nil
}

// fail deals with an attempt that has failed. An error stops the worker.
func (w *worker) fail(ctx context.Context, c *claim, cause error) error {
	wasOurs, err := discard(w.attemptDir(c))
	_, isUnfit := errors.AsType[unfit](cause)
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case lacksRoom(cause.Error()):
		err = fmt.Errorf("%w: %w", ErrNoRoom, cause)
	case isUnfit:
		err = cause
	case !wasOurs || errors.Is(cause, errTakenOver):
		w.Log(c.Input + ": " + errTakenOver.Error())
		w.drop(c)
		return nil
	}
	var trouble Trouble
	if err == nil {
		trouble, err = w.recordFailure(ctx, c, Failure{Worker: w.name, Cause: cause.Error()})
	}
	if err != nil {
		w.handBack(c, 0)
		return err
	}
	w.Log(fmt.Sprintf("%s failed (%d of %d): %v", c.Input, len(trouble.Failures), maxFailures, cause))
	if trouble.SetAside() {
		w.conclude(ctx, c)
	} else {
		w.handBack(c, retryPause)
	}
	if !w.streak.add(w.name, &trouble) {
		return nil
	}
	if w.streak = nil; w.canRedoAFile(ctx) {
		return nil
	}
	return w.markBad(ctx, fmt.Sprintf("it failed %d different files", maxStreak), cause)
}
