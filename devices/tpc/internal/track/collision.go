package track

import (
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// prepare counts a track's hits, finds the collision times that keep them within the TPC, and
// takes the first piece's inner end to start from.
func (t *Tracker) prepare(tr *track) {
	first := t.pieces[tr.first]
	tr.state, tr.sector, tr.collision = first.inner.state, first.inner.sector, first.collision
	times, previous := emptySpan(), first
	var crossing int32
	crosses := false
	for p := range t.chain(tr) {
		tr.hits += int32(p.hits)
		times.add(p.times)
		if p.inner.sector/sectorsPerSide != previous.outer.sector/sectorsPerSide {
			crossing, crosses = t.crossingTime(previous, p), true
		}
		previous = p
	}
	delay := int32(t.delay)
	tr.allowed = span{times.to - delay - int32(geometry.DriftLength*t.ticksPerCm), times.from - delay}
	switch {
	case crosses:
		tr.allowed = span{crossing, crossing}
	case tr.allowed.from > tr.allowed.to:
		middle := (tr.allowed.from + tr.allowed.to) / 2
		tr.allowed = span{middle, middle}
	}
	t.retime(tr)
}

// crossingTime returns the collision's time at which two pieces on opposite sides meet.
func (t *Tracker) crossingTime(inner, outer *piece) int32 {
	a, m := inner.outer.state, medium{}
	if from, to := int32(inner.outer.sector%sectorsPerSide), int32(outer.inner.sector%sectorsPerSide); from != to {
		a.turn(towards(from, to))
	}
	a.advance(outer.inner.x, t.detector.field, &m)
	apart := geometry.Side(int(inner.outer.sector)) * (outer.inner.z - a.z) * t.ticksPerCm
	return (inner.collision + outer.collision + int32(within(apart, timeLimit))) / 2
}

// retime takes the allowed time of the collision at which the track comes nearest to starting
// at z = 0. If it passes far from the beam, the time is the middle of those allowed.
func (t *Tracker) retime(tr *track) {
	const farFromBeam = 30 // cm
	side := geometry.Side(int(tr.sector))
	collision := (tr.allowed.from + tr.allowed.to) / 2
	if path, distance := tr.toBeam(t.detector.field); distance < farFromBeam {
		if late := float32(side * (tr.z - float32(path*tr.tgl)) * t.ticksPerCm); abs(late) < timeLimit {
			collision = min(max(tr.collision-int32(late), tr.allowed.from), tr.allowed.to)
		}
	}
	tr.z += float32(side * float32(collision-tr.collision) * t.cmPerTick)
	tr.collision = collision
}

// toBeam returns the transverse path from a track's closest approach to the beam, and that distance.
func (s *state) toBeam(field float32) (path, distance float32) {
	curvature, sin := float32(field*s.qPt), within(s.sin, steepest)
	cos := sqrt(1 - square(sin))
	ahead, left := float32(s.x*cos)+float32(s.y*sin), float32(s.y*cos)-float32(s.x*sin)
	turnSin, turnCos := float32(curvature*ahead), 1+float32(curvature*left)
	distance = abs(float32(2*left)+float32(curvature*(square(s.x)+square(s.y)))) / (1 + sqrt(square(turnSin)+square(turnCos)))
	if abs(turnSin) < 1e-3 {
		return ahead, distance
	}
	return angle(turnSin, turnCos) / curvature, distance
}

// angle is the arc tangent of y/x in its quadrant, to 1e-5 and the same on every processor.
func angle(y, x float32) float32 {
	// Halving it twice leaves a tangent below 1, and a third time one for which the series is short.
	x += sqrt(square(x) + square(y))
	x += sqrt(square(x) + square(y))
	x += sqrt(square(x) + square(y))
	if x == 0 {
		return math.Pi
	}
	tan := y / x
	s := square(tan)
	return float32(8 * tan * (15 + float32(s*(float32(s*(64.0/63))+35.0/3))) / (15 + float32(s*(float32(s*(25.0/7))+50.0/3))))
}
