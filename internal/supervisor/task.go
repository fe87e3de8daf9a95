package supervisor

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/outfile"
)

// runTask makes a whole run of one file into one folder, and leaves its account for the answer.
// The lists of the workflow's report are then those of its latest task.
func (s *supervisor) runTask(request *control.Request) error {
	if request.Task == nil || request.Output == "" || s.state != Ready {
		return errors.New("process needs a file, a folder and a workflow that is READY")
	}
	r := &s.report
	r.Problems, r.BadInputs, r.BadInputCount, r.Conditions, r.StoppedEarly = nil, nil, 0, nil, false
	began, timeframes, totals, devices := time.Now(), r.Timeframes, maps.Clone(r.Totals), s.deviceReports()
	if err := s.begin(port.Run{Task: request.Task, Output: outfile.Folder{Dir: request.Output}}); err != nil {
		return err
	}
	if err := s.await(func() bool { return s.scheduler.Drained() || s.terminating }, 0); err != nil {
		return err
	}
	if err := s.stop(s.StopTimeout); err != nil {
		return err
	} else if s.terminating {
		return errEnded
	}
	task := &Report{
		Workflow: r.Workflow, Runs: 1, Seconds: time.Since(began).Seconds(), Totals: map[string]int64{}, Devices: s.deviceReports(),
		Problems: r.Problems, BadInputs: r.BadInputs, BadInputCount: r.BadInputCount, Conditions: r.Conditions, Notes: slices.Clone(r.Notes),
		Timeframes: Timeframes{
			r.Timeframes.Admitted - timeframes.Admitted, r.Timeframes.Completed - timeframes.Completed,
			r.Timeframes.Damaged - timeframes.Damaged, r.Timeframes.Failed - timeframes.Failed,
		},
	}
	for name, total := range r.Totals {
		if total != totals[name] || slices.Contains(s.Totals, name) {
			task.Totals[name] = total - totals[name]
		}
	}
	for i, before := range devices {
		task.Devices[i] = DeviceReport{Name: before.Name, WorkSeconds: task.Devices[i].WorkSeconds - before.WorkSeconds}
	}
	s.task = task
	return nil
}
