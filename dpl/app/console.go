package app

import (
	"context"
	"fmt"
	"io"
	"log/slog"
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

	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// console shows messages and progress: a line that is redrawn on a terminal, plain lines elsewhere.
type console struct {
	io.Writer
	terminal *mpb.Progress
	bar      *mpb.Bar
	line     atomic.Value
	// lastShown is the time of the last plain line.
	lastShown time.Time
}

const plainProgressPeriod = 10 * time.Second

func newConsole(out *os.File) *console {
	c := &console{Writer: out, lastShown: time.Now()}
	if term.IsTerminal(int(out.Fd())) {
		c.line.Store("ready")
		c.terminal = mpb.New(mpb.WithOutput(out), mpb.WithWidth(1))
		c.bar = c.terminal.New(0, mpb.SpinnerStyle(), mpb.BarRemoveOnComplete(),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return c.line.Load().(string) })))
		c.Writer = c.terminal
	}
	return c
}

func (c *console) showProgress(status *supervisor.Status) {
	switch {
	case c.terminal != nil:
		c.line.Store(progressLine(status))
	case time.Since(c.lastShown) >= plainProgressPeriod && !status.Drained:
		c.lastShown = time.Now()
		fmt.Fprintln(c, progressLine(status))
	}
}

func progressLine(status *supervisor.Status) string {
	counts := status.Timeframes
	line := fmt.Sprintf("%d timeframes processed, %d in flight, %d stored, pool %s",
		counts.Admitted-status.InFlight, status.InFlight, counts.Completed+counts.Damaged, pool.Text(status.PoolBytes))
	if status.Bottleneck != "" {
		line += ", slowest " + status.Bottleneck
	}
	return line
}

func (c *console) close() {
	if c.terminal != nil {
		c.bar.Abort(true)
		c.terminal.Wait()
	}
}

func (c *console) logger() *slog.Logger { return slog.New(sentences{c}) }

// sentences prints the supervisor's messages, which have no attributes, as they are.
type sentences struct{ out io.Writer }

func (sentences) Enabled(context.Context, slog.Level) bool { return true }
func (h sentences) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h sentences) WithGroup(string) slog.Handler          { return h }

func (h sentences) Handle(_ context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn {
		record.Message = "warning: " + record.Message
	}
	_, err := fmt.Fprintln(h.out, record.Message)
	return err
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
		fmt.Fprintf(w, "  %s\n", note)
	}
	fmt.Fprintf(w, "  %.2f s, %.1f timeframes/s, %.2f s of CPU, pool up to %s\n",
		report.Seconds, float64(report.Timeframes.Admitted)/report.Seconds, report.CPUSeconds, pool.Text(report.PoolPeakBytes))
	if output != "" {
		fmt.Fprintf(w, "  files are in %s\n", output)
	}
}
