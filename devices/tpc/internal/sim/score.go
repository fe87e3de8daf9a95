package sim

import (
	"math"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// What it takes to be findable, and to be found.
const (
	leastRows    = 60
	leastPt      = 0.2 // GeV/c
	leastMatches = 30
	leastPurity  = 0.8
	// Pulls and relative errors beyond these count as these, so that a few wrong tracks do not decide a width.
	widestPull, widestError = 5, 0.25
)

// Score compares tracks with the hits that primaries make on their way out.
//
// A primary is findable if it has 60 such hits and a pT of 200 MeV/c. A cluster matches the hits
// within 1.5 pads and 1.5 time bins. A track finds a particle if at least 30 of its clusters match
// that particle, and these are 80 % of its clusters that match any.
type Score struct {
	Signal, Background Efficiency
	// Tracks counts those with 30 clusters that match. A fake is such a track that finds no particle,
	// and a clone each further one that finds a findable particle.
	Tracks, Fakes, Clones int

	// The rest is of the tracks that find a findable particle and start, as it does, in row 0.
	// PtError is relative to the true pT.
	PtError Residuals
	// Pulls are the errors of y, z, sin φ, tgl and q/pT over their standard deviations. That of
	// z is at the true time of the collision.
	Pulls [5]Residuals
	// TimeError is that of the collision, in time bins.
	TimeError Residuals
	// Senseless counts those left out of these, because a parameter is not a number or a variance is not positive.
	Senseless int
}

// Efficiency counts findable particles.
type Efficiency struct{ Findable, Found int }

// Share returns the share of findable particles that were found.
func (e Efficiency) Share() float64 { return float64(e.Found) / float64(max(1, e.Findable)) }

// All returns signal and background together.
func (s *Score) All() Efficiency {
	return Efficiency{s.Signal.Findable + s.Background.Findable, s.Signal.Found + s.Background.Found}
}

// Add compares one timeframe.
func (s *Score) Add(truth *Truth, clusters *tpcdata.Clusters, tracks *tpcdata.FittedTracks) {
	particles := &truth.Particles
	index := indexHits(truth)
	isFindable := func(particle uint32) bool {
		return index.rows[particle] >= leastRows && particles.Pt[particle] >= leastPt
	}
	states := make(map[uint32]int, len(truth.States.Particle))
	for i, particle := range truth.States.Particle {
		states[particle] = i
	}

	finders, votes := make([]int, particles.Len()), make([]int32, particles.Len())
	var matched []uint32
	for track := range tracks.Len() {
		list, matching := tracks.Clusters.Row(track), 0
		matched = matched[:0]
		for _, cluster := range list {
			before := len(matched)
			matched = index.match(matched, clusters, cluster)
			matching += min(len(matched)-before, 1)
		}
		if matching < leastMatches {
			continue
		}
		for _, particle := range matched {
			votes[particle]++
		}
		s.Tracks++
		isFake := true
		for _, particle := range matched {
			if count := votes[particle]; count >= leastMatches && float64(count) >= leastPurity*float64(matching) {
				isFake = false
				finders[particle]++
				state, hasState := states[particle]
				if hasState && isFindable(particle) && clusters.Row[list[0]] == 0 && tracks.Sector[track] == truth.States.Sector[state] {
					s.addErrors(tracks, track, &truth.States, state, particles.Time[particle])
				}
			}
			votes[particle] = 0
		}
		if isFake {
			s.Fakes++
		}
	}
	for particle, count := range finders {
		if isFindable(uint32(particle)) {
			efficiency := [...]*Efficiency{&s.Background, &s.Signal}[particles.Signal[particle]]
			efficiency.Findable++
			efficiency.Found += min(count, 1)
			s.Clones += max(count-1, 0)
		}
	}
}

func (s *Score) addErrors(tracks *tpcdata.FittedTracks, i int, states *States, state int, time float32) {
	late := tracks.Time[i] - time
	// Distortions move the first cluster off its row.
	sin := tracks.SinPhi[i]
	back := geometry.X(0) - tracks.X[i]
	sinBack := sin + back*tracks.QPt[i]*tracks.Bz*curvaturePerGeVkG
	path := back / float32(math.Sqrt(float64(1-(sin+sinBack)*(sin+sinBack)/4)))
	errors := [5]float32{
		tracks.Y[i] + path*(sin+sinBack)/2 - states.Y[state],
		tracks.Z[i] + path*tracks.Tgl[i] - geometry.Side(int(tracks.Sector[i]))*late*tracks.DriftVelocity - states.Z[state],
		sinBack - states.SinPhi[state], tracks.Tgl[i] - states.Tgl[state], tracks.QPt[i] - states.QPt[state],
	}
	var pulls [5]float32
	for k, diagonal := range [5]int{0, 2, 5, 9, 14} {
		if pulls[k] = errors[k] / sqrt(tracks.Covariance[i][diagonal]); !(abs(pulls[k]) <= math.MaxFloat32) {
			s.Senseless++
			return
		}
	}
	s.TimeError.add(late)
	s.PtError.add(min(abs(states.QPt[state]/tracks.QPt[i])-1, widestError))
	for k, pull := range pulls {
		s.Pulls[k].add(min(max(pull, -widestPull), widestPull))
	}
}

// hitIndex has the primaries' outward hits by sector, row and time bin.
type hitIndex struct {
	bins   int
	starts []uint32
	hits   []indexedHit
	// rows counts the hits of each particle.
	rows []int
}

type indexedHit struct {
	position
	particle uint32
}

func indexHits(truth *Truth) *hitIndex {
	hits := &truth.Hits
	x := &hitIndex{bins: 1, rows: make([]int, truth.Particles.Len())}
	if hits.Len() > 0 {
		x.bins += int(slices.Max(hits.Time))
	}
	each := func(visit func(i, cell int)) {
		for i, particle := range hits.Particle {
			if hits.Leg[i] == 0 && truth.Particles.Primary[particle] == 1 {
				visit(i, x.cell(hits.Sector[i], hits.Row[i], hits.Time[i]))
			}
		}
	}
	x.starts = make([]uint32, geometry.Sectors*geometry.Rows*x.bins+1)
	each(func(i, cell int) {
		x.starts[cell]++
		x.rows[hits.Particle[i]]++
	})
	for cell := 1; cell < len(x.starts); cell++ {
		x.starts[cell] += x.starts[cell-1]
	}
	x.hits = make([]indexedHit, x.starts[len(x.starts)-1])
	each(func(i, cell int) {
		x.starts[cell]--
		x.hits[x.starts[cell]] = indexedHit{position{hits.Pad[i], hits.Time[i]}, hits.Particle[i]}
	})
	return x
}

func (x *hitIndex) cell(sector, row uint8, time float32) int {
	return (int(sector)*geometry.Rows+int(row))*x.bins + min(max(int(time), 0), x.bins-1)
}

// match appends the particles that a cluster matches.
func (x *hitIndex) match(particles []uint32, clusters *tpcdata.Clusters, i uint32) []uint32 {
	sector, row, at := clusters.Sector[i], clusters.Row[i], positionOf(clusters, int(i))
	for _, hit := range x.hits[x.starts[x.cell(sector, row, at.time-matchDistance)]:x.starts[x.cell(sector, row, at.time+matchDistance)+1]] {
		if late := hit.time - at.time; abs(hit.pad-at.pad) < matchDistance && late >= -matchDistance && late < matchDistance {
			particles = append(particles, hit.particle)
		}
	}
	return particles
}
