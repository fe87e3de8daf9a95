package rans

import (
	"math/bits"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/prefetch"
)

const (
	pageBits = 6
	pageLen  = 1 << pageBits
	// maxPages bounds the memory for values that are scattered widely. Further ones become literals.
	maxPages = 1 << 16
	// symbolLimit is the least value that never enters a table. It is that of a combined charge.
	symbolLimit = 1 << 26
	limitPage   = symbolLimit >> pageBits

	// Places in a histogram. No value maps to the first page, so that 0 can mean "no page yet".
	sharedPage = 1 * pageLen // for all values without a page of their own
	firstPage  = 2 * pageLen
)

// slotRange is the slots that a symbol owns.
type slotRange = struct{ start, frequency uint32 }

// histogram has a tally for each value that occurs in a column, in pages that are added on demand.
// Once there is a table, the cell in the same place holds the value's slots.
type histogram struct {
	pageAt  *[limitPage + 1]uint32 // place, by value >> pageBits
	pages   []uint32               // those indices of pageAt that are set
	tallies []uint32
	cells   []slotRange
	escape  slotRange
}

func (h *histogram) reset() {
	if h.pageAt == nil {
		h.pageAt = new([limitPage + 1]uint32)
	}
	for _, page := range h.pages {
		h.pageAt[page] = 0
	}
	h.pageAt[limitPage] = sharedPage
	h.pages, h.tallies = h.pages[:0], append(h.tallies[:0], make([]uint32, firstPage)...)
}

// place returns where a value's cell is, or something below sharedPage if it has none yet.
func place(pageAt *[limitPage + 1]uint32, value uint32) uint32 {
	return pageAt[min(value>>pageBits, limitPage)] + value%pageLen
}

func (h *histogram) addPage(value uint32) {
	page := value >> pageBits
	h.pageAt[page] = sharedPage
	if h.pages = append(h.pages, page); len(h.pages) <= maxPages {
		h.pageAt[page] = uint32(len(h.tallies))
		h.tallies = append(h.tallies, make([]uint32, pageLen)...)
	}
}

func (h *histogram) add(values []uint32) {
	for {
		if values = values[tally(values, h.pageAt, h.tallies):]; len(values) == 0 {
			return
		}
		h.addPage(values[0])
	}
}

// tally counts values until one has no page, and returns how many it took. Inlined, it would lose its registers.
//
//go:noinline
func tally(values []uint32, pageAt *[limitPage + 1]uint32, tallies []uint32) int {
	for i, value := range values {
		at := place(pageAt, value)
		if at < sharedPage {
			return i
		}
		tallies[at]++
	}
	return len(values)
}

// counts lists the values that have a tally of their own, and returns how many others there were.
func (h *histogram) counts(into Counts) (c Counts, others uint32) {
	const lead = 8 // pages that are asked for ahead
	c = Counts{into.Symbols[:0], into.Counts[:0]}
	slices.Sort(h.pages)
	for i, page := range h.pages {
		prefetch.Slice(h.tallies[h.pageAt[h.pages[min(i+lead, len(h.pages)-1)]]:][:pageLen])
		if at := h.pageAt[page]; at != sharedPage {
			tallies := (*[pageLen]uint32)(h.tallies[at:])
			for used := nonZero(tallies); used != 0; used &= used - 1 {
				low := uint32(bits.TrailingZeros64(used)) % pageLen
				c.Symbols, c.Counts = append(c.Symbols, page<<pageBits+low), append(c.Counts, tallies[low])
			}
		}
	}
	return c, uint32(sum(h.tallies[sharedPage:firstPage]))
}

// nonZero has a bit for each tally that is not 0. A branch for each would be mispredicted.
func nonZero(tallies *[pageLen]uint32) (used uint64) {
	bit := func(tally uint32) uint64 { return -uint64(tally) >> 63 }
	for i := 0; i < pageLen; i += 4 {
		four := tallies[i : i+4]
		used |= (bit(four[0]) + 2*bit(four[1]) + 4*(bit(four[2])+2*bit(four[3]))) << i
	}
	return used
}

// assign gives each cell its value's slots in the table, or else those of the escape.
func (h *histogram) assign(t *Table) {
	escapeSlots := t.Frequencies[len(t.Symbols)]
	h.escape = slotRange{1<<t.Bits - escapeSlots, escapeSlots}
	h.cells = slices.Grow(h.cells[:0], len(h.tallies))[:len(h.tallies)]
	h.cells[0] = h.escape
	for done := 1; done < len(h.cells); done *= 2 {
		copy(h.cells[done:], h.cells[:done])
	}
	var start uint32
	for i, symbol := range t.Symbols {
		h.cells[place(h.pageAt, symbol)] = slotRange{start, t.Frequencies[i]}
		start += t.Frequencies[i]
	}
}
