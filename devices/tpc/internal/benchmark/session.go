package benchmark

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/devices/accel"
	"github.com/driftline-dpl/driftline/internal/bench"
	"github.com/driftline-dpl/driftline/internal/mllog"
	"github.com/driftline-dpl/driftline/internal/proc"
)

// A session is one run of the command.
type session struct {
	settings
	seed  uint64
	gpus  *accel.Bench
	names []string
	dir   string
	log   *mllog.Log

	// input names what the next rows work on.
	input        string
	rows, failed int
}

func (s *session) wants(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(s.names, name) })
}

// run takes the TPC last, because the servers in this process should have the small heap that they would have alone.
func (s *session) run(ctx context.Context, inputs []collisions) (err error) {
	var large []bool
	for _, size := range s.Size {
		if !slices.Contains(large, size != bench.Small) {
			large = append(large, size != bench.Small)
		}
	}
	for _, timeAll := range []func(context.Context, bool){s.timeParts, s.timeConditions} {
		for _, large := range large {
			timeAll(ctx, large)
		}
	}
	for _, input := range inputs {
		if err == nil && ctx.Err() == nil {
			err = s.timeTPC(ctx, input)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if s.failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d of %d rows failed", s.failed, s.rows))
	}
	return err
}

// section begins the rows of an input, whose checksum is logged, and returns the function that ends them.
func (s *session) section(input, details string) (end func()) {
	s.input = input
	fmt.Printf("\n%s: %s\n", input, details)
	bench.WriteHeading(os.Stdout)
	return s.log.Block(input)
}

// add prints and logs rows, but none that an interrupt may have cut short.
func (s *session) add(ctx context.Context, rows ...bench.Row) {
	for _, row := range rows {
		if ctx.Err() != nil {
			return
		}
		row.Write(os.Stdout)
		s.log.Exact(row.Name, row.Err == nil)
		if s.rows++; row.Err != nil {
			s.failed++
			s.log.Note(row.Name, row.Err.Error())
			continue
		}
		s.logTimes(row, "wall", row.Wall)
		s.logTimes(row, "CPU", row.CPU)
	}
}

func (s *session) logTimes(row bench.Row, timed string, times bench.Times) {
	m := mllog.Measurement{Name: row.Name, Input: s.input, On: row.On, Timed: timed, Items: row.Items, Unit: row.Unit}
	for _, took := range times {
		m.Seconds = append(m.Seconds, took.Seconds())
	}
	if len(times) > 0 {
		s.log.Measure(m)
	}
}

// repeat gives a row the times of an attempt. The clock tells the CPU time that has been used so far.
func (s *session) repeat(ctx context.Context, row bench.Row, attempt bench.Attempt, clock func() time.Duration) bench.Row {
	defer attempt.Free()
	var used bench.Times
	run := attempt.Run
	attempt.Runs, attempt.Run = s.Runs, func(ctx context.Context) error {
		before := clock()
		err := run(ctx)
		used = append(used, clock()-before)
		return err
	}
	row.Wall, row.Err = attempt.Repeat(ctx, s.Time)
	row.CPU = counted(used, row)
	return row
}

// counted returns those of the values, one from each run, that are not from the warm-up.
func counted(values bench.Times, row bench.Row) bench.Times {
	return values[len(values)-len(row.Wall):]
}

func ownCPU() time.Duration { return proc.CPUTime(os.Getpid()) }
