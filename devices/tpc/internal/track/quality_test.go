package track

import (
	"math"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// O2's own tracks must get the figures that were published for them, which checks the scoring too.
func TestFindsAtLeastWhatO2Finds(t *testing.T) {
	for _, o2 := range []struct {
		name                                   string
		findable, found, tracks, fakes, clones int
	}{{"pp", 148, 148, 194, 0, 2}, {"pbpb-small", 333, 317, 564, 29, 5}} {
		s := reference(t, o2.name, 2)
		s.Truth = referenceTruth(t, o2.name)
		theirs := s.score(hitLists(cctest.Tracks(t, o2.name)))
		if theirs.All() != (sim.Efficiency{Findable: o2.findable, Found: o2.found}) || theirs.Tracks != o2.tracks || theirs.Fakes != o2.fakes || theirs.Clones != o2.clones {
			t.Errorf("%s: O2's tracks score %+v", o2.name, theirs)
		}
		ours := s.score(s.track(t, 2).Tracks())
		t.Logf("%s: %+v, %d fakes of %d, %d clones", o2.name, ours.All(), ours.Fakes, ours.Tracks, ours.Clones)
		if ours.All().Found < o2.found || ours.Fakes > o2.fakes || ours.Clones > o2.clones {
			t.Errorf("%s: O2 does better: %+v", o2.name, o2)
		}
	}
}

func hitLists(hits *tpcdata.Tracks) *tpcdata.FittedTracks {
	tracks := &tpcdata.FittedTracks{QPt: hits.QPt, Clusters: tpcdata.ClusterList{Offsets: []int64{0}, Values: hits.Hits.Cluster}}
	for i, count := range hits.HitCount {
		tracks.Clusters.Offsets = append(tracks.Clusters.Offsets, tracks.Clusters.Offsets[i]+int64(count))
	}
	return tracks
}

func TestCompressesAtLeastAsWellAsWithO2sTracks(t *testing.T) {
	for name, orbits := range map[string]int{"pp": 2, "pbpb-small": 1, "long": 20, "gain-noisy": 10, "late-dense": 128, "cc-keepall": 2} {
		s := reference(t, name, orbits)
		ours, ourBytes := s.compress(t, s.track(t, 2).Hits())
		theirs, theirBytes := s.compress(t, cctest.Tracks(t, name))
		kept, size := float64(ours.Len())/float64(theirs.Len()), float64(ourBytes)/float64(ours.Len())
		t.Logf("%s: %.3f bytes for each of %d clusters, %+.1f %% as many as O2 keeps", name, size, ours.Len(), 100*(kept-1))
		if math.Abs(kept-1) > 0.02 || size > float64(theirBytes)/float64(theirs.Len()) {
			t.Errorf("%s: O2's tracks give %d bytes for %d clusters", name, theirBytes, theirs.Len())
		}
	}
}

func requirePulls(t *testing.T, pulls []sim.Residuals) {
	for i, pull := range pulls {
		t.Logf("pull %d: %+.2f ± %.2f", i, pull.Mean(), pull.RMS())
		if pull.Count() < 300 || pull.RMS() < 0.8 || pull.RMS() > 1.3 || math.Abs(pull.Mean()) > 0.25 {
			t.Errorf("pull %d, of %d tracks, is not standard", i, pull.Count())
		}
	}
}

func TestSimulatedPbPb(t *testing.T) {
	config := sim.PbPb()
	config.Orbits, config.Seed = 1, 77
	s := simulated(t, config)
	score := s.score(s.track(t, 2).Tracks())
	requireFound(t, score, 0.99, 0.02)
	requirePulls(t, score.Pulls[:])
}

func requireFound(t *testing.T, score *sim.Score, leastShare, mostFakes float64) {
	t.Logf("%+v, %d fakes of %d, %d clones", score.All(), score.Fakes, score.Tracks, score.Clones)
	if score.All().Share() < leastShare || float64(score.Fakes) > mostFakes*float64(score.Tracks) || 500*score.Clones > score.Tracks {
		t.Error("too few are found, or too many are wrong")
	}
}

func TestThirtyPercentOccupancy(t *testing.T) {
	config := sim.PbPb()
	config.Orbits, config.Seed = 1, 78
	cctest.Check(t, config.SetOccupancy(0.3))
	s := simulated(t, config)
	requireFound(t, s.score(s.track(t, 2).Tracks()), 0.97, 0.03)
}

// Without a field, neighbouring tracks pull on each other's clusters all along.
func TestErrorsOfCrowdedStraightTracks(t *testing.T) {
	config := sim.PbPb()
	config.Orbits, config.Seed, config.Bz = 1, 79, 0
	s := simulated(t, config)
	score := s.score(s.track(t, 2).Tracks())
	requireFound(t, score, 0.98, 0.02)
	requirePulls(t, score.Pulls[:4])
}

// sparse has many tracks that hardly overlap.
func sparse() sim.Config {
	config := sim.PP()
	config.Primaries, config.Orbits, config.Seed = 60, 3, 9
	return config
}

func TestAnyFieldAndDistortion(t *testing.T) {
	for name, change := range map[string]func(*sim.Config){
		"nominal":   func(*sim.Config) {},
		"reversed":  func(c *sim.Config) { c.Bz = -c.Bz },
		"weak":      func(c *sim.Config) { c.Bz = 2 },
		"zero":      func(c *sim.Config) { c.Bz = 0 },
		"distorted": func(c *sim.Config) { c.Distortions = spaceCharge(-5) },
	} {
		t.Run(name, func(t *testing.T) {
			config := sparse()
			change(&config)
			s := simulated(t, config)
			tracks := s.track(t, 2).Tracks()
			score := s.score(tracks)
			if score.All().Share() < 0.995 || score.Fakes+score.Clones > 3 || score.TimeError.RMS() > 13 {
				t.Errorf("%+v, %d fakes, %d clones, and a time to %.1f bins", score.All(), score.Fakes, score.Clones, score.TimeError.RMS())
			}
			if config.Bz != 0 {
				requirePulls(t, score.Pulls[:])
			} else if requirePulls(t, score.Pulls[:2]); slices.Min(tracks.QPt) != 0 || slices.Max(tracks.QPt) != 0 {
				t.Error("a momentum was measured without a field")
			}
			if config.Distortions != nil {
				s.DriftMap = drift.Nominal()
				if raw := s.score(s.track(t, 2).Tracks()); raw.PtError.RMS() < 4*score.PtError.RMS() {
					t.Errorf("pT is good to %.3f with the map, and to %.3f without", score.PtError.RMS(), raw.PtError.RMS())
				}
			}
		})
	}
}

// owners gives each track the particle that has the hits nearest to most of its clusters, or -1.
func owners(s sample, tracks *tpcdata.FittedTracks) []int {
	hits, byRow := &s.Truth.Hits, map[[2]uint8][]int{}
	for i := range hits.Len() {
		row := [2]uint8{hits.Sector[i], hits.Row[i]}
		byRow[row] = append(byRow[row], i)
	}
	owners := slices.Repeat([]int{-1}, tracks.Len())
	for track := range owners {
		votes, list := map[uint32]int{}, tracks.Clusters.Row(track)
		for _, c := range list {
			for _, i := range byRow[[2]uint8{s.Clusters.Sector[c], s.Clusters.Row[c]}] {
				if abs(hits.Pad[i]-float32(s.Clusters.Pad[c])/packing) < 1.5 && abs(hits.Time[i]-float32(s.Clusters.Time[c])/packing) < 1.5 {
					if votes[hits.Particle[i]]++; 2*votes[hits.Particle[i]] > len(list) {
						owners[track] = int(hits.Particle[i])
					}
				}
			}
		}
	}
	return owners
}

func TestElectrodeLoopersAndDEdx(t *testing.T) {
	config := sparse()
	config.LooperShare, config.Signal = 0.1, 40
	s := simulated(t, config)
	tracks, particles := s.track(t, 2).Tracks(), &s.Truth.Particles
	owner := owners(s, tracks)

	var crossings, exact, legs, rightLegs, looperLegs, joinedLegs int
	var pions, slowProtons []float32
	for i, particle := range owner {
		if particle < 0 {
			continue
		}
		list := tracks.Clusters.Row(i)
		if geometry.Side(int(s.Clusters.Sector[list[0]])) != geometry.Side(int(s.Clusters.Sector[list[len(list)-1]])) {
			if crossings++; abs(tracks.Time[i]-particles.Time[particle]) < 1 {
				exact++
			}
		}
		isLater := int(tracks.FirstLeg[i]) != i
		if first := owner[tracks.FirstLeg[i]]; isLater && first >= 0 {
			if legs++; first == particle {
				rightLegs++
			}
		}
		if particles.Primary[particle] == 0 && slices.Index(owner, particle) != i {
			if looperLegs++; isLater || int(tracks.FirstLeg[slices.Index(owner, particle)]) == i {
				joinedLegs++
			}
		}
		switch momentum := particles.Pt[particle] * sqrt(1+square(particles.Tgl[particle])); {
		case tracks.DEdxInner[i] == 0 || len(list) < 60:
		case particles.Mass[particle] < 0.2 && momentum > 0.4 && momentum < 0.7:
			pions = append(pions, tracks.DEdxInner[i])
		case particles.Mass[particle] > 0.9 && momentum < 0.7:
			slowProtons = append(slowProtons, tracks.DEdxInner[i])
		}
	}
	t.Logf("%d of %d crossings have their time; %d of %d later legs are right; %d of %d are joined", exact, crossings, rightLegs, legs, joinedLegs, looperLegs)
	if crossings < 10 || 10*exact < 9*crossings || legs < 100 || 50*rightLegs < 49*legs || 3*joinedLegs < 2*looperLegs {
		t.Error("that is too few")
	}
	slices.Sort(pions)
	low, high := pions[len(pions)/10], pions[len(pions)*9/10]
	if high > 1.25*low || slices.Min(slowProtons) < 1.5*high {
		t.Errorf("most minimum-ionising pions have a dE/dx from %v to %v, and slow protons %v", low, high, slowProtons)
	}
}
