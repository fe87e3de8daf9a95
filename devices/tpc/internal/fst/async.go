package fst

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/stored"
	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// async runs tpc-async on the first timeframes of the kept run, and compares its files with the plain path and the truth.
func (t *test) async(ctx context.Context) error {
	report, err := t.runAsync(ctx)
	if err != nil {
		return fmt.Errorf("tpc-async: %w", err)
	}
	dir := t.folder.ofRun(asyncDir, keptRun)
	rows, err := ledger.Read(dir, "")
	if err != nil {
		return err
	}
	lost := t.timeframes() - min(len(rows), report.Timeframes.Completed)
	if t.log.Lost("tpc-async", lost); lost != 0 {
		t.checks.Lost += lost
		return fmt.Errorf("tpc-async completed %d of %d timeframes", report.Timeframes.Completed, t.timeframes())
	}
	var comparison stored.Comparison
	compared := map[uint32]bool{}
	for _, row := range rows {
		to := &comparison
		if compared[row.Counter] { // a farm's files may begin with a repeat, which is no further sample
			to = new(stored.Comparison)
		}
		if err := t.compare(ctx, to, dir, row); err != nil {
			return err
		}
		compared[row.Counter] = true
	}
	t.log.Exact("tpc-async against the plain path", true)
	t.checks.Figures = comparison.Figures()
	t.log.Efficiency("tpc-async", t.checks.Efficiency)
	fmt.Printf("Its clusters equal those of the plain Go path.\n%v\n", &comparison)
	if err := comparison.Judge(); err != nil {
		return err
	}
	t.logTimes("tpc-async, with start-up", float64(report.Totals["clusters"]), report.Seconds, report.CPUSeconds)
	return nil
}

func (t *test) runAsync(ctx context.Context) (*supervisor.Report, error) {
	log, err := t.folder.openLog("async")
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // nothing is buffered
	flags := t.hardwareFlags().add("input", fmt.Sprint(runsDir, "/", keptRun)).add("output", asyncDir).add("memory", int64(t.Memory)).
		add("stop-timeout", patience).add("set", fmt.Sprint("ctf-reader.max-timeframes=", t.timeframes()))
	workflow, err := child.Start(ctx, child.Config{Args: append(flags.args(), "tpc-async"), Dir: t.folder.dir, Env: t.folder.env(), Output: log})
	if err != nil {
		return nil, err
	}
	if _, err = workflow.Ask(ctx, control.Request{Verb: "start", Run: keptRun}); err == nil {
		_, err = workflow.Await(ctx, func(status *supervisor.Status) bool { return status.Drained })
	}
	report := workflow.Terminate(ctx)
	if err == nil && report.ExitStatus != supervisor.ExitDone {
		err = fmt.Errorf("its exit status is %d", report.ExitStatus)
	}
	if err == nil {
		err = t.checkGPU(report.Totals)
	}
	return report, err
}

// compare adds one timeframe of the asynchronous chain's files.
func (t *test) compare(ctx context.Context, to *stored.Comparison, dir string, row ledger.Row) error {
	defer debug.FreeOSMemory()
	want, err := t.expected(ctx, t.kept, row.Counter)
	if err != nil {
		return err
	}
	got, err := to.Add(dir, row.Number, t.folder.path(rawDir), int(row.Counter), t.simulation().Bz)
	if err == nil && !got.SameSet(want) {
		t.log.Exact("tpc-async against the plain path", false)
		return fmt.Errorf("%s: the %d clusters of timeframe %d differ from the %d of the plain path", dir, got.Clusters, row.Number, want.Clusters)
	}
	return errors.Join(err, ctx.Err())
}
