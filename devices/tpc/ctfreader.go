package tpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/inputs"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

// ctfReaderDevice returns the definition of ctf-reader.
func ctfReaderDevice() dpl.Definition {
	return dpl.Define[ctfReader]("ctf-reader", "Reads the TPC's compressed clusters from O2's CTF files.")
}

var ctfFiles = inputs.Kind{Patterns: []string{"*.root", "*.root.zst"}}

type ctfReader struct {
	Compressed dpl.Output[tpcdata.Compressed] `data:"TPC/COMPCLUSTERS"`

	// Only an entry shows which conditions it needs.
	CTFDictionary dpl.OnDemand[ctf.Dictionary]      `ccdb:"TPC/Calib/CTFDictionaryTree"`
	GRPMagField   dpl.OnDemand[payload.GRPMagField] `ccdb:"GLO/Config/GRPMagField"`
	GRPECS        dpl.OnDemand[payload.GRPECS]      `ccdb:"GLO/Config/GRPECS,per-run"`

	inputs.Options
	// These serve old files, which record neither.
	solenoid
	readout
	Dictionary    string `option:"dictionary" effect:"content" help:"The dictionary file, for CTFs that do not embed their tables. It replaces the condition CTFDictionaryTree."`
	MaxTimeframes uint64 `option:"max-timeframes" default:"0" help:"End after this many timeframes; 0 is no limit."`

	memory     int64
	dictionary *ctf.Dictionary
	setup      *dpl.Setup
	// reading is closed with the device, in case its run does not finish.
	reading *ctfReading
}

func (r *ctfReader) Declare() error {
	return cmp.Or(r.solenoid.check(), r.readout.check(), r.Check(ctfFiles))
}

func (r *ctfReader) Configure(ctx context.Context, setup *dpl.Setup) (err error) {
	r.setup = setup
	if r.Dictionary != "" {
		if r.dictionary, err = ctf.LoadDictionary(r.Dictionary); err != nil {
			return fmt.Errorf("option dictionary: %w", inputs.File{Name: r.Dictionary, Path: r.Dictionary}.Blame(err))
		}
	}
	if r.CopyCommand != "" {
		return nil
	}
	return r.checkFirstFile(ctx)
}

// checkFirstFile refuses a wrong or missing field or length before anything has started.
// All else that is wrong with the file is reported when it is read.
func (r *ctfReader) checkFirstFile(ctx context.Context) error {
	queue, err := r.Open(ctfFiles)
	if err != nil {
		return err
	}
	defer queue.Close()
	input, err := queue.Next(ctx, unheard{})
	var file *ctf.File
	if err == nil {
		file, err = ctf.Open(input.Path)
	}
	if err != nil {
		return nil
	}
	defer file.Close() //nolint:errcheck // only read
	const enough = 100
	for number := range min(file.Entries(), int64(min(cmp.Or(r.MaxTimeframes, enough), enough))) {
		if entry, err := file.Entry(number); err == nil && entry.Detectors&ctf.TPC != 0 {
			if err := r.settle(entry); err != nil {
				return blameEntry(input, number, err)
			}
		}
	}
	return nil
}

// unheard is a call that reports to nobody.
type unheard struct{}

func (unheard) BadInput(error)            {}
func (unheard) Wait(string) func()        { return func() {} }
func (unheard) Stopping() <-chan struct{} { return nil }

func blameEntry(input inputs.File, number int64, err error) error {
	return input.Blame(fmt.Errorf("entry %d: %w", number+1, err))
}

