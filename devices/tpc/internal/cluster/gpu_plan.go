package cluster

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

// A piece is some consecutive regions, which the GPU takes together. Its tables only grow, so a
// copy of the struct undoes all that is added later.
type piece struct {
	firstCRU, endCRU int

	extents []extent
	open    extent // the last one, which may still grow

	pages     []gpuPage
	regions   []gpuRegion
	stretches []gpuStretch
	rows      []gpuRow
	surveys   []gpuSurvey

	samples, segments, tiles int // upper bounds
}

// An extent is host memory that is copied to the GPU at once.
type extent struct {
	data    []byte
	address int // in the piece's bytes
}

func (e *extent) end() int { return e.address + len(e.data) }

func (p *piece) reset(firstCRU int) {
	clear(p.extents[:cap(p.extents)])
	*p = piece{
		firstCRU: firstCRU, endCRU: firstCRU, extents: p.extents[:0],
		pages: p.pages[:0], regions: p.regions[:0], stretches: p.stretches[:0], rows: p.rows[:0], surveys: p.surveys[:0],
	}
}

// place returns the address of a page. One that follows the last closely in the same buffer
// shares its copy, along with the padding or foreign pages between them.
func (p *piece) place(page []byte) int {
	const (
		mostGap   = 64 << 10 // takes about as long as starting another copy
		alignment = 256
	)
	start := int(uintptr(unsafe.Pointer(unsafe.SliceData(page))) - uintptr(unsafe.Pointer(unsafe.SliceData(p.open.data))))
	if gap := start - len(p.open.data); gap >= 0 && gap <= mostGap && start+len(page) <= cap(p.open.data) {
		p.open.data = p.open.data[:start+len(page)]
		return p.open.address + start
	}
	if len(p.open.data) > 0 {
		p.extents = append(p.extents, p.open)
	}
	p.open = extent{page, roundUp(p.open.end(), alignment)}
	return p.open.address
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// A planner describes the regions of a timeframe to the kernels.
type planner struct {
	settings *Settings
	index    *zs.Index
	examined []span
	cells    int    // of a tile
	covered  []span // by the region in work
}

// addRegion extends a piece by the next region.
func (l *planner) addRegion(p *piece) {
	cru := p.endCRU
	p.endCRU++
	if l.addPages(p, cru); len(l.covered) == 0 {
		return
	}
	sector, number := geometry.SplitCRU(cru)
	firstRow, endRow := geometry.RegionRows(number)
	middleRow, _ := geometry.HalfRows(number, 1)
	region := gpuRegion{
		firstStretch: uint32(len(p.stretches)), firstRow: uint32(len(p.rows)), cru: uint16(cru),
		halfRows: [3]uint8{0, uint8(middleRow - firstRow), uint8(endRow - firstRow)}, links: uint8(geometry.Links(number)),
	}
	lines := (l.cells - tileGap) / (geometry.Pads(endRow-1) + tileGap) // the last row is the widest
	l.addStretches(p, gpuStretch{firstRow: region.firstRow, rows: uint32(endRow - firstRow)}, lines-2*margin)
	region.endStretch = uint32(len(p.stretches))
	p.regions = append(p.regions, region)

	for row := firstRow; row < endRow; row++ {
		r := gpuRow{
			firstStretch: region.firstStretch, firstTile: uint32(p.tiles), tiles: region.endStretch - region.firstStretch,
			firstGain: uint32(cru*zs.Columns + zs.Column(row, 0)),
			cru:       uint16(cru), sector: uint8(sector), row: uint8(row), pads: uint8(geometry.Pads(row)),
		}
		r.perStride = 1<<24/r.stride() + 1
		r.firstExamined, r.endExamined = examinedPads(row)
		p.rows, p.tiles = append(p.rows, r), p.tiles+int(r.tiles)
	}
}

func examinedPads(row int) (first, end uint8) {
	end = uint8(geometry.Pads(row))
	for !examined(row, int(first)) {
		first++
	}
	for !examined(row, int(end)-1) {
		end--
	}
	return first, end
}

// addPages also notes the time bins in which the pages could have samples.
func (l *planner) addPages(p *piece, cru int) {
	// A segment has a header and a value, so it takes at least three bytes. A block of format 4 has
	// up to 15 links, one of format 3 has one, and one of rows may have a segment for each run.
	const segmentBytes = 3
	perBlock := [...]int{zspage.FormatRows10: zspage.Size, zspage.FormatRows12: zspage.Size, zspage.FormatLinks: 1, zspage.FormatDense: 15}[l.index.Format()]

	l.covered = l.covered[:0]
	for o := range l.index.Outlines(cru) {
		address := p.place(o.Data)
		if len(l.covered) > 0 {
			p.pages[len(p.pages)-1].tail = uint32(address + zspage.RDHSize)
		}
		segments := min(o.MostSamples, perBlock*o.Blocks, (o.End+o.Tail)/segmentBytes)
		p.pages = append(p.pages, gpuPage{
			address: uint32(address), firstSample: uint32(p.samples), firstSegment: uint32(p.segments), firstBC: int32(o.FirstBC),
			begin: uint16(min(o.Begin, o.End+1)), end: uint16(o.End), tailSize: uint16(o.Tail), blocks: uint16(o.Blocks),
			leastSamples: uint16(o.LeastSamples), mostSamples: uint16(o.MostSamples), mostSegments: uint16(segments),
			region: uint16(len(p.regions)), half: uint32(o.Half),
		})
		p.samples, p.segments = p.samples+o.MostSamples, p.segments+segments
		l.covered = cover(l.covered, span{o.FirstBC / geometry.BCsPerBin, o.LastBin + 1})
	}
	slices.SortFunc(l.covered, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := l.covered[:0]
	for _, next := range l.covered {
		merged = cover(merged, next)
	}
	l.covered = merged
}

// cover adds a span to a list, as part of the last one if it starts in that.
func cover(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].start <= next.start && next.start <= spans[last].end {
		spans[last].end = max(spans[last].end, next.end)
		return spans
	}
	return append(spans, next)
}

// addStretches cuts the covered time into stretches. None crosses the end of an examined span,
// where the set of noisy pads may change, and those within such a span make a survey.
func (l *planner) addStretches(p *piece, stretch gpuStretch, mostBins int) {
	examined, surveyed := l.examined, false
	for _, rest := range l.covered {
		for ; rest.start < rest.end; rest.start = int(stretch.end) {
			for len(examined) > 0 && examined[0].end <= rest.start {
				examined, surveyed = examined[1:], false
			}
			end := min(rest.end, rest.start+mostBins)
			if len(examined) > 0 {
				end = min(end, examined[0].end)
				if !surveyed {
					count, run := l.settings.noisyLimits(examined[0])
					p.surveys, surveyed = append(p.surveys, gpuSurvey{
						firstStretch: uint32(len(p.stretches)), start: int32(examined[0].start), countLimit: int32(count), runLimit: int32(run),
					}), true
				}
				p.surveys[len(p.surveys)-1].endStretch = uint32(len(p.stretches) + 1)
			}
			stretch.start, stretch.end = int32(rest.start), int32(end)
			p.stretches = append(p.stretches, stretch)
		}
	}
}
