package compress

import (
	"cmp"
	"math"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/prefetch"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// attachment is the outcome of following the tracks. Its slices go by the input's tracks and hits.
type attachment struct {
	shares    [][]uint32
	hitStarts []uint32
	lengths   []uint16 // clusters attached to each track; they take the first of its hits' slots
	clusters  []uint32
	points    []point
}

// point is a track's first position, or a later residual.
type point struct {
	time       uint32
	pad, place uint16
}

func (e *Encoding) followTracks() error {
	tracks := e.in.Tracks
	if err := cmp.Or(checkConditions(e.in.Bz, e.in.MaxTimeBin), checkTracks(tracks, e.in.Clusters.Len())); err != nil {
		return err
	}
	if err := e.reject(); err != nil || e.settings.Mode&tpcdata.ModeTrackModel == 0 {
		return err
	}
	a := &e.attachment
	a.hitStarts, a.lengths = startsOf(tracks.HitCount), make([]uint16, tracks.Len())
	a.clusters, a.points = resize(a.clusters, len(tracks.Hits.Cluster)), resize(a.points, len(tracks.Hits.Cluster))
	a.shares = shares(e.orderTracks(), e.threads)
	m := newModel(e.in.Bz, e.in.MaxTimeBin)
	forEach(e.threads, len(a.shares), func(i int) { e.attach(m, a.shares[i]) })
	for _, length := range a.lengths {
		e.size.Tracks += min(int(length), 1)
		e.size.Attached += int(length)
	}
	e.size.Residuals = e.size.Attached - e.size.Tracks
	return nil
}

// orderTracks orders by sector and then by time, so that tracks in a window share cache lines of clusters.
func (e *Encoding) orderTracks() []uint32 {
	c, tracks := e.in.Clusters, e.in.Tracks
	keys := make([]uint64, 0, tracks.Len())
	for track, count := range tracks.HitCount {
		if count > 0 && tracks.Flags[track]&tpcdata.TrackValid != 0 {
			middle := tracks.Hits.Cluster[e.attachment.hitStarts[track]+count/2]
			keys = append(keys, uint64(c.Sector[middle])<<56|uint64(c.Time[middle])<<32|uint64(track))
		}
	}
	order := make([]uint32, len(keys))
	for i, key := range radixSort(keys, make([]uint64, len(keys)), 32) {
		order[i] = uint32(key)
	}
	return order
}

func (e *Encoding) attach(m *model, share []uint32) {
	var g group
	var seen sightings
	lengths := e.attachment.lengths
	for tracks := range slices.Chunk(share, window) {
		seen.gather(e, tracks)
		at := 0
		for i, track := range tracks {
			e.prefetchHits(ahead(tracks, i))
			e.pickHits(m, track, &seen, at)
			at += int(e.in.Tracks.HitCount[track])
		}
		longestFirst(tracks, lengths)
		for len(tracks) > 0 && lengths[tracks[len(tracks)-1]] == 0 {
			tracks = tracks[:len(tracks)-1]
		}
		for tracks := range slices.Chunk(tracks, lanes) {
			g.reset(lengths[tracks[0]])
			for lane, track := range tracks {
				e.load(&g, lane, track)
			}
			encodeTrackLanes(m, &g.first, g.hits)
			for lane, track := range tracks {
				e.keepFollowed(&g, lane, track)
			}
		}
	}
}

// sightings has the clusters of a window's hits, track after track.
type sightings struct {
	clusters, times []uint32
	owners          []int32
	pads            []uint16
	sectors, rows   []uint8
}

// gather takes one column at a time, so that its scattered reads overlap and have the cache to themselves.
func (s *sightings) gather(e *Encoding, tracks []uint32) {
	c, starts := e.in.Clusters, e.attachment.hitStarts
	s.clusters = s.clusters[:0]
	hitsOf := func(track uint32) []uint32 { return e.in.Tracks.Hits.Cluster[starts[track]:starts[track+1]] }
	for i, track := range tracks {
		prefetch.Slice(hitsOf(ahead(tracks, i)))
		s.clusters = append(s.clusters, hitsOf(track)...)
	}
	s.owners = gathered(s.owners, e.in.Tracks.Owners.Track, s.clusters)
	s.times, s.pads = gathered(s.times, c.Time, s.clusters), gathered(s.pads, c.Pad, s.clusters)
	s.sectors, s.rows = gathered(s.sectors, c.Sector, s.clusters), gathered(s.rows, c.Row, s.clusters)
}

func gathered[T any](buffer, from []T, indices []uint32) []T {
	buffer = resize(buffer, len(indices))
	gather(buffer, from, indices)
	return buffer
}

func (e *Encoding) prefetchHits(track uint32) {
	a, hits := &e.attachment, &e.in.Tracks.Hits
	from, to := a.hitStarts[track], a.hitStarts[track+1]
	prefetch.Slice(hits.Flags[from:to])
	prefetch.Slice(hits.Leg[from:to])
	prefetch.Slice(a.clusters[from:to])
	prefetch.Slice(a.points[from:to])
}

// pickHits attaches the hits that a track may have, which start at a row of the sightings. Only a cluster's
// owner touches its fate, so threads do not meet, and no cluster is stored twice.
func (e *Encoding) pickHits(m *model, track uint32, seen *sightings, at int) {
	a, hits := &e.attachment, &e.in.Tracks.Hits
	from, to := a.hitStarts[track], a.hitStarts[track+1]
	clusters, points, flags, legs := a.clusters[from:to], a.points[from:to], hits.Flags[from:to], hits.Leg[from:to]
	var length int
	var leg uint8
	for hit := len(flags) - 1; hit >= 0 && length < math.MaxUint16; hit-- {
		i := at + hit
		cluster := seen.clusters[i]
		if flags[hit]&tpcdata.HitRejected != 0 || seen.owners[i] != int32(track) || e.fates[cluster] != unattached {
			continue
		}
		p := point{time: seen.times[i], pad: seen.pads[i], place: placeOf(seen.sectors[i], seen.rows[i])}
		if int32(p.pad) > lastPad(m.rows[p.place&rowMask].pads) || int32(p.time) > m.lastTime {
			continue // the decoder would move it
		}
		if length > 0 && legs[hit] != leg {
			p.place |= newLeg
		}
		clusters[length], points[length], leg = cluster, p, legs[hit]
		e.fates[cluster] = attached
		length++
	}
	a.lengths[track] = uint16(length)
}

func (a *attachment) of(track uint32) (clusters []uint32, points []point) {
	from, to := a.hitStarts[track], a.hitStarts[track]+uint32(a.lengths[track])
	return a.clusters[from:to], a.points[from:to]
}

func (e *Encoding) load(g *group, lane int, track uint32) {
	_, points := e.attachment.of(track)
	first, qPt := points[0], qPtCode(e.in.Tracks.QPt[track])
	g.first.set(lane, head{place: int32(first.place), pad: int32(first.pad), time: int32(first.time), qPt: int32(qPt)})
	hits := g.hits[:len(points)-1]
	for i, p := range points[1:] {
		hits[i].set(lane&(lanes-1), hit{place: int32(p.place), pad: int32(p.pad), time: int32(p.time)})
	}
	g.endLane(lane, len(hits), points[len(hits)].place)
}

// keepFollowed takes a track's residuals, and gives back the clusters that the filter did not reach.
func (e *Encoding) keepFollowed(g *group, lane int, track uint32) {
	clusters, points := e.attachment.of(track)
	length := min(1+int(g.first.followed[lane]), len(clusters))
	for _, cluster := range clusters[length:] {
		e.fates[cluster] = unattached
	}
	e.attachment.lengths[track] = uint16(length)
	points, lane = points[1:length], lane&(lanes-1)
	hits := g.hits[:len(points)]
	for i := range points {
		points[i].pad, points[i].time = uint16(hits[i].pad[lane]), uint32(hits[i].time[lane])
	}
}

// writeTracks keeps the order of the input.
func (e *Encoding) writeTracks(out *tpcdata.Compressed) {
	a, c := &e.attachment, e.in.Clusters
	starts, numbers := startsOf(a.lengths), make([]uint32, len(a.lengths)+1)
	for track, length := range a.lengths {
		numbers[track+1] = numbers[track] + min(uint32(length), 1)
	}
	forEach(e.threads, len(a.shares), func(share int) {
		for tracks := range slices.Chunk(a.shares[share], window) {
			for i, track := range tracks {
				next := ahead(tracks, i)
				e.prefetchTrack(out, next, numbers[next], starts[next])
				if a.lengths[track] > 0 {
					e.writeTrack(out, track, numbers[track], starts[track])
				}
			}
			gatherTracks(out.Attached.QTot, c.QTot, a, tracks, starts)
			gatherTracks(out.Attached.QMax, c.QMax, a, tracks, starts)
			gatherTracks(out.Attached.Flags, c.Flags, a, tracks, starts)
			gatherTracks(out.Attached.SigmaPad, c.SigmaPad, a, tracks, starts)
			gatherTracks(out.Attached.SigmaTime, c.SigmaTime, a, tracks, starts)
		}
	})
}

// prefetchTrack asks for what writing a track reads and writes in sequence.
func (e *Encoding) prefetchTrack(out *tpcdata.Compressed, track, n, at uint32) {
	clusters, points := e.attachment.of(track)
	prefetch.Slice(clusters)
	prefetch.Slice(points)
	prefetchAttached(&out.Attached, at, at+uint32(len(points)))
	from, to := at-n, at-n+uint32(max(len(points)-1, 0))
	prefetchSteps(&out.Residuals, from, to)
	prefetchResiduals(&out.Residuals, from, to)
}

// gatherTracks takes one column for a whole window, so that its scattered reads have the cache to themselves.
func gatherTracks[T any](to, from []T, a *attachment, tracks, starts []uint32) {
	for _, track := range tracks {
		clusters, _ := a.of(track)
		gather(to[starts[track]:], from, clusters)
	}
}

// writeTrack stores the positions of an input track as track n, whose clusters start at a row of the attached ones.
func (e *Encoding) writeTrack(out *tpcdata.Compressed, track, n, at uint32) {
	clusters, points := e.attachment.of(track)
	t := &out.Tracks
	t.QPt[n], t.Clusters[n] = qPtCode(e.in.Tracks.QPt[track]), uint16(len(clusters))
	t.Sector[n], t.Row[n] = sectorAndRow(points[0].place)
	t.Time[n], t.Pad[n] = points[0].time, points[0].pad
	writeResiduals(&out.Residuals, at-n, points, uint16(previousMask(out.Mode)))
}

func writeResiduals(out *tpcdata.Residuals, at uint32, points []point, keep uint16) {
	previous, points := points[0].place&keep, points[1:]
	rowSteps, sectorSteps := out.RowDiff[at:][:len(points)], out.SectorLegDiff[at:][:len(points)]
	pads, times := out.Pad[at:][:len(points)], out.Time[at:][:len(points)]
	for i, p := range points {
		pads[i], times[i] = p.pad, p.time
	}
	for i, p := range points {
		sector, row := sectorAndRow(p.place)
		previousSector, previousRow := sectorAndRow(previous)
		rowSteps[i], sectorSteps[i] = stepModulo(previousRow, row, geometry.Rows), 0
		if p.place >= newLeg || sector != previousSector {
			sectorSteps[i] = stepModulo(previousSector, sector, geometry.Sectors) + uint8(p.place/newLeg)*geometry.Sectors
		}
		previous = p.place & keep
	}
}

func stepModulo(from, to uint8, period int) uint8 {
	step := int(to) - int(from)
	return uint8(step + step>>63&period)
}
