package compress

import "github.com/driftline-dpl/driftline/devices/tpc/geometry"

// takeStepsVector is [takeSteps] for differences, or nil where the processor has none. It takes up to
// vectorSteps too many, and fails if one of those is wrong.
var takeStepsVector func(places []uint16, first uint16, rowSteps, sectorSteps []uint8) (ok bool)

const vectorSteps = 8

// takeSteps finds the places that follow a track's first. It may overwrite their spare capacity.
func takeSteps(places []uint16, first uint16, rowSteps, sectorSteps []uint8, keep uint32) (ok bool) {
	if takeStepsVector != nil && keep != 0 && min(cap(places), len(rowSteps), len(sectorSteps)) >= len(places)+vectorSteps &&
		takeStepsVector(places, first, rowSteps, sectorSteps) {
		return true
	}
	rowSteps, sectorSteps = rowSteps[:len(places)], sectorSteps[:len(places)]
	sector, row := uint32(first>>sectorShift), uint32(first&rowMask)
	for i, rowStep := range rowSteps {
		if rowStep >= geometry.Rows {
			return false
		}
		row = row&keep + uint32(rowStep)
		sector &= keep
		var leg uint32
		if step := uint32(sectorSteps[i]); step != 0 {
			if step >= 2*geometry.Sectors {
				return false
			}
			sector, leg = (sector+step)%geometry.Sectors, step/geometry.Sectors*newLeg
		}
		places[i] = uint16(leg | sector<<sectorShift | row%geometry.Rows)
	}
	return true
}
