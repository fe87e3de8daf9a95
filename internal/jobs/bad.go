package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/driftline-dpl/driftline/internal/nodes"
)

// canRedoAFile tells a bad worker from a row of bad files, by trying an input that has been committed.
func (w *worker) canRedoAFile(ctx context.Context) bool {
	task := cmp.Or(w.output.anyCommitted(), w.lastSound)
	if task.Input == "" || w.warm.prepare(ctx) != nil {
		return false
	}
	w.Log(fmt.Sprintf("%d files have failed in a row: trying whether %s still works", maxStreak, task.Input))
	task.Number = -1
	c := newClaim(task)
	c.startReading(ctx, w.fetchRemote)
	defer w.drop(c)
	defer discard(w.attemptDir(c)) //nolint:errcheck // the next submission sweeps up
	_, err := w.attempt(ctx, c)
	return err == nil
}

// markBad returns the error with which a bad worker stops.
func (w *worker) markBad(ctx context.Context, what string, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	first, _, _ := strings.Cut(cause.Error(), "\n")
	reason := fmt.Errorf("%s in a row in job %s, the last with: %s", what, w.job.ID, first)
	if w.queue.private {
		return reason
	}
	blamed := false
	err := Persist(ctx, func() error {
		status, err := w.queue.Status(ctx, w.job)
		if err == nil {
			err = w.queue.change(ctx, w.job, func(job *Job) { blamed = job.Blame.lay(w.Node, status.Completed+status.Damaged) })
		}
		if err == nil && blamed {
			err = w.queue.register.MarkBad(ctx, w.Node, reason.Error())
		}
		return err
	})
	if err == nil && blamed {
		return fmt.Errorf("%w; node %s is marked bad", reason, w.Node)
	}
	return errors.Join(reason, err)
}

// checkNode refuses a node that is marked bad, or has another version.
func (w *worker) checkNode(ctx context.Context) error {
	var mark nodes.Mark
	if err := Persist(ctx, func() (err error) { mark, err = w.queue.register.Mark(ctx, w.Node); return err }); err != nil {
		return err
	}
	if err := mark.Refusal(w.Node, w.Version, w.job.Definition["version"]); err != nil {
		return barred{err}
	}
	return nil
}

// barred is the error of a node that may not work.
type barred struct{ error }
