// Package ledger writes the table that says, for each timeframe of an output folder, what became of it.
package ledger

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/outfile"
)

var fields = []arrow.Field{
	{Name: "tf", Type: arrow.PrimitiveTypes.Uint32},
	{Name: "run", Type: arrow.PrimitiveTypes.Uint32},
	{Name: "counter", Type: arrow.PrimitiveTypes.Uint32},
	{Name: "first_orbit", Type: arrow.PrimitiveTypes.Uint32},
	{Name: "created", Type: arrow.FixedWidthTypes.Timestamp_ms},
	{Name: "source", Type: arrow.BinaryTypes.String},
	{Name: "status", Type: arrow.BinaryTypes.String},
	{Name: "cause", Type: arrow.BinaryTypes.String},
	{Name: "triggers", Type: arrow.ListOf(arrow.StructOf(
		arrow.Field{Name: "orbit", Type: arrow.PrimitiveTypes.Uint32},
		arrow.Field{Name: "bunch_crossing", Type: arrow.PrimitiveTypes.Uint16},
		arrow.Field{Name: "type", Type: arrow.PrimitiveTypes.Uint8},
	))},
	{Name: "conditions", Type: arrow.ListOf(arrow.StructOf(
		arrow.Field{Name: "path", Type: arrow.BinaryTypes.String},
		arrow.Field{Name: "id", Type: arrow.BinaryTypes.String},
		arrow.Field{Name: "valid_from", Type: arrow.PrimitiveTypes.Int64},
		arrow.Field{Name: "valid_until", Type: arrow.PrimitiveTypes.Int64},
		arrow.Field{Name: "created", Type: arrow.PrimitiveTypes.Int64},
	))},
}

// batchRows keeps a record batch small even if each row has all the causes that it can have.
const batchRows = 512

// Ledger writes one run's table as a series of files.
type Ledger struct {
	folder outfile.Folder
	stem   string
	schema *arrow.Schema
	files  int
}

// Open claims the table's file names in the folder.
func Open(folder outfile.Folder, provenance map[string]string) (*Ledger, error) {
	metadata := arrow.MetadataFrom(provenance)
	l := &Ledger{folder: folder, stem: "timeframes-", schema: arrow.NewSchema(fields, &metadata)}
	if folder.Node != "" {
		l.stem += folder.Node + "-"
	}
	pattern := l.stem + strings.Repeat("[0-9]", 6) + ".arrow"
	if err := folder.Claim(pattern); err != nil {
		return nil, err
	}
	return l, folder.Salvage(pattern, (*outfile.File).Discard)
}

// Empty reports whether no file has been written.
func (l *Ledger) Empty() bool { return l.files == 0 }

// Write stores the rows in the next file.
func (l *Ledger) Write(rows []scheduler.Verdict) error {
	l.files++
	file, err := outfile.Create(filepath.Join(l.folder.Dir, fmt.Sprintf("%s%06d.arrow", l.stem, l.files)))
	if err != nil {
		return err
	}
	if err := l.encode(file, rows); err != nil {
		return errors.Join(err, file.Discard())
	}
	return file.Commit()
}

func (l *Ledger) encode(file *outfile.File, rows []scheduler.Verdict) error {
	writer, err := ipc.NewFileWriter(file, ipc.WithSchema(l.schema))
	if err != nil {
		return err
	}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, l.schema)
	for batch := range slices.Chunk(rows, batchRows) {
		for i := range batch {
			appendRow(builder.Fields(), &batch[i])
		}
		if err := writer.Write(builder.NewRecordBatch()); err != nil {
			return err
		}
	}
	return writer.Close()
}

func appendRow(columns []array.Builder, row *scheduler.Verdict) {
	for i, number := range []uint32{row.Number, row.Identity.Run, row.Identity.Counter, row.Identity.FirstOrbit} {
		columns[i].(*array.Uint32Builder).Append(number)
	}
	columns[4].(*array.TimestampBuilder).Append(arrow.Timestamp(row.Identity.CreatedMs))
	for i, text := range []string{row.Identity.Source, row.Outcome.String(), strings.Join(slices.Concat(row.Causes, row.PassedOver), "; ")} {
		columns[5+i].(*array.StringBuilder).Append(strings.ToValidUTF8(text, "?"))
	}
	triggers := startList(columns[8])
	for _, trigger := range row.Triggers {
		triggers.Append(true)
		triggers.FieldBuilder(0).(*array.Uint32Builder).Append(trigger.Orbit)
		triggers.FieldBuilder(1).(*array.Uint16Builder).Append(trigger.BunchCrossing)
		triggers.FieldBuilder(2).(*array.Uint8Builder).Append(trigger.Type)
	}
	used := startList(columns[9])
	for _, object := range slices.SortedStableFunc(slices.Values(row.Used), func(a, b port.Object) int { return strings.Compare(a.Path, b.Path) }) {
		used.Append(true)
		for i, text := range []string{object.Path, object.ID} {
			used.FieldBuilder(i).(*array.StringBuilder).Append(strings.ToValidUTF8(text, "?"))
		}
		for i, ms := range []int64{object.ValidFrom, object.ValidUntil, object.Created} {
			used.FieldBuilder(2 + i).(*array.Int64Builder).Append(ms)
		}
	}
}

// startList begins a row of a column of lists, and returns the builder of its elements.
func startList(column array.Builder) *array.StructBuilder {
	list := column.(*array.ListBuilder)
	list.Append(true)
	return list.ValueBuilder().(*array.StructBuilder)
}
