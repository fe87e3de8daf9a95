package zsenc

import (
	"encoding/binary"
	"math"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

var le = binary.LittleEndian

// page is what the descriptor of the page being filled will say.
type page struct {
	open              bool
	start             int // in the endpoint's data
	firstBin, lastBin int
	blocks, samples   int
	dataOffset        int
	flags             byte
}

func (p *page) count(bin, blocks, samples int) {
	if p.blocks == 0 {
		p.firstBin = bin
	}
	p.lastBin, p.blocks, p.samples = bin, p.blocks+blocks, p.samples+samples
}

// endpoint cuts the blocks of one half into pages, and the pages into orbits.
type endpoint struct {
	config    *Config
	cru, half int
	firstLane int
	lanes     uint32

	data          []byte
	orbitEnds     []int
	orbit         int
	triggerOrbits []int // those still to come
	page          page
	pagesInOrbit  int
	pages         int
}

func (e *endpoint) kind() int { return zspage.KindOf(e.config.Format) }

func (e *endpoint) fee() uint16 { return uint16(e.cru<<7 | e.half<<6 | e.kind()) }

func (e *endpoint) used() int { return len(e.data) - e.page.start }

// room returns the number of bytes that are free for blocks.
func (e *endpoint) room() int {
	if e.config.Format == zspage.FormatDense {
		return zspage.Size - zspage.DescriptorSize - e.used()
	}
	return zspage.Size - e.used()
}

func (e *endpoint) pad(bytes int) { e.data = append(e.data, make([]byte, bytes)...) }

func (e *endpoint) alignTo(multiple int) { e.pad(-e.used() & (multiple - 1)) }

// enterOrbit ends the orbits before this one. Those with a trigger get a page even without samples.
func (e *endpoint) enterOrbit(orbit int) {
	if orbit == e.orbit {
		return
	}
	e.endOrbit()
	for ; len(e.triggerOrbits) > 0 && e.triggerOrbits[0] <= orbit; e.triggerOrbits = e.triggerOrbits[1:] {
		if e.orbit = e.triggerOrbits[0]; e.orbit < orbit {
			e.openPage(geometry.FirstBin(e.orbit))
			e.endOrbit()
		}
	}
	e.orbit = orbit
}

func (e *endpoint) endOrbit() {
	if !e.page.open {
		return
	}
	if e.config.Format == zspage.FormatDense && e.room() < zspage.TriggerWordSize {
		lastBin := e.page.lastBin
		e.closePage(false)
		e.openPage(lastBin)
	}
	e.closePage(true)
	e.orbitEnds, e.pagesInOrbit = append(e.orbitEnds, len(e.data)), 0
}

func (e *endpoint) openPage(bin int) {
	e.page = page{open: true, start: len(e.data), firstBin: bin, lastBin: bin}
	e.pad(zspage.RDHSize)
	switch e.config.Format {
	case zspage.FormatDense:
		e.page.dataOffset = zspage.RDHSize
	case zspage.FormatLinks:
		e.pad(zspage.DescriptorSize)
	default:
		e.pad(zspage.RowDescriptorSize)
	}
}

// closePage completes the open page. Only the last page of an orbit is shorter than the full size.
func (e *endpoint) closePage(last bool) {
	dense := e.config.Format == zspage.FormatDense
	switch {
	case !last:
		e.pad(e.room())
	case dense:
		e.alignTo(zspage.TriggerWordSize + zspage.DescriptorSize)
		for _, entry := range e.config.Triggers[e.orbit] {
			e.data = le.AppendUint16(e.data, entry)
		}
		e.page.flags |= zspage.FlagTrigger
	default:
		e.alignTo(16)
	}
	descriptor := e.page.start + zspage.RDHSize
	if dense {
		descriptor = len(e.data)
		e.pad(zspage.DescriptorSize)
	}
	e.putDescriptor(e.data[descriptor:])
	e.putRDH(e.data[e.page.start:], last)
	e.page.open = false
}

func (e *endpoint) putDescriptor(dst []byte) {
	p := &e.page
	span := p.lastBin - p.firstBin
	if e.config.Format <= zspage.FormatRows12 {
		span = p.blocks
	}
	if span > math.MaxUint8 {
		p.flags |= zspage.FlagLongSpan
	}
	_, start := geometry.OrbitOf(p.firstBin)
	dst[0], dst[1] = byte(e.config.Format), byte(span)
	le.PutUint16(dst[2:], uint16(e.cru))
	le.PutUint16(dst[4:], uint16(start))
	le.PutUint16(dst[6:], uint16(p.samples))
	if e.config.Format > zspage.FormatRows12 {
		le.PutUint16(dst[8:], uint16(p.dataOffset))
		le.PutUint16(dst[10:], uint16(p.blocks))
		dst[12], dst[15] = p.flags, zspage.DescriptorMagic
	}
}

// putRDH fills the raw data header of a page, as a readout card would.
func (e *endpoint) putRDH(page []byte, last bool) {
	const version, sourceTPC = 7, 3
	const orbitAndHeartbeat, timeframeStart = 0b11, 1 << 11
	page[0], page[1], page[5] = version, zspage.RDHSize, sourceTPC
	le.PutUint16(page[2:], e.fee())
	le.PutUint16(page[8:], uint16(len(page)))
	le.PutUint16(page[10:], uint16(len(page)))
	page[12], page[13] = byte(e.kind()), byte(e.pages)
	le.PutUint16(page[14:], uint16(e.cru|e.half<<12))
	le.PutUint32(page[20:], e.config.FirstOrbit+uint32(e.orbit))
	triggers := uint32(orbitAndHeartbeat)
	if e.orbit == 0 {
		triggers |= timeframeStart
	}
	le.PutUint32(page[32:], triggers)
	le.PutUint16(page[36:], uint16(e.pagesInOrbit))
	if last {
		page[38] = 1
	}
	le.PutUint32(page[48:], zspage.DetectorFieldZS)
	e.pages, e.pagesInOrbit = e.pages+1, e.pagesInOrbit+1
}

func (e *endpoint) finish() Endpoint {
	e.enterOrbit(math.MaxInt)
	if len(e.data) == 0 {
		e.orbit, e.orbitEnds = 0, []int{zspage.RDHSize}
		e.pad(zspage.RDHSize)
		e.putRDH(e.data, true)
	}
	result, start := Endpoint{FEE: e.fee()}, 0
	for _, end := range e.orbitEnds {
		result.Blocks, start = append(result.Blocks, e.data[start:end:end]), end
	}
	return result
}
