package fst

import (
	"encoding/json"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/stored"
	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// checks is what the test has found so far.
type checks struct {
	Passed bool           `json:"passed"`
	Error  string         `json:"error,omitempty"`
	Runs   int            `json:"runs"`
	Faults map[string]int `json:"faults,omitempty"`
	// Lost counts the timeframes that did not end as they should have.
	Lost     int `json:"lost"`
	Clusters int `json:"clusters_equal_to_plain_path"`
	Sampled  int `json:"timeframes_in_qc"`
	// GainsBefore is the error of the gains at the start, and GainsAfter the largest of those that were measured.
	GainMaps    int     `json:"gain_maps"`
	GainsBefore float64 `json:"gain_rms_before"`
	GainsAfter  float64 `json:"gain_rms_after"`
	stored.Figures
}

type report struct {
	Timeframes supervisor.Timeframes `json:"timeframes"`
	Clusters   int64                 `json:"clusters"`
	Seed       uint64                `json:"seed"`
	Settings   *settings             `json:"settings"`
	GPUs       []string              `json:"gpus,omitempty"`
	Checks     checks                `json:"checks"`
	Throughput throughput            `json:"throughput"`
	Growth     []trend               `json:"growth,omitempty"`
}

func (t *test) writeReport(outcome error) error {
	if t.Report == "" {
		return nil
	}
	if t.checks.Passed = outcome == nil; outcome != nil {
		t.checks.Error = outcome.Error()
	}
	text, err := json.MarshalIndent(report{t.counts.Timeframes, t.counts.Totals["clusters"], t.Seed, t.settings, t.gpus, t.checks, t.throughput, t.growth.judged}, "", "  ")
	if err != nil {
		return err
	}
	return cli.ReplaceFile(t.Report, append(text, '\n'))
}
