package compress

import (
	"errors"
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// maxClusters is what the format's counters hold.
const maxClusters = math.MaxUint32

// Kinds of error.
var (
	// ErrCorrupt is for columns that no encoder can have written.
	ErrCorrupt = errors.New("the compressed clusters are corrupt")
	// ErrUnknownConditions is for tracks without the field or the timeframe's length.
	ErrUnknownConditions = errors.New("the track model needs the field and the timeframe's length")
	// ErrUnstorable is for a value that the format cannot hold.
	ErrUnstorable = errors.New("the compressed format cannot hold this")
)

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

func checkConditions(bz float32, maxTimeBin int32) error {
	switch {
	case bz == tpcdata.NotRecorded:
		return fmt.Errorf("%w: the field is not known", ErrUnknownConditions)
	case maxTimeBin == tpcdata.NotRecorded:
		return fmt.Errorf("%w: the length is not known", ErrUnknownConditions)
	case !(abs(bz) <= math.MaxFloat32) || maxTimeBin < 0:
		return fmt.Errorf("%w: %v kG and %d time bins are not possible", ErrUnknownConditions, bz, maxTimeBin)
	}
	return nil
}

func isTable(c *tpcdata.Clusters) bool {
	return sameLengths(len(c.Sector), len(c.Row), len(c.Time), len(c.Pad),
		len(c.SigmaTime), len(c.SigmaPad), len(c.QMax), len(c.QTot), len(c.Flags))
}

func areTables(c *tpcdata.Compressed) bool {
	t, a, r, u := &c.Tracks, &c.Attached, &c.Residuals, &c.Unattached
	return sameLengths(len(t.QPt), len(t.Row), len(t.Sector), len(t.Time), len(t.Pad), len(t.Clusters)) &&
		sameLengths(len(a.QTot), len(a.QMax), len(a.Flags), len(a.SigmaPad), len(a.SigmaTime)) &&
		sameLengths(len(r.RowDiff), len(r.SectorLegDiff), len(r.Pad), len(r.Time)) &&
		sameLengths(len(u.QTot), len(u.QMax), len(u.Flags), len(u.PadDiff), len(u.TimeDiff), len(u.SigmaPad), len(u.SigmaTime))
}

// checkColumns checks all but the steps of the tracks, which are checked as they are taken.
func checkColumns(c *tpcdata.Compressed) error {
	size := c.Size()
	switch {
	case !areTables(c):
		return corrupt("the columns of a table differ in length")
	case c.Len() > maxClusters || size.Rows > padRows:
		return corrupt("%d clusters in %d pad rows are more than there can be", c.Len(), size.Rows)
	case c.Mode > allModes:
		return corrupt("mode %d is not known", c.Mode)
	}
	attached, unattached := 0, 0
	for track, length := range c.Tracks.Clusters {
		sector, row, time := c.Tracks.Sector[track], c.Tracks.Row[track], c.Tracks.Time[track]
		if length == 0 || sector >= geometry.Sectors || row >= geometry.Rows || time > timeMask {
			return corrupt("track %d has %d clusters and starts in sector %d, row %d, at packed time %d", track, length, sector, row, time)
		}
		attached += int(length)
	}
	for _, count := range c.Rows.Unattached {
		unattached += int(count)
	}
	switch {
	case attached != size.Attached || attached-size.Tracks != size.Residuals:
		return corrupt("%d tracks count %d clusters, but there are %d with %d residuals", size.Tracks, attached, size.Attached, size.Residuals)
	case unattached != size.Unattached:
		return corrupt("the pad rows count %d unattached clusters, but there are %d", unattached, size.Unattached)
	}
	return nil
}
