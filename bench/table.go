package bench

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// Row is one measurement.
type Row struct {
	Stage string
	Size  Size
	// Items is how many of Unit the input has.
	Items int64
	Unit  string
	// On is the hardware, and Timed the part of the work that Times are for.
	On, Timed string
	// Times is empty for a row that only checks.
	Times Times
	Err   error
}

// WriteTable prints rows, and returns an error if any has one.
func WriteTable(w io.Writer, rows []Row) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "stage\tinput\ton\ttimed\tresult\truns\tmedian\tspread\tns each\tmillion/s")
	var failed []Row
	for _, row := range rows {
		input := string(row.Size)
		if row.Items > 0 {
			input += fmt.Sprintf(", %s %s", humanize.Comma(row.Items), row.Unit)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t", row.Stage, input, row.On, row.Timed)
		switch seconds := row.Times.Median().Seconds(); {
		case row.Err != nil:
			fmt.Fprintln(table, "FAILED\t-\t-\t-\t-\t-")
			failed = append(failed, row)
		case seconds == 0:
			fmt.Fprintln(table, "exact\t-\t-\t-\t-\t-")
		default:
			fmt.Fprintf(table, "exact\t%d\t%.3f ms\t%.0f %%\t%.2f\t%.1f\n", len(row.Times), seconds*1e3, 100*row.Times.Spread(),
				seconds*1e9/float64(row.Items), float64(row.Items)/seconds/1e6)
		}
	}
	if err := table.Flush(); err != nil || len(failed) == 0 {
		return err
	}
	for _, row := range failed {
		fmt.Fprintf(w, "\n%s, %s, on %s: %v\n", row.Stage, row.Size, row.On, row.Err)
	}
	return fmt.Errorf("%d of %d rows failed", len(failed), len(rows))
}
