package dpl

import (
	"context"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
)

type (
	// Definition is a kind of device, made by [Define].
	Definition = port.Sealed
	// Setup is what a device is told when it is configured: Name, Replica, Replicas, Threads,
	// what is wired to its Inputs, and whether the workflow HasConditions.
	Setup = port.Setup
	// Run is what a device is told at the start of a run: Number, Properties, the pool's Memory,
	// the Output folder and the Provenance to put in files.
	Run = port.Run
	// FileReader is a source that jobs can use: it has the methods InputFiles and Fetch, for a remote file.
	// If Run.Task is set, it reads only that file, which has a Name and a Path.
	FileReader = port.FileReader
	// InputFile is one of the files of a [FileReader]: its Name, whether it is Remote, and any Problem with it.
	InputFile = port.InputFile
	// News is what a source hears through Run.Follow: the verdict on the timeframe with a Number
	// (whether it Failed, and the Causes), or else the Room for the next.
	News = port.News
)

// ErrEndOfStream is what a source returns instead of a timeframe when it has no more.
var ErrEndOfStream = port.ErrEndOfStream

// Fatal marks an error after which the device cannot go on. It stops the workflow even under on-error: fail.
func Fatal(cause error) error { return port.FatalError{Cause: cause} }

// Processor handles timeframes. A device that is itself a Processor starts each run from a
// fresh shallow copy of its configured struct.
type Processor interface {
	// Process is called once for each timeframe. Inputs and outputs are valid until it returns.
	// An error stops the workflow, or fails this timeframe if the workflow says so for the device.
	Process(ctx context.Context, tf *Timeframe) error
}

// Starter is a device with state that belongs to one run.
type Starter interface {
	// Start returns the value that handles the run, and which is dropped after it. That value,
	// not the device, is then the [Finisher], [Ticker] and [Syncer]. An error refuses the run.
	Start(ctx context.Context, run *Run) (Processor, error)
}

// Declarer is a device that checks its options, or whose ports depend on them.
type Declarer interface {
	// Declare is called once the options are set, in any process that needs to know the ports.
	// It may read files, but changes nothing outside the device. An error refuses the workflow.
	Declare() error
}

// Configurer is a device with set-up that lasts over all runs. If it is also an io.Closer,
// it is closed at a reset and at the end.
type Configurer interface {
	// Configure is called in the device's own process. An error refuses the workflow.
	Configure(ctx context.Context, setup *Setup) error
}

// Finisher has work to do at the end of the stream.
type Finisher interface {
	// Finish is called once per run, after all the device's producers have finished.
	// It can make summary outputs. An error stops the workflow.
	Finish(ctx context.Context, tf *Timeframe) error
}

// Ticker is called on the device's [Timer].
type Ticker interface {
	// Tick is called between timeframes. It can make summary outputs. An error stops the workflow.
	Tick(ctx context.Context, tf *Timeframe) error
}

// Syncer stores timeframes. One that it has processed counts as completed only after a sync.
type Syncer interface {
	// Sync makes all that was processed survive a crash. It is called every sync period, after
	// Finish, and when another device has crashed; never after an error of this device that
	// stops the workflow. An error stops the workflow.
	Sync(ctx context.Context) error
}

// Recoverer is a device that leaves unfinished files when it is killed.
type Recoverer interface {
	// Recover is called after a crash, once the device is dead, in another process and on
	// a value that has only its options set.
	Recover(run *Run) error
}

// Timer is the type of an option that gives the period of a [Ticker]. A period of 0 never fires.
type Timer time.Duration

// UnmarshalText reads a duration such as "1m30s".
func (t *Timer) UnmarshalText(text []byte) error {
	period, err := time.ParseDuration(string(text))
	*t = Timer(period)
	return err
}
