package scheduler

import (
	"flag"
	"fmt"
	"testing"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/wire"
)

var seeds = flag.Uint64("seeds", 200, "random cases for each property")

// withTwiceTheNeed plays three runs, with the pool resized between them.
func withTwiceTheNeed(seed uint64, reserve int64) error {
	m := newModel(seed, seed%3 == 0)
	need := m.largestNeed()
	m.configure(Config{Memory: 4 * need, Reserve: reserve, MaxInFlight: m.random.IntN(40)})
	for _, memory := range []int64{2 * need, 4 * need, 2*need + m.random.Int64N(need)} {
		m.Resize(memory)
		if err := m.run(); err != nil {
			return err
		}
		if m.outOfMemory != nil {
			return fmt.Errorf("%+v in a pool of %d", *m.outOfMemory, memory)
		}
	}
	return nil
}

func TestTwiceTheLargestNeedAlwaysFinishes(t *testing.T) {
	for seed := range *seeds {
		if err := withTwiceTheNeed(seed, 0); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestThePropertyFailsWithoutTheReserve(t *testing.T) {
	failures := 0
	for seed := range *seeds {
		if withTwiceTheNeed(seed, 1) != nil {
			failures++
		}
	}
	if t.Logf("%d of %d cases fail", failures, *seeds); failures == 0 {
		t.Fatal("the model cannot tell whether there is a reserve")
	}
}

func TestASmallPoolFinishesOrNamesWhatItLacks(t *testing.T) {
	lacked := 0
	for seed := range *seeds {
		m := newModel(seed, seed%3 == 0)
		need := m.largestNeed()
		m.configure(Config{Memory: 8*pageSize + m.random.Int64N(2*need), MaxInFlight: m.random.IntN(40)})
		if err := m.run(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if lack := m.outOfMemory; lack != nil {
			lacked++
			// A buffer that has to move is there twice.
			if lack.Least > 2*need || lack.Safe <= m.config.Memory {
				t.Fatalf("seed %d: %+v, for a need of at most %d in a pool of %d", seed, *lack, need, m.config.Memory)
			}
			clear(m.unsynced)
			m.Abandon()
			if err := m.obey(); err != nil || len(m.verdicts) != int(m.admitted) {
				t.Fatalf("seed %d: %d verdicts for %d timeframes: %v", seed, len(m.verdicts), m.admitted, err)
			}
		}
	}
	if lacked == 0 {
		t.Fatal("no case ran out of memory")
	}
}

// Memory goes from plentiful to scarce with the size of the timeframes, while calls wait at the workers.
func TestCallsAreSentAheadOnlyWhileAllAreBrief(t *testing.T) {
	sent := map[float64]int{}
	for seed := range *seeds {
		m := newModel(seed, seed%3 == 0)
		m.configure(Config{Memory: (2 + m.random.Int64N(20)) * m.largestNeed()})
		if err := m.run(); err != nil || m.outOfMemory != nil {
			t.Fatalf("seed %d: %v, %+v", seed, err, m.outOfMemory)
		}
		sent[m.slowShare] += m.sentAhead
	}
	if sent[0] == 0 || sent[1] > 0 {
		t.Fatalf("calls sent ahead, by the share of slow ones: %v", sent)
	}
}

// With one device held up, the defaults must bring work to each of its replicas.
func TestAmpleMemoryKeepsAllReplicasAtWork(t *testing.T) {
	for seed := range *seeds {
		m := newModel(seed, true)
		m.configure(Config{Memory: 100 * m.largestNeed()})
		held := m.devices[1+m.random.IntN(len(m.devices)-1)]
		err := m.start()
		for moved := true; moved && err == nil; {
			moved = false
			for _, w := range m.workers {
				if c := m.calls[w.id]; err == nil && c != nil && !c.waiting && (w.device != held || c.Number == 1) {
					if err, moved = m.step(w.id), true; err == nil {
						err = m.obey()
					}
				}
			}
		}
		for _, w := range held.replicas {
			if err != nil || m.calls[w.id] == nil {
				t.Fatalf("seed %d: replica %d of %s is idle: %v", seed, w.replica, held.Name, err)
			}
		}
		if got := m.Bottleneck(); got != held.Name {
			t.Fatalf("seed %d: the bottleneck is %s, not %s", seed, held.Name, got)
		}
	}
}

func TestDevicesThatTakeOnlySummariesLeaveTheShareToSamplers(t *testing.T) {
	devices := []topology.Device{{Settings: topology.Settings{Replicas: 1}}, {}, {}, {}}
	devices[0].Outputs = []port.Output{{Schema: twoColumns}}
	for i := 1; i < len(devices); i++ {
		d := &devices[i]
		d.Replicas, d.Expendable, d.Feeds = 1, true, [][]topology.Feed{{{Device: i - 1}}}
		d.Outputs = []port.Output{{Schema: twoColumns, Cadence: port.Summary}}
	}
	for memory, want := range map[int64][2]int64{12 << 20: {1 << 20, 1 << 20}, 12 << 30: {2560 << 20, 256 << 20}} {
		s := New(&topology.Plan{Devices: devices}, Config{Memory: memory})
		if got := [2]int64{s.shareOf(s.devices[1]), s.shareOf(s.devices[3])}; got != want {
			t.Errorf("the shares of %d are %v, not %v", memory, got, want)
		}
	}
}

func TestSamplingIsRepeatableAndInProportion(t *testing.T) {
	d := &device{Device: &topology.Device{Settings: topology.Settings{Sample: 0.1, SampleSeed: 7}}}
	other := &device{Device: &topology.Device{Settings: topology.Settings{Sample: 0.1, SampleSeed: 8}}}
	taken, both := 0, 0
	for counter := range uint32(20000) {
		identity := port.Identity{Run: 5, Counter: counter}
		if sampled(d, identity) != sampled(d, port.Identity{Run: 5, Counter: counter, Source: "elsewhere"}) {
			t.Fatal("the decision depends on more than run and counter")
		}
		if sampled(d, identity) {
			if taken++; sampled(other, identity) {
				both++
			}
		}
	}
	if taken < 1850 || taken > 2150 || both < 140 || both > 260 {
		t.Fatalf("a tenth of 20000 gave %d, of which another seed took %d", taken, both)
	}
}

func startedPair(tb testing.TB) (s *Scheduler, callID uint64) {
	tb.Helper()
	m := newModel(1, true)
	m.configure(Config{Memory: 1 << 20})
	if err := m.start(); err != nil {
		tb.Fatal(err)
	}
	return m.Scheduler, m.calls[0].ID
}

func TestUnsoundMessagesAreRefused(t *testing.T) {
	s, id := startedPair(t)
	stamp := []port.Scalar{{}}
	for name, err := range map[string]error{
		"a stale answer":            s.Done(0, &wire.Done{Call: id + 1}),
		"an answer without a call":  s.Done(1, &wire.Done{Call: id}),
		"an unknown output":         s.Done(0, &wire.Done{Call: id, Outputs: []wire.Output{{Port: 9}}}),
		"an output without memory":  s.Done(0, &wire.Done{Call: id, Outputs: []wire.Output{{Value: wire.Value{Lengths: []int{1}, Scalars: stamp}}}}),
		"a negative length":         s.Done(0, &wire.Done{Call: id, Outputs: []wire.Output{{Value: wire.Value{Lengths: []int{-1}, Scalars: stamp}}}}),
		"a stale request":           s.Ask(0, &wire.Ask{Call: id + 1, Wants: []wire.Want{{Size: 1}}}),
		"an unknown buffer":         s.Ask(0, &wire.Ask{Call: id, Wants: []wire.Want{{Buffer: 99, Size: 1}}}),
		"keeping what it never had": s.Ask(0, &wire.Ask{Call: id, Wants: []wire.Want{{Size: 1, Keep: true}}}),
		"an absurd size":            s.Ask(0, &wire.Ask{Call: id, Wants: []wire.Want{{Size: 1 << 62}}}),
	} {
		if err == nil {
			t.Errorf("%s was taken", name)
		}
	}
	if err := s.Done(0, &wire.Done{Call: id}); err != nil {
		t.Errorf("a sound answer after them: %v", err)
	}
}

// FuzzMessages feeds whatever decodes as a device's message to the scheduler.
func FuzzMessages(f *testing.F) {
	var stream wire.Stream
	ask, _ := stream.Encode(&wire.Up{Ask: &wire.Ask{Call: 1, Wants: []wire.Want{{Size: 10}, {Buffer: 1, Size: 20, Capacity: 1 << 30}}}})
	done, _ := stream.Encode(&wire.Up{Done: &wire.Done{Call: 1, Identity: &port.Identity{}, Outputs: []wire.Output{{Value: wire.Value{Lengths: []int{10}, Scalars: []port.Scalar{{}}}}}}})
	f.Add(ask, done)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s, _ := startedPair(t)
		var stream wire.Stream
		for _, data := range [][]byte{first, second} {
			var up wire.Up
			switch {
			case stream.Decode(data, &up) != nil:
			case up.Ask != nil:
				_ = s.Ask(0, up.Ask)
			case up.Done != nil:
				_ = s.Done(0, up.Done)
			}
			if s.critical < 0 || s.critical > s.config.Memory || s.pages.committed > s.config.Memory {
				t.Fatalf("%d bytes are held and %d committed", s.critical, s.pages.committed)
			}
		}
	})
}
