package zs

import (
	"math/bits"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// Limits of a block of format 4, whatever its bytes are. The slack is for whole-vector accesses.
const (
	maxBlockLinks   = 15
	maxBlockSamples = maxBlockLinks * geometry.StreamChannels
	maxBlockSize    = 2 + maxBlockLinks*12 + maxBlockSamples*3/2
	slack           = 64
)

// A block is decoded first and checked afterwards. These arrays make that safe.
type (
	blockBytes   [maxBlockSize + slack]byte
	blockSamples [maxBlockSamples + slack]uint16
)

// decodeDense decodes a page of format 4. The next page is where its last block may continue, and
// is nil if there is none.
func (d *Decoder) decodeDense(out *buffer, p, next *page) *Fault {
	data := p.data[p.dataOffset:cap(p.data)]
	payload := p.payloadEnd() - int(p.dataOffset)
	blocks, end := int(p.blocks), payload
	var tail []byte
	if p.joins(next) {
		tail = next.data[zspage.RDHSize:min(int(next.dataOffset), zspage.RDHSize+maxBlockSize)]
		end += len(tail)
	} else if p.continues() {
		blocks--
	}

	table, regionLinks := &d.links[p.region()], geometry.Links(p.region())
	at := 0
	for i := range blocks {
		if i+1 == blocks && tail != nil || len(data)-at < len(blockBytes{}) {
			// The copy joins a cut block, and leaves room to read a block that overruns.
			copy(d.joined[at:], data[at:payload])
			copy(d.joined[payload:], tail)
			data, tail = d.joined[:], nil
		}
		source := (*blockBytes)(data[at:])
		columns, amplitudes := (*blockSamples)(out.columns[out.used:]), (*blockSamples)(out.amplitudes[out.used:])
		var size, n int
		var links uint32
		if d.vector {
			size, n, links = denseBlockVector(source, table, columns, amplitudes, d.ahead(at))
		} else {
			size, n, links = denseBlock(source, table, columns, amplitudes)
		}
		at += size
		header := le.Uint16(source[:])
		bin := geometry.Bin(int(p.orbit), int(header>>4))
		switch {
		case at > end || at > payload && i+1 < blocks:
			return p.overrun(i)
		case links>>regionLinks != 0:
			return p.unknownLink(i, bits.Len32(links)-1)
		case bin > d.index.window.LastBin:
			return p.lateBlock(i, bin, d.index.window)
		case bits.OnesCount32(links) != int(header&15):
			links |= repeatedLink
		}
		out.commit(n, bin, links)
	}
	return nil
}

// joins reports whether the page's last block is completed by next, which may be nil.
func (p *page) joins(next *page) bool { return p.continues() && next != nil && p.precedes(next) }

// denseBlock decodes one block, and returns its size, its number of samples and the bit set of its links.
func denseBlock(source *blockBytes, table *linkColumns, columns, amplitudes *blockSamples) (size, n int, links uint32) {
	const allGroups = 1 << 5
	at := 2
	for range source[0] & 15 {
		head, groups := source[at], uint(0x3FF)
		if at++; head&allGroups == 0 {
			groups = uint(head>>6)<<8 | uint(source[at])
			at++
		}
		links |= 1 << (head % 32)
		var masks [2]uint64
		for ; groups != 0; groups, at = groups&(groups-1), at+1 {
			group := uint(bits.TrailingZeros(groups))
			masks[group/8%2] |= uint64(source[at]) << (group % 8 * 8)
		}
		n += selectColumns(columns[n:], &table[head%32], masks)
	}
	unpack(amplitudes[:n], source[at:], 12)
	return at + packedSize(n, 12), n, links
}
