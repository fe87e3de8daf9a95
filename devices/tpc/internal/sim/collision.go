package sim

import (
	"math"
	"math/rand/v2"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

const (
	// driftBins exceeds the longest drift.
	driftBins   = 496
	maxEta      = 1.75
	vertexWidth = 5 // cm, along z

	electronMass = 0.000511
	pionMass     = 0.13957
	kaonMass     = 0.49368
	protonMass   = 0.93827
)

// particle is a row of [Particles].
type particle struct {
	primary, signal            bool
	charge, mass, pt, phi, tgl float64
	x, y, z                    float64
}

// collide draws the particles of a timeframe. It starts a drift time early, so that the occupancy
// is steady from the first bin. Each collision falls anywhere in a slot of its own: with Poisson
// times, the occupancy of a short timeframe would depend on the seed.
func (c *Config) collide(number int) *Particles {
	random := rand.New(new(seeded(c.Seed, number, streamCollisions, 0)))
	signal := rand.New(new(seeded(c.Seed, number, streamSignal, 0)))
	particles := new(Particles)
	for collision := 0; ; collision++ {
		slot := float64(collision)*c.Spacing - driftBins
		// Collisions happen at bunch crossings.
		time := math.Floor(geometry.BCsPerBin*(slot+c.Spacing*random.Float64())) / geometry.BCsPerBin
		if time >= float64(c.bins()) {
			return particles
		}
		vertex := vertexWidth * random.NormFloat64()
		primaries := c.Primaries * (1 + c.Spread*(2*random.Float64()-1))
		for range int(primaries + random.Float64()) {
			particles.add(collision, time, c.drawPrimary(random, vertex))
		}
		for range int(primaries*c.LooperShare + random.Float64()) {
			particles.add(collision, time, drawLooper(random))
		}
		for range c.Signal {
			particles.add(collision, time, drawSignal(signal, vertex))
		}
	}
}

func (c *Config) drawPrimary(random *rand.Rand, vertex float64) particle {
	mass, hardness := pionMass, 1.0
	switch species := random.Float64(); {
	case species < 0.05:
		mass, hardness = protonMass, 2.2
	case species < 0.18:
		mass, hardness = kaonMass, 1.6
	}
	// A thermal spectrum, pT·exp(-pT/T), with a share of hard scatterings.
	pt := c.MeanPt / 2 * hardness * (random.ExpFloat64() + random.ExpFloat64())
	if random.Float64() < 0.02 {
		pt *= 4
	}
	return particle{
		primary: true, charge: drawSign(random), mass: mass, pt: max(pt, 0.01), phi: drawAngle(random),
		tgl: math.Sinh(maxEta * (2*random.Float64() - 1)), z: vertex,
	}
}

// drawSignal makes a pion that crosses the whole TPC, evenly spread in η and in the logarithm of pT.
func drawSignal(random *rand.Rand, vertex float64) particle {
	const leastPt, mostPt, mostEta = 0.3, 10, 0.8
	return particle{
		primary: true, signal: true, charge: drawSign(random), mass: pionMass, pt: leastPt * math.Pow(mostPt/leastPt, random.Float64()),
		phi: drawAngle(random), tgl: math.Sinh(mostEta * (2*random.Float64() - 1)), z: vertex,
	}
}

// drawLooper makes a slow electron in the gas, more often near the beam, where the flux is.
func drawLooper(random *rand.Rand) particle {
	const innerRadius, outerRadius, leastPt, meanExcessPt = 87.0, 240.0, 0.008, 0.015
	radius := innerRadius * math.Pow(outerRadius/innerRadius, random.Float64())
	sin, cos := math.Sincos(drawAngle(random))
	return particle{
		charge: drawSign(random), mass: electronMass, pt: leastPt + meanExcessPt*random.ExpFloat64(), phi: drawAngle(random),
		tgl: drawSign(random) * (0.1 + 0.6*random.Float64()),
		x:   radius * cos, y: radius * sin, z: 0.9 * geometry.DriftLength * (2*random.Float64() - 1),
	}
}

func drawSign(random *rand.Rand) float64 { return float64(2*random.IntN(2) - 1) }

func drawAngle(random *rand.Rand) float64 { return math.Pi * (2*random.Float64() - 1) }

func label(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

func (p *Particles) add(collision int, time float64, q particle) {
	p.ID, p.Collision = append(p.ID, uint32(len(p.ID))), append(p.Collision, uint32(collision))
	p.Time, p.Charge = append(p.Time, float32(time)), append(p.Charge, int8(q.charge))
	p.Primary, p.Signal = append(p.Primary, label(q.primary)), append(p.Signal, label(q.signal))
	p.Mass, p.Pt = append(p.Mass, float32(q.mass)), append(p.Pt, float32(q.pt))
	p.Phi, p.Tgl = append(p.Phi, float32(q.phi)), append(p.Tgl, float32(q.tgl))
	p.X, p.Y, p.Z = append(p.X, float32(q.x)), append(p.Y, float32(q.y)), append(p.Z, float32(q.z))
}
