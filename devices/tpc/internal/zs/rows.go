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
	// The copy leaves room to read past the last record.
	data, at := d.joined[:copy(d.joined[:], p.data)], zspage.RDHSize+zspage.RowDescriptorSize
	for i := range int(p.span) {
		at += at & 1
		if at+2 > len(data) {
			return p.overrun(i)
		}
		rows := le.Uint16(data[at:]) & rowBits
		if rows>>(endRow-firstRow) != 0 {
			return p.faultf(Damaged, "block %d names row %d of an endpoint with %d", i, bits.Len16(rows)-1, endRow-firstRow)
		}
		offsets := at
		if at += 2 * max(1, bits.OnesCount16(rows)); at > len(data) {
			return p.overrun(i)
		}
		for record := 0; rows != 0; record, rows = record+1, rows&(rows-1) {
			if offset := int(le.Uint16(data[offsets+2*record:])); record > 0 && offset != at {
				return p.faultf(Damaged, "block %d puts a row at byte %d, but the one before ends at %d", i, offset, at)
			}
			size, fault := d.decodeRow(out, p, data[at:], firstRow+bits.TrailingZeros16(rows), i)
			if fault != nil {
				return fault
			}
			at += size
		}
	}
	return nil
}

// decodeRow decodes a row record of the page's i-th block, and returns its size.
func (d *Decoder) decodeRow(out *buffer, p *page, record []byte, row, i int) (int, *Fault) {
	if len(record) == 0 || len(record) <= 2*int(record[0]) {
		return 0, p.overrun(i)
	}
	runs := record[1 : 1+2*int(record[0])]
	if len(runs) == 0 {
		return 0, p.faultf(Damaged, "row %d of block %d has no run", row, i)
	}
	columns, amplitudes := out.spare(len(rowSamples{}))
	n, pads := 0, geometry.Pads(row)
	for r := 0; r+1 < len(runs); r += 2 {
		pad, end := int(runs[r]), int(runs[r+1])
		if end <= n {
			return 0, p.faultf(Damaged, "the sample counts in row %d of block %d do not rise", row, i)
		}
		if pad+end-n > pads {
			return 0, p.faultf(Damaged, "block %d reaches pad %d of row %d, which has %d", i, pad+end-n-1, row, pads)
		}
		for column := Column(row, pad); n < end; n, column = n+stepColumns, column+stepColumns {
			*(*[stepColumns]uint16)(columns[n:]) = [stepColumns]uint16(allColumns[column%Columns:])
		}
		n = end
	}
	width := 12
	if p.format == zspage.FormatRows10 {
		width = 10
	}
	size := 1 + len(runs) + packedSize(n, width)
	if size > len(record) {
		return 0, p.overrun(i)
	}
	if values := record[1+len(runs):]; d.vector && width == 12 {
		unpackVector((*rowSamples)(amplitudes), (*rowBytes)(values[:cap(values)]), n)
	} else {
		unpack(amplitudes[:n], values, width)
	}
	out.commit(n, int(p.firstBin)+i, 0)
	return size, nil
}

func (p *page) overrun(block int) *Fault {
	return p.faultf(Damaged, "block %d reaches beyond the payload", block)
}
