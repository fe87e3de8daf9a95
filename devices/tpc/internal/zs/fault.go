package zs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
)

// Kind classifies what was lost.
type Kind uint8

// The kinds of fault.
const (
	Damaged   Kind = iota // the page contradicts the format, and is skipped
	OutOfTime             // the page lies outside the timeframe, and is skipped
	LostBlock             // a block that spans two pages lacks one of them; only the block is dropped
)

// A Fault names a page of which some or all data is lost.
type Fault struct {
	Kind   Kind
	FEEID  uint16 // the link, as the page's own header gives it
	Offset int64  // of the page, counted like [Payload.Offset]
	Cause  string
}

func (f Fault) Error() string {
	what := [...]string{Damaged: "damaged page skipped", OutOfTime: "out-of-time page skipped", LostBlock: "block dropped"}
	return fmt.Sprintf("link %d (CRU %d, endpoint %d), offset %d: %s: %s",
		f.FEEID, zspage.CRU(f.FEEID), halfOf(f.FEEID), f.Offset, what[f.Kind], f.Cause)
}

func (p *page) faultf(kind Kind, format string, args ...any) *Fault {
	return &Fault{Kind: kind, FEEID: p.feeID, Offset: p.offset, Cause: fmt.Sprintf(format, args...)}
}

// Faults lists the losses by offset. It is complete once every region has been decoded to its end.
func (x *Index) Faults() []Fault {
	faults := slices.Clone(x.homeless)
	for cru := range x.regions {
		for _, pages := range x.regions[cru].halves {
			for i := range pages {
				if pages[i].fault != nil {
					faults = append(faults, *pages[i].fault)
				} else {
					faults = appendLostBlocks(faults, pages, i)
				}
			}
		}
	}
	slices.SortStableFunc(faults, func(a, b Fault) int { return cmp.Compare(a.Offset, b.Offset) })
	return faults
}

// appendLostBlocks adds the blocks of which a good page holds only the start or only the end.
// A block shared with a skipped page is covered by that page's fault.
func appendLostBlocks(faults []Fault, pages []page, i int) []Fault {
	p := &pages[i]
	if p.format == zspage.FormatDense && p.dataOffset > zspage.RDHSize {
		lost := i == 0 && p.counter != 0
		if i > 0 {
			previous := &pages[i-1]
			lost = previous.fault == nil && !previous.continues() && !previous.precedes(p)
		}
		if lost {
			faults = append(faults, *p.faultf(LostBlock, "it starts on the page before counter %d, which is missing", p.counter))
		}
	}
	switch {
	case !p.continues():
	case i+1 == len(pages):
		faults = append(faults, *p.faultf(LostBlock, "it continues on the next page, but there is none"))
	case pages[i+1].fault == nil && !p.precedes(&pages[i+1]):
		faults = append(faults, *p.faultf(LostBlock,
			"it continues on the next page, but the page counter goes from %d to %d", p.counter, pages[i+1].counter))
	}
	return faults
}
