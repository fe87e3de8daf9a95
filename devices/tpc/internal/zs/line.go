// Package zs decodes and validates the TPC's zero-suppressed raw data, formats 1 to 4.
//
// An [Index] sorts a timeframe's pages by region and checks their headers. A [Decoder] then yields
// one region's samples in time order and checks the rest. A page that fails any check is skipped as
// if it had never been there, and is listed by [Index.Faults].
package zs

import "github.com/driftline-dpl/driftline/devices/tpc/geometry"

// A line is one time bin of a region: its rows side by side, with two unused columns after each so
// that no 5 x 5 square around a pad reaches another row. A sample's place is its column.
const (
	// Columns exceeds every column by more than 256. It is a power of two, so that indexing with
	// column%Columns needs no bounds check.
	Columns = 2048

	firstColumn = 8
	rowGap      = 2
)

var rowColumns = func() (columns [geometry.Rows]uint16) {
	for row := range columns {
		first, _ := geometry.RegionRows(geometry.RegionOf(row))
		columns[row] = uint16(firstColumn + geometry.PadOffset(row) - geometry.PadOffset(first) + rowGap*(row-first))
	}
	return columns
}()

// Column returns the place of a pad in the lines of its region. It is at least 8.
func Column(row, pad int) int { return int(rowColumns[row]) + pad }

// Width returns the column after a region's last pad.
func Width(region int) int {
	_, end := geometry.RegionRows(region)
	return Column(end-1, geometry.Pads(end-1))
}
