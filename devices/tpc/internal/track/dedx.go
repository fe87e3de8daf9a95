package track

import "math"

const (
	firstOuterRow = 63
	// keptShare of a track's charges make its dE/dx. The highest, from the tail of the distribution, are left out.
	keptShare = 0.6

	// Charges per length are binned by their float32 bits: 8 bins to the octave, from 4 to 16,384.
	binShift = 20
	firstBin = (127 + 2) << (23 - binShift)
	bins     = 12 << (23 - binShift)
)

// chargeSpectra holds one track's charges per length, for the inner and the outer chambers.
// Bins spare the truncated mean a sort.
type chargeSpectra struct {
	bins   [bins][2]chargeBin
	counts [2]float32
}

type chargeBin struct{ sum, count float32 }

func (c *chargeSpectra) add(row int32, charge float32) {
	chamber := min(row/firstOuterRow, 1)
	bin := &c.bins[min(max(int(math.Float32bits(charge)>>binShift)-firstBin, 0), bins-1)][chamber]
	bin.sum, bin.count = bin.sum+charge, bin.count+1
	c.counts[chamber]++
}

// truncatedMeans empties the spectra. It returns the means of both together, and of each.
func (c *chargeSpectra) truncatedMeans() (means [3]float32) {
	wanted := [3]float32{float32(keptShare * (c.counts[0] + c.counts[1])), float32(keptShare * c.counts[0]), float32(keptShare * c.counts[1])}
	left := wanted
	for i := range c.bins {
		inner, outer := c.bins[i][0], c.bins[i][1]
		if inner.count+outer.count == 0 {
			continue
		}
		for k, bin := range [3]chargeBin{{inner.sum + outer.sum, inner.count + outer.count}, inner, outer} {
			count := min(bin.count, left[k])
			means[k], left[k] = means[k]+bin.sum*count/max(bin.count, 1), left[k]-count
		}
	}
	for k := range means {
		means[k] /= max(wanted[k], keptShare)
	}
	*c = chargeSpectra{}
	return means
}
