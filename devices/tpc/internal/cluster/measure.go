package cluster

import (
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// This file is the arithmetic that the GPU shares. It keeps to the subset that kernelgen translates.

const (
	perADC    = 16 // units of charge
	maxCharge = 1<<14 - 1
)

// cuts are the settings in the form that the kernels use. Charges are in 1/16 ADC count.
type cuts struct {
	peak, gate           int32
	singleTime           int32
	singlePad            int32
	total                int32 // in ADC counts
	minSplit             int32
	valley, valleyFactor int32
	shift                float32
}

// highestValley returns the most charge that a valley beside a candidate may have.
//
//kernelgen:device
func (c *cuts) highestValley(candidate int32) int32 {
	return candidate - 1 - max(c.valley, c.valleyFactor*candidate/255)
}

// chargeOf converts an amplitude, which is in quarter ADC counts.
//
//kernelgen:device
func chargeOf(amplitude uint16) int32 { return perADC / 4 * int32(amplitude) }

// calibrated applies a pad's gain to a charge.
//
//kernelgen:device
func calibrated(charge int32, gain float32) int32 { return min(maxCharge, int32(float32(charge)*gain)) }

// A place describes a column.
type place uint16

// A place holds the pad in its low byte, then the row within the region, then these bits.
const (
	lowEdge  place = 1 << 14
	highEdge place = 1 << 15
)

// placeOf returns the place of a pad in a row that has so many.
//
//kernelgen:device
func placeOf(row, pad, pads int32) place {
	p := place(row<<8 | pad)
	if pad < 2 {
		p |= lowEdge
	} else if pad >= pads-2 {
		p |= highEdge
	}
	return p
}

func (p place) pad() int32 { return int32(p & 0xFF) }
func (p place) row() int   { return int(p >> 8 & 31) }

// moments are the sums over a cluster's members, with offsets counted from its peak.
type moments struct {
	charge                int32
	pad, time             int32 // charge x offset
	padPad, timeTime      int32 // charge x offset²
	sharedPad, sharedTime int32 // shared members that are offset in each direction
}

// A record is a cluster in O2's 12 bytes.
type record struct {
	timeFlags uint32 // time in 24 bits, then flags
	padWidths uint32 // pad in 16 bits, then the widths in time and along the pads
	charges   uint32 // of the peak, then the total; 0 if there is no cluster
}

// measure turns the sums around a peak into a cluster. It holds all of the finder's float
// arithmetic apart from the gain. Every operation is rounded to float32, as in O2: the conversions
// around products keep the compiler from fusing them with the next operation.
//
//kernelgen:device
func measure(m moments, at place, bin, peak int32, c *cuts) record {
	charge := float32(m.charge)
	meanPad := float32(m.pad) / charge
	meanTime := float32(m.time) / charge
	widthPad := float32(math.Sqrt(float64(float32(m.padPad)/charge - float32(meanPad*meanPad))))
	widthTime := float32(math.Sqrt(float64(float32(m.timeTime)/charge - float32(meanTime*meanTime))))
	time := meanTime + float32(bin)
	total := (m.charge + perADC/2) / perADC
	if total <= c.total || time < c.shift || widthTime == 0 && peak <= c.singleTime || widthPad == 0 && peak <= c.singlePad {
		return record{}
	}

	// At a row's end, charge is missing on the outside, so the mean may not move inwards.
	if at&lowEdge != 0 && meanPad > 0 || at&highEdge != 0 && meanPad < 0 {
		meanPad = 0
	}
	pad := meanPad + float32(at.pad())

	var flags uint32
	if m.sharedPad >= c.minSplit {
		flags |= tpcdata.FlagSplitPad
	}
	if m.sharedTime >= c.minSplit {
		flags |= tpcdata.FlagSplitTime
	}
	if at&(lowEdge|highEdge) != 0 {
		flags |= tpcdata.FlagEdge
	}
	if widthPad == 0 || widthTime == 0 {
		flags |= tpcdata.FlagSingle
	}
	// Offsets are at most 2, and so are widths: they always fit their byte.
	return record{
		timeFlags: fixed(time-c.shift, 64)&0xFFFFFF | flags<<24,
		padWidths: fixed(pad, 64) | fixed(widthTime, 32)<<16 | fixed(widthPad, 32)<<24,
		charges:   uint32(peak/perADC | total<<16),
	}
}

// fixed rounds x >= 0 to a multiple of 1/scale, a power of two. Adding one half first would not be exact.
func fixed(x, scale float32) uint32 { return uint32(int32(x*(2*scale))+1) >> 1 }
