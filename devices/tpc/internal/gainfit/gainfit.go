// Package gainfit measures the TPC's relative gains from the charges of clusters.
//
// All sectors see the same particles on average, so the mean logarithm of the peak charge in a patch of pads
// differs from that at the same place in the other sectors by the logarithm of its gain. This needs no
// model of the charge, and cannot see a pattern that all sectors share.
//
// Clusters of one particle share its ionisation, so their number says little about the error of a mean.
// They are therefore kept in two samples, by their time. What the samples agree on is gain, and the rest noise.
//
// Sums are integers, and no product is fused, so the result has the same bits on every processor,
// in whatever order the clusters come.
package gainfit

import (
	"fmt"
	"sync"

	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// A cell is the smallest patch: a slice of a row, 2 to 5 pads wide, which is about the width of a cluster.
const (
	slicesPerRow   = 32
	cellsPerSector = geometry.Rows * slicesPerRow
	cells          = geometry.Sectors * cellsPerSector
	// padUnits is the number of steps in which a cluster gives its position on a pad.
	padUnits = 64
	// stretch is the time, 256 bins, after which clusters go to the other sample. Most tracks are far shorter.
	stretch = 256 * 64
)

func sliceOf(row, pad int) int { return pad * slicesPerRow / geometry.Pads(row) }

// sum is a number of clusters, and the sum of some logarithm over them.
type sum struct{ clusters, log int64 }

func (s *sum) add(other sum) { s.clusters, s.log = s.clusters+other.clusters, s.log+other.log }

// samples has a sum for each of the two samples.
type samples [2]sum

func (s *samples) add(other samples) {
	s[0].add(other[0])
	s[1].add(other[1])
}

func (s samples) clusters() int64 { return s[0].clusters + s[1].clusters }

// Applied is the gain map by which the cluster finder has divided charges.
type Applied struct {
	gain []float32
	// log has the mean logarithm of each cell's gain, as the finder has rounded and limited it.
	log [cells]int32
}

// NewApplied copies a map. nil stands for gains of 1.
func NewApplied(gains *calib.PadGain) *Applied {
	a := &Applied{gain: make([]float32, calib.Pads)}
	if gains == nil {
		for i := range a.gain {
			a.gain[i] = 1
		}
		return a
	}
	copy(a.gain, gains.Gain)
	const unitCode = 32767
	codes, logs, sums := gains.Codes(), logTable(), make([]sum, cells)
	eachPad(func(cell, sector, pad int) { sums[cell].add(sum{1, int64(logs[unitCode] - logs[codes[sector][pad]])}) })
	for cell, s := range sums {
		a.log[cell] = int32(s.log / s.clusters)
	}
	return a
}

// eachPad calls visit with every pad's cell, sector and index in the sector.
func eachPad(visit func(cell, sector, pad int)) {
	for sector := range geometry.Sectors {
		for row := range geometry.Rows {
			for pad := range geometry.Pads(row) {
				visit(sector*cellsPerSector+row*slicesPerRow+sliceOf(row, pad), sector, geometry.PadOffset(row)+pad)
			}
		}
	}
}

// Charges adds up clusters. Its zero value is empty.
type Charges struct {
	// sums has the charges as they were before any gain was applied, so that the map may change midway.
	sums    [cells]samples
	applied *Applied
}

// sliceTable has the slice of each row's pads.
var sliceTable = sync.OnceValue(func() (table *[geometry.Rows][256]uint8) {
	table = new([geometry.Rows][256]uint8)
	for row := range table {
		for pad := range table[row] {
			table[row][pad] = uint8(sliceOf(row, min(pad, geometry.Pads(row)-1)))
		}
	}
	return table
})

// Add takes the clusters that were found with a gain map.
func (c *Charges) Add(clusters *tpcdata.Clusters, applied *Applied) error {
	c.applied = applied
	logs, slices := logTable(), sliceTable()
	sectors, rows, pads, charges, times := clusters.Sector, clusters.Row, clusters.Pad, clusters.QMax, clusters.Time
	for i, end := 0, clusters.Len(); i < end; {
		sector, row := sectors[i], rows[i]
		if sector >= geometry.Sectors || row >= geometry.Rows {
			return fmt.Errorf("cluster %d is in sector %d, row %d, which the TPC does not have", i, sector, row)
		}
		first := int(sector)*cellsPerSector + int(row)*slicesPerRow
		sums, gains, sliceAt := (*[slicesPerRow]samples)(c.sums[first:]), (*[slicesPerRow]int32)(applied.log[first:]), &slices[row]
		for ; i < end && rows[i] == row && sectors[i] == sector; i++ {
			slice := sliceAt[uint8((pads[i]+padUnits/2)/padUnits)] % slicesPerRow
			sums[slice][times[i]/stretch%2].add(sum{1, int64(logs[charges[i]] + gains[slice])})
		}
	}
	return nil
}

// Merge adds the charges of an earlier time.
func (c *Charges) Merge(earlier *Charges) {
	for cell := range c.sums {
		c.sums[cell].add(earlier.sums[cell])
	}
}
