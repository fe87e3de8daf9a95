package tpcdata

// FittedTracks has a row per track. It travels as TPC/TRACKS, and refers to the [Clusters] of
// the same timeframe. The parameters hold at the innermost cluster, in the frame of its sector,
// for a particle that moves away from the beam.
type FittedTracks struct {
	Sector []uint8   `arrow:"sector"`
	X      []float32 `arrow:"x" unit:"cm"`
	Y      []float32 `arrow:"y" unit:"cm"`
	Z      []float32 `arrow:"z" unit:"cm"`
	SinPhi []float32 `arrow:"sin_phi"`
	Tgl    []float32 `arrow:"tgl"` // pz/pT
	QPt    []float32 `arrow:"q_pt" unit:"c/GeV"`
	// Covariance is the lower triangle, row by row, for y, z, sin_phi, tgl and q_pt.
	Covariance [][15]float32 `arrow:"covariance"`
	Chi2       []float32     `arrow:"chi2"`

	// Time is that of the collision, which Z assumes. Any between TimeMin and TimeMax would
	// keep the track within the TPC.
	Time    []float32 `arrow:"time" unit:"time bin"`
	TimeMin []float32 `arrow:"time_min" unit:"time bin"`
	TimeMax []float32 `arrow:"time_max" unit:"time bin"`

	// DEdx is a truncated mean. The other two take only the inner or the outer chambers.
	DEdx      []float32 `arrow:"dedx" unit:"ADC/cm"`
	DEdxInner []float32 `arrow:"dedx_inner" unit:"ADC/cm"`
	DEdxOuter []float32 `arrow:"dedx_outer" unit:"ADC/cm"`

	// FirstLeg is the row of the first half-turn of a looper, or else the track's own.
	FirstLeg []uint32    `arrow:"first_leg"`
	Clusters ClusterList `arrow:"clusters,list"`

	Bz            float32 `arrow:"bz" unit:"kG"`
	DriftVelocity float32 `arrow:"drift_velocity" unit:"cm/time bin"`
	DriftDelay    float32 `arrow:"drift_delay" unit:"time bin"`
	// Calibration says where the drift came from, and which distortions were corrected.
	Calibration string `arrow:"calibration"`
}

// Len returns the number of tracks.
func (t *FittedTracks) Len() int { return len(t.QPt) }

// ClusterList has rows of [Clusters] for each track, from the inside outwards.
type ClusterList struct {
	Offsets []int64
	Values  []uint32
}

// Row returns the clusters of a track.
func (l ClusterList) Row(track int) []uint32 { return l.Values[l.Offsets[track]:l.Offsets[track+1]] }

// Field is the solenoid's, as a CTF records it. It travels as TPC/FIELD.
type Field struct {
	Bz float32 `arrow:"bz" unit:"kG"`
}
