// Package raw has the device that reads raw timeframe files.
package raw

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/driftline-dpl/driftline/devices/inputs"
	"github.com/driftline-dpl/driftline/devices/internal/unused"
	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/dpl"
)

// readerDevice returns the definition of tf-reader.
func readerDevice() dpl.Definition {
	return dpl.Define[reader]("tf-reader", "Reads raw timeframes from .tf and .tf.zst files.")
}

// detectors are O2's origins of raw data.
var detectors = []string{
	"TPC", "ITS", "TRD", "TOF", "PHS", "CPV", "EMC", "HMP", "MFT", "MCH", "MID", "ZDC",
	"FT0", "FV0", "FDD", "CTP", "FOC", "TST",
}

// otherBlocks is the descriptor of all blocks that are not a detector's raw data.
const otherBlocks = "FLP/OTHERBLOCKS"

var rawFiles = inputs.Kind{Patterns: []string{"*.tf", "*.tf.zst"}}

type reader struct {
	// Blocks has an output for each of the detectors, and then otherBlocks.
	Blocks []dpl.Output[rawdata.Blocks]

	inputs.Options
	Select        counters `option:"select" help:"Read only the timeframes with these counters, such as 1,5,10-20."`
	MaxTimeframes uint64   `option:"max-timeframes" default:"0" help:"End after this many timeframes; 0 is no limit."`
	Rate          float64  `option:"rate" effect:"none" default:"0" help:"Replay at most this many timeframes a second; 0 is no limit."`
	Share         share    `option:"share" help:"Read only part I of N of the links, given as I/N, so that N readout nodes can replay the same files."`
	Unused        unused.Options

	memory int64
	// reading is closed with the device, in case its run does not finish.
	reading *reading
}

func (r *reader) Declare() error {
	for _, origin := range detectors {
		r.Blocks = append(r.Blocks, dpl.NewOutput[rawdata.Blocks](origin+"/"+tffile.RawData))
	}
	r.Blocks = append(r.Blocks, dpl.NewOutput[rawdata.Blocks](otherBlocks))
	if !(r.Rate >= 0) || math.IsInf(r.Rate, 0) {
		return fmt.Errorf("option rate is %g; give a number of timeframes a second, or 0 for no limit", r.Rate)
	}
	return r.Check(rawFiles)
}

func (r *reader) InputFiles() ([]dpl.InputFile, error) { return r.Files(rawFiles) }

func (r *reader) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	r.memory = run.Memory
	if err := r.Close(); err != nil {
		return nil, err
	}
	queue, err := r.OpenRun(run, rawFiles)
	if err != nil {
		return nil, err
	}
	r.reading = &reading{device: r, queue: queue, pace: rate.NewLimiter(rate.Inf, 1)}
	if r.Rate > 0 {
		r.reading.pace.SetLimit(rate.Limit(r.Rate))
	}
	return r.reading, nil
}

func (r *reader) Close() error {
	if r.reading == nil {
		return nil
	}
	r.reading.queue.Close()
	return r.reading.closeFile()
}

// reading is the reader's state in one run.
type reading struct {
	device *reader
	queue  *inputs.Queue
	pace   *rate.Limiter

	input      inputs.File
	file       *tffile.Reader // or nil between files
	lastInFile int            // the number of the file's last timeframe that started soundly
	// previous stands in for what a timeframe does not say about itself.
	previous              dpl.Identity
	delivered, deselected uint64
}

func (r *reading) Finish(context.Context, *dpl.Timeframe) error { return r.device.Close() }

func (r *reading) closeFile() error {
	if r.file == nil {
		return nil
	}
	file := r.file
	r.file = nil
	return file.Close()
}

func (r *reading) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if limit := r.device.MaxTimeframes; limit > 0 && r.delivered == limit {
		return dpl.ErrEndOfStream
	}
	for {
		meta, err := r.nextTimeframe(ctx, tf)
		if errors.Is(err, dpl.ErrEndOfStream) && r.delivered == 0 && r.deselected > 0 {
			tf.BadInput(fmt.Errorf("none of the %d timeframes has a counter that option select names", r.deselected))
		}
		if err != nil {
			return err
		}
		loader := newLoader(r.device, r.input, r.file, meta, tf)
		first, found := loader.nextBlock()
		// A timeframe that is too damaged to show its counter is reported whatever the selection.
		if !r.device.Select.has(first.Counter) && (found || loader.faults == 0) {
			r.deselected++
			tf.Progress()
			continue
		}
		if err := r.awaitTurn(ctx, tf); err != nil {
			return err
		}
		err = loader.load(ctx, first, found, r.previous)
		r.previous = tf.Identity
		r.delivered++
		return err
	}
}

// nextTimeframe moves on to a timeframe that starts soundly, and reports what lies in the way.
func (r *reading) nextTimeframe(ctx context.Context, tf *dpl.Timeframe) (meta tffile.Meta, err error) {
	for {
		select {
		case <-tf.Stopping():
			return meta, dpl.ErrEndOfStream
		default:
		}
		if r.file == nil {
			if r.input, err = r.queue.Next(ctx, tf); err != nil {
				return meta, err
			}
			r.lastInFile = 0
			if r.file, err = tffile.Open(r.input.Path); err != nil {
				tf.BadInput(r.input.Blame(err))
				continue
			}
		}
		switch meta, err = r.file.NextTimeframe(); {
		case err == nil:
			r.lastInFile = meta.Number
			return meta, nil
		case errors.Is(err, tffile.ErrCutOff) && r.lastInFile > 0:
			tf.BadInput(r.input.Blame(fmt.Errorf("%w; the file was read up to timeframe %d", err, r.lastInFile)))
		case !errors.Is(err, io.EOF):
			tf.BadInput(r.input.Blame(err))
		default:
			if err := r.closeFile(); err != nil {
				return meta, r.input.Blame(err)
			}
		}
	}
}

func (r *reading) awaitTurn(ctx context.Context, tf *dpl.Timeframe) error {
	delay := r.pace.Reserve().Delay()
	if delay == 0 {
		return nil
	}
	defer tf.Wait("keeping to the replay rate")()
	select {
	case <-time.After(delay):
		return nil
	case <-tf.Stopping():
		return dpl.ErrEndOfStream
	case <-ctx.Done():
		return ctx.Err()
	}
}
