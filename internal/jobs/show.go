package jobs

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/internal/logs"
)

// Printable keeps a name or a cause from steering the terminal, and indents its further lines.
func Printable(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = logs.Printable(line)
	}
	return strings.Join(lines, "\n    ")
}

// Line sums the status up.
func (s *Status) Line() string {
	parts := []string{fmt.Sprintf("%d of %s completed", s.Completed, english.Plural(s.Total, "file", ""))}
	for _, part := range []struct {
		count int
		what  string
	}{{s.Damaged, "damaged"}, {s.SetAside, "set aside"}, {s.Missing, "missing"}, {s.Running, "running"}, {s.Left - s.Running, "waiting"}} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprint(part.count, " ", part.what))
		}
	}
	if s.Left > 0 {
		parts = append(parts, english.Plural(s.Living, "worker", ""))
	}
	if s.SecondsLeft > 0 {
		parts = append(parts, fmt.Sprintf("about %s left", max(time.Second, time.Duration(s.SecondsLeft)*time.Second)))
	}
	return strings.Join(parts, ", ")
}

// Describe says what became of the task, and why.
func (t *Trouble) Describe() (outcome, cause string) {
	if t.SetAside() {
		last := t.Failures[len(t.Failures)-1]
		return "set aside", fmt.Sprintf("on %s: %s", last.Worker, last.Cause)
	}
	return "damaged", t.Damage
}

// Describe says what the worker does.
func (s *Status) Describe(worker *WorkerState) string {
	switch {
	case worker.Stopped != "":
		return "stopped: " + worker.Stopped
	case worker.Left:
		return "has left"
	case !worker.Living(s.job):
		return "is silent"
	case worker.Input == "":
		return "is idle"
	}
	return "has " + worker.Input
}

// mostShown bounds each list of a summary.
const mostShown = 20

// Summarise writes the status in full.
func (s *Status) Summarise(w io.Writer) {
	say := func(format string, args ...any) {
		fmt.Fprintln(w, "  "+Printable(fmt.Sprintf(format, args...)))
	}
	list := func(lines []string, all int) {
		for _, line := range lines[:min(len(lines), mostShown)] {
			say("%s", line)
		}
		if all > mostShown {
			say("and %d more", all-mostShown)
		}
	}
	fmt.Fprintf(w, "%s: %s\n", s.ID, s.Line())
	if s.Submitting {
		say("its submission has not ended; if it was interrupted, repeat it")
	} else if s.Missing > 0 {
		say("some results are neither queued nor in the output folder: repeat the submission")
	}
	if s.Found > 0 {
		say("%s there already", english.Plural(s.Found, "was", "were"))
	}
	var troubles, unusable, workers []string
	for _, trouble := range s.Troubles {
		outcome, cause := trouble.Describe()
		troubles = append(troubles, fmt.Sprintf("%s: %s: %s", outcome, trouble.Input, strings.TrimPrefix(cause, trouble.Input+": ")))
	}
	for _, cause := range s.Unusable {
		unusable = append(unusable, "no task: "+cause)
	}
	for _, worker := range s.Workers {
		if worker.Stopped != "" && worker.Seen.After(s.job.Submitted) || worker.Living(s.job) && s.Left > 0 {
			workers = append(workers, fmt.Sprintf("worker %s %s", worker.Name, s.Describe(worker)))
		}
	}
	list(troubles, len(troubles))
	list(unusable, s.UnusableCount)
	list(workers, len(workers))
	for _, name := range slices.Sorted(maps.Keys(s.Work.Totals)) {
		say("%s: %d", name, s.Work.Totals[name])
	}
	list(s.Work.Notes, len(s.Work.Notes))
	if advice := s.Advice(); advice != "" {
		say("%s", s.Pace())
		say("%s", advice)
	}
	say("files are in %s", s.Output)
}
