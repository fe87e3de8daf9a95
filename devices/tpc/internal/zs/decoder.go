package zs

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// ErrNoWiring is returned for link-based data when there is no wiring map.
var ErrNoWiring = errors.New("link-based ZS data cannot be decoded without a wiring map")

// A Run is some of the samples of one time bin.
type Run struct {
	Bin        int
	Columns    []uint16 // see [Column]
	Amplitudes []uint16 // in quarter ADC counts, 0 to 4095
}

// A Decoder yields the samples of one region at a time, by rising time bin, with no pad twice in a bin.
//
// It streams: it holds one decoded page for each of the region's two endpoints and merges them, so
// the samples stay in the cache. That works only while the data is flawless and in order, because a
// fault can reach back: a skipped page takes with it the block that the page before left
// unfinished, and which of two samples is the duplicate depends on whole pages. At the first doubt
// the decoder therefore stops and reports [Decoder.Interrupted]. The caller discards what it has
// made of the region, calls [Decoder.Load], and reads again. That second reading is never interrupted.
type Decoder struct {
	links  *[geometry.Regions]linkColumns
	vector bool

	index       *Index
	region      *regionPages
	streams     [geometry.Halves]stream
	loaded      *buffer // the whole region, once Load was called
	interrupted bool

	run      Run
	binLinks uint32 // the links seen in the current bin
	padsFell bool   // a row record has runs that do not rise
	upcoming []byte // the page that is likely to be decoded next
	joined   [zspage.Size + 2*len(blockBytes{})]byte
}

// A stream is an endpoint's position in its pages.
type stream struct {
	page    buffer
	samples *buffer // page, or the loaded region
	blocks  []block // not yet yielded
	pages   []page  // not yet decoded
	// lastSample is, for row-based data, the bin and column of the latest sample as one number.
	lastSample int
}

// NewDecoder returns a decoder. The wiring may be nil if the data is row-based.
// With plain set, it uses no vector instructions.
func NewDecoder(wiring *geometry.Wiring, plain bool) *Decoder {
	d := &Decoder{vector: HasVector() && !plain}
	if wiring != nil {
		d.links = newLinkColumns(wiring)
	}
	return d
}

// Open turns to the start of the region that a CRU reads.
func (d *Decoder) Open(index *Index, cru int) error {
	if index.NeedsWiring() && d.links == nil {
		return ErrNoWiring
	}
	d.index, d.region, d.loaded = index, &index.regions[cru], nil
	d.Rewind(0)
	return nil
}

// Close lets go of the timeframe. The decoder can be opened again.
func (d *Decoder) Close() {
	d.index, d.region, d.loaded, d.upcoming, d.run = nil, nil, nil, nil, Run{}
	for i := range d.streams {
		d.streams[i] = stream{page: d.streams[i].page}
	}
}

// Rewind goes back to a time bin or, if the region is not loaded, to its start.
func (d *Decoder) Rewind(bin int) {
	d.interrupted, d.binLinks, d.padsFell, d.run = false, 0, false, Run{}
	for half := range d.streams {
		s := &d.streams[half]
		s.samples, s.blocks, s.pages, s.lastSample = &s.page, nil, nil, 0
		if d.loaded == nil {
			s.pages = d.region.halves[half]
		}
	}
	if d.loaded != nil {
		first, _ := slices.BinarySearchFunc(d.loaded.blocks, bin, func(b block, bin int) int { return cmp.Compare(int(b.bin), bin) })
		d.streams[0].samples, d.streams[0].blocks = d.loaded, d.loaded.blocks[first:]
	}
}

// Interrupted reports whether [Decoder.Next] stopped before the region's end.
func (d *Decoder) Interrupted() bool { return d.interrupted }

// Next returns the next run, or nil. The run is not empty, and is valid until the next call.
func (d *Decoder) Next() *Run {
	// Only now may a page be overwritten, since the last run lay in it.
	if len(d.streams[0].blocks) == 0 || len(d.streams[1].blocks) == 0 {
		d.refill(&d.streams[0])
		d.refill(&d.streams[1])
	}
	// The sign of the difference chooses, because a branch could not be predicted.
	s := &d.streams[uint32(d.streams[1].nextBin()-d.streams[0].nextBin())>>31]
	if len(s.blocks) == 0 || d.interrupted {
		return nil
	}
	b := &s.blocks[0]
	s.blocks = s.blocks[1:]
	if d.loaded == nil && !d.follows(b, s) {
		d.interrupted = true
		return nil
	}
	d.run.Bin, d.run.Columns, d.run.Amplitudes = int(b.bin), s.samples.columns[b.start:b.end], s.samples.amplitudes[b.start:b.end]
	return &d.run
}

func (s *stream) nextBin() int32 {
	if len(s.blocks) == 0 {
		return math.MaxInt32
	}
	return s.blocks[0].bin
}

// follows reports whether a stream's block is in order and certainly repeats no sample.
func (d *Decoder) follows(b *block, s *stream) bool {
	if int(b.bin) < d.run.Bin {
		return false
	}
	if b.links == 0 {
		// The endpoints share no row, so it is enough that the samples of each rise throughout.
		line, before := int(b.bin)*Columns, s.lastSample
		s.lastSample = line + int(s.samples.columns[b.end-1])
		return line+int(s.samples.columns[b.start]) > before && !d.padsFell
	}
	d.binLinks &^= uint32((d.run.Bin - int(b.bin)) >> 63) // all of them in a new bin
	repeated := (d.binLinks | repeatedLink) & b.links
	d.binLinks |= b.links
	return repeated == 0
}

// refill decodes an endpoint's pages until one has samples.
func (d *Decoder) refill(s *stream) {
	for len(s.blocks) == 0 && len(s.pages) > 0 && !d.interrupted {
		p := &s.pages[0]
		s.pages = s.pages[1:]
		if p.fault != nil {
			continue
		}
		s.page.truncate(0, 0)
		d.interrupted = d.decode(&s.page, p, d.region.successor(s.pages)) != nil
		s.blocks = s.page.blocks
	}
}

// successor returns the page on which a block may continue, given the pages after its own, or nil.
func (r *regionPages) successor(later []page) *page {
	for i := range later {
		if later[i].fault == nil {
			return &later[i]
		}
		if r.adjacentOnly {
			break
		}
	}
	return nil
}

// decode appends a page's samples to out. After a fault, some may have been appended.
func (d *Decoder) decode(out *buffer, p, next *page) *Fault {
	start := out.used
	out.startPage()
	d.upcoming = cmp.Or(next, p).data
	var fault *Fault
	switch p.format {
	case zspage.FormatDense:
		fault = d.decodeDense(out, p, next)
	case zspage.FormatLinks:
		fault = d.decodeLinks(out, p)
	default:
		fault = d.decodeRows(out, p)
	}
	found, unseen := out.used-start, 0
	if p.continues() && !p.joins(next) {
		unseen = maxBlockSamples
	}
	if fault == nil && (int(p.samples) < found || int(p.samples) > found+unseen) {
		return p.faultf(Damaged, "its descriptor counts %d samples, but it holds %d", p.samples, found)
	}
	return fault
}

// ahead returns what the kernels are to prefetch while they decode this byte of a page.
func (d *Decoder) ahead(at int) *byte { return &d.upcoming[min(at, len(d.upcoming)-1)] }
