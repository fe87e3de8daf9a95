package compress

import (
	"errors"
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// nominalField is the size of the solenoid's field at full current, in kG.
const nominalField = 5.00668

func checkTracks(t *tpcdata.Tracks, clusters int) error {
	if !sameLengths(len(t.QPt), len(t.Flags), len(t.HitCount)) ||
		!sameLengths(len(t.Hits.Cluster), len(t.Hits.Leg), len(t.Hits.Flags)) {
		return errors.New("the tracks' columns differ in length")
	}
	if !sameLengths(len(t.Owners.Track), len(t.Owners.Flags), clusters) {
		return fmt.Errorf("the tracks give owners for %d clusters, but there are %d", len(t.Owners.Track), clusters)
	}
	hits := 0
	for track, count := range t.HitCount {
		if t.Flags[track]&tpcdata.TrackValid != 0 && math.IsNaN(float64(t.QPt[track])) {
			return fmt.Errorf("%w: track %d is valid, but its q/pT is NaN", ErrUnstorable, track)
		}
		hits += int(count)
	}
	if hits != len(t.Hits.Cluster) || max(hits, t.Len()) > math.MaxInt32 {
		return fmt.Errorf("%d tracks count %d hits, but there are %d", t.Len(), hits, len(t.Hits.Cluster))
	}
	for hit, cluster := range t.Hits.Cluster {
		if int(cluster) >= clusters {
			return fmt.Errorf("hit %d is cluster %d, but there are only %d", hit, cluster, clusters)
		}
	}
	return nil
}

// reject checks the owners, and gives each cluster its fate before any is attached.
func (e *Encoding) reject() error {
	fates := e.ownerFates()
	var offLeg [256]uint8 // by the flags of an owned cluster
	if e.settings.Rejection != RejectNothing {
		for flags := range offLeg {
			if flags&tpcdata.OwnerBestLeg == 0 || flags&tpcdata.OwnerSteep != 0 {
				offLeg[flags] = droppedJunk
			}
		}
	}
	e.fates = resize(e.fates, e.in.Clusters.Len())
	return inParallel(e.threads, geometry.Sectors, func(sector int) error {
		from, to := e.sectorRange(sector)
		owners := e.in.Tracks.Owners.Track[from:to]
		flags, out := e.in.Tracks.Owners.Flags[from:][:len(owners)], e.fates[from:][:len(owners)]
		for i, owner := range owners {
			index := uint(owner) + 1
			if index >= uint(len(fates)) {
				return fmt.Errorf("cluster %d is owned by track %d, but there are only %d", int(from)+i, owner, len(fates)-1)
			}
			out[i] = max(fates[index], offLeg[flags[i]]&^uint8(owner>>31))
		}
		return nil
	})
}

// ownerFates returns the fate of clusters without an owner, and then that of each track's clusters.
func (e *Encoding) ownerFates() []uint8 {
	tracks := e.in.Tracks
	fates := make([]uint8, 1+tracks.Len())
	if e.settings.Rejection == RejectNothing {
		return fates
	}
	if e.settings.Rejection == RejectJunkAndUnowned {
		fates[0] = droppedUnowned
	}
	var scale float32 = 1
	if abs(e.in.Bz) > 0.1 {
		scale = abs(e.in.Bz) / nominalField
	}
	for track, qPt := range tracks.QPt {
		if tracks.Flags[track]&tpcdata.TrackMergedLooper != 0 || abs(qPt*scale) > e.settings.JunkQPt {
			fates[1+track] = droppedJunk
		}
	}
	return fates
}
