package assign

import (
	"fmt"
	"testing"
	"time"
)

// simulate runs the experiment's farm for a time that is only counted: 200 senders with pieces of
// 13 MB, and 350 nodes with room for 4 timeframes, of which every other is twice as fast.
// It returns the timeframes that the slow and the fast nodes have stored, and those skipped.
func simulate(tb testing.TB, rate int, length time.Duration) (stored [2]int, skipped int) {
	const senders, nodes, window, piece, senderRoom, slowest = 200, 350, 4, 13 << 20, 3000, 1300 * time.Millisecond
	type node struct {
		peer      Peer
		taken     uint64
		queue     []Key
		busyUntil time.Time
		fast      int
	}
	config, now := Config{Late: 10 * time.Second, Patience: time.Minute}, time.Unix(1, 0)
	for i := range senders {
		config.Senders = append(config.Senders, fmt.Sprint("readout-", i))
	}
	a, byPeer, held := New(config), map[Peer]*node{}, map[Peer]int{}
	hear := func(from Peer, report Report) {
		if err := a.Hear(from, &report, now); err != nil {
			tb.Fatal(err)
		}
	}
	ask := func(n *node) {
		if len(n.queue) < window {
			hear(n.peer, Report{Ask: &Ask{Taken: n.taken, Room: int64(window-len(n.queue)) * senders * piece}})
		}
	}
	for _, name := range config.Senders {
		hear(Peer(name), Report{Hello: &Hello{Name: name, Live: true, Capacity: senderRoom * piece}})
	}
	farm := make([]node, nodes)
	for i := range farm {
		n := &farm[i]
		n.peer, n.fast = Peer(fmt.Sprint("node-", i)), i%2
		byPeer[n.peer] = n
		hear(n.peer, Report{Hello: &Hello{Name: string(n.peer), IsNode: true}})
		ask(n)
	}
	key, last := Key(1), Key(length.Seconds()*float64(rate))
	for done := false; !done; done, _ = a.Done() {
		now = now.Add(time.Second / time.Duration(rate))
		for i := 0; i < senders && key <= last+1; i++ {
			sender := Peer(config.Senders[i])
			report := Report{End: true}
			if key <= last {
				if report = (Report{Offer: &Offer{Key: key, Bytes: piece, Skipped: held[sender] == senderRoom}}); !report.Offer.Skipped {
					held[sender]++
				}
			}
			hear(sender, report)
		}
		key++
		for i := range farm {
			if n := &farm[i]; len(n.queue) > 0 && !now.Before(n.busyUntil) {
				hear(n.peer, Report{Verdict: &Verdict{Key: pop(&n.queue)}})
				n.busyUntil = now.Add(slowest >> n.fast)
				ask(n)
			}
		}
		output := a.Advance(now)
		for _, order := range output.Orders {
			if n := byPeer[order.To]; order.Take != nil {
				if n.taken, n.queue = n.taken+1, append(n.queue, order.Take.Key); len(n.queue) == 1 {
					n.busyUntil = now.Add(slowest >> n.fast)
				} else if len(n.queue) > window {
					tb.Fatalf("%s got a timeframe that it has no room for", n.peer)
				}
				ask(n)
			} else if order.Release != nil {
				held[order.To]--
			}
		}
		for _, account := range output.Accounts {
			switch {
			case account.SkippedBy != "":
				skipped++
			case account.Failed || len(account.Causes) > 0:
				tb.Fatalf("%+v", account)
			default:
				stored[byPeer[Peer(account.Place.Node)].fast]++
			}
		}
	}
	if stored[0]+stored[1]+skipped != int(last) {
		tb.Fatalf("%v are stored and %d skipped, of %d", stored, skipped, last)
	}
	return stored, skipped
}

func TestTheWholeExperiment(t *testing.T) {
	stored, skipped := simulate(t, 350, 10*time.Second)
	if t.Logf("at 350 a second, slow and fast nodes store %v", stored); skipped > 0 || stored[1] < stored[0]*3/2 {
		t.Errorf("%d are skipped", skipped)
	}
	// The farm manages 404 a second.
	stored, skipped = simulate(t, 600, 20*time.Second)
	if ratio := float64(stored[1]) / float64(stored[0]); skipped == 0 || ratio < 1.8 || ratio > 2.1 {
		t.Errorf("beyond their capacity, slow and fast nodes store %v, and %d are skipped", stored, skipped)
	}
}

// BenchmarkSecondOfBeam includes the simulation's own work.
func BenchmarkSecondOfBeam(b *testing.B) { simulate(b, 350, time.Duration(b.N)*time.Second) }
