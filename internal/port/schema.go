package port

import (
	"fmt"
	"strings"
	"unsafe"
)

// Kind is the type of a value, spelled as in Go: "uint16", "float32"; for scalars also "bool" and "string".
type Kind string

var kindSizes = map[Kind]int{
	"int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "int32": 4, "uint32": 4,
	"int64": 8, "uint64": 8, "float32": 4, "float64": 8,
}

// Size returns the bytes of one value, or 0 for a kind that no column can have.
func (k Kind) Size() int { return kindSizes[k] }

// Column describes a column or a scalar.
type Column struct {
	Name string
	Kind Kind
	// Width is the length of the array that each value is, or 0 for plain numbers.
	Width int
	// List says that a row holds any number of values.
	List bool
	// A value times Scale is in Unit. Either may be empty.
	Unit, Scale string
}

// Table is a set of equally long columns. A port's main table has no name.
type Table struct {
	Name    string
	Columns []Column
}

// Schema is the type of a port.
type Schema struct {
	Tables  []Table
	Scalars []Column
}

// String spells the schema without its units. Two ports fit if these spellings are equal.
func (s *Schema) String() string {
	var parts []string
	for _, table := range s.Tables {
		parts = append(parts, table.Name+"{"+spell(table.Columns)+"}")
	}
	if len(s.Scalars) > 0 {
		parts = append(parts, "scalars("+spell(s.Scalars)+")")
	}
	return strings.Join(parts, " ")
}

func spell(columns []Column) string {
	parts := make([]string, len(columns))
	for i, column := range columns {
		kind := string(column.Kind)
		if column.Width > 0 {
			kind = fmt.Sprintf("[%d]%s", column.Width, kind)
		}
		if column.List {
			kind = "list of " + kind
		}
		parts[i] = column.Name + " " + kind
	}
	return strings.Join(parts, ", ")
}

// Buffer describes one Arrow buffer of a port.
type Buffer struct {
	Column string
	// Length is the index, in [Data.Lengths], of the number of elements.
	Length      int
	ElementSize int
	// Offsets marks the 64-bit offsets of a list, which have one element more. Its values follow.
	Offsets bool
}

// Elements returns the number of elements in the buffer.
func (b Buffer) Elements(lengths []int) int {
	if b.Offsets {
		return lengths[b.Length] + 1
	}
	return lengths[b.Length]
}

// Bytes returns the size of the buffer.
func (b Buffer) Bytes(lengths []int) int { return b.Elements(lengths) * b.ElementSize }

// Layout is how the values of a schema lie in memory.
type Layout struct {
	Schema  *Schema
	Buffers []Buffer
	// Lengths is how many lengths a value has.
	Lengths int
}

// NewLayout lists the buffers of a schema, table by table and column by column.
func NewLayout(schema *Schema) *Layout {
	layout := &Layout{Schema: schema}
	for _, table := range schema.Tables {
		rows := layout.Lengths
		layout.Lengths++
		for _, column := range table.Columns {
			values := Buffer{Column: column.Name, Length: rows, ElementSize: column.Kind.Size() * max(column.Width, 1)}
			if column.List {
				layout.Buffers = append(layout.Buffers, Buffer{Column: column.Name, Length: rows, ElementSize: 8, Offsets: true})
				values.Length = layout.Lengths
				layout.Lengths++
			}
			layout.Buffers = append(layout.Buffers, values)
		}
	}
	return layout
}

// maxBufferBytes keeps size arithmetic far from overflow.
const maxBufferBytes = 1 << 46

// Sizes returns the bytes of each buffer of a value with the given lengths.
func (l *Layout) Sizes(lengths []int) ([]int64, error) {
	if len(lengths) != l.Lengths {
		return nil, fmt.Errorf("got %d lengths, but %s takes %d: for each table its rows, then the values of each of its lists",
			len(lengths), l.Schema, l.Lengths)
	}
	sizes := make([]int64, len(l.Buffers))
	for i, buffer := range l.Buffers {
		if length := lengths[buffer.Length]; length < 0 || length > maxBufferBytes/buffer.ElementSize {
			return nil, fmt.Errorf("column %s cannot have a length of %d", buffer.Column, length)
		}
		sizes[i] = int64(buffer.Bytes(lengths))
	}
	return sizes, nil
}

// MaxScalarBytes limits a string.
const MaxScalarBytes = 64 << 10

// Scalar is the value of a scalar field: Text for a string, and otherwise Bits, which holds
// an integer extended to 64 bits, a float's own bit pattern, or 1 for true.
type Scalar struct {
	Bits uint64 `cbor:"1,keyasint,omitempty"`
	Text string `cbor:"2,keyasint,omitempty"`
}

// Data is one value of a port, without its Go type.
type Data struct {
	Descriptor Descriptor
	*Layout
	// Lengths has, for each table, its rows and then the number of values in each of its lists.
	Lengths []int
	// Bytes has the content of each of the layout's buffers.
	Bytes   [][]byte
	Scalars []Scalar
	// Replica is the replica that sent the value.
	Replica int
	// Serial tells a kept value from the others that its output has had. It is never 0 for one.
	Serial uint64
}

// CheckLists makes sure that each list's offsets rise from 0 to the number of its values.
func (d *Data) CheckLists() error {
	for i, buffer := range d.Buffers {
		if !buffer.Offsets {
			continue
		}
		offsets := unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(d.Bytes[i]))), buffer.Elements(d.Lengths))
		values := int64(d.Buffers[i+1].Elements(d.Lengths))
		sound := offsets[0] == 0 && offsets[len(offsets)-1] == values
		for row := 1; sound && row < len(offsets); row++ {
			sound = offsets[row] >= offsets[row-1]
		}
		if !sound {
			return fmt.Errorf("the offsets of list %s do not rise from 0 to %d", buffer.Column, values)
		}
	}
	return nil
}
