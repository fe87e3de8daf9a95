package rootio

import (
	"fmt"
	"strings"
)

// Object is an instance of a C++ class, with the members of its base classes among its own.
//
// A member is a number of the matching Go type, a bool, a string, a slice of numbers, an *Object,
// a []any for other collections, a map[string]any, or nil for a null pointer.
type Object struct {
	Class   string
	Version int
	Members map[string]any
}

// Marks in the words that precede an object.
const (
	lengthMark     = 0x40000000
	knownClassMark = 0x80000000
	newClassTag    = 0xffffffff
	memberwiseMark = 0x4000
	referencedBit  = 1 << 4 // of a TObject that is followed by a process number
	tagOffset      = 2
)

// Limits on one record, far above what ROOT writes for the classes of interest.
const (
	maxDepth  = 64
	maxValues = 1 << 22
)

// decoder turns the body of a record into values.
type decoder struct {
	cursor
	classes    Classes
	anyVersion bool // use a description whatever version the object has
	keyBytes   int
	objects    map[uint32]any // by tag. An object enters when it is complete, so values have no cycles.
	classNames map[uint32]string
	// memberCounts has the size of the last object of each class, which spares the next one's map its growing.
	memberCounts map[string]int
	depth        int
	values       int
}

func newDecoder(body []byte, keyBytes int, classes Classes) *decoder {
	return &decoder{
		cursor: cursor{data: body}, classes: classes, keyBytes: keyBytes,
		objects: map[uint32]any{}, classNames: map[uint32]string{}, memberCounts: map[string]int{},
	}
}

// Objects decodes the run of objects of one class that fills data, such as an entry of a branch.
func (cs Classes) Objects(class string, data []byte) ([]any, error) {
	d := newDecoder(data, 0, cs)
	var objects []any
	for d.left() > 0 {
		objects = append(objects, d.value(class))
	}
	return objects, d.err
}

// spend charges n values to the record's limit and reports whether decoding goes on.
func (d *decoder) spend(n int) bool {
	if d.values += n; d.values > maxValues || d.depth > maxDepth {
		d.fail(fmt.Errorf("%w: more than %d values, or more than %d levels", ErrTooLarge, maxValues, maxDepth))
	}
	return d.err == nil
}

// frame is the length and class version before an object.
type frame struct {
	end      int
	version  int
	checksum uint32 // names the description if version is 0
}

func (d *decoder) open() frame {
	length := d.u32()
	if length&(lengthMark|knownClassMark) != lengthMark || int(length&^lengthMark) > d.left() {
		d.fail(corruptf("no object starts at byte %d of a record", d.at-4))
	}
	d.depth++
	return d.version(frame{end: d.at + int(length&^lengthMark)})
}

func (d *decoder) version(f frame) frame {
	if f.version = d.u16(); f.version == 0 && f.end-d.at >= 4 {
		f.checksum = d.u32()
	}
	return f
}

func (d *decoder) close(f frame, class string) {
	d.depth--
	if d.at != f.end {
		d.fail(corruptf("a %s ends at byte %d of its record, not at %d", class, d.at, f.end))
	}
}

func (d *decoder) class(name string, f frame) *Class {
	d.spend(len(d.classes) / 64)
	class := d.classes.find(func(c Class) bool {
		return c.Name == name && (d.anyVersion || c.Version == f.version || f.version == 0 && c.Checksum == f.checksum)
	})
	if class == nil {
		d.fail(corruptf("the file does not describe version %d of class %q", f.version, name))
		return &Class{}
	}
	return class
}

// value reads a value of a C++ type that stands alone: under a key, behind a pointer or in a container.
func (d *decoder) value(typeName string) any {
	if !d.spend(1) {
		return nil
	}
	if code, ok := numberTypes[typeName]; ok {
		return d.number(code)
	}
	if container, arguments := splitTemplate(typeName); container != "" {
		return d.container(container, arguments)
	}
	switch typeName {
	case "TString", "string":
		return d.string()
	case "TArrayI":
		return d.numbers(Int32, d.count())
	case "TArrayD":
		return d.numbers(Float64, d.count())
	case "TObjArray":
		return d.objectArray()
	case "TList":
		return d.list()
	case basketClass:
		return d.embeddedBasket()
	}
	object := &Object{Class: typeName, Members: make(map[string]any, d.memberCounts[typeName])}
	object.Version = d.fill(object, typeName)
	d.memberCounts[typeName] = len(object.Members)
	return object
}

