package tpcdata

// Compressed is a timeframe's clusters as columns of small numbers, ready for entropy coding.
// It is O2's CompressedClusters, travels as TPC/COMPCLUSTERS, and keeps O2's column names in Arrow.
// O2's counters are the lengths of the tables.
type Compressed struct {
	Tracks     CompressedTracks `arrow:"tracks"`
	Attached   AttachedClusters `arrow:"attached"`
	Residuals  Residuals        `arrow:"residuals"`
	Unattached Unattached       `arrow:"unattached"`
	Rows       RowCounts        `arrow:"rows"`
	Triggers   Triggers         `arrow:"triggers"`

	// Mode is a sum of [ModeTruncation], [ModeDifferences] and [ModeTrackModel].
	Mode uint8 `arrow:"nComppressionModes"`
	// Bz is the solenoid field that the track model was given, or [NotRecorded].
	Bz float32 `arrow:"solenoidBz" unit:"kG"`
	// MaxTimeBin is the timeframe's length, 0 for triggered data, or [NotRecorded].
	MaxTimeBin int32 `arrow:"maxTimeBin" unit:"time bin"`
}

// Bits of [Compressed.Mode].
const (
	ModeTruncation  = 1 << iota // charges and widths were rounded
	ModeDifferences             // positions are steps from the previous cluster
	ModeTrackModel              // clusters may be attached to tracks
)

// NotRecorded stands for the field or the timeframe's length in files that lack them.
const NotRecorded = -1000000

// CompressedTracks has a row per track, with the position of its first cluster.
type CompressedTracks struct {
	QPt      []uint8  `arrow:"qPtA"`
	Row      []uint8  `arrow:"rowA"`
	Sector   []uint8  `arrow:"sliceA"`
	Time     []uint32 `arrow:"timeA"`
	Pad      []uint16 `arrow:"padA"`
	Clusters []uint16 `arrow:"nTrackClusters"`
}

// AttachedClusters has a row per cluster of a track, track after track.
type AttachedClusters struct {
	QTot      []uint16 `arrow:"qTotA"`
	QMax      []uint16 `arrow:"qMaxA"`
	Flags     []uint8  `arrow:"flagsA"`
	SigmaPad  []uint8  `arrow:"sigmaPadA"`
	SigmaTime []uint8  `arrow:"sigmaTimeA"`
}

// Residuals has a row per attached cluster but the first of each track:
// its step in rows and sectors, and its distance from the track model's prediction.
type Residuals struct {
	RowDiff       []uint8  `arrow:"rowDiffA"`
	SectorLegDiff []uint8  `arrow:"sliceLegDiffA"`
	Pad           []uint16 `arrow:"padResA"`
	Time          []uint32 `arrow:"timeResA"`
}

// Unattached has a row per cluster outside tracks, by sector and then by pad row.
type Unattached struct {
	QTot      []uint16 `arrow:"qTotU"`
	QMax      []uint16 `arrow:"qMaxU"`
	Flags     []uint8  `arrow:"flagsU"`
	PadDiff   []uint16 `arrow:"padDiffU"`
	TimeDiff  []uint32 `arrow:"timeDiffU"`
	SigmaPad  []uint8  `arrow:"sigmaPadU"`
	SigmaTime []uint8  `arrow:"sigmaTimeU"`
}

// RowCounts has a row per pad row, at 152 x sector + row. Pad rows beyond its end are empty.
type RowCounts struct {
	Unattached []uint32 `arrow:"nSliceRowClusters"`
}

// Triggers has a row per trigger that the TPC reported, with absolute orbits.
type Triggers struct {
	Orbit         []uint32 `arrow:"orbit"`
	BunchCrossing []uint16 `arrow:"bunch_crossing"`
	Type          []uint8  `arrow:"type"`
}

// CompressedSize gives the lengths of the tables of a [Compressed].
type CompressedSize struct {
	Tracks, Attached, Residuals, Unattached, Rows, Triggers int
}

// Size returns the lengths of the tables.
func (c *Compressed) Size() CompressedSize {
	return CompressedSize{
		Tracks:     len(c.Tracks.QPt),
		Attached:   len(c.Attached.QTot),
		Residuals:  len(c.Residuals.Pad),
		Unattached: len(c.Unattached.QTot),
		Rows:       len(c.Rows.Unattached),
		Triggers:   len(c.Triggers.Orbit),
	}
}

// Len returns the number of stored clusters.
func (c *Compressed) Len() int { return len(c.Attached.QTot) + len(c.Unattached.QTot) }

// NewCompressed returns zeroed columns on the heap.
func NewCompressed(n CompressedSize) *Compressed {
	return &Compressed{
		Tracks: CompressedTracks{
			QPt: make([]uint8, n.Tracks), Row: make([]uint8, n.Tracks), Sector: make([]uint8, n.Tracks),
			Time: make([]uint32, n.Tracks), Pad: make([]uint16, n.Tracks), Clusters: make([]uint16, n.Tracks),
		},
		Attached: AttachedClusters{
			QTot: make([]uint16, n.Attached), QMax: make([]uint16, n.Attached), Flags: make([]uint8, n.Attached),
			SigmaPad: make([]uint8, n.Attached), SigmaTime: make([]uint8, n.Attached),
		},
		Residuals: Residuals{
			RowDiff: make([]uint8, n.Residuals), SectorLegDiff: make([]uint8, n.Residuals),
			Pad: make([]uint16, n.Residuals), Time: make([]uint32, n.Residuals),
		},
		Unattached: Unattached{
			QTot: make([]uint16, n.Unattached), QMax: make([]uint16, n.Unattached), Flags: make([]uint8, n.Unattached),
			PadDiff: make([]uint16, n.Unattached), TimeDiff: make([]uint32, n.Unattached),
			SigmaPad: make([]uint8, n.Unattached), SigmaTime: make([]uint8, n.Unattached),
		},
		Rows: RowCounts{Unattached: make([]uint32, n.Rows)},
		Triggers: Triggers{
			Orbit: make([]uint32, n.Triggers), BunchCrossing: make([]uint16, n.Triggers), Type: make([]uint8, n.Triggers),
		},
	}
}
