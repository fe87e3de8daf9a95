package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/devices/inputs"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
)

var testModule = app.Module{
	Devices: []dpl.Definition{
		dpl.Define[wordReader]("word-reader", "Makes a timeframe of each word of a file."),
		dpl.Define[obeyer]("obeyer", "Does what each word says, and passes it on."),
	},
	Workflows: map[string]string{"words": wordsWorkflow},
}

const wordsWorkflow = `name: words
devices:
  - name: word-reader
  - name: obeyer
  - name: arrow-writer
    inputs: {data: TST/ECHO}
`

type word struct{ Text []uint8 }

func send(ctx context.Context, tf *dpl.Timeframe, out *dpl.Output[word], text string) error {
	made, err := out.Make(ctx, tf, len(text))
	if err == nil {
		copy(made.Text, text)
	}
	return err
}

var wordFiles = inputs.Kind{Patterns: []string{"*.words"}}

type wordReader struct {
	Out dpl.Output[word] `data:"TST/WORD"`
	inputs.Options

	queue *inputs.Queue
	file  inputs.File
	left  []string
}

func (r *wordReader) InputFiles() ([]dpl.InputFile, error) { return r.Files(wordFiles) }

func (r *wordReader) Start(_ context.Context, run *dpl.Run) (_ dpl.Processor, err error) {
	reading := *r
	reading.queue, err = r.OpenRun(run, wordFiles)
	return &reading, err
}

func (r *wordReader) Process(ctx context.Context, tf *dpl.Timeframe) (err error) {
	for len(r.left) == 0 {
		if r.file, err = r.queue.Next(ctx, tf); err != nil {
			return err
		}
		text, err := os.ReadFile(r.file.Path)
		if err != nil {
			return err
		}
		r.left = strings.Fields(string(text))
	}
	next := r.left[0]
	r.left, tf.Source = r.left[1:], r.file.Name
	return send(ctx, tf, &r.Out, next)
}

// obeyer works with files in the working folder. It lists in "journal" each file that it begins, with its ROLE from the environment.
type obeyer struct {
	In     dpl.Input[word]  `data:"TST/WORD"`
	Out    dpl.Output[word] `data:"TST/ECHO"`
	Suffix string           `option:"suffix"`
	Table  string           `option:"table" effect:"content"`
	Refuse bool             `option:"refuse"`
	Login  string           `option:"login" secret:"true"`
	Server string           `option:"server"`

	memory int64
}

func (o *obeyer) Configure(context.Context, *dpl.Setup) error {
	if o.Refuse {
		return errors.New("told to refuse")
	}
	return nil
}

func (o *obeyer) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	o.memory = run.Memory
	return o, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (o *obeyer) Process(ctx context.Context, tf *dpl.Timeframe) error {
	text, role := string(o.In.Get(tf).Text), os.Getenv("ROLE")
	if tf.Number == 1 {
		journal, err := os.OpenFile("journal", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return err
		}
		fmt.Fprintf(journal, "%q %q %d %d\n", filepath.Base(tf.Source), role, os.Getpid(), o.memory)
		if err := journal.Close(); err != nil {
			return err
		}
	}
	switch {
	case role == "broken":
		return errors.New("this machine is broken")
	case text == "crash" && !exists("mended"):
		os.Exit(7)
	case text == "damage":
		tf.Damage(errors.New("a damaged word"))
	case text == "slow":
		time.Sleep(300 * time.Millisecond)
	}
	for text == "wait" && role != "hasty" && !exists("open") {
		time.Sleep(5 * time.Millisecond)
	}
	tf.Count("letters", int64(len(text)))
	return send(ctx, tf, &o.Out, text+o.Suffix)
}