// settle completes an entry's field and length from the options, which must not contradict it.
// What they do not give is left to conditions, if there are any.
func (r *ctfReader) settle(entry *ctf.Entry) error {
	const wouldBeWrong = "the clusters would be wrong, so leave the option out"
	switch recorded := entry.Bz != tpcdata.NotRecorded; {
	case recorded && r.Bz != nil && *r.Bz != entry.Bz:
		return fmt.Errorf("it was encoded with a field of %v kG, but --bz is %v; %s", entry.Bz, *r.Bz, wouldBeWrong)
	case r.Bz != nil:
		entry.Bz = *r.Bz
	case !recorded && !r.setup.HasConditions:
		return errors.New("it does not record the field; give --bz, with the value that it was encoded with, or --ccdb")
	}
	switch triggered := entry.MaxTimeBin == triggeredLength; {
	case entry.MaxTimeBin == tpcdata.NotRecorded && r.given():
		entry.MaxTimeBin = r.byOptions().maxTimeBin()
	case entry.MaxTimeBin == tpcdata.NotRecorded && !r.setup.HasConditions:
		return errors.New("it does not record the timeframe's length; give --orbits or --ccdb")
	case entry.MaxTimeBin == tpcdata.NotRecorded:
	case r.Triggered != nil && *r.Triggered != triggered:
		return fmt.Errorf("its length is recorded as %s, but the option triggered is %t; %s", lengthText(entry.MaxTimeBin), *r.Triggered, wouldBeWrong)
	case r.Orbits != nil && !triggered && int(entry.MaxTimeBin) != geometry.MaxTimeBin(*r.Orbits):
		return fmt.Errorf("it was encoded with a length of %s, but --orbits is %d; %s", lengthText(entry.MaxTimeBin), *r.Orbits, wouldBeWrong)
	}
	return nil
}

// complete settles an entry, and looks up the conditions that it then still needs. It returns its dictionary.
func (r *ctfReader) complete(ctx context.Context, tf *dpl.Timeframe, entry *ctf.Entry) (*ctf.Dictionary, error) {
	if err := r.settle(entry); err != nil {
		return nil, err
	}
	if entry.Bz == tpcdata.NotRecorded {
		object, _, err := r.GRPMagField.Get(ctx, tf)
		if err != nil {
			return nil, fmt.Errorf("it does not record the field, and --bz is not given: %w", err)
		}
		entry.Bz = object.Bz()
	}
	if entry.MaxTimeBin == tpcdata.NotRecorded {
		object, _, err := r.GRPECS.Get(ctx, tf)
		if err != nil {
			return nil, fmt.Errorf("it does not record the timeframe's length, and --orbits is not given: %w", err)
		}
		length, err := r.lengthOf(tf.Run, object)
		if err != nil {
			return nil, err
		}
		entry.MaxTimeBin = length.maxTimeBin()
	}
	if r.dictionary != nil || !entry.NeedsDictionary() {
		return r.dictionary, nil
	}
	dictionary, _, err := r.CTFDictionary.Get(ctx, tf)
	if err != nil {
		return nil, fmt.Errorf("it needs a dictionary, and the option dictionary is not given: %w", err)
	}
	return dictionary, nil
}

// lengthText gives a timeframe's length in orbits, if it is a whole number of them.
func lengthText(maxTimeBin int32) string {
	if maxTimeBin == triggeredLength {
		return "triggered"
	}
	if orbits, _ := geometry.OrbitOf(int(maxTimeBin)); orbits > 0 && geometry.MaxTimeBin(orbits) == int(maxTimeBin) {
		return english.Plural(orbits, "orbit", "")
	}
	return fmt.Sprint(maxTimeBin, " time bins")
}

func (r *ctfReader) InputFiles() ([]dpl.InputFile, error) { return r.Files(ctfFiles) }

func (r *ctfReader) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	r.memory = run.Memory
	if err := r.Close(); err != nil {
		return nil, err
	}
	queue, err := r.OpenRun(run, ctfFiles)
	if err != nil {
		return nil, err
	}
	r.reading = &ctfReading{device: r, queue: queue, isTask: run.Task != nil}
	return r.reading, nil
}

func (r *ctfReader) Close() error {
	if r.reading == nil {
		return nil
	}
	r.reading.queue.Close()
	return r.reading.closeFile()
}

