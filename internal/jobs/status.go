package jobs

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// Status is how far a job is.
type Status struct {
	ID       string `json:"id"`
	Workflow string `json:"workflow"`
	Output   string `json:"output"`
	// Completed, Damaged, SetAside, Left and Missing add up to Total. Of those Left in the queue, some are Running.
	// Missing ones are neither there nor in the output folder, and are queued by a repeated submission.
	Total     int `json:"total"`
	Completed int `json:"completed"`
	Damaged   int `json:"damaged"`
	SetAside  int `json:"set_aside"`
	Left      int `json:"left"`
	Running   int `json:"running"`
	Missing   int `json:"missing"`
	// Found were committed before the latest submission.
	Found      int  `json:"found"`
	Submitting bool `json:"submitting"`
	// SecondsLeft is an estimate, or 0 without one.
	SecondsLeft float64 `json:"seconds_left"`

	// Troubles has the damaged tasks and those set aside.
	Troubles      []*Trouble     `json:"troubles"`
	Unusable      []string       `json:"unusable"`
	UnusableCount int            `json:"unusable_count"`
	Workers       []*WorkerState `json:"workers"`
	Living        int            `json:"living_workers"`
	// Work sums up that of all workers.
	Work WorkerState `json:"work"`

	job *Job
}

// Status returns the status of a job. While tasks are left, its time grows with the workers and the troubles, not with the tasks.
func (q *Queue) Status(ctx context.Context, job *Job) (*Status, error) {
	job, err := q.refresh(ctx, job)
	if err != nil {
		return nil, err
	}
	// Trouble is recorded before its task leaves the stream, so in this order none is taken for a success.
	waiting, taken, err := q.backlog(ctx, job)
	if err != nil {
		return nil, err
	}
	troubles, err := decodeAll[Trouble](ctx, q, job.troubleKeys())
	if err != nil {
		return nil, err
	}
	workers, err := decodeAll[WorkerState](ctx, q, job.workerKey(">"))
	if err != nil {
		return nil, err
	}
	s := newStatus(job, waiting+taken, troubles, workers)
	if s.Left == 0 && !s.Submitting {
		if committed, err := output(job.Output).committed(); err == nil { // it may be out of this machine's reach
			s.Missing = min(s.Completed, max(0, s.Completed+s.Damaged-committed))
			s.Completed -= s.Missing
		}
	}
	return s, nil
}

func newStatus(job *Job, left int, troubles []*Trouble, workers []*WorkerState) *Status {
	s := &Status{
		ID: job.ID, Workflow: job.Workflow, Output: job.Output, Total: max(job.Total, left), Left: left, Found: job.Found, Submitting: job.Submitting,
		Unusable: job.Unusable, UnusableCount: job.UnusableCount, Workers: workers, job: job,
	}
	s.Troubles = slices.DeleteFunc(troubles, func(t *Trouble) bool { return t.Damage == "" && !t.SetAside() })
	slices.SortFunc(s.Troubles, func(a, b *Trouble) int { return a.Number - b.Number })
	for _, trouble := range s.Troubles {
		if trouble.Address = ""; trouble.SetAside() {
			s.SetAside++
		} else {
			s.Damaged++
		}
	}
	s.Completed = max(0, s.Total-s.Left-s.SetAside-s.Damaged)
	slices.SortFunc(workers, func(a, b *WorkerState) int { return cmp.Or(a.Began.Compare(b.Began), strings.Compare(a.Name, b.Name)) })
	for _, worker := range slices.Backward(workers) { // the latest have the replicas that count
		s.Work.add(worker, true)
		if worker.Living(job) {
			if s.Living++; worker.Input != "" {
				s.Running++
			}
		}
	}
	s.Running = min(s.Running, s.Left)
	if s.Living > 0 && s.Work.Files > 0 {
		s.SecondsLeft = s.Work.Seconds / float64(s.Work.Files) * (float64(s.Left) - float64(s.Running)/2) / float64(max(1, min(s.Living, s.Left)))
	}
	return s
}

// followPeriod is the least time between two looks at a job.
const followPeriod = 500 * time.Millisecond

// Follow shows each status until the job is over, and returns the last.
func (q *Queue) Follow(ctx context.Context, job *Job, show func(*Status)) (last *Status, err error) {
	for ; err == nil; err = pause(ctx, followPeriod) {
		if err := Persist(ctx, func() error {
			status, err := q.Status(ctx, job)
			last = cmp.Or(status, last)
			return err
		}); err != nil {
			return last, err
		}
		// Workers report their last task as they leave.
		if show(last); last.Over() && last.Living == 0 {
			return last, nil
		}
	}
	return last, err
}

// Over reports whether no task can still come to a worker.
func (s *Status) Over() bool {
	return s.Left == 0 && (!s.Submitting || time.Since(s.job.Submitted) > submissionTime)
}

// Slurm returns the Slurm jobs that were started for it.
func (s *Status) Slurm() []string { return s.job.Slurm }

// ExitStatus is that of a command that was to see the job through.
func (s *Status) ExitStatus() int {
	switch {
	case s.Left+s.Missing > 0 || s.Submitting:
		return supervisor.ExitFailed
	case s.Damaged+s.SetAside+s.UnusableCount > 0:
		return supervisor.ExitDamaged
	}
	return supervisor.ExitDone
}

// limit returns the device whose replicas are the busiest, and how many would let it keep up with the next.
// That is 0 if replicas would not help.
func limit(devices []DeviceLoad) (busiest DeviceLoad, replicas int) {
	each := func(d DeviceLoad) float64 { return d.WorkSeconds / float64(d.Replicas) }
	devices = slices.SortedStableFunc(slices.Values(devices), func(a, b DeviceLoad) int { return cmp.Compare(each(b), each(a)) })
	if busiest = devices[0]; !busiest.Replicable || len(devices) == 1 {
		return busiest, 0
	}
	const mostGrowth = 8 // beyond this, the others' loads say little
	wanted := min(math.Round(busiest.WorkSeconds/max(each(devices[1]), 1e-9)), mostGrowth*float64(busiest.Replicas))
	return busiest, max(int(wanted), busiest.Replicas+1)
}

// Pace says how fast each worker is.
func (s *Status) Pace() string {
	return fmt.Sprintf("%s at %.3g s per timeframe and worker", english.Plural(s.Work.Timeframes, "timeframe", ""), s.Work.Seconds/float64(s.Work.Timeframes))
}

// Advice names the limiting device and what would help, or is empty if no timeframe has been processed.
func (s *Status) Advice() string {
	if s.Work.Timeframes == 0 || len(s.Work.Devices) == 0 {
		return ""
	}
	busiest, replicas := limit(s.Work.Devices)
	advice := fmt.Sprintf("%s limits, and was busy %.0f %% of the time", busiest.Name, min(100, 100*busiest.WorkSeconds/float64(busiest.Replicas)/s.Work.Seconds))
	if replicas == 0 {
		return advice + "; it cannot have replicas, so try more --workers"
	}
	return fmt.Sprintf("%s; with cores or GPUs to spare, try --pipeline %s:%d", advice, busiest.Name, replicas)
}
