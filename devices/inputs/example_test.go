package inputs_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/driftline-dpl/driftline/devices/inputs"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
)

var notes = inputs.Kind{Patterns: []string{"*.txt"}}

// noteReader makes a timeframe of each file.
type noteReader struct {
	Note dpl.Output[struct{ Text string }] `data:"TST/NOTE"`
	inputs.Options
	queue *inputs.Queue
}

func (r *noteReader) Declare() error { return r.Check(notes) }

func (r *noteReader) Start(_ context.Context, run *dpl.Run) (_ dpl.Processor, err error) {
	r.queue, err = r.OpenRun(run, notes)
	return r, err
}

func (r *noteReader) Process(ctx context.Context, tf *dpl.Timeframe) error {
	file, err := r.queue.Next(ctx, tf)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(file.Path)
	if err != nil {
		return file.Blame(err)
	}
	tf.Source = file.Name
	return r.Note.Put(ctx, tf, &struct{ Text string }{string(text)})
}

func (r *noteReader) Finish(context.Context, *dpl.Timeframe) error {
	r.queue.Close()
	return nil
}

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // an example's folder
	if err := os.WriteFile(filepath.Join(dir, "a.txt"), []byte("hello"), 0o666); err != nil {
		panic(err)
	}

	ctx := context.Background()
	device, err := dpltest.Start(ctx, dpl.Define[noteReader]("note-reader", ""), dpltest.Config{Options: []string{"input=" + dir}})
	if err != nil {
		panic(err)
	}
	result, err := device.Process(ctx)
	if err != nil {
		panic(err)
	}
	_, err = device.Finish(ctx)
	fmt.Println(dpltest.Out[struct{ Text string }](result, "TST/NOTE").Text, err)
	// Output: hello <nil>
}
