package rootio

import (
	"fmt"
	"strings"
)

// splitTemplate takes apart the name of a standard container. For other types it returns nothing.
func splitTemplate(typeName string) (container string, arguments []string) {
	container, rest, _ := strings.Cut(typeName, "<")
	if container != "vector" && container != "map" && container != "unordered_map" {
		return "", nil
	}
	depth, start := 0, 0
	for i, char := range rest {
		if depth == 0 && (char == ',' || char == '>') {
			arguments = append(arguments, strings.TrimSpace(rest[start:i]))
			start = i + 1
		}
		switch char {
		case '<':
			depth++
		case '>':
			depth--
		}
	}
	return container, arguments
}

// container reads the count and the elements of a vector, or of a map whose keys are strings.
func (d *decoder) container(container string, arguments []string) any {
	d.depth++
	defer func() { d.depth-- }()
	switch {
	case container == "vector" && len(arguments) >= 1:
		if code, ok := numberTypes[arguments[0]]; ok {
			return d.numbers(code, d.count())
		}
		return d.repeat(d.count(), arguments[0])
	case len(arguments) >= 2 && arguments[0] == "string":
		values := map[string]any{}
		for n := d.count(); n > 0 && d.err == nil; n-- {
			key := d.string()
			values[key] = d.value(arguments[1])
		}
		return values
	}
	d.fail(fmt.Errorf("%w: a %s of %q", ErrUnsupported, container, arguments))
	return nil
}

// containerRun reads a string or container member for each of the objects, inside one frame.
func (d *decoder) containerRun(objects []*Object, m *Member) {
	f := d.open()
	read := func() any { return d.value(m.TypeName) }
	if f.version&memberwiseMark != 0 {
		container, arguments := splitTemplate(m.TypeName)
		if container != "vector" || len(arguments) == 0 {
			d.fail(fmt.Errorf("%w: a member-wise %q", ErrUnsupported, m.TypeName))
			return
		}
		class := d.class(arguments[0], d.version(f))
		read = func() any { return d.memberwise(class) }
	}
	for _, object := range objects {
		object.Members[m.Name] = read()
	}
	d.close(f, m.TypeName)
}

// memberwise reads a vector that stores each member for all its elements in turn.
func (d *decoder) memberwise(class *Class) []any {
	n := d.count()
	if !d.spend(n * (1 + len(class.Members))) {
		return nil
	}
	objects, values := make([]*Object, n), make([]any, n)
	for i := range objects {
		objects[i] = &Object{Class: class.Name, Version: class.Version, Members: map[string]any{}}
		values[i] = objects[i]
	}
	for i := 0; i < len(class.Members) && n > 0; i++ {
		m := &class.Members[i]
		switch {
		case m.isContainer():
			d.containerRun(objects, m)
		case m.TypeName == baseTypeName:
			d.fail(fmt.Errorf("%w: a member-wise vector of the derived class %q", ErrUnsupported, class.Name))
		default:
			for _, object := range objects {
				d.member(object, m)
			}
		}
	}
	return values
}
