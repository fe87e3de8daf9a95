package calib

import "github.com/driftline-dpl/driftline/ccdb/payload"

// VDriftPath is where O2 keeps the drift velocity that it has measured with tracks.
const VDriftPath = "TPC/Calib/VDriftTgl"

// MicrosecondsPerBin is the duration of a time bin, as O2's drift calibration takes it.
const MicrosecondsPerBin = 0.1996

// VDrift says how electrons drift.
type VDrift struct {
	Velocity   float32 `unit:"cm/us"`
	TimeOffset float32 `unit:"us"` // 0 for old objects, which have none
}

// UnmarshalBinary decodes an o2::tpc::VDriftCorrFact, and applies its corrections to its reference values.
func (v *VDrift) UnmarshalBinary(data []byte) error {
	var stored struct {
		Velocity         float32 `root:"refVDrift"`
		Factor           float32 `root:"corrFact"`
		Offset           float32 `root:"refTimeOffset,optional"`
		OffsetCorrection float32 `root:"timeOffsetCorr,optional"`
	}
	if err := payload.Read(data, "o2::tpc::VDriftCorrFact", payload.SmallBytes, &stored); err != nil {
		return err
	}
	read := VDrift{Velocity: stored.Velocity * stored.Factor, TimeOffset: stored.Offset + stored.OffsetCorrection}
	if read.Velocity <= 0 || !payload.Finite(read.Velocity) || !payload.Finite(read.TimeOffset) {
		return payload.BadValue("a drift velocity of %v cm/us with a time offset of %v us", read.Velocity, read.TimeOffset)
	}
	*v = read
	return nil
}
