// Package fst is the full-system test: it simulates collisions, takes them through the online and the
// asynchronous chain as real workflows, and judges all that those store.
package fst

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/devices/accel"
	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/mllog"
)

// settings shape the work. They stand in the report and the benchmark log.
type settings struct {
	Preset   string        `json:"preset" default:"pbpb" enum:"pp,pbpb" help:"The collisions: one of ${enum}."`
	FullSize bool          `json:"-" xor:"size" help:"Timeframes of their real length: 32 orbits of pbpb, or 128 of pp."`
	Orbits   *int          `json:"orbits" xor:"size" placeholder:"N" help:"Length of a timeframe. By default 1 for pbpb, and 32 for pp."`
	Seed     uint64        `json:"-" default:"1" help:"Seed of the simulation and of the faults."`
	Rate     float64       `json:"rate,omitempty" placeholder:"N" help:"Offer this many timeframes a second, and fail if they are not kept up with. By default as many as are taken."`
	Duration time.Duration `json:"duration_ns" default:"8s" help:"Time under load, over as many runs as that takes."`
	Faults   []string      `json:"faults,omitempty" placeholder:"NAME" enum:"all,damage,monitor,outage,crash,node" help:"Faults to inject: any of ${enum}."`
	Nodes    int           `json:"nodes,omitempty" placeholder:"N" help:"Run the online chain as a farm on this machine, with N processing nodes."`
	Threads  uint16        `json:"threads,omitempty" placeholder:"N" help:"Threads per device. By default the cores."`
	Memory   bytesize.Size `json:"-" placeholder:"SIZE" help:"The pool of each processing node. By default what its timeframes in flight need."`
}

// Flags are those of the command fst.
type Flags struct {
	Settings settings `embed:""`

	Output    string `placeholder:"DIR" help:"Keep the files in this folder. By default they are temporary, and kept only after a failure."`
	Report    string `placeholder:"FILE" help:"Write the account, the checks and the throughput as JSON, after a failure too."`
	MLLog     string `name:"mllog" placeholder:"FILE" help:"Write a benchmark log in MLPerf's format; - is standard output."`
	Overwrite bool   `help:"Replace an earlier test's files and benchmark log."`

	GPU accel.Options `embed:"" group:"GPU"`
}

const (
	mostNodes = 64
	// leastRate offers a timeframe well within the patience.
	leastRate = 0.01
	// patience bounds each transition and each pause of the data, on a machine that may be busy.
	patience = 10 * time.Minute
)

// settle refuses what cannot be tested, and fills in what follows from the rest.
func (s *settings) settle() (err error) {
	switch {
	case s.Nodes < 0 || s.Nodes > mostNodes:
		return fmt.Errorf("--nodes is %d; give 1 to %d", s.Nodes, mostNodes)
	case s.Rate != 0 && !(s.Rate >= leastRate) || math.IsInf(s.Rate, 0):
		err, s.Rate = fmt.Errorf("--rate is %g; give %g or more timeframes a second", s.Rate, leastRate), 0 // JSON has no NaN
		return err
	case s.Duration <= 0:
		return fmt.Errorf("--duration is %v; give a time such as 30s or 1h", s.Duration)
	}
	orbits := presets[s.Preset].orbits
	if s.FullSize {
		orbits = presets[s.Preset].fullOrbits
	}
	s.Orbits = cmp.Or(s.Orbits, &orbits)
	if config := s.simulation(); config.Check() != nil {
		return fmt.Errorf("--orbits: %w", config.Check())
	}
	if s.Faults, err = chooseFaults(s.Faults, s.Nodes); err != nil {
		return err
	}
	return s.fitMemory()
}

// Run performs the test.
func (f *Flags) Run() error {
	if err := cmp.Or(checkOutside(f.Output, "--report", f.Report), cli.CheckReportPath("--report", f.Report)); err != nil {
		return cli.WithStatus(cli.StatusUsage, err)
	}
	t, ctx := &test{Flags: f, settings: &f.Settings}, cli.UntilSignal()
	err := cli.WithStatus(cli.StatusUsage, t.prepare())
	if err == nil {
		if err = t.perform(ctx); err != nil && ctx.Err() != nil {
			err = fmt.Errorf("no verdict: %w", context.Cause(ctx))
		}
		if err = errors.Join(err, t.folder.close(err != nil && ctx.Err() == nil)); err == nil {
			t.printVerdict()
		}
	}
	return errors.Join(err, t.log.Close(err), t.writeReport(err))
}

// prepare does all that can refuse the test, and starts nothing.
func (t *test) prepare() (err error) {
	if err := cmp.Or(t.settle(), checkOutside(t.Output, "--mllog", t.MLLog)); err != nil {
		return err
	}
	cards := accel.Bench{Options: t.GPU}
	for _, path := range []*string{&cards.GPUCache, &cards.GPULibrary, &cards.GPUCompiler} {
		if *path != "" { // the workflows run in another folder
			*path = kong.ExpandPath(*path)
		}
	}
	if t.gpus, _, err = cards.Find(); err != nil {
		return err
	}
	t.gpuArgs = cards.Args()
	if _, err := os.Stat(t.MLLog); err == nil && !t.Overwrite && t.MLLog != "-" {
		return fmt.Errorf("%s is there already: choose another --mllog, or give --overwrite", t.MLLog)
	}
	if t.folder, err = claimFolder(t.Output, t.Overwrite, t.diskBytes()); err != nil || t.MLLog == "" {
		return err
	}
	system := mllog.Describe()
	system.GPUs = t.gpus
	t.log, err = mllog.Create(t.MLLog, t.Overwrite, mllog.Header{Benchmark: "fst", Seed: t.Seed, Settings: t.settings, System: system})
	if err != nil {
		return errors.Join(err, t.folder.close(false))
	}
	return nil
}
