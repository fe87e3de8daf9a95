package mllog

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/driftline-dpl/driftline/internal/bench"
)

// WriteTable prints the rows below a heading for each set and input.
func (c *Comparison) WriteTable(w io.Writer) error {
	table, heading := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), ""
	for _, row := range c.rows {
		if next := printable(row.set + ": " + row.input); next != heading {
			if heading != "" {
				fmt.Fprintln(table)
			}
			heading = next
			fmt.Fprintf(table, "%s\nbenchmark\ton\ttimed\tper\tbase\tthis\truns\tratio\tspread\tp\tverdict\n", heading)
		}
		cells := []string{row.name, row.on, row.timed, row.unit, row.base.short(), row.other.short(), fmt.Sprint(row.base.runs, "+", row.other.runs)}
		if middle, low, high := row.bounds(); row.matched() {
			cells = append(cells, fmt.Sprintf("%.3f", middle), fmt.Sprintf("%.3f to %.3f", low, high), fmt.Sprintf("%.3f", row.p))
		} else {
			cells = append(cells, "-", "-", "-")
		}
		for _, cell := range cells {
			fmt.Fprint(table, printable(cell), "\t")
		}
		fmt.Fprintln(table, strings.Join(append([]string{row.verdict}, row.notes...), "; "))
	}
	return table.Flush()
}

func (e estimate) short() string {
	if e.runs == 0 {
		return "-"
	}
	return bench.Short(e.median, "s")
}

// WriteCSV prints the rows with a header. Times are nanoseconds per item, and what is not known is empty.
func (c *Comparison) WriteCSV(w io.Writer) error {
	records := [][]string{{
		"set", "input", "benchmark", "on", "timed", "per", "base_ns", "base_runs", "ns", "runs", "ratio", "ratio_low", "ratio_high", "p", "verdict", "notes",
	}}
	number := func(value float64, known bool) string {
		if !known {
			return ""
		}
		return strconv.FormatFloat(value, 'g', 6, 64)
	}
	for _, row := range c.rows {
		var record []string
		for _, text := range []string{row.set, row.input, row.name, row.on, row.timed, row.unit} {
			record = append(record, asText(printable(text)))
		}
		for _, side := range []estimate{row.base, row.other} {
			record = append(record, number(side.median*1e9, side.runs > 0), strconv.Itoa(side.runs))
		}
		middle, low, high := row.bounds()
		for _, value := range []float64{middle, low, high, row.p} {
			record = append(record, number(value, row.matched()))
		}
		records = append(records, append(record, row.verdict, strings.Join(row.notes, "; ")))
	}
	return csv.NewWriter(w).WriteAll(records)
}

// asText keeps a spreadsheet from taking a cell for a formula.
func asText(cell string) string {
	if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}
