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

	// The clusters of the current window, track after track.
	places  []uint16
	targets []uint32 // in the output
	group   group
}

// member is a track of the current window.
type member struct {
	track   uint32
	places  []uint16
	targets []uint32
}

func (d *trackDecoder) count() error {
	for tracks := range slices.Chunk(d.tracks, window) {
		if err := d.walk(tracks); err != nil {
			return err
		}
		for _, place := range d.places {
			d.cursors[place%newLeg]++
		}
	}
	return nil
}

// residualsOf returns a track's rows in the table of residuals.
func (d *decoder) residualsOf(track uint32) (from, to uint32) {
	return d.starts[track] - track, d.starts[track+1] - track - 1
}

// walk finds the places of a window's clusters.
func (d *trackDecoder) walk(tracks []uint32) error {
	in, total := &d.in.Residuals, 0
	for _, track := range tracks {
		from, to := d.residualsOf(track)
		warm(in.RowDiff[from:to])
		warm(in.SectorLegDiff[from:to])
		total += int(to-from) + 1
	}
	d.places = resize(d.places, total)
	places := d.places
	for _, track := range tracks {
		from, to := d.residualsOf(track)
		places[0] = placeOf(d.in.Tracks.Sector[track], d.in.Tracks.Row[track])
		if !takeSteps(places[1:][:to-from], places[0], in.RowDiff[from:], in.SectorLegDiff[from:], previousMask(d.in.Mode)) {
			return corrupt("track %d steps to a row or sector that does not exist", track)
		}
		places = places[1+to-from:]
	}
	return nil
}

func takeSteps(places []uint16, first uint16, rowSteps, sectorSteps []uint8, keep uint32) (ok bool) {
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

func (d *trackDecoder) decode() error {
	for tracks := range slices.Chunk(d.tracks, window) {
		longestFirst(tracks, d.in.Tracks.Clusters)
		if err := d.walk(tracks); err != nil {
			return err
		}
		d.aim()
		var members [lanes]member
		places, targets := d.places, d.targets
		for tracks := range slices.Chunk(tracks, lanes) {
			for lane, track := range tracks {
				length := d.in.Tracks.Clusters[track]
				members[lane] = member{track, places[:length], targets[:length]}
				places, targets = places[length:], targets[length:]
			}
			d.decodeGroup(members[:len(tracks)])
		}
	}
	return nil
}

// aim finds the targets of a window's clusters, and brings them into the cache.
func (d *trackDecoder) aim() {
	before := d.cursors
	d.targets = resize(d.targets, len(d.places))
	targets := d.targets[:len(d.places)]
	for i, place := range d.places {
		targets[i] = d.cursors[place%newLeg]
		d.cursors[place%newLeg]++
	}
	for place, from := range before[:geometry.Sectors<<sectorShift] {
		if to := d.cursors[place]; to-from > cacheLine/4 {
			warm(d.out.Time[from:to])
			warm(d.out.Pad[from:to])
			warm(d.out.QTot[from:to])
			warm(d.out.QMax[from:to])
			warm(d.out.Flags[from:to])
			warm(d.out.SigmaPad[from:to])
			warm(d.out.SigmaTime[from:to])
		}
	}
}

func (d *trackDecoder) decodeGroup(members []member) {
	for _, m := range members {
		from, to := d.residualsOf(m.track)
		warm(d.in.Residuals.Pad[from:to])
		warm(d.in.Residuals.Time[from:to])
		a, from, to := &d.in.Attached, d.starts[m.track], d.starts[m.track+1]
		warm(a.QTot[from:to])
		warm(a.QMax[from:to])
		warm(a.Flags[from:to])
		warm(a.SigmaPad[from:to])
		warm(a.SigmaTime[from:to])
	}
	d.group.reset(uint16(len(members[0].places)))
	for lane, m := range members {
		d.load(lane, m.track, m.places)
	}
	decodeTrackLanes(d.model, &d.group.first, d.group.hits)
	for lane, m := range members {
		d.store(lane, m.track, m.targets)
	}
}

func (d *trackDecoder) load(lane int, track uint32, places []uint16) {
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

func (d *trackDecoder) store(lane int, track uint32, targets []uint32) {
	out := d.out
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
