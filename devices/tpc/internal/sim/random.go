package sim

import (
	"math"
	"math/rand/v2"
)

// Independent streams of random numbers in a timeframe.
const (
	streamCollisions = iota
	streamScattering // one for each particle of the background
	streamResponse   // one for each sector
	streamSignal     // one for all its momenta, then one for each particle's scattering
)

// seeded returns a generator that depends on nothing but its arguments.
func seeded(seed uint64, number, stream, index int) rand.PCG {
	mixer := rand.NewPCG(seed, uint64(number)<<34|uint64(stream)<<32|uint64(index))
	mixer.Uint64()
	return *rand.NewPCG(mixer.Uint64(), mixer.Uint64())
}

// scattering returns a particle's generator. Embedding a signal does not change those of the background.
func (c *Collisions) scattering(id int) rand.PCG {
	if c.Particles.Signal[id] != 0 {
		return seeded(c.config.Seed, c.number, streamSignal, 1+id)
	}
	return seeded(c.config.Seed, c.number, streamScattering, id-c.config.Signal*int(c.Particles.Collision[id]))
}

// quantiles samples a distribution by look-up, so that one random word gives five values.
type quantiles [1 << quantileBits]float32

const quantileBits = 12

func newQuantiles(inverse func(probability float64) float64) *quantiles {
	q := new(quantiles)
	for i := range q {
		q[i] = float32(inverse((float64(i) + 0.5) / float64(len(q))))
	}
	return q
}

// draw returns the value that the n-th group of bits in a random word selects.
func (q *quantiles) draw(word uint64, n uint) float32 {
	return q[word>>(quantileBits*n)%uint64(len(q))]
}

func normalQuantile(probability float64) float64 { return math.Sqrt2 * math.Erfinv(2*probability-1) }

var (
	normal = newQuantiles(normalQuantile)
	// straggling is the ionisation over its typical value: a log-normal core with Landau's 1/x² tail.
	straggling = newQuantiles(func(p float64) float64 { return math.Exp(0.3*normalQuantile(p)) + min(60, 0.06*p/(1-p)) })
)
