package cluster

import (
	"github.com/driftline-dpl/driftline/devices/tpc/zs"
)

const (
	// margin is how many time bins away a sample can still change a cluster.
	margin = 8
	// depth is the number of lines that the steps need at once.
	depth = 12
	// sparseLimit is the most samples for which visiting them beats a vector pass over the line.
	sparseLimit = 40
)

// A ring finds the clusters of a region as its samples stream by.
//
// O2 fills a charge map for a whole sector and passes over it once for each step. Such a map does
// not fit in a cache, and most of it is empty. But every step reads only a few time bins around the
// one that it works on, so the steps can follow each other closely over a ring of 12 lines. When
// bin t is complete, [ring.advance] does this:
//
//	step                 for bin  reads        because
//	find candidates      t-1      t-2 .. t     a local maximum of 3 x 3 cells
//	mark candidates      t-2                   marks would spoil the comparisons for t-1
//	keep peaks           t-5      t-8 .. t-2   rivals lie up to 3 bins away, and must be marked
//	vote                 t-5      t-7 .. t-3   (writes) a peak reaches 2 bins
//	sum                  t-9      t-11 .. t-7  the votes for t-7 are final once t-5 has voted
//
// Voting turns the sharing of charge round. Instead of each sample counting the peaks around it,
// each peak adds to the counts of the cells around it, and peaks are 12 times rarer than samples.
//
// A line is dense or sparse, on its own. A dense line is searched and cleared with vectors. A sparse
// one lists its samples, and only those cells are touched, so empty pads cost nothing; nor do empty
// bins, once the ring has run dry. The plain path treats every line as sparse.
type ring struct {
	// By column. Noisy pads have unreachable thresholds, which is all that sets them apart.
	peakThresholds   [zs.Columns]cell
	bridgeThresholds [zs.Columns]cell
	counts           [zs.Columns]uint16 // samples so far, for the screen
	places           *[zs.Columns]place
	gain             *factors // nil for a gain of 1
	width            int

	cuts      cuts
	vector    bool
	denseOver int // a line with more samples is dense

	order  [2 * depth]*line // the lines twice over, so that any rotation is a slice
	oldest int
	bin    int // of the newest line, which is being filled
	dry    int // the bin from which all lines are empty, if no more samples come

	report span // bins whose peaks become clusters
	screen screen
	batch  batch
	out    *regionResult
}

func newRing(c cuts, vector bool) *ring {
	r := &ring{cuts: c, vector: vector, denseOver: zs.Columns}
	if vector {
		r.denseOver = sparseLimit
	}
	lines := new([depth]line)
	for i := range r.order {
		r.order[i] = &lines[i%depth]
	}
	r.setNoisy(nil)
	return r
}

// setNoisy replaces the set of noisy columns.
func (r *ring) setNoisy(columns []uint16) {
	for i := range zs.Columns {
		r.peakThresholds[i], r.bridgeThresholds[i] = cellOf(r.cuts.peak), cellOf(r.cuts.gate)
	}
	for _, column := range columns {
		r.peakThresholds[column], r.bridgeThresholds[column] = unreachable, unreachable
	}
}

// add takes samples of the current bin or a later one.
func (r *ring) add(run *zs.Run) {
	for r.bin < min(run.Bin, r.dry) {
		r.advance()
	}
	r.bin, r.dry = run.Bin, run.Bin+depth

	l := r.order[r.oldest+depth-1]
	if l.samples += len(run.Columns); l.samples <= r.denseOver {
		copy(l.occupied[l.samples-len(run.Columns):], run.Columns)
	}
	if r.vector && len(run.Columns) >= 8 {
		scatterVector(l, run.Columns, run.Amplitudes, r.gain)
	} else {
		l.scatter(run.Columns, run.Amplitudes, r.gain)
	}
}

func (l *line) scatter(columns, amplitudes []uint16, gain *factors) {
	amplitudes = amplitudes[:len(columns)]
	if gain == nil {
		for i, column := range columns {
			l.cells[column%zs.Columns] = cellOf(4 * int32(amplitudes[i]))
		}
		return
	}
	for i, column := range columns {
		l.cells[column%zs.Columns] = calibrated(amplitudes[i], gain[column%zs.Columns])
	}
}

// drain finishes all clusters and leaves the ring empty.
func (r *ring) drain() {
	for r.bin < r.dry {
		r.advance()
	}
	r.flush()
	r.bin, r.dry = 0, 0
}

// advance completes the current bin and starts the next.
func (r *ring) advance() {
	const t = depth - 1
	lines := (*[depth]*line)(r.order[r.oldest:])

	if l := lines[t-1]; l.samples > 0 {
		if l.samples > r.denseOver {
			denseCandidatesVector(r, (*[3]*line)(lines[t-2:]))
		} else {
			r.listedCandidates((*[3]*line)(lines[t-2:]))
			for _, column := range l.occupied[:l.samples] {
				l.votes[column%zs.Columns] = 0
			}
		}
		r.screen.note(r.bin-1, r.counts[:r.width])
	}
	for l, i := lines[t-2], 0; i < l.found; i++ {
		l.cells[l.maxima[i]%zs.Columns] |= candidateMark
	}
	if lines[t-5].found > 0 {
		if rivals, voters := (*[7]*line)(lines[t-8:]), (*[5]*line)(lines[t-7:]); r.vector {
			keepPeaksVector(r, rivals)
			voteVector(r, voters)
		} else {
			r.keepPeaks(rivals)
			r.vote(voters)
		}
	}
	if bin := r.bin - 9; lines[t-9].found > 0 && r.report.contains(bin) {
		if members := (*[5]*line)(lines[t-11:]); r.vector {
			r.sumLater(members, bin)
		} else {
			r.sum(members, bin)
		}
	}

	r.erase(lines[0])
	if r.oldest++; r.oldest == depth {
		r.oldest = 0
	}
	r.bin++
}

func (r *ring) erase(l *line) {
	if l.samples > r.denseOver {
		eraseVector(l, r.width)
	} else {
		for _, column := range l.occupied[:l.samples] {
			l.cells[column%zs.Columns] = 0
		}
	}
	l.samples, l.found = 0, 0
}

func (r *ring) keep(at place, cluster record) {
	if cluster.charges != 0 {
		row := &r.out.clusters[at.row()]
		*row = append(*row, cluster)
	}
}
