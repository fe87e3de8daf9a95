package tpcdata

// DriftMap takes a cluster from its row, pad and time to space. It travels as TPC/DRIFTMAP, and
// package drift makes and reads it.
type DriftMap struct {
	// Shift is the sum of all distortion maps on one fixed grid, or empty if there is none.
	Shift       [][3]float32 `arrow:"shift" unit:"cm"`
	Velocity    float32      `arrow:"velocity" unit:"cm/time bin"`
	Delay       float32      `arrow:"delay" unit:"time bin"`
	Calibration string       `arrow:"calibration"`
}
