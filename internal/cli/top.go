package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

type topFlags struct {
	Period time.Duration `default:"1s" help:"Time over which rates are taken."`
}

// show redraws the status on a terminal until the workflow ends. Elsewhere it prints it once.
func (f *topFlags) show(session string) error {
	ask := func() (*supervisor.Status, error) {
		return control.Ask[supervisor.Status](session, &control.Request{Verb: "status"})
	}
	before, err := ask()
	if err != nil {
		return err
	}
	for {
		time.Sleep(max(f.Period, 100*time.Millisecond))
		now, err := ask()
		if errors.Is(err, control.ErrNoWorkflow) {
			fmt.Println("the workflow has ended")
			return nil
		} else if err != nil {
			return err
		}
		var frame bytes.Buffer
		printRates(&frame, before, now)
		width, height, err := term.GetSize(int(os.Stdout.Fd()))
		if err != nil {
			_, err = frame.WriteTo(os.Stdout)
			return err
		}
		lines := strings.Split(frame.String(), "\n")
		lines = lines[:min(len(lines), cmp.Or(height, 24))]
		for i, line := range lines {
			lines[i] = runewidth.Truncate(line, cmp.Or(width, 80)-1, "")
		}
		const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
		fmt.Print(home, strings.Join(lines, clearLine+"\n"), clearBelow)
		before = now
	}
}

// printRates lists the processes, the busiest first.
func printRates(w io.Writer, before, now *supervisor.Status) {
	seconds := now.Seconds - before.Seconds
	printOverview(w, now)
	fmt.Fprintf(w, "%.1f timeframes/s\n", float64(now.Processed()-before.Processed())/seconds)
	order := make([]int, len(now.Processes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return int(10*now.Processes[b].Load) - int(10*now.Processes[a].Load) })
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nDEVICE\tBUSY\tCPU\tMEMORY\tTF/S\tOUTPUT/S\tQUEUED\tSKIPPED\tACTIVITY")
	for _, i := range order {
		p, old := &now.Processes[i], &before.Processes[i]
		fmt.Fprintf(table, "%s\t%.0f %%\t%.0f %%\t%s\t%.1f\t%s\t%d\t%d\t%s\n", p.Name,
			100*(p.WorkSeconds-old.WorkSeconds)/seconds, 100*max(0, p.CPUSeconds-old.CPUSeconds)/seconds, pool.Text(p.PrivateBytes),
			float64(p.Processed-old.Processed)/seconds, pool.Text(int64(float64(p.OutputBytes-old.OutputBytes)/seconds)), p.Queued, p.Skips(), logs.Printable(p.Activity))
	}
	_ = table.Flush() // into memory
}
