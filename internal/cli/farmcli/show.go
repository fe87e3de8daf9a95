package farmcli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/driftline-dpl/driftline/internal/console"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/pool"
)

// groupTable shows what each group has done in the present or last run.
func groupTable(status *farm.Status) console.Table {
	table := console.Table{Title: "Groups of " + status.Farm, Columns: []string{"group", "nodes", "minimum", "admitted", "completed", "damaged", "failed", "totals"}}
	for _, group := range status.Groups {
		var totals []string
		for _, name := range slices.Sorted(maps.Keys(group.Totals)) {
			if n := group.Totals[name]; n != 0 {
				totals = append(totals, fmt.Sprint(name, " ", n))
			}
		}
		row := []string{group.Name, fmt.Sprintf("%d of %d", group.Nodes, group.Count)}
		for _, n := range []int{group.Minimum, group.Timeframes.Admitted, group.Timeframes.Completed, group.Timeframes.Damaged, group.Timeframes.Failed} {
			row = append(row, fmt.Sprint(n))
		}
		table.Rows = append(table.Rows, append(row, strings.Join(totals, ", ")))
	}
	return table
}

func nodeTable(status *farm.Status) console.Table {
	table := console.Table{Title: "Nodes of " + status.Farm, Columns: []string{"node", "state", "pool", "memory", "completed", "slowest", "version", "activity"}}
	for _, node := range status.Nodes {
		row := []string{node.Name, cmp.Or(string(node.State), "-"), "-", "-", "-", cmp.Or(node.Bottleneck, "-"), node.Version, node.Activity}
		if node.MemoryBytes > 0 {
			row[2], row[3], row[4] = pool.Text(node.PoolBytes), pool.Text(node.MemoryBytes), fmt.Sprint(node.Counts.Timeframes.Completed)
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

func lossTable(status *farm.Status) console.Table {
	table := console.Table{Title: "Nodes that left " + status.Farm, Columns: []string{"node", "place", "outcome", "cause"}}
	for _, loss := range status.Losses {
		table.Rows = append(table.Rows, []string{loss.Node, loss.Place, map[bool]string{true: "drained", false: "lost"}[loss.Orderly], loss.Cause})
	}
	return table
}

func farmBoard(farms []*farm.Status) console.Board {
	board := console.Board{Title: "Farms"}
	var lines []string
	for _, status := range farms {
		if lines = append(lines, status.Headline()); status.Error != "" {
			board.Tone, lines = "bad", append(lines, status.Error)
		} else if status.Trouble() != "" {
			board.Tone = cmp.Or(board.Tone, "warn")
		}
		board.Tables = append(board.Tables, groupTable(status), lossTable(status), nodeTable(status))
	}
	board.Line = strings.Join(lines, "; ")
	return board
}

func printTable(w io.Writer, table console.Table) {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(aligned, strings.ToUpper(strings.Join(table.Columns, "\t")))
	for _, row := range table.Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = logs.Printable(strings.ReplaceAll(cell, "\t", " "))
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	_ = aligned.Flush() // like any other print
}

func printTables(w io.Writer, tables ...console.Table) {
	for _, table := range tables {
		if len(table.Rows) > 0 {
			fmt.Fprintln(w)
			printTable(w, table)
		}
	}
}

func printState(w io.Writer, status *farm.Status) { fmt.Fprintln(w, status.Headline()) }

func printAccount(w io.Writer, status *farm.Status) {
	if printState(w, status); status.Run > 0 {
		printTables(w, groupTable(status), lossTable(status))
	}
}

func printFarm(w io.Writer, status *farm.Status) {
	printState(w, status)
	for line := range strings.Lines(status.Error) {
		fmt.Fprintln(w, logs.Printable(strings.TrimSuffix(line, "\n")))
	}
	if !status.Controlled && status.State != farm.Down {
		fmt.Fprintln(w, "no controller is running, so nothing reacts to a crash: give farm up again")
	}
	printTables(w, groupTable(status), lossTable(status), nodeTable(status))
}
