package zs

import (
	"encoding/binary"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

var le = binary.LittleEndian

func halfOf(feeID uint16) int { return int(feeID >> 6 & 1) }

// A page holds a ZS page's bytes and the fields of its header and descriptor.
type page struct {
	data   []byte // the used bytes
	offset int64
	fault  *Fault // set if the page is skipped

	orbit      int32 // counted from the timeframe's first
	firstBin   int32
	span       uint16
	startBC    uint16
	samples    uint16
	blocks     uint16
	dataOffset uint16
	feeID      uint16
	counter    uint16
	format     uint8
	flags      uint8
}

func (p *page) region() int     { return zspage.CRU(p.feeID) % geometry.Regions }
func (p *page) endBin() int     { return int(p.firstBin) + int(p.span) }
func (p *page) continues() bool { return p.flags&zspage.FlagContinues != 0 }

// precedes reports whether the counters put q right after p.
func (p *page) precedes(q *page) bool { return q.counter == p.counter+1 }

// payloadEnd returns where the blocks of a dense page must end.
func (p *page) payloadEnd() int {
	if p.flags&zspage.FlagTrigger != 0 {
		return len(p.data) - zspage.DescriptorSize - zspage.TriggerWordSize
	}
	return len(p.data) - zspage.DescriptorSize
}

// readPage checks the page at the start of data as far as its header and descriptor allow.
// It returns false for a page that is empty or is not ZS data.
func readPage(data []byte, offset int64, window Window) (page, bool) {
	p := page{offset: offset}
	if len(data) >= 4 {
		p.feeID = le.Uint16(data[2:])
	}
	switch {
	case len(data) < zspage.RDHSize:
		p.fault = p.faultf(Damaged, "its header is cut off after %d bytes", len(data))
	case !zspage.KnownRDH(data):
		p.fault = p.faultf(Damaged, "RDH version %d is not 6 or 7", data[0])
	case !zspage.IsZS(data):
		return p, false
	case zspage.CRU(p.feeID) >= geometry.CRUs:
		p.fault = p.faultf(Damaged, "the TPC has only %d CRUs", geometry.CRUs)
	case zspage.UsedSize(data) == zspage.RDHSize:
		return p, false
	case zspage.UsedSize(data) > min(len(data), zspage.Size):
		p.fault = p.faultf(Damaged, "its used size is %d bytes, but it has %d", zspage.UsedSize(data), min(len(data), zspage.Size))
	default:
		p.data = data[:zspage.UsedSize(data)]
		if p.fault = p.readDescriptor(); p.fault == nil {
			p.counter = le.Uint16(data[36:])
			p.fault = p.place(le.Uint32(data[20:]), window)
		}
	}
	return p, true
}

func (p *page) readDescriptor() *Fault {
	kind, size := zspage.Kind(p.feeID), zspage.DescriptorSize
	if kind == zspage.KindRows {
		size = zspage.RowDescriptorSize
	}
	if len(p.data) < zspage.RDHSize+size {
		return p.faultf(Damaged, "its used size of %d bytes leaves no room for its headers", len(p.data))
	}
	descriptor := p.data[zspage.RDHSize:]
	if kind == zspage.KindDense {
		descriptor = p.data[len(p.data)-size:]
	}
	p.format, p.span = descriptor[0], uint16(descriptor[1])
	p.startBC, p.samples = le.Uint16(descriptor[4:]), le.Uint16(descriptor[6:])

	switch cru := int(le.Uint16(descriptor[2:])); {
	case p.format < zspage.FormatRows10 || p.format > zspage.FormatDense:
		return p.faultf(Damaged, "format %d is not one of 1 to 4", p.format)
	case zspage.KindOf(int(p.format)) != kind:
		return p.faultf(Damaged, "format %d contradicts kind %d in its FEE id", p.format, kind)
	case cru != zspage.CRU(p.feeID):
		return p.faultf(Damaged, "CRU %d in its descriptor contradicts its FEE id", cru)
	case int(p.samples) > len(p.data)+maxBlockSamples:
		return p.faultf(Damaged, "%d samples cannot fit in %d bytes", p.samples, len(p.data))
	case kind == zspage.KindRows:
		return nil
	case descriptor[15] != zspage.DescriptorMagic:
		return p.faultf(Damaged, "its descriptor ends in %#02x, not %#02x", descriptor[15], zspage.DescriptorMagic)
	}
	p.dataOffset, p.blocks = le.Uint16(descriptor[8:]), le.Uint16(descriptor[10:])
	if kind == zspage.KindDense {
		return p.readDenseFlags(descriptor[12])
	}
	return nil
}

func (p *page) readDenseFlags(flags uint8) *Fault {
	p.flags = flags
	if flags&zspage.FlagLongSpan != 0 {
		p.span += 256
	}
	switch {
	case p.dataOffset < zspage.RDHSize || int(p.dataOffset) > p.payloadEnd():
		return p.faultf(Damaged, "data offset %d is outside its payload", p.dataOffset)
	case p.continues() && (len(p.data) != zspage.Size || p.blocks == 0):
		return p.faultf(Damaged, "its last block is said to continue, but it has %d blocks in %d bytes", p.blocks, len(p.data))
	}
	return nil
}

// place puts the page on the timeframe's time axis.
func (p *page) place(orbit uint32, window Window) *Fault {
	elapsed := orbit - window.FirstOrbit
	if int32(elapsed) < 0 {
		return p.faultf(OutOfTime, "orbit %d is before the timeframe's first, %d", orbit, window.FirstOrbit)
	}
	first := geometry.Bin(int(elapsed), int(p.startBC))
	if end := first + int(p.span); end > window.LastBin {
		return p.faultf(OutOfTime, "it reaches time bin %d (orbit %d), but the limit is %d", end, orbit, window.LastBin)
	}
	p.orbit, p.firstBin = int32(elapsed), int32(first)
	return nil
}
