package cluster

import (
	"unsafe"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

// These are the steps of the algorithm in plain Go. A sample's column is far enough from both ends
// of its line for every offset.

// wordAt returns eight bytes of a line, or of an array like it, so that plain code can work on several
// columns at once. The first is in the low bits on every processor that Driftline runs on.
func wordAt[T cell | uint8](first *T) *uint64 { return (*uint64)(unsafe.Pointer(first)) }

// A word of cells has a 16-bit lane for a pad and each of its neighbours.
const (
	left, middle, right = 1, 1 << 16, 1 << 32
	three               = left | middle | right
	tops                = uint64(candidateMark) * three
)

func sign(offset int) int { return min(1, max(-1, offset)) }

// addListed writes and queues samples of a sparse line.
func (p *pipeline) addListed(l *line, start spot, run *zs.Run) {
	n := len(p.listed)
	p.listed = p.listed[:n+len(run.Columns)]
	listed, amplitudes, gain := p.listed[n:][:len(run.Columns)], run.Amplitudes[:len(run.Columns)], p.gain
	for i, column := range run.Columns {
		column %= zs.Columns
		listed[i] = start + spot(column)
		l.cells[column], l.votes[column] = gain.cell(column, amplitudes[i]), 0
	}
}

// searchListed queues the local maxima among the listed samples before end.
func (p *pipeline) searchListed(end spot) {
	listed := p.listed[p.searchedListed:]
	if len(listed) == 0 {
		return
	}
	listed = earlier(listed, end)
	found, n := p.candidates[len(p.candidates):][:len(listed)], 0
	if p.vector {
		n = findMaximaVector(p, listed, found)
	} else {
		n = p.findMaxima(listed, found)
	}
	p.searchedListed += len(listed)
	p.candidates = p.candidates[:len(p.candidates)+n]

	// They are out of order only within a bin.
	for i := 1; i < n; i++ {
		for j := i; j > 0 && found[j] < found[j-1]; j-- {
			found[j], found[j-1] = found[j-1], found[j]
		}
	}
}

// findMaxima returns how many it has found. A tie goes to the higher pad, then to the later bin.
//
// Three cells of a line are compared at once, in the lanes of a word: a lane keeps its top bit
// unless its cell beats the sample. Marks would spoil that, but these lines have none yet.
func (p *pipeline) findMaxima(samples, found []spot) (n int) {
	lines := p.lines
	for _, s := range samples {
		corner := s - oneBin - 1
		slot, column := corner.slot(), corner.column()
		p.counts[s.column()]++
		before, cells, after := *wordAt(&lines[slot].cells[column]), *wordAt(&lines[slot+1].cells[column]), *wordAt(&lines[slot+2].cells[column])
		contest := cells/middle%middle*three | tops
		wins := (contest - right - before) & (contest - right - cells) & (contest - right - middle - after)
		found[n] = s
		n += int(one(wins&(contest-left-uint64(p.peakThresholds[s.column()]))&tops == tops))
	}
	return n
}

// keepPeaks queues the candidates that a valley separates from every higher one nearby.
func (p *pipeline) keepPeaks(candidates []spot) {
	lines := p.lines
	for _, s := range candidates {
		// Most have no other mark nearby.
		corner := s - 3*oneBin - 2
		slot, column := corner.slot(), corner.column()
		five := func(dt int) uint64 {
			cells := &lines[slot+3+dt].cells
			return *wordAt(&cells[column]) | *wordAt(&cells[column+2])
		}
		beside := lines[slot+3].cells[column] | lines[slot+3].cells[column+4]
		if (five(-3)|five(-2)|five(-1)|uint64(beside)|five(1)|five(2)|five(3))&tops == 0 || p.separated((*[7]*line)(lines[slot:]), column+2) {
			p.peaks = append(p.peaks, s)
		}
	}
}

func (p *pipeline) separated(lines *[7]*line, column int) bool {
	own := lines[3].cells[column]
	highestValley := p.valleys[own.charge()]
	valley := func(dp, dt int) bool { return int16(lines[3+dt].cells[column+dp]&^candidateMark) <= highestValley }
	for i, l := range lines {
		near := (*[5]cell)(l.cells[column-2:])
		if max(near[0], near[1], near[2], near[3], near[4]) <= own {
			continue
		}
		for j, rival := range near {
			dp, dt := j-2, i-3
			if rival > own && !valley(sign(dp), sign(dt)) && (dt*dt != 9 || !valley(sign(dp), 2*sign(dt))) {
				return false
			}
		}
	}
	return true
}

// vote lets peaks claim their inner cells, and ask for the outer cells that they
// reach over a bridge. A word adds a line's five votes at once.
func (p *pipeline) vote(peaks []spot) {
	const claims = innerVote * (1<<8 | 1<<16 | 1<<24)
	lines := p.lines
	for _, s := range peaks {
		corner := s - 2*oneBin - 2
		slot, column := corner.slot(), corner.column()
		thresholds := *wordAt(&p.bridgeThresholds[column+1]) + three
		// The lanes of the three bridges of a line fall on the first, third and fifth vote.
		bridges := func(dt int) uint64 {
			return (*wordAt(&lines[slot+2+dt].cells[column+1]) | tops - thresholds) & tops >> 15
		}
		add := func(dt int, votes uint64) {
			// Cells without a sample are never reset, and must not carry into their neighbours.
			word := wordAt(&lines[slot+2+dt].votes[column])
			*word = *word&0x7F7F7F7F7F7F7F7F + votes
		}
		behind := func(bridges uint64) uint64 { return bridges | bridges&left<<8 | bridges&right>>8 }
		before, beside, after := bridges(-1), bridges(0), bridges(1)
		add(-2, behind(before))
		add(-1, before&^middle|claims)
		add(0, beside&^middle|claims)
		add(1, after&^middle|claims)
		add(2, behind(after))
	}
}

func one(condition bool) uint8 {
	if condition {
		return 1
	}
	return 0
}

// sum makes the peaks' clusters.
func (p *pipeline) sum(peaks []spot) {
	for _, s := range peaks {
		lines, column := (*[5]*line)(p.lines[s.slot()-2:]), s.column()
		at := p.places[column]
		p.out.keep(at, measure(p.moments(lines, column), at, int32(s.bin()), lines[2].cells[column].charge(), &p.cuts))
	}
}

// sharedBit is set in a share that is one of several, so that one sum also counts those.
const sharedBit = 31

// A sharing has a factor for each number of votes. The high half of its product with a cell is the
// cell's share. That is exact, and the factor's top bit reaches sharedBit if the cell is occupied.
type sharing [256]uint64

var innerSharing, outerSharing = func() (inner, outer sharing) {
	factor := func(peaks int) uint64 { return 1<<31/uint64(max(1, peaks)) | uint64(one(peaks > 1))<<(32+sharedBit) }
	for votes := range inner {
		if inner[votes] = factor(votes / innerVote); votes < innerVote {
			outer[votes] = factor(votes)
		}
	}
	return inner, outer
}()

func (s *sharing) of(l *line, column int) uint64 {
	return uint64(l.cells[column]&^candidateMark) * s[l.votes[column]] >> 32
}

// moments has no branch that depends on the data, because none could be predicted.
func (p *pipeline) moments(lines *[5]*line, column int) moments {
	first, gate := (column-2)&(zs.Columns-1), uint64(p.cuts.gate)
	// open is all ones if an inner share lets the outer cells behind it count.
	open := func(share uint64) uint64 { return uint64(int64(gate-share&maxCharge) >> 63) }
	var byPad, byTime [5]uint64
	add := func(i int, a, b, c, d, e uint64) {
		byPad[0], byPad[1], byPad[2], byPad[3], byPad[4] = byPad[0]+a, byPad[1]+b, byPad[2]+c, byPad[3]+d, byPad[4]+e
		byTime[i] = a + b + c + d + e
	}
	inner, outer := &innerSharing, &outerSharing
	for i := 1; i <= 3; i++ {
		l := lines[i]
		b, c, d := inner.of(l, first+1), inner.of(l, first+2), inner.of(l, first+3)
		add(i, outer.of(l, first)&open(b), b, c, d, outer.of(l, first+4)&open(d))
		if beyond := 2*i - 2; beyond != i {
			l = lines[beyond]
			add(beyond, outer.of(l, first)&open(b), outer.of(l, first+1)&open(b), outer.of(l, first+2)&open(c),
				outer.of(l, first+3)&open(d), outer.of(l, first+4)&open(d))
		}
	}
	axis := func(sums *[5]uint64) (charge, first, second, shared int32) {
		const charges = 1<<sharedBit - 1
		a, b, c, d, e := int32(sums[0]&charges), int32(sums[1]&charges), int32(sums[2]&charges), int32(sums[3]&charges), int32(sums[4]&charges)
		return a + b + c + d + e, 2*(e-a) + d - b, 4*(a+e) + b + d, int32((sums[0] + sums[1] + sums[3] + sums[4]) >> sharedBit)
	}
	var m moments
	m.charge, m.pad, m.padPad, m.sharedPad = axis(&byPad)
	_, m.time, m.timeTime, m.sharedTime = axis(&byTime)
	return m
}
