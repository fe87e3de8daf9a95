package track

import (
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// A sweep takes seeds from some rows, from the outside inwards. There the hits are sparsest, and
// each track that is found leaves fewer to choose from in the crowded inner rows.
type sweep struct {
	fromRow, toRow int
	// Seeds come from every stride-th row, or in a crowded timeframe, where many fail, from every crowdedStride-th.
	stride, crowdedStride int
	// A seed's slopes, as dy/dx and dz/dx, are at most these.
	slopeY, slopeZ float32
	// qPtSpread is what a seed's q/pT is known to.
	qPtSpread float32
	// fromBeam takes a seed to have come from near the beam.
	fromBeam bool
	// A candidate is kept if it has this score and this many hits of its own.
	leastScore float32
	leastHits  int
}

// The first three take the long tracks from the beam, and the last whatever is left.
var sweeps = [...]sweep{
	{148, 100, 6, 6, 0.8, 1.8, 5, true, 40, 20},
	{94, 64, 6, 3, 0.8, 2.2, 5, true, 30, 20},
	{60, 16, 4, 1, 0.6, 2.4, 5, true, 30, 20},
	{149, 6, 4, 4, 2.2, 3.5, widestQPt, false, 18, 10},
}

// leastOwnShare of a track's hits must be its own, or it would be a second copy of another.
const leastOwnShare = 0.4

// seedGap is the number of rows from a seed's middle hit to each of the other two.
const seedGap = 2

// seedChi2 limits the kink at a seed's middle hit.
const seedChi2 = 9

// offset is where a free hit lies from a seed's middle one, as slopes.
type offset struct{ y, z float32 }

// sweep tries each free hit of the home sector's seed rows, within a range of packed times.
func (f *follower) sweep(s *sweep, core span) {
	stride := s.stride
	if f.window.isCrowded() {
		stride = s.crowdedStride
	}
	for row := s.fromRow; row >= s.toRow; row -= stride {
		middle := f.window.strip(f.home, row)
		first, end := f.window.between(middle, core.from, core.to)
		for i := first; i < end; i++ {
			if middle.hits[i].isFree() {
				f.seed(s, row, i)
			}
		}
	}
}

// mostOffsets bounds the work in a saturated sector.
const mostOffsets = 16

// offsets appends the free hits of a row that lie within the sweep's slopes from a hit.
func (f *follower) offsets(found []offset, s *sweep, from *hit, fromRow, row int) []offset {
	r, strip := &f.detector.rows[row], f.window.strip(f.home, row)
	dx := r.x - f.detector.rows[fromRow].x
	pad := r.packedPad(1, f.detector.y(1, fromRow, from.pad))
	reachPad, reachTime := int32(s.slopeY*abs(dx)*packing/r.padWidth), int32(s.slopeZ*abs(dx)*f.ticksPerCm)
	yPerPad, zPerTick := r.padWidth/(packing*dx), f.cmPerTick/dx
	first, end := f.window.between(strip, from.time()-reachTime, from.time()+reachTime)
	lowest := int32(pad) - reachPad
	hits := strip.hits[first:min(end, first+longestScan)]
	for i := range hits {
		h := &hits[i]
		// A hit that is not free falls beyond the range of pads.
		if uint32(int32(h.pad)-lowest)|(h.word&(beside|taken))<<16 <= uint32(2*reachPad) && len(found) < mostOffsets {
			found = append(found, offset{float32((float32(h.pad) - pad) * yPerPad), float32(float32(h.time()-from.time()) * zPerTick)})
		}
	}
	return found
}

// seed follows the straightest line through a hit and two others.
func (f *follower) seed(s *sweep, row int, index uint32) {
	var innerBuffer, outerBuffer [mostOffsets]offset
	middle := &f.window.strip(f.home, row).hits[index]
	inner := f.offsets(innerBuffer[:0], s, middle, row, row-seedGap)
	if len(inner) == 0 {
		return
	}
	outer := f.offsets(outerBuffer[:0], s, middle, row, row+seedGap)

	best, bestChi2 := offset{}, float32(seedChi2)
	lever := float32(seedGap * f.detector.rows[row].padLength)
	// The kink between two slopes has six times the variance of a hit, over the squared lever.
	base := 6 * 0.015 / square(lever)
	bend := square(s.qPtSpread * f.detector.field * lever)
	for _, a := range inner {
		weightY := 1 / (base + float32(0.05*square(a.y)) + float32(bend*square(1+square(a.y))))
		weightZ := 1 / (base + float32(0.05*square(a.z)))
		for _, b := range outer {
			chi2 := float32(square(a.y-b.y)*weightY) + float32(square(a.z-b.z)*weightZ)
			if chi2 < bestChi2 {
				best, bestChi2 = offset{float32((a.y + b.y) * 0.5), float32((a.z + b.z) * 0.5)}, chi2
			}
		}
	}
	if bestChi2 < seedChi2 {
		f.try(s, row, index, best, base)
	}
}

// try follows a seed inwards and then outwards, and keeps the candidate if it is good.
func (f *follower) try(s *sweep, row int, index uint32, slope offset, slopeVariance float32) {
	r, strip := &f.detector.rows[row], f.window.strip(f.home, row)
	h, side := &strip.hits[index], geometry.Side(f.home)
	cosSquared := 1 / (1 + square(slope.y))
	cos := sqrt(cosSquared)
	inner := end{sector: uint8(f.home), row: uint8(row), state: state{
		x: r.x, y: f.detector.y(side, row, h.pad), sin: float32(side * slope.y * cos), tgl: float32(-side * slope.z * cos),
		yy: 0.02 + float32(0.05*square(slope.y*r.padLength)), zz: 0.02 + float32(0.04*square(slope.z*r.padLength)),
		ss: float32((float32(slopeVariance*0.2) + float32(0.01*square(slope.y))) * cosSquared * cosSquared * cosSquared),
		tt: float32((float32(slopeVariance*0.2) + float32(0.02*square(slope.z))) * cosSquared),
		qq: square(s.qPtSpread),
	}}
	if s.fromBeam {
		inner.pointToBeam(f.detector.field)
	}
	// The guess is a particle from the centre.
	inner.z = float32(side * atMost(atLeast(side*inner.tgl*r.x, 0), geometry.DriftLength))
	time := int32(f.timeAt(side, inner.z))
	f.collision, f.own = h.time()-time, 1
	f.steps = append(f.steps[:0], step{strip, index, uint8(row), float32(h.pad), float32(time), float32(slope.y * r.padLength), float32(slope.z * r.padLength)})
	if f.distorted {
		y, z := f.distortion(&inner, 1/cos, 0, 0)
		inner.y, inner.z = inner.y-y, inner.z-z
	}

	const leastInwards = 5
	f.near = inner
	score := f.follow(&inner, -1, h.time(), 0)
	if f.own < leastInwards {
		return
	}
	slices.Reverse(f.steps)
	outer, m := f.near, f.near.searchMedium()
	if int(outer.sector) != f.home {
		outer.turn(towards(int32(outer.sector%sectorsPerSide), int32(f.home%sectorsPerSide)))
	}
	outer.advance(r.x, f.detector.field, &m)
	outer.sector, outer.row = uint8(f.home), uint8(row)
	score = f.follow(&outer, 1, h.time(), score)
	if score >= s.leastScore && f.own >= s.leastHits && float32(f.own) >= leastOwnShare*float32(len(f.steps)) {
		f.keep(inner, outer)
	}
}

// pointToBeam takes in, as a loose measurement, that a seed's circle passes through the beam. That gives it
// a curvature from the start, which keeps it on its way among crowded hits. Its sine and q/pT must be uncorrelated.
func (s *state) pointToBeam(field float32) {
	const spread = 0.06 // of the distance from the beam, over the seed's radius
	radius, cos := sqrt(square(s.x)+square(s.y)), sqrt(1-square(s.sin))
	bySin, byQPt := (s.x+s.y*s.sin/cos)/radius, float32(-0.5*field*radius)
	miss := (float32(s.x*s.sin)-float32(s.y*cos))/radius + float32(byQPt*s.qPt)
	withSin, withQPt := float32(bySin*s.ss), float32(byQPt*s.qq)
	weight := 1 / (float32(bySin*withSin) + float32(byQPt*withQPt) + spread*spread)
	s.sin, s.qPt = s.sin-float32(withSin*weight*miss), s.qPt-float32(withQPt*weight*miss)
	s.ss, s.qs, s.qq = s.ss-float32(withSin*weight*withSin), float32(-withSin*weight*withQPt), s.qq-float32(withQPt*weight*withQPt)
}
