package server

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// span is the times from one up to, but not including, another.
type span struct{ from, until int64 }

// entry is what a timeline knows of an object.
type entry struct {
	span
	created int64
	id      [16]byte
}

// fanOut is the number of entries, or of blocks of the level below, in a block.
const fanOut = 16

// timeline finds the newest object that is valid at a time.
//
// Entries lie in order of creation. Validities overlap freely, so no order of them by time helps, and
// a scan from the newest takes as long as there are objects. So each full block of entries, of blocks,
// and so on has the union of its validities. One binary search then tells whether a block can be
// skipped, and if so for how long around that time, which is what Cache-Valid-Until needs.
type timeline struct {
	entries []entry
	// unions[l][b] is the sorted, disjoint spans that the b-th block of fanOut^(l+1) entries covers.
	unions [][][]span
}

func (t *timeline) add(e entry) {
	t.entries = append(t.entries, e)
	for level, count := 0, len(t.entries); count%fanOut == 0; level, count = level+1, count/fanOut {
		var spans []span
		for i := count - fanOut; i < count; i++ {
			if level == 0 {
				spans = append(spans, t.entries[i].span)
			} else {
				spans = append(spans, t.unions[level-1][i]...)
			}
		}
		if level == len(t.unions) {
			t.unions = append(t.unions, nil)
		}
		t.unions[level] = append(t.unions[level], unite(spans))
	}
}

func unite(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	union := spans[:1]
	for _, next := range spans[1:] {
		if last := &union[len(union)-1]; next.from <= last.until {
			last.until = max(last.until, next.until)
		} else {
			union = append(union, next)
		}
	}
	return slices.Clone(union)
}

// createdIn returns the range of entries within the limits on creation, of which 0 is none.
func (t *timeline) createdIn(notBefore, notAfter int64) (first, end int) {
	first = sort.Search(len(t.entries), func(i int) bool { return t.entries[i].created >= notBefore })
	end = sort.Search(len(t.entries), func(i int) bool { return notAfter != 0 && t.entries[i].created > notAfter })
	return first, end
}

// newest offers the entries from first to before end that cover a time to accept, the newest first,
// until it takes one. It returns a span around the time in which that entry stays the answer.
func (t *timeline) newest(time int64, first, end int, accept func(*entry) bool) (holds span, found bool) {
	holds = span{0, math.MaxInt64}
	// misses narrows holds to the gap in spans that has the time, if there is one.
	misses := func(spans ...span) bool {
		next := sort.Search(len(spans), func(i int) bool { return spans[i].until > time })
		if next < len(spans) {
			if spans[next].from <= time {
				return false
			}
			holds.until = min(holds.until, spans[next].from)
		}
		if next > 0 {
			holds.from = max(holds.from, spans[next-1].until)
		}
		return true
	}
search:
	for end > first {
		level, size := -1, 1
		for end%(size*fanOut) == 0 && end-size*fanOut >= first {
			level, size = level+1, size*fanOut
		}
		for ; level >= 0; level, size = level-1, size/fanOut {
			if misses(t.unions[level][end/size-1]...) {
				end -= size
				continue search
			}
		}
		end--
		if e := &t.entries[end]; !misses(e.span) && accept(e) {
			return span{max(holds.from, e.from), min(holds.until, e.until)}, true
		}
	}
	return span{}, false
}
