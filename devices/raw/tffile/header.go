// Package tffile reads and writes the raw timeframe files (.tf) of ALICE's DataDistribution.
//
// A file is timeframes end to end. Each is a meta block that gives its size, an index, and
// data blocks. Every block is a DataHeader followed by a payload.
package tffile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
)

// Link names a stream of blocks, such as the pages of one readout link.
type Link struct {
	Origin      string // at most 4 bytes, such as TPC
	Description string // at most 16 bytes, such as RAWDATA
	SubSpec     uint32
}

func (l Link) String() string { return fmt.Sprintf("%s/%s/%d", l.Origin, l.Description, l.SubSpec) }

// Compare gives the order of links in a timeframe.
func (l Link) Compare(other Link) int {
	return cmp.Or(cmp.Compare(l.Description, other.Description),
		cmp.Compare(l.Origin, other.Origin), cmp.Compare(l.SubSpec, other.SubSpec))
}

// RawData is the description of a detector's pages.
const RawData = "RAWDATA"

// MarkLink names the block by which the simulator marks a timeframe as its own.
// The payload is [MarkSize] bytes: the fingerprint of its wiring map, little-endian.
func MarkLink() Link { return Link{Origin: "SIM", Description: "DRIFTLINE_MARK"} }

// MarkSize is the payload size of a [MarkLink] block.
const MarkSize = 8

// Identity says which timeframe a block belongs to.
type Identity struct {
	Run, Counter, FirstOrbit uint32
}

// Header is a block's DataHeader.
type Header struct {
	Link
	Identity           // version 1 has none of it, and version 2 only the first orbit
	Version     uint32 // 1 to 3
	Part, Parts uint32 // the block's place in its link's sequence
	Size        int64  // of the payload
	Offset      int64  // of the payload in the file, after decompression
}

// HasOrbit reports whether the header gives the timeframe's first orbit.
func (h *Header) HasOrbit() bool { return h.Version >= 2 && h.FirstOrbit != 0xFFFFFFFF }

const (
	magic          = "O2O2"
	dataHeaderType = "DataHead"
	serialisation  = "NONE"

	baseHeaderSize = 32 // the part that every header of a stack has
	headerSize     = 96 // in the current version
	currentVersion = 3
	maxStack       = 16
	flagChained    = 1

	metaDescription  = "FILE_STF_META"
	indexDescription = "FILE_STF_INDEX"
	formatVersion    = 1
	metaSize         = 24
	indexEntrySize   = 48

	originWidth      = 4
	descriptionWidth = 16
)

// Offsets in a DataHeader.
const (
	atHeaderSize           = 4
	atFlags                = 8
	atVersion              = 12
	atType                 = 16
	atSerialisation        = 24
	atDescription          = 32
	atOrigin               = 48
	atParts                = 52
	atPayloadSerialisation = 56
	atSubSpec              = 64
	atPart                 = 68
	atPayloadSize          = 72
	atFirstOrbit           = 80
	atCounter              = 84
	atRun                  = 88
)

var (
	le            = binary.LittleEndian
	sizeOfVersion = [...]int{1: 80, 2: 88, 3: headerSize}
)

// startsDataHeader reports whether raw starts like a DataHeader.
func startsDataHeader(raw []byte) bool {
	return len(raw) >= baseHeaderSize && string(raw[:atHeaderSize]) == magic &&
		string(raw[atType:atSerialisation]) == dataHeaderType
}

// decode fills h from a header that is long enough for its version.
func (h *Header) decode(raw []byte) {
	*h = Header{
		Link: Link{
			Origin:      text(raw[atOrigin:][:originWidth], h.Origin),
			Description: text(raw[atDescription:][:descriptionWidth], h.Description),
			SubSpec:     le.Uint32(raw[atSubSpec:]),
		},
		Version: le.Uint32(raw[atVersion:]),
		Part:    le.Uint32(raw[atPart:]),
		Parts:   max(1, le.Uint32(raw[atParts:])),
		Size:    int64(le.Uint64(raw[atPayloadSize:])),
	}
	if h.Version >= 2 {
		h.FirstOrbit = le.Uint32(raw[atFirstOrbit:])
	}
	if h.Version >= 3 {
		h.Counter, h.Run = le.Uint32(raw[atCounter:]), le.Uint32(raw[atRun:])
	}
}

// text returns a NUL-padded field, without allocating if it equals the previous value.
func text(field []byte, previous string) string {
	field, _, _ = bytes.Cut(field, []byte{0})
	if string(field) == previous {
		return previous
	}
	return string(field)
}

// appendTo encodes h in the current version.
func (h *Header) appendTo(dst []byte) []byte {
	var raw [headerSize]byte
	copy(raw[:], magic)
	le.PutUint32(raw[atHeaderSize:], headerSize)
	le.PutUint32(raw[atVersion:], currentVersion)
	copy(raw[atType:], dataHeaderType)
	copy(raw[atSerialisation:], serialisation)
	copy(raw[atDescription:], h.Description)
	copy(raw[atOrigin:], h.Origin)
	le.PutUint32(raw[atParts:], h.Parts)
	copy(raw[atPayloadSerialisation:], serialisation)
	le.PutUint32(raw[atSubSpec:], h.SubSpec)
	le.PutUint32(raw[atPart:], h.Part)
	le.PutUint64(raw[atPayloadSize:], uint64(h.Size))
	le.PutUint32(raw[atFirstOrbit:], h.FirstOrbit)
	le.PutUint32(raw[atCounter:], h.Counter)
	le.PutUint32(raw[atRun:], h.Run)
	return append(dst, raw[:]...)
}

// Recognise reports whether a file that starts with these bytes may be a raw timeframe file,
// plain or compressed. Four bytes are enough.
func Recognise(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) || isZstd(head) }

func isZstd(head []byte) bool {
	const frame, skippableFrame = 0xFD2FB528, 0x184D2A50
	return len(head) >= 4 && slices.Contains([]uint32{frame, skippableFrame}, le.Uint32(head))
}
