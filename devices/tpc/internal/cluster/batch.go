package cluster

const (
	batchSize = 64
	batchRoom = batchSize + 8 // for a last whole vector
)

// A batch carries peaks from the vector kernel that sums two at a time to the one that measures eight.
type batch struct {
	// sums holds five moments of each peak, each still in four parts. The counts of shared members
	// ride in the high bits of the charge.
	sums [5][batchRoom][4]int32 //nolint:unused // only assembly uses it

	timeFlags, padWidths, charges [batchRoom]uint32 // the fields of the records

	places [batchRoom]place
	cells  [batchRoom]cell //nolint:unused // only assembly uses it
}

// sumInBatches is [pipeline.sum] for the vector path. The peaks must be part of the queue, whose
// capacity lets the kernels read past their end.
func (p *pipeline) sumInBatches(peaks []spot) {
	b, out := &p.batch, p.out
	for len(peaks) > 0 {
		n := min(len(peaks), batchSize)
		sumVector(p, peaks[:n])
		measureVector(p, peaks[:n])
		for i, at := range b.places[:n] {
			out.keep(at, record{b.timeFlags[i], b.padWidths[i], b.charges[i]})
		}
		peaks = peaks[n:]
	}
}
