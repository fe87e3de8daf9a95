package zs

import (
	"iter"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// An Outline is what the index knows of a page, for a decoder that runs elsewhere, such as on a GPU.
// That decoder must make the checks of [Decoder], but need not name faults or settle what they cost:
// it can leave both to [Decoder.Load], and then start again from the outlines that remain.
type Outline struct {
	Data []byte
	Half int
	// The blocks lie from Begin to End in Data. A damaged page of format 3 may begin after its end.
	Begin, End int
	Blocks     int
	// Tail is how far the last block may go on in the next outline, after its RDH. It is below 2 KiB.
	Tail int
	// A sound page holds this many samples. The limits differ if its last block is lost.
	LeastSamples, MostSamples int
	// FirstBC is the bunch crossing of the timeframe from which the blocks count their time.
	FirstBC int
	// LastBin is the latest time bin that a sound block can be in, whatever the descriptor says.
	LastBin int
}

// Outlines yields a region's pages that are not known to be faulty, one endpoint after the other.
func (x *Index) Outlines(cru int) iter.Seq[*Outline] {
	return func(yield func(*Outline) bool) {
		var o Outline
		region := &x.regions[cru]
		for half, pages := range region.halves {
			for i := range pages {
				if pages[i].fault != nil {
					continue
				}
				o = pages[i].outline(region.successor(pages[i+1:]))
				o.Half, o.LastBin = half, min(o.LastBin, x.window.LastBin)
				if !yield(&o) {
					return
				}
			}
		}
	}
}

func (p *page) outline(next *page) Outline {
	const latestBlockBC = 0xFFF
	o := Outline{
		Data: p.data, End: len(p.data), Blocks: int(p.blocks), LeastSamples: int(p.samples), MostSamples: int(p.samples),
		FirstBC: geometry.BCsPerOrbit * int(p.orbit),
	}
	switch p.format {
	case zspage.FormatDense:
		o.Begin, o.End = int(p.dataOffset), p.payloadEnd()
		if p.joins(next) {
			o.Tail = min(int(next.dataOffset)-zspage.RDHSize, maxBlockSize)
		} else if p.continues() {
			o.Blocks, o.LeastSamples = o.Blocks-1, max(0, o.MostSamples-maxBlockSamples)
		}
	case zspage.FormatLinks:
		o.Begin, o.FirstBC = zspage.RDHSize+zspage.DescriptorSize*(1+int(p.dataOffset)), o.FirstBC+int(p.startBC)
	default:
		o.Begin, o.Blocks = zspage.RDHSize+zspage.RowDescriptorSize, int(p.span)
		o.FirstBC, o.LastBin = geometry.BCsPerBin*int(p.firstBin), p.endBin()
		return o
	}
	o.LastBin = (o.FirstBC + latestBlockBC) / geometry.BCsPerBin
	return o
}
