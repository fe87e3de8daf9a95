package assign

import (
	"fmt"
	"slices"
	"time"
)

type node struct {
	peer Peer
	name string
	// room is that of its ask, or negative if it does not ask.
	room int64
	// taken counts its assignments, and has holds those without a verdict.
	taken  uint64
	has    []*timeframe
	closed bool
}

func (a *Assigner) addNode(peer Peer, name string) {
	// A node that comes back numbers its timeframes anew.
	if a.namesakes[name]++; a.namesakes[name] > 1 {
		name = fmt.Sprintf("%s#%d", name, a.namesakes[name])
	}
	n := &node{peer: peer, name: name, room: -1}
	a.nodes, a.nodeOf[peer] = append(a.nodes, n), n
}

func (a *Assigner) hearNode(n *node, report *Report) error {
	switch {
	case report.End:
		a.closeNode(n)
	case report.Ask != nil:
		if report.Ask.Taken == n.taken && !n.closed {
			n.room = report.Ask.Room
		}
	case report.Verdict != nil:
		at := slices.IndexFunc(n.has, func(t *timeframe) bool { return t.key == report.Verdict.Key })
		if at < 0 {
			return errOutOfTurn
		}
		t := n.has[at]
		n.has = slices.Delete(n.has, at, at+1)
		a.judge(t, n, report.Verdict)
	default:
		return errOutOfTurn
	}
	return nil
}

func (a *Assigner) closeNode(n *node) {
	if !n.closed {
		n.closed, n.room = true, -1
		a.order(n.peer, Order{Close: true})
	}
}

func (a *Assigner) loseNode(n *node, why string) {
	delete(a.nodeOf, n.peer)
	a.nodes = slices.DeleteFunc(a.nodes, func(other *node) bool { return other == n })
	a.output.Notes = append(a.output.Notes, fmt.Sprintf("the node %s %s; it had %d timeframes", n.name, why, len(n.has)))
	for _, t := range slices.Backward(n.has) {
		a.judge(t, n, &Verdict{Failed: true, Causes: []string{"it " + why}})
	}
}

// judge ends an assignment. A timeframe that failed is repeated only once, since its data may be what kills nodes.
func (a *Assigner) judge(t *timeframe, n *node, verdict *Verdict) {
	a.assigned--
	t.markHurried()
	var causes []string
	for _, cause := range verdict.Causes {
		causes = append(causes, "on "+n.name+": "+cause)
	}
	if verdict.Failed && t.repeatOf.Node == "" && a.builds() {
		t.repeatOf, t.firstCauses = t.place, causes
		a.ready = slices.Insert(a.ready, 0, t)
		return
	}
	a.settle(t, Account{Place: t.place, Failed: verdict.Failed, Causes: causes}, verdict.Lacked)
}

// settle gives a timeframe its account and releases its pieces. Those that no node has stored are saved.
func (a *Assigner) settle(t *timeframe, account Account, lacked []string) {
	account.Key, account.Identity, account.RepeatOf = t.key, t.identity, t.repeatOf
	if account.Failed {
		account.Causes = append(account.Causes, t.firstCauses...)
	}
	for _, p := range t.pieces {
		lost := account.Failed || slices.Contains(lacked, p.from.Name)
		a.release(p, Release{Failed: lost, Save: lost, Causes: account.Causes})
	}
	a.output.Accounts = append(a.output.Accounts, account)
}

// dispatch assigns the ready timeframes in order, as far as nodes have room.
func (a *Assigner) dispatch(now time.Time) {
	for len(a.ready) > 0 {
		t := a.ready[0]
		var bytes int64
		for _, p := range t.pieces {
			if p.from.state != dead {
				bytes += p.Bytes
			}
		}
		n, cause := a.roomiest(a.avoided(t, bytes)), ""
		fits := n != nil && n.room >= bytes
		allIdle := n != nil && a.assigned == 0 && !slices.ContainsFunc(a.nodes, func(n *node) bool { return n.room < 0 && !n.closed })
		switch cramped := a.cramped.read(allIdle && !fits, now); {
		case a.failure != nil:
			cause = a.failure.Error()
		case !slices.ContainsFunc(t.pieces, func(p piece) bool { return p.from.state != dead }):
			cause = "all its pieces were lost with their senders"
		case fits:
		case cramped > min(a.config.Late, a.config.Patience/2): // by now, the nodes have told of all the room that they have
			cause = fmt.Sprintf("it has %d bytes, but no idle node has room for more than %d; raise their --memory", bytes, n.room)
		default:
			return
		}
		a.ready[0], a.ready = nil, a.ready[1:]
		if t.pieces = slices.DeleteFunc(t.pieces, func(p piece) bool { return p.from.state == dead }); cause != "" {
			a.settle(t, Account{Failed: true, Causes: []string{cause}}, nil)
		} else {
			a.assign(t, n)
		}
	}
}

// avoided names the node that has failed the timeframe, as long as another has room for it or is about to.
// A node that fails everything is soonest idle, and would otherwise get each second try as well.
func (a *Assigner) avoided(t *timeframe, bytes int64) string {
	if t.repeatOf.Node != "" && slices.ContainsFunc(a.nodes, func(n *node) bool {
		return n.name != t.repeatOf.Node && !n.closed && (n.room >= bytes || len(n.has) > 0)
	}) {
		return t.repeatOf.Node
	}
	return ""
}

// roomiest returns the node that asks with the most room, and among equals the one that has had least.
func (a *Assigner) roomiest(except string) (best *node) {
	for _, n := range a.nodes {
		if n.room >= 0 && n.name != except && (best == nil || n.room > best.room || n.room == best.room && n.taken < best.taken) {
			best = n
		}
	}
	return best
}

func (a *Assigner) assign(t *timeframe, n *node) {
	take := &Assignment{Key: t.key, Identity: t.identity, Damage: a.damage(t), RepeatOf: t.repeatOf, Pieces: make([]Piece, len(t.pieces))}
	for i, p := range t.pieces {
		take.Pieces[i] = Piece{Sender: p.from.Name, Access: p.from.Access, Key: p.Key, Bytes: p.Bytes, Manifest: p.Manifest}
		p.from.unhurried += p.Bytes
		a.pressed = a.pressed || p.from.unhurried > p.from.Capacity/2
	}
	a.assigned++
	n.taken++
	t.place = Place{Node: n.name, Number: n.taken}
	n.room, n.has, t.hurried = -1, append(n.has, t), false
	a.order(n.peer, Order{Take: take})
}

func (t *timeframe) markHurried() {
	for i := 0; i < len(t.pieces) && !t.hurried; i++ {
		t.pieces[i].from.unhurried -= t.pieces[i].Bytes
	}
	t.hurried = true
}

// hurry has nodes store what they have, once that takes half of a sender's room or nothing else
// is left to do. Otherwise the senders' memory per sync period would bound the rate.
func (a *Assigner) hurry(sending bool) {
	starved := len(a.ready) == 0 && (!sending || slices.ContainsFunc(a.senders, func(s *sender) bool {
		return s.state == ended && s.held > 0 || s.state == active && s.full
	}))
	if !a.pressed && !starved {
		return
	}
	a.pressed = false
	for _, n := range a.nodes {
		if len(n.has) > 0 && !n.has[len(n.has)-1].hurried {
			a.order(n.peer, Order{Hurry: true})
			for _, t := range n.has {
				t.markHurried()
			}
		}
	}
}
