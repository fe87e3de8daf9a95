package track

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/prefetch"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// Pads and times are packed as whole numbers of 1/64.
const (
	packingShift = 6
	packing      = 1 << packingShift
	timeLimit    = 1 << 24
	padRows      = geometry.Sectors * geometry.Rows
)

// hit is a cluster as the search sees it.
type hit struct {
	// word is the time << timeShift, the owner << ownerShift, and the cluster's flags.
	word                uint32
	pad                 uint16
	sigmaPad, sigmaTime uint8
	cluster             uint32
}

const (
	timeShift = 8
	flagMask  = 15
	// A hit is free, or lies beside a track, or is taken by one.
	beside = 1 << 4
	taken  = 1 << 5
)

func (h *hit) time() int32 { return int32(h.word >> timeShift) }

func (h *hit) isFree() bool { return h.word&(beside|taken) == 0 }

// key orders hits by all that the search can see, so that the order of the input has no effect.
func (h *hit) key() uint64 {
	return uint64(h.word)<<32 | uint64(h.pad)<<16 | uint64(h.sigmaPad)<<8 | uint64(h.sigmaTime)
}

// strip is one pad row of one sector: its hits in the window, by rising time. A pad row holds
// about one cluster per time bin even in Pb-Pb, so time alone makes a good index.
type strip struct {
	hits []hit
	// pads has the low 7 bits of each hit's whole pad, so that a word can test eight hits at once.
	// A group's worth of bytes follows the last.
	pads []uint8
	// starts has the first hit of each cell of time, and then the number of hits.
	starts []uint32

	first, end int // among the timeframe's clusters
	blocks     []span
}

// span is a range of packed times, both ends included.
type span struct{ from, to int32 }

func emptySpan() span { return span{math.MaxInt32, math.MinInt32} }

func (s *span) add(other span) { s.from, s.to = min(s.from, other.from), max(s.to, other.to) }

// blockLength clusters share a span, which lets a window pass over those that are not its own.
const blockLength = 64

// window is the stretch of a timeframe that is being searched. It slides along, so neither memory
// nor the cost of a cluster grows with the timeframe's length. Seeds come from its core, and the
// margins hold the rest of their tracks.
type window struct {
	clusters *tpcdata.Clusters
	strips   [padRows]strip
	// all spans the timeframe's clusters.
	all span
	// A cell is 1 << cellShift packed times long. The window has those from firstCell to before endCell.
	cellShift          uint32
	firstCell, endCell int32
}

const coreCells = 1024

// open finds the pad rows of a timeframe, and chooses cells that hold about one hit.
func (w *window) open(c *tpcdata.Clusters, threads int) error {
	w.clusters, w.firstCell, w.endCell = c, 0, 0
	next := 0
	for i := range w.strips {
		l := &w.strips[i]
		length := sort.Search(c.Len()-next, func(n int) bool { return int(c.Sector[next+n])*geometry.Rows+int(c.Row[next+n]) > i })
		l.first, l.end, l.hits, l.starts = next, next+length, l.hits[:0], l.starts[:0]
		next = l.end
	}
	var faults [geometry.Sectors + 1]error
	if next != c.Len() {
		faults[geometry.Sectors] = misplaced(c, next)
	}
	inParallel(threads, geometry.Sectors, func(_, sector int) {
		for row := 0; row < geometry.Rows && faults[sector] == nil; row++ {
			faults[sector] = w.strip(sector, row).survey(c, sector, row)
		}
	})
	if err := cmp.Or(faults[:]...); err != nil {
		return err
	}

	w.all = emptySpan()
	occupied := 0
	for i := range w.strips {
		occupied += min(len(w.strips[i].blocks), 1)
		for _, block := range w.strips[i].blocks {
			w.all.add(block)
		}
	}
	const widestCell = packingShift + 3
	w.cellShift = packingShift
	for w.cellShift < widestCell && occupied*int((w.all.to-w.all.from)>>w.cellShift) > 2*c.Len() {
		w.cellShift++
	}
	return nil
}

