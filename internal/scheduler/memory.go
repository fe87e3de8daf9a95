package scheduler

import (
	"cmp"
	"errors"
	"slices"

	"github.com/driftline-dpl/driftline/internal/wire"
)

// expendablePart is the part of the pool that the expendable devices share out, if there are any.
const expendablePart = 4

// mostForSummaries bounds the share of a device that takes only summaries, so that more is left for timeframes.
const mostForSummaries = 256 << 20

// budget returns the memory of all critical rounds together.
func (s *Scheduler) budget() int64 {
	if s.expendables == 0 {
		return s.config.Memory
	}
	return s.config.Memory - s.config.Memory/expendablePart
}

// Shares returns what an expendable device may hold of a pool if it samples timeframes, and if it takes only summaries.
func Shares(memory int64, samplers, others int) (sampler, other int64) {
	shared := memory / expendablePart
	if other = shared / int64(samplers+others); samplers == 0 {
		return 0, other
	}
	other = min(other, mostForSummaries)
	return (shared - other*int64(others)) / int64(samplers), other
}

func (s *Scheduler) shareOf(d *device) int64 {
	sampler, other := Shares(s.config.Memory, s.samplers, s.expendables-s.samplers)
	if d.samples {
		return sampler
	}
	return other
}

func (s *Scheduler) oldest() *round {
	if len(s.flight) > 0 {
		return s.flight[0]
	}
	return s.reading
}

// room returns how much more memory a call may take.
func (s *Scheduler) room(c *call) int64 {
	if c.device.Expendable {
		return s.shareOf(c.device) - c.device.share
	}
	if c.round == s.oldest() {
		return s.budget() - s.critical
	}
	return s.roomOfTheYounger()
}

func (s *Scheduler) roomOfTheYounger() int64 {
	budget := s.budget()
	oldest := cmp.Or(s.oldest(), &round{})
	reserve := s.config.Reserve
	if reserve == 0 {
		reserve = max(budget/2, s.largestNeed*3/2)
	}
	younger := s.critical - oldest.held
	return budget - younger - max(reserve, oldest.held)
}

func (s *Scheduler) wholePages(size int64) int64 {
	return (size + s.config.PageSize - 1) / s.config.PageSize * s.config.PageSize
}

// hugePagesIfLarge rounds a large size up further. Extents then start, and leases end, where huge pages do.
func (s *Scheduler) hugePagesIfLarge(size int64) int64 {
	const hugePage = 2 << 20
	if size >= hugePage/2 {
		size = (size + hugePage - 1) / hugePage * hugePage
	}
	return s.wholePages(size)
}

func (s *Scheduler) chargeRound(r *round, held, need int64) {
	s.critical += held
	r.held += held
	r.need += need
	s.largestNeed = max(s.largestNeed, r.need)
}

// account sets what a call is charged to what its extents come to. need is the part in use.
func (s *Scheduler) account(c *call, need int64) {
	var held int64
	for _, extents := range [][]*extent{c.leased, c.moved} {
		for _, e := range extents {
			if e != nil {
				held += e.charged
			}
		}
	}
	if c.device.Expendable {
		c.device.share += held - c.held
	} else {
		s.chargeRound(c.round, held-c.held, need-c.need)
	}
	c.held, c.need = held, need
}

// lendUsual lends a new call the extents of the buffers that its worker filled last time, so that
// it seldom has to ask. That costs no new pages, and is left out while anyone waits for memory.
func (s *Scheduler) lendUsual(w *worker, c *call) (leases []wire.Lease) {
	if len(s.asking) > 0 && c.round != s.oldest() {
		return nil
	}
	room := s.room(c)
	for _, buffer := range w.usual {
		shelf := w.shelves[buffer]
		if len(shelf) == 0 || shelf[len(shelf)-1].committed > room {
			continue
		}
		e := s.pages.take(&w.shelves[buffer], 0)
		e.charged = e.committed
		room -= e.charged
		c.leased[buffer] = e
		leases = append(leases, e.lease(buffer))
	}
	s.account(c, 0)
	return leases
}

