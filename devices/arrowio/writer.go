package arrowio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/outfile"
)

type writer struct {
	Data     dpl.AnyInput  `data:",summary"`
	Name     string        `option:"name" help:"Start of the file names. By default the description in lower case."`
	FileSize bytesize.Size `option:"file-size" default:"2GiB" help:"A file is closed after the timeframe that takes it to this size."`
	Direct   bool          `option:"direct" effect:"none" default:"true" help:"Bypass the page cache where the file system allows it, which saves CPU time."`

	wired []port.Output
	// latest is kept to remove the unfinished files of a run that was abandoned.
	latest *writing
}

var plainLetters = regexp.MustCompile(`^\w[\w-]*$`)

func isPlainName(name string) bool { return len(name) <= 100 && plainLetters.MatchString(name) }

func checkStem(stem string) error {
	if !isPlainName(stem) {
		return fmt.Errorf("%.120q is no name for files: use up to 100 letters, digits, _ and -; the folder is given by --output", stem)
	}
	if strings.HasPrefix(stem, timeframesStem) {
		return fmt.Errorf("%s*%s is the folder's table of timeframes; give the option name another value", timeframesStem, extension)
	}
	return nil
}

func (w *writer) Declare() error {
	if err := checkStem(w.Name); err != nil && w.Name != "" {
		return &port.OptionError{Option: "name", Reason: err.Error()}
	}
	return nil
}

func (w *writer) stem(descriptor dpl.Descriptor) string {
	_, description, _ := descriptor.Fields()
	return cmp.Or(w.Name, strings.ToLower(description))
}

func (w *writer) Configure(_ context.Context, setup *dpl.Setup) error {
	if setup.Replicas > 1 {
		return errors.New("a writer cannot be replicated, because its files hold timeframes in order")
	}
	w.wired = setup.Inputs[0]
	stems := map[string]dpl.Descriptor{}
	for _, output := range w.wired {
		stem := w.stem(output.Descriptor)
		if other, taken := stems[stem]; taken {
			return fmt.Errorf("%s and %s would both go to %s*%s; give each a writer with a name of its own", other, output.Descriptor, stem, extension)
		}
		stems[stem] = output.Descriptor
		if err := cmp.Or(checkStem(stem), checkSavable(output)); err != nil {
			return fmt.Errorf("%s: %w", output.Descriptor, err)
		}
	}
	return nil
}

func (w *writer) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	if err := w.Close(); err != nil {
		return nil, err
	}
	w.latest = &writing{writer: w, sinks: map[dpl.Descriptor]*sink{}}
	for _, output := range w.wired {
		s := newSink(output, w.stem(output.Descriptor), run, w.Direct)
		w.latest.sinks[output.Descriptor] = s
		if err := s.start(); err != nil {
			return nil, errors.Join(err, w.Close())
		}
	}
	return w.latest, nil
}

// Close removes unfinished files.
func (w *writer) Close() error {
	if w.latest == nil {
		return nil
	}
	var err error
	for _, s := range w.latest.sinks {
		err = errors.Join(err, s.discard())
	}
	return err
}

// Recover removes unfinished files, in which no completed timeframe can be. Without the option name
// it does not know its stem, and so it removes those of every dead writer on this node.
func (w *writer) Recover(run *dpl.Run) error {
	stem := cmp.Or(w.Name, "*")
	return errors.Join(
		run.Output.Salvage(filePattern(stem, run.Output.Node), func(file *outfile.File) error {
			if strings.HasPrefix(filepath.Base(file.Path), timeframesStem) {
				return file.Close()
			}
			return file.Discard()
		}),
		run.Output.Salvage(stem+tablesSuffix+"/"+filePattern("*", run.Output.Node), (*outfile.File).Discard),
	)
}

// writing is one run of a writer.
type writing struct {
	writer *writer
	sinks  map[dpl.Descriptor]*sink
	// broken is the first error. It may have left half a batch in a file, which must never be committed.
	broken error
}

func (w *writing) Process(_ context.Context, tf *dpl.Timeframe) error {
	full := false
	for _, data := range w.writer.Data.All(tf) {
		if s := w.sinks[data.Descriptor]; w.broken == nil {
			w.broken = s.write(tf.Number, &data)
			full = full || s.largestFile() >= int64(w.writer.FileSize)
		}
	}
	if full && w.commit(false) == nil {
		tf.Synced()
	}
	return w.broken
}

func (w *writing) Sync(context.Context) error { return w.commit(false) }

func (w *writing) Finish(context.Context, *dpl.Timeframe) error { return w.commit(true) }

// commit gives the open files their final names. Only the first files of a run can be open
// without a value in them, and they stay open until the end.
func (w *writing) commit(atEnd bool) error {
	for _, s := range w.sinks {
		if w.broken == nil && (atEnd || s.values > 0) {
			w.broken = s.commit()
		}
	}
	return w.broken
}
