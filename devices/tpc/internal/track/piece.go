package track

import (
	"math/bits"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// A piece is a stretch of a track that was followed in one go. Its hits rise in row.
type piece struct {
	inner, outer end
	// collision is the packed time that the z of both ends assumes.
	collision int32
	times     span
	// Its entries start at first in its store: the hits, those that overlap the next piece, and
	// the clusters beside them.
	first                 uint32
	hits, overlap, beside uint16
	store                 uint8
	// next is the piece that continues this one outwards, or noPiece.
	next        int32
	hasPrevious bool
}

const noPiece = -1

// An entry is a cluster's row in the timeframe, with these bits.
const (
	shared      = 1 << 31 // another track had it first
	outlier     = 1 << 30
	clusterMask = outlier - 1
)

// store holds what was seeded in one sector.
type store struct {
	pieces  []piece
	entries []uint32
}

// reset empties the store, with ample room for a sector's clusters. Room that stays unused costs
// no memory, but growing would leave copies behind.
func (s *store) reset(clusters int) {
	if s.pieces, s.entries = s.pieces[:0], s.entries[:0]; cap(s.entries) < clusters+clusters/4 {
		s.pieces, s.entries = make([]piece, 0, clusters/32), make([]uint32, 0, clusters+clusters/2)
	}
}

// A track takes the clusters within a margin where it crosses a row at a slant, and a looper
// everywhere. All are in cm.
const (
	slantY, slantZ           = 0.7, 1.4 // the extent within the row
	tubeMargin, looperMargin = 0.5, 1.5
	tightLooper              = 33 // a radius: 50 MeV/c in the nominal field
)

// keep stores the candidate as a piece and takes its hits.
func (f *follower) keep(inner, outer end) {
	s := &f.stores[f.home]
	p := piece{
		inner: inner, outer: outer, collision: f.collision, times: emptySpan(),
		first: uint32(len(s.entries)), hits: uint16(len(f.steps)), store: uint8(f.home), next: noPiece,
	}
	for i := range f.steps {
		h := &f.steps[i].strip.hits[f.steps[i].hit]
		s.entries = append(s.entries, h.cluster|h.word&taken/taken*shared)
		h.word |= taken
		p.times.add(span{h.time(), h.time()})
	}
	isLooper := abs(inner.qPt*f.detector.field) > 1.0/tightLooper
	for i := range f.steps {
		if at := &f.steps[i]; isLooper || square(at.extentY) > slantY*slantY || square(at.extentZ) > slantZ*slantZ {
			s.entries = f.takeTube(s.entries, at, isLooper)
		}
	}
	if isLooper {
		s.entries = f.takeBend(f.takeBend(s.entries, &inner, -1), &outer, 1)
	}
	p.beside = uint16(len(s.entries)-int(p.first)) - p.hits
	s.pieces = append(s.pieces, p)
}

// takeTube appends the free clusters beside a step. A track that crosses a row at a slant
// leaves several there, which would otherwise seed it a second time.
func (f *follower) takeTube(entries []uint32, at *step, isLooper bool) []uint32 {
	var margin float32 = tubeMargin
	if isLooper {
		margin = looperMargin
	}
	reachPad := (margin + float32(0.5*abs(at.extentY))) * packing / f.detector.rows[at.row].padWidth
	reachTime := float32((margin + float32(0.5*abs(at.extentZ))) * f.ticksPerCm)
	time := f.collision + int32(at.time)
	first, end := f.window.between(at.strip, time-int32(reachTime), time+int32(reachTime))
	for end = min(end, first+longestScan); first < end; first += groupLength {
		for near := at.strip.near(first, end, int32(at.pad-reachPad), int32(at.pad+reachPad)); near != 0; near &= near - 1 {
			h := &at.strip.hits[first+uint32(bits.TrailingZeros32(near))]
			if h.isFree() && abs(float32(h.pad)-at.pad) < reachPad && abs(float32(h.time()-time)) < reachTime {
				h.word |= beside
				entries = append(entries, h.cluster)
			}
		}
	}
	return entries
}

// takeBend appends the free clusters between a looper's end and the point where it turns back.
// There it runs too nearly along the rows to be followed.
func (f *follower) takeBend(entries []uint32, e *end, direction float32) []uint32 {
	const stride, mostStrides, leastSin = 1, 40, 0.6 // cm
	turn := within(float32(direction*stride*e.qPt*f.detector.field), 0.5)
	if e.sin*turn <= 0 || abs(e.sin) < leastSin {
		return entries
	}
	side, row := geometry.Side(int(e.sector)), int(e.row)
	x, y, z, sin := e.x, e.y, e.z, within(e.sin, steepest)
	cos := sqrt(1 - square(sin))
	for n := 0; n < mostStrides && cos > 0; n++ {
		sin, cos = sin+float32(turn*(cos-float32(0.5*turn*sin))), cos-float32(turn*(sin+float32(0.5*turn*cos)))
		x, y, z = x+float32(direction*stride*cos), y+float32(direction*stride*sin), z+float32(direction*stride*e.tgl)
		for r := &f.detector.rows[row]; direction*(x-r.x) > r.padLength*0.5; r = &f.detector.rows[row] {
			if row += int(direction); uint(row) >= geometry.Rows {
				return entries
			}
		}
		r := &f.detector.rows[row]
		at := step{strip: f.window.strip(int(e.sector), row), row: uint8(row), pad: r.packedPad(side, y), time: within(f.timeAt(side, z), timeLimit)}
		entries = f.takeTube(entries, &at, true)
	}
	return entries
}

func (t *Tracker) hitsOf(p *piece) []uint32 { return t.stores[p.store].entries[p.first:][:p.hits] }

func (t *Tracker) overlapOf(p *piece) []uint32 {
	return t.stores[p.store].entries[p.first+uint32(p.hits):][:p.overlap]
}

func (t *Tracker) besideOf(p *piece) []uint32 {
	return t.stores[p.store].entries[p.first+uint32(p.hits+p.overlap):][:p.beside]
}
