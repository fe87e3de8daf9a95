package assign

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
)

type senderState uint8

const (
	awaited senderState = iota
	active
	ended
	dead
)

type sender struct {
	Hello
	peer  Peer
	index int
	state senderState
	// again says that an earlier one had the same name.
	again bool
	// next is the least key that it can still offer.
	next Key
	full bool
	// stopping says that its run is being stopped. stoppedAt is set if that has cut its stream short.
	stopping  bool
	stoppedAt time.Time
	// held counts its pieces, and unhurried has the bytes of those that nodes may store at leisure.
	held      int
	unhurried int64
	// owing runs while a timeframe waits for its next offer.
	owing     stopwatch
	offeredAt time.Time
}

func (s *sender) mayOffer(key Key) bool { return s.state <= active && s.next <= key }

type timeframe struct {
	key      Key
	identity port.Identity
	born     time.Time
	live     bool
	pieces   []piece
	// skippedBy is the first sender that had no room for it.
	skippedBy string
	// late has the senders that it stopped waiting for.
	late []*sender
	// place is its latest assignment, repeatOf the one before, and firstCauses what went wrong there.
	place, repeatOf Place
	firstCauses     []string
	hurried         bool
}

type piece struct {
	*Offer
	from *sender
}

// maxPieceBytes keeps sums far from overflow.
const maxPieceBytes = 1 << 46

func (a *Assigner) addSender(peer Peer, hello *Hello) error {
	s := &sender{Hello: *hello, peer: peer, state: active}
	s.index = slices.IndexFunc(a.senders, func(other *sender) bool { return other.Name == s.Name })
	switch {
	case a.stopping || a.done:
		return errors.New("the stream has ended")
	case !a.builds():
		s.again = s.index >= 0
		a.senders = append(a.senders, s)
	case s.index < 0:
		return fmt.Errorf("%s is not among the senders of the run: %s", s.Name, a.names(func(*sender) bool { return true }))
	case a.senderOf[a.senders[s.index].peer] != nil:
		return fmt.Errorf("there is already a sender %s; give each its own --node", s.Name)
	default:
		a.senders[s.index] = s
	}
	a.senderOf[peer] = s
	return nil
}

func (a *Assigner) hearSender(s *sender, report *Report, now time.Time) error {
	switch offer := report.Offer; {
	case report.Stopping:
		s.stopping = true
	case s.state == ended && a.stopping: // its answer to Close overtook this; it saves the piece once it is dismissed
	case s.state != active:
		return errOutOfTurn
	case report.End:
		if s.state, s.full = ended, false; s.stopping {
			s.stoppedAt = now
		}
	case report.Full:
		s.full = true
	case offer == nil || offer.Key < s.next || offer.Key == math.MaxUint64 || offer.Bytes < 0 || offer.Bytes > maxPieceBytes:
		return errOutOfTurn
	default:
		s.next, s.full, s.owing, s.offeredAt = offer.Key+1, offer.Skipped, stopwatch{}, now
		if !offer.Skipped {
			s.held++
		}
		a.gather(piece{offer, s}, now)
	}
	return nil
}

func (a *Assigner) gather(p piece, now time.Time) {
	key := p.Key
	if !a.builds() {
		key = a.closed + Key(len(a.gathering))
	} else if key < a.closed {
		a.release(p, Release{Failed: true, Save: true, Causes: []string{"it came too late for its timeframe"}})
		return
	}
	at, found := slices.BinarySearchFunc(a.gathering, key, func(t *timeframe, key Key) int { return cmp.Compare(t.key, key) })
	if !found {
		a.gathering = slices.Insert(a.gathering, at, &timeframe{key: key, identity: p.Identity, born: now})
	}
	t := a.gathering[at]
	t.live, t.pieces = t.live || p.from.Live, append(t.pieces, p)
	if p.Skipped {
		t.skippedBy = cmp.Or(t.skippedBy, p.from.Name)
	}
	if t.skippedBy != "" {
		for _, p := range t.pieces {
			a.release(p, Release{Failed: true, Causes: []string{NotAdmitted(t.skippedBy)}})
		}
		t.pieces = t.pieces[:0]
	}
}

// NotAdmitted words the cause of a timeframe that a sender had no room for.
func NotAdmitted(sender string) string { return "not admitted, since " + sender + " was full" }

func (a *Assigner) release(p piece, release Release) {
	if !p.Skipped && p.from.state != dead {
		p.from.held--
		release.Key = p.Key
		a.order(p.from.peer, Order{Release: &release})
	}
}

