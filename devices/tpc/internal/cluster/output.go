package cluster

import (
	"slices"
	"sync"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// Resize gives a table exactly this many rows. It keeps their content, but may move the columns,
// and need not zero new rows. Calls come one at a time, from any goroutine.
type Resize[T any] func(rows int) (*T, error)

// Output is where a [Finder] puts a timeframe's tables. It grows them in steps as regions finish,
// and trims them at the end.
type Output struct {
	Clusters Resize[tpcdata.Clusters]
	Digits   Resize[tpcdata.Digits] // nil if they are not wanted
}

// ClustersOnHeap returns a [Resize] for an ordinary table.
func ClustersOnHeap(c *tpcdata.Clusters) Resize[tpcdata.Clusters] {
	return func(n int) (*tpcdata.Clusters, error) {
		*c = tpcdata.Clusters{
			Sector: resized(c.Sector, n), Row: resized(c.Row, n), Time: resized(c.Time, n), Pad: resized(c.Pad, n),
			SigmaTime: resized(c.SigmaTime, n), SigmaPad: resized(c.SigmaPad, n),
			QMax: resized(c.QMax, n), QTot: resized(c.QTot, n), Flags: resized(c.Flags, n),
		}
		return c, nil
	}
}

// DigitsOnHeap returns a [Resize] for an ordinary table.
func DigitsOnHeap(d *tpcdata.Digits) Resize[tpcdata.Digits] {
	return func(n int) (*tpcdata.Digits, error) {
		*d = tpcdata.Digits{
			Sector: resized(d.Sector, n), Row: resized(d.Row, n), Pad: resized(d.Pad, n),
			Time: resized(d.Time, n), Charge: resized(d.Charge, n),
		}
		return d, nil
	}
}

func resized[T any](column []T, n int) []T { return slices.Grow(column, max(0, n-len(column)))[:n] }

type digit struct {
	bin       uint32
	amplitude uint16
	pad       uint8
}

// A regionResult holds a region's clusters and digits by row, until it is the region's turn.
type regionResult struct {
	cru      int
	clusters [geometry.MaxRegionRows][]record
	digits   [geometry.MaxRegionRows][]digit

	firstCluster, firstDigit int // in the output
}

func (r *regionResult) reset() {
	for row := range r.clusters {
		r.clusters[row], r.digits[row] = r.clusters[row][:0], r.digits[row][:0]
	}
}

func (r *regionResult) keep(at place, cluster record) {
	if cluster.charges != 0 {
		row := &r.clusters[at.row()]
		*row = append(*row, cluster)
	}
}

// A table is an output that grows while other threads write to it.
type table[T any] struct {
	resize Resize[T]
	bound  int // it never needs more rows
	used   int // rows given to regions

	moving  sync.RWMutex // held for reading while the columns are written
	columns *T
	rows    int
}

// claim makes room for a region's rows and returns the first. Calls must not overlap.
func claim[T, R any](t *table[T], rows *[geometry.MaxRegionRows][]R) (first int, err error) {
	// The first step stays below the usual number of clusters, but is long enough to get huge pages.
	const leastStep, samplesPerFirstRow = 1 << 15, 16
	first = t.used
	for _, row := range rows {
		t.used += len(row)
	}
	if t.used > t.rows {
		t.moving.Lock()
		defer t.moving.Unlock()
		t.rows = min(t.bound, max(t.used+max(t.used/8, leastStep), t.bound/samplesPerFirstRow))
		var columns *T
		if columns, err = t.resize(t.rows); err == nil {
			t.columns = columns
		}
	}
	return first, err
}

// write stores a region's rows from the claimed place on.
func write[T, R any](t *table[T], at, cru int, rows *[geometry.MaxRegionRows][]R, store func(columns *T, at, sector, row int, values []R)) {
	t.moving.RLock()
	defer t.moving.RUnlock()
	sector, region := geometry.SplitCRU(cru)
	firstRow, _ := geometry.RegionRows(region)
	for i, values := range rows {
		if len(values) > 0 {
			store(t.columns, at, sector, firstRow+i, values)
			at += len(values)
		}
	}
}

func (t *table[T]) trim() error {
	if t.resize == nil {
		return nil
	}
	_, err := t.resize(t.used)
	return err
}

func storeClusters(c *tpcdata.Clusters, at, sector, row int, records []record) {
	n := len(records)
	fill(c.Sector[at:][:n], sector)
	fill(c.Row[at:][:n], row)
	times, flags, qMax, qTot := c.Time[at:][:n], c.Flags[at:][:n], c.QMax[at:][:n], c.QTot[at:][:n]
	pads, sigmaTimes, sigmaPads := c.Pad[at:][:n], c.SigmaTime[at:][:n], c.SigmaPad[at:][:n]
	for i, r := range records {
		times[i], flags[i] = r.timeFlags&0xFFFFFF, uint8(r.timeFlags>>24)
		pads[i], sigmaTimes[i], sigmaPads[i] = uint16(r.padWidths), uint8(r.padWidths>>16), uint8(r.padWidths>>24)
		qMax[i], qTot[i] = uint16(r.charges), uint16(r.charges>>16)
	}
}

func storeDigits(d *tpcdata.Digits, at, sector, row int, digits []digit) {
	n := len(digits)
	fill(d.Sector[at:][:n], sector)
	fill(d.Row[at:][:n], row)
	pads, times, charges := d.Pad[at:][:n], d.Time[at:][:n], d.Charge[at:][:n]
	for i, digit := range digits {
		pads[i], times[i], charges[i] = digit.pad, digit.bin, digit.amplitude
	}
}

// fill sets every byte of a column that is not empty, by doubling.
func fill(column []uint8, value int) {
	column[0] = uint8(value)
	for done := 1; done < len(column); done *= 2 {
		copy(column[done:], column[:done])
	}
}

// A sequencer puts regions into the output in order, whichever finishes first. Only the claiming of
// rows is serial: the thread that closes a gap copies the regions that waited behind it.
type sequencer struct {
	clusters table[tpcdata.Clusters]
	digits   table[tpcdata.Digits]

	mu      sync.Mutex
	waiting [geometry.CRUs]*regionResult
	next    int
	err     error
}

// deliver takes a finished region, and passes each result that it has written out to free.
func (s *sequencer) deliver(result *regionResult, free chan<- *regionResult) error {
	ready, err := s.admit(result)
	if err != nil {
		return err
	}
	for _, r := range ready {
		write(&s.clusters, r.firstCluster, r.cru, &r.clusters, storeClusters)
		write(&s.digits, r.firstDigit, r.cru, &r.digits, storeDigits)
		free <- r
	}
	return nil
}

// admit claims rows for the regions whose turn has come, and returns them.
func (s *sequencer) admit(result *regionResult) ([]*regionResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[result.cru] = result
	first := s.next
	for ; s.err == nil && s.next < len(s.waiting) && s.waiting[s.next] != nil; s.next++ {
		r := s.waiting[s.next]
		if r.firstCluster, s.err = claim(&s.clusters, &r.clusters); s.err == nil {
			r.firstDigit, s.err = claim(&s.digits, &r.digits)
		}
	}
	return s.waiting[first:s.next], s.err
}
