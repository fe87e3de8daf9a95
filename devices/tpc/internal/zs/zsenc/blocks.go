package zsenc

import (
	"math/bits"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// appendPacked appends values as a little-endian bit stream, without their lowest dropped bits.
func appendPacked(dst []byte, amplitudes []uint16, dropped int) []byte {
	width := 12 - dropped
	var pending uint64
	filled := 0
	for _, amplitude := range amplitudes {
		pending |= uint64(amplitude>>dropped) << filled
		if filled += width; filled >= 32 {
			dst = le.AppendUint32(dst, uint32(pending))
			pending, filled = pending>>32, filled-32
		}
	}
	for ; filled > 0; pending, filled = pending>>8, filled-8 {
		dst = append(dst, byte(pending))
	}
	return dst
}

// encodeRows writes a bin in format 1 or 2. Rows that do not fit go to the next page.
func (r *Region) encodeRows(out *endpoint, lanes uint32, bin int) {
	const maxBins, maskSize, offsetSize = 255, 2, 2
	halfBit := uint16(out.half << 15)
	for lanes != 0 {
		if out.page.open && bin-out.page.firstBin >= maxBins {
			out.closePage(false)
		}
		if !out.page.open {
			out.openPage(bin)
		}
		emptyBins := max(0, bin-out.page.firstBin-out.page.blocks)
		room := out.room()&^1 - maskSize*emptyBins

		starts, taken := make([]int, 0, geometry.MaxRegionRows), uint32(0)
		r.block, r.amplitudes = r.block[:0], r.amplitudes[:0]
		for rest := lanes; rest != 0; rest &= rest - 1 {
			start, samples := len(r.block), len(r.amplitudes)
			r.appendRowRecord(&r.lanes[bits.TrailingZeros32(rest)])
			if offsetSize*(len(starts)+1)+len(r.block) > room {
				r.block, r.amplitudes = r.block[:start], r.amplitudes[:samples]
				break
			}
			starts, taken = append(starts, start), taken|rest&-rest
		}
		if taken != 0 {
			out.alignTo(2)
			for range emptyBins {
				out.data = le.AppendUint16(out.data, halfBit)
			}
			records := out.used() + offsetSize*len(starts)
			out.data = le.AppendUint16(out.data, uint16(taken>>out.firstLane)|halfBit)
			for _, start := range starts[1:] {
				out.data = le.AppendUint16(out.data, uint16(records+start))
			}
			out.data = append(out.data, r.block...)
			out.page.count(bin, emptyBins+1, len(r.amplitudes))
		}
		if lanes &^= taken; lanes != 0 {
			out.closePage(false)
		}
	}
}

// appendRowRecord adds a row's runs of pads and its samples to the scratch block.
func (r *Region) appendRowRecord(row *lane) {
	runs := len(r.block)
	r.block = append(r.block, 0)
	count, nextPad := byte(0), -1
	for word, mask := range row.occupied {
		for ; mask != 0; mask &= mask - 1 {
			pad := 64*word + bits.TrailingZeros64(mask)
			if pad != nextPad {
				r.block[runs]++
				r.block = append(r.block, byte(pad), 0)
			}
			count, nextPad = count+1, pad+1
			r.block[len(r.block)-1] = count
		}
	}
	first, dropped := len(r.amplitudes), 0
	if r.config.Format == zspage.FormatRows10 {
		dropped = 2
	}
	r.amplitudes = row.appendAmplitudes(r.amplitudes)
	r.block = appendPacked(r.block, r.amplitudes[first:], dropped)
}

// encodeLinks writes a bin in format 3: a block for each link.
func (r *Region) encodeLinks(out *endpoint, lanes uint32, bin int) {
	const maxSpan, wordSize, samplesPerWord, samplesPerHalfWord = 255, 16, 10, 5
	for ; lanes != 0; lanes &= lanes - 1 {
		link := bits.TrailingZeros32(lanes)
		lane := &r.lanes[link]
		r.amplitudes = lane.appendAmplitudes(r.amplitudes[:0])
		words := (len(r.amplitudes) + samplesPerWord - 1) / samplesPerWord
		if out.page.open && (bin-out.page.firstBin > maxSpan || wordSize*(1+words) > out.room()) {
			out.closePage(false)
		}
		if !out.page.open {
			out.openPage(bin)
		}
		bc := uint64(geometry.BCsPerBin * (bin - out.page.firstBin))
		out.data = le.AppendUint64(out.data, lane.occupied[0])
		out.data = le.AppendUint64(out.data, lane.occupied[1]|bc<<16|uint64(words)<<28|uint64(link)<<40|zspage.LinkMagic<<56)
		var payload [geometry.StreamChannels / samplesPerHalfWord]uint64
		for i, amplitude := range r.amplitudes {
			payload[i/samplesPerHalfWord] |= uint64(amplitude) << (12 * (i % samplesPerHalfWord))
		}
		for _, halfWord := range payload[:2*words] {
			out.data = le.AppendUint64(out.data, halfWord)
		}
		out.page.count(bin, 1, len(r.amplitudes))
	}
}

// encodeDense writes a bin in format 4: one block for all links, which may continue on the next page.
func (r *Region) encodeDense(out *endpoint, lanes uint32, bin int) {
	_, bc := geometry.OrbitOf(bin)
	r.block, r.amplitudes = le.AppendUint16(r.block[:0], uint16(bc<<4|bits.OnesCount32(lanes))), r.amplitudes[:0]
	for ; lanes != 0; lanes &= lanes - 1 {
		link := bits.TrailingZeros32(lanes)
		r.block = appendLinkHeader(r.block, link, &r.lanes[link])
		r.amplitudes = r.lanes[link].appendAmplitudes(r.amplitudes)
	}
	r.block = appendPacked(r.block, r.amplitudes, 0)

	if out.page.open && out.room() == 0 {
		out.closePage(false)
	}
	if !out.page.open {
		out.openPage(bin)
	}
	out.page.count(bin, 1, len(r.amplitudes))
	fits := min(out.room(), len(r.block))
	out.data = append(out.data, r.block[:fits]...)
	if fits < len(r.block) {
		out.page.flags |= zspage.FlagContinues
		out.closePage(false)
		out.openPage(bin)
		out.data = append(out.data, r.block[fits:]...)
		out.page.dataOffset = out.used()
	}
}

// appendLinkHeader appends the link's number and which of its channels have samples.
func appendLinkHeader(dst []byte, link int, lane *lane) []byte {
	const groups, allGroups, allGroupsBit = geometry.StreamChannels / 8, 1<<10 - 1, 1 << 5
	var masks [groups]byte
	groupMask, used := 0, 0
	for group := range groups {
		mask := byte(lane.occupied[group/8] >> (8 * (group % 8)))
		occupied := (int(mask) + 255) >> 8
		masks[used] = mask
		groupMask, used = groupMask|occupied<<group, used+occupied
	}
	if groupMask == allGroups {
		dst = append(dst, byte(link|allGroupsBit))
	} else {
		dst = append(dst, byte(link|groupMask>>8<<6), byte(groupMask))
	}
	return append(dst, masks[:used]...)
}
