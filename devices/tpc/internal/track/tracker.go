// Package track finds and fits tracks in the TPC's continuous readout.
//
// Three free hits in line seed a Kalman filter, which follows the track row by row and across
// sectors, and takes its hits. The pieces so found are chained across gaps and the central
// electrode, fitted in both directions, and joined into loopers.
//
// The result has the same bits on any number of threads and any processor. Products are wrapped
// in float32(...), which stops the compiler from fusing them with a sum.
package track

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// MaxBz is the strongest field, in kG.
const MaxBz = 20

// Timeframe is what tracking needs.
type Timeframe struct {
	Clusters *tpcdata.Clusters
	DriftMap *tpcdata.DriftMap
	// Bz is the field in kG.
	Bz float32
	// Brief saves time if only [Tracker.WriteHits] follows: dE/dx and the errors stay incomplete.
	Brief bool
	// Progress, if there is one, is called now and then.
	Progress func()
}

// Tracker tracks one timeframe after another, and keeps its memory between them. Its zero value is ready.
type Tracker struct {
	bz       float32
	detector detector
	driftMap *tpcdata.DriftMap
	// A tick is a packed unit of time. The delay and the full drift are in ticks.
	cmPerTick, ticksPerCm, delay float32
	fullDrift                    int32
	distorted, isBrief           bool
	// distortionFloor is the variance, in cm², that a guessed collision time leaves of the distortions.
	distortionFloor float32

	workers []worker
	window  window
	stores  [geometry.Sectors]store
	pieces  []*piece
	tracks  []track
}

// worker is one thread's scratch.
type worker struct {
	picked   []uint32
	follower follower
	fitter   fitter
}

// Find tracks a timeframe. Until the next call, the result can be written out.
func (t *Tracker) Find(ctx context.Context, tf Timeframe, threads int) error {
	t.tracks, t.pieces, t.workers = t.tracks[:0], t.pieces[:0], resized(t.workers, max(threads, 1))
	if err := check(tf); err != nil {
		return err
	}
	t.calibrate(tf)
	if err := t.window.open(tf.Clusters, len(t.workers)); err != nil {
		return err
	}
	if err := t.search(ctx, tf.Progress); err != nil {
		return err
	}
	t.merge()
	t.collect()
	t.fitAll()
	t.joinLoopers()
	return nil
}

// CheckField returns an error for a field, in kG, that cannot be tracked in.
func CheckField(bz float32) error {
	if !(abs(bz) <= MaxBz) {
		return fmt.Errorf("a field of %g kG is not between -%d and %d", bz, MaxBz, MaxBz)
	}
	return nil
}

func check(tf Timeframe) error {
	c := tf.Clusters
	lengths := []int{len(c.Sector), len(c.Row), len(c.Time), len(c.Pad), len(c.SigmaTime), len(c.SigmaPad), len(c.QTot), len(c.Flags)}
	if slices.Min(lengths) != slices.Max(lengths) {
		return errors.New("the clusters' columns differ in length")
	}
	if c.Len() > clusterMask {
		return fmt.Errorf("%d clusters are too many to track; the limit is %d", c.Len(), clusterMask)
	}
	return errors.Join(CheckField(tf.Bz), drift.Check(tf.DriftMap))
}

func (t *Tracker) calibrate(tf Timeframe) {
	const curvaturePerKG = -0.299792458e-3
	m := tf.DriftMap
	t.bz, t.driftMap, t.distorted, t.isBrief = tf.Bz, m, len(m.Shift) > 0, tf.Brief
	t.cmPerTick, t.ticksPerCm, t.delay = m.Velocity/packing, packing/m.Velocity, m.Delay*packing
	t.fullDrift, t.distortionFloor = int32((geometry.DriftLength+5)*t.ticksPerCm), 0
	if t.distorted {
		t.distortionFloor = 0.04
	}
	t.detector = detector{field: tf.Bz * curvaturePerKG, velocity: m.Velocity}
	for row := range geometry.Rows {
		width := geometry.PadWidth(row)
		t.detector.rows[row] = padRow{
			x: geometry.X(row), padWidth: width, padLength: geometry.PadLength(row),
			padsPerCm: 1 / width, centrePad: float32(geometry.Pads(row)-1) / 2, widestY: 0.08 + float32(square(width)*0.125),
		}
	}
}

// y returns where a packed pad lies in its sector's frame, before distortions.
func (d *detector) y(side float32, row int, pad uint16) float32 {
	r := &d.rows[row&rowMask]
	return float32(side * (float32(float32(int32(pad))*(1.0/packing)) - r.centrePad) * r.padWidth)
}

// packedPad is the inverse of [detector.y].
func (r *padRow) packedPad(side, y float32) float32 {
	return float32((float32(y*(side*r.padsPerCm)) + r.centrePad) * packing)
}

// search slides the window over the timeframe. A follower touches its home sector and both
// neighbours, so every third sector can be at work at once, and no two meet.
func (t *Tracker) search(ctx context.Context, progress func()) error {
	const apart = 3
	w := &t.window
	for i := range t.stores {
		t.stores[i].reset(w.strip(i, geometry.Rows-1).end - w.strip(i, 0).first)
	}
	margin, lastCell := t.fullDrift>>w.cellShift+2, w.all.to>>w.cellShift
	for cell := w.all.from >> w.cellShift; cell <= lastCell; cell += coreCells {
		w.slide(cell, margin, t.workers)
		core := span{cell << w.cellShift, (cell+coreCells)<<w.cellShift - 1}
		for s := range sweeps {
			for phase := range apart {
				inParallel(len(t.workers), geometry.Sectors/apart, func(thread, job int) {
					f := &t.workers[thread].follower
					f.Tracker, f.home, f.steps = t, apart*job+phase, resized(f.steps, geometry.Rows)
					f.sweep(&sweeps[s], core)
				})
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if progress != nil {
				progress()
			}
		}
	}
	for i := range t.stores {
		t.pieces = slices.Grow(t.pieces, len(t.stores[i].pieces))
		for j := range t.stores[i].pieces {
			t.pieces = append(t.pieces, &t.stores[i].pieces[j])
		}
	}
	return nil
}

// inParallel runs jobs 0 to count-1, and tells each which of the threads has it.
func inParallel(threads, count int, run func(thread, job int)) {
	var next atomic.Int64
	work := func(thread int) {
		for job := int(next.Add(1)) - 1; job < count; job = int(next.Add(1)) - 1 {
			run(thread, job)
		}
	}
	var group sync.WaitGroup
	for thread := 1; thread < min(threads, count); thread++ {
		group.Go(func() { work(thread) })
	}
	work(0)
	group.Wait()
}
