package compress

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// Decoded says what [Decode] has written.
type Decoded struct {
	Clusters int
	// Lost counts the clusters that lay beyond a failure of the track model. It is 0 unless the columns
	// are damaged or the field is not the encoder's, and then other positions are wrong too.
	Lost int
}

// Decode writes the clusters that c stores to the start of out, whose columns must have c.Len() rows
// and need not be zeroed. Each pad row gets its attached clusters and then its unattached ones.
// Any columns are safe to decode; after an error the content of out means nothing.
func Decode(out *tpcdata.Clusters, c *tpcdata.Compressed, settings DecodeSettings, threads int) (Decoded, error) {
	d, err := newDecoder(out, c, settings)
	if err != nil {
		return Decoded{}, err
	}
	workers, err := d.share(shares(bySector(c.Tracks.Sector), threads), threads)
	if err != nil {
		return Decoded{}, err
	}
	forEach(threads, geometry.Sectors, d.decodeUnattached)
	if err := inParallel(threads, len(workers), func(i int) error { return workers[i].decode() }); err != nil {
		return Decoded{}, err
	}
	if settings.TimeShift != 0 {
		forEach(threads, geometry.Sectors, func(sector int) { d.shiftTimes(sector, settings.TimeShift) })
	}

	var lost int
	for _, worker := range workers {
		lost += worker.lost
	}
	return d.finish(lost), nil
}

type decoder struct {
	in     *tpcdata.Compressed
	out    *tpcdata.Clusters
	model  *model
	starts []uint32 // of each track among the attached clusters

	// Where each pad row starts in the output, and among the unattached clusters.
	rowStarts, unattachedStarts [padRows + 1]uint32
}

// newDecoder makes all checks but that of the tracks' steps.
func newDecoder(out *tpcdata.Clusters, c *tpcdata.Compressed, settings DecodeSettings) (*decoder, error) {
	if err := errors.Join(settings.Validate(), checkColumns(c)); err != nil {
		return nil, err
	}
	if !isTable(out) || out.Len() != c.Len() {
		return nil, fmt.Errorf("the output needs columns of %d rows", c.Len())
	}
	if len(c.Tracks.QPt) > 0 {
		if err := checkConditions(c.Bz, c.MaxTimeBin); err != nil {
			return nil, err
		}
	} else if settings.TimeShift != 0 {
		if err := checkConditions(0, c.MaxTimeBin); err != nil {
			return nil, err
		}
	}
	return &decoder{in: c, out: out, model: newModel(c.Bz, c.MaxTimeBin), starts: startsOf(c.Tracks.Clusters)}, nil
}

// share makes a worker for each run of windows, checks their steps, and lays the output out.
func (d *decoder) share(shares [][]uint32, threads int) ([]*trackDecoder, error) {
	var workers []*trackDecoder
	for _, tracks := range shares {
		workers = append(workers, &trackDecoder{decoder: d, tracks: tracks})
	}
	if err := inParallel(threads, len(workers), func(i int) error { return workers[i].count() }); err != nil {
		return nil, err
	}
	d.layOut(workers)
	return workers, nil
}

func (d *decoder) finish(lost int) Decoded {
	if lost > 0 {
		closeGaps(d.out)
	}
	return Decoded{Clusters: d.in.Len() - lost, Lost: lost}
}

// startsOf returns the running sum of lengths, from 0 to their total.
func startsOf[T uint16 | uint32](lengths []T) []uint32 {
	starts := make([]uint32, len(lengths)+1)
	for i, length := range lengths {
		starts[i+1] = starts[i] + uint32(length)
	}
	return starts
}

// layOut gives each worker its own stretch of each pad row, so that all write without locks.
func (d *decoder) layOut(workers []*trackDecoder) {
	for row := range padRows {
		next, place := d.rowStarts[row], placeOf(uint8(row/geometry.Rows), uint8(row%geometry.Rows))
		for _, worker := range workers {
			worker.cursors[place], next = next, next+worker.cursors[place]
		}
		var unattached uint32
		if row < len(d.in.Rows.Unattached) {
			unattached = d.in.Rows.Unattached[row]
		}
		d.rowStarts[row+1], d.unattachedStarts[row+1] = next+unattached, d.unattachedStarts[row]+unattached
	}
}

// fillPlaces writes the sector and row columns.
func (d *decoder) fillPlaces(sector int) {
	starts := d.rowStarts[sector*geometry.Rows:]
	fill(d.out.Sector[starts[0]:starts[geometry.Rows]], uint8(sector))
	for row := range geometry.Rows {
		fill(d.out.Row[starts[row]:starts[row+1]], uint8(row))
	}
}

// decodeUnattached also fills the places, of the attached clusters too.
func (d *decoder) decodeUnattached(sector int) {
	d.fillPlaces(sector)
	in, out := &d.in.Unattached, d.out
	first := sector * geometry.Rows
	keep := previousMask(d.in.Mode)
	for row := first; row < first+geometry.Rows; row++ {
		from, to := d.unattachedStarts[row], d.unattachedStarts[row+1]
		at := d.rowStarts[row+1] - (to - from)
		copy(out.QTot[at:], in.QTot[from:to])
		copy(out.QMax[at:], in.QMax[from:to])
		copy(out.Flags[at:], in.Flags[from:to])
		copy(out.SigmaPad[at:], in.SigmaPad[from:to])
		copy(out.SigmaTime[at:], in.SigmaTime[from:to])
		sumSteps(out.Time[at:], out.Pad[at:], in.TimeDiff[from:to], in.PadDiff[from:to], keep)
	}
}

// previousMask is what remains of the previous position when the next one is stored or restored.
func previousMask(mode uint8) uint32 {
	if mode&tpcdata.ModeDifferences == 0 {
		return 0
	}
	return math.MaxUint32
}

func sumSteps(times []uint32, pads []uint16, timeSteps []uint32, padSteps []uint16, keep uint32) {
	times, pads, padSteps = times[:len(timeSteps)], pads[:len(timeSteps)], padSteps[:len(timeSteps)]
	var time, pad uint32
	for i, step := range timeSteps {
		time, pad = time&keep+step, pad&keep+uint32(padSteps[i])
		times[i], pads[i] = time&timeMask, uint16(pad)
	}
}

// lastBin is the limit of shifted times.
func (d *decoder) lastBin() float32 {
	if d.in.MaxTimeBin > 0 {
		return float32(d.in.MaxTimeBin)
	}
	return math.MaxFloat32
}

func (d *decoder) shiftTimes(sector int, shift float32) {
	last := d.lastBin()
	times := d.out.Time[d.rowStarts[sector*geometry.Rows]:d.rowStarts[(sector+1)*geometry.Rows]]
	for i, time := range times {
		times[i] = uint32(shiftTime(int32(time), shift, last))
	}
}

// gap stands in the sector column where a lost cluster would have been.
const gap = math.MaxUint8

func closeGaps(c *tpcdata.Clusters) {
	to := slices.Index(c.Sector, gap)
	for from := to; from < c.Len(); from++ {
		if c.Sector[from] != gap {
			c.Sector[to], c.Row[to], c.Time[to], c.Pad[to] = c.Sector[from], c.Row[from], c.Time[from], c.Pad[from]
			c.SigmaTime[to], c.SigmaPad[to] = c.SigmaTime[from], c.SigmaPad[from]
			c.QMax[to], c.QTot[to], c.Flags[to] = c.QMax[from], c.QTot[from], c.Flags[from]
			to++
		}
	}
}
