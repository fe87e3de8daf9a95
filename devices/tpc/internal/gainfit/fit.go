package gainfit

import (
	"math"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// stackRows has the first row of each of a sector's four GEM stacks, and the row after the last.
// The gain jumps between stacks, so no patch spans two.
var stackRows = [...]int{0, 63, 97, 127, geometry.Rows}

// patch is a rectangle of cells in a sector.
type patch struct{ sector, firstRow, endRow, firstSlice, endSlice int }

func (p patch) cells(yield func(int) bool) {
	for row := p.firstRow; row < p.endRow; row++ {
		for slice := p.firstSlice; slice < p.endSlice; slice++ {
			if !yield(p.sector*cellsPerSector + row*slicesPerRow + slice) {
				return
			}
		}
	}
}

func (p patch) total(sums []samples) (total samples) {
	for cell := range p.cells {
		total.add(sums[cell])
	}
	return total
}

// halves cuts a patch; the first half of a single cell is empty. It prefers bands of rows,
// between which the ionisation of the tracks that cross both cancels.
func (p patch) halves() (a, b patch) {
	a, b = p, p
	if rows, width := p.endRow-p.firstRow, p.endSlice-p.firstSlice; rows > 1 && 4*rows > width {
		a.endRow, b.firstRow = p.firstRow+rows/2, p.firstRow+rows/2
	} else {
		a.endSlice, b.firstSlice = p.firstSlice+width/2, p.firstSlice+width/2
	}
	return a, b
}

// leastInSample is the number of clusters that a patch needs in each sample to be measured at all.
const leastInSample = 10

func (s samples) measurable() bool { return min(s[0].clusters, s[1].clusters) >= leastInSample }

// usable returns, for each of the four kinds of stack, those that have the least number of clusters.
// One alone is of no use, since each is measured against the others.
func (c *Charges) usable(leastClusters int64) (usable [][]patch) {
	for kind := range len(stackRows) - 1 {
		var alike []patch
		for sector := range geometry.Sectors {
			stack := patch{sector, stackRows[kind], stackRows[kind+1], 0, slicesPerRow}
			if total := stack.total(c.sums[:]); total.clusters() >= leastClusters && total.measurable() {
				alike = append(alike, stack)
			}
		}
		if len(alike) > 1 {
			usable = append(usable, alike)
		}
	}
	return usable
}

// Enough reports whether the same stack has the least number of clusters in two sectors, so that a fit can measure something.
func (c *Charges) Enough(leastClusters int64) bool { return len(c.usable(leastClusters)) > 0 }

// Result is a new gain map.
type Result struct {
	calib.PadGain
	// Stacks is the number of GEM stacks that were measured, of 144, and Clusters that of their clusters.
	Stacks, Clusters int64
}

// correction is the logarithm of the factor by which a patch's gains change.
type correction struct {
	patch
	log float64
}

// Fit returns the map that was applied last, times a correction. A stack with fewer than the least
// number of clusters keeps its gains.
//
// Stacks are halved again and again, down to cells. At each depth the differences between halves are taken
// only as far as they stand out from the noise. So the map gets as fine as the statistics allow, and one
// that is right stays nearly as it is.
func (c *Charges) Fit(leastClusters int64) *Result {
	result, excess := &Result{}, make([]samples, cells)
	var level []correction
	var contrasts []contrast
	for _, alike := range c.usable(leastClusters) {
		c.compare(alike, excess)
		for _, stack := range alike {
			total := stack.total(excess)
			level, contrasts = append(level, correction{patch: stack}), append(contrasts, meanOf(total))
			result.Stacks, result.Clusters = result.Stacks+1, result.Clusters+total.clusters()
		}
	}
	for i, log := range denoise(contrasts) {
		level[i].log = log
	}
	factors := slices.Repeat([]float32{1}, cells)
	for len(level) > 0 {
		level = refine(level, excess, factors)
	}
	result.Gain = make([]float32, calib.Pads)
	eachPad(func(cell, sector, pad int) {
		at := sector*geometry.PadsPerSector + pad
		result.Gain[at] = c.applied.gain[at] * factors[cell]
	})
	return result
}

// refine returns the halves of the patches. Of a patch that cannot be halved, it sets the factors.
func refine(level []correction, excess []samples, factors []float32) (next []correction) {
	var contrasts []contrast
	var shares []float64 // of the first half in a patch's clusters
	for _, whole := range level {
		a, b := whole.halves()
		if inA, inB := a.total(excess), b.total(excess); inA.measurable() && inB.measurable() {
			next = append(next, correction{a, whole.log}, correction{b, whole.log})
			contrasts = append(contrasts, meanOf(inA).minus(meanOf(inB)))
			shares = append(shares, float64(inA.clusters())/float64(inA.clusters()+inB.clusters()))
			continue
		}
		factor := float32(power(int64(math.Round(whole.log))))
		for cell := range whole.cells {
			factors[cell] = factor
		}
	}
	for i, difference := range denoise(contrasts) {
		next[2*i].log += float64(difference * (1 - shares[i]))
		next[2*i+1].log -= float64(difference * shares[i])
	}
	return next
}

// compare sets by how much the charges in each cell of the stacks, under the last map, exceed the mean at that place in all of them.
func (c *Charges) compare(alike []patch, excess []samples) {
	places := make([]samples, cellsPerSector)
	for _, stack := range alike {
		for cell := range stack.cells {
			for i, s := range c.sums[cell] {
				excess[cell][i] = sum{s.clusters, s.log - s.clusters*int64(c.applied.log[cell])}
			}
			places[cell%cellsPerSector].add(excess[cell])
		}
	}
	for _, stack := range alike {
		for cell := range stack.cells {
			for i, place := range places[cell%cellsPerSector] {
				excess[cell][i].log -= excess[cell][i].clusters * (place.log / max(place.clusters, 1))
			}
		}
	}
}
