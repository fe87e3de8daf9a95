package dpl

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/driftline-dpl/driftline/internal/port"
)

// List is a column whose rows hold any number of values. Its field is tagged `arrow:"name,list"`.
// Offsets has one element more than there are rows, and rises from 0 to len(Values).
type List[T any] struct {
	Offsets []int64
	Values  []T
}

// Row returns the values of one row.
func (l List[T]) Row(i int) []T { return l.Values[l.Offsets[i]:l.Offsets[i+1]] }

// shape ties the fields of a Go struct to the buffers and scalars of its schema.
type shape struct {
	layout *port.Layout
	// buffers and scalars have the index path of each one's field.
	buffers, scalars [][]int
}

func shapeOf(t reflect.Type) (*shape, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("its type %s is not a struct", t)
	}
	s, schema := &shape{}, &Schema{}
	if err := s.addTable(schema, "", t, nil); err != nil {
		return nil, fmt.Errorf("type %s: %w", t, err)
	}
	if err := checkNames(schema); err != nil {
		return nil, fmt.Errorf("type %s: %w", t, err)
	}
	s.layout = port.NewLayout(schema)
	return s, nil
}

// checkNames refuses names that a reader of files could not tell apart.
func checkNames(schema *Schema) error {
	var tables []port.Column
	groups := [][]port.Column{schema.Scalars}
	for _, table := range schema.Tables {
		tables, groups = append(tables, port.Column{Name: table.Name}), append(groups, table.Columns)
	}
	for _, group := range append(groups, tables) {
		for i, column := range group {
			if slices.ContainsFunc(group[:i], func(other port.Column) bool { return other.Name == column.Name }) {
				return fmt.Errorf("two fields have the name %s", column.Name)
			}
		}
	}
	return nil
}

// addTable adds a struct's own columns and scalars, and then its further tables.
func (s *shape) addTable(schema *Schema, tableName string, t reflect.Type, path []int) error {
	table := port.Table{Name: tableName}
	prefixed := func(name string) string { return strings.TrimPrefix(tableName+"_"+name, "_") }
	var further []reflect.StructField
	for field := range t.Fields() {
		name, word, _ := strings.Cut(field.Tag.Get("arrow"), ",")
		if !field.IsExported() || name == "-" {
			continue
		}
		field.Name, field.Index = cmp.Or(name, strings.ToLower(field.Name)), slices.Concat(path, field.Index)
		column := port.Column{Name: field.Name, List: word == "list", Unit: field.Tag.Get("unit"), Scale: field.Tag.Get("scale")}
		values := field.Type
		switch kind := port.Kind(values.Kind().String()); {
		case word != "" && !column.List:
			return fmt.Errorf("the tag of field %s has %q, and only list can follow the name", column.Name, word)
		case column.List:
			if kind != "struct" || values.NumField() != 2 || values.Field(0).Type != reflect.TypeFor[[]int64]() ||
				!values.Field(0).IsExported() || !values.Field(1).IsExported() {
				return fmt.Errorf("list %s is not a struct{Offsets []int64; Values []T}", column.Name)
			}
			values = values.Field(1).Type
			s.buffers = append(s.buffers, slices.Concat(field.Index, []int{0}), slices.Concat(field.Index, []int{1}))
		case kind == "struct" && values.PkgPath() == reflect.TypeFor[shape]().PkgPath():
			return fmt.Errorf(`field %s is a dpl.List, so it needs the tag arrow:"%[1]s,list"`, column.Name)
		case kind == "struct" && !hasExportedField(values):
			return fmt.Errorf("field %s is a %s, which has nothing to send", column.Name, values)
		case kind == "struct":
			further = append(further, field)
			continue
		case kind == "bool" || kind == "string" || kind.Size() > 0:
			column.Name, column.Kind = prefixed(column.Name), kind
			schema.Scalars, s.scalars = append(schema.Scalars, column), append(s.scalars, field.Index)
			continue
		default:
			s.buffers = append(s.buffers, field.Index)
		}
		if column.Kind, column.Width = elementOf(values); column.Kind.Size() == 0 {
			return fmt.Errorf("field %s is a %s; a column is a slice of fixed-width numbers or of arrays of them", column.Name, field.Type)
		}
		table.Columns = append(table.Columns, column)
	}
	if len(table.Columns) > 0 {
		schema.Tables = append(schema.Tables, table)
	}
	for _, field := range further {
		if err := s.addTable(schema, prefixed(field.Name), field.Type, field.Index); err != nil {
			return err
		}
	}
	return nil
}

