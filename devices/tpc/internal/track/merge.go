package track

import (
	"cmp"
	"slices"
	"sort"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// Two pieces can be one track if the outer one starts within these rows after the inner one ends.
const (
	leastGap, mostGap = -24, 60
	mergeChi2         = 35
)

// opening is the inner end of a piece that something may precede.
type opening struct {
	time  int32
	piece int32
	tgl   float32 // towards the readout
	row   int32
}

type link struct {
	chi2         float32
	inner, outer int32
}

// endTime returns the packed time at which one of a piece's ends is seen.
func (t *Tracker) endTime(p *piece, e *end) int32 {
	return p.collision + int32(within(t.timeAt(geometry.Side(int(e.sector)), e.z), timeLimit))
}

// merge chains pieces across gaps, sectors and the central electrode. The best links come first.
func (t *Tracker) merge() {
	var openings [geometry.Sectors][]opening
	for i, p := range t.pieces {
		if e := &p.inner; e.row > 3 {
			openings[e.sector] = append(openings[e.sector], opening{t.endTime(p, e), int32(i), geometry.Side(int(e.sector)) * e.tgl, int32(e.row)})
		}
	}
	inParallel(len(t.workers), geometry.Sectors, func(_, sector int) {
		slices.SortFunc(openings[sector], func(a, b opening) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.piece, b.piece)) })
	})
	const batch = 1024
	found := make([][]link, (len(t.pieces)+batch-1)/batch)
	inParallel(len(t.workers), len(found), func(_, job int) {
		for i := job * batch; i < min((job+1)*batch, len(t.pieces)); i++ {
			found[job] = t.links(found[job], int32(i), &openings)
		}
	})
	links := slices.Concat(found...)
	slices.SortFunc(links, func(a, b link) int {
		return cmp.Or(cmp.Compare(a.chi2, b.chi2), cmp.Compare(a.inner, b.inner), cmp.Compare(a.outer, b.outer))
	})
	for _, l := range links {
		if inner, outer := t.pieces[l.inner], t.pieces[l.outer]; inner.next == noPiece && !outer.hasPrevious {
			inner.next, outer.hasPrevious = l.outer, true
			for hits := t.hitsOf(inner); t.window.clusters.Row[hits[inner.hits-1]&clusterMask] >= outer.inner.row; {
				inner.hits, inner.overlap = inner.hits-1, inner.overlap+1
			}
		}
	}
}

// links appends the ways in which a piece can go on.
func (t *Tracker) links(links []link, index int32, openings *[geometry.Sectors][]opening) []link {
	const mostOpenings = 2048 // bounds the work in a saturated sector
	p := t.pieces[index]
	e := &p.outer
	if e.row > geometry.Rows-4 {
		return links
	}
	time, tgl := t.endTime(p, e), float32(geometry.Side(int(e.sector))*e.tgl)
	lastRow := min(int(e.row)+mostGap, geometry.Rows-1)
	reach := float32(within(tgl*(t.detector.rows[lastRow].x-e.x), geometry.DriftLength) * t.ticksPerCm)
	margin := int32(float32(abs(reach)*0.2) + float32(6*t.ticksPerCm))
	tglReach := 0.1 + float32(0.1*abs(tgl)) + float32(4*sqrt(e.tt))
	for _, crosses := range []bool{false, true} {
		from, to, wantedTgl, across := time-max(int32(reach), 0)-margin, time-min(int32(reach), 0)+margin, tgl, 0
		if crosses {
			if tgl > tglReach/4 {
				break
			}
			from, wantedTgl, across = time-(to-time), -tgl, sectorsPerSide
		}
		for direction := -1; direction <= 1; direction++ {
			list := openings[(neighbour(int(e.sector), direction)+across)%geometry.Sectors]
			list = list[sort.Search(len(list), func(i int) bool { return list[i].time >= from }):]
			for _, o := range list[:min(len(list), mostOpenings)] {
				if o.time > to {
					break
				}
				if abs(o.tgl-wantedTgl) > tglReach || uint(int(o.row)-int(e.row)-leastGap) > uint(mostGap-leastGap) {
					continue
				}
				if chi2 := t.mismatch(p, t.pieces[o.piece], direction); chi2 < mergeChi2 {
					links = append(links, link{chi2, index, o.piece})
				}
			}
		}
	}
	return links
}

// mismatch is the chi2 between the outer end of one piece and the inner end of another, whose
// sector lies in some direction.
func (t *Tracker) mismatch(inner, outer *piece, direction int) float32 {
	const never = 1e9
	// Chains rise in row, so they cannot close on themselves.
	if outer.inner.row <= inner.inner.row || outer.outer.row <= inner.outer.row {
		return never
	}
	// A looper's next turn passes close by, and must not pass for a long overlap.
	if int(outer.inner.row)-int(inner.outer.row) < leastGap/4 && abs(inner.outer.qPt*t.detector.field)*widestLooper > 1 {
		return never
	}
	a, b := inner.outer.state, &outer.inner.state
	m := a.searchMedium()
	if direction != 0 {
		a.turn(float32(direction))
	}
	startZ := a.z
	a.advance(b.x, t.detector.field, &m)
	dy, dSin, dQPt := b.y-a.y, b.sin-a.sin, b.qPt-a.qPt
	if !(abs(dy) < 6 && abs(a.sin) < steepest) {
		return never
	}

	side := geometry.Side(int(inner.outer.sector))
	lag := float32(float32(inner.collision-outer.collision) * t.cmPerTick)
	dz := b.z + float32(side*lag) - a.z
	if side != geometry.Side(int(outer.inner.sector)) {
		// The two sides drift apart, so the collision's time can always make them meet. It
		// must then put the electrode between the ends.
		later := float32((b.z - float32(side*lag) - a.z) * 0.5)
		dz = atLeast(-float32(side*(startZ+later)), 0) + atLeast(float32(side*(a.z+later)), 0)
		dz += dz
	}

	// The floors stand for what the filter does not know: wrong hits, and what is left of distortions.
	floor := 0.01 + t.distortionFloor
	yy, sy, qy := a.yy+b.yy+floor, a.sy+b.sy, a.qy+b.qy
	ss, qs, qq := a.ss+b.ss+float32(floor*0.003), a.qs+b.qs, a.qq+b.qq+square(0.03*a.qPt)+floor
	zz, tz, tt := a.zz+b.zz+float32(2*floor), a.tz+b.tz, a.tt+b.tt+float32(floor*0.003)+square(0.01*a.tgl)
	// Each residual is taken given the ones before it.
	dSin, dQPt = dSin-sy*dy/yy, dQPt-qy*dy/yy
	ss, qs, qq = ss-sy*sy/yy, qs-qy*sy/yy, qq-qy*qy/yy
	dQPt, qq = dQPt-qs*dSin/ss, qq-qs*qs/ss
	dTgl := b.tgl - a.tgl - tz*dz/zz
	tt -= tz * tz / zz
	if !(ss > 0 && qq > 0 && tt > 0) {
		return never
	}
	// A long extrapolation matches many pieces, and so has to match better.
	vagueness := atLeast(logarithm(yy*zz*ss*tt*1e10), 0)
	return dy*dy/yy + dSin*dSin/ss + dQPt*dQPt/qq + dz*dz/zz + dTgl*dTgl/tt + vagueness
}
