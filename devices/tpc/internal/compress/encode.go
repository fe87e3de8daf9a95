package compress

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sort"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// Timeframe is the encoder's input.
type Timeframe struct {
	Clusters *tpcdata.Clusters
	Tracks   *tpcdata.Tracks // nil stores every cluster unattached

	// The field in kG and the length in time bins. Without tracks they may be [tpcdata.NotRecorded].
	Bz         float32
	MaxTimeBin int32
}

// Losses counts what the settings have given up.
type Losses struct {
	JunkClusters, UnownedClusters int
	RoundedCharges, RoundedWidths int // values that changed; a cluster has two of each
}

// Encoding is a timeframe whose clusters have been checked and assigned their places.
// Its size is known, so the columns can be made where they are needed, and written once.
// The zero value is ready for [Encoding.Plan], which reuses the memory of the previous timeframe.
type Encoding struct {
	in       Timeframe
	settings EncodeSettings
	threads  int

	rowStarts  [padRows + 1]uint32 // among the clusters
	unattached [padRows]uint32
	fates      []uint8 // of each cluster; empty if all are unattached
	attachment attachment
	size       tpcdata.CompressedSize
	losses     Losses
}

// A cluster's fate.
const (
	unattached = iota
	attached
	droppedJunk
	droppedUnowned
)

// Plan does the part of encoding that can fail. Its input must not change until the encoding is written.
func (e *Encoding) Plan(in Timeframe, settings EncodeSettings, threads int) error {
	if err := settings.Validate(); err != nil {
		return err
	}
	if settings.Mode&tpcdata.ModeTruncation == 0 || settings.ChargeBits == 0 && settings.WidthBits == 0 {
		settings.Mode &^= tpcdata.ModeTruncation
		settings.ChargeBits, settings.WidthBits = 0, 0
	}
	*e = Encoding{
		in: in, settings: settings, threads: threads,
		fates: e.fates[:0], attachment: attachment{clusters: e.attachment.clusters, points: e.attachment.points},
	}
	if err := e.findRows(); err != nil {
		return err
	}
	if err := inParallel(threads, geometry.Sectors, e.checkSector); err != nil {
		return err
	}
	if in.Tracks != nil {
		if err := e.followTracks(); err != nil {
			return err
		}
	} else if settings.Rejection == RejectJunkAndUnowned {
		return errors.New("rejection 2 would drop every cluster, because there are no tracks")
	}
	e.countFates()
	return nil
}

// Size returns the lengths that the output needs. It leaves the triggers to the caller.
func (e *Encoding) Size() tpcdata.CompressedSize { return e.size }

// Write fills all of out but its triggers. The columns must have the planned size, and need not be zeroed.
func (e *Encoding) Write(out *tpcdata.Compressed) (Losses, error) {
	size := out.Size()
	if size.Triggers = 0; size != e.size || !areTables(out) {
		return Losses{}, fmt.Errorf("the output needs tables of the lengths %+v", e.size)
	}
	out.Mode, out.Bz, out.MaxTimeBin = e.settings.Mode, e.in.Bz, e.in.MaxTimeBin
	copy(out.Rows.Unattached, e.unattached[:])
	e.writeTracks(out)
	e.writeUnattached(&out.Unattached)

	losses, a, u := e.losses, &out.Attached, &out.Unattached
	losses.RoundedCharges = roundColumns(e.threads, e.settings.ChargeBits, maxRoundedQMax, a.QMax, u.QMax) +
		roundColumns(e.threads, e.settings.ChargeBits, maxRoundedQTot, a.QTot, u.QTot)
	losses.RoundedWidths = roundColumns(e.threads, e.settings.WidthBits, maxWidth, a.SigmaPad, a.SigmaTime, u.SigmaPad, u.SigmaTime)
	return losses, nil
}

// findRows trusts the order of the clusters, which checkSector then confirms.
func (e *Encoding) findRows() error {
	c := e.in.Clusters
	if !isTable(c) {
		return errors.New("the clusters' columns differ in length")
	}
	if c.Len() > maxClusters {
		return fmt.Errorf("%w: %d clusters", ErrUnstorable, c.Len())
	}
	for row := range padRows {
		start, place := int(e.rowStarts[row]), placeOf(uint8(row/geometry.Rows), uint8(row%geometry.Rows))
		count := sort.Search(c.Len()-start, func(i int) bool { return placeOf(c.Sector[start+i], c.Row[start+i]) > place })
		e.rowStarts[row+1] = uint32(start + count)
	}
	if int(e.rowStarts[padRows]) < c.Len() {
		return e.misplaced()
	}
	return nil
}

// misplaced describes the first cluster that is outside the detector or out of order.
func (e *Encoding) misplaced() error {
	c, previous := e.in.Clusters, uint16(0)
	for i, sector := range c.Sector {
		if sector >= geometry.Sectors || c.Row[i] >= geometry.Rows {
			return fmt.Errorf("%w: cluster %d is in sector %d, row %d", ErrUnstorable, i, sector, c.Row[i])
		}
		if placeOf(sector, c.Row[i]) < previous {
			return fmt.Errorf("cluster %d is out of order: clusters must be grouped by rising sector and row", i)
		}
		previous = placeOf(sector, c.Row[i])
	}
	return errors.New("the clusters changed while they were encoded")
}

func count(column []uint8, value uint8) int { return bytes.Count(column, []byte{value}) }

func (e *Encoding) sectorRange(sector int) (from, to uint32) {
	return e.rowStarts[sector*geometry.Rows], e.rowStarts[(sector+1)*geometry.Rows]
}

func (e *Encoding) checkSector(sector int) error {
	c := e.in.Clusters
	for row := range geometry.Rows {
		from, to := e.rowStarts[sector*geometry.Rows+row], e.rowStarts[sector*geometry.Rows+row+1]
		if !sameLengths(int(to-from), count(c.Sector[from:to], uint8(sector)), count(c.Row[from:to], uint8(row))) {
			return e.misplaced()
		}
	}
	from, to := e.sectorRange(sector)
	err := checkLimit("packed time", c.Time[:to], from, timeMask)
	if e.settings.ChargeBits == 0 {
		return err
	}
	return cmp.Or(err, // rounding would clip these
		checkLimit("q_max to be rounded", c.QMax[:to], from, maxRoundedQMax),
		checkLimit("q_tot to be rounded", c.QTot[:to], from, maxRoundedQTot))
}

func checkLimit[T uint16 | uint32](name string, column []T, from uint32, limit T) error {
	for i := int(from); i < len(column); i++ {
		if column[i] > limit {
			return fmt.Errorf("%w: cluster %d has a %s of %d, above %d", ErrUnstorable, i, name, column[i], limit)
		}
	}
	return nil
}

func (e *Encoding) countFates() {
	e.size.Rows = padRows
	for row := range padRows {
		from, to := e.rowStarts[row], e.rowStarts[row+1]
		e.unattached[row] = to - from
		if len(e.fates) > 0 {
			e.unattached[row] = uint32(count(e.fates[from:to], unattached))
		}
		e.size.Unattached += int(e.unattached[row])
	}
	e.losses.JunkClusters, e.losses.UnownedClusters = count(e.fates, droppedJunk), count(e.fates, droppedUnowned)
}
