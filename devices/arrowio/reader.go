package arrowio

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

type reader struct {
	Input []string `option:"input" flag:"input" required:"true" help:"Output folder of an earlier run, or files in one."`
	Data  []string `option:"data" help:"Descriptor of an output to replay. By default all but summaries."`
	Loop  int32    `option:"loop" flag:"loop" default:"1" help:"Read the input this many times in all; -1 reads it until the run is stopped."`
	Out   []dpl.AnyOutput

	survey *survey
	// outputs describes each of Out.
	outputs []port.Output
	latest  *replay
}

const forever = -1

func (r *reader) Declare() (err error) {
	if r.Loop < 1 && r.Loop != forever {
		return &port.OptionError{Option: "loop", Reason: "it must be at least 1, or -1 for no end"}
	}
	if r.survey, err = surveyInputs(r.Input); err != nil {
		return &port.OptionError{Option: "input", Reason: err.Error()}
	}
	descriptors, wrong := r.choose()
	if wrong != nil {
		for _, problem := range r.survey.problems { // within the reason, which is all that the user is shown
			wrong.Reason += "; " + problem.Error()
		}
		return wrong
	}
	for _, descriptor := range descriptors {
		output, err := r.survey.describe(descriptor)
		if err != nil {
			return errors.Join(append([]error{err}, r.survey.problems...)...)
		}
		r.outputs = append(r.outputs, output)
		r.Out = append(r.Out, dpl.NewAnyOutput(string(descriptor)+","+string(output.Cadence), output.Schema))
	}
	return nil
}

// choose returns the descriptors to replay, in order.
func (r *reader) choose() ([]dpl.Descriptor, *port.OptionError) {
	available := map[dpl.Descriptor]bool{}
	var names []string
	for _, recording := range r.survey.recordings {
		for descriptor, files := range recording.outputs {
			if files[0].cadence != port.Summary {
				available[descriptor], names = len(r.Data) == 0, append(names, string(descriptor))
			}
		}
	}
	if len(available) == 0 {
		reason := strings.Join(append([]string{strings.Join(r.Input, ", ") + " has no saved output to replay"}, r.survey.notes...), "; ")
		return nil, &port.OptionError{Option: "input", Reason: reason}
	}
	for _, text := range r.Data {
		pattern, err := port.ParseDescriptor(text)
		if err != nil {
			return nil, &port.OptionError{Option: "data", Reason: err.Error()}
		}
		found := false
		for descriptor := range available {
			if pattern.Matches(descriptor) {
				available[descriptor], found = true, true
			}
		}
		if !found {
			return nil, &port.OptionError{Option: "data", Reason: fmt.Sprintf("the input has no timeframes of %s%s", pattern, suggest.Hint(text, names))}
		}
	}
	maps.DeleteFunc(available, func(_ dpl.Descriptor, chosen bool) bool { return !chosen })
	return slices.Sorted(maps.Keys(available)), nil
}

// describe returns the type on which all recordings of an output agree.
func (s *survey) describe(descriptor dpl.Descriptor) (port.Output, error) {
	output, firstPath := port.Output{Descriptor: descriptor}, ""
	for _, recording := range s.recordings {
		files := recording.outputs[descriptor]
		if len(files) == 0 {
			continue
		}
		schema, err := schemaOf(files)
		if err != nil {
			return output, err
		}
		if output.Schema == nil {
			output.Schema, output.Cadence, firstPath = schema, files[0].cadence, files[0].path
		} else if output.Schema.String() != schema.String() {
			return output, fmt.Errorf("%s has %s as %s, and %s has it as %s", firstPath, descriptor, output.Schema, files[0].path, schema)
		}
	}
	return output, nil
}

func (r *reader) Start(context.Context, *dpl.Run) (dpl.Processor, error) {
	err := r.Close()
	r.latest = &replay{reader: r}
	return r.latest, err
}

// Close unmaps the files of the latest run.
func (r *reader) Close() error {
	if r.latest != nil {
		r.latest.closeTapes()
	}
	return nil
}

