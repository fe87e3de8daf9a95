package port

import (
	"slices"
	"time"
)

// Cadence says when an output comes.
type Cadence string

// The cadences of outputs.
const (
	// EveryTimeframe outputs are owed for each timeframe that the device processes.
	// A source may leave them out, for a detector that is missing.
	EveryTimeframe Cadence = ""
	// Sporadic outputs come with some timeframes.
	Sporadic Cadence = "sporadic"
	// Summary outputs sum up many timeframes, and may come on a timer or at the end of the stream.
	Summary Cadence = "summary"
	// Kept outputs stay in the pool, and come with each timeframe until their device replaces them.
	Kept Cadence = "kept"
)

// Need says what an input asks of its producers.
type Need string

// The needs of inputs. Each but the first takes all that the one before it takes.
const (
	// Required inputs take outputs of every timeframe. Without one, the device is passed over.
	Required Need = ""
	// Optional inputs take sporadic outputs too. They need no producer if tagged so by the device.
	Optional Need = "optional"
	// TakesSummary inputs take summaries too. Their device can have no required input.
	TakesSummary Need = "summary"
	// Merges inputs take the partial summaries of a replicated device too.
	Merges Need = "merge"
)

// Input is a declared input port.
type Input struct {
	Name string
	// Descriptor is empty if the workflow has to give it.
	Descriptor Descriptor
	// Schema is nil for an input of any type.
	Schema *Schema
	Need   Need
	// Condition is set for an input that the workflow wires to the fetcher.
	Condition *Condition
}

// Output is a declared output port.
type Output struct {
	Name string
	// Descriptor is empty if the workflow has to give it.
	Descriptor Descriptor
	Schema     *Schema
	Cadence    Cadence
}

// Option is a declared option.
type Option struct {
	Name, Help string
	// Type is a word for help texts: "bool", "int", "duration", ...
	Type    string
	Default string
	// Repeated options take any number of values.
	Repeated bool
	// Required options have no default and must be given.
	Required bool
	// Choices are the allowed values, if they are limited.
	Choices []string
	// Flag is the workflow-wide flag that sets the option, if any, without its dashes.
	Flag string
	// Key is the option's name in --configKeyValues, if it has one.
	Key string
	// Secret options are never shown or recorded.
	Secret bool
	// Effect says how it bears on results.
	Effect Effect
}

// Values maps the names of options to what the user gave for them.
type Values map[string][]string

// Description is all that the framework knows of a configured device.
type Description struct {
	Inputs  []Input
	Outputs []Output
	// Timer is the period of the device's ticks, or 0.
	Timer time.Duration
	// OnDemand has the conditions that the device looks up itself.
	OnDemand []Condition
	// Holds says that the device may keep inputs beyond their call. It is called even for a timeframe without any.
	Holds bool
}

// IsSource reports whether the device brings timeframes into the workflow.
func (d *Description) IsSource() bool { return len(d.Inputs) == 0 && !d.Keeps() }

// Conditions returns all that the device declares.
func (d *Description) Conditions() []Condition {
	conditions := slices.Clone(d.OnDemand)
	for _, input := range d.Inputs {
		if input.Condition != nil {
			conditions = append(conditions, *input.Condition)
		}
	}
	return conditions
}

// Keeps reports whether the device's outputs are kept, so that it is called only when they are outdated.
func (d *Description) Keeps() bool {
	return slices.ContainsFunc(d.Outputs, func(output Output) bool { return output.Cadence == Kept })
}

// Type is a kind of device, as help texts show it.
type Type struct {
	Name, Help string
	Options    []Option
	// Recovers says that the device has files to tidy after a crash.
	Recovers bool
}

// Definition is a kind of device that this executable can run.
type Definition struct {
	Type
	// New makes a device with the given options. It has no side effects.
	New func(Values) (Device, error)
	// NewFileReader is like New. It is nil for a device that is no [FileReader].
	NewFileReader func(Values) (FileReader, error)
	// Sketch returns the ports as far as they are known without options, for help texts.
	Sketch func() Description
	// Decoder returns that of a [Condition] that the device may declare, or nil.
	Decoder func(name string) *Decoder
}

// Sealed is a [Definition] as a user's program has it, with nothing to depend on.
type Sealed struct{ definition Definition }

// Seal hides a definition.
func Seal(definition Definition) Sealed { return Sealed{definition} }

// Unseal is no method, so that only this module can call it.
func Unseal(sealed Sealed) Definition { return sealed.definition }

// OptionError says that one option's value is wrong or missing.
type OptionError struct {
	Option string
	Reason string
}

func (e *OptionError) Error() string { return "option " + e.Option + ": " + e.Reason }
