// Package wire defines the messages between a node's supervisor and its device processes.
package wire

import (
	"log/slog"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Version changes whenever executables built before and after could misunderstand each other.
const Version = 1

// Header starts every message.
type Header struct {
	// Sequence counts the messages of one connection in one direction, from 1.
	Sequence uint64 `cbor:"1,keyasint"`
	// Epoch counts the runs of the supervisor. It is 0 before a process has been started in one.
	Epoch uint32 `cbor:"2,keyasint,omitempty"`
}

// Down is a message to a device. One of its fields is set.
type Down struct {
	Header
	Call      *Call      `cbor:"3,keyasint,omitempty"`
	Grant     *Grant     `cbor:"4,keyasint,omitempty"`
	Configure *Configure `cbor:"5,keyasint,omitempty"`
	Start     *port.Run  `cbor:"6,keyasint,omitempty"`
	// Stop tells a source or a holder that the run is to stop, and within what time.
	Stop *time.Duration `cbor:"7,keyasint,omitempty"`
	// Sync asks a writer to sync now, because the source hurries or the workflow is about to be killed.
	Sync     bool        `cbor:"8,keyasint,omitempty"`
	Severity *slog.Level `cbor:"9,keyasint,omitempty"`
	// Stacks asks for the stacks of all goroutines on standard error.
	Stacks  bool          `cbor:"10,keyasint,omitempty"`
	Exit    bool          `cbor:"11,keyasint,omitempty"`
	Profile *ProfileOrder `cbor:"12,keyasint,omitempty"`
	// Unpin asks a device that pins to give up a range that is about to lose its pages.
	Unpin *Range `cbor:"20,keyasint,omitempty"`
	// News is for a source that follows its node.
	News *port.News `cbor:"30,keyasint,omitempty"`
	// Noted answers a Fallback.
	Noted bool `cbor:"21,keyasint,omitempty"`
}

// Up is a message from a device. One of its fields is set.
type Up struct {
	Header
	Done *Done `cbor:"3,keyasint,omitempty"`
	Ask  *Ask  `cbor:"4,keyasint,omitempty"`
	// Hello is the first message, and holds the sender's Version.
	Hello int `cbor:"5,keyasint,omitempty"`
	// Ready answers Configure and Start.
	Ready bool `cbor:"6,keyasint,omitempty"`
	// Synced says that the output of all answered calls is safe.
	Synced bool `cbor:"7,keyasint,omitempty"`
	// Progress is a sign of life, with the reason if the device now waits on purpose.
	Progress *string `cbor:"8,keyasint,omitempty"`
	// Error ends the device, which then waits to be killed.
	Error string `cbor:"9,keyasint,omitempty"`
	// Signal names a request to terminate that the process received.
	Signal  string   `cbor:"10,keyasint,omitempty"`
	Profile *Profile `cbor:"11,keyasint,omitempty"`
	// Pins says that the device will register pages of the pool with a GPU. Unpinned answers Unpin.
	Pins     bool `cbor:"20,keyasint,omitempty"`
	Unpinned bool `cbor:"21,keyasint,omitempty"`
	// Fallback replaces the last one.
	Fallback *Fallback `cbor:"22,keyasint,omitempty"`
	// Follows asks for News, and Hurry for a sync of the timeframes up to a number.
	Follows bool     `cbor:"30,keyasint,omitempty"`
	Hurry   *uint32  `cbor:"31,keyasint,omitempty"`
	Release *Release `cbor:"32,keyasint,omitempty"`
}

// Release gives up the inputs that a call has held, with the rest of its result.
type Release struct {
	_      struct{} `cbor:",toarray"`
	Call   uint64
	Result port.Result
}

// Fallback is the option to start a device with again if it crashes while configuring. The zero value is none.
type Fallback struct {
	_             struct{} `cbor:",toarray"`
	Option, Value string
}

// Range is a part of the pool.
type Range struct {
	_            struct{} `cbor:",toarray"`
	Offset, Size int64
}

// Configure turns a process into a device.
type Configure struct {
	Type    string
	Options port.Values
	Setup   port.Setup
	// Outputs is what the workflow was wired for.
	Outputs    []port.Output
	Severity   slog.Level
	SyncPeriod time.Duration
	// FailOnError says that an error fails the timeframe instead of the workflow.
	FailOnError bool
	// MayPin is false for an expendable device, which nobody must wait for.
	MayPin bool
	// NUMANode is where the device's pages must lie, or -1.
	NUMANode   int
	Conditions *port.ConditionSources
}

// While calls take less than BriefCall, a device may be sent up to MostAhead more before it has answered one.
const (
	BriefCall = 500 * time.Microsecond
	MostAhead = 8
)

// Call has a device handle a timeframe or another occasion. Calls are answered in order.
type Call struct {
	_        struct{} `cbor:",toarray"`
	ID       uint64
	Occasion port.Occasion
	Number   uint32
	Identity port.Identity
	Inputs   []Input
	// Leases are a guess at the memory that the outputs will need.
	Leases []Lease
	// Trace is the call's span, if its timeframe is traced.
	Trace *port.TraceSpan
	// Causes tell a holder what is wrong with the timeframe so far.
	Causes []string
}

// ProfileOrder asks for one of Go's profiles. That of the CPU takes the Duration.
type ProfileOrder struct {
	Kind     string
	Duration time.Duration
}

// Profile answers a ProfileOrder, in pprof's format.
type Profile struct {
	Data  []byte
	Error string
}

// Value is what the buffers of a port do not say about themselves.
type Value struct {
	_       struct{} `cbor:",toarray"`
	Lengths []int
	Scalars []port.Scalar
}

// Input is a value that arrived at an input port.
type Input struct {
	_ struct{} `cbor:",toarray"`
	// Feed is the index among the outputs wired to the port.
	Port, Feed, Replica int
	Value               Value
	// Offsets has each buffer's place in the pool.
	Offsets []int64
	Serial  uint64
}

// Output is a value that was made in the leased buffers of an output port.
type Output struct {
	_     struct{} `cbor:",toarray"`
	Port  int
	Value Value
}

// Lease lets a call write Size bytes from Offset. Buffers are numbered through all of a device's outputs.
type Lease struct {
	_            struct{} `cbor:",toarray"`
	Buffer       int
	Offset, Size int64
	// Capacity is the size to which the buffer can grow in place.
	Capacity int64
}

// Want is the memory that one buffer needs.
type Want struct {
	_              struct{} `cbor:",toarray"`
	Buffer         int
	Size, Capacity int64
	// Keep says that the buffer has content. If it moves, the old place stays readable until
	// the device's next message.
	Keep bool
}

// Ask lists all the buffers that a call needs, in rising order. It gives up any other lease.
type Ask struct {
	_     struct{} `cbor:",toarray"`
	Call  uint64
	Wants []Want
}

// Grant answers an Ask with a lease for each want. An expendable device may be refused.
type Grant struct {
	_       struct{} `cbor:",toarray"`
	Call    uint64
	Leases  []Lease
	Refused bool
}

// Done answers a Call.
type Done struct {
	_       struct{} `cbor:",toarray"`
	Call    uint64
	Outputs []Output
	Result  port.Result
	// Identity comes from a source, unless it is at the end of its stream.
	Identity *port.Identity
	// Held says that the inputs are in use until a Release.
	Held bool
	// Brief says that the call took less than BriefCall.
	Brief bool
}
