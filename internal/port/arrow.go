package port

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// In Arrow, a port's value has several parts: each of its tables and then, if it has scalars,
// a table of one row. These keys of a schema's metadata tell the parts apart.
const (
	// TableKey has the name of a table other than the main one.
	TableKey = "driftline.table"
	// ScalarsKey is present in the part that holds the scalars.
	ScalarsKey = "driftline.scalars"
)

var arrowTypes = map[Kind]arrow.DataType{
	"int8": arrow.PrimitiveTypes.Int8, "uint8": arrow.PrimitiveTypes.Uint8,
	"int16": arrow.PrimitiveTypes.Int16, "uint16": arrow.PrimitiveTypes.Uint16,
	"int32": arrow.PrimitiveTypes.Int32, "uint32": arrow.PrimitiveTypes.Uint32,
	"int64": arrow.PrimitiveTypes.Int64, "uint64": arrow.PrimitiveTypes.Uint64,
	"float32": arrow.PrimitiveTypes.Float32, "float64": arrow.PrimitiveTypes.Float64,
	"bool": arrow.FixedWidthTypes.Boolean, "string": arrow.BinaryTypes.String,
}

func (c Column) arrowField() arrow.Field {
	dataType := arrowTypes[c.Kind]
	if c.Width > 0 {
		dataType = arrow.FixedSizeListOfNonNullable(int32(c.Width), dataType)
	}
	if c.List {
		dataType = arrow.LargeListOfNonNullable(dataType)
	}
	metadata := map[string]string{}
	if c.Unit != "" {
		metadata["unit"] = c.Unit
	}
	if c.Scale != "" {
		metadata["scale"] = c.Scale
	}
	return arrow.Field{Name: c.Name, Type: dataType, Metadata: arrow.MetadataFrom(metadata)}
}

// Arrow returns the schema of each part. Units and scales are in the metadata of the fields.
func (s *Schema) Arrow() []*arrow.Schema {
	var parts []*arrow.Schema
	add := func(columns []Column, key, value string) {
		fields := make([]arrow.Field, len(columns))
		for i, column := range columns {
			fields[i] = column.arrowField()
		}
		var metadata arrow.Metadata
		if value != "" {
			metadata = arrow.NewMetadata([]string{key}, []string{value})
		}
		parts = append(parts, arrow.NewSchema(fields, &metadata))
	}
	for _, table := range s.Tables {
		add(table.Columns, TableKey, table.Name)
	}
	if len(s.Scalars) > 0 {
		add(s.Scalars, ScalarsKey, "true")
	}
	return parts
}

// SchemaFromArrow is the inverse of [Schema.Arrow].
func SchemaFromArrow(parts []*arrow.Schema) (*Schema, error) {
	schema := &Schema{}
	for i, part := range parts {
		_, scalars := part.Metadata().GetValue(ScalarsKey)
		if part.NumFields() == 0 || scalars && i != len(parts)-1 {
			return nil, errors.New("a table has no columns, or follows the scalars")
		}
		columns := make([]Column, part.NumFields())
		for j, field := range part.Fields() {
			column := columnOf(field)
			if scalars && (column.Kind == "" || column.List || column.Width > 0) || !scalars && column.Kind.Size() == 0 {
				return nil, fmt.Errorf("column %s has the type %s, which no port can have there", field.Name, field.Type)
			}
			columns[j] = column
		}
		if scalars {
			schema.Scalars = columns
		} else {
			name, _ := part.Metadata().GetValue(TableKey)
			schema.Tables = append(schema.Tables, Table{Name: name, Columns: columns})
		}
	}
	return schema, nil
}

// columnOf leaves the kind empty for a type that no column or scalar has.
func columnOf(field arrow.Field) Column {
	column, dataType := Column{Name: field.Name}, field.Type
	column.Unit, _ = field.Metadata.GetValue("unit")
	column.Scale, _ = field.Metadata.GetValue("scale")
	if list, ok := dataType.(*arrow.LargeListType); ok {
		column.List, dataType = true, list.Elem()
	}
	if list, ok := dataType.(*arrow.FixedSizeListType); ok && list.Len() > 0 {
		column.Width, dataType = int(list.Len()), list.Elem()
	}
	for kind, candidate := range arrowTypes {
		if candidate.ID() == dataType.ID() {
			column.Kind = kind
		}
	}
	return column
}

// RecordBatches returns a batch for each part of [Schema.Arrow]. Those of tables share the value's
// buffers, and are valid as long as these are. They need no Release.
func (d *Data) RecordBatches() []arrow.RecordBatch {
	var batches []arrow.RecordBatch
	buffer := 0
	for part, schema := range d.Schema.Arrow() {
		columns := make([]arrow.Array, schema.NumFields())
		for i, field := range schema.Fields() {
			if part == len(d.Schema.Tables) {
				columns[i] = array.MakeFromData(d.Scalars[i].arrowData(field.Type))
				continue
			}
			columns[i] = array.MakeFromData(d.view(field.Type, buffer, d.Lengths[d.Buffers[buffer].Length]))
			if d.Buffers[buffer].Offsets {
				buffer++
			}
			buffer++
		}
		batches = append(batches, array.NewRecordBatch(schema, columns, int64(columns[0].Len())))
	}
	return batches
}

// view presents the buffers from the given one on as an array.
func (d *Data) view(dataType arrow.DataType, buffer, length int) arrow.ArrayData {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(d.Bytes[buffer])}
	var children []arrow.ArrayData
	switch list := dataType.(type) {
	case *arrow.LargeListType:
		children = append(children, d.view(list.Elem(), buffer+1, d.Lengths[d.Buffers[buffer+1].Length]))
	case *arrow.FixedSizeListType:
		buffers, children = buffers[:1], append(children, d.view(list.Elem(), buffer, length*int(list.Len())))
	}
	return array.NewData(dataType, length, buffers, children, 0, 0)
}

func (s Scalar) arrowData(dataType arrow.DataType) arrow.ArrayData {
	buffers := []*memory.Buffer{nil}
	if dataType.ID() == arrow.STRING {
		offsets := arrow.Int32Traits.CastToBytes([]int32{0, int32(len(s.Text))})
		buffers = append(buffers, memory.NewBufferBytes(offsets), memory.NewBufferBytes([]byte(s.Text)))
	} else {
		size := max(1, dataType.(arrow.FixedWidthDataType).BitWidth()/8)
		buffers = append(buffers, memory.NewBufferBytes(binary.LittleEndian.AppendUint64(nil, s.Bits)[:size]))
	}
	return array.NewData(dataType, 1, buffers, nil, 0, 0)
}

// PartName returns the name of a further table, "scalars", or "" for the main table.
func PartName(part *arrow.Schema) string {
	if _, scalars := part.Metadata().GetValue(ScalarsKey); scalars {
		return "scalars"
	}
	name, _ := part.Metadata().GetValue(TableKey)
	return name
}
