package dpl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/driftline-dpl/driftline/internal/port"
)

// outlet is the part of an output port that does not depend on its Go type.
type outlet struct {
	tag    string
	device *device
	index  int
	layout *port.Layout
}

func (o *outlet) bindLayout(d *device, name, tag string, layout *port.Layout) error {
	descriptor, cadence, err := parseTag(cmp.Or(o.tag, tag), port.Sporadic, port.Summary, port.Kept)
	if descriptor.HasWildcard() {
		return errors.New("an output's descriptor can have no wildcard")
	}
	o.device, o.index, o.layout = d, len(d.description.Outputs), layout
	d.description.Outputs = append(d.description.Outputs, port.Output{Name: name, Descriptor: descriptor, Schema: layout.Schema, Cadence: cadence})
	return err
}

// Wanted reports whether any device consumes the output. One that is not wanted need not be made.
// It is known from Configure on.
func (o *outlet) Wanted() bool { return o.device.wanted[o.index] }

// building is an output during a call.
type building struct {
	name       string
	data       Data
	capacities []int64
	// shape and value are set for an output with a Go type.
	shape *shape
	value reflect.Value
}

// building returns the output's state in this call. The caller holds tf.outputLock.
func (o *outlet) building(tf *Timeframe) *building {
	if tf.outputs[o.index] == nil {
		declared := &o.device.description.Outputs[o.index]
		tf.outputs[o.index] = &building{
			name: cmp.Or(string(declared.Descriptor), declared.Name),
			data: Data{Descriptor: declared.Descriptor, Layout: o.layout},
		}
	}
	return tf.outputs[o.index]
}

// Reserve sets addresses aside for the output to grow to the given lengths without being copied.
// It takes no memory, and is called before the output is made.
func (o *outlet) Reserve(tf *Timeframe, lengths ...int) (err error) {
	tf.outputLock.Lock()
	defer tf.outputLock.Unlock()
	o.building(tf).capacities, err = o.layout.Sizes(lengths)
	return err
}

// resize makes the output, or changes its lengths. The caller holds tf.outputLock.
func (o *outlet) resize(ctx context.Context, tf *Timeframe, lengths []int, zero bool) (*building, error) {
	output := o.building(tf)
	if tf.call.Occasion != port.OnTimeframe && o.device.description.Outputs[o.index].Cadence != port.Summary {
		return nil, fmt.Errorf("output %s is made outside a timeframe, so it must be tagged summary", output.name)
	}
	sizes, err := o.layout.Sizes(lengths)
	if err != nil {
		return nil, fmt.Errorf("output %s: %w", output.name, err)
	}
	buffers, err := tf.call.Host.Resize(ctx, o.index, sizes, output.capacities)
	if err != nil {
		return nil, fmt.Errorf("output %s: %w", output.name, err)
	}
	for i, buffer := range buffers {
		kept := 0
		if output.data.Bytes != nil {
			kept = min(len(output.data.Bytes[i]), len(buffer))
		}
		if zero {
			clear(buffer[kept:])
		} else if o.layout.Buffers[i].Offsets && kept == 0 {
			clear(buffer[:8])
		}
	}
	output.data.Bytes, output.data.Lengths = buffers, append([]int{}, lengths...)
	return output, nil
}

// seal takes the scalars from the author's value, and checks that the columns are sound.
func (b *building) seal() error {
	if b.shape != nil {
		if err := b.shape.checkColumns(b.value, &b.data); err != nil {
			return err
		}
		b.data.Scalars = b.shape.scalarsOf(b.value)
	}
	if len(b.data.Scalars) != len(b.data.Schema.Scalars) {
		return fmt.Errorf("it has %d scalars instead of %d", len(b.data.Scalars), len(b.data.Schema.Scalars))
	}
	if slices.ContainsFunc(b.data.Scalars, func(s port.Scalar) bool { return len(s.Text) > port.MaxScalarBytes }) {
		return fmt.Errorf("a string has more than %d bytes; use a column of bytes", port.MaxScalarBytes)
	}
	return b.data.CheckLists()
}

// Output is an output port of type T. Its value is built in the pool, and sent when the call returns.
type Output[T any] struct {
	outlet
	shape *shape
}

// NewOutput returns a port with the given data tag, for a [Declarer] to put in a field or slice.
func NewOutput[T any](tag string) Output[T] { return Output[T]{outlet: outlet{tag: tag}} }

func (out *Output[T]) bind(d *device, name, tag string) (err error) {
	if out.shape, err = shapeOf(reflect.TypeFor[T]()); err != nil {
		return err
	}
	return out.bindLayout(d, name, tag, out.shape.layout)
}

// Make returns the output with zeroed columns, once there is memory for them. It takes the number
// of rows; for a richer type, the rows of each table followed by the number of values in each of
// that table's lists, main table first.
//
// Calling it again grows or trims the output. That keeps the content and returns the same *T, but
// the columns may move unless room was reserved, so slices taken from them earlier are then invalid.
func (out *Output[T]) Make(ctx context.Context, tf *Timeframe, lengths ...int) (*T, error) {
	return out.make(ctx, tf, lengths, true)
}

// MakeUnzeroed is [Output.Make] for a caller that overwrites every new element.
func (out *Output[T]) MakeUnzeroed(ctx context.Context, tf *Timeframe, lengths ...int) (*T, error) {
	return out.make(ctx, tf, lengths, false)
}

// Put makes the output a copy of value.
func (out *Output[T]) Put(ctx context.Context, tf *Timeframe, value *T) error {
	from := reflect.ValueOf(value).Elem()
	lengths, err := out.shape.lengthsOf(from)
	if err != nil {
		return err
	}
	made, err := out.MakeUnzeroed(ctx, tf, lengths...)
	if err == nil {
		out.shape.copy(reflect.ValueOf(made).Elem(), from)
	}
	return err
}

func (out *Output[T]) make(ctx context.Context, tf *Timeframe, lengths []int, zero bool) (*T, error) {
	tf.outputLock.Lock()
	defer tf.outputLock.Unlock()
	output, err := out.resize(ctx, tf, lengths, zero)
	if err != nil {
		return nil, err
	}
	if output.shape == nil {
		output.shape, output.value = out.shape, reflect.ValueOf(new(T)).Elem()
	}
	out.shape.pointColumns(output.value, &output.data)
	return output.value.Addr().Interface().(*T), nil
}

// AnyOutput is an output port whose type is known only once the options are, for readers and receivers.
type AnyOutput struct {
	outlet
}

// NewAnyOutput returns a port with the given data tag and type, for a [Declarer] to put in a field or slice.
func NewAnyOutput(tag string, schema *Schema) AnyOutput {
	return AnyOutput{outlet{tag: tag, layout: port.NewLayout(schema)}}
}

func (out *AnyOutput) bind(d *device, name, tag string) error {
	if out.layout == nil {
		return errors.New("Declare must set it with NewAnyOutput") //nolint:staticcheck // starts with a method's name
	}
	return out.bindLayout(d, name, tag, out.layout)
}

// MakeUnzeroed is like [Output.MakeUnzeroed]. The caller fills Bytes and sets Scalars.
func (out *AnyOutput) MakeUnzeroed(ctx context.Context, tf *Timeframe, lengths ...int) (*Data, error) {
	tf.outputLock.Lock()
	defer tf.outputLock.Unlock()
	output, err := out.resize(ctx, tf, lengths, false)
	if err != nil {
		return nil, err
	}
	return &output.data, nil
}
