package cluster

import "github.com/driftline-dpl/driftline/devices/tpc/zs"

const (
	batchSize = 64
	// batchRoom takes a full line on top of a batch that is one short, and a last whole vector.
	batchRoom = batchSize + zs.Columns/2 + 8
)

// A batch collects peaks from several lines, so that the vector path can measure eight at a time.
type batch struct {
	peaks  int
	places [batchRoom]place
	cells  [batchRoom]cell
	bins   [batchRoom]int32
	// sums holds five moments of each peak, each still in four parts. The counts of shared members
	// ride in the high bits of the charge.
	sums [5][batchRoom][4]int32

	timeFlags, padWidths, charges [batchRoom]uint32 // the fields of the records
}

// sumLater is [ring.sum] for the vector path. The clusters appear by the next flush.
func (r *ring) sumLater(lines *[5]*line, bin int) {
	sumVector(r, lines, bin)
	if r.batch.peaks >= batchSize {
		r.flush()
	}
}

func (r *ring) flush() {
	b := &r.batch
	if b.peaks == 0 {
		return
	}
	measureVector(r)
	for i, at := range b.places[:b.peaks] {
		r.keep(at, record{b.timeFlags[i], b.padWidths[i], b.charges[i]})
	}
	b.peaks = 0
}
