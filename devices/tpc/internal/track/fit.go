package track

import (
	"cmp"
	"iter"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// track is a chain of pieces, and the outcome of its fit.
type track struct {
	first int32 // piece
	hits  int32
	// used counts the hits that the fit kept, and is 0 if it failed.
	used int32
	// The state is at the inner end, and its z assumes the collision's packed time.
	state
	sector    uint8
	collision int32
	allowed   span
	// middle is the packed time of the track's middle.
	middle   int32
	chi2     float32
	dEdx     [3]float32 // all chambers, the inner ones and the outer ones
	firstLeg int32
}

// chain yields a track's pieces from the inside outwards.
func (t *Tracker) chain(tr *track) iter.Seq[*piece] {
	return func(yield func(*piece) bool) {
		for i := tr.first; i != noPiece && yield(t.pieces[i]); i = t.pieces[i].next {
		}
	}
}

// collect makes a track of each chain, in the order of sector and time. Tracks that are fitted
// together then share cache lines of clusters.
func (t *Tracker) collect() {
	type key struct {
		place uint32
		piece int32
	}
	keys := make([]key, 0, len(t.pieces))
	for i, p := range t.pieces {
		if !p.hasPrevious {
			keys = append(keys, key{uint32(p.inner.sector)<<24 | uint32(p.times.from+p.times.to)/2, int32(i)})
		}
	}
	slices.SortFunc(keys, func(a, b key) int {
		return cmp.Compare(uint64(a.place)<<32|uint64(a.piece), uint64(b.place)<<32|uint64(b.piece))
	})
	t.tracks = resized(t.tracks[:0], len(keys))
	for i, k := range keys {
		t.tracks[i] = track{first: k.piece, middle: int32(k.place % timeLimit)}
	}
}

// fitBatch tracks are sorted by length and fitted in groups, so that few lanes of the kernel idle.
const fitBatch = 16 * lanes

// fitter is one thread's room for a group.
type fitter struct {
	fits    fitLanes
	points  []pointLanes
	charges chargeSpectra
}

func (t *Tracker) fitAll() {
	inParallel(len(t.workers), (len(t.tracks)+fitBatch-1)/fitBatch, func(thread, job int) {
		tracks := t.tracks[job*fitBatch : min((job+1)*fitBatch, len(t.tracks))]
		var buffer [fitBatch]uint64
		order := buffer[:len(tracks)]
		for i := range tracks {
			t.prepare(&tracks[i])
			order[i] = uint64(tracks[i].hits)<<32 | uint64(i)
		}
		slices.Sort(order)
		f := &t.workers[thread].fitter
		for group := range slices.Chunk(order, lanes) {
			var members [lanes]*track
			for lane, key := range group {
				members[lane] = &tracks[uint32(key)]
			}
			t.fitGroup(f, members[:len(group)])
		}
	})
	t.tracks = slices.DeleteFunc(t.tracks, func(tr track) bool { return tr.used == 0 })
}

// fitGroup fits tracks of rising length.
func (t *Tracker) fitGroup(f *fitter, tracks []*track) {
	// Distortions depend on z, and so on the collision's time. A fit at another time shows how much.
	var atOtherTime fitLanes
	isVague := t.distorted && !t.isBrief
	if isVague {
		t.smooth(f, tracks, t.timeSpread)
		atOtherTime = f.fits
	}
	t.smooth(f, tracks, func(*track) int32 { return 0 })
	for lane, tr := range tracks {
		result := f.fits.get(lane)
		s := result.state()
		s.scaleErrors(errorScale(result.chi2Y, result.used-3), errorScale(result.chi2Z, result.used-2))
		s.yy, s.zz = s.yy+t.commonShift(result.overlapY), s.zz+t.commonShift(result.overlapZ)
		if isVague {
			other := atOtherTime.get(lane)
			otherState := other.state()
			otherState.z -= float32(geometry.Side(int(tr.sector)) * float32(t.timeSpread(tr)) * t.cmPerTick)
			s.widenTo(otherState, t.detector.field)
		}
		if s.isSound() && result.used >= leastUsed {
			tr.state, tr.used, tr.chi2 = s, result.used, result.chi2Y+result.chi2Z
			t.retime(tr)
			t.unload(f, lane, tr)
		}
	}
}

// leastUsed is the number of hits that a fit must keep.
const leastUsed = 6

// timeSpread is the uncertainty of a track's collision, in ticks.
func (t *Tracker) timeSpread(tr *track) int32 {
	const vertexSpread = 5 // cm along the beam
	return min(int32(vertexSpread*t.ticksPerCm), tr.allowed.to-tr.allowed.from)
}

// smooth runs the filter outwards and then inwards, with each collision put off by some ticks.
func (t *Tracker) smooth(f *fitter, tracks []*track, later func(*track) int32) {
	f.points = resized(f.points, int(tracks[len(tracks)-1].hits))
	for i := range f.points {
		p := &f.points[i]
		p.azimuth, p.otherY, p.otherZ, p.otherYY, p.otherZZ = noPoints, [lanes]float32{}, [lanes]float32{}, unknown, unknown
	}
	for lane, tr := range tracks {
		t.load(f, lane, tr, later(tr))
	}
	fitPassLanes(&t.detector, &f.fits, f.points)
	slices.Reverse(f.points)
	fitPassLanes(&t.detector, &f.fits, f.points)
}

var (
	noPoints = [lanes]int32(slices.Repeat([]int32{noPoint}, lanes))
	unknown  = [lanes]float32(slices.Repeat([]float32{1e8}, lanes))
)

// load puts a track's hits into a lane, in space.
func (t *Tracker) load(f *fitter, lane int, tr *track, later int32) {
	c, points := t.window.clusters, f.points
	start := fit{azimuth: int32(tr.sector % sectorsPerSide)}
	start.set(tr.state)
	start.z += float32(geometry.Side(int(tr.sector)) * float32(later) * t.cmPerTick)
	f.fits.set(lane, start)
	lane &= lanes - 1
	for p := range t.chain(tr) {
		for i, entry := range t.hitsOf(p) {
			cluster := entry & clusterMask
			sector, row := int(c.Sector[cluster]), int(c.Row[cluster])
			side := geometry.Side(sector)
			x, y := t.detector.rows[row].x, t.detector.y(side, row, c.Pad[cluster])
			length := float32((float32(int32(c.Time[cluster])-tr.collision-later) - t.delay) * t.cmPerTick)
			z := float32(side * (geometry.DriftLength - length))
			if t.distorted {
				dx, dy, dz := drift.Shift(t.driftMap, sector, row, y, length)
				x, y, z = x+dx, y+dy, z+dz
			}
			to := &points[i]
			to.x[lane], to.y[lane], to.z[lane], to.azimuth[lane] = x, y, z, int32(sector%sectorsPerSide)
			to.shape[lane] = int32(row) | int32(c.Flags[cluster])<<8 | int32(c.SigmaPad[cluster])<<16 | int32(c.SigmaTime[cluster])<<24
		}
		points = points[p.hits:]
	}
}

// unload marks a track's outliers and takes its dE/dx. The points now run inwards.
func (t *Tracker) unload(f *fitter, lane int, tr *track) {
	at, qTot := len(f.points), t.window.clusters.QTot
	for p := range t.chain(tr) {
		entries := t.hitsOf(p)
		for i, entry := range entries {
			at--
			length, shape := f.points[at].length[lane&(lanes-1)], f.points[at].shape[lane&(lanes-1)]
			if length == 0 {
				entries[i] |= outlier
			} else if !t.isBrief && entry&shared == 0 && shape>>8&tpcdata.FlagEdge == 0 {
				f.charges.add(shape&rowMask, float32(qTot[entry&clusterMask])/length)
			}
		}
	}
	if !t.isBrief {
		tr.dEdx = f.charges.truncatedMeans()
	}
}

// errorScale corrects the variances that were assumed, by the scatter of a track's own hits. That
// scatter hides what neighbouring rows have in common, such as the pull of another track nearby.
func errorScale(chi2 float32, freedom int32) float32 {
	const priorFreedom, hidden = 10, 1.7
	return hidden * (chi2 + priorFreedom) / float32(freedom+priorFreedom)
}

// commonShift is the variance of what another track nearby does to all clusters alike, which no scatter shows.
// It goes by their excess width. A field soon parts such tracks, but without one they stay side by side.
func (t *Tracker) commonShift(overlap float32) float32 {
	const withoutField, halvingField = 7, 1 // 1/cm², kG
	return withoutField * square(overlap) / (1 + float32(abs(t.bz)*(1.0/halvingField)))
}

func (s *state) scaleErrors(y, z float32) {
	s.yy, s.sy, s.ss, s.qy, s.qs, s.qq = float32(s.yy*y), s.sy*y, s.ss*y, s.qy*y, s.qs*y, s.qq*y
	s.zz, s.tz, s.tt = float32(s.zz*z), s.tz*z, s.tt*z
}

// widenTo adds the difference from another state to the errors.
func (s *state) widenTo(other state, field float32) {
	other.advance(s.x, field, new(medium))
	y, z, sin, tgl, qPt := other.y-s.y, other.z-s.z, other.sin-s.sin, other.tgl-s.tgl, other.qPt-s.qPt
	s.yy, s.ss, s.qq, s.zz, s.tt = s.yy+square(y), s.ss+square(sin), s.qq+square(qPt), s.zz+square(z), s.tt+square(tgl)
	s.sy, s.qy, s.qs, s.tz = s.sy+float32(sin*y), s.qy+float32(qPt*y), s.qs+float32(qPt*sin), s.tz+float32(tgl*z)
}

func (s *state) isSound() bool {
	sum := s.y + s.z + s.tgl + s.qPt + s.sy + s.qy + s.qs + s.tz + s.yy + s.ss + s.qq + s.zz + s.tt
	return abs(sum) < 1e6 && abs(s.sin) < 1 && min(s.yy, s.ss, s.qq, s.zz, s.tt) > 0
}
