// Package assign decides which node gets which timeframe. It is a pure state machine: its methods
// are events, and Advance returns what has to be done about them.
package assign

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Config says whom to expect, and how long.
type Config struct {
	// Senders names those whose pieces make up each timeframe. Without any, each piece is
	// a timeframe of its own, and anyone may send.
	Senders []string
	// Expected is then how many must have joined before the stream can end. With 0, only Stop ends it.
	Expected int
	// Late is how long a timeframe of live data waits for a piece. Patience bounds all other waits.
	Late, Patience time.Duration
}

// Peer tells connections apart. A restarted sender or node has a new one.
type Peer string

// Assigner knows which pieces exist and where each timeframe is. It sees no data.
//
// A timeframe is gathering until each sender has offered its piece, has passed its key, or is
// late, ended or dead. It is then ready, until a node asks for one and has room; and assigned,
// until that node's verdict or death. Only then are its pieces released, so one copy always exists.
//
// Keys rise in each sender's stream. So the lowest gathering timeframe never waits for a sender that
// is full of later ones, and one number per sender says what can still come from it.
//
// Messages of each peer must arrive once and in order.
type Assigner struct {
	config Config
	// senders has the named ones in their order, or else all that have joined.
	senders []*sender
	nodes   []*node
	// namesakes counts the nodes that have joined under each name.
	namesakes map[string]int
	// The peers that have neither died nor been told Bye.
	senderOf map[Peer]*sender
	nodeOf   map[Peer]*node

	// gathering is sorted by key. All keys below closed have left it.
	gathering []*timeframe
	closed    Key
	ready     []*timeframe
	assigned  int
	// pressed says that a sender holds much that nodes could store sooner.
	pressed bool

	// These run while only senders that never joined are left, while no node takes anything,
	// and while the next timeframe is too large for nodes that are all idle.
	lastAwaited, stuck, cramped stopwatch

	stopping, done bool
	failure        error
	output         Output
}

// Output is what has to be done.
type Output struct {
	Orders []Addressed
	// Accounts has one entry for each timeframe that was offered, once its fate is known.
	Accounts []Account
	// Troubles are losses that belong to no timeframe. Notes tell of no loss.
	Troubles, Notes []string
}

// Addressed is an order with its recipient.
type Addressed struct {
	To Peer
	Order
}

// Account is the last word on a timeframe.
type Account struct {
	Key      Key
	Identity port.Identity
	// Place is where it was last. RepeatOf is where it was before, and may be stored too.
	Place, RepeatOf Place
	// SkippedBy is the sender that was full, if it was not admitted.
	SkippedBy string
	// Cut says that the run was stopped before it, though some senders had got that far.
	Cut    bool
	Failed bool
	Causes []string
}

// stopwatch measures how long something has been so.
type stopwatch struct{ since time.Time }

func (w *stopwatch) read(running bool, now time.Time) time.Duration {
	if !running {
		w.since = time.Time{}
		return 0
	}
	if w.since.IsZero() {
		w.since = now
	}
	return now.Sub(w.since)
}

// New returns the assigner of one run.
func New(config Config) *Assigner {
	a := &Assigner{config: config, namesakes: map[string]int{}, senderOf: map[Peer]*sender{}, nodeOf: map[Peer]*node{}}
	for i, name := range config.Senders {
		a.senders = append(a.senders, &sender{Hello: Hello{Name: name}, index: i})
	}
	return a
}

func (a *Assigner) builds() bool { return len(a.config.Senders) > 0 }

func (a *Assigner) order(to Peer, order Order) {
	a.output.Orders = append(a.output.Orders, Addressed{to, order})
}

// Hear takes a peer's report. After an error the caller tells the peer, and calls Gone.
func (a *Assigner) Hear(from Peer, report *Report, now time.Time) error {
	s, n := a.senderOf[from], a.nodeOf[from]
	switch {
	case s != nil:
		return a.hearSender(s, report, now)
	case n != nil:
		return a.hearNode(n, report)
	case report.Hello == nil: // it crossed Bye
		return nil
	case report.Hello.IsNode:
		a.addNode(from, report.Hello.Name)
		return nil
	}
	return a.addSender(from, report.Hello)
}

