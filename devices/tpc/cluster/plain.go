package cluster

import (
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/zs"
)

// These are the steps of the algorithm in plain Go. Each takes the lines around the one that it
// works on, earliest first. A candidate's column is far enough from both ends for every offset.

func sign(offset int) int { return min(1, max(-1, offset)) }

// listedCandidates finds the local maxima of the middle line by visiting its samples.
// A tie goes to the higher pad, then to the later bin.
func (r *ring) listedCandidates(lines *[3]*line) {
	before, l, after := &lines[0].cells, lines[1], &lines[2].cells
	found := 0
	for _, column := range l.occupied[:l.samples] {
		left, at, right := (column-1)%zs.Columns, column%zs.Columns, (column+1)%zs.Columns
		r.counts[at]++
		notBelow := max(before[left], l.cells[left], after[left], before[at])
		above := max(before[right], l.cells[right], after[right], after[at], r.peakThresholds[at])
		l.maxima[found%len(l.maxima)] = column
		if int32(l.cells[at]) > max(int32(notBelow)-1, int32(above)) {
			found++
		}
	}
	l.found = found
	if found > 1 {
		slices.Sort(l.maxima[:found])
	}
}

// keepPeaks drops the middle line's candidates that are not separated from a higher one by a valley.
func (r *ring) keepPeaks(lines *[7]*line) {
	l := lines[3]
	kept := 0
	for _, column := range l.maxima[:l.found] {
		if r.separated(lines, int(column)) {
			l.maxima[kept] = column
			kept++
		}
	}
	l.found = kept
}

func (r *ring) separated(lines *[7]*line, column int) bool {
	own := lines[3].cells[column]
	highestValley := own.charge() - 1 - max(r.cuts.valley, r.cuts.valleyFactor*own.charge()/255)
	valley := func(dp, dt int) bool { return lines[3+dt].cells[column+dp].charge() <= highestValley }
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

// inward gives, for each of the five lines or columns around a peak, the next one towards the peak
// among the middle three.
var inward = [5]int{1, 1, 2, 3, 3}

// vote lets the middle line's peaks claim their inner cells, and ask for the outer cells that they
// reach over a bridge.
func (r *ring) vote(lines *[5]*line) {
	for _, column := range lines[2].maxima[:lines[2].found] {
		thresholds := (*[5]cell)(r.bridgeThresholds[column-2:])
		for i, l := range lines {
			bridges := (*[5]cell)(lines[inward[i]].cells[column-2:])
			left, middle, right := one(bridges[1] > thresholds[1]), one(bridges[2] > thresholds[2]), one(bridges[3] > thresholds[3])
			votes := (*[5]uint8)(l.votes[column-2:])
			votes[0] += left * outerVote
			votes[4] += right * outerVote
			if inward[i] == i {
				left, middle, right = innerVote, innerVote, innerVote
			}
			votes[1] += left
			votes[2] += middle
			votes[3] += right
		}
	}
}

func one(condition bool) uint8 {
	if condition {
		return 1
	}
	return 0
}

// sum makes the clusters of the middle line's peaks.
func (r *ring) sum(lines *[5]*line, bin int) {
	l := lines[2]
	for _, column := range l.maxima[:l.found] {
		at := r.places[column]
		r.keep(at, measure(r.moments(lines, int(column)), at, int32(bin), l.cells[column].charge(), &r.cuts))
	}
}

func (r *ring) moments(lines *[5]*line, column int) moments {
	var m moments
	var open [5][5]bool // inner cells whose share lets the cluster reach beyond them
	for i := 1; i <= 3; i++ {
		cells, votes := (*[5]cell)(lines[i].cells[column-2:]), (*[5]uint8)(lines[i].votes[column-2:])
		for j := 1; j <= 3; j++ {
			if cells[j] != 0 {
				open[i][j] = m.add(cells[j], votes[j]/innerVote, j-2, i-2) > r.cuts.gate
			}
		}
	}
	for i, l := range lines {
		cells, votes := (*[5]cell)(l.cells[column-2:]), (*[5]uint8)(l.votes[column-2:])
		for j, c := range cells {
			// Inner cells are claimed, at least by this peak, and so are not added twice.
			if c != 0 && votes[j] < innerVote && open[inward[i]][inward[j]] {
				m.add(c, votes[j], j-2, i-2)
			}
		}
	}
	return m
}

// add counts a member that the given number of peaks share, and returns its share.
func (m *moments) add(c cell, peaks uint8, dp, dt int) int32 {
	share := c.charge()
	if peaks > 1 {
		share /= int32(peaks)
		m.sharedPad += int32(one(dp != 0))
		m.sharedTime += int32(one(dt != 0))
	}
	m.charge += share
	m.pad += share * int32(dp)
	m.time += share * int32(dt)
	m.padPad += share * int32(dp*dp)
	m.timeTime += share * int32(dt*dt)
	return share
}
