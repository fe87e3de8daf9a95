package tpc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/bytesize"
)

// ctfWriterDevice returns the definition of ctf-writer.
func ctfWriterDevice() dpl.Definition {
	return dpl.Define[ctfWriter]("ctf-writer", "Entropy-codes compressed clusters and stores them in O2's CTF files.")
}

type ctfWriter struct {
	Compressed dpl.Input[tpcdata.Compressed] `data:"TPC/COMPCLUSTERS"`

	FileSize       bytesize.Size `option:"file-size" default:"2GiB" help:"A file is closed before a timeframe would take it beyond this size."`
	FileTimeframes uint16        `option:"file-timeframes" default:"10000" help:"A file is closed when it has this many timeframes; 0 is the format's limit."`
	DoneDir        string        `option:"done-dir" help:"The folder in which each closed file is announced to the transfer service, by a .done record."`
	Period         string        `option:"period" help:"The LHC period in .done records. By default the run's property lhc_period."`
	DataType       string        `option:"data-type" default:"raw" help:"The type in .done records."`
	Priority       string        `option:"priority" help:"The priority in .done records."`

	setup dpl.Setup
	// writing is closed with the device, in case its run does not finish.
	writing *ctfWriting
}

func (w *ctfWriter) Configure(_ context.Context, setup *dpl.Setup) error {
	w.setup = *setup
	return nil
}

func (w *ctfWriter) filesOf(run *dpl.Run) (*ctf.Writer, error) {
	host, err := os.Hostname()
	if run.Task != nil {
		if host = "job"; w.DoneDir != "" {
			err = errors.New("option done-dir would announce files of a job before they are committed; leave it out")
		}
	}
	return &ctf.Writer{
		Folder: run.Output, Host: cmp.Or(run.Output.Node, host), Replica: w.setup.Replica, Reproducible: run.Task != nil,
		MaxBytes: int64(w.FileSize), MaxTimeframes: int(w.FileTimeframes),
		Done: ctf.DoneRecords{Dir: w.DoneDir, Period: cmp.Or(w.Period, run.Properties["lhc_period"]), Type: w.DataType, Priority: w.Priority},
	}, err
}

func (w *ctfWriter) Start(ctx context.Context, run *dpl.Run) (dpl.Processor, error) {
	files, err := w.filesOf(run)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	if err := files.Prepare(); err != nil {
		return nil, err
	}
	if w.setup.Replica == 0 {
		// What a crash of the whole machine has left. It is no reason to refuse this run.
		if err := w.Recover(run); err != nil {
			slog.WarnContext(ctx, "an earlier run has left a file that cannot be recovered", "error", err)
		}
	}
	w.writing = &ctfWriting{device: w, files: files}
	return w.writing, nil
}

// Recover finishes the files of dead writers, up to their last completed timeframe.
func (w *ctfWriter) Recover(run *dpl.Run) error {
	files, err := w.filesOf(run)
	if err != nil {
		return err
	}
	paths, err := files.Recover()
	for _, path := range paths {
		slog.Warn("recovered an unfinished file", "file", path)
	}
	return err
}

func (w *ctfWriter) Close() error {
	if w.writing == nil {
		return nil
	}
	return w.writing.files.Close()
}

// ctfWriting is the writer's state in one run.
type ctfWriting struct {
	device *ctfWriter
	files  *ctf.Writer
	coded  ctf.Coded
	// broken is the error that has ended the writing, and that ends the workflow.
	broken error
}

func (w *ctfWriting) Process(_ context.Context, tf *dpl.Timeframe) error {
	if w.broken != nil {
		return w.broken
	}
	compressed := w.device.Compressed.Get(tf)
	if compressed.Bz == tpcdata.NotRecorded || compressed.MaxTimeBin == tpcdata.NotRecorded {
		return errors.New("a CTF must record the field and the timeframe's length: give --bz and --orbits")
	}
	header := ctf.Header{Run: uint64(tf.Run), CreatedMs: tf.CreatedMs, FirstOrbit: tf.FirstOrbit, Counter: tf.Counter}
	if err := w.coded.Encode(header, compressed, w.device.setup.Threads); err != nil {
		tf.Fail(err)
		return nil
	}
	var synced bool
	if synced, w.broken = w.files.Write(&w.coded); synced {
		tf.Synced()
	} else if w.broken != nil {
		return w.broken
	}
	if w.broken != nil {
		tf.Fail(w.broken)
		return nil //nolint:nilerr // the next call returns it; this one must succeed for the earlier timeframes to count as stored
	}
	tf.Count("ctf_bytes", w.coded.Bytes())
	if !w.coded.Combined {
		tf.Count("timeframes_with_split_columns", 1)
		tf.Note("A q_max above 1023 was kept by storing its timeframe with split columns. O2 reads those with --ctf-dict none.")
	}
	return nil
}

func (w *ctfWriting) Sync(context.Context) error {
	if w.broken == nil {
		w.broken = w.files.Sync()
	}
	return w.broken
}

func (w *ctfWriting) Finish(context.Context, *dpl.Timeframe) error {
	if w.broken == nil {
		w.broken = w.files.Close()
	}
	return w.broken
}
