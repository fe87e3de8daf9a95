package payload

import "github.com/driftline-dpl/driftline/internal/rootio"

type (
	// Class is how one version of a C++ class is stored. [Describe] makes it.
	Class = rootio.Class
	// Member is a data member of a [Class].
	Member = rootio.Member
	// Object is a value of a class. Each of its Members is a number, a bool, a string, a slice of numbers,
	// an *Object, or a []any of those.
	Object = rootio.Object
)

// Write returns a condition that O2 can read. Its C++ type is a std::vector of numbers, for which value is
// a slice, or one of the classes, for which it is an *[Object].
func Write(typeName string, value any, classes ...Class) ([]byte, error) {
	return rootio.Marshal(Key, typeName, value, classes)
}

// Describe makes a class of its members. Version and checksum are those that ROOT's TClass gives.
func Describe(name string, version int, checksum uint32, members ...Member) Class {
	return rootio.Describe(name, version, checksum, members...)
}

// Number describes a member of a C++ number type, such as "unsigned int".
func Number(name, typeName string) Member { return rootio.Number(name, typeName) }

// Enum describes a member of an enumeration.
func Enum(name, typeName string) Member { return rootio.Enum(name, typeName) }

// String describes a member that is a std::string.
func String(name string) Member { return rootio.String(name) }

// Vector describes a member that is a std::vector of numbers or of a class.
func Vector(name, elementType string) Member { return rootio.Vector(name, elementType) }
