package tpc

import (
	"errors"
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

// solenoid is the option that replaces GRPMagField. A device embeds it, and declares that condition.
type solenoid struct {
	Bz *float32 `option:"bz" flag:"bz" help:"The solenoid field in kG, with its sign. It replaces the condition GRPMagField."`
}

func (s *solenoid) check() error {
	if s.Bz != nil && !(math.Abs(float64(*s.Bz)) < -tpcdata.NotRecorded) {
		return fmt.Errorf("--bz is %v; give the field in kG", *s.Bz)
	}
	return nil
}

// declare checks the option, and skips the condition if the option is given.
func (s *solenoid) declare(condition *dpl.Condition[payload.GRPMagField]) error {
	if s.Bz != nil {
		condition.Skip()
	}
	return s.check()
}

// require refuses a workflow in which nothing gives the field.
func (s *solenoid) require(setup *dpl.Setup) error {
	if s.Bz == nil && !setup.HasConditions {
		return errors.New("the field is not known: give --bz, as in --bz=-5.00668, or --ccdb")
	}
	return nil
}

// field returns the field in kG, for a device that requires it.
func (s *solenoid) field(tf *dpl.Timeframe, condition *dpl.Condition[payload.GRPMagField]) float32 {
	if s.Bz != nil {
		return *s.Bz
	}
	object, _ := condition.Get(tf)
	return object.Bz()
}

// length is that of a timeframe.
type length struct {
	orbits    int
	triggered bool
}

// triggeredLength is the last time bin that a CTF records for triggered data.
const triggeredLength = 0

func (l length) maxTimeBin() int32 {
	if l.triggered {
		return triggeredLength
	}
	return int32(geometry.MaxTimeBin(l.orbits))
}

// readout has the options that replace GRPECS. A device embeds it, and declares that condition.
type readout struct {
	Orbits    *int  `option:"orbits" flag:"orbits" help:"The orbits in a timeframe. It replaces the condition GRPECS."`
	Triggered *bool `option:"triggered" help:"The readout is triggered, as in laser runs. By default as GRPECS says if that is used, or else continuous."`
}

func (r *readout) isTriggered() bool { return r.Triggered != nil && *r.Triggered }

// given reports whether the options say all that GRPECS would.
func (r *readout) given() bool { return r.Orbits != nil || r.isTriggered() }

func (r *readout) check() error {
	if r.Orbits != nil && (*r.Orbits < 1 || *r.Orbits > geometry.MaxOrbits) {
		return fmt.Errorf("--orbits is %d, but must be from 1 to %d", *r.Orbits, geometry.MaxOrbits)
	}
	return nil
}

// declare checks the options, and skips the condition if they replace it.
func (r *readout) declare(condition *dpl.Condition[payload.GRPECS]) error {
	if r.given() {
		condition.Skip()
	}
	return r.check()
}

// require refuses a workflow in which nothing gives the length.
func (r *readout) require(setup *dpl.Setup) error {
	if !r.given() && !setup.HasConditions {
		return errors.New("the length of a timeframe is not known: give --orbits or --ccdb")
	}
	return nil
}

// byOptions returns the length without conditions, which by default is the longest that there can be.
func (r *readout) byOptions() length {
	if r.Orbits == nil {
		return length{geometry.MaxOrbits, r.isTriggered()}
	}
	return length{*r.Orbits, r.isTriggered()}
}

// length returns that of a timeframe.
func (r *readout) length(tf *dpl.Timeframe, condition *dpl.Condition[payload.GRPECS]) (length, error) {
	object, _ := condition.Get(tf)
	return r.lengthOf(tf.Run, object)
}

// lengthOf takes the run's GRPECS, which is nil if the options are given.
func (r *readout) lengthOf(run uint32, object *payload.GRPECS) (length, error) {
	l := r.byOptions()
	switch {
	case object == nil:
	case object.Run != run && object.Run != 0: // a snapshot need not record its run where a lookup sees it
		return l, fmt.Errorf("%s describes run %d, but this is run %d; give --orbits, or that run's conditions", payload.GRPECSPath, object.Run, run)
	case object.Orbits > geometry.MaxOrbits:
		return l, fmt.Errorf("%s gives a timeframe %d orbits, but it has at most %d", payload.GRPECSPath, object.Orbits, geometry.MaxOrbits)
	default:
		l = length{int(object.Orbits), r.Triggered == nil && ctf.Detectors(object.Continuous)&ctf.TPC == 0}
	}
	return l, nil
}
