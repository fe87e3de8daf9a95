package dpl

import (
	"cmp"
	"context"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Condition is an input for the calibration object that is valid for each timeframe. Its tag is
// ccdb:"PATH", which the words ",optional" and ",per-run" may follow.
//
// T is the type of a port, and *T an [encoding.BinaryUnmarshaler] of the object's bytes.
// Each object is decoded once, and all devices of the node share the result.
type Condition[T any] struct {
	input   Input[T]
	tag     string
	skipped bool
}

// NewCondition returns a port with the given ccdb tag, for a [Declarer] to put in a field or slice.
func NewCondition[T any](tag string) Condition[T] { return Condition[T]{tag: tag} }

// Skip is for a [Declarer] that does not need the condition, because an option replaces it.
func (c *Condition[T]) Skip() { c.skipped = true }

func (c *Condition[T]) bind(d *device, name, tag string) error {
	if c.skipped {
		return nil
	}
	condition, err := parseConditionTag[T](cmp.Or(c.tag, tag))
	if err = cmp.Or(err, c.input.bind(d, name, "")); err != nil {
		return err
	}
	declared := &d.description.Inputs[c.input.untyped.index]
	if declared.Condition = &condition; condition.Optional {
		declared.Need = port.Optional
	}
	return nil
}

// Get returns the timeframe's object, which is read-only and valid until the call returns, and whether it
// has [Input.Changed]. It is nil outside a timeframe, without --ccdb, and if it is optional and missing.
func (c *Condition[T]) Get(tf *Timeframe) (value *T, changed bool) {
	if c.skipped {
		return nil, false
	}
	if c.input.Present(tf) {
		value = c.input.Get(tf)
	}
	return value, c.input.Changed(tf)
}

func (*Condition[T]) decoder(name string) *port.Decoder {
	shape, err := shapeOf(reflect.TypeFor[T]())
	if err != nil || name != typeName[T]() {
		return nil
	}
	return &port.Decoder{Schema: shape.layout.Schema, Decode: func(object []byte) (*Data, error) {
		value, err := unmarshal[T](object)
		if err != nil {
			return nil, err
		}
		return shape.dataOf(reflect.ValueOf(value).Elem())
	}}
}

// findDecoder looks through the fields of a device for a [Condition] of the named type.
func findDecoder(device reflect.Type, name string) *port.Decoder {
	for _, field := range reflect.VisibleFields(device) {
		if field.Type.Kind() == reflect.Slice {
			field.Type = field.Type.Elem()
		}
		if condition, ok := reflect.New(field.Type).Interface().(interface{ decoder(string) *port.Decoder }); ok {
			if decoder := condition.decoder(name); decoder != nil {
				return decoder
			}
		}
	}
	return nil
}

func typeName[T any]() string {
	t := reflect.TypeFor[T]()
	return t.PkgPath() + "." + t.Name()
}

func unmarshal[T any](object []byte) (*T, error) {
	value := new(T)
	return value, any(value).(encoding.BinaryUnmarshaler).UnmarshalBinary(object)
}

func parseConditionTag[T any](tag string) (port.Condition, error) {
	words := strings.Split(tag, ",")
	condition := port.Condition{Path: strings.Trim(words[0], " /"), Decoder: typeName[T]()}
	for _, word := range words[1:] {
		switch strings.TrimSpace(word) {
		case "optional":
			condition.Optional = true
		case "per-run":
			condition.PerRun = true
		default:
			return condition, fmt.Errorf("its tag has %q, which is neither optional nor per-run", word)
		}
	}
	if _, decodes := any(new(T)).(encoding.BinaryUnmarshaler); !decodes {
		return condition, fmt.Errorf("%T needs a method UnmarshalBinary", new(T))
	}
	if condition.Path == "" {
		return condition, errors.New("it needs the tag ccdb with a path")
	}
	return condition, nil
}

// OnDemand is a condition that a device looks up itself, only when it turns out to need it.
// It is for the source, which has no inputs. Its tag is that of a [Condition], but T can be any type.
type OnDemand[T any] struct {
	// Copies of the device share the state.
	*onDemand[T]
}

type onDemand[T any] struct {
	condition port.Condition
	// value was decoded from object, in the device's run with that count.
	value  *T
	object port.Object
	run    int
}

func (o *OnDemand[T]) bind(d *device, _, tag string) error {
	condition, err := parseConditionTag[T](tag)
	o.onDemand, d.description.OnDemand = &onDemand[T]{condition: condition}, append(d.description.OnDemand, condition)
	return err
}

// Get returns the object for tf.Identity, and whether it differs from the last one in this run.
// It is nil without --ccdb, and if it is optional and missing.
func (o *OnDemand[T]) Get(ctx context.Context, tf *Timeframe) (value *T, changed bool, err error) {
	answers, err := tf.call.Host.Lookup(ctx, tf.Identity, []port.Condition{o.condition})
	if err != nil {
		return nil, false, err
	}
	found := answers.Found[0]
	if changed = found.Object != o.object || tf.device.runs != o.run; changed {
		if found.Body != nil {
			if err := found.Decode(ctx, func(body []byte) (err error) {
				value, err = unmarshal[T](body)
				return err
			}); err != nil {
				return nil, false, err
			}
		}
		o.value, o.object, o.run = value, found.Object, tf.device.runs
	}
	tf.report(func(result *port.Result) { result.Used = append(result.Used, answers.Used()...) })
	return o.value, changed, nil
}
