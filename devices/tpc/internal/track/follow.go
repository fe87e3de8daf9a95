package track

import (
	"math"
	"math/bits"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
)

// A candidate's score is the logarithm of how much likelier its hits are for a track than for
// chance. Following ends when the score has fallen too far below its best, and the track is cut
// back to that best. So gaps may be long where hits are sparse, and a track sheds a stray tail.
const (
	missCost = 0.6 // a hit that another track has neither gains nor costs
	deadCost = 0.1 // of a row that the track crosses between sectors
	// The score may fall by half its best, within these limits.
	leastPatience, mostPatience = 3, 10
)

const (
	gateChi2 = 13
	// Following ends at a prediction with this variance in cm², or this sine.
	widestGate, steepestFollowed = 1, 0.95
	// The search is generous with a hit's variance: it takes these cm², and this share of the
	// track's squared extent within the row.
	plainVarianceY, plainVarianceZ, inclinedVariance = 0.005, 0.007, 0.03
	// overlapAllowance is less than the fit's overlapShift, or a merged cluster would match any track nearby.
	overlapAllowance = 0.8
)

// longestScan bounds the work in a saturated pad row.
const longestScan = 192

// end is a state at one of a track's hits.
type end struct {
	state
	sector, row uint8
}

// step is a hit on a candidate's way, with the track's position and extent in its row.
type step struct {
	strip            *strip
	hit              uint32
	row              uint8
	pad, time        float32 // packed; the time counts from the collision
	extentY, extentZ float32
}

// follower walks along one candidate after another, within a home sector and its two neighbours.
type follower struct {
	*Tracker
	home int
	// collision is the packed time that gives the candidate's z. Until the fit, it is a guess.
	collision int32
	// steps has room for one in each row.
	steps []step
	// near is a copy of the state from not far after the seed, good for turning round.
	near end
	// own counts the steps whose hits are free.
	own int
}

// logarithm is good to 0.03, and the same on every processor.
func logarithm(x float32) float32 {
	return float32(float32(int32(math.Float32bits(x))-0x3f7a7dcd) * (math.Ln2 / (1 << 23)))
}

// worth returns the score of a perfect hit whose position is known to 1 cm, from the density of hits around.
func (f *follower) worth(sector, row int, time int32) float32 {
	const reach = 24 * packing
	w, r := &f.window, &f.detector.rows[row]
	from, to := max(time-reach, w.all.from-packing), min(time+reach, w.all.to+packing)
	first, end := w.between(w.strip(sector, row), from, to)
	area := float32(max(to-from, packing)) * f.cmPerTick * r.centrePad * (r.padWidth + r.padWidth)
	return logarithm(area / (2 * math.Pi * float32(end-first+1)))
}

// timeAt returns the packed time after the collision at which a charge from some z is seen.
func (t *Tracker) timeAt(side, z float32) float32 {
	return float32((geometry.DriftLength-float32(side*z))*t.ticksPerCm) + t.delay
}

// distortion returns how far a track's cluster is seen from where the track crosses the row.
// The last such offset tells where to look it up.
func (f *follower) distortion(e *end, secant, lastY, lastZ float32) (y, z float32) {
	length := geometry.DriftLength - float32(geometry.Side(int(e.sector))*(e.z+lastZ))
	dx, dy, dz := drift.Shift(f.driftMap, int(e.sector), int(e.row), e.y+lastY, length)
	return float32(dx*e.sin*secant) - dy, float32(dx*e.tgl*secant) - dz
}

func neighbour(sector, direction int) int {
	return sector - sector%sectorsPerSide + (sector+sectorsPerSide+direction)%sectorsPerSide
}

// searchMedium allows for particles that scatter and slow more than a pion.
func (s *state) searchMedium() medium {
	const noiseFactor, qPtNoise = 4, 1e-5
	m := s.medium()
	m.sinVariance, m.tglVariance = float32(m.sinVariance*noiseFactor), float32(m.tglVariance*noiseFactor)
	m.qPtVariance += float32(qPtNoise * square(s.qPt))
	return m
}