// ctfReading is the reader's state in one run.
type ctfReading struct {
	device *ctfReader
	queue  *inputs.Queue
	isTask bool

	input     inputs.File
	file      *ctf.File // or nil between files
	next      int64
	delivered uint64
}

func (r *ctfReading) Finish(context.Context, *dpl.Timeframe) error { return r.device.Close() }

func (r *ctfReading) closeFile() error {
	if r.file == nil {
		return nil
	}
	file := r.file
	r.file = nil
	return file.Close()
}

// findEntry moves on to a file with an entry left, and reports the files that are not whole.
func (r *ctfReading) findEntry(ctx context.Context, tf *dpl.Timeframe) (err error) {
	for r.file == nil || r.next == r.file.Entries() {
		if err := r.closeFile(); err != nil {
			return r.input.Blame(err)
		}
		if r.input, err = r.queue.Next(ctx, tf); err != nil {
			return err
		}
		if r.file, err = ctf.Open(r.input.Path); err != nil {
			tf.BadInput(r.input.Blame(err))
			continue
		}
		r.file.MemoryLimit, r.file.Threads = r.device.memory, r.device.setup.Threads
		r.next = 0
		if damage := r.file.Damage(); damage != nil {
			tf.BadInput(r.input.Blame(fmt.Errorf("%w; %s found in it", damage, english.Plural(int(r.file.Entries()), "entry", "entries"))))
		}
	}
	return nil
}

func (r *ctfReading) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if limit := r.device.MaxTimeframes; limit > 0 && r.delivered == limit {
		return dpl.ErrEndOfStream
	}
	if err := r.findEntry(ctx, tf); err != nil {
		return err
	}
	number := r.next
	r.next++
	r.delivered++

	tf.Source = r.input.Name
	entry, err := r.file.Entry(number)
	if entry != nil {
		tf.Run, tf.Counter, tf.FirstOrbit, tf.CreatedMs = uint32(entry.Run), entry.Counter, entry.FirstOrbit, entry.CreatedMs
	}
	if err != nil {
		return r.failEntry(tf, number, err)
	}
	if others := entry.Detectors &^ ctf.TPC; others != 0 {
		tf.Note(fmt.Sprintf("The CTFs also hold data of %v, which was passed over.", others))
	}
	if entry.Detectors&ctf.TPC == 0 {
		tf.Count("timeframes_without_tpc", 1)
		return nil
	}
	if r.file.Dictionary, err = r.device.complete(ctx, tf, entry); err != nil {
		return blameEntry(r.input, number, err)
	}

	n := entry.Size
	out, err := r.device.Compressed.MakeUnzeroed(ctx, tf, n.Tracks, n.Attached, n.Residuals, n.Unattached, n.Rows, n.Triggers)
	if err != nil {
		return err
	}
	if err := r.file.Decode(entry, out); err != nil {
		return r.failEntry(tf, number, err)
	}
	for i, orbit := range out.Triggers.Orbit {
		tf.AddTriggers(dpl.Trigger{Orbit: orbit, BunchCrossing: out.Triggers.BunchCrossing[i], Type: out.Triggers.Type[i]})
	}
	return nil
}

// failEntry fails a timeframe, and says which option helps. If one does, a task ends instead,
// since its results would be committed without that timeframe.
func (r *ctfReading) failEntry(tf *dpl.Timeframe, number int64, cause error) error {
	advice := ""
	switch {
	case errors.Is(cause, ctf.ErrDictionary):
		advice = "; name it with --set ctf-reader.dictionary=FILE, or give a --ccdb that has it"
	case errors.Is(cause, ctf.ErrMemory):
		advice = "; if that many are right, raise --memory"
	}
	err := fmt.Errorf("entry %d: %w%s", number+1, cause, advice)
	if r.isTask && advice != "" {
		return dpl.Fatal(err)
	}
	tf.Fail(err)
	return nil
}
