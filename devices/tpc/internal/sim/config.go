// Package sim simulates collisions in the TPC's continuous readout, and encodes them as raw timeframes.
//
// Particles follow helices, scatter and lose energy. Their ionisation fluctuates, diffuses and is
// spread over pads and time bins; noise is added, and samples are suppressed below a threshold
// and saturate. There are no decays.
//
// The result depends only on the [Config] and the timeframe's number, not on the threads.
package sim

import (
	"fmt"
	"math"
	"time"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
)

// Config describes a simulated run. Start from [PbPb] or [PP].
type Config struct {
	// Spacing is the mean number of time bins between collisions.
	Spacing float64
	// Primaries is the mean number of charged particles from a collision, within |η| < 1.75.
	Primaries float64
	// Spread is the fraction by which the number of primaries varies either way.
	Spread float64
	// LooperShare is the number of slow electrons made in the gas for each primary.
	LooperShare float64
	// MeanPt is the mean transverse momentum of pions, in GeV/c.
	MeanPt float64
	// Signal is the number of pions embedded in each collision. The other particles stay as they are.
	Signal int

	// Distortions displace the charge, so that these same maps correct it.
	Distortions []drift.Distortion

	// GainSpread is the RMS of the logarithm of the pads' gains; see [Config.Gains].
	GainSpread float64
	// GainSeed is apart from Seed, so that one detector can see different collisions.
	GainSeed uint64

	Orbits int
	Seed   uint64
	// Bz is the field in kG.
	Bz float64
	// Format is the ZS format, 1 to 4.
	Format int
	Wiring *geometry.Wiring
	// Threads is the number of sectors in work at once, or 0 for one on each processor.
	Threads int
}

// NominalBz is the solenoid's usual field, in kG.
const NominalBz = -5.00668

// PbPb returns lead collisions at 50 kHz, which occupy 13 to 14 % of the samples.
func PbPb() Config {
	return Config{
		Spacing: 100, Primaries: 6000, Spread: 0.1, LooperShare: 0.03, MeanPt: 0.55,
		Orbits: 2, Seed: 1, GainSeed: 1, Bz: NominalBz, Format: zspage.FormatDense, Wiring: geometry.SyntheticWiring(),
	}
}

// PP returns proton collisions at 100 kHz, which occupy about 0.1 % of the samples.
func PP() Config {
	c := PbPb()
	c.Spacing, c.Primaries, c.Spread, c.MeanPt = 50, 16, 0.9, 0.5
	return c
}

// SetOccupancy scales the collisions so that about this share of the samples is occupied, as in 0.3.
// The share is met within a tenth of itself once a timeframe has some thousands of particles.
func (c *Config) SetOccupancy(share float64) error {
	const least, most = 0.0002, 0.5
	// Each primary per time bin covers this share of the cells, some of which are covered already.
	const coverage = 0.0024
	if !(share >= least && share <= most) {
		return fmt.Errorf("an occupancy of %.3g %% is not between %g %% and %g %%", 100*share, 100*least, 100*most)
	}
	c.Primaries = -math.Log1p(noiseOccupancy-share) / coverage * c.Spacing
	return nil
}

// Check returns an error if the configuration cannot be simulated.
func (c *Config) Check() error {
	const maxBz, maxParticlesPerBin, maxSignal, maxGainSpread = 20, 500, 1000, 0.5
	switch {
	case c.Orbits < 1 || c.Orbits > geometry.MaxOrbits:
		return fmt.Errorf("a timeframe has 1 to %d orbits, not %d", geometry.MaxOrbits, c.Orbits)
	case !(math.Abs(c.Bz) <= maxBz):
		return fmt.Errorf("a field of %g kG is not between -%d and %d", c.Bz, maxBz, maxBz)
	case c.Signal < 0 || c.Signal > maxSignal:
		return fmt.Errorf("a collision can have 0 to %d signal particles, not %d", maxSignal, c.Signal)
	case !(c.GainSpread >= 0 && c.GainSpread <= maxGainSpread):
		return fmt.Errorf("a gain spread of %g is not between 0 and %g", c.GainSpread, maxGainSpread)
	case !(c.Spacing >= 1 && c.Primaries >= 0 && c.Spread >= 0 && c.Spread <= 1 && c.LooperShare >= 0 && c.MeanPt > 0),
		!((c.Primaries*(1+c.LooperShare)+float64(c.Signal))/min(c.Spacing, driftBins) <= maxParticlesPerBin):
		return fmt.Errorf("collisions of %g particles every %g bins are out of range; start from a preset", c.Primaries, c.Spacing)
	case c.Wiring == nil:
		return fmt.Errorf("ZS format %d needs a wiring map, whose fingerprint marks the data", c.Format)
	}
	encoding := c.encoding(1)
	return encoding.Check()
}

// Simulated data has a run number and a start of the kind that O2 uses for its own simulations.
const (
	run     = 300000
	startMs = 1546300801000
)

// Identity returns that of the run's number-th timeframe, counted from 1.
func (c *Config) Identity(number int) tffile.Identity {
	return tffile.Identity{Run: run, Counter: uint32(number), FirstOrbit: uint32((number - 1) * c.Orbits)}
}

func (c *Config) created(number int) time.Time {
	return time.UnixMilli(startMs + int64(1000*geometry.OrbitSeconds*float64((number-1)*c.Orbits)))
}

func (c *Config) encoding(number int) zsenc.Config {
	return zsenc.Config{Format: c.Format, FirstOrbit: c.Identity(number).FirstOrbit, Wiring: c.Wiring}
}

// bins returns the number of time bins that are read out.
func (c *Config) bins() int { return geometry.FirstBin(c.Orbits) }

// Occupancy returns the share of one timeframe's pads and time bins that this many samples fill.
func (c *Config) Occupancy(samples int64) float64 {
	return float64(samples) / float64(geometry.Sectors*geometry.PadsPerSector*c.bins())
}
