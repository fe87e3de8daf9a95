package sim

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// Gains has a row for each pad, by sector, row and pad.
type Gains struct {
	Sector []uint8 `arrow:"sector"`
	Row    []uint8 `arrow:"row"`
	Pad    []uint8 `arrow:"pad"`
	// Gain multiplies the charge that arrives on the pad. A calibration divides by it.
	Gain []float32 `arrow:"gain"`
}

// Shares of the variance of a gain's logarithm. The rest is independent from pad to pad.
const (
	stackShare = 0.5 // common to a stack of GEM foils
	waveShare  = 0.4 // a smooth wave over each stack
)

// stackRows has the first row of each of a sector's four stacks, and the row after the last.
var stackRows = [...]int{0, firstOuterRow, 97, 127, geometry.Rows}

// Gains returns the detector's true gains. They depend only on GainSpread and GainSeed.
func (c *Config) Gains() *Gains {
	gains := new(Gains)
	for sector := range geometry.Sectors {
		gains.Gain = c.appendGains(gains.Gain, sector)
		for row := range geometry.Rows {
			for pad := range geometry.Pads(row) {
				gains.Sector, gains.Row, gains.Pad = append(gains.Sector, uint8(sector)), append(gains.Row, uint8(row)), append(gains.Pad, uint8(pad))
			}
		}
	}
	return gains
}

// appendGains appends a sector's gains, which are log-normal with a mean of 1.
func (c *Config) appendGains(gains []float32, sector int) []float32 {
	if c.GainSpread == 0 {
		return append(gains, slices.Repeat([]float32{1}, geometry.PadsPerSector)...)
	}
	random := rand.New(new(seeded(c.GainSeed, 0, 0, sector))) // no timeframe has the number 0
	for stack, first := range stackRows[:len(stackRows)-1] {
		end := stackRows[stack+1]
		offset := math.Sqrt(stackShare) * random.NormFloat64()
		// The wave takes one period over the stack's rows, and up to half a period along a row.
		phase, slant := drawAngle(random), drawAngle(random)
		for row := first; row < end; row++ {
			for pad := range geometry.Pads(row) {
				angle := phase + 2*math.Pi*float64(row-first)/float64(end-first) + slant*float64(pad)/float64(geometry.Pads(row))
				deviation := offset + math.Sqrt(2*waveShare)*math.Sin(angle) + math.Sqrt(1-stackShare-waveShare)*random.NormFloat64()
				gains = append(gains, float32(math.Exp(c.GainSpread*(deviation-c.GainSpread/2))))
			}
		}
	}
	return gains
}
