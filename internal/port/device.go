// Package port is the contract between package dpl, which device authors use, and what runs
// devices: the worker process and dpltest.
package port

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/driftline-dpl/driftline/outfile"
)

// Device is a device behind its author's API. Its methods are called one at a time.
type Device interface {
	Description() Description
	Configure(ctx context.Context, setup *Setup) error
	Start(ctx context.Context, run *Run) error
	// Handle makes one call, and fills call.Result even if it fails.
	Handle(ctx context.Context, call *Call) error
	// Sync makes safe the output of all calls whose result was Unsynced.
	Sync(ctx context.Context) error
	// Recover tidies the files of a run that crashed. It is called on a device that is not configured.
	Recover(run *Run) error
	// Close releases what Configure set up.
	Close() error
}

// Setup is what a device is told once, when it is configured.
type Setup struct {
	// Name is the device's name in the workflow.
	Name string
	// Replica counts from 0 to Replicas - 1.
	Replica, Replicas int
	// Threads is how many threads the device may keep busy.
	Threads int
	// Inputs has, for each input port in the order of declaration, the outputs wired to it.
	Inputs [][]Output
	// Wanted has, for each output port in the order of declaration, whether anyone consumes it.
	Wanted []bool
	// HasConditions says that the workflow has a source of conditions.
	HasConditions bool

	hooks Hooks
}

// HooksOf is no method, so that the hooks stay out of the public [Setup].
func HooksOf(setup *Setup) *Hooks { return &setup.hooks }

// Hooks are what the worker does for a device with a GPU.
type Hooks struct {
	// Pin is for a device that registers buffers with a GPU, and may be called once, in Configure. From then
	// on, release is called on another goroutine before any memory loses its pages. writable returns a
	// buffer of the pool as release sees it, which is also how it can be registered.
	// Pin is nil where nothing may be registered: in an expendable device, and in dpltest.
	Pin func(release func(memory []byte)) (writable func(buffer []byte) ([]byte, bool))
	// Fallback is for a step of Configure that can kill the process, as a GPU's driver can. If the process
	// crashes before passed is called, it is started again with the option set to that value. It is nil in dpltest.
	Fallback func(option, value string) (passed func())
}

// Run is what a device is told at the start of each run.
type Run struct {
	// Number and Properties are those given to "ctl start". A batch job has none.
	Number     uint32
	Properties map[string]string
	// Memory is the size of the node's pool in bytes. No timeframe can need more.
	Memory int64
	// Output is where files go.
	Output outfile.Folder
	// Provenance says how the results are made, for the metadata of files.
	Provenance map[string]string
	// Task is set if the run is a task of a job. Its files should then depend on no host, clock or chance.
	Task *Task
	// Restarted says that the run began earlier, with a process of this expendable device that has died.
	Restarted bool
	// Holdable is how many bytes of inputs a holder may keep. It is 0 for an expendable device, which may keep none.
	Holdable int64
	// StopTimeout tells a source or a holder, once it has heard of the stop, how long after that it is killed.
	// 0 is never. StopTimeout is nil in dpltest.
	StopTimeout func() time.Duration `cbor:"-" json:"-"`
	// Follow is for a source that must know what becomes of its timeframes, and may be called once, in Start.
	// From then on, hear is called on another goroutine, even after Finish, and must not block. hurry has
	// the writers sync as soon as they have the timeframes up to a number.
	// After a stop, such a source is called until it ends its stream. Follow is nil in dpltest.
	Follow func(hear func(News)) (hurry func(number uint32)) `cbor:"-" json:"-"`
}

// News is what a source hears of its node.
type News struct {
	// Number, unless 0, is a timeframe that has its verdict. Causes are those of damage or failure.
	Number uint32
	Failed bool
	Causes []string
	// Room, if Number is 0, is how many bytes the timeframe that is being read can get without waiting.
	Room int64
}

// Identity says which timeframe of the experiment this is.
type Identity struct {
	Run        uint32 `cbor:"1,keyasint,omitempty"`
	Counter    uint32 `cbor:"2,keyasint,omitempty"`
	FirstOrbit uint32 `cbor:"3,keyasint,omitempty"`
	// CreatedMs is the creation time in milliseconds since 1970.
	CreatedMs uint64 `cbor:"4,keyasint,omitempty"`
	// Source is the file that the timeframe came from.
	Source string `cbor:"5,keyasint,omitempty"`
}

