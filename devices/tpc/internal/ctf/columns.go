package ctf

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/rans"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// blockColumn is what a block holds.
type blockColumn struct {
	name string
	rans.Column
	valueBytes int
	length     int // that the column's table has
}

// pairs gives, for each block that can take in the next one's column, the bits that this column gets.
var pairs = map[int]int{0: 10, 3: 7, 7: 8, 14: 10, 19: 8}

// blockColumns maps blocks to columns, which have, or are to have, the given size.
func blockColumns(c *tpcdata.Compressed, steps *triggerSteps, n tpcdata.CompressedSize, combined bool) [blockCount]blockColumn {
	a, r, t, u := &c.Attached, &c.Residuals, &c.Tracks, &c.Unattached
	blocks := [blockCount]blockColumn{
		column16("qTotA", a.QTot, n.Attached),
		column16("qMaxA", a.QMax, n.Attached),
		column8("flagsA", a.Flags, n.Attached),
		column8("rowDiffA", r.RowDiff, n.Residuals),
		column8("sliceLegDiffA", r.SectorLegDiff, n.Residuals),
		column16("padResA", r.Pad, n.Residuals),
		column32("timeResA", r.Time, n.Residuals),
		column8("sigmaPadA", a.SigmaPad, n.Attached),
		column8("sigmaTimeA", a.SigmaTime, n.Attached),
		column8("qPtA", t.QPt, n.Tracks),
		column8("rowA", t.Row, n.Tracks),
		column8("sliceA", t.Sector, n.Tracks),
		column32("timeA", t.Time, n.Tracks),
		column16("padA", t.Pad, n.Tracks),
		column16("qTotU", u.QTot, n.Unattached),
		column16("qMaxU", u.QMax, n.Unattached),
		column8("flagsU", u.Flags, n.Unattached),
		column16("padDiffU", u.PadDiff, n.Unattached),
		column32("timeDiffU", u.TimeDiff, n.Unattached),
		column8("sigmaPadU", u.SigmaPad, n.Unattached),
		column8("sigmaTimeU", u.SigmaTime, n.Unattached),
		column16("nTrackClusters", t.Clusters, n.Tracks),
		column32("nSliceRowClusters", c.Rows.Unattached, n.Rows),
		column32("trigger orbit", steps.orbit, n.Triggers),
		column16("trigger bunch crossing", steps.bunchCrossing, n.Triggers),
		column8("trigger type", c.Triggers.Type, n.Triggers),
	}
	if combined {
		for block, lowBits := range pairs {
			high, low := &blocks[block], &blocks[block+1]
			high.name, high.Low, high.LowBits, high.valueBytes = high.name+" and "+low.name, low.High, lowBits, 2*high.valueBytes
			*low = column8("empty", nil, 0)
		}
	}
	return blocks
}

func column8(name string, values []uint8, length int) blockColumn {
	return blockColumn{name, rans.Column{High: rans.Uint8s(values)}, 1, length}
}

func column16(name string, values []uint16, length int) blockColumn {
	return blockColumn{name, rans.Column{High: rans.Uint16s(values)}, 2, length}
}

func column32(name string, values []uint32, length int) blockColumn {
	return blockColumn{name, rans.Column{High: rans.Uint32s(values)}, 4, length}
}

// shapes returns the blocks for columns of a size, without memory.
func shapes(n tpcdata.CompressedSize, combined bool) [blockCount]blockColumn {
	return blockColumns(&tpcdata.Compressed{}, &triggerSteps{}, n, combined)
}

// ColumnBytes returns the memory that columns of a size take.
func ColumnBytes(n tpcdata.CompressedSize) (bytes int64) {
	for _, block := range shapes(n, false) {
		bytes += int64(block.valueBytes) * int64(block.length)
	}
	return bytes
}

// checkLengths tests that every column is as long as its table.
func checkLengths(c *tpcdata.Compressed, n tpcdata.CompressedSize) error {
	for _, block := range blockColumns(c, &triggerSteps{c.Triggers.Orbit, c.Triggers.BunchCrossing}, n, false) {
		if block.Len() != block.length {
			return fmt.Errorf("column %s has %d values instead of %d", block.name, block.Len(), block.length)
		}
	}
	return nil
}

// eachBlock runs work for all blocks on some threads, the longest blocks first, and returns the error of the lowest.
func eachBlock(blocks *[blockCount]blockColumn, threads int, work func(thread, block int) error) error {
	var order [blockCount]int
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order[:], func(a, b int) int {
		return blocks[b].length*blocks[b].valueBytes - blocks[a].length*blocks[a].valueBytes
	})
	var errs [blockCount]error
	var workers sync.WaitGroup
	var next atomic.Int32
	for thread := range min(max(threads, 1), blockCount) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < blockCount; i = next.Add(1) - 1 {
				if err := work(thread, order[i]); err != nil {
					errs[order[i]] = fmt.Errorf("block %d (%s): %w", order[i], blocks[order[i]].name, err)
				}
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs[:]...)
}
