package track

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// A track ends where it runs along the pad rows, so each half-turn of a looper is a track of its
// own: a leg. Legs are joined if they lie on one helix.
const (
	// widestLooper is a radius in cm. On a wider circle, a particle from the beam leaves the TPC.
	widestLooper = 125
	// steepestJunk is in cm of z per radian. Compression may drop the later legs only of a looper that
	// rises less, and so turns several times before it leaves the TPC.
	steepestJunk = 16
	looperChi2   = 16
	// mostTurn is the angle between the inner ends of two legs that are compared.
	mostTurn = 2.2 * math.Pi
)

const looperCell = 16 // cm

// leg is the helix of a track, as one side of the TPC sees it.
type leg struct {
	// cell is that of the centre and the side.
	cell, time, track int32
	x, y, radius      float32 // the centre is in the global frame
	// phase is the inner end's angle about the centre, and rise the drift length gained per radian.
	phase, rise float32
	// spread is the variance of the radius, and riseSpread that of the rise.
	spread, riseSpread float32
}

func cellOf(side, x, y int32) int32 { return side<<16 | x<<8 | y }

func cellCoordinate(x float32) int32 { return int32(within(x, 400)*(1.0/looperCell)) + 64 }

func (t *Tracker) legOf(index int, side uint8) (l leg, isLeg bool) {
	tr := &t.tracks[index]
	curvature := float32(t.detector.field * tr.qPt)
	if abs(curvature)*widestLooper < 1 {
		return l, false
	}
	radius := 1 / curvature // positive for a turn to the left
	sinAlpha, cosAlpha := geometry.SinCos(int(tr.sector))
	toX, toY := float32(-radius*tr.sin), float32(radius*sqrt(1-square(tr.sin)))
	rotated := func(x, y float32) (float32, float32) {
		return float32(x*cosAlpha) - float32(y*sinAlpha), float32(x*sinAlpha) + float32(y*cosAlpha)
	}
	sign := geometry.Side(int(side) * sectorsPerSide)
	l = leg{track: int32(index), radius: abs(radius), rise: float32(-sign * tr.tgl * radius)}
	l.time = tr.collision + int32(within(t.timeAt(sign, tr.z), timeLimit))
	l.x, l.y = rotated(tr.x+toX, tr.y+toY)
	toX, toY = rotated(toX, toY)
	l.phase, l.cell = angle(-toY, -toX), cellOf(int32(side), cellCoordinate(l.x), cellCoordinate(l.y))
	relative := tr.qq / square(tr.qPt)
	l.spread = float32(relative * square(radius))
	l.riseSpread = float32(relative*square(l.rise)) + float32(tr.tt*square(radius))
	return l, relative < 0.04
}

// joinLoopers gives each track its looper's first leg. Particles move away from the central
// electrode more often than towards it, so that is the leg that drifts longest.
func (t *Tracker) joinLoopers() {
	var legs []leg
	for i := range t.tracks {
		tr := &t.tracks[i]
		tr.firstLeg = int32(i)
		for side := range uint8(2) {
			if side == tr.sector/sectorsPerSide || tr.allowed.from == tr.allowed.to {
				if l, isLeg := t.legOf(i, side); isLeg {
					legs = append(legs, l)
				}
			}
		}
	}
	slices.SortFunc(legs, func(a, b leg) int {
		return cmp.Or(cmp.Compare(int64(a.cell)<<32+int64(a.time), int64(b.cell)<<32+int64(b.time)), cmp.Compare(a.track, b.track))
	})
	const batch = 1024
	pairs := make([][][2]int32, (len(legs)+batch-1)/batch)
	inParallel(len(t.workers), len(pairs), func(_, job int) {
		for i := job * batch; i < min((job+1)*batch, len(legs)); i++ {
			pairs[job] = t.earlierLegs(pairs[job], &legs[i], legs)
		}
	})
	for _, pair := range slices.Concat(pairs...) {
		a, b := t.firstLegOf(pair[0]), t.firstLegOf(pair[1])
		if cmp.Or(cmp.Compare(t.tracks[a].middle, t.tracks[b].middle), cmp.Compare(a, b)) < 0 {
			a, b = b, a
		}
		t.tracks[b].firstLeg = a
	}
	for i := range t.tracks {
		t.tracks[i].firstLeg = t.firstLegOf(int32(i))
	}
}

func (t *Tracker) firstLegOf(i int32) int32 {
	for t.tracks[i].firstLeg != i {
		tr := &t.tracks[i]
		tr.firstLeg = t.tracks[tr.firstLeg].firstLeg
		i = tr.firstLeg
	}
	return i
}

// earlierLegs appends the legs that lie on a leg's helix and are seen before it.
func (t *Tracker) earlierLegs(pairs [][2]int32, l *leg, legs []leg) [][2]int32 {
	const mostLegs = 256 // bounds the work in a saturated sector
	from := l.time - int32(atMost(float32(abs(l.rise)*mostTurn)+10, geometry.DriftLength)*t.ticksPerCm)
	const reach = looperCell / 2
	for x := cellCoordinate(l.x - reach); x <= cellCoordinate(l.x+reach); x++ {
		for y := cellCoordinate(l.y - reach); y <= cellCoordinate(l.y+reach); y++ {
			cell := cellOf(l.cell>>16, x, y)
			near := legs[sort.Search(len(legs), func(i int) bool { return legs[i].cell > cell || legs[i].cell == cell && legs[i].time >= from }):]
			for i := 0; i < min(len(near), mostLegs) && near[i].cell == cell && near[i].time <= l.time; i++ {
				if near[i].track != l.track && t.isOneHelix(l, &near[i]) {
					pairs = append(pairs, [2]int32{l.track, near[i].track})
				}
			}
		}
	}
	return pairs
}

func (t *Tracker) isOneHelix(a, b *leg) bool {
	// A leg scatters and slows before the next one begins.
	spread := a.spread + b.spread + square(0.025*a.radius) + 0.25
	chi2 := (square(a.x-b.x) + square(a.y-b.y) + square(a.radius-b.radius)) / spread
	riseSpread := a.riseSpread + b.riseSpread + square(0.05*a.rise) + square(0.02*a.radius)
	if chi2 += square(a.rise-b.rise) / riseSpread; !(chi2 < looperChi2) {
		return false
	}
	rise, apart := float32((a.rise+b.rise)*0.5), float32(float32(a.time-b.time)*t.cmPerTick)
	for turns := -2; turns <= 2; turns++ {
		turn := a.phase - b.phase + float32(2*math.Pi*float32(turns))
		if abs(turn) < mostTurn && chi2+square(apart-float32(rise*turn))/(1+float32(0.25*riseSpread*square(turn))) < looperChi2 {
			return true
		}
	}
	return false
}
