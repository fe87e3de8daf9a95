package port

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Pieces has, for each part of a value, the batches whose rows make it up.
type Pieces [][]arrow.RecordBatch

// Measure checks pieces that have the layout's Arrow types, and returns the lengths of their value.
// They may come from a damaged file.
func (l *Layout) Measure(pieces Pieces) ([]int, error) {
	lengths := make([]int, l.Lengths)
	err := l.eachColumn(pieces, func(buffer int, c content) {
		if l.Buffers[buffer].Offsets {
			lengths[l.Buffers[buffer+1].Length] += len(c.values) / l.Buffers[buffer+1].ElementSize
		}
		if buffer == 0 || l.Buffers[buffer-1].Length < l.Buffers[buffer].Length { // the first column of its table
			lengths[l.Buffers[buffer].Length] += c.rows
		}
	})
	return lengths, err
}

// Fill copies pieces into a value that has the lengths that [Layout.Measure] gave for them.
func (d *Data) Fill(pieces Pieces) error {
	filled := make([]int, len(d.Buffers)) // in bytes, or in rows for offsets
	err := d.eachColumn(pieces, func(buffer int, c content) {
		if d.Buffers[buffer].Offsets {
			offsets := arrow.Int64Traits.CastFromBytes(d.Bytes[buffer])[filled[buffer]:]
			for row, offset := range c.offsets {
				offsets[row] = offset - c.offsets[0] + int64(filled[buffer+1]/d.Buffers[buffer+1].ElementSize)
			}
			filled[buffer] += c.rows
			buffer++
		}
		filled[buffer] += copy(d.Bytes[buffer][filled[buffer]:], c.values)
	})
	if err != nil {
		return err
	}
	for i, buffer := range d.Buffers {
		if buffer.Offsets {
			clear(d.Bytes[i][:8])
		}
	}
	if len(d.Schema.Scalars) > 0 {
		if err := d.fillScalars(pieces[len(d.Schema.Tables)]); err != nil {
			return err
		}
	}
	return d.CheckLists()
}

func (d *Data) fillScalars(batches []arrow.RecordBatch) error {
	if len(batches) != 1 || batches[0].NumRows() != 1 {
		return errors.New("the scalars do not have exactly one row")
	}
	d.Scalars = make([]Scalar, len(d.Schema.Scalars))
	for i, column := range batches[0].Columns() {
		if column.NullN() > 0 {
			return fmt.Errorf("scalar %s is null", d.Schema.Scalars[i].Name)
		}
		switch column := column.(type) {
		case *array.String:
			d.Scalars[i].Text = string([]byte(column.Value(0)))
		case *array.Boolean:
			if column.Value(0) {
				d.Scalars[i].Bits = 1
			}
		default:
			value, err := rowBytes(column.Data(), 0, 1)
			if err != nil {
				return fmt.Errorf("scalar %s: %w", d.Schema.Scalars[i].Name, err)
			}
			var wide [8]byte
			unused := 64 - 8*copy(wide[:], value)
			if d.Scalars[i].Bits = binary.LittleEndian.Uint64(wide[:]); arrow.IsSignedInteger(column.DataType().ID()) {
				d.Scalars[i].Bits = uint64(int64(d.Scalars[i].Bits) << unused >> unused)
			}
		}
	}
	return nil
}

// content is what one batch has of one column. The offsets of a list need not start at 0.
type content struct {
	rows    int
	offsets []int64
	values  []byte
}

// eachColumn visits the columns of all batches of tables, with the index of each one's first buffer.
func (l *Layout) eachColumn(pieces Pieces, visit func(buffer int, c content)) error {
	buffer := 0
	for part, table := range l.Schema.Tables {
		for i, column := range table.Columns {
			for _, batch := range pieces[part] {
				c, err := contentOf(batch.Column(i).Data(), int(batch.NumRows()))
				if err != nil {
					return fmt.Errorf("column %s: %w", column.Name, err)
				}
				visit(buffer, c)
			}
			if column.List {
				buffer++
			}
			buffer++
		}
	}
	return nil
}

var errShortBuffer = errors.New("it points beyond its buffer")

func contentOf(data arrow.ArrayData, rows int) (c content, err error) {
	if c.rows = rows; rows == 0 {
		return c, nil
	}
	from, to := 0, rows
	if data.DataType().ID() == arrow.LARGE_LIST {
		if hasNulls(data) {
			return c, errNulls
		}
		offsets, err := elements(data, 8, 0, rows+1)
		if err != nil {
			return c, err
		}
		c.offsets = arrow.Int64Traits.CastFromBytes(offsets)
		data, from, to = data.Children()[0], int(c.offsets[0]), int(c.offsets[rows])
	}
	c.values, err = rowBytes(data, from, to)
	return c, err
}

var errNulls = errors.New("it has nulls, which ports cannot carry")

func hasNulls(data arrow.ArrayData) bool {
	return data.NullN() != 0 && data.Buffers()[0] != nil && array.MakeFromData(data).NullN() > 0
}

// rowBytes returns rows of an array of numbers, or of fixed-size lists of them.
func rowBytes(data arrow.ArrayData, from, to int) ([]byte, error) {
	if from < 0 || from > to || to > data.Len() {
		return nil, errShortBuffer
	}
	if hasNulls(data) {
		return nil, errNulls
	}
	list, ok := data.DataType().(*arrow.FixedSizeListType)
	if !ok {
		return elements(data, data.DataType().(arrow.FixedWidthDataType).BitWidth()/8, from, to)
	}
	width, values := int(list.Len()), data.Children()[0]
	if to > values.Len()/width-data.Offset() {
		return nil, errShortBuffer
	}
	return rowBytes(values, (data.Offset()+from)*width, (data.Offset()+to)*width)
}

// elements cuts a range from an array's buffer of values or offsets.
func elements(data arrow.ArrayData, size, from, to int) ([]byte, error) {
	buffer := data.Buffers()[1]
	switch {
	case from == to:
		return nil, nil
	case buffer == nil || to < from || to > buffer.Len()/size-data.Offset():
		return nil, errShortBuffer
	}
	return buffer.Bytes()[(data.Offset()+from)*size : (data.Offset()+to)*size], nil
}
