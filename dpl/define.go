package dpl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/options"
	"github.com/driftline-dpl/driftline/internal/port"
)

// Define describes the device struct T under a name that workflows use. It panics if T's options
// are declared wrongly, or if *T is neither a [Processor] nor a [Starter].
func Define[T any](name, help string) Definition {
	switch any(new(T)).(type) {
	case Processor, Starter:
	default:
		panic(fmt.Sprintf("dpl: device %s needs a method Process or Start, with the signature that package dpl gives", name))
	}
	declared, err := options.Declared(new(T))
	if err != nil {
		panic(fmt.Sprintf("dpl: device %s: %v", name, err))
	}
	_, recovers := any(new(T)).(Recoverer)
	var newFileReader func(port.Values) (FileReader, error)
	if _, readsFiles := any(new(T)).(FileReader); readsFiles {
		newFileReader = func(values port.Values) (FileReader, error) {
			reader := any(new(T)).(FileReader)
			return reader, options.Set(reader, values)
		}
	}
	return port.Seal(port.Definition{
		Type:    port.Type{Name: name, Help: help, Options: declared, Recovers: recovers},
		Sketch:  func() port.Description { return sketch(new(T)) },
		Decoder: func(name string) *port.Decoder { return findDecoder(reflect.TypeFor[T](), name) },
		New: func(values port.Values) (port.Device, error) {
			return newDevice(new(T), values)
		},
		NewFileReader: newFileReader,
	})
}

// device presents an author's struct to the framework.
type device struct {
	author      any
	description port.Description
	// wanted is shared with the output ports.
	wanted []bool
	run    Processor
	// seen has, for each input, the serial of the kept value that the run last asked about.
	seen []uint64
	runs int
}

func newDevice(author any, values port.Values) (*device, error) {
	if err := options.Set(author, values); err != nil {
		return nil, err
	}
	if declarer, ok := author.(Declarer); ok {
		if err := declarer.Declare(); err != nil {
			return nil, err
		}
	}
	d := &device{author: author}
	return d, d.bindFields(reflect.ValueOf(author).Elem())
}

// sketch returns the ports of a device whose options may be incomplete.
func sketch(author any) port.Description {
	_, _ = options.Declared(author) // Define has checked them
	if declarer, ok := author.(Declarer); ok {
		_ = declarer.Declare() // it may lack an option; the ports in its fields are still known
	}
	d := &device{author: author}
	_ = d.bindFields(reflect.ValueOf(author).Elem()) // likewise
	return d.description
}

// binder is a port, which learns its place in the device and adds itself to the description.
type binder interface {
	bind(d *device, name, tag string) error
}

func (d *device) bindFields(author reflect.Value) error {
	isPort := func(t reflect.Type) bool { return reflect.PointerTo(t).Implements(reflect.TypeFor[binder]()) }
	for field, value := range author.Fields() {
		name, tag := strings.ToLower(field.Name), cmp.Or(field.Tag.Get("data"), field.Tag.Get("ccdb"))
		var err error
		switch {
		case !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct):
			if tag != "" {
				err = errors.New("it must be exported")
			}
		case field.Type == reflect.TypeFor[Timer]():
			d.description.Timer = max(0, time.Duration(value.Int()))
		case field.Type == reflect.TypeFor[Holder]():
			d.description.Holds = true
		case field.Anonymous && field.Type.Kind() == reflect.Struct:
			err = d.bindFields(value)
		case isPort(field.Type):
			err = value.Addr().Interface().(binder).bind(d, name, tag)
		case field.Type.Kind() == reflect.Slice && isPort(field.Type.Elem()):
			for i := 0; i < value.Len() && err == nil; i++ {
				err = value.Index(i).Addr().Interface().(binder).bind(d, fmt.Sprintf("%s%d", name, i), tag)
			}
		case tag != "":
			err = errors.New("it has a data or ccdb tag, but is no dpl.Input, dpl.Output or dpl.Condition")
		}
		if err != nil {
			return fmt.Errorf("port %s: %w", field.Name, err)
		}
	}
	return nil
}

func (d *device) Description() port.Description { return d.description }

func (d *device) Configure(ctx context.Context, setup *Setup) error {
	d.wanted = setup.Wanted
	if configurer, ok := d.author.(Configurer); ok {
		return configurer.Configure(ctx, setup)
	}
	return nil
}

func (d *device) Start(ctx context.Context, run *Run) (err error) {
	d.seen = slices.Repeat([]uint64{neverSeen}, len(d.description.Inputs))
	d.runs++
	if starter, ok := d.author.(Starter); ok {
		if d.run, err = starter.Start(ctx, run); err != nil {
			return err
		}
	} else {
		configured := reflect.ValueOf(d.author).Elem()
		fresh := reflect.New(configured.Type())
		fresh.Elem().Set(configured)
		d.run = fresh.Interface().(Processor)
	}
	if _, ticks := d.run.(Ticker); d.description.Timer > 0 && !ticks {
		return fmt.Errorf("it has a timer, but %T has no method Tick", d.run)
	}
	return nil
}

func (d *device) Handle(ctx context.Context, call *port.Call) error {
	tf := &Timeframe{Identity: call.Identity, Number: call.Number, call: call, device: d, outputs: make([]*building, len(d.description.Outputs))}
	var err error
	switch call.Occasion {
	case port.OnTick:
		err = d.run.(Ticker).Tick(ctx, tf)
	case port.OnFinish:
		if finisher, ok := d.run.(Finisher); ok {
			err = finisher.Finish(ctx, tf)
		}
	default:
		err = d.run.Process(ctx, tf)
	}
	_, stores := d.run.(Syncer)
	call.Result.Unsynced = stores && !call.Result.Synced
	call.Identity = tf.Identity
	call.Outputs = make([]*port.Data, len(tf.outputs))
	return tf.end(err)
}

func (d *device) Sync(ctx context.Context) error {
	if syncer, ok := d.run.(Syncer); ok {
		return syncer.Sync(ctx)
	}
	return nil
}

func (d *device) Recover(run *Run) error {
	if recoverer, ok := d.author.(Recoverer); ok {
		return recoverer.Recover(run)
	}
	return nil
}

func (d *device) Close() error {
	if closer, ok := d.author.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