// Trigger is a trigger that fell within a timeframe.
type Trigger struct {
	Orbit         uint32 `cbor:"1,keyasint,omitempty"`
	BunchCrossing uint16 `cbor:"2,keyasint,omitempty"`
	// Type has bit 0 for physics, bit 1 for pulser and bit 2 for laser.
	Type uint8 `cbor:"3,keyasint,omitempty"`
}

// Occasion is the reason for a call.
type Occasion uint8

// The occasions of calls.
const (
	OnTimeframe Occasion = iota // a timeframe is to be processed, or by a source, read
	OnSummary                   // a summary arrived outside any timeframe
	OnTick                      // the device's timer fired
	OnFinish                    // all the device's inputs have ended
)

// ErrEndOfStream is what a source returns instead of a timeframe when it has no more.
var ErrEndOfStream = errors.New("end of stream")

// FatalError stops the workflow, whatever the workflow says about the device's errors.
type FatalError struct{ Cause error }

func (e FatalError) Error() string { return e.Cause.Error() }
func (e FatalError) Unwrap() error { return e.Cause }

// Call is one call of a device.
type Call struct {
	Occasion Occasion
	// Number is the timeframe's place in the run, from 1, or 0 outside a timeframe.
	Number uint32
	// Identity is set by the device if it is the source.
	Identity Identity
	// Inputs has the values that arrived at each input port.
	Inputs [][]Data
	Host   Host
	// Hold keeps the inputs, and delays the verdict, until release is called. It is nil if the device may keep none.
	Hold func() (release func(Result))
	// Causes tell a holder what is wrong with the timeframe so far.
	Causes []string

	// Outputs has the value made for each output port, or nil.
	Outputs []*Data
	Result  Result
}

// Result is what a call has to say besides its outputs.
type Result struct {
	// Damage names what was wrong with the timeframe's data.
	Damage []string `cbor:"1,keyasint,omitempty"`
	// Failure is why the timeframe failed, if it did.
	Failure string `cbor:"2,keyasint,omitempty"`
	// BadInputs names input that yielded no timeframe.
	BadInputs []string         `cbor:"3,keyasint,omitempty"`
	Notes     []string         `cbor:"4,keyasint,omitempty"`
	Counts    map[string]int64 `cbor:"5,keyasint,omitempty"`
	Triggers  []Trigger        `cbor:"6,keyasint,omitempty"`
	// Synced says that the output of all earlier calls is now safe.
	Synced bool `cbor:"7,keyasint,omitempty"`
	// Unsynced says that the output of this call is safe only after the next sync.
	Unsynced bool `cbor:"8,keyasint,omitempty"`
	// Used has the calibration objects that the call looked up.
	Used []Object `cbor:"9,keyasint,omitempty"`
	// Keep is set by the fetcher. Without it, kept outputs are all owed, and last until an input changes.
	Keep *Keep `cbor:"10,keyasint,omitempty"`
	// Withdrawn is the total under which a held timeframe counts, instead of as admitted.
	Withdrawn string `cbor:"30,keyasint,omitempty"`
	// Origins are the spans on other nodes from which a source has its timeframe.
	Origins []TraceSpan `cbor:"31,keyasint,omitempty"`
}

// TraceSpan identifies a span of OpenTelemetry.
type TraceSpan struct {
	_     struct{} `cbor:",toarray"`
	Trace [16]byte
	Span  [8]byte
}

// Context returns it as a span that is sampled, and of another process.
func (s *TraceSpan) Context() trace.SpanContext {
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: s.Trace, SpanID: s.Span, TraceFlags: trace.FlagsSampled, Remote: true})
}

// Keep says how long kept outputs last.
type Keep struct {
	Validity Validity
	// Unchanged has the outputs that stay as they were. Any other that was not made is absent.
	Unchanged []int
}

// Host is what a device can ask for during a call.
type Host interface {
	// Resize gives the buffers of an output the given sizes, and returns them. It keeps their
	// content, in place if they were never larger than the capacities first asked for.
	// capacities may be nil. Resize is called by one goroutine at a time.
	Resize(ctx context.Context, output int, sizes, capacities []int64) ([][]byte, error)
	// Progress tells the watchdog that the call advances. A reason says that it waits on purpose,
	// until the next Progress without one.
	Progress(waitReason string)
	// Stopping is closed once the run is to stop.
	Stopping() <-chan struct{}
	// Lookup finds the objects for a timeframe. A condition for which no source was given is missing.
	Lookup(ctx context.Context, identity Identity, conditions []Condition) (*Answers, error)
}
