// Package dpltest runs one device inside a test, on Go values, without a workflow or other processes.
//
// It is stricter about memory than a workflow is. Inputs are mapped read-only, unzeroed outputs
// start as junk, and all buffers become inaccessible when their call returns. A device that breaks
// these rules gets [ErrBufferMisuse] or, on a goroutine of its own, crashes the test.
package dpltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Config is what a workflow would say about the device. All of it may be left out.
type Config struct {
	// Options has NAME=VALUE, as in --set. A repeated option is named several times.
	Options []string
	// Inputs maps names of ports to descriptors. A port that gets none here or from its tag has
	// TST/ and its name in upper case.
	Inputs map[string]string
	// Wired has a sample of each output that is wired to an input of any type or with a wildcard.
	// Only a device that reads Setup.Inputs needs it.
	Wired []Value
	// Unwanted has descriptors or port names of outputs that nobody consumes.
	Unwanted []string
	// Replica, Replicas and Threads go into the Setup, and Memory into each Run. They default to 0, 1, 1 and 4 GiB.
	Replica, Replicas, Threads int
	Memory                     int64
	// Run is the first run. A device that writes files needs its Output.Dir.
	Run dpl.Run
	// Conditions has the bytes of an object for each path. Without any, it is as without --ccdb.
	Conditions map[string][]byte
}

// Device is a device under test.
type Device struct {
	// Next is the identity of the next timeframe. Its counter rises with each one.
	Next dpl.Identity

	device     port.Device
	inputs     []port.Input
	outputs    []port.Output
	wanted     []bool
	memory     memory
	conditions conditions
	// number counts the run's timeframes.
	number uint32
}

