package zs

import (
	"sync"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// A Payload is a run of pages, such as one block of a timeframe file.
type Payload struct {
	Data   []byte
	Offset int64 // of Data in its file; used only to name faults
}

// A Window is the stretch of time that a timeframe covers.
type Window struct {
	FirstOrbit uint32
	LastBin    int // pages that reach beyond it are out of time
}

// An Index holds a timeframe's ZS pages by region. It refers to the payloads and does not copy them.
//
// Decoders may work on different regions at the same time. They mark the pages that they find
// damaged, so the methods that describe the good pages must not run beside them.
type Index struct {
	window   Window
	format   int
	regions  [geometry.CRUs]regionPages
	homeless []Fault // of pages that belong to no region
	foreign  int
}

type regionPages struct {
	halves [geometry.Halves][]page // each in the order of the payloads, skipped pages included
	// adjacentOnly stops a block from continuing across skipped pages; see [Decoder.Load].
	adjacentOnly bool
}

// NewIndex finds the ZS pages in the payloads and checks their headers, on up to threads goroutines.
func NewIndex(payloads []Payload, window Window, threads int) *Index {
	const payloadsPerThread = 64 // fewer are not worth a goroutine
	parts := make([][]page, max(1, min(threads, len(payloads)/payloadsPerThread)))
	foreign := make([]int, len(parts))
	var wg sync.WaitGroup
	for i := range parts {
		share := payloads[len(payloads)*i/len(parts) : len(payloads)*(i+1)/len(parts)]
		wg.Go(func() { parts[i], foreign[i] = readPages(share, window) })
	}
	wg.Wait()

	x := &Index{window: window, format: commonestFormat(parts)}
	for i, pages := range parts {
		x.distribute(pages)
		x.foreign += foreign[i]
	}
	return x
}

func readPages(payloads []Payload, window Window) (pages []page, foreign int) {
	expected := 0
	for _, payload := range payloads {
		expected += (len(payload.Data) + zspage.Size - 1) / zspage.Size
	}
	pages = make([]page, 0, expected)
	for _, payload := range payloads {
		for at := 0; at < len(payload.Data); at += zspage.Stride(payload.Data[at:]) {
			if p, ok := readPage(payload.Data[at:], payload.Offset+int64(at), window); ok {
				pages = append(pages, p)
			} else if zspage.UsedSize(payload.Data[at:]) != zspage.RDHSize {
				foreign++
			}
		}
	}
	return pages, foreign
}

// commonestFormat returns the format of most good pages, or 0 if there is none.
// A tie goes to the format that reached the count first.
func commonestFormat(parts [][]page) int {
	var counts [zspage.FormatDense + 1]int
	commonest := 0
	for _, pages := range parts {
		for i := range pages {
			if p := &pages[i]; p.fault == nil {
				if counts[p.format]++; counts[p.format] > counts[commonest] {
					commonest = int(p.format)
				}
			}
		}
	}
	return commonest
}

// distribute hands each run of pages from one endpoint to its region, in place if it is the first.
func (x *Index) distribute(pages []page) {
	for len(pages) > 0 {
		cru, half := zspage.CRU(pages[0].feeID), halfOf(pages[0].feeID)
		if cru >= geometry.CRUs {
			x.homeless = append(x.homeless, *pages[0].fault)
			pages = pages[1:]
			continue
		}
		n := 0
		for ; n < len(pages) && pages[n].feeID>>6 == pages[0].feeID>>6; n++ {
			if p := &pages[n]; p.fault == nil && int(p.format) != x.format {
				p.fault = p.faultf(Damaged, "it has format %d in a timeframe of format %d", p.format, x.format)
			}
		}
		if endpoint := &x.regions[cru].halves[half]; *endpoint == nil {
			*endpoint = pages[:n:n]
		} else {
			*endpoint = append(*endpoint, pages[:n]...)
		}
		pages = pages[n:]
	}
}

// good yields the pages that are not known to be faulty.
func (x *Index) good(yield func(*page) bool) {
	for cru := range x.regions {
		for _, pages := range x.regions[cru].halves {
			for i := range pages {
				if pages[i].fault == nil && !yield(&pages[i]) {
					return
				}
			}
		}
	}
}

// Window returns the stretch of time within which all decoded samples lie.
func (x *Index) Window() Window { return x.window }

// Format returns the timeframe's ZS format, or 0 if it has no data.
func (x *Index) Format() int { return x.format }

// Foreign returns the number of pages that were passed over because they hold other data than ZS.
func (x *Index) Foreign() int { return x.foreign }

// NeedsWiring reports whether the data is link-based, and so cannot be decoded without a wiring map.
func (x *Index) NeedsWiring() bool { return x.format >= zspage.FormatLinks }

// Samples returns an upper bound on the samples that decoding yields.
func (x *Index) Samples() int {
	n := 0
	for p := range x.good {
		n += int(p.samples)
	}
	return n
}

// EndBin returns the latest time bin that a good page's descriptor reaches.
func (x *Index) EndBin() int {
	end := 0
	for p := range x.good {
		end = max(end, p.endBin())
	}
	return end
}
