package geometry

// The linear maps are those of the compression's track model. They ignore calibration and can
// never change, because stored residuals depend on them.
const (
	LinearCmPerBin  = 0.48828125
	LinearBinsPerCm = 2.048
)

// PadToY returns where a pad coordinate physically lies in the sector's frame.
// A whole number is the centre of a pad.
func PadToY(sector, row int, pad float32) float32 {
	return float32(Side(sector) * float32((pad-centrePad(row))*PadWidth(row)))
}

// YToPad is the inverse of [PadToY].
func YToPad(sector, row int, y float32) float32 {
	return Side(sector)*y/PadWidth(row) + centrePad(row)
}

func centrePad(row int) float32 { return float32(float32(Pads(row)-1) / 2) }

// Drift relates z to the time since a collision, in the absence of distortions.
type Drift struct {
	Velocity float32 // cm per time bin
	Delay    float32 // time bins that the electronics add
}

// NominalDrift is 2.58 cm/µs with a delay of one bin.
func NominalDrift() Drift { return Drift{Velocity: 0.514968, Delay: 1} }

// Z returns where a charge was made that is seen this many bins after its collision.
func (d Drift) Z(sector int, time float32) float32 {
	return float32(Side(sector) * (DriftLength - float32((time-d.Delay)*d.Velocity)))
}

// Time is the inverse of [Drift.Z].
func (d Drift) Time(sector int, z float32) float32 {
	return (DriftLength-float32(Side(sector)*z))/d.Velocity + d.Delay
}
