// Package mllog writes, checks and compares benchmark logs in MLPerf's :::MLLOG format.
package mllog

import "encoding/json"

// marker comes before each event. What precedes it on the line is ignored, and so are lines without it.
const marker = ":::MLLOG"

// event has the fields of MLPerf's format, in its order.
type event struct {
	Namespace string          `json:"namespace"`
	Time      int64           `json:"time_ms"`
	Type      string          `json:"event_type"`
	Key       string          `json:"key"`
	Value     json.RawMessage `json:"value"`
	Metadata  metadata        `json:"metadata"`
}

type metadata struct {
	// Name says what an input, block, quality result or note is of.
	Name string `json:"name,omitempty"`
	// The rest is of run_stop. Events counts those before it, so that a lost line shows.
	Status string `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
	Events int    `json:"events,omitempty"`
}

const (
	intervalStart = "INTERVAL_START"
	intervalEnd   = "INTERVAL_END"
	point         = "POINT_IN_TIME"

	success = "success"
	aborted = "aborted"
)

// The keys of events.
const (
	keyBenchmark   = "submission_benchmark"
	keySystem      = "system_description"
	keySeed        = "seed"
	keySettings    = "settings"
	keyInitStart   = "init_start"
	keyInitStop    = "init_stop"
	keyRunStart    = "run_start"
	keyRunStop     = "run_stop"
	keyBlockStart  = "block_start"
	keyBlockStop   = "block_stop"
	keyInput       = "input_checksum"
	keyMeasurement = "measurement"
	keyExact       = "exact_result"
	keyEfficiency  = "tracking_efficiency"
	keyLost        = "lost_timeframes"
	keyNote        = "note"
)

// LeastEfficiency is the floor for the share of findable particles that tracking finds.
const LeastEfficiency = 0.97

// Measurement has the times of repeated runs of one piece of work, whose results were checked.
type Measurement struct {
	// Name is the work, such as "tpc-sync". Input is a name that [Log.Input] was given.
	Name  string `json:"name"`
	Input string `json:"input"`
	// On is the hardware, such as "2 threads". Timed says which time this is, such as "wall" or "CPU".
	On    string `json:"on"`
	Timed string `json:"timed"`
	// Items is how many of Unit, such as "cluster", each run dealt with.
	Items   int64     `json:"items"`
	Unit    string    `json:"unit"`
	Seconds []float64 `json:"seconds"`
}
