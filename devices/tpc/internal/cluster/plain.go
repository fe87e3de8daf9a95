package cluster

import "github.com/driftline-dpl/driftline/devices/tpc/internal/zs"

// These are the steps of the algorithm in plain Go. A sample's column is far enough from both ends
// of its line for every offset.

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
// A tie goes to the higher pad, then to the later bin.
func (p *pipeline) searchListed(end spot) {
	lines, listed := p.lines, p.listed[p.searchedListed:]
	found := p.candidates[len(p.candidates):cap(p.candidates)]
	i, n := 0, 0
	for ; i < len(listed) && listed[i] < end; i++ {
		s := listed[i]
		near := (*[3]*line)(lines[s.slot()-1:])
		before, cells, after := &near[0].cells, &near[1].cells, &near[2].cells
		left, at, right := (s - 1).column(), s.column(), (s + 1).column()
		p.counts[at]++
		notBelow := max(int32(before[left]), int32(cells[left]), int32(after[left]), int32(before[at]))
		above := max(int32(before[right]), int32(cells[right]), int32(after[right]), int32(after[at]), int32(p.peakThresholds[at]))
		found[n] = s
		n += int(one(int32(cells[at]) > max(notBelow-1, above)))
	}
	p.searchedListed += i
	p.candidates = p.candidates[:len(p.candidates)+n]

	// They are out of order only within a bin.
	for i := 1; i < n; i++ {
		for j := i; j > 0 && found[j] < found[j-1]; j-- {
			found[j], found[j-1] = found[j-1], found[j]
		}
	}
}

// keepPeaks queues the candidates that a valley separates from every higher one nearby.
func (p *pipeline) keepPeaks(candidates []spot) {
	for _, s := range candidates {
		if p.separated((*[7]*line)(p.lines[s.slot()-3:]), s.column()) {
			p.peaks = append(p.peaks, s)
		}
	}
}

func (p *pipeline) separated(lines *[7]*line, column int) bool {
	own := lines[3].cells[column]
	highestValley := p.cuts.highestValley(own.charge())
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

// vote lets peaks claim their inner cells, and ask for the outer cells that they
// reach over a bridge.
func (p *pipeline) vote(peaks []spot) {
	for _, s := range peaks {
		lines, column := (*[5]*line)(p.lines[s.slot()-2:]), s.column()
		thresholds := (*[5]cell)(p.bridgeThresholds[column-2:])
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

// sum makes the peaks' clusters.
func (p *pipeline) sum(peaks []spot) {
	for _, s := range peaks {
		lines, column := (*[5]*line)(p.lines[s.slot()-2:]), s.column()
		at := p.places[column]
		p.keep(at, measure(p.moments(lines, column), at, int32(s.bin()), lines[2].cells[column].charge(), &p.cuts))
	}
}

// reciprocals divide any charge exactly by a number of peaks, in units of 2^-17. No peak counts as one.
var reciprocals = func() (table [innerVote]int32) {
	for peaks := range table {
		table[peaks] = (1<<17 + max(1, int32(peaks)) - 1) / max(1, int32(peaks))
	}
	return table
}()

// moments has no branch that depends on the data, because none could be predicted.
func (p *pipeline) moments(lines *[5]*line, column int) moments {
	var m moments
	// A share's bit 24 says that it is shared, so that one sum also counts those.
	const sharedBit = 24
	share := func(c cell, peaks uint8) int32 {
		return c.charge()*reciprocals[peaks%innerVote]>>17 | int32(one(peaks > 1)&uint8(c))<<sharedBit
	}
	inner := func(c cell, votes uint8) int32 { return share(c, votes/innerVote) }
	outer := func(c cell, votes uint8, towardsPeak int32) int32 {
		return share(c, votes) * int32(one(votes < innerVote)&one(towardsPeak&maxCharge > p.cuts.gate))
	}
	var byPad, byTime [5]int32
	add := func(i int, a, b, c, d, e int32) {
		byPad[0], byPad[1], byPad[2], byPad[3], byPad[4] = byPad[0]+a, byPad[1]+b, byPad[2]+c, byPad[3]+d, byPad[4]+e
		byTime[i] = a + b + c + d + e
	}
	for i := 1; i <= 3; i++ {
		cells, votes := (*[5]cell)(lines[i].cells[column-2:]), (*[5]uint8)(lines[i].votes[column-2:])
		left, middle, right := inner(cells[1], votes[1]), inner(cells[2], votes[2]), inner(cells[3], votes[3])
		add(i, outer(cells[0], votes[0], left), left, middle, right, outer(cells[4], votes[4], right))
		if beyond := 2*i - 2; beyond != i {
			cells, votes = (*[5]cell)(lines[beyond].cells[column-2:]), (*[5]uint8)(lines[beyond].votes[column-2:])
			add(beyond, outer(cells[0], votes[0], left), outer(cells[1], votes[1], left), outer(cells[2], votes[2], middle),
				outer(cells[3], votes[3], right), outer(cells[4], votes[4], right))
		}
	}
	axis := func(sums *[5]int32) (charge, first, second, shared int32) {
		const charges = 1<<sharedBit - 1
		a, b, c, d, e := sums[0]&charges, sums[1]&charges, sums[2]&charges, sums[3]&charges, sums[4]&charges
		return a + b + c + d + e, 2*(e-a) + d - b, 4*(a+e) + b + d, (sums[0] + sums[1] + sums[3] + sums[4]) >> sharedBit
	}
	m.charge, m.pad, m.padPad, m.sharedPad = axis(&byPad)
	_, m.time, m.timeTime, m.sharedTime = axis(&byTime)
	return m
}
