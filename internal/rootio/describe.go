package rootio

import (
	"cmp"
	"slices"
	"strings"
)

// Describe makes a class description from a table of members.
func Describe(name string, version int, checksum uint32, members ...Member) Class {
	members = slices.Clone(members)
	for i := range members {
		m := &members[i]
		if m.CountName == "" {
			continue
		}
		m.CountClass, m.CountVersion = name, version
		members[slices.IndexFunc(members, func(c Member) bool { return c.Name == m.CountName })].Type = Counter
	}
	return Class{Name: name, Version: version, Checksum: checksum, Members: members}
}

// BaseOf describes a base class.
func BaseOf(class Class) Member {
	code := map[string]Type{"TObject": BaseTObject, "TNamed": BaseTNamed}[class.Name]
	return Member{
		Name: class.Name, Element: "TStreamerBase", Type: code, TypeName: baseTypeName,
		BaseVersion: class.Version, BaseChecksum: class.Checksum,
	}
}

// Number describes a member of a C++ number type, such as "unsigned int".
func Number(name, typeName string) Member {
	code := numberTypes[typeName]
	return Member{Name: name, Element: "TStreamerBasicType", Type: code, TypeName: typeName, Size: int(goTypes[code].Size())}
}

// Enum describes a member of an enumeration, which is stored as an int.
func Enum(name, typeName string) Member {
	m := Number(name, "int")
	m.TypeName = typeName
	return m
}

// Counted describes a pointer to as many numbers as an earlier member says.
func Counted(name, typeName, countName string) Member {
	m := Number(name, typeName)
	m.Element, m.Title, m.CountName = "TStreamerBasicPointer", "["+countName+"]", countName
	m.Type += CountedArray
	m.TypeName += "*"
	return m
}

// Nested describes a member of a class that does not derive from TObject and takes size bytes in C++.
func Nested(name, className string, size int) Member {
	return Member{Name: name, Element: "TStreamerObjectAny", Type: AnyObject, TypeName: className, Size: size}
}

// NestedArray describes a fixed array of such objects.
func NestedArray(name, className string, size, length int) Member {
	m := Nested(name, className, size*length)
	m.Type += FixedArray
	m.Length = length
	return m
}

// String describes a member that is a std::string.
func String(name string) Member {
	const stringCode = 365
	return Member{
		Name: name, Element: "TStreamerSTLstring", Type: Container, TypeName: "string", Size: 32,
		Container: stringCode, Contained: stringCode,
	}
}

// Vector describes a member that is a std::vector of numbers or of a class.
func Vector(name, elementType string) Member {
	const vectorCode = 1
	contained := cmp.Or(numberTypes[elementType], RootObject)
	if strings.HasSuffix(elementType, ">") {
		elementType += " "
	}
	return Member{
		Name: name, Element: "TStreamerSTL", Type: Container, TypeName: "vector<" + elementType + ">", Size: 24,
		Container: vectorCode, Contained: contained,
	}
}
