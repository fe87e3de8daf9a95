package sim

import (
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
)

// The digitiser, in ADC counts.
const (
	noise      = 0.55
	threshold  = 2
	saturation = 1023
)

// noiseOccupancy is the chance that noise alone passes the threshold.
var noiseOccupancy = math.Erfc(threshold/noise/math.Sqrt2) / 2

// Clouds wait in chunks of time bins, and are painted only when their chunk is read out. The lines
// that they touch then stay in the cache.
const (
	chunkShift = 4
	chunkBins  = 1 << chunkShift // exceeds the length of a cloud
	ringChunks = 64              // exceed the drift
	ringLines  = 2 * chunkBins
)

func chunkOf(bin int) int { return bin >> chunkShift }

// A cloud is the charge from one step of a track, as it arrives on the pads.
type cloud struct {
	charge              float32
	firstBin            int32
	firstPad            int16
	padShape, timeShape uint16
	row                 uint8
}

// line is one time bin of a region.
type line struct {
	// touched has a bit for each cell with charge, and usedWords one for each of its words that may have any.
	usedWords uint32
	touched   [geometry.MaxRegionPads/64 + 1]uint64
	charge    [geometry.MaxRegionPads]float32
}

// readout sums the clouds of one region and encodes its samples.
type readout struct {
	encoder        *zsenc.Region
	source         *rand.PCG
	random         *rand.Rand
	firstPad, pads int
	gains          []float32 // of the region's pads
	// untilNoise is the number of cells before the next sample of pure noise.
	untilNoise int
	samples    int64
	kept       [64]struct{ pad, eighths int } // scratch: one word's samples, in eighths of an ADC count
	waiting    [ringChunks][]cloud
	lines      [ringLines]line
}

func (r *readout) start(sector, region int, source *rand.PCG, sectorGains []float32) {
	firstRow, _ := geometry.RegionRows(region)
	r.firstPad, r.pads = geometry.PadOffset(firstRow), geometry.Links(region)*geometry.StreamChannels
	r.gains = sectorGains[r.firstPad:]
	r.source, r.random, r.samples = source, rand.New(source), 0
	r.untilNoise = r.drawNoiseGap()
	r.encoder.Start(geometry.CRU(sector, region))
}

func (r *readout) drawNoiseGap() int { return int(r.random.ExpFloat64() / noiseOccupancy) }

func (r *readout) add(c cloud) {
	waiting := &r.waiting[chunkOf(int(c.firstBin))&(ringChunks-1)]
	*waiting = append(*waiting, c)
}

// readOut completes a chunk. Only the bins from 0 to before end are encoded.
func (r *readout) readOut(chunk, end int) {
	waiting, shapes := &r.waiting[chunk&(ringChunks-1)], shapes()
	for i := range *waiting {
		c := &(*waiting)[i]
		r.paint(c, &shapes[c.padShape], &shapes[c.timeShape])
	}
	*waiting = (*waiting)[:0]
	for bin := chunk * chunkBins; bin < (chunk+1)*chunkBins; bin++ {
		l := &r.lines[bin&(ringLines-1)]
		if bin < 0 || bin >= end {
			*l = line{}
			continue
		}
		r.sampleNoise(l)
		r.sampleSignal(l)
		r.encoder.EndBin(bin)
	}
}

func (r *readout) paint(c *cloud, alongPads, alongTime *shape) {
	first := max(int(alongPads.first), -int(c.firstPad))
	end := min(int(alongPads.end), geometry.Pads(int(c.row))-int(c.firstPad))
	if first >= end {
		return
	}
	weights := alongPads.weights[first:end]
	at := uint(geometry.PadOffset(int(c.row)) - r.firstPad + int(c.firstPad) + first)
	mask := uint64(1)<<len(weights) - 1
	word, low, high := at/64, mask<<(at%64), mask>>(64-at%64)
	for offset := alongTime.first; offset < alongTime.end; offset++ {
		l := &r.lines[(int(c.firstBin)+int(offset))&(ringLines-1)]
		charge, cells := c.charge*alongTime.weights[offset], l.charge[at:][:len(weights)]
		for i, weight := range weights {
			cells[i] += charge * weight
		}
		l.touched[word] |= low
		l.touched[word+1] |= high
		l.usedWords |= 0b11 << (word % 32)
	}
}

// sampleNoise adds the samples of cells without signal, by skipping from one to the next.
func (r *readout) sampleNoise(l *line) {
	for ; r.untilNoise < r.pads; r.untilNoise += 1 + r.drawNoiseGap() {
		if pad := r.untilNoise; l.touched[pad/64]>>(pad%64)&1 == 0 {
			excess := noise * noise / threshold * r.random.ExpFloat64() // the far tail of a Gaussian
			r.encoder.Set(r.firstPad+pad, uint16(4*(threshold+excess)+0.5))
			r.samples++
		}
	}
	r.untilNoise -= r.pads
}

// sampleSignal adds noise to the touched cells, keeps those above the threshold and clears the line.
func (r *readout) sampleSignal(l *line) {
	kept := &r.kept
	for ; l.usedWords != 0; l.usedWords &= l.usedWords - 1 {
		word := bits.TrailingZeros32(l.usedWords)
		mask := l.touched[word]
		if mask == 0 {
			continue
		}
		l.touched[word] = 0
		count, random := uint(0), r.source.Uint64()
		for ; mask != 0; mask &= mask - 1 {
			pad := 64*word + bits.TrailingZeros64(mask)
			random = random*6364136223846793005 + 1442695040888963407 // Knuth's MMIX generator
			eighths := int(8 * (l.charge[pad]*r.gains[pad] + noise*normal[random>>(64-quantileBits)]))
			l.charge[pad] = 0
			kept[count%64].pad, kept[count%64].eighths = pad, eighths
			count += uint(8*threshold-1-eighths) >> 63 // one if at or above the threshold, without a branch
		}
		for _, sample := range kept[:count] {
			r.encoder.Set(r.firstPad+sample.pad, uint16(min((sample.eighths+1)>>1, 4*saturation)))
		}
		r.samples += int64(count)
	}
}
