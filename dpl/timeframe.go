package dpl

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/driftline-dpl/driftline/internal/port"
)

type (
	// Identity says which timeframe of the experiment this is: Run, Counter, FirstOrbit,
	// CreatedMs (since 1970) and the Source file.
	Identity = port.Identity
	// Trigger is an Orbit, a BunchCrossing and a Type with the bits 1 physics, 2 pulser and 4 laser.
	Trigger = port.Trigger
)

// Timeframe is one call of a device. It may be used from several goroutines until the call returns.
type Timeframe struct {
	// Identity is set by the source.
	Identity
	// Number is the timeframe's place in the run, from 1: the column tf of output files.
	// It is 0 in Tick and Finish, and for a summary that they made.
	Number uint32

	call   *port.Call
	device *device

	resultLock     sync.Mutex
	unlistedDamage int
	// asked has the inputs whose change the device has been told of.
	asked []int

	outputLock sync.Mutex
	outputs    []*building
}

// Limits that keep a call's result within one message.
const (
	maxDamageListed = 100
	maxTextBytes    = 2000
)

func clip(text string) string {
	if len(text) > maxTextBytes {
		text = text[:maxTextBytes] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

func (tf *Timeframe) report(change func(*port.Result)) {
	tf.resultLock.Lock()
	defer tf.resultLock.Unlock()
	change(&tf.call.Result)
}

// Damage marks the timeframe as damaged: part of its data is lost, and the rest goes on.
// The framework adds the device, source and number to the cause. The first 100 causes are kept.
func (tf *Timeframe) Damage(cause error) {
	tf.report(func(result *port.Result) {
		if len(result.Damage) < maxDamageListed {
			result.Damage = append(result.Damage, clip(cause.Error()))
		} else {
			tf.unlistedDamage++
		}
	})
}

// Fail marks the timeframe as failed and drops the outputs of this call. The workflow goes on.
func (tf *Timeframe) Fail(cause error) {
	tf.report(func(result *port.Result) { result.Failure = clip(cause.Error()) })
}

// BadInput reports input that yields no timeframe, such as a cut-off file. The workflow goes on,
// and ends with status 3.
func (tf *Timeframe) BadInput(cause error) {
	tf.report(func(result *port.Result) { result.BadInputs = append(result.BadInputs, clip(cause.Error())) })
}

// Note adds a sentence to the closing summary and the report. Repeats are shown once.
func (tf *Timeframe) Note(text string) {
	tf.report(func(result *port.Result) {
		if text = clip(text); !slices.Contains(result.Notes, text) {
			result.Notes = append(result.Notes, text)
		}
	})
}

// Count adds to a total of the summary and the report, such as "clusters", unless the timeframe fails.
func (tf *Timeframe) Count(name string, n int64) {
	tf.report(func(result *port.Result) {
		if result.Counts == nil {
			result.Counts = map[string]int64{}
		}
		result.Counts[name] += n
	})
}

// AddTriggers records triggers in the timeframe's row of the output folder's timeframes table.
func (tf *Timeframe) AddTriggers(triggers ...Trigger) {
	tf.report(func(result *port.Result) { result.Triggers = append(result.Triggers, triggers...) })
}

// Continue is for a source whose timeframe comes from other nodes. The timeframe joins the trace
// of the first span given, and is linked to the others. Spans that are not sampled are left out.
func (tf *Timeframe) Continue(origin trace.SpanContext) {
	if origin.IsValid() && origin.IsSampled() {
		tf.report(func(result *port.Result) {
			result.Origins = append(result.Origins, port.TraceSpan{Trace: origin.TraceID(), Span: origin.SpanID()})
		})
	}
}

// Synced is for a [Syncer] that has synced on its own account: all that it has processed,
// this timeframe included, is safe.
func (tf *Timeframe) Synced() {
	tf.report(func(result *port.Result) { result.Synced = true })
}

// Progress tells the watchdog that a call of many minutes still advances.
func (tf *Timeframe) Progress() { tf.call.Host.Progress("") }

// Wait tells the watchdog and the operator that the device waits on purpose, until resume is called.
func (tf *Timeframe) Wait(reason string) (resume func()) {
	tf.call.Host.Progress(clip(reason))
	return tf.Progress
}

// Stopping is closed once the run is to stop. A source that is waiting for data then returns
// [ErrEndOfStream].
func (tf *Timeframe) Stopping() <-chan struct{} { return tf.call.Host.Stopping() }

// end completes the call's result and, unless the call failed, its outputs.
func (tf *Timeframe) end(err error) error {
	result := &tf.call.Result
	if tf.unlistedDamage > 0 {
		result.Damage = append(result.Damage, fmt.Sprintf("and %d more faults", tf.unlistedDamage))
	}
	if err != nil || result.Failure != "" {
		return err
	}
	for _, input := range tf.asked {
		tf.device.seen[input] = tf.serial(input)
	}
	for i, output := range tf.outputs {
		if output == nil || output.data.Lengths == nil {
			continue
		}
		if err := output.seal(); err != nil {
			clear(tf.call.Outputs)
			return fmt.Errorf("output %s: %w", output.name, err)
		}
		tf.call.Outputs[i] = &output.data
	}
	return nil
}