// Start makes a device, configures it and starts its first run. The caller closes it.
func Start(ctx context.Context, definition dpl.Definition, config Config) (*Device, error) {
	device, err := port.Unseal(definition).New(config.values())
	if err != nil {
		return nil, err
	}
	d := &Device{device: device, memory: memory{limit: cmp.Or(config.Memory, 4<<30), outputs: map[int][][]byte{}}}
	if err := d.describe(config); err != nil {
		return nil, err
	}
	d.conditions = conditions{decoder: port.Unseal(definition).Decoder, objects: map[string]object{}}
	for path, body := range config.Conditions {
		d.SetCondition(path, body)
	}
	setup := &dpl.Setup{
		Name: port.Unseal(definition).Name, Replica: config.Replica, Replicas: cmp.Or(config.Replicas, 1),
		Threads: cmp.Or(config.Threads, 1), HasConditions: len(config.Conditions) > 0, Wanted: d.wanted,
	}
	if setup.Inputs, err = d.wiring(config.Wired); err != nil {
		return nil, err
	}
	if err := device.Configure(ctx, setup); err != nil {
		return nil, err
	}
	if err := d.StartRun(ctx, config.Run); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Recover tidies up after config.Run as the framework does after a crash, on a device of its own.
func Recover(definition dpl.Definition, config Config) error {
	device, err := port.Unseal(definition).New(config.values())
	if err != nil {
		return err
	}
	return device.Recover(&config.Run)
}

func (c *Config) values() port.Values {
	values := port.Values{}
	for _, option := range c.Options {
		name, value, _ := strings.Cut(option, "=")
		values[name] = append(values[name], value)
	}
	return values
}

// describe gives every port a descriptor.
func (d *Device) describe(config Config) (err error) {
	description := d.device.Description()
	d.inputs, d.outputs = slices.Clone(description.Inputs), slices.Clone(description.Outputs)
	named := func(name string) port.Descriptor {
		return port.Descriptor("TST/" + strings.ToUpper(name[:min(len(name), 16)]))
	}
	var names []string
	for i, input := range d.inputs {
		d.inputs[i].Descriptor, names = cmp.Or(input.Descriptor, named(input.Name)), append(names, input.Name)
	}
	for name, text := range config.Inputs {
		i := slices.Index(names, name)
		if i < 0 {
			return fmt.Errorf("the device has no input %s%s", name, suggest.Hint(name, names))
		}
		if d.inputs[i].Descriptor, err = port.ParseDescriptor(text); err != nil {
			return err
		}
	}
	for i, output := range d.outputs {
		d.outputs[i].Descriptor = cmp.Or(output.Descriptor, named(output.Name))
	}
	d.wanted = slices.Repeat([]bool{true}, len(d.outputs))
	for _, name := range config.Unwanted {
		i, err := findOutput(d.outputs, name)
		if err != nil {
			return err
		}
		d.wanted[i] = false
	}
	return nil
}

// wiring returns the samples that each input takes or, for a plain typed input, the output that it expects.
func (d *Device) wiring(samples []Value) ([][]port.Output, error) {
	routed, err := d.route(samples)
	if err != nil {
		return nil, err
	}
	wiring := make([][]port.Output, len(d.inputs))
	for i, input := range d.inputs {
		for _, value := range routed[i] {
			wiring[i] = append(wiring[i], value.output)
		}
		if len(wiring[i]) == 0 && input.Schema != nil && !input.Descriptor.HasWildcard() {
			wiring[i] = []port.Output{{Descriptor: input.Descriptor, Schema: input.Schema}}
		}
	}
	return wiring, nil
}

// route returns the values that each input takes.
func (d *Device) route(values []Value) ([][]Value, error) {
	routed := make([][]Value, len(d.inputs))
	for _, value := range values {
		if value.err != nil {
			return nil, value.err
		}
		var others []string
		for i, input := range d.inputs {
			switch {
			case !input.Descriptor.Matches(value.output.Descriptor):
				others = append(others, string(input.Descriptor))
			case input.Schema != nil && input.Schema.String() != value.output.Schema.String():
				return nil, fmt.Errorf("input %s has the type %s, and the value for it has %s", input.Name, input.Schema, value.output.Schema)
			default:
				routed[i] = append(routed[i], value)
			}
		}
		if len(others) == len(d.inputs) {
			return nil, fmt.Errorf("no input takes %s%s", value.output.Descriptor, suggest.Hint(string(value.output.Descriptor), others))
		}
	}
	return routed, nil
}

// StartRun starts another run on the same configured device.
func (d *Device) StartRun(ctx context.Context, run dpl.Run) error {
	d.number, d.Next, d.memory.stopping = 0, dpl.Identity{Run: run.Number, Counter: 1}, make(chan struct{})
	run.Memory = d.memory.limit
	return d.memory.watch(func() error { return d.device.Start(ctx, &run) })
}

// Process gives the device a timeframe with these values, or lets a source read one. It returns
// the device's error, such as [dpl.ErrEndOfStream], together with what the call reported.
// As in a workflow, leaving out an output that is owed fails the timeframe.
func (d *Device) Process(ctx context.Context, values ...Value) (*Result, error) {
	call := &port.Call{Occasion: port.OnTimeframe, Number: d.number + 1}
	description := d.device.Description()
	isSource := description.IsSource()
	if !isSource {
		call.Identity = d.Next
	}
	result, err := d.call(ctx, call, values)
	if !errors.Is(err, dpl.ErrEndOfStream) {
		d.number++
		d.Next.Counter++
	}
	for i := 0; i < len(d.outputs) && err == nil && !isSource && result.Failure == ""; i++ {
		if d.wanted[i] && (d.outputs[i].Cadence == port.EveryTimeframe || description.Keeps()) && call.Outputs[i] == nil {
			result.Failure = fmt.Sprintf("the device did not make its output %s", d.outputs[i].Descriptor)
		}
	}
	return result, err
}

// Summary gives the device summaries that arrive outside any timeframe.
func (d *Device) Summary(ctx context.Context, values ...Value) (*Result, error) {
	return d.call(ctx, &port.Call{Occasion: port.OnSummary}, values)
}

// Tick fires the device's timer.
func (d *Device) Tick(ctx context.Context) (*Result, error) {
	if d.device.Description().Timer == 0 {
		return &Result{declared: d.outputs}, errors.New("the device has no timer that fires")
	}
	return d.call(ctx, &port.Call{Occasion: port.OnTick}, nil)
}

// Finish ends the run's stream, and then syncs.
func (d *Device) Finish(ctx context.Context) (*Result, error) {
	result, err := d.call(ctx, &port.Call{Occasion: port.OnFinish}, nil)
	if err != nil {
		return result, err
	}
	return result, d.Sync(ctx)
}

// Sync asks a device that stores timeframes to make them safe.
func (d *Device) Sync(ctx context.Context) error {
	return d.memory.watch(func() error { return d.device.Sync(ctx) })
}

// Stop closes the channel of [dpl.Timeframe.Stopping]. It may be called during a call, once per run.
func (d *Device) Stop() { close(d.memory.stopping) }

// Close closes the device. Results stay valid.
func (d *Device) Close() error {
	return errors.Join(d.memory.watch(d.device.Close), d.memory.release())
}

func (d *Device) call(ctx context.Context, call *port.Call, values []Value) (*Result, error) {
	call.Host = host{&d.memory, &d.conditions}
	err := d.mapInputs(call, values)
	if err == nil {
		err = d.memory.watch(func() error { return d.device.Handle(ctx, call) })
	}
	result := &Result{Result: call.Result, Identity: call.Identity, declared: d.outputs}
	for i, data := range call.Outputs {
		if data != nil {
			value := Value{output: d.outputs[i], data: onHeap(*data)}
			value.data.Descriptor, value.data.Serial = value.output.Descriptor, serialFor(value.output.Cadence)
			result.Values = append(result.Values, value)
		}
	}
	return result, cmp.Or(err, d.memory.endCall())
}

func (d *Device) mapInputs(call *port.Call, values []Value) error {
	routed, err := d.route(values)
	if err != nil {
		return err
	}
	call.Inputs = make([][]port.Data, len(d.inputs))
	for i, input := range d.inputs {
		if call.Occasion == port.OnTimeframe && input.Condition != nil {
			if routed[i], err = d.conditions.values(*input.Condition); err != nil {
				return err
			}
		} else if call.Occasion == port.OnTimeframe && input.Need == port.Required && len(routed[i]) == 0 {
			return fmt.Errorf("the required input %s is missing, so a workflow would pass over the device", input.Descriptor)
		}
		if call.Occasion == port.OnSummary && len(routed[i]) > 0 && input.Need != port.TakesSummary && input.Need != port.Merges {
			return fmt.Errorf("input %s takes no summaries: tag it summary or merge", input.Name)
		}
		for _, value := range routed[i] {
			data, err := d.memory.readOnly(value.data)
			if err != nil {
				return err
			}
			call.Inputs[i] = append(call.Inputs[i], data)
		}
	}
	return nil
}
