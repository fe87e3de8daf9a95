package rootio

import (
	"fmt"
	"slices"
)

// Class describes how one version of a C++ class is stored.
type Class struct {
	Name     string
	Version  int
	Checksum uint32
	Members  []Member // base classes first
	// Foreign makes a writer mark objects by checksum, as ROOT does for a class that declares no version.
	Foreign bool
}

// Member describes a base class or a data member.
type Member struct {
	Name     string
	Title    string // ROOT reads "->" and "[count]" at its start
	Element  string // the class that describes this kind of member, such as TStreamerBasicType
	Type     Type
	TypeName string
	Size     int // in C++ memory
	Length   int // of a fixed array

	BaseVersion  int
	BaseChecksum uint32

	CountName    string // the member that holds the length of a counted array
	CountClass   string
	CountVersion int

	Container int // ROOT's code for a standard container
	Contained Type
}

// Type is ROOT's code for the way a member is stored.
type Type int

// Type codes. FixedArray and CountedArray are added to that of the elements.
const (
	Base         Type = 0
	Int8         Type = 1
	Int16        Type = 2
	Int32        Type = 3
	Long         Type = 4
	Float32      Type = 5
	Counter      Type = 6
	Float64      Type = 8
	Uint8        Type = 11
	Uint16       Type = 12
	Uint32       Type = 13
	ULong        Type = 14
	Bits         Type = 15
	Int64        Type = 16
	Uint64       Type = 17
	Bool         Type = 18
	FixedArray   Type = 20
	CountedArray Type = 40
	RootObject   Type = 61
	AnyObject    Type = 62
	RootInline   Type = 63
	RootPointer  Type = 64
	RootString   Type = 65
	BaseTObject  Type = 66
	BaseTNamed   Type = 67
	AnyInline    Type = 68
	AnyPointer   Type = 69
	Container    Type = 500
)

const baseTypeName = "BASE"

// Classes is a set of class descriptions.
type Classes []Class

// Named returns the first description of a class, or nil.
func (cs Classes) Named(name string) *Class {
	return cs.find(func(c Class) bool { return c.Name == name })
}

func (cs Classes) find(match func(Class) bool) *Class {
	if i := slices.IndexFunc(cs, match); i >= 0 {
		return &cs[i]
	}
	return nil
}

// describing lists the classes in which class descriptions are stored. No file describes these.
var describing = Classes{
	tNamed,
	{Name: "TStreamerInfo", Version: 9, Members: []Member{
		base("TNamed"), Number("fCheckSum", "unsigned int"), integer("fClassVersion"), pointer("fElements", "TObjArray"),
	}},
	{Name: "TStreamerElement", Version: 4, Members: []Member{
		base("TNamed"), integer("fType"), integer("fSize"), integer("fArrayLength"), integer("fArrayDim"),
		{Name: "fMaxIndex", Type: FixedArray + Int32, Length: 5}, text("fTypeName"),
	}},
	element("TStreamerBase", 3, integer("fBaseVersion")),
	element("TStreamerBasicType", 2),
	element("TStreamerBasicPointer", 2, integer("fCountVersion"), text("fCountName"), text("fCountClass")),
	element("TStreamerLoop", 2, integer("fCountVersion"), text("fCountName"), text("fCountClass")),
	element("TStreamerObject", 2),
	element("TStreamerObjectAny", 2),
	element("TStreamerObjectPointer", 2),
	element("TStreamerObjectAnyPointer", 1),
	element("TStreamerString", 2),
	element("TStreamerSTL", 3, integer("fSTLtype"), integer("fCtype")),
	{Name: "TStreamerSTLstring", Version: 2, Members: []Member{base("TStreamerSTL")}},
}

func base(name string) Member { return BaseOf(Class{Name: name}) }

func element(name string, version int, members ...Member) Class {
	return Class{Name: name, Version: version, Members: append([]Member{base("TStreamerElement")}, members...)}
}

// storedClass is a TStreamerInfo.
type storedClass struct {
	Name     string `root:"fName"`
	Checksum uint32 `root:"fCheckSum"`
	Version  int    `root:"fClassVersion"`
	Elements []struct {
		Element      string   `root:",class"`
		Name         string   `root:"fName"`
		Title        string   `root:"fTitle"`
		Type         Type     `root:"fType"`
		TypeName     string   `root:"fTypeName"`
		Size         int      `root:"fSize"`
		Length       int      `root:"fArrayLength"`
		MaxIndex     []uint32 `root:"fMaxIndex"` // always 5; a base class keeps its checksum in the second
		BaseVersion  int      `root:"fBaseVersion,optional"`
		CountName    string   `root:"fCountName,optional"`
		CountClass   string   `root:"fCountClass,optional"`
		CountVersion int      `root:"fCountVersion,optional"`
		Container    int      `root:"fSTLtype,optional"`
		Contained    Type     `root:"fCtype,optional"`
	} `root:"fElements"`
}

const maxClassesBytes = 16 << 20

func (f *File) readClasses(key Key) error {
	if key.PlainBytes > maxClassesBytes {
		return fmt.Errorf("%w: %d bytes, of at most %d", ErrTooLarge, key.PlainBytes, maxClassesBytes)
	}
	body, err := f.Bytes(key)
	if err != nil {
		return err
	}
	d := newDecoder(body, key.keyBytes, describing)
	d.anyVersion = true
	list := d.list()
	if d.err != nil {
		return d.err
	}
	var classes Classes
	for _, item := range list {
		if object, ok := item.(*Object); !ok || object.Class != "TStreamerInfo" {
			continue // rules for converting old versions
		}
		var stored storedClass
		if err := Unmarshal(item, &stored); err != nil {
			return err
		}
		class := Class{Name: stored.Name, Version: stored.Version, Checksum: stored.Checksum}
		for _, e := range stored.Elements {
			member := Member{
				Name: e.Name, Title: e.Title, Element: e.Element, Type: e.Type, TypeName: e.TypeName, Size: e.Size,
				Length: e.Length, BaseVersion: e.BaseVersion, CountName: e.CountName, CountClass: e.CountClass,
				CountVersion: e.CountVersion, Container: e.Container, Contained: e.Contained,
			}
			if e.TypeName == baseTypeName {
				member.BaseChecksum = e.MaxIndex[1]
			}
			class.Members = append(class.Members, member)
		}
		classes = append(classes, class)
	}
	f.Classes = classes
	return nil
}

// object returns the description as the TStreamerInfo that stores it.
func (c *Class) object() *Object {
	const compiled = 1 << 16 // a status bit that ROOT leaves in stored descriptions
	elements := make([]any, len(c.Members))
	for i, m := range c.Members {
		elements[i] = &Object{Class: m.Element, Members: map[string]any{
			"fName": m.Name, "fTitle": m.Title, "fType": int(m.Type), "fSize": m.Size, "fTypeName": m.TypeName,
			"fArrayLength": m.Length, "fArrayDim": min(m.Length, 1),
			"fMaxIndex":    []int32{int32(m.Length), int32(m.BaseChecksum), 0, 0, 0},
			"fBaseVersion": m.BaseVersion, "fCountVersion": m.CountVersion, "fCountName": m.CountName,
			"fCountClass": m.CountClass, "fSTLtype": m.Container, "fCtype": int(m.Contained),
		}}
	}
	return &Object{Class: "TStreamerInfo", Members: map[string]any{
		"fBits": compiled, "fName": c.Name, "fCheckSum": c.Checksum, "fClassVersion": c.Version, "fElements": elements,
	}}
}