// isCrowded tells whether the pad rows have a cluster in at least every other time bin, on average.
func (w *window) isCrowded() bool { return w.cellShift == packingShift }

func misplaced(c *tpcdata.Clusters, i int) error {
	return fmt.Errorf("cluster %d is in sector %d, row %d: clusters must lie in the TPC, in the order of their sectors and rows", i, c.Sector[i], c.Row[i])
}

func (w *window) strip(sector, row int) *strip { return &w.strips[sector*geometry.Rows+row] }

// survey checks a pad row's clusters and notes their times.
func (l *strip) survey(c *tpcdata.Clusters, sector, row int) error {
	l.blocks = l.blocks[:0]
	for first := l.first; first < l.end; first += blockLength {
		times := c.Time[first:min(first+blockLength, l.end)]
		sectors, rows := c.Sector[first:][:len(times)], c.Row[first:][:len(times)]
		var from, to uint32 = math.MaxUint32, 0
		for i, time := range times {
			if sectors[i] != uint8(sector) || rows[i] != uint8(row) {
				return misplaced(c, first+i)
			}
			from, to = min(from, time), max(to, time)
		}
		if to >= timeLimit {
			return fmt.Errorf("a cluster of sector %d, row %d is in time bin %d; the last is %d", sector, row, to/packing, timeLimit/packing-1)
		}
		l.blocks = append(l.blocks, span{int32(from), int32(to)})
	}
	return nil
}

// slide moves the window on, to a core that starts at some cell. Hits that stay keep their owners.
func (w *window) slide(core, margin int32, workers []worker) {
	firstCell, endCell := max(core-margin, w.all.from>>w.cellShift), min(core+coreCells+margin, w.all.to>>w.cellShift+1)
	cells := int(coreCells + 2*margin)
	inParallel(len(workers), geometry.Sectors, func(thread, sector int) {
		for row := range geometry.Rows {
			if l := w.strip(sector, row); l.first < l.end {
				if len(l.starts) == 0 {
					w.reserve(l, cells)
				}
				l.drop(int(firstCell - w.firstCell))
				w.extend(l, max(firstCell, w.endCell), endCell, &workers[thread].picked)
			}
		}
	})
	w.firstCell, w.endCell = firstCell, endCell
}

// reserve makes room for a strip's likely share of a window, so that growing leaves no copies behind.
func (w *window) reserve(l *strip, cells int) {
	all := int(w.all.to>>w.cellShift-w.all.from>>w.cellShift) + 1
	hits := min(l.end-l.first, (l.end-l.first)*cells/all*5/4)
	l.hits, l.pads, l.starts = slices.Grow(l.hits, hits), slices.Grow(l.pads[:0], hits+groupLength), slices.Grow(l.starts, min(cells, all)+1)
}

// drop removes the first cells.
func (l *strip) drop(cells int) {
	if cells >= len(l.starts) {
		l.hits, l.starts = l.hits[:0], append(l.starts[:0], 0)
		return
	}
	dropped, kept := l.starts[cells], l.starts[cells:]
	l.hits, l.starts = slices.Delete(l.hits, 0, int(dropped)), l.starts[:len(kept)]
	for i, start := range kept {
		l.starts[i] = start - dropped
	}
}

