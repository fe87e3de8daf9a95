package supervisor

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/scheduler"
)

// The exit statuses of a workflow.
const (
	ExitDone    = 0
	ExitFailed  = 1
	ExitRefused = 2
	ExitDamaged = 3
)

// Timeframes counts timeframes. Once a run is over, the last three add up to the first.
type Timeframes struct {
	Admitted  int `json:"admitted"`
	Completed int `json:"completed"`
	Damaged   int `json:"damaged"`
	Failed    int `json:"failed"`
}

// Problem is a damaged or failed timeframe. Its number is 0 for trouble outside any.
type Problem struct {
	Timeframe uint32   `json:"tf"`
	Counter   uint32   `json:"counter"`
	Source    string   `json:"source,omitempty"`
	Status    string   `json:"status"`
	Causes    []string `json:"causes"`
}

// DeviceReport is what one device did, over all its replicas.
type DeviceReport struct {
	Name string `json:"name"`
	scheduler.Stats
	Restarts   int     `json:"restarts,omitempty"`
	CPUSeconds float64 `json:"cpu_seconds"`
	// WorkSeconds is the time in calls, without their waits.
	WorkSeconds float64 `json:"work_seconds"`
}

// Report is the account of a workflow, over all its runs.
type Report struct {
	Workflow   string     `json:"workflow"`
	ExitStatus int        `json:"exit_status"`
	Failure    *Failure   `json:"failure,omitempty"`
	Timeframes Timeframes `json:"timeframes"`
	// Totals are what devices counted. In JSON, each also stands at the top level.
	Totals map[string]int64 `json:"totals"`
	// Problems and BadInputs list the first few.
	Problems      []Problem `json:"problems,omitempty"`
	BadInputs     []string  `json:"bad_inputs,omitempty"`
	BadInputCount int       `json:"bad_input_count"`
	// OtherProblemCount counts the problems outside any timeframe.
	OtherProblemCount int      `json:"other_problem_count,omitempty"`
	Notes             []string `json:"notes,omitempty"`
	// Conditions lists the first calibration objects that were used.
	Conditions []port.Object `json:"conditions,omitempty"`
	// StoppedEarly says that a run was stopped before its input ended.
	StoppedEarly bool           `json:"stopped_early"`
	Runs         int            `json:"runs"`
	Devices      []DeviceReport `json:"devices,omitempty"`
	Seconds      float64        `json:"seconds"`
	CPUSeconds   float64        `json:"cpu_seconds"`
	// PoolPeakBytes is the most that the pool's pages were seen to take.
	PoolPeakBytes int64 `json:"pool_peak_bytes"`
}

// Faults counts the trouble that no timeframe's outcome shows: bad inputs, and problems outside any timeframe.
func (r *Report) Faults() int { return r.BadInputCount + r.OtherProblemCount }

// mostListed bounds each list of the report.
const mostListed = 1000

// NewReport returns an empty report that has the named totals.
func NewReport(totals []string) Report {
	report := Report{Totals: map[string]int64{}}
	for _, name := range totals {
		report.Totals[name] = 0
	}
	return report
}

// Refuse makes it the report of a workflow that was not started.
func (r *Report) Refuse(cause error) {
	r.Failure, r.ExitStatus = &Failure{Message: cause.Error(), refusal: true}, ExitRefused
}

func (r *Report) add(verdict *scheduler.Verdict) {
	if verdict.Number > 0 {
		r.Timeframes.Admitted++
		*[...]*int{&r.Timeframes.Completed, &r.Timeframes.Damaged, &r.Timeframes.Failed}[verdict.Outcome]++
	} else if verdict.Outcome != scheduler.Completed {
		r.OtherProblemCount++
	}
	if verdict.Outcome != scheduler.Failed {
		for name, n := range verdict.Counts {
			r.Totals[name] += n
		}
	}
	for _, object := range verdict.Used {
		if len(r.Conditions) < mostListed && !slices.Contains(r.Conditions, object) {
			r.Conditions = append(r.Conditions, object)
		}
	}
	if verdict.Outcome != scheduler.Completed && len(r.Problems) < mostListed {
		r.Problems = append(r.Problems, Problem{verdict.Number, verdict.Identity.Counter, verdict.Identity.Source, verdict.Outcome.String(), verdict.Causes})
	}
}

func (r *Report) conclude(elapsed time.Duration, cpuSeconds float64) {
	r.Seconds, r.CPUSeconds = elapsed.Seconds(), cpuSeconds
	switch {
	case r.Failure != nil && r.Failure.refusal && r.Runs == 0:
		r.ExitStatus = ExitRefused
	case r.Failure != nil:
		r.ExitStatus = ExitFailed
	case len(r.Problems)+r.BadInputCount > 0:
		r.ExitStatus = ExitDamaged
	}
}

// JSON returns the report as --report writes it.
func (r *Report) JSON() ([]byte, error) {
	fields := map[string]any{}
	for name, total := range r.Totals {
		fields[name] = total
	}
	plain, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	var own map[string]json.RawMessage
	if err := json.Unmarshal(plain, &own); err != nil {
		return nil, err
	}
	for name, value := range own {
		fields[name] = value
	}
	return json.MarshalIndent(fields, "", "  ")
}

// Describe words the failure in full.
func (f *Failure) Describe() string {
	lines := append([]string{f.Message}, f.Details...)
	if len(f.LastOutput) > 0 {
		lines = append(lines, "its last output:")
		for _, line := range f.LastOutput {
			lines = append(lines, "  "+line)
		}
	}
	var printable []string
	for line := range strings.SplitSeq(strings.Join(lines, "\n"), "\n") {
		printable = append(printable, logs.Printable(line))
	}
	return strings.Join(printable, "\n  ")
}

func (s *supervisor) deviceReports() []DeviceReport {
	devices := make([]DeviceReport, len(s.Plan.Devices))
	for _, slot := range s.slots {
		device := &devices[slot.deviceIndex]
		device.Name, device.Stats = slot.device.Name, s.statsOf(slot.deviceIndex)
		device.Restarts += slot.restarts
		device.CPUSeconds += slot.cpuSeconds
		device.WorkSeconds += slot.meter.spent[working].Seconds()
	}
	return devices
}

func (s *supervisor) notePoolUse() {
	s.report.PoolPeakBytes = max(s.report.PoolPeakBytes, s.pool.Resident())
}
