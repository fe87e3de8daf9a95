package fst

import (
	"fmt"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/scheduler"
)

// preset is a kind of collisions.
type preset struct {
	title  string
	config func() sim.Config
	// signal is the number of pions that are embedded in each collision.
	signal             int
	orbits, fullOrbits int
	// orbitBytes is the most raw data that an orbit is expected to have.
	orbitBytes int64
}

var presets = map[string]preset{
	"pbpb": {"Pb-Pb", sim.PbPb, 20, 1, 32, 72 << 20},
	"pp":   {"pp", sim.PP, 1, 32, 128, 1 << 20},
}

// gainSpread is the miscalibration that the online chain has to find.
const gainSpread = 0.2

func (s *settings) simulation() sim.Config {
	config := presets[s.Preset].config()
	config.Orbits, config.Seed, config.Signal = *s.Orbits, s.Seed, presets[s.Preset].signal
	config.GainSeed, config.GainSpread = s.Seed, gainSpread
	return config
}

// rawBytes bounds the size of a timeframe. The other sizes are multiples of it.
func (s *settings) rawBytes() int64 {
	const headers = 4 << 20
	return headers + int64(*s.Orbits)*presets[s.Preset].orbitBytes
}

// timeframes is how many different ones are simulated.
func (s *settings) timeframes() int {
	if s.rawBytes() > 1<<30 {
		return 1
	}
	return 2
}

// inFlight keeps a processing node busy, and its stop short.
func (s *settings) inFlight() int {
	if s.Nodes > 1 || s.rawBytes() > 1<<30 {
		return 2
	}
	return 4
}

func (s *settings) allInFlight() int { return s.inFlight() * max(s.Nodes, 1) }

// mostInRun bounds the timeframes of a run, and so the disk that its CTFs take until they are checked.
func (s *settings) mostInRun() int {
	return max(int(4<<30/s.rawBytes()), 3*s.allInFlight()+4)
}

// readoutMemory lets a readout node hold its half of a timeframe for each that is in flight, and of two more.
func (s *settings) readoutMemory() int64 { return int64(s.allInFlight()+2) * s.rawBytes() }

// qcFitsItsShare reports whether tpc-qc would get any timeframe as an expendable device, beside its merger
// and writer. The clusters take under two thirds of the raw data's size.
func (s *settings) qcFitsItsShare() bool {
	sampler, _ := scheduler.Shares(int64(s.Memory), 1, 2)
	return sampler > s.rawBytes()*2/3
}

func (s *settings) diskBytes() int64 {
	const simulatedAndDecoded, ctfShare = 5, 4
	return s.rawBytes() * int64(simulatedAndDecoded*s.timeframes()+2*s.mostInRun()/ctfShare)
}

// fitMemory sizes the pools by the timeframes and not by the machine, so that several tests fit beside each other.
func (s *settings) fitMemory() error {
	const (
		// In units of raw data: a pool in which one timeframe finishes, what each further one adds, and a node's heaps.
		leastPool, furtherTimeframe, heaps = 4, 3, 3
		// Conditions, histograms and idle processes.
		poolBase, heapBase = 64 << 20, 128 << 20
	)
	raw, nodes := s.rawBytes(), int64(max(s.Nodes, 1))
	others := (nodes+1)*(heapBase+heaps*raw) + min(int64(s.Nodes), 1)*readoutNodes*s.readoutMemory()
	room := (pool.Available() - others) / nodes
	if s.Memory == 0 {
		least := poolBase + leastPool*raw
		s.Memory = bytesize.Size(max(least, min(least+furtherTimeframe*int64(s.inFlight()-1)*raw, room)))
	}
	if s.Memory < pool.MinMemory {
		return fmt.Errorf("--memory is %s; the least is %s", pool.Text(int64(s.Memory)), pool.Text(pool.MinMemory))
	} else if int64(s.Memory) > room {
		return fmt.Errorf("this test needs about %s of memory, and the machine or control group has %s: give fewer --orbits or --nodes, or less --memory",
			pool.Text(others+nodes*int64(s.Memory)), pool.Text(pool.Available()))
	}
	return nil
}
