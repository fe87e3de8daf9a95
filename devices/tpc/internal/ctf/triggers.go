package ctf

import (
	"fmt"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

const (
	firstTriggerBlock = blockCount2023
	maxTriggers       = 1<<16 - 1
	maxBunchCrossing  = 1<<12 - 1
	maxTriggerType    = 1<<3 - 1
	noTriggerOrbit    = 1<<32 - 1
)

// triggerSteps are triggers as they are stored: the step in orbits, and the step in bunch crossings
// within an orbit, or the bunch crossing itself for an orbit's first trigger.
type triggerSteps struct {
	orbit         []uint32
	bunchCrossing []uint16
}

func stepsOf(t *tpcdata.Triggers) (steps *triggerSteps, firstOrbit uint32, err error) {
	n := len(t.Orbit)
	if n > maxTriggers {
		return nil, 0, fmt.Errorf("%w: %d triggers, of at most %d", ErrOutOfRange, n, maxTriggers)
	}
	steps, firstOrbit = &triggerSteps{make([]uint32, n), make([]uint16, n)}, noTriggerOrbit
	for i, crossing := range t.BunchCrossing {
		if crossing > maxBunchCrossing || t.Type[i] > maxTriggerType {
			return nil, 0, fmt.Errorf("%w: a trigger of type %d at bunch crossing %d", ErrOutOfRange, t.Type[i], crossing)
		}
		steps.bunchCrossing[i] = crossing
		if i == 0 {
			firstOrbit = t.Orbit[0]
		} else if steps.orbit[i] = t.Orbit[i] - t.Orbit[i-1]; steps.orbit[i] == 0 {
			steps.bunchCrossing[i] -= t.BunchCrossing[i-1]
		}
	}
	return steps, firstOrbit, nil
}

// sumSteps turns steps that were decoded into the table into triggers.
func sumSteps(t *tpcdata.Triggers, firstOrbit uint32) {
	orbit, crossing := firstOrbit, uint16(0)
	for i, step := range t.Orbit {
		if step != 0 {
			crossing = 0
		}
		orbit, crossing = orbit+step, (crossing+t.BunchCrossing[i])&maxBunchCrossing
		t.Orbit[i], t.BunchCrossing[i], t.Type[i] = orbit, crossing, t.Type[i]&maxTriggerType
	}
}
