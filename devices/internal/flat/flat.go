// Package flat reads and writes Arrow IPC files of plain columns outside a workflow.
//
// A table is a struct whose fields are all slices of numbers, tagged as for a port. As in the
// files of arrow-writer, a column tf comes first, and a record batch has rows of one timeframe.
package flat

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/driftline-dpl/driftline/internal/port"
)

// batchRows keeps batches of any likely table far below the 256 MiB that some readers refuse.
const batchRows = 1 << 18

func schemaOf[T any](metadata map[string]string) *arrow.Schema {
	columns := []port.Column{{Name: "tf", Kind: "uint32"}}
	for field := range reflect.TypeFor[T]().Fields() {
		columns = append(columns, port.Column{
			Name: field.Tag.Get("arrow"), Kind: port.Kind(field.Type.Elem().Kind().String()),
			Unit: field.Tag.Get("unit"), Scale: field.Tag.Get("scale"),
		})
	}
	schema := port.Schema{Tables: []port.Table{{Columns: columns}}}
	return arrow.NewSchema(schema.Arrow()[0].Fields(), new(arrow.MetadataFrom(metadata)))
}

func bytesOf(column reflect.Value) []byte {
	return unsafe.Slice((*byte)(column.UnsafePointer()), column.Len()*int(column.Type().Elem().Size()))
}

// Writer writes tables of type T to one file.
type Writer[T any] struct {
	schema *arrow.Schema
	file   *ipc.FileWriter
}

// NewWriter starts a file whose schema has the given metadata.
func NewWriter[T any](w io.Writer, metadata map[string]string) (*Writer[T], error) {
	schema := schemaOf[T](metadata)
	file, err := ipc.NewFileWriter(w, ipc.WithSchema(schema))
	return &Writer[T]{schema, file}, err
}

// Write adds a table's rows to a timeframe.
func (w *Writer[T]) Write(timeframe uint32, table *T) error {
	fields := reflect.ValueOf(table).Elem()
	rows := fields.Field(0).Len()
	key := reflect.ValueOf(slices.Repeat([]uint32{timeframe}, min(rows, batchRows)))
	for from := 0; from < rows; from += batchRows {
		count := min(batchRows, rows-from)
		columns := make([]arrow.Array, w.schema.NumFields())
		for i := range columns {
			values := key.Slice(0, count)
			if i > 0 {
				values = fields.Field(i-1).Slice(from, from+count)
			}
			buffers := []*memory.Buffer{nil, memory.NewBufferBytes(bytesOf(values))}
			columns[i] = array.MakeFromData(array.NewData(w.schema.Field(i).Type, count, buffers, nil, 0, 0))
		}
		if err := w.file.Write(array.NewRecordBatch(w.schema, columns, int64(count))); err != nil {
			return err
		}
	}
	return nil
}

// Close completes the file. It does not close the underlying writer.
func (w *Writer[T]) Close() error { return w.file.Close() }

// Read appends a timeframe's rows in a file to table.
func Read[T any](path string, timeframe uint32, table *T) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	if err := errors.Join(read(file, timeframe, table), file.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func read[T any](file *os.File, timeframe uint32, table *T) error {
	reader, err := ipc.NewFileReader(file)
	if err != nil {
		return err
	}
	defer reader.Close() //nolint:errcheck // only read
	same := func(a, b arrow.Field) bool { return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type) }
	if !slices.EqualFunc(reader.Schema().Fields(), schemaOf[T](nil).Fields(), same) {
		return fmt.Errorf("its columns are not those of %T", *table)
	}
	fields := reflect.ValueOf(table).Elem()
	for i := range reader.NumRecords() {
		batch, err := reader.RecordBatch(i)
		if err != nil {
			return err
		}
		rows := int(batch.NumRows())
		if rows == 0 || batch.Column(0).(*array.Uint32).Value(0) != timeframe {
			continue
		}
		for i, column := range batch.Columns()[1:] {
			field, buffer := fields.Field(i), column.Data().Buffers()[1]
			if column.NullN() > 0 || buffer == nil || buffer.Len()/int(field.Type().Elem().Size()) < rows {
				return fmt.Errorf("column %s lacks values", batch.ColumnName(i+1))
			}
			field.Grow(rows)
			field.SetLen(field.Len() + rows)
			copy(bytesOf(field.Slice(field.Len()-rows, field.Len())), buffer.Bytes())
		}
	}
	return nil
}
