package timeslot_test

import (
	"context"
	"fmt"

	"github.com/driftline-dpl/driftline/devices/calibration/timeslot"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
)

// slotCounter says how many timeframes each slot had.
type slotCounter struct {
	timeslot.Options
	slots timeslot.Slots[int]
	read  uint32
}

func (c *slotCounter) Declare() error {
	c.slots = timeslot.Slots[int]{
		Options: c.Options,
		Merge:   func(later, earlier *int) { *later += *earlier },
		Enough:  func(n *int) bool { return *n > 0 },
	}
	return nil
}

func (c *slotCounter) Process(_ context.Context, tf *dpl.Timeframe) error {
	c.read++
	tf.Counter = c.read // without inputs, it is the source
	for _, slot := range c.slots.Add(tf, func(n *int) { *n++ }) {
		fmt.Println("timeframe", tf.Counter, "closes a slot of", slot.Data)
	}
	return nil
}

func Example() {
	ctx := context.Background()
	device, err := dpltest.Start(ctx, dpl.Define[slotCounter]("slot-counter", ""), dpltest.Config{Options: []string{"slot-length=3", "max-delay=1"}})
	for i := 0; i < 8 && err == nil; i++ {
		_, err = device.Process(ctx)
	}
	fmt.Println(err)
	// Output:
	// timeframe 5 closes a slot of 3
	// timeframe 8 closes a slot of 3
	// <nil>
}
