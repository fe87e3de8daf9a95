package track

import (
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// Size is that of a result.
type Size struct {
	Tracks int
	// Hits counts the clusters of all tracks, and Fitted those that the fit kept. A cluster that
	// two tracks share counts twice.
	Hits, Fitted int
	// LaterLegs counts the tracks that continue a looper.
	LaterLegs int
}

// Size returns that of the last timeframe's result.
func (t *Tracker) Size() Size {
	size := Size{Tracks: len(t.tracks)}
	for i := range t.tracks {
		size.Hits, size.Fitted = size.Hits+int(t.tracks[i].hits), size.Fitted+int(t.tracks[i].used)
		if t.tracks[i].firstLeg != int32(i) {
			size.LaterLegs++
		}
	}
	return size
}

// eachTrack visits the tracks on all threads.
func (t *Tracker) eachTrack(visit func(i int, tr *track)) {
	const batch = 1024
	inParallel(len(t.workers), (len(t.tracks)+batch-1)/batch, func(_, job int) {
		for i := job * batch; i < min((job+1)*batch, len(t.tracks)); i++ {
			visit(i, &t.tracks[i])
		}
	})
}

// WriteTracks overwrites a table that has [Size.Tracks] rows, and [Size.Fitted] clusters in all.
func (t *Tracker) WriteTracks(out *tpcdata.FittedTracks) {
	out.Bz, out.DriftVelocity, out.DriftDelay, out.Calibration = t.bz, t.driftMap.Velocity, t.driftMap.Delay, t.driftMap.Calibration
	offsets := out.Clusters.Offsets
	offsets[0] = 0
	for i := range t.tracks {
		offsets[i+1] = offsets[i] + int64(t.tracks[i].used)
	}
	t.eachTrack(func(i int, tr *track) {
		out.Sector[i], out.X[i], out.Y[i], out.Z[i] = tr.sector, tr.x, tr.y, tr.z
		out.SinPhi[i], out.Tgl[i], out.QPt[i], out.Chi2[i] = tr.sin, tr.tgl, tr.qPt, tr.chi2
		out.Covariance[i] = [15]float32{
			tr.yy,
			0, tr.zz,
			tr.sy, 0, tr.ss,
			0, tr.tz, 0, tr.tt,
			tr.qy, 0, tr.qs, 0, tr.qq,
		}
		out.Time[i], out.TimeMin[i], out.TimeMax[i] = float32(tr.collision)/packing, float32(tr.allowed.from)/packing, float32(tr.allowed.to)/packing
		out.DEdx[i], out.DEdxInner[i], out.DEdxOuter[i], out.FirstLeg[i] = tr.dEdx[0], tr.dEdx[1], tr.dEdx[2], uint32(tr.firstLeg)
		clusters := out.Clusters.Row(i)[:0]
		for p := range t.chain(tr) {
			for _, entry := range t.hitsOf(p) {
				if entry&outlier == 0 {
					clusters = append(clusters, entry&clusterMask)
				}
			}
		}
	})
}

// WriteHits overwrites what compression needs: [Size.Tracks] tracks, [Size.Hits] hits and an
// owner for each cluster. A track has one leg here, and its outliers are not marked, because
// they too take less room attached.
func (t *Tracker) WriteHits(out *tpcdata.Tracks) {
	starts := make([]int, len(t.tracks)+1)
	for i := range t.tracks {
		starts[i+1] = starts[i] + int(t.tracks[i].hits)
	}
	clear(out.Hits.Leg)
	clear(out.Hits.Flags)
	owners := out.Owners.Track
	fill(owners, tpcdata.NoOwner)
	fill(out.Owners.Flags, tpcdata.OwnerBestLeg)
	// A cluster lies beside at most one track, and at most one takes it, which then counts.
	t.eachTrack(func(i int, tr *track) {
		for p := range t.chain(tr) {
			for _, cluster := range t.besideOf(p) {
				owners[cluster] = int32(i)
			}
		}
	})
	t.eachTrack(func(i int, tr *track) {
		out.QPt[i], out.Flags[i], out.HitCount[i] = tr.qPt, tpcdata.TrackValid, uint32(tr.hits)
		if tr.firstLeg != int32(i) && abs(tr.tgl) < abs(tr.qPt*t.detector.field)*steepestJunk {
			out.Flags[i] |= tpcdata.TrackMergedLooper
		}
		at := starts[i+1]
		for p := range t.chain(tr) {
			for _, entry := range t.hitsOf(p) {
				at--
				if out.Hits.Cluster[at] = entry & clusterMask; entry&shared == 0 {
					owners[entry&clusterMask] = int32(i)
				}
			}
			for _, entry := range t.overlapOf(p) {
				if entry&shared == 0 {
					owners[entry] = int32(i)
				}
			}
		}
	})
}

func fill[T any](column []T, value T) {
	const chunk = 1024
	for i := range min(len(column), chunk) {
		column[i] = value
	}
	for rest := range slices.Chunk(column, chunk) {
		copy(rest, column)
	}
}

// Tracks returns the last timeframe's tracks on the heap.
func (t *Tracker) Tracks() *tpcdata.FittedTracks {
	size := t.Size()
	n := size.Tracks
	out := &tpcdata.FittedTracks{
		Sector: make([]uint8, n), Covariance: make([][15]float32, n), FirstLeg: make([]uint32, n),
		Clusters: tpcdata.ClusterList{Offsets: make([]int64, n+1), Values: make([]uint32, size.Fitted)},
	}
	for _, column := range []*[]float32{
		&out.X, &out.Y, &out.Z, &out.SinPhi, &out.Tgl, &out.QPt, &out.Chi2,
		&out.Time, &out.TimeMin, &out.TimeMax, &out.DEdx, &out.DEdxInner, &out.DEdxOuter,
	} {
		*column = make([]float32, n)
	}
	t.WriteTracks(out)
	return out
}

// Hits returns what compression needs of the last timeframe, on the heap.
func (t *Tracker) Hits() *tpcdata.Tracks {
	size, clusters := t.Size(), t.window.clusters.Len()
	out := &tpcdata.Tracks{
		QPt: make([]float32, size.Tracks), Flags: make([]uint8, size.Tracks), HitCount: make([]uint32, size.Tracks),
		Hits:   tpcdata.TrackHits{Cluster: make([]uint32, size.Hits), Leg: make([]uint8, size.Hits), Flags: make([]uint8, size.Hits)},
		Owners: tpcdata.ClusterOwners{Track: make([]int32, clusters), Flags: make([]uint8, clusters)},
	}
	t.WriteHits(out)
	return out
}
