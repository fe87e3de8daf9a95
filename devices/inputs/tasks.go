package inputs

import (
	"context"
	"errors"
	"os"

	"github.com/driftline-dpl/driftline/dpl"
)

// Files returns the files that the options name, for a reader's method InputFiles.
func (o *Options) Files(kind Kind) ([]dpl.InputFile, error) {
	if o.Loop == Endless {
		return nil, errors.New("with --loop=-1 no task would end")
	}
	entries, _, err := o.plan(kind)
	files := make([]dpl.InputFile, len(entries))
	for i, entry := range entries {
		files[i] = dpl.InputFile{Name: entry.name, Remote: entry.remote, Problem: entry.err}
	}
	return files, err
}

// Fetch returns a copy of a remote file, which vanishes when it is closed.
func (o *Options) Fetch(ctx context.Context, name string) (*os.File, error) {
	copier, err := newCopier(o)
	if err != nil {
		return nil, err
	}
	return copier.fetch(ctx, name)
}

// OpenRun is [Options.Open], unless the run is a task, which has one file of its own.
func (o *Options) OpenRun(run *dpl.Run, kind Kind) (*Queue, error) {
	if run.Task == nil {
		return o.Open(kind)
	}
	return &Queue{entries: []entry{{name: run.Task.Name, path: run.Task.Path}}, loops: o.Loop, cancel: func() {}}, nil
}