// extend appends cells, with a counting sort.
func (w *window) extend(l *strip, firstCell, endCell int32, scratch *[]uint32) {
	c, shift := w.clusters, w.cellShift&31
	from, length := firstCell<<shift, uint32(endCell-firstCell)<<shift
	picked := (*scratch)[:0]
	for b, block := range l.blocks {
		if block.to < from || block.from >= endCell<<shift {
			continue
		}
		first, count := l.first+b*blockLength, len(picked)
		picked = resized(picked, count+blockLength)
		for i, time := range c.Time[first:min(first+blockLength, l.end)] {
			picked[count] = uint32(first + i)
			if time-uint32(from) < length {
				count++
			}
		}
		picked = picked[:count]
	}
	*scratch = picked

	oldCells, oldHits := len(l.starts), len(l.hits)
	l.starts, l.hits = resized(l.starts, oldCells+int(endCell-firstCell)), resized(l.hits, oldHits+len(picked))
	next, hits := l.starts[oldCells:], l.hits
	clear(next)
	for _, i := range picked {
		next[(c.Time[i]-uint32(from))>>shift]++
	}
	var fullest uint32
	start := uint32(oldHits)
	for cell, count := range next {
		next[cell], start, fullest = start, start+count, max(fullest, count)
	}
	// Filling a cell moves its start to its end, which is the start of the next.
	for _, i := range picked {
		at := &next[(c.Time[i]-uint32(from))>>shift]
		hits[*at] = hit{c.Time[i]<<timeShift | uint32(c.Flags[i]&flagMask), c.Pad[i], c.SigmaPad[i], c.SigmaTime[i], i}
		*at++
	}
	sortCells(hits[oldHits:], fullest)
	l.pads = resized(l.pads, len(hits)+groupLength)
	for i := range hits {
		l.pads[i] = uint8(hits[i].pad>>packingShift) & padMask
	}
}

// sortCells sorts hits that are in order but for those of one cell.
func sortCells(hits []hit, fullestCell uint32) {
	const fewHits = 64
	if fullestCell > fewHits {
		slices.SortStableFunc(hits, func(a, b hit) int { return cmp.Compare(a.key(), b.key()) })
		return
	}
	for i := 1; i < len(hits); i++ {
		h, at := hits[i], i
		for key := h.key(); at > 0 && hits[at-1].key() > key; at-- {
			hits[at] = hits[at-1]
		}
		hits[at] = h
	}
}

// between returns the range of a strip's hits whose cells touch a range of packed times.
func (w *window) between(l *strip, from, to int32) (first, end uint32) {
	last := int32(len(l.starts)) - 1
	if last < 0 {
		return 0, 0
	}
	shift := w.cellShift & 31
	return l.starts[min(max(from>>shift-w.firstCell, 0), last)], l.starts[min(max(to>>shift-w.firstCell+1, 0), last)]
}

const (
	groupLength = 16
	padMask     = 127
)

// near returns a bit for each hit of a group that may lie between two packed pads. The group ends
// before end, or else has its full length. Which hit is near cannot be foreseen, so a loop that
// asked one after another would spend its time on mispredicted branches.
func (l *strip) near(first, end uint32, fromPad, toPad int32) uint32 {
	const ones, tops, gather = 0x0101010101010101, 0x8080808080808080, 0x0002040810204081
	from := uint64(fromPad>>packingShift&padMask) * ones
	width := uint64(min(toPad>>packingShift-fromPad>>packingShift, padMask))*ones | tops
	pads := l.pads[first : first+groupLength]
	low := (width - ((binary.LittleEndian.Uint64(pads)|tops)-from)&^tops) & tops
	high := (width - ((binary.LittleEndian.Uint64(pads[8:])|tops)-from)&^tops) & tops
	return uint32(low*gather>>56|high*gather>>56<<8) & (1<<(min(end-first, groupLength)&31) - 1)
}

// lookAhead prefetches what a track will need some rows on, if its time goes on changing as it does.
func (w *window) lookAhead(sector, row, direction int, time, timePerRow int32) {
	const ahead = 2
	if uint(row+2*ahead*direction) >= geometry.Rows {
		return
	}
	next, later := w.strip(sector, row+ahead*direction), w.strip(sector, row+2*ahead*direction)
	shift := w.cellShift & 31
	time += ahead * timePerRow
	if cell := uint(time>>shift - w.firstCell); cell < uint(len(next.starts)) {
		at := int(next.starts[cell]) - 2
		prefetch.Lines(prefetch.Address(next.hits, at), prefetch.Address(next.pads, at), prefetch.Address(later.starts, int((time+ahead*timePerRow)>>shift-w.firstCell)))
	}
}

// resized returns a slice of a length that starts with the given one.
func resized[T any](s []T, length int) []T {
	if length > cap(s) {
		s = slices.Grow(s, length-len(s))
	}
	return s[:length]
}
