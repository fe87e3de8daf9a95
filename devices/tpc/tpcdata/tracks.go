package tpcdata

// Tracks is what compression needs to know of a timeframe's tracks. It travels as TPC/TRACKHITS
// and refers to the [Clusters] of the same timeframe.
type Tracks struct {
	QPt      []float32 `arrow:"q_pt" unit:"c/GeV"`
	Flags    []uint8   `arrow:"flags"`
	HitCount []uint32  `arrow:"hit_count"`

	Hits   TrackHits     `arrow:"hits"`
	Owners ClusterOwners `arrow:"owners"`
}

// Bits of [Tracks.Flags].
const (
	TrackValid        = 1 << iota // was fitted; other tracks can still own clusters
	TrackMergedLooper             // continues another track's helix
)

// Len returns the number of tracks.
func (t *Tracks) Len() int { return len(t.QPt) }

// TrackHits has a row per hit, track after track. Compression walks a track's hits from last
// to first, and predicts best if that leads away from the beam.
type TrackHits struct {
	Cluster []uint32 `arrow:"cluster"` // a row of [Clusters]
	Leg     []uint8  `arrow:"leg"`     // numbers the half-turns of a looping track
	Flags   []uint8  `arrow:"flags"`
}

// HitRejected is the bit of [TrackHits.Flags] for a hit that the fit left out.
const HitRejected = 1

// ClusterOwners has a row per cluster.
type ClusterOwners struct {
	Track []int32 `arrow:"track"` // a row of [Tracks], or [NoOwner]
	Flags []uint8 `arrow:"flags"`
}

// NoOwner is the track of a cluster that belongs to none.
const NoOwner = -1

// Bits of [ClusterOwners.Flags].
const (
	OwnerBestLeg = 1 << iota // the cluster lies on its owner's best leg
	OwnerSteep               // the owner runs nearly along the pad row there
)
