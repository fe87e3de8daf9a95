package cluster

import (
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
)

// naiveClusters is the algorithm as O2 arranges it, with no regard for speed and no code in common
// with the finder: whole rows, fragment by fragment, and each sample counting the peaks around it.
func naiveClusters(config Config, samples []zsenc.Sample, endBin int) []row {
	planes := map[[2]uint8]map[point]int{}
	for _, s := range samples {
		gain := float32(1)
		if config.Gain != nil {
			gain = float32(2*int(config.Gain[s.Sector][geometry.PadOffset(int(s.Row))+int(s.Pad)])) / 65534
		}
		key := [2]uint8{s.Sector, s.Row}
		if planes[key] == nil {
			planes[key] = map[point]int{}
		}
		planes[key][point{int(s.Pad), int(s.Bin)}] = min(16383, int(float32(4*int(s.Amplitude))*gain))
	}

	var rows []row
	length := config.Settings.FragmentLength
	total := max(endBin+1, length)
	for key, charges := range planes {
		p := naivePlane{Settings: config.Settings, sector: key[0], row: int(key[1]), charge: charges, noisy: map[int]bool{}}
		for start, last := 0, false; !last; start += length - 16 {
			from, to := start+8, start+length-8
			if start == 0 {
				from = 0
			}
			if last = start+length >= total; last {
				to = total
			}
			if start == 0 || !p.NoisyQuickCheck {
				p.findNoisy(from, to)
			}
			for at := range charges {
				if from <= at.time && at.time < to && p.peak(at) {
					rows = p.appendCluster(rows, at)
				}
			}
		}
	}
	return canonical(rows)
}

type point struct{ pad, time int }

func (a point) plus(pad, time int) point { return point{a.pad + pad, a.time + time} }

func sgn(x int) int {
	if x == 0 {
		return 0
	}
	return x / max(x, -x)
}

type naivePlane struct {
	Settings
	sector uint8
	row    int
	charge map[point]int
	noisy  map[int]bool
}

func (p *naivePlane) findNoisy(from, to int) {
	mod8 := func(x int) int { return (x%8 + 8) % 8 }
	pads := map[int]bool{}
	for at := range p.charge {
		pads[at.pad] = true
	}
	for pad := range pads {
		if p.row == 151 && pad >= 136 || p.row > 0 && pad < 8 && mod8(-geometry.PadOffset(p.row)) < mod8(-geometry.Pads(p.row-1)) {
			continue
		}
		var count, run, longest, highest int
		for time := from; time < to; time++ {
			q := p.charge[point{pad, time}]
			if run++; q == 0 {
				run = 0
			}
			count, longest, highest = count+sgn(q), max(longest, run), max(highest, q)
		}
		limit := int(p.NoisyRate) * (to - from) / 1000
		if (0 < limit && limit <= count || 0 < p.NoisyRun && int(p.NoisyRun) <= longest) &&
			(p.NoisySaturation == 0 || highest < 16*int(p.NoisySaturation)) {
			p.noisy[pad] = true
		}
	}
}

func (p *naivePlane) candidate(at point) bool {
	q := p.charge[at]
	if p.noisy[at.pad] || q <= 16*int(p.QMaxCutoff) {
		return false
	}
	for _, d := range []point{{-1, -1}, {-1, 0}, {-1, 1}, {0, -1}} {
		if q < p.charge[at.plus(d.pad, d.time)] || q <= p.charge[at.plus(-d.pad, -d.time)] {
			return false
		}
	}
	return true
}

func (p *naivePlane) peak(at point) bool {
	if !p.candidate(at) {
		return false
	}
	q := p.charge[at]
	valley := func(dp, dt int) bool {
		drop := q - p.charge[at.plus(dp, dt)]
		return drop > 16*int(p.ValleyDepth) && 255*drop > int(p.ValleyDepthRelative)*q
	}
	for dp := -2; dp <= 2; dp++ {
		for dt := -3; dt <= 3; dt++ {
			if rival := at.plus(dp, dt); p.charge[rival] > q && p.candidate(rival) {
				if separated := valley(sgn(dp), sgn(dt)) || max(dt, -dt) == 3 && valley(sgn(dp), 2*sgn(dt)); !separated {
					return false
				}
			}
		}
	}
	return true
}

func (p *naivePlane) share(at point) (charge int, shared, claimed bool) {
	q, occupied := p.charge[at]
	if !occupied {
		return 0, false, false
	}
	inner, outer := 0, 0
	for dp := -2; dp <= 2; dp++ {
		for dt := -2; dt <= 2; dt++ {
			if !p.peak(at.plus(dp, dt)) {
				continue
			}
			if bridge := at.plus(dp/2, dt/2); bridge == at {
				inner++
			} else if p.charge[bridge] > 16*int(p.InnerThreshold) && !p.noisy[bridge.pad] {
				outer++
			}
		}
	}
	peaks := outer
	if inner > 0 {
		peaks = inner
	}
	return q / max(peaks, 1), peaks >= 2, inner > 0
}

func (p *naivePlane) appendCluster(rows []row, at point) []row {
	var sum, sumPad, sumTime, sumPad2, sumTime2, sharedPad, sharedTime int
	for dp := -2; dp <= 2; dp++ {
		for dt := -2; dt <= 2; dt++ {
			h, shared, claimed := p.share(at.plus(dp, dt))
			if dp/2 != 0 || dt/2 != 0 {
				if gate, _, _ := p.share(at.plus(sgn(dp), sgn(dt))); claimed || gate <= 16*int(p.InnerThreshold) {
					continue
				}
			}
			sum, sumPad, sumTime, sumPad2, sumTime2 = sum+h, sumPad+h*dp, sumTime+h*dt, sumPad2+h*dp*dp, sumTime2+h*dt*dt
			if shared {
				sharedPad, sharedTime = sharedPad+sgn(dp*dp), sharedTime+sgn(dt*dt)
			}
		}
	}
	axis := func(first, second, origin int) (position, width float32) {
		mean := float32(first) / float32(sum)
		return mean + float32(origin), float32(math.Sqrt(float64(float32(second)/float32(sum) - float32(mean*mean))))
	}
	pad, widthPad := axis(sumPad, sumPad2, at.pad)
	time, widthTime := axis(sumTime, sumTime2, at.time)
	low, high := at.pad < 2, at.pad >= geometry.Pads(p.row)-2
	if low {
		pad = min(pad, float32(at.pad))
	} else if high {
		pad = max(pad, float32(at.pad))
	}
	q, total := p.charge[at], (sum+8)/16
	if total <= int(p.QTotCutoff) || time < p.ShiftTimeBins ||
		widthTime == 0 && q <= 16*int(p.QMaxCutoffSingleTime) || widthPad == 0 && q <= 16*int(p.QMaxCutoffSinglePad) {
		return rows
	}
	var flags uint8
	for bit, set := range []bool{sharedPad >= int(p.MinSplitNum), sharedTime >= int(p.MinSplitNum), low || high, widthPad == 0 || widthTime == 0} {
		if set {
			flags |= 1 << bit
		}
	}
	round := func(x float32) int { return int(math.Floor(float64(x) + 0.5)) }
	return append(rows, row{
		p.sector, uint8(p.row), uint32(round(64*(time-p.ShiftTimeBins))) % (1 << 24), uint16(round(64 * pad)),
		uint8(min(255, round(32*widthTime))), uint8(min(255, round(32*widthPad))), uint16(q / 16), uint16(total), flags,
	})
}
