package arrowio

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/dustin/go-humanize"
)

// recognise reports whether a file that starts with these bytes is an Arrow IPC file.
func recognise(head []byte) bool { return bytes.HasPrefix(head, ipc.Magic) }

// Limits of what inspect lists.
const (
	shownRows      = 5
	shownCellBytes = 60
)

// inspect describes an Arrow IPC file: its size, columns with units, metadata and first rows.
func inspect(out io.Writer, path string) error {
	file, err := openFile(path)
	if err != nil {
		return err
	}
	defer file.close()
	var rows int64
	var firstRows [][]string
	timeframes := map[uint32]bool{}
	err = file.eachBatch(func(_ int, batch arrow.RecordBatch) error {
		for row := 0; row < int(batch.NumRows()) && len(firstRows) < shownRows; row++ {
			var cells []string
			for _, column := range batch.Columns() {
				cells = append(cells, cell(column, row))
			}
			firstRows = append(firstRows, cells)
		}
		rows += batch.NumRows()
		addTimeframes(timeframes, batch)
		return nil
	})
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s: Arrow IPC file, %s, %d rows in %d record batches\n", path, humanize.IBytes(uint64(len(file.content))), rows, file.NumRecords())
	if numbers := slices.Sorted(maps.Keys(timeframes)); len(numbers) > 0 {
		fmt.Fprintf(table, "%d timeframes, tf %d to %d\n", len(numbers), numbers[0], numbers[len(numbers)-1])
	}
	fmt.Fprint(table, "\ncolumn\ttype\tunit\n")
	var names []string
	for _, field := range file.Schema().Fields() {
		names = append(names, printable(field.Name))
		fmt.Fprintf(table, "%s\t%s\t%s\n", printable(field.Name), printable(field.Type.String()), printable(unitOf(field)))
	}
	if metadata := file.Schema().Metadata().ToMap(); len(metadata) > 0 {
		fmt.Fprintln(table)
		for _, key := range slices.Sorted(maps.Keys(metadata)) {
			fmt.Fprintf(table, "%s\t%s\n", printable(key), printable(metadata[key]))
		}
	}
	if len(firstRows) > 0 {
		fmt.Fprintf(table, "\n%s\n", strings.Join(names, "\t"))
	}
	for _, cells := range firstRows {
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// addTimeframes leaves out 0, which stands for no timeframe.
func addTimeframes(timeframes map[uint32]bool, batch arrow.RecordBatch) {
	defer delete(timeframes, 0)
	if text, ok := batch.(arrow.RecordBatchWithMetadata).Metadata().GetValue(timeframeColumn); ok {
		number, _ := strconv.ParseUint(text, 10, 32)
		timeframes[uint32(number)] = true
	} else if batch.NumCols() > 0 && batch.ColumnName(0) == timeframeColumn && batch.Column(0).DataType().ID() == arrow.UINT32 {
		numbers := batch.Column(0).(*array.Uint32).Uint32Values()
		for i, number := range numbers {
			if i == 0 || number != numbers[i-1] {
				timeframes[number] = true
			}
		}
	}
}

func unitOf(field arrow.Field) string {
	unit, _ := field.Metadata.GetValue("unit")
	scale, _ := field.Metadata.GetValue("scale")
	return strings.TrimSpace(scale + " " + unit)
}

// cell spells a value. It gives only the length of a list, which may hold gigabytes.
func cell(column arrow.Array, row int) string {
	if list, ok := column.(array.ListLike); ok && list.IsValid(row) {
		from, to := list.ValueOffsets(row)
		return fmt.Sprintf("[%d values]", to-from)
	}
	if _, nested := column.DataType().(arrow.NestedType); nested {
		return "{...}"
	}
	text := column.ValueStr(row)
	if len(text) > shownCellBytes {
		text = text[:shownCellBytes] + "..."
	}
	return printable(text)
}

// printable keeps a file's text from moving the cursor or the columns.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
