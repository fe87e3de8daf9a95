package zs

import (
	"math/bits"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// linkColumns gives the column of each stream channel of a region. It has room for every link that
// five bits can name, so that the dense format's link can be checked after it has been used.
type linkColumns [32][geometry.StreamChannels]uint16

func newLinkColumns(wiring *geometry.Wiring) *[geometry.Regions]linkColumns {
	tables := new([geometry.Regions]linkColumns)
	for region := range tables {
		for link := range geometry.Links(region) {
			for stream := range geometry.StreamChannels {
				tables[region][link][stream] = uint16(Column(wiring.Pad(region, link, stream)))
			}
		}
	}
	return tables
}

// selectColumns writes the columns of the channels whose bits are set, and returns their number.
func selectColumns(columns []uint16, channels *[geometry.StreamChannels]uint16, masks [2]uint64) int {
	n := 0
	for mask := masks[0]; mask != 0; mask, n = mask&(mask-1), n+1 {
		columns[n] = channels[bits.TrailingZeros64(mask)%64]
	}
	for mask := masks[1]; mask != 0; mask, n = mask&(mask-1), n+1 {
		columns[n] = channels[64+bits.TrailingZeros64(mask)%16]
	}
	return n
}

// A block of format 3 is a header word, and then words of samples.
const (
	wordSize       = 16
	samplesPerWord = 10
)

// These have room for a link's largest block, and for whole-vector accesses.
type (
	linkBytes   [wordSize + wordSize*geometry.StreamChannels/samplesPerWord]byte
	linkSamples [geometry.StreamChannels + slack]uint16
)

func channelMasks(header []byte) [2]uint64 {
	return [2]uint64{le.Uint64(header), uint64(le.Uint16(header[8:]))}
}

// linkBlock decodes one block of format 3.
func linkBlock(source *linkBytes, channels *[geometry.StreamChannels]uint16, columns, amplitudes *linkSamples) {
	n, values := selectColumns(columns[:], channels, channelMasks(source[:])), source[wordSize:]
	for k := 0; k < n; k += samplesPerWord / 2 {
		word, five := le.Uint64(values), (*[5]uint16)(amplitudes[k:])
		five[0], five[1], five[2] = uint16(word&0xFFF), uint16(word>>12&0xFFF), uint16(word>>24&0xFFF)
		five[3], five[4], values = uint16(word>>36&0xFFF), uint16(word>>48&0xFFF), values[8:]
	}
}

// decodeLinks decodes a page of format 3.
func (d *Decoder) decodeLinks(out *buffer, p *page) *Fault {
	copy(d.joined[:], p.data) // leaves room to read past the last block
	at := zspage.RDHSize + wordSize + wordSize*int(p.dataOffset)
	if at > len(p.data) {
		return p.faultf(Damaged, "data offset %d is outside its payload", p.dataOffset)
	}
	table, regionLinks := &d.links[p.region()], geometry.Links(p.region())
	for i := range int(p.blocks) {
		if at+wordSize > len(p.data) {
			return p.overrun(i)
		}
		source := (*linkBytes)(d.joined[at:])
		header := source[:wordSize]
		masks := channelMasks(header)
		n := bits.OnesCount64(masks[0]) + bits.OnesCount64(masks[1])
		bin := geometry.Bin(int(p.orbit), int(p.startBC)+int(le.Uint16(header[10:])&0xFFF))
		words, link := int(header[11]>>4), int(header[13])
		at += wordSize + wordSize*words
		switch {
		case header[15] != zspage.LinkMagic:
			return p.faultf(Damaged, "the header of block %d ends in %#02x, not %#02x", i, header[15], zspage.LinkMagic)
		case at > len(p.data):
			return p.overrun(i)
		case n > samplesPerWord*words:
			return p.faultf(Damaged, "block %d has %d words for %d samples", i, words, n)
		case link >= regionLinks:
			return p.unknownLink(i, link)
		case bin > d.index.window.LastBin:
			return p.lateBlock(i, bin, d.index.window)
		}

		columns, amplitudes := (*linkSamples)(out.columns[out.used:]), (*linkSamples)(out.amplitudes[out.used:])
		if d.vector {
			linkBlockVector(source, &table[link], columns, amplitudes, d.ahead(at))
		} else {
			linkBlock(source, &table[link], columns, amplitudes)
		}
		out.commit(n, bin, 1<<link)
	}
	return nil
}

func (p *page) unknownLink(block, link int) *Fault {
	return p.faultf(Damaged, "block %d names link %d of a region with %d", block, link, geometry.Links(p.region()))
}

func (p *page) lateBlock(block, bin int, window Window) *Fault {
	return p.faultf(OutOfTime, "block %d is in time bin %d, but the limit is %d", block, bin, window.LastBin)
}
