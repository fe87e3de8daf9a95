package supervisor

import (
	"maps"
	"os"
	"strings"

	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/scheduler"
)

// Status is a look at a living workflow.
type Status struct {
	Workflow string `json:"workflow"`
	PID      int    `json:"pid"`
	State    State  `json:"state"`
	Run      uint32 `json:"run"`
	// Seconds is the time since the supervisor's start.
	Seconds float64 `json:"seconds"`
	// Drained says that the run's input has ended and all of it is processed.
	Drained bool `json:"drained"`
	// Timeframes counts over all runs. Of those without an outcome, InFlight are in work
	// and the rest wait for a writer to sync.
	Timeframes Timeframes       `json:"timeframes"`
	InFlight   int              `json:"in_flight"`
	Totals     map[string]int64 `json:"totals"`
	// Faults is [Report.Faults] so far.
	Faults int `json:"faults,omitempty"`
	// Bottleneck is the device that holds the others up. Reason says how, or else why the workflow failed.
	Bottleneck string `json:"bottleneck,omitempty"`
	Reason     string `json:"reason,omitempty"`
	// Stalled says that the watchdog has warned of a critical device.
	Stalled     bool            `json:"stalled,omitempty"`
	MemoryBytes int64           `json:"memory_bytes"`
	PoolBytes   int64           `json:"pool_bytes"`
	Processes   []ProcessStatus `json:"processes"`
	// Task is in the answer to process, and accounts for that run alone.
	Task *Report `json:"task,omitempty"`
}

// ProcessStatus is a look at one replica. The queue and the counts are those of its whole device.
type ProcessStatus struct {
	Name       string `json:"name"`
	Device     string `json:"device"`
	Replica    int    `json:"replica"`
	PID        int    `json:"pid"`
	State      State  `json:"state"`
	Expendable bool   `json:"expendable,omitempty"`
	Activity   string `json:"activity"`
	Queued     int    `json:"queued"`
	scheduler.Stats
	Restarts int `json:"restarts,omitempty"`

	// Load is the part of the last seconds that it worked.
	Load float64 `json:"load"`
	// It worked, or waited for memory or something outside. Its timeframes waited in the queue.
	WorkSeconds    float64 `json:"work_seconds"`
	MemorySeconds  float64 `json:"memory_wait_seconds"`
	OutsideSeconds float64 `json:"outside_wait_seconds"`
	QueueSeconds   float64 `json:"queue_wait_seconds"`
	// These are complete only in the answer to a request for the status.
	CPUSeconds   float64 `json:"cpu_seconds"`
	PrivateBytes int64   `json:"private_bytes"`
}

// Processed returns how many timeframes have left the devices.
func (s *Status) Processed() int { return s.Timeframes.Admitted - s.InFlight }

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
		Workflow: s.Plan.Name, PID: os.Getpid(), State: s.state, Seconds: s.now.Seconds(), Timeframes: s.timeframes(),
		Totals: maps.Clone(s.report.Totals), Faults: s.report.Faults(), MemoryBytes: s.size.Memory,
	}
	if s.scheduler != nil {
		_, status.InFlight = s.scheduler.Unjudged()
		status.PoolBytes = s.pool.Resident()
	}
	if status.Bottleneck, status.Reason = s.diagnose(); s.report.Failure != nil {
		status.Bottleneck, _, _ = strings.Cut(s.report.Failure.Device, ":")
		status.Reason = s.report.Failure.Message
	}
	if s.run != nil {
		status.Run, status.Drained = s.run.Number, s.run.admitting && s.scheduler.Drained()
	}
	return status
}

func (s *supervisor) status() *Status {
	status := s.overview()
	for _, slot := range s.slots {
		m := slot.meter
		m.enter(idle, s.now)
		process := ProcessStatus{
			Name: slot.name, Device: slot.device.Name, Replica: slot.replica, State: slot.state(), Expendable: slot.device.Expendable,
			Stats: s.statsOf(slot.deviceIndex), Restarts: slot.restarts, Load: m.shares[working], CPUSeconds: slot.cpuSeconds,
			WorkSeconds: m.spent[working].Seconds(), MemorySeconds: m.spent[awaitingMemory].Seconds(),
			OutsideSeconds: m.spent[awaitingOutside].Seconds(), QueueSeconds: m.queued.Seconds(),
		}
		if p := slot.process; p != nil {
			process.PID, status.Stalled = p.pid, status.Stalled || p.warned && !slot.device.Expendable
		}
		if s.scheduler != nil {
			process.Activity, process.Queued = s.activityOf(slot), s.scheduler.Queued(slot.deviceIndex)
		}
		status.Processes = append(status.Processes, process)
	}
	return status
}

// statsOf returns a device's counts over all its configurations.
func (s *supervisor) statsOf(deviceIndex int) (stats scheduler.Stats) {
	if stats.Add(s.earlier[deviceIndex]); s.scheduler != nil {
		stats.Add(s.scheduler.Stats(deviceIndex))
	}
	return stats
}

// measure asks the system about the processes, which takes too long for the supervisor's goroutine.
func (s *Status) measure() {
	for i := range s.Processes {
		if p := &s.Processes[i]; p.PID != 0 {
			p.CPUSeconds += proc.CPUTime(p.PID).Seconds()
			p.PrivateBytes = proc.PrivateBytes(p.PID)
		}
	}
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
