package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/bench"
	"github.com/driftline-dpl/driftline/gpu"
)

type benchCommand struct {
	Size      []gpu.Size    `default:"small,large" enum:"quick,small,large,full" help:"The inputs, of ${enum}. A full one is a Pb-Pb timeframe."`
	Seed      uint64        `default:"1" help:"The same seed gives the same inputs."`
	Time      time.Duration `default:"1s" help:"About how long to repeat each measurement. It has at least three runs."`
	Threads   []uint16      `placeholder:"N" help:"The threads of the CPU's rows. By default 1, and one for each core."`
	Kernels   bool          `help:"Add a row for each kernel."`
	Selection selection     `embed:""`

	rows []bench.Row
}

func (c *benchCommand) Run() error {
	return c.Selection.run(func(ctx context.Context, stages []gpu.Stage) error {
		if slices.Contains(c.Threads, 0) {
			return usage("--threads is 0; give at least 1")
		} else if len(c.Threads) == 0 {
			c.Threads = slices.Compact([]uint16{1, uint16(runtime.GOMAXPROCS(0))})
		}
		cards, err := c.Selection.cards()
		if mode := c.Selection.GPU; errors.Is(err, gpu.ErrNoGPU) && (mode == auto || mode == off) {
			fmt.Printf("Only the CPU is timed, as there is %v.\n", err)
		} else if err != nil {
			return err
		}
		for _, stage := range stages {
			if err := c.measure(ctx, stage, onePerModel(cards)); err != nil {
				return errors.Join(bench.WriteTable(os.Stdout, c.rows), err)
			}
		}
		return bench.WriteTable(os.Stdout, c.rows)
	})
}

// measure adds a stage's rows. Only a card that passes the self-test is timed.
func (c *benchCommand) measure(ctx context.Context, stage gpu.Stage, cards []gpu.Info) error {
	var modules []*gpu.Module
	for _, card := range cards {
		device, err := gpu.Open(card, c.Selection.config())
		if err != nil {
			return err
		}
		defer func() { _ = device.Close() }() // the rows have any fault
		module, row := c.Selection.selfTest(ctx, device, stage)
		if c.rows = append(c.rows, row); module != nil {
			modules = append(modules, module)
		}
	}
	for _, size := range c.Size {
		trial, err := stage.NewTrial(ctx, size, c.Seed)
		if err != nil {
			return fmt.Errorf("making the %s input of %s: %w", size, stage.Program.Name(), err)
		}
		row := bench.Row{Stage: stage.Program.Name(), Size: size, Items: trial.Items, Unit: stage.Unit}
		for _, threads := range c.Threads {
			c.add(ctx, c.onCPU(ctx, row, trial, int(threads)))
		}
		for _, module := range modules {
			c.add(ctx, c.onGPU(ctx, row, trial, module)...)
		}
	}
	return ctx.Err()
}

// add leaves out what an interrupt has cut short.
func (c *benchCommand) add(ctx context.Context, rows ...bench.Row) {
	if ctx.Err() == nil {
		c.rows = append(c.rows, rows...)
	}
}

func (c *benchCommand) onCPU(ctx context.Context, row bench.Row, trial *gpu.Trial, threads int) bench.Row {
	row.On, row.Timed = "CPU, "+english.Plural(threads, "thread", ""), "all"
	attempt, err := trial.OnCPU(threads)
	if row.Err = err; err == nil {
		defer attempt.Free()
		row.Times, row.Err = attempt.Repeat(ctx, c.Time)
	}
	return row
}

func (c *benchCommand) onGPU(ctx context.Context, row bench.Row, trial *gpu.Trial, module *gpu.Module) (rows []bench.Row) {
	timing, err := module.Measure(ctx, trial, c.Time)
	row.On, row.Err = fmt.Sprintf("%v, %s", module.Device.Info, module.Variant.Name), err
	add := func(timed string, times bench.Times) {
		row.Timed, row.Times = timed, times
		rows = append(rows, row)
	}
	if add("with transfers", timing.Whole); err != nil {
		return rows
	}
	add("kernels", timing.Kernels)
	if c.Kernels {
		for _, name := range slices.SortedFunc(maps.Keys(timing.ByKernel), func(a, b string) int {
			return cmp.Compare(timing.ByKernel[b].Median(), timing.ByKernel[a].Median())
		}) {
			add("  "+name, timing.ByKernel[name])
		}
	}
	return rows
}
