// Package options fills the tagged fields of a struct from text. Package dpl documents the tags.
package options

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

type field struct {
	port.Option
	value reflect.Value
}

func fieldsOf(target reflect.Value) (fields []field) {
	for declared, value := range target.Fields() {
		tag := declared.Tag.Get
		if tag("option") == "" {
			if declared.Type.Kind() == reflect.Struct && (declared.IsExported() || declared.Anonymous) {
				fields = append(fields, fieldsOf(value)...)
			}
			continue
		}
		element := declared.Type
		repeated := element.Kind() == reflect.Slice && !unmarshalsText(element)
		if repeated || element.Kind() == reflect.Pointer {
			element = element.Elem()
		}
		fields = append(fields, field{value: value, Option: port.Option{
			Name: tag("option"), Help: tag("help"), Type: typeWord(element), Default: tag("default"), Repeated: repeated,
			Required: tag("required") == "true", Flag: tag("flag"), Key: tag("key"), Effect: port.Effect(tag("effect")),
			Choices: strings.FieldsFunc(tag("enum"), func(r rune) bool { return r == ',' }), Secret: tag("secret") == "true",
		}})
	}
	return fields
}

func unmarshalsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// typeWord names a type for help texts. It is empty for one that cannot be an option.
func typeWord(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case unmarshalsText(t) || t == reflect.TypeFor[time.Duration]():
		return strings.ToLower(t.Name())
	case zero.CanInt() || zero.CanUint():
		return "int"
	case zero.CanFloat():
		return "number"
	case t.Kind() == reflect.Bool || t.Kind() == reflect.String:
		return t.Kind().String()
	}
	return ""
}

// Declared returns the options of the struct that target points to, and sets their defaults.
func Declared(target any) ([]port.Option, error) {
	var declared []port.Option
	for _, f := range fieldsOf(reflect.ValueOf(target).Elem()) {
		if f.Type == "" || !f.value.CanSet() {
			return nil, fmt.Errorf("option %s must be an exported field of a type that options can have", f.Name)
		}
		if slices.ContainsFunc(declared, func(o port.Option) bool { return o.Name == f.Name }) {
			return nil, fmt.Errorf("option %s is declared twice", f.Name)
		}
		if !slices.Contains([]port.Effect{port.ByValue, port.ByContent, port.NoEffect}, f.Effect) {
			return nil, fmt.Errorf("the effect of option %s is neither %q nor %q", f.Name, port.ByContent, port.NoEffect)
		}
		if err := f.setDefault(); err != nil {
			return nil, fmt.Errorf("the default of option %s: %w", f.Name, err)
		}
		declared = append(declared, f.Option)
	}
	return declared, nil
}

// Set gives each option of the struct that target points to its value, or else its default.
// Its errors are of type *port.OptionError.
func Set(target any, values port.Values) error {
	fields := fieldsOf(reflect.ValueOf(target).Elem())
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(names, name) {
			return &port.OptionError{Option: name, Reason: "unknown" + suggest.Hint(name, names)}
		}
	}
	for _, f := range fields {
		var err error
		switch texts := values[f.Name]; {
		case len(texts) > 0:
			err = f.set(texts)
		case f.Required && f.Flag != "":
			err = errors.New("it is required: give --" + f.Flag)
		case f.Required:
			err = errors.New("it is required")
		default:
			err = f.setDefault()
		}
		if err != nil {
			return &port.OptionError{Option: f.Name, Reason: err.Error()}
		}
	}
	return nil
}

func (f *field) setDefault() error {
	if f.Default == "" {
		return nil
	}
	return f.set([]string{f.Default})
}

func (f *field) set(texts []string) error {
	if len(texts) > 1 && !f.Repeated {
		return fmt.Errorf("it takes one value, not %d", len(texts))
	}
	if f.Repeated {
		f.value.Set(reflect.MakeSlice(f.value.Type(), len(texts), len(texts)))
	}
	for i, text := range texts {
		if len(f.Choices) > 0 {
			choice := slices.IndexFunc(f.Choices, func(c string) bool { return strings.EqualFold(c, strings.TrimSpace(text)) })
			if choice < 0 {
				return fmt.Errorf("%q is none of %s", text, strings.Join(f.Choices, ", "))
			}
			text = f.Choices[choice]
		}
		target := f.value
		if f.Repeated {
			target = target.Index(i)
		} else if target.Kind() == reflect.Pointer {
			target.Set(reflect.New(target.Type().Elem()))
			target = target.Elem()
		}
		if err := parse(target, text); err != nil {
			return err
		}
	}
	return nil
}

func parse(target reflect.Value, text string) error {
	if unmarshaler, ok := target.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return unmarshaler.UnmarshalText([]byte(strings.TrimSpace(text)))
	}
	if target.Kind() == reflect.String {
		target.SetString(text)
		return nil
	}
	var err error
	var expected string
	switch text := strings.TrimSpace(text); {
	case target.Type() == reflect.TypeFor[time.Duration]():
		var duration time.Duration
		duration, err = time.ParseDuration(text)
		target.SetInt(int64(duration))
		expected = "a duration with a unit, such as 1.5s"
	case target.CanInt():
		var n int64
		n, err = strconv.ParseInt(text, 10, target.Type().Bits())
		target.SetInt(n)
		expected = fmt.Sprintf("a whole number of %d bits", target.Type().Bits())
	case target.CanUint():
		var n uint64
		n, err = strconv.ParseUint(text, 10, target.Type().Bits())
		target.SetUint(n)
		expected = fmt.Sprintf("a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-target.Type().Bits()))
	case target.CanFloat():
		var x float64
		if x, err = strconv.ParseFloat(text, target.Type().Bits()); math.IsNaN(x) || math.IsInf(x, 0) {
			err = strconv.ErrRange
		}
		target.SetFloat(x)
		expected = "a finite number"
	default:
		var on bool
		on, err = strconv.ParseBool(strings.ToLower(text))
		target.SetBool(on)
		expected = "true or false"
	}
	if err != nil {
		return fmt.Errorf("%q is not %s", text, expected)
	}
	return nil
}
