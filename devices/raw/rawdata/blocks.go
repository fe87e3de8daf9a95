// Package rawdata holds the table in which raw data travels between devices.
package rawdata

import (
	"bytes"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
)

// Blocks has a row per block of a raw timeframe, in the order of the file. A detector's blocks
// travel as ORIGIN/RAWDATA, such as TPC/RAWDATA; each is a run of pages from one link.
type Blocks struct {
	Origin      [][4]byte  `arrow:"origin"`      // padded with NUL
	Description [][16]byte `arrow:"description"` // padded with NUL
	SubSpec     []uint32   `arrow:"sub_spec"`
	// FileOffset is where the payload starts in its file, after decompression.
	FileOffset []int64  `arrow:"file_offset" unit:"byte"`
	Payload    Payloads `arrow:"payload,list"`

	// Mark is the fingerprint of the wiring map with which the simulator made this timeframe,
	// or 0 if the simulator did not make it.
	Mark uint64 `arrow:"simulator_mark"`
}

// Len returns the number of blocks.
func (b *Blocks) Len() int { return len(b.SubSpec) }

// Link returns the link of one block.
func (b *Blocks) Link(i int) tffile.Link {
	return tffile.Link{
		Origin: string(bytes.TrimRight(b.Origin[i][:], "\x00")), Description: string(bytes.TrimRight(b.Description[i][:], "\x00")), SubSpec: b.SubSpec[i],
	}
}

// Payloads holds the payloads of all blocks end to end, without alignment.
type Payloads struct {
	Offsets []int64
	Values  []byte
}

// Row returns the payload of one block.
func (p Payloads) Row(i int) []byte { return p.Values[p.Offsets[i]:p.Offsets[i+1]] }
