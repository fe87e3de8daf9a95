package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// Terminal shows messages and progress: a line that is redrawn on a terminal, plain lines elsewhere.
type Terminal struct {
	io.Writer
	redrawn *mpb.Progress
	bar     *mpb.Bar
	line    atomic.Value
	// logLine takes the plain lines, of which the last was at lastShown.
	logLine   func(string)
	lastShown time.Time
}

const plainProgressPeriod = 10 * time.Second

// NewTerminal redraws only if it may, and out is a terminal. Otherwise logLine takes the progress.
func NewTerminal(out *os.File, mayRedraw bool, logLine func(string)) *Terminal {
	t := &Terminal{Writer: out, logLine: logLine, lastShown: time.Now()}
	if mayRedraw && term.IsTerminal(int(out.Fd())) {
		t.line.Store("ready")
		t.redrawn = mpb.New(mpb.WithOutput(out), mpb.WithWidth(1))
		t.bar = t.redrawn.New(0, mpb.SpinnerStyle(), mpb.BarRemoveOnComplete(),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return t.line.Load().(string) })))
		t.Writer = t.redrawn
	}
	return t
}

func (t *Terminal) showProgress(status *supervisor.Status) {
	if t.redrawn != nil || !status.Drained {
		t.Show(progressLine(status))
	}
}

// Show replaces the line of progress.
func (t *Terminal) Show(line string) {
	switch {
	case t.redrawn != nil:
		t.line.Store(line)
	case time.Since(t.lastShown) >= plainProgressPeriod:
		t.lastShown = time.Now()
		t.logLine(line)
	}
}

func progressLine(status *supervisor.Status) string {
	counts := status.Timeframes
	line := fmt.Sprintf("%d timeframes processed, %d in flight, %d stored, pool %s",
		status.Processed(), status.InFlight, counts.Completed+counts.Damaged, pool.Text(status.PoolBytes))
	if status.Bottleneck != "" {
		line += ", slowest " + status.Bottleneck
	}
	return line
}

// Close removes the line of progress.
func (t *Terminal) Close() {
	if t.redrawn != nil {
		t.bar.Abort(true)
		t.redrawn.Wait()
	}
}

func countsLine(counts supervisor.Timeframes) string {
	return fmt.Sprintf("%s admitted: %d completed, %d damaged, %d failed", english.Plural(counts.Admitted, "timeframe", ""), counts.Completed, counts.Damaged, counts.Failed)
}

func printSummary(w io.Writer, report *supervisor.Report, output string) {
	fmt.Fprintln(w, countsLine(report.Timeframes))
	if report.BadInputCount > 0 {
		fmt.Fprintf(w, "  inputs that could not be read in full: %d\n", report.BadInputCount)
	}
	if report.StoppedEarly {
		fmt.Fprintln(w, "  stopped before the input ended")
	}
	for _, name := range slices.Sorted(maps.Keys(report.Totals)) {
		fmt.Fprintf(w, "  %s: %d\n", name, report.Totals[name])
	}
	for _, device := range report.Devices {
		var missed []string
		if device.PassedOver > 0 {
			missed = append(missed, fmt.Sprintf("%d passed over for lack of input", device.PassedOver))
		}
		for _, cause := range slices.Sorted(maps.Keys(device.Skipped)) {
			missed = append(missed, fmt.Sprintf("%d skipped (%s)", device.Skipped[cause], cause))
		}
		if device.Restarts > 0 {
			missed = append(missed, fmt.Sprintf("%d restarts", device.Restarts))
		}
		if missed != nil {
			fmt.Fprintf(w, "  %s: %d processed, %s\n", device.Name, device.Processed, strings.Join(missed, ", "))
		}
	}
	objects := map[string]int{}
	for _, object := range report.Conditions {
		objects[object.Path]++
	}
	for _, path := range slices.Sorted(maps.Keys(objects)) {
		fmt.Fprintf(w, "  %s: %s used\n", path, english.Plural(objects[path], "object", ""))
	}
	for _, note := range report.Notes {
		fmt.Fprintf(w, "  %s\n", logs.Printable(note))
	}
	fmt.Fprintf(w, "  %.2f s, %.1f timeframes/s, %.2f s of CPU, pool up to %s\n",
		report.Seconds, float64(report.Timeframes.Admitted)/report.Seconds, report.CPUSeconds, pool.Text(report.PoolPeakBytes))
	if output != "" {
		fmt.Fprintf(w, "  files are in %s\n", output)
	}
}