// replay is one run of a reader.
type replay struct {
	*reader
	// begun counts the recordings that were begun, over all loops.
	begun   int
	sentAny bool
	current *recording
	// timeframeFiles and timeframes are what is left of the current recording and of its current file.
	timeframeFiles []string
	timeframes     []timeframe
	// tapes has one for each output, or nil if it is not wanted.
	tapes []*tape
}

func (r *replay) closeTapes() {
	for _, t := range r.tapes {
		if t != nil {
			t.close()
		}
	}
	r.tapes = nil
}

func (r *replay) Process(ctx context.Context, tf *dpl.Timeframe) error {
	for {
		saved, ok := r.next(tf)
		switch {
		case !ok:
			r.closeTapes()
			return dpl.ErrEndOfStream
		case saved.status == "failed":
			tf.Note("timeframes that had failed when the input was saved are passed over")
		case !r.current.partial || slices.ContainsFunc(r.tapes, func(t *tape) bool { return t != nil && t.has(saved.number) }):
			return r.send(ctx, tf, saved)
		}
	}
}

// next returns the next row of the tables of timeframes.
func (r *replay) next(tf *dpl.Timeframe) (saved timeframe, ok bool) {
	for len(r.timeframes) == 0 {
		tf.Progress()
		switch {
		case len(r.timeframeFiles) > 0:
			file, err := openFile(r.timeframeFiles[0])
			if err == nil {
				r.timeframes, err = readTimeframes(file)
				file.close()
			}
			if r.timeframeFiles = r.timeframeFiles[1:]; err != nil {
				r.badInput(tf, err)
			}
		case r.begun < len(r.survey.recordings) || r.sentAny && (r.Loop == forever || r.begun < int(r.Loop)*len(r.survey.recordings)):
			r.begin(tf)
		default:
			return saved, false
		}
	}
	saved, r.timeframes = r.timeframes[0], r.timeframes[1:]
	return saved, true
}

// badInput reports a problem in the first loop only.
func (r *replay) badInput(tf *dpl.Timeframe, problems ...error) {
	for _, problem := range problems {
		if r.begun <= len(r.survey.recordings) {
			tf.BadInput(problem)
		}
	}
}

// begin moves on to the next recording.
func (r *replay) begin(tf *dpl.Timeframe) {
	if r.begun == 0 {
		r.badInput(tf, r.survey.problems...)
		for _, note := range r.survey.notes {
			tf.Note(note)
		}
	}
	r.closeTapes()
	r.current = r.survey.recordings[r.begun%len(r.survey.recordings)]
	r.begun++
	r.timeframeFiles, r.tapes = r.current.timeframeFiles, make([]*tape, len(r.outputs))
	for i, output := range r.outputs {
		if files := r.current.outputs[output.Descriptor]; len(files) > 0 && (r.Out[i].Wanted() || r.current.partial) {
			var problems []error
			r.tapes[i], problems = indexTape(output, files, tf.Progress)
			r.badInput(tf, problems...)
			if !r.current.partial && len(r.survey.problems) == 0 {
				r.badInput(tf, missingFiles(files)...)
			}
		}
	}
}

func (r *replay) send(ctx context.Context, tf *dpl.Timeframe, saved timeframe) error {
	tf.Identity, r.sentAny = saved.identity, true
	tf.AddTriggers(saved.triggers...)
	if saved.status == "damaged" {
		tf.Damage(errors.New("it was damaged when it was saved: " + saved.cause))
	}
	for i, t := range r.tapes {
		if t == nil || !t.has(saved.number) || !r.Out[i].Wanted() {
			continue
		}
		pieces, lengths, err := t.find(saved.number)
		if err == nil {
			var data *dpl.Data
			if data, err = r.Out[i].MakeUnzeroed(ctx, tf, lengths...); err != nil {
				return err
			}
			err = guard(t.paths(saved.number), func() error { return data.Fill(pieces) })
		}
		if err != nil {
			tf.Fail(fmt.Errorf("saved timeframe %d: %w", saved.number, err))
			return nil
		}
	}
	return nil
}
