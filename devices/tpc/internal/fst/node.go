package fst

import (
	"context"
	"errors"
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
	flags := t.addInput(t.onlineFlags("online")).add("memory", int64(t.Memory)).add("stop-timeout", patience).add("set", "tpc-qc-merger.period=0s")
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
	var status *supervisor.Status
	var err error
	if victim == nil {
		status, err = n.workflow.Ask(ctx, control.Request{Verb: "stop"})
	} else {
		_, err = n.workflow.Await(ctx, func(*supervisor.Status) bool { return false })
	}
	if ended, exited := errors.AsType[child.Ended](err); exited {
		report, cause := ended.Report, ended.Report.Failure
		n.workflow, status = nil, &supervisor.Status{Timeframes: report.Timeframes, Faults: report.Faults(), Totals: report.Totals}
		if victim != nil && cause != nil && cause.Device == victim.device && cause.Signal == "SIGKILL" {
			err = nil
		}
	}
	if status == nil {
		return farm.Counts{}, err
	}
	return countsOf(status).Plus(-1, countsOf(n.member.before)), err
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
