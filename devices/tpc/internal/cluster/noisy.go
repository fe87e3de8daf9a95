package cluster

import (
	"cmp"
	"math"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

// A span is the time bins from start up to, but not including, end.
type span struct{ start, end int }

var allTime = span{0, math.MaxInt32}

// examinedSpans returns the stretches of time over which pads are judged, for a timeframe whose
// pages reach endBin. They are the parts of O2's fragments that lie outside the overlaps.
func (s *Settings) examinedSpans(endBin int) []span {
	if s.NoisyRate == 0 && s.NoisyRun == 0 {
		return nil
	}
	var spans []span
	total, start := max(endBin+1, s.FragmentLength), 0
	for end := s.FragmentLength; end < total; end += s.FragmentLength - 2*margin {
		spans = append(spans, span{start, end - margin})
		start = end - margin
	}
	spans = append(spans, span{start, total})
	if s.NoisyQuickCheck {
		return spans[:1]
	}
	return spans
}

// noisyLimits returns the number of bins with charge, and the run of them, that make a pad noisy.
func (s *Settings) noisyLimits(examined span) (count, run int) {
	orNever := func(limit int) int {
		if limit == 0 {
			return math.MaxInt32
		}
		return limit
	}
	return orNever(int(s.NoisyRate) * (examined.end - examined.start) / 1000), orNever(int(s.NoisyRun))
}

// saturation returns the charge from which a pad is not noisy, or 0 if there is no such exception.
func (s *Settings) saturation() int32 { return perADC * int32(s.NoisySaturation) }

// examined reports whether O2 looks at a pad at all. It goes through a sector in aligned groups of
// eight pads, and misses some at the start of a row.
func examined(row, pad int) bool {
	if row == geometry.Rows-1 && pad >= 136 {
		return false
	}
	return row == 0 || pad >= 8 || -geometry.PadOffset(row)&7 >= -geometry.Pads(row-1)&7
}

// A screen watches the count of samples on each pad, which is almost free, and tells whether any pad
// could be noisy. It may raise a false alarm, but misses nothing. Most regions pass, and so never
// need the exact statistics.
type screen struct {
	end        int // of the examined bins; 0 once they are over
	countLimit int
	// window is half the run that makes a pad noisy. The counts are compared whenever that many
	// lines have been added, so such a run adds that much between two comparisons, wherever it starts.
	window int

	lines, linesBefore int
	countsBefore       [zs.Columns]uint16
	alarm              bool
}

func (s *screen) start(settings *Settings, examined span, counts []uint16) {
	count, run := settings.noisyLimits(examined)
	*s = screen{end: examined.end, countLimit: count, window: (run + 1) / 2}
	clear(counts)
}

// note is called when further lines have been counted, and with them all bins before end.
func (s *screen) note(lines, end int, counts []uint16) {
	if s.end == 0 {
		return
	}
	if s.lines += lines; s.lines-s.linesBefore >= s.window {
		before, window := s.countsBefore[:len(counts)], uint16(s.window)
		for i, count := range counts {
			if count-before[i] >= window {
				s.alarm = true
			}
		}
		copy(before, counts)
		s.linesBefore = s.lines
	}
	if end >= s.end {
		s.finish(counts)
	}
}

func (s *screen) finish(counts []uint16) {
	if s.end != 0 && s.lines >= s.countLimit && int(slices.Max(counts)) >= s.countLimit {
		s.alarm = true
	}
	s.end = 0
}

// padActivity is what decides whether a pad is noisy.
type padActivity struct {
	count, run         uint16 // spans have at most 32760 bins
	nextBin            uint16 // that would continue the run
	longRun, saturated bool
}

// A noisyEpoch is a stretch of time that is clustered with one set of noisy pads.
type noisyEpoch struct {
	span
	columns []uint16
}

// findNoisy reads the region, and divides all time into epochs. A pad is noisy from the start of
// the span in which it is found. The result is void if the decoder was interrupted.
func (w *worker) findNoisy(region int, spans []span) []noisyEpoch {
	epochs := []noisyEpoch{{span: allTime}}
	run := w.decoder.Next()
	for _, examined := range spans {
		if run == nil || run.Bin >= examined.end {
			continue
		}
		clear(w.activity[:])
		_, runLimit := w.settings.noisyLimits(examined)
		for ; run != nil && run.Bin < examined.end; run = w.decoder.Next() {
			w.observe(run, runLimit)
		}
		last := &epochs[len(epochs)-1]
		noisy := w.appendNoisy(last.columns, region, examined)
		if examined.start == 0 {
			last.columns = noisy
		} else if len(noisy) > len(last.columns) {
			last.end = examined.start
			epochs = append(epochs, noisyEpoch{span{examined.start, allTime.end}, noisy})
		}
	}
	// Several epochs need the region loaded, and no page may turn out to be damaged only then.
	for len(epochs) > 1 && run != nil {
		run = w.decoder.Next()
	}
	return epochs
}

func (w *worker) observe(run *zs.Run, runLimit int) {
	bin, gain, amplitudes := uint16(run.Bin), w.pipeline.gain, run.Amplitudes[:len(run.Columns)]
	saturation := cellOf(min(cmp.Or(w.settings.saturation(), maxCharge+1), maxCharge+1))
	for i, column := range run.Columns {
		c, a := gain.cell(column, amplitudes[i]), &w.activity[column%zs.Columns]
		if c <= cellOf(0) {
			continue
		}
		length := a.run + 1
		if a.nextBin != bin {
			length = 1
		}
		a.count++
		a.run, a.nextBin = length, bin+1
		if int(length) >= runLimit {
			a.longRun = true
		}
		if c >= saturation {
			a.saturated = true
		}
	}
}

// appendNoisy adds the columns that the observed activity makes noisy, unless they are listed.
func (w *worker) appendNoisy(noisy []uint16, region int, over span) []uint16 {
	countLimit, _ := w.settings.noisyLimits(over)
	firstRow, _ := geometry.RegionRows(region)
	for column := range uint16(zs.Width(region)) {
		a, at := &w.activity[column], regionPlaces[region][column]
		if (int(a.count) >= countLimit || a.longRun) && !a.saturated &&
			examined(firstRow+at.row(), int(at.pad())) && !slices.Contains(noisy, column) {
			noisy = append(noisy, column)
		}
	}
	return noisy
}
