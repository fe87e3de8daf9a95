package rootio

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
)

// Raw is a counted array whose numbers are big-endian already. A tree writes it without a copy.
type Raw []byte

// encoder turns values into the body of a record. A member that an object lacks is written as zero or empty.
type encoder struct {
	data      []byte
	err       error
	classes   Classes
	keyBytes  int
	objects   map[*Object]uint32
	classTags map[string]uint32
}

func newEncoder(keyBytes int, classes Classes) *encoder {
	return &encoder{classes: classes, keyBytes: keyBytes, objects: map[*Object]uint32{}, classTags: map[string]uint32{}}
}

func (e *encoder) u16(v int)    { e.data = be.AppendUint16(e.data, uint16(v)) }
func (e *encoder) u32(v uint32) { e.data = be.AppendUint32(e.data, v) }
func (e *encoder) tag() uint32  { return uint32(len(e.data) + e.keyBytes + tagOffset) }

// sized writes content behind its length.
func (e *encoder) sized(content func()) {
	at := len(e.data)
	e.u32(0)
	content()
	be.PutUint32(e.data[at:], lengthMark|uint32(len(e.data)-at-4))
}

func (e *encoder) value(typeName string, value any) {
	if container, arguments := splitTemplate(typeName); container == "vector" {
		e.vector(arguments[0], value)
		return
	}
	items, _ := value.([]any)
	switch typeName {
	case "TString", "string":
		text, _ := value.(string)
		e.data = appendString(e.data, text)
	case "TArrayI", "TArrayD":
		e.u32(0) // these occur only as a tree's unused index
	case "TObjArray":
		e.collection(3, items, []byte{0, 0, 0, 0}, nil)
	case "TList":
		e.collection(5, items, nil, []byte{0})
	default:
		object, _ := value.(*Object)
		e.object(typeName, object)
	}
}

func (o *Object) member(name string) any {
	if o == nil {
		return nil
	}
	return o.Members[name]
}

func (e *encoder) object(className string, object *Object) {
	if className == "TObject" {
		e.u16(1)
		e.u32(0)
		e.numbers(Bits, object.member("fBits"))
		return
	}
	class := e.classes.Named(className)
	if class == nil {
		e.err = fmt.Errorf("%w: writing the undescribed class %q", ErrUnsupported, className)
		return
	}
	e.sized(func() {
		e.version(class)
		for i := range class.Members {
			e.member(object, &class.Members[i])
		}
	})
}

func (e *encoder) version(class *Class) {
	if !class.Foreign {
		e.u16(class.Version)
		return
	}
	e.u16(0)
	e.u32(class.Checksum)
}

// vector writes a slice of numbers.
func (e *encoder) vector(elementType string, value any) {
	code, ok := numberTypes[elementType]
	if !ok || reflect.TypeOf(value) != reflect.SliceOf(goTypes[code]) {
		e.err = fmt.Errorf("%w: writing a %T as a vector of %s", ErrUnsupported, value, elementType)
		return
	}
	e.u32(uint32(reflect.ValueOf(value).Len()))
	e.numbers(code, value)
}

// containerRun writes a string or vector member for each of the objects, inside one frame.
func (e *encoder) containerRun(objects []*Object, m *Member) {
	const containerVersion = 9
	var elements *Class
	if _, arguments := splitTemplate(m.TypeName); len(arguments) > 0 {
		elements = e.classes.Named(arguments[0])
	}
	e.sized(func() {
		write := func(value any) { e.value(m.TypeName, value) }
		if elements == nil {
			e.u16(containerVersion)
		} else {
			e.u16(containerVersion | memberwiseMark)
			e.version(elements)
			write = func(value any) { e.memberwise(elements, value) }
		}
		for _, object := range objects {
			write(object.member(m.Name))
		}
	})
}

// memberwise writes a vector of objects, each member for all of them in turn.
func (e *encoder) memberwise(class *Class, value any) {
	items, _ := value.([]any)
	objects := make([]*Object, len(items))
	for i, item := range items {
		objects[i], _ = item.(*Object)
	}
	e.u32(uint32(len(objects)))
	for i := 0; i < len(class.Members) && len(objects) > 0; i++ {
		m := &class.Members[i]
		if m.isContainer() {
			e.containerRun(objects, m)
			continue
		}
		for _, object := range objects {
			e.member(object, m)
		}
	}
}

func (e *encoder) member(object *Object, m *Member) {
	switch value := object.member(m.Name); {
	case m.TypeName == baseTypeName:
		e.object(m.Name, object)
	case m.isContainer():
		e.containerRun([]*Object{object}, m)
	case m.Type < FixedArray:
		e.numbers(m.Type, value)
	case m.Type < CountedArray:
		e.numbers(m.Type-FixedArray, value)
	case m.Type < CountedArray+FixedArray && value == nil:
		e.data = append(e.data, 0)
	case m.Type < CountedArray+FixedArray:
		e.data = append(e.data, 1)
		e.numbers(m.Type-CountedArray, value)
	case m.Type == RootPointer:
		e.pointer(value)
	case m.Type == AnyObject+FixedArray:
		items, _ := value.([]any)
		for _, item := range slices.Concat(items, make([]any, m.Length))[:m.Length] {
			e.value(m.TypeName, item)
		}
	default:
		e.value(m.TypeName, value)
	}
}

// numbers writes a number of any Go type, or a slice of the very type that code names.
func (e *encoder) numbers(code Type, value any) {
	if raw, ok := value.(Raw); ok {
		e.data = append(e.data, raw...)
		return
	}
	stored, given := goTypes[code], reflect.ValueOf(value)
	switch {
	case value == nil:
		value = reflect.Zero(stored).Interface()
	case given.CanConvert(stored):
		value = given.Convert(stored).Interface()
	case given.Type() != reflect.SliceOf(stored):
		e.err = fmt.Errorf("%w: writing a %T as %v", ErrUnsupported, value, stored)
		return
	}
	data, err := binary.Append(e.data, be, value)
	if err != nil {
		e.err = err
		return
	}
	e.data = data
}

// pointer writes nil, an *Object, or a []any as a TObjArray.
func (e *encoder) pointer(value any) {
	object, isObject := value.(*Object)
	if tag, written := e.objects[object]; written || value == nil {
		e.u32(tag)
		return
	}
	className := "TObjArray"
	if isObject {
		className, e.objects[object] = object.Class, e.tag()
	}
	e.sized(func() {
		if tag, named := e.classTags[className]; named {
			e.u32(knownClassMark | tag)
		} else {
			e.classTags[className] = e.tag()
			e.u32(newClassTag)
			e.data = append(append(e.data, className...), 0)
		}
		e.value(className, value)
	})
}

func (e *encoder) collection(version int, items []any, afterCount, afterItem []byte) {
	e.sized(func() {
		e.u16(version)
		e.object("TObject", nil)
		e.data = appendString(e.data, "")
		e.u32(uint32(len(items)))
		e.data = append(e.data, afterCount...)
		for _, item := range items {
			e.pointer(item)
			e.data = append(e.data, afterItem...)
		}
	})
}
