package ledger

import (
	"errors"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/driftline-dpl/driftline/internal/batches"
	"github.com/driftline-dpl/driftline/outfile"
)

// Row is the outcome of one timeframe.
type Row struct {
	Number, Counter       uint32
	Source, Status, Cause string
}

// Read returns the rows that this program has written to a folder, for the nodes whose names start like the pattern.
func Read(dir, nodePattern string) (rows []Row, err error) {
	paths, err := outfile.Folder{Dir: dir}.Glob("timeframes-" + nodePattern + "*.arrow")
	err = errors.Join(err, batches.Each(paths, func(column batches.Columns) {
		for row, number := range column("tf").(*array.Uint32).Values() {
			text := func(name string) string { return strings.Clone(column(name).(*array.String).Value(row)) }
			rows = append(rows, Row{number, column("counter").(*array.Uint32).Value(row), text("source"), text("status"), text("cause")})
		}
	}))
	return rows, err
}
