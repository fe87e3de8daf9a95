package scheduler

import (
	"cmp"
	"slices"

	"github.com/driftline-dpl/driftline/internal/wire"
)

// extent is the range of the pool that holds one buffer.
//
// Its first committed bytes may have pages, and of those the first charged are in use.
// When idle, it lies on the shelf of the worker and buffer that it was made for, with its pages
// still mapped there: writing to such pages is over ten times cheaper than to any others.
type extent struct {
	offset, capacity   int64
	committed, charged int64
	shelf              *[]*extent
	idle               bool
	lastUse            uint64
}

func (e *extent) lease(buffer int) wire.Lease {
	return wire.Lease{Buffer: buffer, Offset: e.offset, Size: e.charged, Capacity: e.capacity}
}

// pages keeps the books of the pool's addresses and pages.
type pages struct {
	extents []*extent
	// free has the ranges outside any extent, in rising order. They have no pages.
	free                []span
	reserved, committed int64
	clock               uint64
}

type span struct{ offset, size int64 }

func newPages(addresses int64) pages { return pages{free: []span{{0, addresses}}} }

// reserve returns a new extent, or nil for lack of addresses.
func (p *pages) reserve(shelf *[]*extent, capacity int64) *extent {
	at := slices.IndexFunc(p.free, func(s span) bool { return s.size >= capacity })
	if at < 0 {
		return nil
	}
	e := &extent{offset: p.free[at].offset, capacity: capacity, shelf: shelf}
	p.free[at] = span{e.offset + capacity, p.free[at].size - capacity}
	if p.free[at].size == 0 {
		p.free = slices.Delete(p.free, at, at+1)
	}
	p.extents, p.reserved = append(p.extents, e), p.reserved+capacity
	return e
}

// take returns the shelf's most recently used extent of at least that capacity, or nil.
func (p *pages) take(shelf *[]*extent, capacity int64) *extent {
	for at, e := range slices.Backward(*shelf) {
		if e.capacity >= capacity {
			*shelf, e.idle = slices.Delete(*shelf, at, at+1), false
			return e
		}
	}
	return nil
}

func (p *pages) shelve(e *extent) {
	p.clock++
	e.charged, e.idle, e.lastUse = 0, true, p.clock
	*e.shelf = append(*e.shelf, e)
}

// commit counts the pages that the extent's charge lets its worker touch.
func (p *pages) commit(e *extent) {
	if e.charged > e.committed {
		p.committed += e.charged - e.committed
		e.committed = e.charged
	}
}

// giveBack returns holes to punch for up to that many bytes that are not in use, least recently
// used first. Idle extents that have no pages left give up their addresses too.
func (p *pages) giveBack(bytes int64) (holes []Punch) {
	slices.SortFunc(p.extents, func(a, b *extent) int { return cmp.Compare(a.lastUse, b.lastUse) })
	p.extents = slices.DeleteFunc(p.extents, func(e *extent) bool {
		if cut := min(bytes, e.committed-e.charged); cut > 0 {
			bytes, e.committed, p.committed = bytes-cut, e.committed-cut, p.committed-cut
			holes = append(holes, Punch{e.offset + e.committed, cut})
		}
		if !e.idle || e.committed > 0 {
			return false
		}
		*e.shelf = slices.DeleteFunc(*e.shelf, func(other *extent) bool { return other == e })
		p.unreserve(span{e.offset, e.capacity})
		return true
	})
	return holes
}

func (p *pages) unreserve(freed span) {
	p.reserved -= freed.size
	from, _ := slices.BinarySearchFunc(p.free, freed.offset, func(s span, offset int64) int { return cmp.Compare(s.offset, offset) })
	to := from
	if to < len(p.free) && p.free[to].offset == freed.offset+freed.size {
		freed.size += p.free[to].size
		to++
	}
	if from > 0 && p.free[from-1].offset+p.free[from-1].size == freed.offset {
		from--
		freed = span{p.free[from].offset, p.free[from].size + freed.size}
	}
	p.free = slices.Replace(p.free, from, to, freed)
}