// fill reads the members that a class, or base class, gives to an object, and returns its version.
func (d *decoder) fill(object *Object, className string) int {
	if className == "TObject" {
		object.Members["fBits"] = d.tObject()
		return 1
	}
	f := d.open()
	class := d.class(className, f)
	for i := 0; i < len(class.Members) && d.spend(1); i++ {
		d.member(object, &class.Members[i])
	}
	d.close(f, className)
	return class.Version
}

func (d *decoder) tObject() (bits uint32) {
	d.take(2 + 4)
	if bits = d.u32(); bits&referencedBit != 0 {
		d.take(2)
	}
	return bits
}

func (m *Member) isContainer() bool { return strings.HasPrefix(m.Element, "TStreamerSTL") }

func (d *decoder) member(object *Object, m *Member) {
	var value any
	switch {
	case m.TypeName == baseTypeName:
		d.fill(object, m.Name)
		return
	case m.isContainer():
		d.containerRun([]*Object{object}, m)
		return
	case m.Type < FixedArray:
		value = d.number(m.Type)
	case m.Type < CountedArray:
		value = d.numbers(m.Type-FixedArray, m.Length)
	case m.Type < CountedArray+FixedArray:
		n, _ := asInteger(object.Members[m.CountName])
		if d.u8() == 0 {
			n = 0
		}
		value = d.numbers(m.Type-CountedArray, int(n))
	case m.Type == RootPointer, m.Type == AnyPointer:
		value = d.pointer()
	case m.Type == RootObject+FixedArray, m.Type == AnyObject+FixedArray:
		value = d.repeat(m.Length, m.TypeName)
	case m.Type <= AnyInline:
		value = d.value(strings.TrimSuffix(m.TypeName, "*"))
	default:
		d.fail(fmt.Errorf("%w: member %q of type %q", ErrUnsupported, m.Name, m.TypeName))
	}
	object.Members[m.Name] = value
}

func (d *decoder) repeat(n int, typeName string) []any {
	var values []any
	for ; n > 0 && d.err == nil; n-- {
		values = append(values, d.value(typeName))
	}
	return values
}

func (d *decoder) tag() uint32 { return uint32(d.at + d.keyBytes + tagOffset) }

func (d *decoder) pointer() any {
	objectTag, length := d.tag(), d.u32()
	if length&lengthMark == 0 {
		return d.objects[length]
	}
	f := frame{end: d.at + int(length&^lengthMark)}
	classTag, word := d.tag(), d.u32()
	name, known := d.classNames[word&^knownClassMark]
	if word == newClassTag {
		name = d.terminatedString()
		d.classNames[classTag] = name
	} else if !known {
		d.fail(corruptf("unknown class tag %#x", word))
	}
	d.depth++
	var value any
	if name == "TObjString" && d.anyVersion { // the text of a conversion rule among the descriptions
		d.take(f.end - d.at)
	} else {
		value = d.value(name)
	}
	d.close(f, name)
	d.objects[objectTag] = value
	return value
}

func (d *decoder) objectArray() []any {
	return d.collection("TObjArray", func() { d.take(4) }, func() {})
}

func (d *decoder) list() []any {
	return d.collection("TList", func() {}, func() { d.string() })
}

func (d *decoder) collection(class string, afterCount, afterItem func()) []any {
	f := d.open()
	d.tObject()
	d.string()
	n := d.count()
	afterCount()
	items := []any{}
	for ; n > 0 && d.err == nil; n-- { // null pointers are not charged: a branch has one for each basket
		items = append(items, d.pointer())
		afterItem()
	}
	d.close(f, class)
	return items
}