// closeGathered makes the leading timeframes ready, as far as they wait for nobody.
func (a *Assigner) closeGathered(now time.Time) {
	for len(a.gathering) > 0 && (!a.builds() || a.gathered(a.gathering[0], now)) {
		t := a.gathering[0]
		// Senders are never stopped at quite the same timeframe. But if only some are, the others' data must not be lost.
		stoppedAt := a.stoppedBefore(t.key)
		cut := !stoppedAt.IsZero() && !slices.ContainsFunc(a.senders, func(s *sender) bool { return !s.stopping && a.senderOf[s.peer] != nil })
		if !cut && now.Sub(stoppedAt) <= a.config.Late {
			return
		}
		a.gathering[0], a.gathering, a.closed = nil, a.gathering[1:], t.key+1
		if cut || t.skippedBy != "" {
			for _, p := range t.pieces {
				a.release(p, Release{Cut: true})
			}
			a.output.Accounts = append(a.output.Accounts, Account{Key: t.key, Identity: t.identity, SkippedBy: t.skippedBy, Cut: t.skippedBy == ""})
			continue
		}
		slices.SortFunc(t.pieces, func(a, b piece) int { return a.from.index - b.from.index })
		t.identity = agreedIdentity(t.pieces)
		a.ready = append(a.ready, t)
	}
}

// stoppedBefore returns when the first sender was stopped whose stream does not reach a key.
func (a *Assigner) stoppedBefore(key Key) (first time.Time) {
	for _, s := range a.senders {
		if a.builds() && !s.stoppedAt.IsZero() && s.next <= key && (first.IsZero() || s.stoppedAt.Before(first)) {
			first = s.stoppedAt
		}
	}
	return first
}

func (a *Assigner) gathered(t *timeframe, now time.Time) bool {
	t.late = t.late[:0]
	waits, overdue := false, t.live && now.Sub(t.born) > a.config.Late && !a.isAhead(t, now)
	for _, s := range a.senders {
		switch {
		case !s.mayOffer(t.key) || s.state == awaited && a.stopping:
		case overdue, s.owing.read(s.Live || !s.full, now) > a.config.Patience:
			t.late = append(t.late, s)
		default:
			waits = true
		}
	}
	return !waits
}

// isAhead reports whether most senders are still offering earlier timeframes. They are then not late,
// or a wrong counter on one sender would shut out all the others for the rest of the run.
func (a *Assigner) isAhead(t *timeframe, now time.Time) bool {
	behind := 0
	for _, s := range a.senders {
		if s.mayOffer(t.key) && now.Sub(s.offeredAt) <= a.config.Late {
			behind++
		}
	}
	return 2*behind > len(a.senders)
}

func (p piece) agrees(identity port.Identity) bool {
	return p.Bytes == 0 || p.Identity.Run == identity.Run && p.Identity.FirstOrbit == identity.FirstOrbit
}

// agreedIdentity is that of the majority of the pieces with data, if there is one, with their earliest time.
func agreedIdentity(pieces []piece) port.Identity {
	identity, lead, created := pieces[0].Identity, 0, uint64(0)
	for _, p := range pieces {
		switch {
		case p.Bytes == 0:
			continue
		case lead == 0:
			identity, lead = p.Identity, 1
		case p.agrees(identity):
			lead++
		default:
			lead--
		}
		if ms := p.Identity.CreatedMs; ms != 0 && (created == 0 || ms < created) {
			created = ms
		}
	}
	identity.CreatedMs = cmp.Or(created, identity.CreatedMs)
	return identity
}

// damage names the senders that are missing from a timeframe, by cause, and those that disagree.
func (a *Assigner) damage(t *timeframe) (causes []string) {
	if !a.builds() {
		return nil
	}
	present, dissents := make([]bool, len(a.senders)), make([]bool, len(a.senders))
	for _, p := range t.pieces {
		present[p.from.index], dissents[p.from.index] = true, !p.agrees(t.identity)
	}
	if slices.Contains(dissents, true) {
		causes = append(causes, "the run or first orbit differs in the pieces of "+a.names(func(s *sender) bool { return dissents[s.index] }))
	}
	if len(t.pieces) == len(a.senders) {
		return causes
	}
	why := func(s *sender) string {
		switch {
		case s.state == awaited:
			return "never joined"
		case s.state == dead:
			return "dead"
		case slices.ContainsFunc(t.late, func(late *sender) bool { return late.index == s.index }):
			return "late"
		case s.next <= t.key:
			return "ended before"
		}
		return "no such piece"
	}
	for _, reason := range []string{"dead", "late", "never joined", "ended before", "no such piece"} {
		if names := a.names(func(s *sender) bool { return !present[s.index] && why(s) == reason }); names != "" {
			causes = append(causes, fmt.Sprintf("missing %s (%s)", names, reason))
		}
	}
	return causes
}

func (a *Assigner) names(chosen func(*sender) bool) string {
	var names []string
	for _, s := range a.senders {
		if chosen(s) {
			names = append(names, s.Name)
		}
	}
	return strings.Join(names, ", ")
}
