package assign

import (
	"slices"
	"testing"
	"time"
)

// script plays reports to an assigner with the one sender flp, while time stands still.
type script struct {
	*Assigner
	t *testing.T
}

func newScript(t *testing.T, nodes ...Peer) script {
	t.Helper()
	s := script{New(Config{Senders: []string{"flp"}, Late: time.Second, Patience: time.Minute}), t}
	s.say("flp", Report{Hello: &Hello{Name: "flp", Capacity: 1000}})
	for _, node := range nodes {
		s.say(node, Report{Hello: &Hello{Name: string(node), IsNode: true}})
	}
	return s
}

// say returns the orders that follow from the reports.
func (s script) say(from Peer, reports ...Report) []Addressed {
	s.t.Helper()
	now := time.Unix(1, 0)
	for _, report := range reports {
		if err := s.Hear(from, &report, now); err != nil {
			s.t.Fatalf("%s is refused for %+v: %v", from, report, err)
		}
	}
	return s.Advance(now).Orders
}

func (s script) expectTakers(orders []Addressed, want ...Peer) {
	s.t.Helper()
	var takers []Peer
	for _, order := range orders {
		if order.Take != nil {
			takers = append(takers, order.To)
		}
	}
	if !slices.Equal(takers, want) {
		s.t.Fatalf("timeframes go to %q, want %q", takers, want)
	}
}

func offerOf(key Key) Report                 { return Report{Offer: &Offer{Key: key, Bytes: 10}} }
func askFor(taken uint64, room int64) Report { return Report{Ask: &Ask{Taken: taken, Room: room}} }
func failureOf(key Key) Report               { return Report{Verdict: &Verdict{Key: key, Failed: true}} }

func TestARepeatWaitsForAnotherNode(t *testing.T) {
	s := newScript(t, "busy", "broken")
	s.say("flp", offerOf(1), offerOf(2))
	s.expectTakers(s.say("busy", askFor(0, 50)), "busy")
	s.expectTakers(s.say("broken", askFor(0, 100)), "broken")
	s.expectTakers(s.say("broken", failureOf(2), askFor(1, 100)))
	s.expectTakers(s.say("busy", askFor(1, 50)), "busy")
}

func TestARepeatStaysIfNoOtherNodeCanTakeIt(t *testing.T) {
	s := newScript(t, "small", "diskless", "only")
	s.say("flp", offerOf(1))
	s.say("small", askFor(0, 5))
	s.expectTakers(s.say("only", askFor(0, 100)), "only")
	s.expectTakers(s.say("only", failureOf(1), askFor(1, 100)), "only")
}

func TestAnOfferThatCrossesCloseCostsNoOtherPiece(t *testing.T) {
	s := newScript(t, "epn")
	s.say("flp", offerOf(1))
	s.Stop()
	s.say("flp", Report{End: true}, Report{Full: true}, offerOf(2))
	s.expectTakers(s.say("epn", askFor(0, 100)), "epn")
	orders := s.say("epn", Report{Verdict: &Verdict{Key: 1}})
	if !slices.ContainsFunc(orders, func(order Addressed) bool { return order.To == "flp" && order.Bye }) {
		t.Errorf("the sender is not dismissed: %+v", orders)
	}
}

func TestOneSendersWrongCounterDoesNotShutOutTheOthers(t *testing.T) {
	names := []string{"a", "b", "wrong"}
	a, now := New(Config{Senders: names, Late: 3 * time.Second, Patience: time.Minute}), time.Unix(1, 0)
	hear := func(from string, report Report) {
		if err := a.Hear(Peer(from), &report, now); err != nil {
			t.Fatal(err)
		}
		if orders := a.Advance(now).Orders; len(orders) > 0 {
			t.Fatalf("after %s, %s is told %+v", now.Sub(time.Unix(1, 0)), orders[0].To, orders[0].Release)
		}
	}
	for _, name := range names {
		hear(name, Report{Hello: &Hello{Name: name, Live: true}})
	}
	hear("wrong", offerOf(1<<32))
	for key := range Key(10) {
		hear("a", offerOf(key))
		hear("b", offerOf(key))
		now = now.Add(time.Second)
	}
	if len(a.ready) != 10 {
		t.Errorf("%d timeframes are ready, want 10", len(a.ready))
	}
}
