package timeslot_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/calibration/timeslot"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/port"
)

const epoch = 1546300800000

type nothing struct{ Zero uint8 }

// collector gathers counters, needs two for a result, and notes each result.
type collector struct {
	In dpl.Input[nothing] `data:"TST/IN,optional"`
	timeslot.Options

	slots timeslot.Slots[[]uint32]
}

func (c *collector) Declare() error {
	c.slots = timeslot.Slots[[]uint32]{
		Options: c.Options,
		Merge:   func(later, earlier *[]uint32) { *later = slices.Concat(*earlier, *later) },
		Enough:  func(counters *[]uint32) bool { return len(*counters) >= 2 },
	}
	return nil
}

func (c *collector) Process(_ context.Context, tf *dpl.Timeframe) error {
	return note(tf, c.slots.Add(tf, func(counters *[]uint32) { *counters = append(*counters, tf.Counter) }))
}

func (c *collector) Finish(_ context.Context, tf *dpl.Timeframe) error {
	return note(tf, c.slots.Finish(tf))
}

func note(tf *dpl.Timeframe, slots []*timeslot.Slot[[]uint32]) error {
	for _, slot := range slots {
		tf.Note(fmt.Sprintf("at %d: run %d %v %d-%d", tf.Counter, slot.Run, slot.Data, slot.From+port.ConditionToleranceMs-epoch, slot.Until-port.ConditionToleranceMs-epoch))
		tf.Count("used", slot.Timeframes)
	}
	return nil
}

// collect gives a collector timeframes made 10 times their counter after the epoch; counter 0 has no time.
// A negative number sets the run.
func collect(t rapid.TB, length, delay int, counters []int64) (results string, totals map[string]int64) {
	device, err := dpltest.Start(context.Background(), dpl.Define[collector]("collector", "Collects."),
		dpltest.Config{Options: []string{fmt.Sprint("slot-length=", length), fmt.Sprint("max-delay=", delay)}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = device.Close() }()
	var notes []string
	totals, device.Next.Run = map[string]int64{}, 1
	take := func(result *dpltest.Result, err error) {
		if err != nil {
			t.Fatal(err)
		}
		notes = append(notes, slices.DeleteFunc(result.Notes, func(note string) bool { return !strings.HasPrefix(note, "at ") })...)
		for name, n := range result.Counts {
			totals[name] += n
		}
	}
	for _, counter := range counters {
		if counter < 0 {
			device.Next.Run = uint32(-counter)
			continue
		}
		device.Next.Counter, device.Next.CreatedMs = uint32(counter), uint64(min(counter, 1)*epoch+10*counter)
		take(device.Process(context.Background(), dpltest.In("TST/IN", &nothing{})))
	}
	take(device.Finish(context.Background()))
	return strings.Join(notes, "; "), totals
}

func TestSlots(t *testing.T) {
	for name, c := range map[string]struct {
		length, delay int
		counters      []int64
		want          string
		late, unused  int64
	}{
		"in order":        {2, 0, []int64{1, 2, 3, 4}, "at 3: run 1 [1 2] 10-21; at 0: run 1 [3 4] 30-41", 0, 0},
		"out of order":    {2, 2, []int64{2, 4, 1, 5, 3, 1, 6}, "at 5: run 1 [2 1] 10-21; at 0: run 1 [4 3] 30-41; at 0: run 1 [5 6] 50-61", 1, 0},
		"thin and gaps":   {2, 0, []int64{1, 9, 11, 12, 20}, "at 11: run 1 [1 9] 10-91; at 20: run 1 [11 12] 110-121", 0, 1},
		"whole runs":      {0, 0, []int64{math.MaxUint32, 0, -2, 1, -3, 1, 2}, "at 1: run 1 [4294967295 0] 42949672950-42949672951; at 0: run 3 [1 2] 10-21", 0, 1},
		"one has no time": {2, 0, []int64{0, 3, 4}, "at 0: run 1 [0 3 4] 30-41", 0, 0},
		"no timeframe":    {2, 0, nil, "", 0, 0},
	} {
		got, totals := collect(t, c.length, c.delay, c.counters)
		if got != c.want || totals[timeslot.LateTotal] != c.late || totals[timeslot.UnusedTotal] != c.unused {
			t.Errorf("%s: got %q, %v", name, got, totals)
		}
	}
}

func TestEveryTimeframeIsAccountedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		counters := rapid.SliceOfN(rapid.Int64Range(-2, 40), 0, 60).Draw(t, "counters")
		delay := rapid.IntRange(0, 45).Draw(t, "delay")
		_, totals := collect(t, rapid.IntRange(0, 9).Draw(t, "length"), delay, counters)
		timeframes := int64(len(slices.DeleteFunc(counters, func(counter int64) bool { return counter < 0 })))
		if totals["used"]+totals[timeslot.LateTotal]+totals[timeslot.UnusedTotal] != timeframes || delay >= 40 && totals[timeslot.LateTotal] > 0 {
			t.Errorf("%d timeframes give %v", timeframes, totals)
		}
	})
}

func TestOpenSlotsAreBounded(t *testing.T) {
	var counters []int64
	for counter := range int64(timeslot.MaxOpen + 2) {
		counters = append(counters, counter+1)
	}
	got, totals := collect(t, 1, 1000, append(counters, 2, 3))
	if want := fmt.Sprintf("at %d: run 1 [1 2] 10-21; at 0: run 1 [3 3] ", timeslot.MaxOpen+2); !strings.HasPrefix(got, want) || totals[timeslot.LateTotal] != 1 {
		t.Errorf("got %.100q, %v; want it to start with %q", got, totals, want)
	}
}
