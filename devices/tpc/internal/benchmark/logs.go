package benchmark

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/internal/mllog"
)

type checkCommand struct {
	Paths []string `arg:"" name:"log" sep:"none" help:"Files, or folders with their subfolders."`
}

func (c *checkCommand) Run() error {
	set := mllog.Read(c.Paths...)
	mllog.CheckSeeds(set.Runs)
	list(os.Stdout, set.Runs, set.Others)
	if failed := len(set.Failed()); failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, english.Plural(len(set.Runs), "log", ""))
	}
	fmt.Printf("%s passed.\n", english.Plural(len(set.Runs), "log", ""))
	return nil
}

func list(w io.Writer, runs []*mllog.Run, others []string) {
	for _, run := range runs {
		fmt.Fprintln(w, run)
	}
	for _, path := range others {
		fmt.Fprintln(w, "no log ", path)
	}
}

type compareCommand struct {
	Base   string   `arg:"" help:"A log, or a folder of logs."`
	Others []string `arg:"" name:"other" sep:"none" help:"The same, each to be compared with the base."`
	CSV    bool     `name:"csv" help:"Print CSV instead of a table."`
	Scale  bool     `default:"true" negatable:"" help:"Scale the times of other machines by their yardsticks."`
}

// Run prints the ratios of the valid logs, and says everything else on standard error.
func (c *compareCommand) Run() error {
	var sets []*mllog.Set
	for _, path := range append([]string{c.Base}, c.Others...) {
		sets = append(sets, mllog.Read(path))
	}
	comparison := mllog.Compare(sets[0], sets[1:], c.Scale)
	write := comparison.WriteTable
	if c.CSV {
		write = comparison.WriteCSV
	}
	err := write(os.Stdout)
	for _, remark := range comparison.Remarks {
		fmt.Fprintln(os.Stderr, remark)
	}
	failed := 0
	for _, set := range sets {
		list(os.Stderr, set.Failed(), set.Others)
		failed += len(set.Failed())
	}
	if failed > 0 {
		return errors.Join(err, fmt.Errorf("%s failed, and had no part in the ratios", english.Plural(failed, "log", "")))
	} else if comparison.Matched == 0 {
		return errors.Join(err, errors.New("the logs have no measurement in common: benchmark, input and threads must be the same"))
	}
	return err
}
