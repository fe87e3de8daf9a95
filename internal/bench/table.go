package bench

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
)

// Row is one measurement.
type Row struct {
	// Name is the work, and On the hardware or the way in which it ran.
	Name, On string
	// Items is how many of Unit each run dealt with.
	Items int64
	Unit  string
	// Wall has the time of each run. CPU has what all threads and processes used in it, if that is known.
	Wall, CPU Times
	// Err voids the times.
	Err error
}

const columns = "%-17s %9s %5s %9s %5s  %-9s %10s %5s  %-6s  %s\n"

// WriteHeading prints the line above some rows.
func WriteHeading(w io.Writer) {
	fmt.Fprintf(w, columns, "benchmark", "wall", "±", "CPU", "±", "per", "per second", "runs", "result", "on")
}

// Write prints the row, with the medians for one item.
func (r Row) Write(w io.Writer) {
	if r.Err != nil {
		fmt.Fprintf(w, columns, r.Name, "-", "", "-", "", "-", "-", "-", "FAILED", r.On)
		fmt.Fprintf(w, "  %s\n", strings.ReplaceAll(strings.TrimSpace(r.Err.Error()), "\n", "\n  "))
		return
	}
	wall, wallSpread := r.each(r.Wall)
	cpu, cpuSpread := r.each(r.CPU)
	fmt.Fprintf(w, columns, r.Name, wall, wallSpread, cpu, cpuSpread, r.Unit,
		Short(float64(r.Items)/r.Wall.Median().Seconds(), ""), fmt.Sprint(len(r.Wall)), "exact", r.On)
}

func (r Row) each(times Times) (median, spread string) {
	if times.Median() == 0 {
		return "-", ""
	}
	if len(times) > 1 {
		spread = fmt.Sprintf("%.0f %%", 100*times.Spread())
	}
	return Short(times.Median().Seconds()/float64(r.Items), "s"), spread
}

// Short returns three digits of a value, with a prefix such as n or M before the unit.
func Short(value float64, unit string) string {
	value, prefix := humanize.ComputeSI(value)
	decimals := 2
	if value >= 99.95 {
		decimals = 0
	} else if value >= 9.995 {
		decimals = 1
	}
	return strings.TrimSpace(fmt.Sprintf("%.*f %s%s", decimals, value, strings.Replace(prefix, "µ", "u", 1), unit))
}
