package rootio

import (
	"fmt"
	"reflect"
	"strings"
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

func assignMembers(target reflect.Value, object *Object, budget *int) error {
	for field, slot := range target.Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("root"), ",")
		value, found := object.Members[name]
		if option == "class" {
			value, found = object.Class, true
		}
		if !found && name != "" && option != "optional" {
			return corruptf("class %q has no member %s", object.Class, name)
		}
		if err := assign(slot, value, budget); err != nil {
			return fmt.Errorf("member %s: %w", name, err)
		}
	}
	return nil
}
