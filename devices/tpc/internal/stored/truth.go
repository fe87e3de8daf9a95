package stored

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/internal/mllog"
)

const (
	// At Pb-Pb occupancy, overlaps cost a sound finder 7 % of the hits, and chance would match under 20 %.
	leastHitEfficiency = 0.88
	// mostBias is in pads and in time bins.
	mostBias            = 0.05
	mostFakes           = 0.03
	mostClones          = 0.005
	leastPull, mostPull = 0.8, 1.3
	// leastWithPulls is the share of the found particles that the widths must rest on.
	leastWithPulls = 0.1
	// chance is how many standard deviations a rate or a width may stray beyond its limit, so that small samples can be judged.
	chance = 3
)

// Comparison is that of clusters and tracks with the simulation's truth.
type Comparison struct {
	hits   sim.Agreement
	tracks sim.Score
}

// Figures are those of a comparison, for a report.
type Figures struct {
	HitEfficiency float64    `json:"hit_efficiency"`
	PadBias       float64    `json:"pad_bias"`
	TimeBias      float64    `json:"time_bias"`
	Efficiency    float64    `json:"track_efficiency"`
	Signal        float64    `json:"signal_efficiency"`
	Background    float64    `json:"background_efficiency"`
	Fakes         float64    `json:"fake_rate"`
	Clones        float64    `json:"clone_rate"`
	PtResolution  float64    `json:"pt_resolution"`
	Pulls         [5]float64 `json:"pull_widths"`
}

// Add compares the timeframe tf of an output folder with that of a simulation's folder which has the counter.
// It returns the digest of the clusters.
func (c *Comparison) Add(dir string, tf uint32, simDir string, counter int, bz float64) (Digest, error) {
	clusters, clustersErr := Clusters(dir, tf)
	tracks, tracksErr := Tracks(dir, tf)
	truth, truthErr := sim.ReadTruth(simDir, counter)
	if err := errors.Join(clustersErr, tracksErr, truthErr); err != nil {
		return Digest{}, err
	}
	tracks.Bz, tracks.DriftVelocity = float32(bz), geometry.NominalDrift().Velocity
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { c.hits.Add(truth, clusters) })
	c.tracks.Add(truth, clusters, tracks)
	return DigestOf(clusters), nil
}

// Figures sums it up.
func (c *Comparison) Figures() Figures {
	score := &c.tracks
	sum := Figures{
		HitEfficiency: c.hits.Efficiency(), PadBias: c.hits.Pad.Mean(), TimeBias: c.hits.Time.Mean(),
		Efficiency: score.All().Share(), Signal: score.Signal.Share(), Background: score.Background.Share(), PtResolution: score.PtError.RMS(),
		Fakes: float64(score.Fakes) / float64(max(score.Tracks, 1)), Clones: float64(score.Clones) / float64(max(score.All().Found, 1)),
	}
	for i := range sum.Pulls {
		sum.Pulls[i] = score.Pulls[i].RMS()
	}
	return sum
}

func (c *Comparison) String() string {
	sum := c.Figures()
	return fmt.Sprintf("%.1f %% of %s true hits have a cluster, with residuals of %+.3f ± %.2f pads and %+.3f ± %.2f time bins.\n",
		100*sum.HitEfficiency, humanize.Comma(int64(c.hits.Hits)), sum.PadBias, c.hits.Pad.RMS(), sum.TimeBias, c.hits.Time.RMS()) +
		fmt.Sprintf("Tracking efficiency is %.1f %% of %s signal particles and %.1f %% of %s in the background, with %.2f %% fakes and %.2f %% clones.\n",
			100*sum.Signal, humanize.Comma(int64(c.tracks.Signal.Findable)), 100*sum.Background, humanize.Comma(int64(c.tracks.Background.Findable)), 100*sum.Fakes, 100*sum.Clones) +
		fmt.Sprintf("The pT resolution is %.1f %%. The pulls of y, z, sin φ, tgl and q/pT have widths of %.2f.", 100*sum.PtResolution, sum.Pulls)
}

// Judge returns an error unless the clusters and the tracks are as true as sound algorithms make them.
func (c *Comparison) Judge() error {
	sum, signal := c.Figures(), c.tracks.Signal
	exceeds := func(count, among int, most float64) bool {
		expected := most * float64(among)
		return float64(count) > expected+chance*math.Sqrt(expected)
	}
	switch {
	case sum.HitEfficiency < leastHitEfficiency || max(math.Abs(sum.PadBias), math.Abs(sum.TimeBias)) > mostBias:
		return fmt.Errorf("the clusters miss the truth: %g %% of the hits must have one, with a bias of at most %g", 100*leastHitEfficiency, mostBias)
	case sum.Efficiency < mllog.LeastEfficiency, exceeds(signal.Findable-signal.Found, signal.Findable, 1-mllog.LeastEfficiency):
		return fmt.Errorf("the tracks miss the truth: they need an efficiency of %g %%", 100*mllog.LeastEfficiency)
	case exceeds(c.tracks.Fakes, c.tracks.Tracks, mostFakes) || exceeds(c.tracks.Clones, c.tracks.All().Found, mostClones):
		return fmt.Errorf("the tracks miss the truth: at most %g %% may be fakes, and %g %% clones", 100*mostFakes, 100*mostClones)
	case c.tracks.Senseless > 0:
		return fmt.Errorf("the tracks miss the truth: %d have a parameter that is not a number, or a variance that is not positive", c.tracks.Senseless)
	case float64(c.tracks.Pulls[0].Count()) < leastWithPulls*float64(c.tracks.All().Found):
		return fmt.Errorf("the tracks miss the truth: only %d of %d start where their particle does", c.tracks.Pulls[0].Count(), c.tracks.All().Found)
	}
	for i, width := range sum.Pulls {
		if stray := chance / math.Sqrt(2*float64(max(c.tracks.Pulls[i].Count(), 1))); width < leastPull-stray || width > mostPull+stray {
			return fmt.Errorf("the tracks miss the truth: their pulls must have widths from %g to %g", leastPull, mostPull)
		}
	}
	return nil
}
