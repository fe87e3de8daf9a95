package jobscli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/console"
	"github.com/driftline-dpl/driftline/internal/jobs"
)

// followFlags say how a job is shown while a command waits for it.
type followFlags struct {
	Listen string `placeholder:"[HOST]:PORT" help:"Serve the job's progress as a page. By default on loopback."`
	Report string `placeholder:"FILE" help:"Write the job's last status as JSON."`
}

func (f *followFlags) check(waits bool) (err error) {
	if !waits && *f != (followFlags{}) {
		return errors.New("--listen and --report need --wait")
	}
	if f.Report != "" {
		f.Report, err = filepath.Abs(f.Report)
	}
	return cmp.Or(err, cli.CheckReportPath("--report", f.Report))
}

// jobDisplay is the terminal, for several goroutines.
type jobDisplay struct {
	*cli.Terminal
	close func()
}

func newJobDisplay() *jobDisplay {
	t := cli.NewTerminal(os.Stderr, true, func(line string) { fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), line) })
	return &jobDisplay{t, sync.OnceFunc(t.Close)}
}

// outcome is how the following of a job has ended.
type outcome struct {
	status *jobs.Status
	err    error
}

// follow shows a job's progress until it is over or the context ends.
func (f *followFlags) follow(ctx context.Context, queue *jobs.Queue, job *jobs.Job, display *jobDisplay) (<-chan outcome, error) {
	var latest atomic.Pointer[console.Board]
	latest.Store(&console.Board{Title: job.ID})
	closePage := func() {}
	if f.Listen != "" {
		server, err := console.ServeBoard(f.Listen, func() console.Board { return *latest.Load() })
		if err != nil {
			return nil, cli.WithStatus(cli.StatusUsage, fmt.Errorf("--listen: %w", err))
		}
		fmt.Fprintln(display, "console:", server.Address())
		closePage = server.Close
	}
	ended := make(chan outcome, 1)
	go func() {
		defer closePage()
		status, err := queue.Follow(ctx, job, func(status *jobs.Status) {
			display.Show(status.Line())
			latest.Store(boardOf(status))
		})
		ended <- outcome{status, err}
	}()
	return ended, nil
}

// await follows a job that others work at.
func (f *followFlags) await(ctx context.Context, queue *jobs.Queue, job *jobs.Job) error {
	display := newJobDisplay()
	defer display.close()
	ended, err := f.follow(ctx, queue, job, display)
	if err != nil {
		return err
	}
	last := <-ended
	if display.close(); errors.Is(last.err, cli.ErrInterrupted) {
		last.err = fmt.Errorf("%w; the job goes on", last.err)
	}
	if last.status == nil {
		return last.err
	}
	return f.conclude(last.status, last.err)
}

// conclude sums a job up. Without an error, the exit status is the job's.
func (f *followFlags) conclude(status *jobs.Status, cause error) error {
	status.Summarise(os.Stdout)
	if f.Report != "" {
		text, err := json.MarshalIndent(status, "", "  ")
		if err := errors.Join(err, cli.ReplaceFile(f.Report, append(text, '\n'))); err != nil {
			cause = errors.Join(cause, fmt.Errorf("the report could not be written: %w", err))
		}
	}
	return cmp.Or(cause, cli.Exit(status.ExitStatus()))
}

func boardOf(status *jobs.Status) *console.Board {
	const mostRows = 1000
	workers := console.Table{Title: "Workers", Columns: []string{"worker", "files", "timeframes", "activity"}}
	for _, worker := range status.Workers[max(0, len(status.Workers)-mostRows):] {
		workers.Rows = append(workers.Rows, []string{worker.Name, strconv.Itoa(worker.Files), strconv.Itoa(worker.Timeframes), status.Describe(worker)})
	}
	troubles := console.Table{Title: "Trouble", Columns: []string{"input", "outcome", "cause"}}
	for _, trouble := range status.Troubles[:min(len(status.Troubles), mostRows)] {
		outcome, cause := trouble.Describe()
		troubles.Rows = append(troubles.Rows, []string{trouble.Input, outcome, cause})
	}
	speed := console.Table{Title: "Speed", Columns: []string{"so far", "advice"}}
	if advice := status.Advice(); advice != "" {
		speed.Rows = [][]string{{status.Pace(), advice}}
	}
	board := &console.Board{
		Title: status.ID, Line: status.Line(), Done: status.Total - status.Left, Total: status.Total, Tables: []console.Table{speed, troubles, workers},
	}
	if len(status.Troubles) > 0 || status.Left > 0 && status.Living == 0 {
		board.Tone = "warn"
	}
	return board
}