// follow goes on from an end, row by row, outwards (1) or inwards (-1). It appends the steps up
// to the best score, which it returns, and leaves the end at the last of them.
func (f *follower) follow(best *end, direction int, seedTime int32, score float32) float32 {
	const refresh, nearHits = 8, 30
	w, e := &f.window, *best
	bestScore, bestSteps, own := score, len(f.steps), f.own
	side := geometry.Side(int(e.sector))
	// A track lies within one drift of its seed, and so within the window.
	earliest := float32(max(w.all.from-packing, seedTime-f.fullDrift) - f.collision)
	latest := float32(min(w.all.to+packing, seedTime+f.fullDrift) - f.collision)
	var m medium
	var worth, offsetY, offsetZ float32
	if f.distorted {
		offsetY, offsetZ = f.distortion(&e, 1, 0, 0)
	}
	for n, row := 0, int(e.row)+direction; uint(row) < geometry.Rows; n, row = n+1, row+direction {
		r := &f.detector.rows[row]
		if n%refresh == 0 {
			m, worth = e.searchMedium(), f.worth(int(e.sector), row, f.collision+int32(within(f.timeAt(side, e.z), timeLimit)))
		}
		e.row = uint8(row)
		secant := e.advance(r.x, f.detector.field, &m)
		if y := e.y + offsetY; square(y) > square(r.x*drift.TanHalfSector) {
			direction := int(math.Float32bits(y)>>31)*-2 + 1
			if int(e.sector) == neighbour(f.home, direction) {
				break
			}
			e.turn(float32(direction))
			e.sector, secant = uint8(neighbour(int(e.sector), direction)), e.advance(r.x, f.detector.field, &m)
		}
		if f.distorted {
			offsetY, offsetZ = f.distortion(&e, secant, offsetY, offsetZ)
		}
		y, time := e.y+offsetY, f.timeAt(side, e.z+offsetZ)
		if !(square(e.sin) < steepestFollowed*steepestFollowed && time > earliest && time < latest &&
			e.yy > 0 && e.yy < widestGate && e.zz > 0 && e.zz < widestGate) {
			break
		}

		path := float32(r.padLength * secant)
		// The step is built where it will stay: a copy of fresh stores would stall.
		at := &f.steps[:len(f.steps)+1][len(f.steps)]
		at.strip, at.row, at.pad, at.time = w.strip(int(e.sector), row), e.row, r.packedPad(side, y), time
		at.extentY, at.extentZ = float32(path*e.sin), float32(path*e.tgl)
		w.lookAhead(int(e.sector), row, direction, f.collision+int32(time), int32(-side*at.extentZ*f.ticksPerCm)*int32(direction))
		var match match
		f.match(&match, at, &e.state, r, worth)
		switch {
		case match.score > -missCost:
			e.update(float32(side*match.dy), float32(-side*match.dz), match.varianceY, match.varianceZ)
			f.steps = f.steps[:len(f.steps)+1]
			if match.isFree {
				own++
			}
			if score += match.score; score > bestScore {
				*best, bestScore, bestSteps, f.own = e, score, len(f.steps), own
				if bestSteps <= nearHits && direction < 0 {
					f.near = e
				}
			}
		case abs(y)+0.3 > r.centrePad*r.padWidth:
			score -= deadCost
		default:
			score -= missCost
		}
		if bestScore-score > atMost(atLeast(bestScore*0.5, leastPatience), mostPatience) {
			break
		}
	}
	f.steps = f.steps[:bestSteps]
	return bestScore
}

// match is the best hit of a row. Its distances count along rising pads and times.
type match struct {
	score, dy, dz        float32
	varianceY, varianceZ float32
	isFree               bool
}

// match sets a step's hit, unless the score is that of a miss. It fills in its result, which would stall if it were copied.
func (f *follower) match(best *match, at *step, s *state, r *padRow, worth float32) {
	// A cluster that two tracks have made lies further off than its errors allow one track's to.
	const overlapVariance = 0.04
	extentY, extentZ := square(at.extentY), square(at.extentZ)
	baseY, baseZ := plainVarianceY+float32(extentY*atMost(inclinedVariance+float32(0.003*extentY), 0.08)), plainVarianceZ+float32(extentZ*inclinedVariance)
	cmPerPad := float32(r.padWidth * (1.0 / packing))
	reachPad := int32(sqrt(gateChi2*(s.yy+baseY+overlapVariance)) * (r.padsPerCm * packing))
	reachTime := int32(sqrt(gateChi2*(s.zz+baseZ+overlapVariance)) * f.ticksPerCm)
	time := f.collision + int32(at.time)
	first, end := f.window.between(at.strip, time-reachTime, time+reachTime)
	end = min(end, first+longestScan)

	best.score = -missCost
	bestRank := best.score
	for pad := int32(at.pad); first < end; first += groupLength {
		for near := at.strip.near(first, end, pad-reachPad, pad+reachPad); near != 0; near &= near - 1 {
			i := first + uint32(bits.TrailingZeros32(near))
			h := &at.strip.hits[i]
			dy := float32((float32(int32(h.pad)) - at.pad) * cmPerPad)
			dz := float32((float32(h.time()-f.collision) - at.time) * f.cmPerTick)
			excessY := square(float32(2*int32(h.sigmaPad))*cmPerPad) - r.widestY - float32(extentY*(1.0/12))
			excessZ := square(float32(2*int32(h.sigmaTime))*f.cmPerTick) - widestZ - float32(extentZ*(1.0/24))
			flagged := &flagVariances[h.word&flagMask]
			varianceY := baseY + flagged[0] + float32(overlapAllowance*positivePart(excessY))
			varianceZ := baseZ + flagged[1] + float32(overlapAllowance*positivePart(excessZ))
			sumY, sumZ := s.yy+varianceY, s.zz+varianceZ
			product := float32(sumY * sumZ)
			chi2 := (float32(square(dy)*sumZ) + float32(square(dz)*sumY)) / product
			if chi2 > gateChi2 {
				continue
			}
			score := worth - float32(0.5*(chi2+logarithm(product)))
			rank := score
			if !h.isFree() {
				rank, score = rank-2, atMost(score, 0)
			}
			if rank > bestRank {
				at.hit, bestRank, best.isFree = i, rank, h.isFree()
				best.score, best.dy, best.dz, best.varianceY, best.varianceZ = score, dy, dz, varianceY, varianceZ
			}
		}
	}
}

// positivePart is max(x, 0) without a branch.
func positivePart(x float32) float32 {
	word := int32(math.Float32bits(x))
	return math.Float32frombits(uint32(word &^ (word >> 31)))
}

// flagVariances has what each combination of a cluster's flags adds in y and in z.
var flagVariances = func() (variances [flagMask + 1][2]float32) {
	for flags := range variances {
		v := &variances[flags]
		if flags&flagSplit != 0 {
			v[0], v[1] = v[0]+0.008, v[1]+0.01
		}
		if flags&flagEdge != 0 {
			v[0] += 0.04
		}
		if flags&flagSingle != 0 {
			v[0], v[1] = v[0]+0.015, v[1]+0.02
		}
	}
	return variances
}()
