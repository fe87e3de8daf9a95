package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// WorkerState is what a worker says of itself, and of the tasks that it has committed.
type WorkerState struct {
	Name string `json:"name"`
	// Input is the one that its workflow has.
	Input string    `json:"input,omitempty"`
	Began time.Time `json:"began"`
	Seen  time.Time `json:"seen"`
	// Left says that it has stopped, and Stopped why, unless that was in good order.
	Left    bool   `json:"left,omitempty"`
	Stopped string `json:"stopped,omitempty"`

	Files      int `json:"files"`
	Timeframes int `json:"timeframes"`
	// Seconds is the time that its workflow took over them.
	Seconds float64          `json:"seconds"`
	Totals  map[string]int64 `json:"totals,omitempty"`
	Devices []DeviceLoad     `json:"devices,omitempty"`
	Notes   []string         `json:"notes,omitempty"`
}

// DeviceLoad is the work of one device, over all its replicas.
type DeviceLoad struct {
	Name        string  `json:"name"`
	Replicas    int     `json:"replicas"`
	Replicable  bool    `json:"replicable"`
	WorkSeconds float64 `json:"work_seconds"`
}

const mostNotes = 20

func (s *WorkerState) count(report *supervisor.Report) {
	task := WorkerState{Files: 1, Timeframes: report.Timeframes.Admitted, Seconds: report.Seconds, Totals: report.Totals, Notes: report.Notes}
	for _, device := range report.Devices {
		task.Devices = append(task.Devices, DeviceLoad{Name: device.Name, WorkSeconds: device.WorkSeconds})
	}
	s.add(&task, false)
}

// add adds another's work. Devices that it does not have are added only if adopting.
func (s *WorkerState) add(other *WorkerState, adopting bool) {
	s.Files, s.Timeframes, s.Seconds = s.Files+other.Files, s.Timeframes+other.Timeframes, s.Seconds+other.Seconds
	if s.Totals == nil {
		s.Totals = map[string]int64{}
	}
	for name, total := range other.Totals {
		s.Totals[name] += total
	}
	for _, device := range other.Devices {
		if at := slices.IndexFunc(s.Devices, func(d DeviceLoad) bool { return d.Name == device.Name }); at >= 0 {
			s.Devices[at].WorkSeconds += device.WorkSeconds
		} else if adopting {
			s.Devices = append(s.Devices, device)
		}
	}
	for _, note := range other.Notes {
		if len(s.Notes) < mostNotes && !slices.Contains(s.Notes, note) {
			s.Notes = append(s.Notes, note)
		}
	}
}

// Living reports whether the worker is still at the job.
func (s *WorkerState) Living(job *Job) bool { return !s.Left && time.Since(s.Seen) < job.Lease }

func (w *worker) update(change func(*WorkerState)) {
	w.stateLock.Lock()
	defer w.stateLock.Unlock()
	change(&w.state)
}

func (w *worker) report(ctx context.Context) error {
	var encoded json.RawMessage
	w.update(func(state *WorkerState) {
		state.Seen = time.Now()
		encoded, _ = json.Marshal(state) // its numbers are finite
	})
	return w.queue.register.Put(ctx, w.job.workerKey(w.name), encoded)
}

// beatsPerLease lets a few beats go missing. The period is a second at most, which keeps the status fresh.
const beatsPerLease = 5

// beat repeats something until the context ends. What fails is tried again with the next beat.
func (w *worker) beat(ctx context.Context, do func(context.Context)) {
	for do(ctx); pause(ctx, min(time.Second, w.job.Lease/beatsPerLease)) == nil; {
		do(ctx)
	}
}

// renew keeps the worker's tasks from being handed out again. It also dates their attempts,
// which keeps them when the queue has been away for longer than the lease.
func (w *worker) renew(context.Context) {
	w.held.Range(func(_, held any) bool {
		c := held.(*claim)
		_ = os.Chtimes(w.attemptDir(c), time.Time{}, time.Now())
		_ = c.message.InProgress()
		return true
	})
}

// checkIn reports, and notices what has become of the job.
func (w *worker) checkIn(ctx context.Context) {
	switch latest, err := w.queue.refresh(ctx, w.job); {
	case errors.Is(err, ErrCancelled):
		w.end(err)
	case err == nil:
		_ = w.report(ctx)
		if !latest.Submitted.Equal(w.job.Submitted) { // perhaps with other threads or replicas
			w.drain()
		}
	}
}

// leave says that the worker has stopped, and why. If that is lost, it counts as silent.
func (w *worker) leave(ctx context.Context, cause error) {
	if errors.Is(cause, ErrCancelled) {
		return
	}
	w.update(func(state *WorkerState) {
		if state.Left = true; cause != nil && !errors.Is(cause, errIdle) {
			state.Stopped = fmt.Sprintf("%.*s", longestCause, cause)
		}
	})
	_ = w.report(context.WithoutCancel(ctx))
}

// living returns the names of the job's workers, or none if they are not to be had.
func (w *worker) living(ctx context.Context) (names []string) {
	states, _ := decodeAll[WorkerState](ctx, w.queue, w.job.workerKey(">"))
	for _, state := range states {
		if state.Living(w.job) {
			names = append(names, state.Name)
		}
	}
	return names
}