func hasExportedField(t reflect.Type) bool {
	return slices.ContainsFunc(slices.Collect(t.Fields()), reflect.StructField.IsExported)
}

func elementOf(slice reflect.Type) (kind port.Kind, width int) {
	if slice.Kind() != reflect.Slice {
		return "", 0
	}
	element := slice.Elem()
	if element.Kind() == reflect.Array && element.Len() > 0 {
		element, width = element.Elem(), element.Len()
	}
	return port.Kind(element.Kind().String()), width
}

// pointColumns makes the slices of value views of the data's buffers.
func (s *shape) pointColumns(value reflect.Value, data *Data) {
	for i, path := range s.buffers {
		field := value.FieldByIndex(path)
		if len(data.Bytes[i]) == 0 {
			field.SetZero()
			continue
		}
		elements := s.layout.Buffers[i].Elements(data.Lengths)
		field.Set(reflect.SliceAt(field.Type().Elem(), unsafe.Pointer(&data.Bytes[i][0]), elements))
	}
}

// checkColumns finds columns that the author has appended to, cut or replaced, which would not be sent.
func (s *shape) checkColumns(value reflect.Value, data *Data) error {
	for i, path := range s.buffers {
		field, buffer := value.FieldByIndex(path), s.layout.Buffers[i]
		if field.Len() != buffer.Elements(data.Lengths) || field.Len() > 0 && field.UnsafePointer() != unsafe.Pointer(&data.Bytes[i][0]) {
			return fmt.Errorf("column %s was replaced or resliced; fill it in place, and call Make again to change its length", buffer.Column)
		}
	}
	return nil
}

func (s *shape) lengthsOf(value reflect.Value) ([]int, error) {
	lengths := slices.Repeat([]int{-1}, s.layout.Lengths)
	for i, buffer := range s.layout.Buffers {
		length := value.FieldByIndex(s.buffers[i]).Len()
		if buffer.Offsets {
			length = max(0, length-1)
		}
		if others := lengths[buffer.Length]; others >= 0 && others != length {
			return nil, fmt.Errorf("column %s has %d rows, and others of its table have %d", buffer.Column, length, others)
		}
		lengths[buffer.Length] = length
	}
	return lengths, nil
}

// copy fills a value of the same lengths.
func (s *shape) copy(to, from reflect.Value) {
	for _, path := range s.buffers {
		reflect.Copy(to.FieldByIndex(path), from.FieldByIndex(path))
	}
	s.setScalars(to, s.scalarsOf(from))
}

func (s *shape) scalarsOf(value reflect.Value) []port.Scalar {
	scalars := make([]port.Scalar, len(s.scalars))
	for i, path := range s.scalars {
		switch field := value.FieldByIndex(path); {
		case field.Kind() == reflect.String:
			scalars[i].Text = field.String()
		case field.CanUint():
			scalars[i].Bits = field.Uint()
		case field.CanInt():
			scalars[i].Bits = uint64(field.Int())
		case field.Kind() == reflect.Float32:
			scalars[i].Bits = uint64(math.Float32bits(float32(field.Float())))
		case field.CanFloat():
			scalars[i].Bits = math.Float64bits(field.Float())
		case field.Bool():
			scalars[i].Bits = 1
		}
	}
	return scalars
}

func (s *shape) setScalars(value reflect.Value, scalars []port.Scalar) {
	for i, path := range s.scalars {
		switch field, bits := value.FieldByIndex(path), scalars[i].Bits; {
		case field.Kind() == reflect.String:
			field.SetString(scalars[i].Text)
		case field.CanUint():
			field.SetUint(bits)
		case field.CanInt():
			field.SetInt(int64(bits))
		case field.Kind() == reflect.Float32:
			field.SetFloat(float64(math.Float32frombits(uint32(bits))))
		case field.CanFloat():
			field.SetFloat(math.Float64frombits(bits))
		default:
			field.SetBool(bits != 0)
		}
	}
}

// dataOf returns a copy of the value without its Go type.
func (s *shape) dataOf(value reflect.Value) (*Data, error) {
	lengths, err := s.lengthsOf(value)
	if err != nil {
		return nil, err
	}
	data, copied := &Data{Layout: s.layout, Lengths: lengths}, reflect.New(value.Type()).Elem()
	for _, buffer := range s.layout.Buffers {
		size := buffer.Bytes(lengths)
		data.Bytes = append(data.Bytes, make([]byte, size, (size+7)&^7)) // so that it is aligned
	}
	s.pointColumns(copied, data)
	s.copy(copied, value)
	output := building{data: *data, shape: s, value: copied}
	err = output.seal()
	return &output.data, err
}
