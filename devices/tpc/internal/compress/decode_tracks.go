package compress

import (
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/prefetch"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// trackDecoder decodes a share of the tracks.
//
// Tracks lie scattered in the input, and their clusters in the output. So all memory is asked for well
// before its use, a little with each track, and a window's output is written a few columns at a time.
type trackDecoder struct {
	*decoder
	tracks []uint32
	// For each place, first the number of this share's clusters, and then where the next one goes.
	cursors [newLeg]uint32
	lost    int

	// The current window: its clusters, track after track, and the groups that its tracks form.
	places  []uint16
	targets []uint32 // in the output
	members []member
	groups  [window / lanes]group
	// stretches has the parts of the output that the window fills.
	stretches []stretch
}

// member is a track of the current window.
type member struct {
	track   uint32
	places  []uint16
	targets []uint32
}

type stretch struct{ from, to uint32 }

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

// walk makes some tracks the members of the window, and finds the places of their clusters.
func (d *trackDecoder) walk(tracks []uint32) error {
	in, total := &d.in.Residuals, 0
	for _, track := range tracks {
		total += int(d.starts[track+1] - d.starts[track])
	}
	d.places, d.targets, d.members = resize(d.places, total), resize(d.targets, total), resize(d.members, len(tracks))
	places, targets := d.places, d.targets
	for i, track := range tracks {
		from, to := d.residualsOf(ahead(tracks, i))
		prefetchSteps(in, from, to)

		from, to = d.residualsOf(track)
		length := 1 + to - from
		places[0] = placeOf(d.in.Tracks.Sector[track], d.in.Tracks.Row[track])
		if !takeSteps(places[1:length], places[0], in.RowDiff[from:], in.SectorLegDiff[from:], previousMask(d.in.Mode)) {
			return corrupt("track %d steps to a row or sector that does not exist", track)
		}
		d.members[i] = member{track, places[:length], targets[:length]}
		places, targets = places[length:], targets[length:]
	}
	return nil
}

func (d *trackDecoder) decode() error {
	for tracks := range slices.Chunk(d.tracks, window) {
		longestFirst(tracks, d.in.Tracks.Clusters)
		if err := d.walk(tracks); err != nil {
			return err
		}
		d.aim()
		for first := 0; first < len(tracks); first += lanes {
			d.follow(first)
		}
		d.store()
	}
	return nil
}

// aim finds the targets of the window's clusters.
func (d *trackDecoder) aim() {
	const usedPlaces, fewClusters = geometry.Sectors << sectorShift, 8
	before, targets := [usedPlaces]uint32(d.cursors[:]), d.targets[:len(d.places)]
	for i, place := range d.places {
		targets[i] = d.cursors[place%newLeg]
		d.cursors[place%newLeg]++
	}
	d.stretches = d.stretches[:0]
	for place, from := range &before {
		if to := d.cursors[place]; to-from > fewClusters {
			d.stretches = append(d.stretches, stretch{from, to})
		}
	}
}

// follow runs the track model for the group that starts with a member.
func (d *trackDecoder) follow(first int) {
	g, t, in := &d.groups[first/lanes], &d.in.Tracks, &d.in.Residuals
	g.reset(uint16(len(d.members[first].places)))
	for i := first; i < min(first+lanes, len(d.members)); i++ {
		d.prefetch(i)
		m, lane := &d.members[i], i-first
		at, _ := d.residualsOf(m.track)
		g.first.set(lane, head{place: int32(m.places[0]), pad: int32(t.Pad[m.track]), time: int32(t.Time[m.track]), qPt: int32(t.QPt[m.track])})
		loadResiduals(g.hits, lane, m.places[1:], in.Pad[at:], in.Time[at:])
		g.endLane(lane, len(m.places)-1, m.places[len(m.places)-1])
	}
	decodeTrackLanes(d.model, &g.first, g.hits)
}

// prefetch asks for a later member's residuals, for this one's other columns, and for its share of the output.
func (d *trackDecoder) prefetch(member int) {
	from, to := d.residualsOf(ahead(d.members, member).track)
	prefetchResiduals(&d.in.Residuals, from, to)
	track := d.members[member].track
	prefetchAttached(&d.in.Attached, d.starts[track], d.starts[track+1])
	for i := member; i < len(d.stretches); i += len(d.members) {
		out, from, to := d.out, d.stretches[i].from, d.stretches[i].to
		prefetch.Slice(out.Time[from:to])
		prefetch.Slice(out.Pad[from:to])
		prefetch.Slice(out.QTot[from:to])
		prefetch.Slice(out.QMax[from:to])
		prefetch.Slice(out.Flags[from:to])
		prefetch.Slice(out.SigmaPad[from:to])
		prefetch.Slice(out.SigmaTime[from:to])
	}
}

// loadResiduals, like the scattering loops, would lose its registers if it were inlined.
//
//go:noinline
func loadResiduals(hits []hitLanes, lane int, places, pads []uint16, times []uint32) {
	hits, pads, times = hits[:len(places)], pads[:len(places)], times[:len(places)]
	for i, place := range places {
		hits[i].set(lane&(lanes-1), hit{place: int32(place), pad: int32(pads[i]), time: int32(times[i])})
	}
}

// store writes the window's clusters.
func (d *trackDecoder) store() {
	in, out := &d.in.Attached, d.out
	for i, m := range d.members {
		g, lane := &d.groups[i/lanes], i%lanes
		for _, target := range m.targets[min(1+int(g.first.followed[lane]), len(m.targets)):] {
			out.Sector[target] = gap
			d.lost++
		}
		out.Pad[m.targets[0]], out.Time[m.targets[0]] = d.in.Tracks.Pad[m.track], d.in.Tracks.Time[m.track]
		scatterPositions(out.Pad, out.Time, g.hits, lane, m.targets[1:])
	}
	for _, m := range d.members {
		at := d.starts[m.track]
		scatterCharges(out.QTot, out.QMax, in.QTot[at:], in.QMax[at:], m.targets)
	}
	for _, m := range d.members {
		scatterShapes(out, in, d.starts[m.track], m.targets)
	}
}

//go:noinline
func scatterCharges(toTot, toMax, qTot, qMax []uint16, targets []uint32) {
	toMax, qTot, qMax = toMax[:len(toTot)], qTot[:len(targets)], qMax[:len(targets)]
	for i, target := range targets {
		toTot[target], toMax[target] = qTot[i], qMax[i]
	}
}

func scatterShapes(out *tpcdata.Clusters, in *tpcdata.AttachedClusters, at uint32, targets []uint32) {
	toFlags, toPad, toTime := out.Flags, out.SigmaPad[:len(out.Flags)], out.SigmaTime[:len(out.Flags)]
	flags, pad, time := in.Flags[at:][:len(targets)], in.SigmaPad[at:][:len(targets)], in.SigmaTime[at:][:len(targets)]
	for i, target := range targets {
		toFlags[target], toPad[target], toTime[target] = flags[i], pad[i], time[i]
	}
}

//go:noinline
func scatterPositions(pads []uint16, times []uint32, hits []hitLanes, lane int, targets []uint32) {
	hits, times, lane = hits[:len(targets)], times[:len(pads)], lane&(lanes-1)
	for i, target := range targets {
		pads[target], times[target] = uint16(hits[i].pad[lane]), uint32(hits[i].time[lane])
	}
}
