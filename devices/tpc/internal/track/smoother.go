package track

const (
	sectorsPerSide = 18
	rowMask        = 255
	// A cluster that is wider than one track's by some variance is displaced by this many times as much.
	overlapShift = 1.5
)

// Bits of a cluster's flags, as in package tpcdata.
const (
	flagSplit  = 1 | 2
	flagEdge   = 4
	flagSingle = 8
)

// detector is what all tracks share.
type detector struct {
	field    float32 // the curvature in 1/cm at a q/pT of 1
	velocity float32 // cm per time bin
	rows     [rowMask + 1]padRow
}

type padRow struct {
	x, padWidth, padLength float32
	centrePad, padsPerCm   float32
	// widestY is the squared width, in cm², up to which a cluster can be that of one straight track.
	widestY float32
}

// widestZ is as padRow.widestY.
const widestZ = 0.16

// point is a cluster as the fit sees it.
type point struct {
	x, y, z float32
	// shape is the row, the flags, the width in pads and that in time, a byte each.
	shape int32
	// azimuth is the sector's number within its side, or noPoint.
	azimuth int32
	// A pass finds here what the pass from the other end predicted, and leaves its own prediction.
	otherY, otherZ, otherYY, otherZZ float32
	// length is the track's within the row, or 0 for an outlier.
	length float32
}

const noPoint = -1

// fit is the state of a pass over a track's points, and its sums.
type fit struct {
	x, y, z, sin, tgl, qPt float32
	yy, sy, ss, qy, qs, qq float32
	zz, tz, tt             float32
	azimuth                int32
	chi2Y, chi2Z           float32
	// overlapY and overlapZ tell how much too wide the last few dozen clusters were, as a variance.
	overlapY, overlapZ float32
	used               int32
}

func (f *fit) state() state {
	return state{f.x, f.y, f.z, f.sin, f.tgl, f.qPt, f.yy, f.sy, f.ss, f.qy, f.qs, f.qq, f.zz, f.tz, f.tt}
}

func (f *fit) set(s state) {
	f.x, f.y, f.z, f.sin, f.tgl, f.qPt = s.x, s.y, s.z, s.sin, s.tgl, s.qPt
	f.yy, f.sy, f.ss, f.qy, f.qs, f.qq = s.yy, s.sy, s.ss, s.qy, s.qs, s.qq
	f.zz, f.tz, f.tt = s.zz, s.tz, s.tt
}

// fitVariance is that of a cluster's position along one axis. Its width tells of the diffusion,
// unless it is too wide for one track. The extent is the track's own, within the row.
// It also returns by how much the cluster is too wide.
func fitVariance(widthSquared, widest, extentSquared float32) (float32, float32) {
	excess := atLeast(widthSquared-(widest+float32(extentSquared*(1.0/12))), 0)
	inclined := float32(extentSquared * atMost(0.004+float32(0.003*extentSquared), 0.06))
	return 0.002 + float32(0.02*widthSquared) + inclined + float32(overlapShift*excess), excess
}

// fitPass runs the filter over a track, from the state at the first point. Each point is judged
// by the prediction of both directions together, which does not contain the point itself.
//
//kernelgen:kernel
func fitPass(d *detector, f *fit, points []point) {
	// Beyond the first chi2, a point's weight falls as that of a median does. Beyond the second, it is left out.
	const coreChi2, outlierChi2 = 7, 30
	const mostOverlap, overlapPoints = 0.05, 24
	s := f.state()
	m := s.medium()
	s.forget()
	f.chi2Y, f.chi2Z, f.overlapY, f.overlapZ, f.used = 0, 0, 0, 0, 0
	for i := range points {
		p := &points[i]
		if p.azimuth != noPoint {
			if p.azimuth != f.azimuth {
				s.turn(towards(f.azimuth, p.azimuth))
				f.azimuth = p.azimuth
			}
			row, flags := &d.rows[p.shape&rowMask], p.shape>>8
			secant := s.advance(p.x, d.field, &m)
			path := float32(row.padLength * secant)
			widthY := float32(float32(p.shape>>16&255) * row.padWidth * (1.0 / 32))
			widthZ := float32(float32(p.shape>>24&255) * d.velocity * (1.0 / 32))
			varianceY, excessY := fitVariance(square(widthY), row.widestY, square(float32(path*s.sin)))
			varianceZ, excessZ := fitVariance(square(widthZ), widestZ, square(float32(path*s.tgl)))
			if flags&flagSplit != 0 {
				varianceY += 0.004
				varianceZ += 0.006
			}
			if flags&flagEdge != 0 {
				varianceY += 0.04
			}
			if flags&flagSingle != 0 {
				varianceY += 0.02
				varianceZ += 0.02
			}

			chi2Y := disagreement(p.y, varianceY, s.y, s.yy, p.otherY, p.otherYY)
			chi2Z := disagreement(p.z, varianceZ, s.z, s.zz, p.otherZ, p.otherZZ)
			p.otherY, p.otherZ, p.otherYY, p.otherZZ, p.length = s.y, s.z, s.yy, s.zz, 0
			if chi2Y+chi2Z < outlierChi2 {
				varianceY = float32(varianceY * atLeast(chi2Y, coreChi2) * (1.0 / coreChi2))
				varianceZ = float32(varianceZ * atLeast(chi2Z, coreChi2) * (1.0 / coreChi2))
				dy, dz := p.y-s.y, p.z-s.z
				f.chi2Y += square(dy) / (s.yy + varianceY)
				f.chi2Z += square(dz) / (s.zz + varianceZ)
				f.overlapY += float32((atMost(excessY, mostOverlap) - f.overlapY) * (1.0 / overlapPoints))
				f.overlapZ += float32((atMost(excessZ, mostOverlap) - f.overlapZ) * (1.0 / overlapPoints))
				f.used++
				p.length = float32(path * sqrt(1+square(s.tgl)))
				s.update(dy, dz, varianceY, varianceZ)
			}
		}
	}
	f.set(s)
}

// disagreement is the chi2 of a measurement against the mean of two predictions.
func disagreement(measured, variance, a, varianceA, b, varianceB float32) float32 {
	share := varianceA / (varianceA + varianceB)
	return square(measured-a-float32(share*(b-a))) / (variance + float32(share*varianceB))
}

// towards is the direction from one azimuth to a neighbouring one.
func towards(from, to int32) float32 {
	var direction float32 = -1
	if to-from == 1 || from-to == sectorsPerSide-1 {
		direction = 1
	}
	return direction
}
