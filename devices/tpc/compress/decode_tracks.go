package compress

import (
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// trackDecoder decodes a share of the tracks.
type trackDecoder struct {
	*decoder
	tracks []uint32
	// For each place, first the number of this share's clusters, and then where the next one goes.
	cursors [newLeg]uint32
	lost    int

	group   group
	places  [lanes][]uint16
	targets []uint32
}

func (d *trackDecoder) count() error {
	for _, track := range d.tracks {
		places, ok := d.walk(d.places[0], track)
		if !ok {
			return corrupt("track %d steps to a row or sector that does not exist", track)
		}
		for _, place := range places {
			d.cursors[place%newLeg]++
		}
		d.places[0] = places
	}
	return nil
}

// walk returns the places of a track's clusters, reusing a buffer.
func (d *decoder) walk(buffer []uint16, track uint32) (places []uint16, ok bool) {
	from, to := d.starts[track]-track, d.starts[track+1]-track-1
	rowSteps, sectorSteps := d.in.Residuals.RowDiff[from:to], d.in.Residuals.SectorLegDiff[from:to]
	places = slices.Grow(buffer[:0], len(rowSteps)+1)[:len(rowSteps)+1]
	places[0] = placeOf(d.in.Tracks.Sector[track], d.in.Tracks.Row[track])
	return places, takeSteps(places[1:], places[0], rowSteps, sectorSteps, previousMask(d.in.Mode))
}

func takeSteps(places []uint16, first uint16, rowSteps, sectorSteps []uint8, keep uint32) (ok bool) {
	rowSteps, sectorSteps = rowSteps[:len(places)], sectorSteps[:len(places)]
	sector, row := uint32(first>>sectorShift), uint32(first&rowMask)
	for i, rowStep := range rowSteps {
		if rowStep >= geometry.Rows {
			return false
		}
		row = row&keep + uint32(rowStep)
		row = min(row, row-geometry.Rows) // unsigned, so the difference wins only if it is not negative
		sector &= keep
		var leg uint32
		if step := uint32(sectorSteps[i]); step != 0 {
			if step >= 2*geometry.Sectors {
				return false
			}
			sector, leg = (sector+step)%geometry.Sectors, step/geometry.Sectors*newLeg
		}
		places[i] = uint16(leg | sector<<sectorShift | row)
	}
	return true
}

func (d *trackDecoder) decode() {
	lengths := d.in.Tracks.Clusters
	for tracks := range slices.Chunk(d.tracks, window) {
		longestFirst(tracks, lengths)
		for tracks := range slices.Chunk(tracks, lanes) {
			d.group.reset(lengths[tracks[0]])
			for lane, track := range tracks {
				d.load(lane, track)
			}
			decodeTrackLanes(d.model, &d.group.first, d.group.hits)
			for lane, track := range tracks {
				d.store(lane, track)
			}
		}
	}
}

func (d *trackDecoder) load(lane int, track uint32) {
	places, _ := d.walk(d.places[lane], track)
	d.places[lane] = places
	t, at := &d.in.Tracks, d.starts[track]-track
	d.group.first.set(lane, head{place: int32(places[0]), pad: int32(t.Pad[track]), time: int32(t.Time[track]), qPt: int32(t.QPt[track])})
	loadResiduals(d.group.hits, lane, places[1:], d.in.Residuals.Pad[at:], d.in.Residuals.Time[at:])
	d.group.endLane(lane, len(places)-1, places[len(places)-1])
}

func loadResiduals(hits []hitLanes, lane int, places, pads []uint16, times []uint32) {
	hits, pads, times = hits[:len(places)], pads[:len(places)], times[:len(places)]
	for i, place := range places {
		hits[i].set(lane&(lanes-1), hit{place: int32(place), pad: int32(pads[i]), time: int32(times[i])})
	}
}

func (d *trackDecoder) store(lane int, track uint32) {
	places, out := d.places[lane], d.out
	d.targets = slices.Grow(d.targets[:0], len(places))
	targets := d.targets[:len(places)]
	for i, place := range places {
		targets[i] = d.cursors[place%newLeg]
		d.cursors[place%newLeg]++
	}
	for _, target := range targets[min(1+int(d.group.first.followed[lane]), len(targets)):] {
		out.Sector[target] = gap
		d.lost++
	}

	out.Pad[targets[0]], out.Time[targets[0]] = d.in.Tracks.Pad[track], d.in.Tracks.Time[track]
	scatterPositions(out.Pad, out.Time, d.group.hits, lane, targets[1:])
	in, at := &d.in.Attached, d.starts[track]
	scatter(out.QTot, in.QTot[at:], targets)
	scatter(out.QMax, in.QMax[at:], targets)
	scatter(out.Flags, in.Flags[at:], targets)
	scatter(out.SigmaPad, in.SigmaPad[at:], targets)
	scatter(out.SigmaTime, in.SigmaTime[at:], targets)
}

func scatterPositions(pads []uint16, times []uint32, hits []hitLanes, lane int, targets []uint32) {
	hits, times, lane = hits[:len(targets)], times[:len(pads)], lane&(lanes-1)
	for i, target := range targets {
		pads[target], times[target] = uint16(hits[i].pad[lane]), uint32(hits[i].time[lane])
	}
}
