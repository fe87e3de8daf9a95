package supervisor

import (
	"maps"
	"os"

	"github.com/driftline-dpl/driftline/internal/scheduler"
)

// Status is a look at a living workflow.
type Status struct {
	Workflow string `json:"workflow"`
	PID      int    `json:"pid"`
	State    State  `json:"state"`
	Run      uint32 `json:"run"`
	// Drained says that the run's input has ended and all of it is processed.
	Drained bool `json:"drained"`
	// Timeframes counts over all runs. Of those without an outcome, InFlight are in work
	// and the rest wait for a writer to sync.
	Timeframes Timeframes       `json:"timeframes"`
	InFlight   int              `json:"in_flight"`
	Totals     map[string]int64 `json:"totals"`
	// Bottleneck is the device that holds the others up.
	Bottleneck  string          `json:"bottleneck,omitempty"`
	MemoryBytes int64           `json:"memory_bytes"`
	PoolBytes   int64           `json:"pool_bytes"`
	Processes   []ProcessStatus `json:"processes"`
}

// ProcessStatus is a look at one replica. The queue and the counts are those of its whole device.
type ProcessStatus struct {
	Name       string `json:"name"`
	PID        int    `json:"pid"`
	State      State  `json:"state"`
	Expendable bool   `json:"expendable,omitempty"`
	Activity   string `json:"activity"`
	Queued     int    `json:"queued"`
	scheduler.Stats
	Restarts int `json:"restarts,omitempty"`
}

func (s *supervisor) timeframes() Timeframes {
	timeframes := s.report.Timeframes
	if s.scheduler != nil {
		unjudged, _ := s.scheduler.Unjudged()
		timeframes.Admitted += unjudged
	}
	return timeframes
}

// overview is the status without its processes.
func (s *supervisor) overview() *Status {
	status := &Status{
		Workflow: s.Plan.Name, PID: os.Getpid(), State: s.state, Timeframes: s.timeframes(),
		Totals: maps.Clone(s.report.Totals), MemoryBytes: s.size.Memory,
	}
	if s.scheduler != nil {
		_, status.InFlight = s.scheduler.Unjudged()
		status.Bottleneck, status.PoolBytes = s.scheduler.Bottleneck(), s.pool.Resident()
	}
	if s.run != nil {
		status.Run, status.Drained = s.run.Number, s.run.admitting && s.scheduler.Drained()
	}
	return status
}

func (s *supervisor) status() *Status {
	status := s.overview()
	for _, slot := range s.slots {
		process := ProcessStatus{Name: slot.name, State: slot.state(), Expendable: slot.device.Expendable, Restarts: slot.restarts}
		if slot.process != nil {
			process.PID = slot.process.pid
		}
		if s.scheduler != nil {
			process.Activity = s.activityOf(slot)
			process.Queued, process.Stats = s.scheduler.Queued(slot.deviceIndex), s.scheduler.Stats(slot.deviceIndex)
		}
		status.Processes = append(status.Processes, process)
	}
	return status
}

func (s *supervisor) activityOf(slot *slot) string {
	switch p := slot.process; {
	case p == nil || p.dropped:
		return "is down"
	case p.ordered != "":
		return "is " + string(p.ordered)
	case p.waitReason != "":
		return "waits for " + p.waitReason
	case p.state != Running:
		return "is idle"
	}
	return s.scheduler.Explain(slot.worker)
}
