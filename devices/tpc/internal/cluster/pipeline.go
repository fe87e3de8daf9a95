package cluster

import (
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

const (
	// margin is how many time bins away a sample can still change a cluster.
	margin = 8
	// sparseLimit is the most samples for which visiting them beats a vector pass over the line.
	sparseLimit = 48

	// A round starts after this many samples, or when all lines are in use.
	roundSamples = 4000
	poolLines    = 64
	// keptLines is the most lines that outlast a round.
	keptLines = 11
	// queueSize exceeds the samples in the pipeline by more than the kernels write past a queue's end.
	queueSize = roundSamples + (keptLines+1)*zs.Columns
)

// A pipeline finds the clusters of a region as its samples stream by.
//
// O2 fills a charge map for a whole sector and passes over it once for each step. Such a map does
// not fit in a cache, and most of it is empty. But each step reads only a few time bins around the
// one that it works on, so the steps can follow each other closely. Only those bins have a line,
// from a small pool, and all empty bins share one. When the bins before t are complete, a round
// takes each step as far as it can go:
//
//	step             before bin  because
//	find candidates  t-1         a local maximum needs the next bin
//	mark candidates  t-2         marks would spoil the search in the next bin
//	keep peaks       t-5         rivals lie up to 3 bins away, and must be marked
//	vote             t-5         for cells up to 2 bins away
//	sum              t-9         members lie up to 2 bins away, and their votes must be final
//	erase            t-11        the next sum reaches back 2 bins
//
// Voting turns the sharing of charge round. Instead of each sample counting the peaks around it,
// each peak adds to the counts of the cells around it, and peaks are 12 times rarer than samples.
//
// The steps pass on queues of spots, which run across bins. A round covers a few bins of Pb-Pb data
// or hundreds of pp data, so its loops are long in both, and empty bins cost nothing. Each line is
// dense or sparse on its own. A dense line is searched and erased with vectors. The samples of a
// sparse one are queued, and only their cells are touched. The plain path has only sparse lines.
type pipeline struct {
	// By column. Noisy pads have unreachable thresholds, which is all that sets them apart.
	peakThresholds   [zs.Columns]cell
	bridgeThresholds [zs.Columns + lineSlack]cell
	counts           [zs.Columns]uint16   // of the samples searched so far, for the screen
	valleys          [maxCharge + 1]int16 // by a candidate's charge, the highest cell that is a valley
	batch            batch
	places           *[zs.Columns]place
	gain             *factors // nil for a gain of 1
	width            int

	cuts      cuts
	vector    bool
	denseOver int // a line with more samples is dense

	lines *timeline
	empty *line
	free  []*line
	fresh int // samples since the last round

	// The queues are in time order, and candidates and peaks are in column order within a bin.
	live       []liveLine
	listed     []spot // the samples of sparse lines
	candidates []spot
	peaks      []spot
	// The first so many of a queue have been through a step.
	searchedLive, searchedListed, marked int

	report span // bins whose peaks become clusters
	screen screen
	out    *regionResult
}

// A liveLine is a time bin with samples.
type liveLine struct {
	start   spot
	samples int32
}

func newPipeline(settings *Settings, vector bool) *pipeline {
	p := &pipeline{cuts: settings.cuts(), vector: vector, denseOver: zs.Columns}
	if vector {
		p.denseOver = sparseLimit
	}
	for charge := range p.valleys {
		p.valleys[charge] = int16(cellOf(p.cuts.highestValley(int32(charge))))
	}
	pool := new([poolLines + 1]line)
	for i := range poolLines {
		p.free = append(p.free, &pool[i])
	}
	p.empty = &pool[poolLines]
	p.lines = new(timeline)
	for slot := range settings.LastBin() + 2*margin {
		p.lines[slot] = p.empty
	}
	p.listed, p.candidates, p.peaks = make([]spot, 0, queueSize), make([]spot, 0, queueSize), make([]spot, 0, queueSize)
	p.setNoisy(nil)
	return p
}

// setNoisy replaces the set of noisy columns.
func (p *pipeline) setNoisy(columns []uint16) {
	for i := range zs.Columns {
		p.peakThresholds[i], p.bridgeThresholds[i] = cellOf(p.cuts.peak), cellOf(p.cuts.gate)
	}
	for _, column := range columns {
		p.peakThresholds[column], p.bridgeThresholds[column] = unreachable, unreachable
	}
}

// add takes samples of the latest bin or a later one.
func (p *pipeline) add(run *zs.Run) {
	start := startOf(run.Bin)
	l := p.lines[start.slot()]
	if l == p.empty {
		if p.fresh >= roundSamples || len(p.free) == 0 {
			p.round(run.Bin)
		}
		l, p.free = p.free[len(p.free)-1], p.free[:len(p.free)-1]
		p.lines[start.slot()] = l
		p.live = append(p.live, liveLine{start: start})
	}
	latest := &p.live[len(p.live)-1]
	before, added := int(latest.samples), len(run.Columns)
	latest.samples += int32(added)
	p.fresh += added

	if before+added <= p.denseOver {
		p.addListed(l, start, run)
		return
	}
	if before <= p.denseOver {
		p.listed = p.listed[:len(p.listed)-before]
	}
	if added >= 8 {
		scatterVector(l, run.Columns, run.Amplitudes, p.gain)
		return
	}
	for i, column := range run.Columns {
		l.cells[column] = p.gain.cell(column, run.Amplitudes[i])
	}
}

// drain finishes all clusters and leaves the pipeline empty.
func (p *pipeline) drain() {
	if len(p.live) > 0 {
		p.round(p.live[len(p.live)-1].start.bin() + keptLines + 1)
	}
}

// round takes every step as far as it can go when the bins before t are complete.
func (p *pipeline) round(t int) {
	p.fresh = 0
	p.search(startOf(t - 1))
	p.mark(startOf(t - 2))

	judged := len(earlier(p.candidates[:p.marked], startOf(t-5)))
	if voted := len(p.peaks); p.vector {
		p.peaks = p.peaks[:voted+keepPeaksVector(p, p.candidates[:judged], p.peaks[voted:voted+judged])]
		voteVector(p, p.peaks[voted:])
	} else {
		p.keepPeaks(p.candidates[:judged])
		p.vote(p.peaks[voted:])
	}
	p.candidates, p.marked = dropFirst(p.candidates, judged), p.marked-judged

	complete := len(earlier(p.peaks, startOf(t-9)))
	if reported := p.reported(p.peaks[:complete]); p.vector {
		p.sumInBatches(reported)
	} else {
		p.sum(reported)
	}
	p.peaks = dropFirst(p.peaks, complete)

	p.erase(startOf(t - keptLines))
}

func dropFirst[T any](queue []T, n int) []T { return queue[:copy(queue, queue[n:])] }

func (p *pipeline) search(end spot) {
	first := p.searchedLive
	for ; p.searchedLive < len(p.live) && p.live[p.searchedLive].start < end; p.searchedLive++ {
		if l := p.live[p.searchedLive]; int(l.samples) > p.denseOver {
			p.searchListed(l.start)
			n := len(p.candidates)
			p.candidates = p.candidates[:n+searchDenseVector(p, int32(l.start), p.candidates[n:n+zs.Columns/2])]
		}
	}
	p.searchListed(end)
	p.screen.note(p.searchedLive-first, end.bin(), p.counts[:p.width])
}

func (p *pipeline) mark(end spot) {
	lines, unmarked := p.lines, earlier(p.candidates[p.marked:], end)
	for _, s := range unmarked {
		lines[s.slot()].cells[s.column()] |= candidateMark
	}
	p.marked += len(unmarked)
}

// earlier returns the part of a queue that lies before the start of a bin. It bisects without a
// branch, which could not be predicted.
func earlier(queue []spot, end spot) []spot {
	n := 0
	for left := len(queue); left > 0; left /= 2 {
		n += (left + 1) / 2 & int((queue[n+left/2]-end)>>31)
	}
	return queue[:n]
}

func (p *pipeline) reported(peaks []spot) []spot {
	for len(peaks) > 0 && peaks[0].bin() < p.report.start {
		peaks = peaks[1:]
	}
	for len(peaks) > 0 && peaks[len(peaks)-1].bin() >= p.report.end {
		peaks = peaks[:len(peaks)-1]
	}
	return peaks
}

func (p *pipeline) erase(end spot) {
	lines, listed := p.lines, earlier(p.listed, end)
	for _, s := range listed {
		lines[s.slot()].cells[s.column()] = 0
	}
	p.listed, p.searchedListed = dropFirst(p.listed, len(listed)), p.searchedListed-len(listed)

	n := 0
	for ; n < len(p.live) && p.live[n].start < end; n++ {
		slot := p.live[n].start.slot()
		if int(p.live[n].samples) > p.denseOver {
			eraseVector(lines[slot], p.width)
		}
		p.free, lines[slot] = append(p.free, lines[slot]), p.empty
	}
	p.live, p.searchedLive = dropFirst(p.live, n), p.searchedLive-n
}
