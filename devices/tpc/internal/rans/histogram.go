package rans

import "slices"

const (
	pageBits = 6
	pageLen  = 1 << pageBits
	// maxPages bounds the memory for values that are scattered widely. Further ones become literals.
	maxPages = 1 << 16
	// symbolLimit is the least value that never enters a table. It is that of a combined charge.
	symbolLimit = 1 << 26
	limitPage   = symbolLimit >> pageBits

	// Places in histogram.cells. No value maps to the first page, so that 0 can mean "no page yet".
	sharedPage = 1 * pageLen // for all values without a page of their own
	firstPage  = 2 * pageLen
)

// slotRange is the slots that a symbol owns.
type slotRange = struct{ start, frequency uint32 }

// histogram has a cell for each value that occurs in a column, in pages that are added on demand.
// A cell first counts its value, in two halves so that runs of one value do not wait on one counter.
// Then it holds the value's slots.
type histogram struct {
	pageAt *[limitPage + 1]uint32 // place in cells, by value >> pageBits
	pages  []uint32               // those indices of pageAt that are set
	cells  []slotRange
	escape slotRange
}

func (h *histogram) reset() {
	if h.pageAt == nil {
		h.pageAt = new([limitPage + 1]uint32)
	}
	for _, page := range h.pages {
		h.pageAt[page] = 0
	}
	h.pageAt[limitPage] = sharedPage
	h.pages, h.cells = h.pages[:0], append(h.cells[:0], make([]slotRange, firstPage)...)
}

// place returns where a value's cell is, or something below sharedPage if it has none yet.
func place(pageAt *[limitPage + 1]uint32, value uint32) uint32 {
	return pageAt[min(value>>pageBits, limitPage)] + value%pageLen
}

func (h *histogram) addPage(value uint32) {
	page := value >> pageBits
	h.pageAt[page] = sharedPage
	if h.pages = append(h.pages, page); len(h.pages) <= maxPages {
		h.pageAt[page] = uint32(len(h.cells))
		h.cells = append(h.cells, make([]slotRange, pageLen)...)
	}
}

func (h *histogram) add(values []uint32) {
	for len(values) > 0 {
		values = values[countPairs(values, h.pageAt, h.cells):]
		for _, value := range values[:min(2, len(values))] {
			if place(h.pageAt, value) < sharedPage {
				h.addPage(value)
			}
			h.cells[place(h.pageAt, value)].start++
			values = values[1:]
		}
	}
}

// countPairs counts values two at a time until one has no cell, and returns how many it took.
func countPairs(values []uint32, pageAt *[limitPage + 1]uint32, cells []slotRange) int {
	i := 0
	for ; i < len(values)-1; i += 2 {
		even, odd := place(pageAt, values[i]), place(pageAt, values[i+1])
		if even < sharedPage || odd < sharedPage {
			break
		}
		cells[even].start++
		cells[odd].frequency++
	}
	return i
}

// counts lists the values that have a cell of their own, and returns how many others there were.
func (h *histogram) counts(into Counts) (c Counts, others uint32) {
	c = Counts{into.Symbols[:0], into.Counts[:0]}
	slices.Sort(h.pages)
	for _, page := range h.pages {
		at := h.pageAt[page]
		if at == sharedPage {
			continue
		}
		var symbols, counts [pageLen]uint32
		var n uint32
		for i, cell := range (*[pageLen]slotRange)(h.cells[at:]) {
			count := cell.start + cell.frequency
			symbols[n%pageLen], counts[n%pageLen] = page<<pageBits+uint32(i), count
			n += min(count, 1) // a branch here would be mispredicted
		}
		c.Symbols, c.Counts = append(c.Symbols, symbols[:n]...), append(c.Counts, counts[:n]...)
	}
	for _, cell := range h.cells[sharedPage:firstPage] {
		others += cell.start + cell.frequency
	}
	return c, others
}

// assign gives each cell its value's slots in the table, or else those of the escape.
func (h *histogram) assign(t *Table) {
	escapeSlots := t.Frequencies[len(t.Symbols)]
	h.escape = slotRange{1<<t.Bits - escapeSlots, escapeSlots}
	for i := range h.cells {
		h.cells[i] = h.escape
	}
	var start uint32
	for i, symbol := range t.Symbols {
		h.cells[place(h.pageAt, symbol)] = slotRange{start, t.Frequencies[i]}
		start += t.Frequencies[i]
	}
}
