package cluster

import (
	"math/bits"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

// A worker is one thread's means to turn a region's pages into clusters.
type worker struct {
	settings *Settings
	decoder  *zs.Decoder
	pipeline *pipeline
	activity [zs.Columns]padActivity
}

// A regionJob is the work on one region.
type regionJob struct {
	cru      int
	gain     *factors
	examined []span // for noisy pads
	digits   bool
	// wasNoisy remembers whether the region had noisy pads last time. They tend to stay, and then
	// the screen would only waste time. It does not change the result.
	wasNoisy *bool
}

func (w *worker) process(index *zs.Index, job regionJob, out *regionResult) error {
	if err := w.decoder.Open(index, job.cru); err != nil {
		return err
	}
	defer w.decoder.Close()
	_, region := geometry.SplitCRU(job.cru)
	p := w.pipeline
	p.places, p.width, p.gain, p.out = &regionPlaces[region], zs.Width(region), job.gain, out
	out.cru = job.cru
	if w.cluster(region, job); w.decoder.Interrupted() {
		w.decoder.Load()
		w.cluster(region, job)
	}
	if job.digits {
		w.collectDigits(out)
	}
	return nil
}

// cluster fills the pipeline's output, unless the decoder is interrupted.
func (w *worker) cluster(region int, job regionJob) {
	p := w.pipeline
	p.out.reset()
	if len(job.examined) == 0 {
		w.scan(allTime)
		return
	}
	if len(job.examined) == 1 && !*job.wasNoisy {
		counts := p.counts[:p.width]
		p.screen.start(w.settings, job.examined[0], counts)
		w.scan(allTime)
		p.screen.finish(counts)
		alarm := p.screen.alarm
		p.screen.alarm = false
		if !alarm || w.decoder.Interrupted() {
			return
		}
		p.out.reset()
		w.decoder.Rewind(0)
	}

	epochs := w.findNoisy(region, job.examined)
	if w.decoder.Interrupted() {
		return
	}
	if len(epochs) > 1 {
		w.decoder.Load()
	}
	for _, epoch := range epochs {
		p.setNoisy(epoch.columns)
		w.scan(epoch.span)
	}
	p.setNoisy(nil)
	*job.wasNoisy = len(epochs[len(epochs)-1].columns) > 0
}

// scan makes the clusters whose peaks lie in a span. It gives up if the screen raises an alarm.
func (w *worker) scan(report span) {
	p := w.pipeline
	p.report = report
	w.decoder.Rewind(report.start - margin)
	for run := w.decoder.Next(); run != nil && run.Bin-margin < report.end && !p.screen.alarm; run = w.decoder.Next() {
		p.add(run)
	}
	p.drain()
}

// collectDigits reads the region again, and sorts each bin's samples by column.
func (w *worker) collectDigits(out *regionResult) {
	var occupied [zs.Columns / 64]uint64
	var amplitudes [zs.Columns]uint16
	w.decoder.Rewind(0)
	for run := w.decoder.Next(); run != nil; {
		bin := run.Bin
		for ; run != nil && run.Bin == bin; run = w.decoder.Next() {
			for i, column := range run.Columns {
				occupied[column/64] |= 1 << (column % 64)
				amplitudes[column] = run.Amplitudes[i]
			}
		}
		for i, word := range &occupied {
			for ; word != 0; word &= word - 1 {
				column := 64*i + bits.TrailingZeros64(word)
				at := w.pipeline.places[column]
				out.digits[at.row()] = append(out.digits[at.row()], digit{uint32(bin), amplitudes[column], uint8(at.pad())})
			}
		}
		clear(occupied[:])
	}
}
