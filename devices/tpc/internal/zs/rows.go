package zs

import (
	"math"
	"math/bits"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// These have room for the values of the largest row record, and for whole-vector accesses.
type (
	rowBytes   [math.MaxUint8*3/2 + slack]byte
	rowSamples [math.MaxUint8 + slack]uint16
)

// A run's columns are copied from allColumns in steps that most runs fit into, because a loop over
// its pads would end unpredictably.
const stepColumns = 8

var allColumns = func() (columns [Columns + stepColumns]uint16) {
	for i := range columns {
		columns[i] = uint16(i)
	}
	return columns
}()

// decodeRows decodes a page of format 1 or 2.
func (d *Decoder) decodeRows(out *buffer, p *page) *Fault {
	const rowBits = 0x7FFF // the top bit repeats the half
	firstRow, endRow := geometry.HalfRows(p.region(), halfOf(p.feeID))
	width := 12
	if p.format == zspage.FormatRows10 {
		width = 10
	}
	// The copy leaves room to read past the last record.
	end, at := copy(d.joined[:], p.data), zspage.RDHSize+zspage.RowDescriptorSize
	for i := range int(p.span) {
		at += at & 1
		if at+2 > end {
			return p.overrun(i)
		}
		rows := le.Uint16(d.joined[at:]) & rowBits
		if rows>>(endRow-firstRow) != 0 {
			return p.faultf(Damaged, "block %d names row %d of an endpoint with %d", i, bits.Len16(rows)-1, endRow-firstRow)
		}
		first, offsets := true, at
		if at += 2 * max(1, bits.OnesCount16(rows)); at > end {
			return p.overrun(i)
		}
		next := out.used
		for ; rows != 0; first, offsets, rows = false, offsets+2, rows&(rows-1) {
			if offset := int(le.Uint16(d.joined[offsets:])); offset != at && !first {
				return p.faultf(Damaged, "block %d puts a row at byte %d, but the one before ends at %d", i, offset, at)
			}
			row, runs := firstRow+bits.TrailingZeros16(rows), at+1
			if at = runs + 2*int(d.joined[at]); at > end {
				return p.overrun(i)
			}
			n, rising := spreadRuns((*rowSamples)(out.columns[next:]), d.joined[runs:at], Column(row, 0), geometry.Pads(row))
			if !rising {
				if fault := p.checkRuns(d.joined[runs:at], row, i); fault != nil {
					return fault
				}
				d.padsFell = true
			}
			amplitudes, values := (*rowSamples)(out.amplitudes[next:]), (*rowBytes)(d.joined[at:])
			if next, at = next+n, at+packedSize(n, width); at > end {
				return p.overrun(i)
			}
			if d.vector {
				unpackVector(amplitudes, values, n, width, d.ahead(at))
			} else {
				unpack(amplitudes[:n], values[:], width)
			}
		}
		out.commit(next-out.used, int(p.firstBin)+i, 0)
	}
	return nil
}

// spreadRuns writes the columns of a row record's runs, and returns their number. Unless the runs
// are sound and rise along the row, it says so, and only [page.checkRuns] can tell which.
func spreadRuns(columns *rowSamples, runs []byte, firstColumn, pads int) (n int, rising bool) {
	reached, flaws := 0, len(runs)-1 // a flaw sets the sign
	for r := 1; r < len(runs); r += 2 {
		pad, end := int(runs[r-1]), int(runs[r])
		flaws |= (pad - reached) | (end - n - 1)
		reached = pad + end - n
		for column := firstColumn + pad; ; column += stepColumns {
			*(*[stepColumns]uint16)(columns[uint8(n):]) = [stepColumns]uint16(allColumns[column&(Columns-1):])
			if n += stepColumns; n >= end {
				break
			}
		}
		n = end
	}
	return n, flaws|(pads-reached) >= 0
}

// checkRuns returns the first fault in the runs of a row record of the page's i-th block.
func (p *page) checkRuns(runs []byte, row, i int) *Fault {
	if len(runs) == 0 {
		return p.faultf(Damaged, "row %d of block %d has no run", row, i)
	}
	for n, pads := 0, geometry.Pads(row); len(runs) > 0; n, runs = int(runs[1]), runs[2:] {
		pad, count := int(runs[0]), int(runs[1])-n
		if count <= 0 {
			return p.faultf(Damaged, "the sample counts in row %d of block %d do not rise", row, i)
		}
		if pad+count > pads {
			return p.faultf(Damaged, "block %d reaches pad %d of row %d, which has %d", i, pad+count-1, row, pads)
		}
	}
	return nil
}

func (p *page) overrun(block int) *Fault {
	return p.faultf(Damaged, "block %d reaches beyond the payload", block)
}
