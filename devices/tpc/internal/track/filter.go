package track

import "math"

//go:generate go run ../../../../internal/kernelgen --output lanes filter.go smoother.go

const (
	sinSector = 0.34202014
	cosSector = 0.93969262
	// steepest is the largest sine of a track's angle to its sector's axis.
	steepest = 0.98

	pionMass        = 0.13957 // GeV
	radiationLength = 30000   // cm, of the gas
	leastLoss       = 1.6e-6  // GeV/cm
	// widestQPt is the spread of q/pT before any measurement, in c/GeV.
	widestQPt = 25
)

// state is a Kalman filter on a helix, in the frame of a sector. The bending plane (y, sin, qPt)
// and the drift direction (z, tgl) are taken as independent, which leaves 9 of 15 covariances.
type state struct {
	x, y, z  float32
	sin, tgl float32 // the sine of the angle to the x axis, and dz per transverse path
	qPt      float32

	yy, sy, ss, qy, qs, qq float32
	zz, tz, tt             float32
}

// medium is what the gas does to a track, for each centimetre of transverse path.
type medium struct {
	sinVariance, tglVariance float32
	slowing, qPtVariance     float32
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func abs(x float32) float32 { return float32(math.Abs(float64(x))) }

func square(x float32) float32 { return float32(x * x) }

func atMost(x, limit float32) float32 {
	if x > limit {
		x = limit
	}
	return x
}

func atLeast(x, limit float32) float32 {
	if x < limit {
		x = limit
	}
	return x
}

func within(x, limit float32) float32 { return atLeast(atMost(x, limit), -limit) }

// medium takes the track for a pion. One too slow to leave the inner detectors is more likely an
// electron, so its speed has a floor. Without a field, the momentum is a typical one.
func (s *state) medium() medium {
	const typicalQPtSquared, slowest = 9, 3
	secantSquared := 1 + square(s.tgl)
	secant := sqrt(secantSquared)
	qPtSquared := square(s.qPt) + atMost(s.qq, typicalQPtSquared)
	overPSquared := qPtSquared / secantSquared
	overBetaSquared := atMost(1+float32(overPSquared*(pionMass*pionMass)), slowest)
	scattering := float32((0.0136 * 0.0136 / radiationLength) * overPSquared * overBetaSquared * secant * secantSquared)
	slowing := float32(leastLoss * overBetaSquared * sqrt(float32(overBetaSquared*overPSquared)) * secant)
	// The loss of another particle than a pion differs by about its own size over a metre.
	return medium{scattering, float32(scattering * secantSquared), slowing, float32(100 * square(slowing) * qPtSquared)}
}

// advance moves the state to another x. The field is the curvature, in 1/cm, at a q/pT of 1.
// It returns the secant of the new angle.
func (s *state) advance(x, field float32, m *medium) float32 {
	dx := x - s.x
	sinByQPt := float32(field * dx)
	sin0 := within(s.sin, steepest)
	sin1 := within(sin0+float32(sinByQPt*s.qPt), steepest)
	cos0, cos1 := sqrt(1-square(sin0)), sqrt(1-square(sin1))
	cosines := float32(cos0 * cos1)
	inverse := 1 / ((cos0 + cos1) * cosines)
	halfChord := float32(dx * inverse * cosines) // over the cosine of half the turn
	// An arc tangent of half the turn, in a form that need not wait for the first division.
	turnSquared := square(float32(sinByQPt * s.qPt))
	path := float32(2 * halfChord * (1 - turnSquared/(float32(3*square(cos0+cos1))+float32(1.8*turnSquared))))
	yBySin := float32(dx * inverse * (1 + cosines + float32(sin0*sin1)))
	yByQPt := float32(yBySin * cos0 * halfChord * field)

	s.x, s.sin = x, sin1
	s.y += float32(halfChord * (sin0 + sin1))
	s.z += float32(path * s.tgl)
	s.qPt += float32(s.qPt * m.slowing * path)

	length := path
	if dx < 0 {
		length = -path
	}
	sy := s.sy + float32(yBySin*s.ss) + float32(yByQPt*s.qs)
	qy := s.qy + float32(yBySin*s.qs) + float32(yByQPt*s.qq)
	qs := s.qs + float32(sinByQPt*s.qq)
	tz := s.tz + float32(path*s.tt)
	s.yy += float32(yBySin*(s.sy+sy)) + float32(yByQPt*(s.qy+qy))
	s.ss += float32(sinByQPt*(s.qs+qs)) + float32(length*m.sinVariance*cosines)
	s.zz += float32(path * (s.tz + tz))
	s.sy, s.qy, s.qs, s.tz = sy+float32(sinByQPt*qy), qy, qs, tz
	s.qq += float32(length * m.qPtVariance)
	s.tt += float32(length * m.tglVariance)
	return float32(inverse * (cos0 + cos1) * cos0)
}

// turn takes the state into the frame of the next sector (1) or of the one before (-1).
func (s *state) turn(towards float32) {
	const leastCos = 0.2
	sin, sinTurn := within(s.sin, steepest), float32(towards*sinSector)
	cos := sqrt(1 - square(sin))
	ratio := atLeast(float32(cos*cosSector)+float32(sin*sinTurn), leastCos) / cos
	s.x, s.y = float32(s.x*cosSector)+float32(s.y*sinTurn), float32(s.y*cosSector)-float32(s.x*sinTurn)
	s.sin = float32(sin*cosSector) - float32(cos*sinTurn)
	s.yy, s.qy = s.yy/square(ratio), s.qy/ratio
	s.ss, s.qs = float32(s.ss*square(ratio)), float32(s.qs*ratio)
}

// update takes in a measurement, given as its distance from the state and its own variance.
func (s *state) update(dy, dz, varianceY, varianceZ float32) {
	weightY, weightZ := 1/(s.yy+varianceY), 1/(s.zz+varianceZ)
	gainSin, gainQPt, gainTgl := float32(s.sy*weightY), float32(s.qy*weightY), float32(s.tz*weightZ)
	s.y += float32(s.yy * weightY * dy)
	s.z += float32(s.zz * weightZ * dz)
	s.sin += float32(gainSin * dy)
	s.qPt += float32(gainQPt * dy)
	s.tgl += float32(gainTgl * dz)
	s.ss -= float32(gainSin * s.sy)
	s.qs -= float32(gainQPt * s.sy)
	s.qq -= float32(gainQPt * s.qy)
	s.tt -= float32(gainTgl * s.tz)
	restY, restZ := float32(varianceY*weightY), float32(varianceZ*weightZ)
	s.yy, s.sy, s.qy = float32(s.yy*restY), float32(s.sy*restY), float32(s.qy*restY)
	s.zz, s.tz = float32(s.zz*restZ), float32(s.tz*restZ)
}

// forget keeps the parameters as a starting point, with errors so wide that they hardly count.
func (s *state) forget() {
	const factor = 200
	*s = state{
		x: s.x, y: s.y, z: s.z, sin: s.sin, tgl: s.tgl, qPt: s.qPt,
		yy: 1, ss: atMost(float32(s.ss*factor), 0.1), qq: atMost(float32(s.qq*factor), widestQPt*widestQPt),
		zz: 1, tt: atMost(float32(s.tt*factor), 1),
	}
}