// keepOnly takes back all of a call's memory but the content of the given buffers.
func (s *Scheduler) keepOnly(w *worker, wants []wire.Want) {
	c := w.call
	for _, e := range c.moved {
		s.pages.shelve(e)
	}
	c.moved = nil
	var need int64
	for buffer, e := range c.leased {
		for len(wants) > 0 && wants[0].Buffer < buffer {
			wants = wants[1:]
		}
		switch {
		case e == nil:
		case len(wants) > 0 && wants[0].Buffer == buffer && wants[0].Keep:
			e.charged = min(e.charged, s.wholePages(wants[0].Size))
			need += e.charged
		default:
			s.pages.shelve(e)
			c.leased[buffer] = nil
		}
	}
	s.account(c, need)
}

// maxWantBytes keeps sums of sizes far from overflow.
const maxWantBytes = 1 << 46

// Ask takes a worker's request for memory. An error means that it is refused and nothing has changed.
func (s *Scheduler) Ask(workerID int, ask *wire.Ask) error {
	w, err := s.current(workerID, ask.Call)
	if err != nil {
		return err
	}
	sound := w.call.wants == nil && len(ask.Wants) > 0
	for i, want := range ask.Wants {
		sound = sound && want.Buffer >= 0 && want.Buffer < w.device.buffers && (i == 0 || want.Buffer > ask.Wants[i-1].Buffer) &&
			want.Size > 0 && want.Size <= maxWantBytes && (!want.Keep || w.call.leased[want.Buffer] != nil)
	}
	if !sound {
		return errors.New("malformed request for memory")
	}
	s.keepOnly(w, ask.Wants)
	w.call.wants = ask.Wants
	if !w.device.Expendable {
		s.asking = append(s.asking, w)
	} else if !s.halted && !s.grant(w) {
		w.call.wants = nil
		s.commands = append(s.commands, Grant{w.id, &wire.Grant{Call: ask.Call, Refused: true}})
	}
	s.advance()
	return nil
}

func (s *Scheduler) stopAsking(w *worker) {
	if w.call.wants != nil {
		w.call.wants = nil
		s.asking = slices.DeleteFunc(s.asking, func(other *worker) bool { return other == w })
	}
}

// grantAsking serves those who wait, oldest round first, as far as there is room.
func (s *Scheduler) grantAsking() {
	slices.SortStableFunc(s.asking, func(a, b *worker) int { return cmp.Compare(s.place(a.call.round), s.place(b.call.round)) })
	s.asking = slices.DeleteFunc(s.asking, s.grant)
}

// shortfall returns how much more than it holds a waiting call needs.
func (s *Scheduler) shortfall(c *call) (bytes int64) {
	for _, want := range c.wants {
		bytes += s.wholePages(want.Size)
		if e := c.leased[want.Buffer]; e != nil && want.Size <= e.capacity {
			bytes -= e.charged
		}
	}
	return bytes
}

// grant gives a waiting call all that it wants, or nothing.
func (s *Scheduler) grant(w *worker) bool {
	c := w.call
	shortfall := s.shortfall(c)
	spare := s.room(c) - shortfall
	if spare < 0 && shortfall > 0 {
		return false
	}
	extents, found := s.findExtents(w)
	if !found {
		return false
	}
	for i, want := range c.wants {
		if old := c.leased[want.Buffer]; old != nil && old != extents[i] {
			c.moved = append(c.moved, old)
		}
		c.leased[want.Buffer], extents[i].charged = extents[i], s.wholePages(want.Size)
		s.pages.commit(extents[i])
	}
	s.reclaim()
	// Headroom saves the next request. It is given only from memory that nobody has a use for.
	leases := make([]wire.Lease, len(c.wants))
	for i, want := range c.wants {
		e := extents[i]
		generous := min(e.capacity, max(e.committed, s.hugePagesIfLarge(want.Size+want.Size/4)))
		if extra := generous - e.charged; extra <= spare && len(s.asking) <= 1 && generous-e.committed <= s.config.Memory-s.pages.committed {
			spare -= extra
			e.charged = generous
			s.pages.commit(e)
		}
		leases[i] = e.lease(want.Buffer)
	}
	s.account(c, c.need+shortfall)
	c.wants = nil
	s.commands = append(s.commands, Grant{w.id, &wire.Grant{Call: c.id, Leases: leases}})
	return true
}

