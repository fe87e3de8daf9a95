package rootio

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// Unmarshal copies a decoded value into the Go value that into points to.
//
// A struct field takes the member named by its tag, as in `root:"mName"`. The member must exist unless
// the tag ends in ",optional". A field tagged `root:",class"` takes the object's class name.
// Slices and maps are copied by element, and a null pointer leaves the zero value. Integers convert to any
// integer type as in Go, so a uint8 takes the one sound byte of an enumeration that ROOT stored as four.
func Unmarshal(value, into any) error {
	budget := 4 * maxValues // shared objects are copied for each pointer to them
	return assign(reflect.ValueOf(into).Elem(), value, &budget)
}

func assign(target reflect.Value, value any, budget *int) error {
	if *budget--; *budget < 0 {
		return fmt.Errorf("%w: too many values", ErrTooLarge)
	}
	source := reflect.ValueOf(value)
	bits, isInteger := asInteger(value)
	object, isObject := value.(*Object)
	switch {
	case value == nil:
	case source.Type().AssignableTo(target.Type()):
		target.Set(source)
	case isInteger && target.CanInt():
		target.SetInt(bits)
	case isInteger && target.CanUint():
		target.SetUint(uint64(bits))
	case source.CanFloat() && target.CanFloat():
		target.SetFloat(source.Float())
	case isObject && target.Kind() == reflect.Struct:
		return assignMembers(target, object, budget)
	case source.Kind() == reflect.Slice && target.Kind() == reflect.Slice:
		return assignSlice(target, source, budget)
	case source.Kind() == reflect.Map && target.Kind() == reflect.Map:
		return assignMap(target, source, budget)
	case isObject:
		return corruptf("found a %s where a %s belongs", object.Class, target.Kind())
	default:
		return corruptf("found a %T where a %s belongs", value, target.Kind())
	}
	return nil
}

func assignSlice(target, source reflect.Value, budget *int) error {
	target.Set(reflect.MakeSlice(target.Type(), source.Len(), source.Len()))
	for i := range source.Len() {
		if err := assign(target.Index(i), source.Index(i).Interface(), budget); err != nil {
			return err
		}
	}
	return nil
}

func assignMap(target, source reflect.Value, budget *int) error {
	target.Set(reflect.MakeMap(target.Type()))
	for key, value := range source.Seq2() {
		element := reflect.New(target.Type().Elem()).Elem()
		if err := assign(element, value.Interface(), budget); err != nil {
			return err
		}
		target.SetMapIndex(key, element)
	}
	return nil
}

// tag is a struct field's.
type tag struct{ name, option string }

// tags has a []tag for each struct type so far, since reflection is slow to give them.
var tags sync.Map

func tagsOf(t reflect.Type) []tag {
	known, ok := tags.Load(t)
	if !ok {
		var list []tag
		for field := range t.Fields() {
			name, option, _ := strings.Cut(field.Tag.Get("root"), ",")
			list = append(list, tag{name, option})
		}
		known, _ = tags.LoadOrStore(t, list)
	}
	list, _ := known.([]tag)
	return list
}

func assignMembers(target reflect.Value, object *Object, budget *int) error {
	for i, tag := range tagsOf(target.Type()) {
		value, found := object.Members[tag.name]
		if tag.option == "class" {
			value, found = object.Class, true
		}
		if !found && tag.name != "" && tag.option != "optional" {
			return corruptf("class %q has no member %s", object.Class, tag.name)
		}
		if err := assign(target.Field(i), value, budget); err != nil {
			return fmt.Errorf("member %s: %w", tag.name, err)
		}
	}
	return nil
}
