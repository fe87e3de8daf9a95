package zs

import (
	"cmp"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// A loadedPage says which of the loaded blocks came from a page.
type loadedPage struct {
	*page
	firstBlock, endBlock int
	doubtful             bool // it is legal but odd, and so takes the blame for a duplicate
}

// Load decodes the whole region into memory, settles which pages are skipped, sorts the samples by
// time and goes back to the start. It takes 4 bytes for each sample.
func (d *Decoder) Load() {
	// Skipping a page can join its neighbours into a block that is a duplicate in its turn.
	// Without a limit, crafted data could cost a round for each page.
	const roundsOfJoining = 3
	if d.loaded == nil {
		d.loaded = new(buffer)
		for round := 1; d.skipDuplicates(d.loadPages()); round++ {
			d.region.adjacentOnly = round >= roundsOfJoining
		}
		slices.SortStableFunc(d.loaded.blocks, func(a, b block) int { return cmp.Compare(a.bin, b.bin) })
	}
	d.Rewind(0)
}

// loadPages decodes the good pages and returns them in the order of the payloads.
// It goes backwards, because what a page holds depends on whether the next one is good.
func (d *Decoder) loadPages() []loadedPage {
	var loaded []loadedPage
	out := d.loaded
	out.truncate(0, 0)
	for _, pages := range slices.Backward(d.region.halves[:]) {
		var later []page // from the next good page on, or from a skipped one that must not be passed
		for i := len(pages) - 1; i >= 0; i-- {
			p := &pages[i]
			if p.fault == nil {
				samples, blocks := out.used, len(out.blocks)
				if p.fault = d.decode(out, p, d.region.successor(later)); p.fault != nil {
					out.truncate(samples, blocks)
				} else {
					doubtful := outOfOrder(pages, i) || slices.ContainsFunc(out.blocks[blocks:], p.disowns)
					loaded = append(loaded, loadedPage{p, blocks, len(out.blocks), doubtful})
				}
			}
			if p.fault == nil || d.region.adjacentOnly {
				later = pages[i:]
			}
		}
	}
	slices.Reverse(loaded)
	return loaded
}

// outOfOrder reports whether a page starts after the one that follows it.
func outOfOrder(pages []page, i int) bool {
	return i+1 < len(pages) && pages[i+1].fault == nil && pages[i].firstBin > pages[i+1].firstBin
}

// disowns reports whether a block lies outside the time or the links that its page stands for.
func (p *page) disowns(b block) bool {
	first, end := geometry.HalfLinks(p.region(), halfOf(p.feeID))
	return b.bin < p.firstBin || int(b.bin) > p.endBin() || b.links&^(1<<end-1<<first) != 0
}

// occupancy has a bit for each column of each time bin in use.
type occupancy map[int32]*[Columns / 64]uint64

// toggle flips the bits of a page's first limit samples, and stops before one that is not in the
// expected state. It returns how many it flipped, and the block in which it stopped.
func (o occupancy) toggle(samples *buffer, p loadedPage, limit int, expected uint64) (int, *block) {
	n := 0
	for i := p.firstBlock; i < p.endBlock; i++ {
		b := &samples.blocks[i]
		line := o[b.bin]
		if line == nil {
			line = new([Columns / 64]uint64)
			o[b.bin] = line
		}
		for _, column := range samples.columns[b.start:b.end] {
			word := &line[column%Columns/64]
			if n == limit || *word>>(column%64)&1 != expected {
				return n, b
			}
			*word ^= 1 << (column % 64)
			n++
		}
	}
	return n, nil
}

// skipDuplicates marks each page that repeats a sample of its own or of a page accepted before it,
// and reports whether there was one.
func (d *Decoder) skipDuplicates(pages []loadedPage) bool {
	taken, found := occupancy{}, false
	for _, doubtful := range []bool{false, true} {
		for _, p := range pages {
			if p.doubtful != doubtful {
				continue
			}
			if n, clash := taken.toggle(d.loaded, p, -1, 0); clash != nil {
				p.fault, found = p.faultf(Damaged, "it has a second sample for a pad in time bin %d", clash.bin), true
				taken.toggle(d.loaded, p, n, 1)
			}
		}
	}
	return found
}