// findExtents returns an extent for each want: the one it has, one that the worker wrote before, or a new one.
func (s *Scheduler) findExtents(w *worker) (extents []*extent, found bool) {
	c := w.call
	for _, want := range c.wants {
		e := c.leased[want.Buffer]
		if e == nil || want.Size > e.capacity {
			size := s.wholePages(want.Size)
			asked := max(size, s.wholePages(min(want.Capacity, s.config.Memory)))
			shelf := &w.shelves[want.Buffer]
			if e = s.pages.take(shelf, asked); e == nil {
				e = s.newExtent(shelf, size, s.hugePagesIfLarge(max(asked, min(max(2*asked, 8*size, minCapacity), s.config.Memory))))
			}
		}
		if e == nil {
			for i, taken := range extents {
				if taken != c.leased[c.wants[i].Buffer] {
					s.pages.shelve(taken)
				}
			}
			return nil, false
		}
		extents = append(extents, e)
	}
	return extents, true
}

// minCapacity lets small outputs grow a long way before they have to move.
const minCapacity = 1 << 20

// newExtent reserves the generous capacity if addresses allow, and otherwise just the size.
func (s *Scheduler) newExtent(shelf *[]*extent, size, generous int64) *extent {
	if s.pages.reserved+generous <= s.config.Addresses/2 {
		if e := s.pages.reserve(shelf, generous); e != nil {
			return e
		}
	}
	if e := s.pages.reserve(shelf, size); e != nil {
		return e
	}
	s.punch(s.pages.committed)
	return s.pages.reserve(shelf, size)
}

// reclaim brings the pool back within its bound.
func (s *Scheduler) reclaim() {
	if excess := s.pages.committed - s.config.Memory; excess > 0 {
		s.punch(s.wholePages(excess))
	}
}

func (s *Scheduler) punch(bytes int64) {
	for _, hole := range s.pages.giveBack(bytes) {
		s.commands = append(s.commands, hole)
	}
}

// Resize changes the bound of the pool between runs.
func (s *Scheduler) Resize(memory int64) {
	s.config.Memory = memory
	s.reclaim()
}

// checkOldestFits gives up if the oldest round waits for memory that nobody is going to free.
func (s *Scheduler) checkOldestFits() {
	if len(s.asking) == 0 || s.loans > 0 || s.asking[0].call.round != s.oldest() {
		return
	}
	c := s.asking[0].call
	need := c.round.need + s.keeping.held + s.shortfall(c)
	if c.need+s.shortfall(c) <= s.budget() && slices.ContainsFunc(s.workers, func(w *worker) bool {
		return w.holds > 0 || !w.device.Expendable && w.call != nil && w.call.wants == nil
	}) {
		return
	}
	s.halted = true
	s.commands = append(s.commands, OutOfMemory{
		Device: c.device.Name, Number: c.round.number, Least: s.poolFor(need), Safe: 2 * s.poolFor(max(need, s.largestNeed+s.keeping.held)),
	})
}

// poolFor returns the pool that has the given budget for critical rounds.
func (s *Scheduler) poolFor(budget int64) int64 {
	if s.expendables > 0 {
		budget += budget/(expendablePart-1) + 1
	}
	return budget
}
