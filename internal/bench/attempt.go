// Package bench times work, and counts a time only if the result is right.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// Size is how large an input is.
type Size string

// The sizes. A full one is a Pb-Pb timeframe of 32 orbits, with about 100 M clusters.
const (
	Quick Size = "quick"
	Small Size = "small"
	Large Size = "large"
	Full  Size = "full"
)

// Attempt is work that is set up and can be repeated.
type Attempt struct {
	// Run does the work once.
	Run func(ctx context.Context) error
	// Check compares the last run's result with the right one, and names the first difference.
	// It then spoils the result, so that a run that does nothing cannot pass.
	Check func() error
	// Close frees the set-up. It may be nil.
	Close func()
	// Runs is the least number of runs that count. By default it is 3.
	Runs int
	// Cold says that no run prepares the next, so that none is needed to warm up.
	Cold bool
}

// Free calls Close, if there is one.
func (a Attempt) Free() {
	if a.Close != nil {
		a.Close()
	}
}

// Once runs the work, and returns its time if the result is right.
func (a Attempt) Once(ctx context.Context) (time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := a.Run(ctx); err != nil {
		return 0, err
	}
	took := time.Since(began)
	if err := a.Check(); err != nil {
		return 0, fmt.Errorf("wrong result: %w", err)
	}
	return took, nil
}

// The bounds on the runs that count.
const (
	leastRuns = 3
	mostRuns  = 1000
)

// Repeat runs the work once to warm up, and then at least Runs times and for about that long, checks
// included. One wrong result voids all times.
func (a Attempt) Repeat(ctx context.Context, duration time.Duration) (times Times, err error) {
	if !a.Cold {
		if _, err := a.Once(ctx); err != nil {
			return nil, err
		}
	}
	for began := time.Now(); len(times) < cmp.Or(a.Runs, leastRuns) || len(times) < mostRuns && time.Since(began) < duration; {
		took, err := a.Once(ctx)
		if err != nil {
			return nil, err
		}
		times = append(times, took)
	}
	return times, nil
}

// Times are those of repeated runs.
type Times []time.Duration

// Median returns the middle time, or 0 for none.
func (t Times) Median() time.Duration { return t.quantile(0.5) }

// Spread returns half the distance between the quartiles, as a part of the median.
func (t Times) Spread() float64 {
	return float64(t.quantile(0.75)-t.quantile(0.25)) / 2 / float64(t.Median())
}

func (t Times) quantile(share float64) time.Duration {
	if len(t) == 0 {
		return 0
	}
	sorted, at := slices.Sorted(slices.Values(t)), share*float64(len(t)-1)
	below, above := sorted[int(at)], sorted[min(int(at)+1, len(t)-1)]
	return below + time.Duration(float64(above-below)*(at-float64(int(at))))
}
