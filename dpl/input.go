package dpl

import (
	"fmt"
	"iter"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
)

type (
	// Descriptor names a kind of data, as ORIGIN/DESCRIPTION[/SUBSPEC].
	Descriptor = port.Descriptor
	// Schema is the type of a port: its Tables and Scalars, or as Arrow has them, what its method Arrow returns.
	Schema = port.Schema
	// Data is the value of a port of any type: its Descriptor, the Replica that sent it, and its RecordBatches.
	// It is made of Scalars, and of the Bytes of each buffer for the Lengths that [Output.Make] takes.
	Data = port.Data
)

// AnyInput is an input port that takes any type, for writers and senders.
type AnyInput struct {
	index int
}

func (in *AnyInput) bind(d *device, name, tag string) error { return in.bindSchema(d, name, tag, nil) }

func (in *AnyInput) bindSchema(d *device, name, tag string, schema *Schema) error {
	descriptor, need, err := parseTag(tag, port.Optional, port.TakesSummary, port.Merges)
	in.index = len(d.description.Inputs)
	d.description.Inputs = append(d.description.Inputs, port.Input{Name: name, Descriptor: descriptor, Schema: schema, Need: need})
	return err
}

// All returns the values that came with this call. They are read-only.
func (in *AnyInput) All(tf *Timeframe) []Data { return tf.call.Inputs[in.index] }

// Input is an input port of type T.
type Input[T any] struct {
	untyped AnyInput
	shape   *shape
}

func (in *Input[T]) bind(d *device, name, tag string) (err error) {
	if in.shape, err = shapeOf(reflect.TypeFor[T]()); err != nil {
		return err
	}
	return in.untyped.bindSchema(d, name, tag, in.shape.layout.Schema)
}

// Present reports whether a value came with this call. It always has for a required input.
func (in *Input[T]) Present(tf *Timeframe) bool { return len(in.untyped.All(tf)) > 0 }

// Get returns the input's value, which is empty if it is absent. Its columns lie in the pool:
// they are read-only, and valid until the call returns. For a wildcard, use [Input.All].
func (in *Input[T]) Get(tf *Timeframe) *T {
	switch values := in.untyped.All(tf); len(values) {
	case 0:
		return new(T)
	case 1:
		return in.view(&values[0])
	default:
		panic(fmt.Sprintf("dpl: Get on an input with %d values; use All", len(values)))
	}
}

// Changed reports whether a kept value differs from the one that the input had when this was
// last asked, in an earlier call of this run that did not fail.
func (in *Input[T]) Changed(tf *Timeframe) bool {
	index := in.untyped.index
	changed := tf.serial(index) != tf.device.seen[index]
	if changed {
		tf.report(func(*port.Result) { tf.asked = append(tf.asked, index) })
	}
	return changed
}

// neverSeen is no value's serial, so each input has changed at the start of a run.
const neverSeen = math.MaxUint64

func (tf *Timeframe) serial(input int) (sum uint64) {
	for _, data := range tf.call.Inputs[input] {
		sum += data.Serial
	}
	return sum
}

// All yields each value that came with this call, with the descriptor of its output.
func (in *Input[T]) All(tf *Timeframe) iter.Seq2[Descriptor, *T] {
	return func(yield func(Descriptor, *T) bool) {
		for _, data := range in.untyped.All(tf) {
			if !yield(data.Descriptor, in.view(&data)) {
				return
			}
		}
	}
}

func (in *Input[T]) view(data *Data) *T { return viewAs[T](in.shape, data) }

func viewAs[T any](shape *shape, data *Data) *T {
	value := new(T)
	fields := reflect.ValueOf(value).Elem()
	shape.pointColumns(fields, data)
	shape.setScalars(fields, data.Scalars)
	return value
}

// As returns an untyped value as a T, without a copy.
func As[T any](data *Data) (*T, error) {
	shape, err := shapeOf(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	if schema := shape.layout.Schema; schema.String() != data.Schema.String() {
		return nil, fmt.Errorf("%s has the type %s, and %s is %s", data.Descriptor, data.Schema, reflect.TypeFor[T](), schema)
	}
	return viewAs[T](shape, data), nil
}

// parseTag splits a data tag into its descriptor, which may be missing, and one of the allowed words.
func parseTag[Word ~string](tag string, allowed ...Word) (descriptor Descriptor, word Word, err error) {
	text, rest, _ := strings.Cut(tag, ",")
	if word = Word(strings.TrimSpace(rest)); word != "" && !slices.Contains(allowed, word) {
		return "", "", fmt.Errorf("its tag has %q, which is none of %q", word, allowed)
	}
	if text != "" {
		descriptor, err = port.ParseDescriptor(text)
	}
	return descriptor, word, err
}
