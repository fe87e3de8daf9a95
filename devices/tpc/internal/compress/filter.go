package compress

import "math"

// This file and model.go are written in the subset of Go that kernelgen translates.
//
// Encoder and decoder must predict the same bits, and so must O2, on every processor. The order
// of operations is therefore part of the format: two forms that are equal on paper are not
// interchangeable here. float32(...) around a product stops the compiler from fusing it.

const (
	maxSin      float32 = 0.999      // of the angle between a track and its sector's axis
	minMomentum         = 1 - maxSin // along that axis

	// Up to this many measurements, the filter uses forms that round differently.
	fewMeasurements = 2
)

// reference is the circle about which the filter is linearised. Measurements never correct it.
type reference struct {
	x, y   float32
	z      float32 // 0, or NaN once a track was mirrored without a field
	px, py float32
	charge float32

	// These lag behind the momentum until derive is called.
	pt, sin, cos, sec, qPt float32
}

// covariance is that of y, sin and qPt (y, s, k), and apart from them that of z and dzds (z, t).
type covariance struct {
	yy, sy, ss, ky, ks, kk float32
	zz, tz, tt             float32
}

// material holds what a track's initial momentum fixes for its whole length.
type material struct {
	scattering, loss, straggling float32 // per centimetre
	reach                        float32 // longer steps are taken without any of these
}

