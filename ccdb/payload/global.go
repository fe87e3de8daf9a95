package payload

import "math"

// Where O2 keeps these objects.
const (
	OrbitResetPath  = "CTP/Calib/OrbitReset"
	GRPECSPath      = "GLO/Config/GRPECS"
	GRPMagFieldPath = "GLO/Config/GRPMagField"
)

// OrbitReset says when the orbit counter was 0.
type OrbitReset struct {
	Microseconds int64 `unit:"us"` // since 1970
}

// UnmarshalBinary takes the first element of O2's vector.
func (o *OrbitReset) UnmarshalBinary(data []byte) error {
	var times []int64
	if err := Read(data, "vector<Long64_t>", SmallBytes, &times); err != nil {
		return err
	}
	const latest = math.MaxInt64 / 2 // leaves room to add any number of orbits
	switch {
	case len(times) == 0:
		return BadValue("the list of reset times is empty")
	case times[0] < 0 || times[0] > latest:
		return BadValue("an orbit reset at %d us", times[0])
	}
	o.Microseconds = times[0]
	return nil
}

// GRPECS describes a run. Its masks have a bit for each of O2's detector numbers.
type GRPECS struct {
	Run uint32
	// Orbits is the length of a timeframe.
	Orbits         uint32
	StartMs, EndMs uint64 // since 1970
	ReadOut        uint32
	Continuous     uint32 // the other detectors are triggered
	Simulated      bool
	Period         string
}

// UnmarshalBinary decodes an o2::parameters::GRPECSObject.
func (g *GRPECS) UnmarshalBinary(data []byte) error {
	type mask struct {
		Bits uint32 `root:"v"`
	}
	var stored struct {
		Run        uint32 `root:"mRun"`
		Orbits     uint32 `root:"mNHBFPerTF"`
		Start      uint64 `root:"mTimeStart"`
		End        uint64 `root:"mTimeEnd"`
		ReadOut    mask   `root:"mDetsReadout"`
		Continuous mask   `root:"mDetsContinuousRO"`
		Simulated  bool   `root:"mIsMC,optional"`
		Period     string `root:"mDataPeriod,optional"`
	}
	if err := Read(data, "o2::parameters::GRPECSObject", SmallBytes, &stored); err != nil {
		return err
	}
	if stored.Orbits == 0 {
		return BadValue("a timeframe of 0 orbits")
	}
	*g = GRPECS{
		Run: stored.Run, Orbits: stored.Orbits, StartMs: stored.Start, EndMs: stored.End,
		ReadOut: stored.ReadOut.Bits, Continuous: stored.Continuous.Bits, Simulated: stored.Simulated, Period: stored.Period,
	}
	return nil
}

// GRPMagField has the magnets' currents, with their signs.
type GRPMagField struct {
	SolenoidCurrent float32 `root:"mL3Current" unit:"A"`
	DipoleCurrent   float32 `root:"mDipoleCurrent" unit:"A"`
	Uniform         bool    `root:"mUniformField"`
}

// UnmarshalBinary decodes an o2::parameters::GRPMagField.
func (g *GRPMagField) UnmarshalBinary(data []byte) error {
	var stored GRPMagField
	if err := Read(data, "o2::parameters::GRPMagField", SmallBytes, &stored); err != nil {
		return err
	}
	const beyondAnyMagnet = 1e6
	if !(math.Abs(float64(stored.SolenoidCurrent)) < beyondAnyMagnet) || !Finite(stored.DipoleCurrent) {
		return BadValue("currents of %v A in the solenoid and %v A in the dipole", stored.SolenoidCurrent, stored.DipoleCurrent)
	}
	*g = stored
	return nil
}

// Bz returns the solenoid's field in kG, with the very bits that O2 gives its track model.
func (g *GRPMagField) Bz() float32 {
	const fullField, fullCurrent float32 = 5.00668, 30000
	return fullField / fullCurrent * g.SolenoidCurrent
}
