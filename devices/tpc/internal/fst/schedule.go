package fst

import (
	"math/rand/v2"
	"time"
)

// The first run calibrates. The second is the first to be timed, and its CTFs go to the asynchronous chain.
const (
	calibrationRun = 1
	keptRun        = 2
)

const (
	leastKeptRun, longestRun = 8 * time.Second, 40 * time.Second
	// damagedEvery is the distance between damaged timeframes. A run's second is the first.
	damagedEvery = 5
)

// plan is what is to happen in a run.
type plan struct {
	number uint32
	// input has the counters of the timeframes on offer. The run is stopped after length, or ends with them.
	input  []uint32
	length time.Duration
	// fault strikes after faultAt.
	fault   string
	faultAt time.Duration
	// random is the run's own, so that its draws do not move those of later runs.
	random *rand.Rand
}

// nextPlan returns that of the run after the given time under load, or nil if all is done.
// Each fault strikes once before any is repeated, even if that takes longer than the duration.
func (s *settings) nextPlan(number uint32, elapsed time.Duration) *plan {
	p := &plan{number: number, random: rand.New(rand.NewPCG(s.Seed, uint64(number)))}
	left, longest, turn := s.Duration-elapsed, min(s.Duration/20, longestRun), int(number)-keptRun-1
	switch {
	case number == calibrationRun:
		p.input, p.length = []uint32{1}, patience
		return p
	case number == keptRun:
		p.length = min(s.Duration, max(longest, leastKeptRun))
	case left <= 0 && turn >= len(s.Faults):
		return nil
	default:
		p.length = min(time.Duration(p.random.Float64()*float64(longest)), max(left, 0))
		p.faultAt = time.Duration(p.random.Float64() * float64(p.length))
		// One more choice than there are faults stands for a run without any.
		drawn := p.random.IntN(len(s.Faults) + 1)
		if turn < len(s.Faults) {
			p.fault = s.Faults[turn]
		} else if drawn < len(s.Faults) {
			p.fault = s.Faults[drawn]
			// On one node a crash ends all processes. The last ones must live long enough to show growth.
			if p.fault == crash && s.Nodes == 0 && elapsed > s.Duration/3 {
				p.fault = ""
			}
		}
	}
	for i := range s.mostInRun() {
		p.input = append(p.input, uint32(1+i%s.timeframes()))
	}
	if p.fault == damage {
		for i := 1; i < len(p.input); i += damagedEvery {
			p.input[i] = damagedCounter
		}
	}
	return p
}

// timed reports whether the run counts for the throughput.
func (p *plan) timed() bool { return p.number >= keptRun && p.fault == "" }