// Gone says that nothing more will be heard of a peer, and why: "was silent for 10s".
func (a *Assigner) Gone(peer Peer, why string) {
	if s := a.senderOf[peer]; s != nil {
		delete(a.senderOf, peer)
		s.state = dead
		a.output.Troubles = append(a.output.Troubles, fmt.Sprintf("the sender %s %s", s.Name, why))
	} else if n := a.nodeOf[peer]; n != nil {
		a.loseNode(n, why)
	}
}

// Stop asks the senders to end. What they have offered is still assigned.
func (a *Assigner) Stop() {
	for _, s := range a.senders {
		if s.state == active && !a.stopping {
			a.order(s.peer, Order{Close: true})
		}
	}
	a.stopping = true
}

// Advance does all that the events so far and the time allow. The result is the caller's.
func (a *Assigner) Advance(now time.Time) Output {
	a.closeGathered(now)
	a.dispatch(now)
	sending := a.sending(now)
	a.hurry(sending)
	goesOn := slices.ContainsFunc(a.senders, func(s *sender) bool { return s.state == active && !s.stopping })
	if a.stuck.read(len(a.ready) > 0 && a.assigned == 0 && (len(a.nodes) == 0 || !goesOn), now) > a.config.Patience {
		a.Abandon(fmt.Errorf("no node has taken a timeframe for %s", a.config.Patience))
	}
	a.done = !sending && len(a.gathering)+len(a.ready)+a.assigned == 0
	a.dismiss()
	output := a.output
	a.output = Output{}
	return output
}

// Done reports whether the stream has ended and every timeframe has its account, and why if it was abandoned.
func (a *Assigner) Done() (bool, error) { return a.done, a.failure }

// Abandon stops, and fails every timeframe that no node has.
func (a *Assigner) Abandon(cause error) {
	a.Stop()
	if a.failure == nil {
		a.failure = cause
	}
}

// sending reports whether more may be offered.
func (a *Assigner) sending(now time.Time) bool {
	if a.done {
		return false
	}
	joined := 0
	for _, s := range a.senders {
		if s.state == active {
			a.lastAwaited.read(false, now)
			return true
		} else if s.state != awaited && !s.again {
			joined++
		}
	}
	expected := max(a.config.Expected, len(a.config.Senders))
	switch {
	case a.stopping || expected > 0 && joined >= expected:
		return false
	case a.lastAwaited.read(expected > 0 && joined > 0, now) <= a.config.Patience:
		return true
	}
	a.stopping = true
	a.output.Troubles = append(a.output.Troubles, fmt.Sprintf("only %d of %d senders have joined", joined, expected))
	return false
}

// dismiss takes leave of the peers that neither owe nor are owed anything.
func (a *Assigner) dismiss() {
	for _, s := range a.senders {
		if s.state == ended && s.held == 0 && a.senderOf[s.peer] != nil {
			delete(a.senderOf, s.peer)
			a.order(s.peer, Order{Bye: true})
		}
	}
	a.nodes = slices.DeleteFunc(a.nodes, func(n *node) bool {
		if a.done {
			a.closeNode(n)
		}
		if !n.closed || len(n.has) > 0 {
			return false
		}
		delete(a.nodeOf, n.peer)
		a.order(n.peer, Order{Bye: true})
		return true
	})
}

// Waiting says what the stream is waiting for.
func (a *Assigner) Waiting() string {
	switch {
	case len(a.ready) > 0:
		return fmt.Sprintf("timeframes wait for room on one of %d nodes", len(a.nodes))
	case len(a.gathering) > 0:
		return "waiting for pieces from " + a.names(func(s *sender) bool { return s.mayOffer(a.gathering[0].key) })
	case a.assigned > 0:
		return "waiting for nodes to store their timeframes"
	}
	return fmt.Sprintf("waiting for data from %d senders", len(a.senderOf))
}

var errOutOfTurn = errors.New("it sent a message out of turn")
