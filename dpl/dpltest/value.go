package dpltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Value is what some device sent on one of its outputs.
type Value struct {
	output port.Output
	data   port.Data
	err    error
}

// FromReplica returns the value as sent by another replica than the first, for testing a merge.
func (v Value) FromReplica(replica int) Value {
	v.data.Replica = replica
	return v
}

// Result is what a call reported, in the fields Damage, Failure, BadInputs, Notes, Counts,
// Triggers, Synced and Unsynced, and what it made.
type Result struct {
	port.Result
	// Identity is the timeframe's, as a source has set it.
	Identity dpl.Identity
	// Values has the outputs that were made, ready to be given to another device.
	Values []Value

	declared []port.Output
}

// converter is a source that turns the Go value in its context into buffers.
type converter[T any] struct {
	Out dpl.Output[T]
}

type valueKey struct{}

func (c *converter[T]) Process(ctx context.Context, tf *dpl.Timeframe) error {
	return c.Out.Put(ctx, tf, ctx.Value(valueKey{}).(*T))
}

func convert[T any](value *T) (made port.Data, err error) {
	device, err := port.Unseal(dpl.Define[converter[T]]("converter", "")).New(nil)
	if err != nil {
		return made, err
	}
	buffers := &memory{limit: 1 << 62, outputs: map[int][][]byte{}}
	ctx, call := context.WithValue(context.Background(), valueKey{}, value), &port.Call{Host: host{memory: buffers}}
	if err = errors.Join(device.Start(ctx, &dpl.Run{}), device.Handle(ctx, call)); err == nil {
		made = onHeap(*call.Outputs[0])
	}
	return made, errors.Join(err, buffers.release())
}

// In returns a copy of value as sent by an output with the given data tag, such as "TPC/CLUSTERS"
// or "TPC/QC,summary". The call that is given it reports any mistake.
func In[T any](tag string, value *T) Value {
	text, cadence, _ := strings.Cut(tag, ",")
	descriptor, descriptorErr := port.ParseDescriptor(text)
	data, err := convert(value)
	if err = errors.Join(descriptorErr, err); err != nil {
		return Value{err: fmt.Errorf("the value for %s: %w", tag, err)}
	}
	data.Descriptor, data.Serial = descriptor, serialFor(port.Cadence(cadence))
	return Value{output: port.Output{Descriptor: descriptor, Schema: data.Schema, Cadence: port.Cadence(cadence)}, data: data}
}

// Out returns the output with the given descriptor or port name, or nil if the call did not make it.
// It panics if the device has no such output of type T, which is a mistake in the test.
func Out[T any](result *Result, name string) *T {
	index, err := findOutput(result.declared, name)
	if err != nil {
		panic("dpltest: " + err.Error())
	}
	made := slices.IndexFunc(result.Values, func(v Value) bool { return v.output.Name == result.declared[index].Name })
	if made < 0 {
		return nil
	}
	value, err := dpl.As[T](&result.Values[made].data)
	if err != nil {
		panic("dpltest: " + err.Error())
	}
	return value
}

func findOutput(outputs []port.Output, name string) (int, error) {
	descriptor, _ := port.ParseDescriptor(name)
	var known []string
	for i, output := range outputs {
		if output.Name == name || output.Descriptor == descriptor {
			return i, nil
		}
		known = append(known, string(output.Descriptor))
	}
	return 0, fmt.Errorf("the device has no output %s%s", name, suggest.Hint(name, known))
}