// filter is the Kalman filter that follows one track. It computes on after a failure, which
// keeps its steps free of branches, but its values then mean nothing.
type filter struct {
	y, sin, qPt  float32
	z, dzds      float32
	cov          covariance
	ref          reference
	material     material
	field        float32 // in GeV/c per centimetre
	measurements int32
	failed       bool
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func abs(x float32) float32 { return float32(math.Abs(float64(x))) }

// atMost returns the limit for NaN.
func atMost(x, limit float32) float32 {
	result := limit
	if x < limit {
		result = x
	}
	return result
}

// atLeast returns the limit for NaN.
func atLeast(x, limit float32) float32 {
	result := limit
	if x > limit {
		result = x
	}
	return result
}

// bend returns the length of an arc, given its chord and the sine of half its angle.
func bend(chord, sin float32) float32 {
	square := float32(sin * sin)
	return chord + float32(chord*square*(1.0/6+float32(3.0/40*square)))
}

func (r *reference) derive() {
	px := atLeast(r.px, 0.0001)
	r.pt = sqrt(float32(px*px) + float32(r.py*r.py))
	inverse := 1 / r.pt
	r.sin = float32(r.py * inverse)
	r.cos = float32(px * inverse)
	r.sec = r.pt / px
	r.qPt = float32(r.charge * inverse)
}

func (f *filter) failIf(condition bool) { f.failed = f.failed || condition }

// limitSin leaves NaN as it is.
func (f *filter) limitSin() { f.sin = atLeast(-maxSin, atMost(maxSin, f.sin)) }

// arc takes the reference along its circle to x, and returns the length of the way.
func (f *filter) arc(x float32) float32 {
	r := &f.ref
	dx := x - r.x
	bending := float32(r.charge * f.field)
	pt2 := float32(r.px*r.px) + float32(r.py*r.py)
	py := r.py - float32(dx*bending)
	px2 := pt2 - float32(py*py)
	f.failIf(r.px < minMomentum || px2 < minMomentum*minMomentum)

	px := sqrt(px2)
	slope := (r.py + py) / (r.px + px)
	inversePt := 1 / sqrt(pt2)
	chord := float32(dx * sqrt(1+float32(slope*slope)))
	path := bend(chord, float32(0.5*chord*bending*inversePt))

	r.x, r.y, r.px, r.py = x, r.y+float32(dx*slope), px, py
	r.derive()
	f.failIf(abs(r.sin) >= maxSin)
	return float32(inversePt * path * r.pt)
}

// loseEnergy slows the track over a length of gas, and returns the length that counted.
func (f *filter) loseEnergy(length float32) float32 {
	var counted float32
	if abs(length) < f.material.reach {
		counted = abs(length)
	}
	growth := 1 + float32(f.material.loss*counted)
	shrink := 1 / growth
	r, c := &f.ref, &f.cov
	r.px, r.py, r.pt = float32(r.px*shrink), float32(r.py*shrink), float32(r.pt*shrink)
	r.qPt, f.qPt = float32(r.qPt*growth), float32(f.qPt*growth)
	c.ky, c.ks = float32(c.ky*growth), float32(c.ks*growth)
	c.kk = float32(c.kk*growth*growth) + float32(counted*f.material.straggling)
	return counted
}

// turn rotates the track into the frame of another sector.
func (f *filter) turn(sin, cos float32) {
	r, old := &f.ref, f.ref
	r.x = float32(old.x*cos) + float32(old.y*sin)
	r.y = float32(old.y*cos) - float32(old.x*sin)
	r.px = float32(old.px*cos) + float32(old.py*sin)
	r.py = float32(old.py*cos) - float32(old.px*sin)
	sinBySin := r.px / old.px
	f.failIf(abs(f.sin) >= maxSin || old.px < minMomentum || abs(r.py) > maxSin*r.pt)

	f.arc(float32(old.x*cos) + float32(sin*f.y))
	yByX, sinByX := -r.py/r.px, float32(r.qPt*f.field)
	f.y = float32(cos*f.y) - float32(old.x*sin)
	f.sin = float32(f.sin*cos) - float32(sqrt(1-float32(f.sin*f.sin))*sin)

	// The rotation gives x an uncertainty, which is folded back into the other terms.
	c := &f.cov
	xy, xs, xk, xx := float32(c.yy*cos*sin), float32(c.sy*sinBySin*sin), float32(c.ky*sin), float32(c.yy*sin*sin)
	shiftedXY := xy + float32(xx*yByX)
	c.yy = float32(c.yy*(cos*cos)) + float32(yByX*(xy+shiftedXY))
	c.sy = float32(c.sy*cos*sinBySin) + (float32(xs*yByX) + float32(shiftedXY*sinByX))
	c.ss = float32(c.ss*(sinBySin*sinBySin)) + float32(sinByX*(xs+(xs+float32(xx*sinByX))))
	c.ky = float32(c.ky*cos) + float32(xk*yByX)
	c.ks = float32(c.ks*sinBySin) + float32(xk*sinByX)
}

// advance takes the track to x.
func (f *filter) advance(x float32) {
	r, old := &f.ref, f.ref
	dx := x - old.x
	length := f.arc(x)

	inverseCos := 1 / (old.cos + r.cos)
	lever := float32(dx * inverseCos * r.sec * (1 + float32(old.cos*r.cos) + float32(old.sin*r.sin)))
	yBySin := float32(old.sec * lever)
	yByQPt := float32(-f.field * (dx * inverseCos) * lever)
	sinByQPt := float32(-dx * f.field)

	dy, dSin, dQPt := f.y-old.y, f.sin-old.sin, f.qPt-old.qPt
	f.y = r.y + dy + float32(yBySin*dSin) + float32(yByQPt*dQPt)
	f.sin = r.sin + dSin + float32(sinByQPt*dQPt)
	f.qPt = r.qPt + dQPt
	f.z = f.z + r.z + float32(length*f.dzds)

	few := f.measurements <= fewMeasurements
	bending, slope := float32(old.qPt*f.field*dx), float32((old.sin+r.sin)*inverseCos)
	f.failIf(f.measurements >= 10 && abs(f.sin) > maxSin)
	f.failIf(!few && 1-float32(0.25*bending*bending*(1+float32(slope*slope))) < 1e-8)

	c := &f.cov
	c.transport(yBySin, yByQPt, sinByQPt, length, few)
	counted := f.loseEnergy(length)
	scattering := float32(counted * f.material.scattering)
	c.ss += float32(scattering * r.cos * r.cos)
	c.tt += scattering
}

func (c *covariance) transport(yBySin, yByQPt, sinByQPt, length float32, few bool) {
	ky := c.ky + float32(c.ks*yBySin) + float32(c.kk*yByQPt)
	ks := c.ks + float32(c.kk*sinByQPt)
	tz := c.tz + float32(c.tt*length)
	if few {
		sy := c.sy + float32(yByQPt*c.ks)
		c.yy += float32(yBySin*(yBySin*c.ss)) + float32(yByQPt*(yByQPt*c.kk)) +
			float32(2*(float32(yBySin*sy)+float32(yByQPt*c.ky)))
		c.sy = sy + float32(yBySin*c.ss) + float32(sinByQPt*ky)
		c.ss += float32(sinByQPt * (c.ks + ks))
		c.zz += float32(length * (c.tz + tz))
	} else {
		ss := c.ss + float32(c.ks*sinByQPt)
		c.yy = c.yy + float32(c.sy*yBySin) + float32(c.ky*yByQPt) +
			float32((c.sy+float32(c.ss*yBySin)+float32(c.ks*yByQPt))*yBySin) + float32(ky*yByQPt)
		c.sy = c.sy + float32(c.ky*sinByQPt) + float32(ss*yBySin) + float32(ks*yByQPt)
		c.ss = ss + float32(ks*sinByQPt)
		c.zz = c.zz + float32(c.tz*length) + float32(tz*length)
	}
	c.ky, c.ks, c.tz = ky, ks, tz
}

// update corrects the estimate with a measured position.
func (f *filter) update(y, z, varianceY, varianceZ float32) {
	f.limitSin()
	c := &f.cov
	totalY, totalZ := c.yy+varianceY, c.zz+varianceZ
	var weightY, weightZ float32
	if f.measurements <= fewMeasurements {
		weightY, weightZ = 1/totalY, 1/totalZ
	} else {
		determinant := float32(totalZ * totalY)
		f.failIf(abs(determinant) < 1e-10)
		inverse := 1 / determinant
		weightY, weightZ = float32(totalZ*inverse), float32(totalY*inverse)
	}

	dy := y - f.y
	gainY, gainSin, gainQPt := float32(c.yy*weightY), float32(c.sy*weightY), float32(c.ky*weightY)
	f.y += float32(gainY * dy)
	f.sin += float32(gainSin * dy)
	f.qPt += float32(gainQPt * dy)
	explained := float32(gainQPt * c.yy)
	if f.measurements == 1 {
		explained = float32(gainY * c.ky)
	}
	c.kk -= float32(gainQPt * c.ky)
	c.ks -= float32(gainQPt * c.sy)
	c.ky -= explained
	c.ss -= float32(gainSin * c.sy)
	c.sy -= float32(gainSin * c.yy)
	c.yy -= float32(gainY * c.yy)

	dz := z - f.z
	gainZ, gainDzds := float32(c.zz*weightZ), float32(c.tz*weightZ)
	f.z += float32(gainZ * dz)
	f.dzds += float32(gainDzds * dz)
	c.tt -= float32(gainDzds * c.tz)
	c.tz -= float32(gainDzds * c.zz)
	c.zz -= float32(gainZ * c.zz)
	f.measurements++
}

// mirror takes the reference to where its circle crosses the same x again.
func (f *filter) mirror() {
	r, c := &f.ref, &f.cov
	halfChord := -2 * r.charge * r.px / f.field
	length := bend(halfChord, r.cos)
	r.y += float32(2 * halfChord)
	r.z += float32(0 * length) // NaN unless the length is finite
	r.py, r.charge = -r.py, -r.charge
	r.derive()
	c.sy, c.ky, c.tz = -c.sy, -c.ky, -c.tz
	f.loseEnergy(float32(length * (r.pt * (1 / r.pt))))
}
