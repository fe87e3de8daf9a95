package cluster

import (
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

// A cell is one pad in one time bin: 0 without a sample, and otherwise 2 x charge + 1. That keeps
// the order of charges, and tells a sample without charge, which can be shared, from no sample.
type cell uint16

const (
	// candidateMark is set on a local maximum. Marked cells compare above all others.
	candidateMark cell = 1 << 15
	// unreachable is a threshold that no unmarked cell exceeds.
	unreachable cell = candidateMark - 1
)

func cellOf(charge int32) cell { return cell(2*charge + 1) }
func (c cell) charge() int32   { return int32(c &^ candidateMark >> 1) }

// Each peak votes for the cells around it. A cell can get at most 8 outer votes, which count 1, and 4 inner ones.
const innerVote = 16

// A line is one time bin of a region.
type line struct {
	cells [zs.Columns + lineSlack]cell
	votes [zs.Columns + lineSlack]uint8 // meaningful only where there is a sample
}

// lineSlack spares the neighbours of a column their bounds checks. It also starts every line on a cache
// line, and equal columns of different lines in different cache sets.
const lineSlack = 64

// A spot is a cell's position: its line's slot, then its column. Slots are time bins, counted from
// far enough before bin 0 for every neighbour to have one.
type spot int32

const (
	columnBits = 11      // of zs.Columns
	slotCount  = 1 << 17 // exceeds the bins of the longest timeframe, with margins
	oneBin     = spot(1) << columnBits
)

// A timeline has the line of each slot, and slack like a line's.
type timeline [slotCount + 8]*line

func startOf(bin int) spot { return spot(bin+margin) << columnBits }
func (s spot) slot() int   { return int(s>>columnBits) & (slotCount - 1) }
func (s spot) bin() int    { return int(s>>columnBits) - margin }
func (s spot) column() int { return int(s & (zs.Columns - 1)) }

var regionPlaces = func() (places [geometry.Regions][zs.Columns]place) {
	for region := range places {
		first, end := geometry.RegionRows(region)
		for row := first; row < end; row++ {
			for pad := range geometry.Pads(row) {
				places[region][zs.Column(row, pad)] = placeOf(int32(row-first), int32(pad), int32(geometry.Pads(row)))
			}
		}
	}
	return places
}()
