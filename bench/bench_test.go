package bench_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/bench"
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

func ExampleWriteTable() {
	const ms = time.Millisecond
	_ = bench.WriteTable(os.Stdout, []bench.Row{
		{Stage: "sum", Size: bench.Small, Items: 2e6, Unit: "values", On: "CPU", Timed: "all", Times: bench.Times{11 * ms, 9 * ms, 10 * ms}},
		{Stage: "sum", Size: bench.Small, Items: 2e6, Unit: "values", On: "GPU", Timed: "all", Err: errors.New("value 7 differs")},
	})
	// Output:
	// stage  input                    on   timed  result  runs  median     spread  ns each  million/s
	// sum    small, 2,000,000 values  CPU  all    exact   3     10.000 ms  10 %    5.00     200.0
	// sum    small, 2,000,000 values  GPU  all    FAILED  -     -          -       -        -
	//
	// sum, small, on GPU: value 7 differs
}
