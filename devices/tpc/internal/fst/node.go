package fst

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// oneNode is the online chain as a single controlled workflow.
type oneNode struct {
	config child.Config
	log    *os.File
	// workflow is nil until the first run, and after a crash.
	workflow *child.Workflow
	member   *member
}

func (t *test) newNode() (*oneNode, error) {
	log, err := t.folder.openLog("online")
	flags := t.addInput(t.onlineFlags("online")).add("memory", int64(t.Memory)).add("stop-timeout", patience)
	args := append([]string{"tpc-sync", "tpc-gain-calib", "tpc-qc"}, flags.args()...)
	return &oneNode{config: child.Config{Args: args, Dir: t.folder.dir, Env: t.folder.env(), Output: log}, log: log}, err
}

func (n *oneNode) outputs() []string { return []string{runsDir} }

func (n *oneNode) start(ctx context.Context, run uint32) (_ []*member, err error) {
	if n.workflow == nil {
		if n.workflow, err = child.Start(ctx, n.config); err != nil {
			return nil, err
		}
		n.member = &member{name: "online", session: n.workflow.Session, reads: true, processes: true, status: new(supervisor.Status)}
	}
	n.member.before = n.member.status
	_, err = n.workflow.Ask(ctx, control.Request{Verb: "start", Run: run})
	return []*member{n.member}, err
}

func (n *oneNode) stop(ctx context.Context, victim *victim) (farm.Counts, error) {
	before := countsOf(n.member.before)
	if victim == nil {
		status, err := n.workflow.Ask(ctx, control.Request{Verb: "stop"})
		if err != nil {
			return farm.Counts{}, err
		}
		return countsOf(status).Plus(-1, before), nil
	}
	select {
	case <-n.workflow.Done():
	case <-ctx.Done():
		return farm.Counts{}, fmt.Errorf("the workflow has outlived %s: %w", victim.device, context.Cause(ctx))
	}
	report := n.workflow.Report()
	n.workflow = nil
	if cause := report.Failure; cause == nil || cause.Device != victim.device || cause.Signal != "SIGKILL" {
		return farm.Counts{}, fmt.Errorf("%s was killed, but the report says: %w", victim.device, child.Ended{Report: report})
	}
	return farm.Counts{Timeframes: report.Timeframes, Faults: report.Faults(), Totals: report.Totals}.Plus(-1, before), nil
}

func countsOf(status *supervisor.Status) farm.Counts {
	return farm.Counts{Timeframes: status.Timeframes, Faults: status.Faults, Totals: status.Totals}
}

func (n *oneNode) close(ctx context.Context) (err error) {
	if n.workflow != nil {
		if report := n.workflow.Terminate(ctx); report.Failure != nil && ctx.Err() == nil {
			err = child.Ended{Report: report}
		}
	}
	return errors.Join(err, n.log.Close())
}
