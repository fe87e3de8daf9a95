package bench_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/bench"
)

func TestEveryRunIsChecked(t *testing.T) {
	for wrongAt := range 6 {
		runs, checks := 0, 0
		attempt := bench.Attempt{
			Run: func(context.Context) error { runs++; return nil },
			Check: func() error {
				if checks++; checks == wrongAt {
					return errors.New("cluster 3 differs")
				}
				return nil
			},
		}
		times, err := attempt.Repeat(t.Context(), 0)
		if wrong := 1 <= wrongAt && wrongAt <= 4; runs != checks || (err != nil) != wrong || wrong && times != nil || !wrong && len(times) != 3 {
			t.Errorf("wrong at %d: %d runs, %d checks, %d times, %v", wrongAt, runs, checks, len(times), err)
		}
	}
}

func TestColdRunsAllCount(t *testing.T) {
	runs := 0
	attempt := bench.Attempt{Cold: true, Runs: 5, Run: func(context.Context) error { runs++; return nil }, Check: func() error { return nil }}
	if times, err := attempt.Repeat(t.Context(), 0); runs != 5 || len(times) != 5 || err != nil {
		t.Errorf("%d runs, %d times, %v", runs, len(times), err)
	}
}

func ExampleRow_Write() {
	const ms = time.Millisecond
	bench.WriteHeading(os.Stdout)
	bench.Row{Name: "sum", On: "2 threads", Items: 2e6, Unit: "value", Wall: bench.Times{13 * ms, 7 * ms, 9 * ms, 11 * ms}, CPU: bench.Times{30 * ms}}.Write(os.Stdout)
	bench.Row{Name: "sum", On: "GPU", Err: errors.New("value 7 differs")}.Write(os.Stdout)
	// Output:
	// benchmark              wall     ±       CPU     ±  per       per second  runs  result  on
	// sum                 5.00 ns  15 %   15.0 ns        value          200 M     4  exact   2 threads
	// sum                       -               -        -                  -     -  FAILED  GPU
	//   value 7 differs
}
