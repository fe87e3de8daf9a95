package inputs

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
)

// File is an input that is ready to be opened.
type File struct {
	// Name is what the user calls the file, for messages and [dpl.Identity].
	Name string
	// Path is where to open it. It is valid until the next call of [Queue.Next].
	Path string
}

// Call is the reader's current call: a *[dpl.Timeframe].
type Call interface {
	BadInput(cause error)
	Wait(reason string) (resume func())
	Stopping() <-chan struct{}
}

// Queue yields the files of one run, in the order in which they were named.
type Queue struct {
	entries   []entry
	copier    *copier
	loops     int
	readAhead int

	// ctx ends the copies, which outlive the call that starts them.
	ctx      context.Context
	cancel   context.CancelFunc
	started  int
	upcoming []*input
	current  *input

	call        Call
	takenInCall int
}

// input is an entry on its way to being read.
type input struct {
	entry
	ready chan struct{}
	copy  *os.File
}

// Open expands the inputs. It fetches nothing yet.
func (o *Options) Open(kind Kind) (*Queue, error) {
	entries, copier, err := o.plan(kind)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &Queue{entries: entries, copier: copier, loops: o.Loop, readAhead: int(o.ReadAhead), ctx: ctx, cancel: cancel}, nil
}

// Next returns the next file. A listed file that is missing, or a copy that fails, is reported to
// the call as bad input. It returns [dpl.ErrEndOfStream] after the last file, when the run is to
// stop, and when one call has gone through all the files, since more loops would yield nothing either.
func (q *Queue) Next(ctx context.Context, call Call) (File, error) {
	if call != q.call {
		q.call, q.takenInCall = call, 0
	}
	for ; q.takenInCall < len(q.entries); q.takenInCall++ {
		q.current.release()
		q.current = nil
		q.startAhead()
		if len(q.upcoming) == 0 {
			break
		}
		if err := q.upcoming[0].await(ctx, call); err != nil {
			return File{}, err
		}
		q.current, q.upcoming = q.upcoming[0], q.upcoming[1:]
		if q.current.err != nil {
			call.BadInput(q.current.err)
			continue
		}
		q.takenInCall++
		name := q.current.name
		if q.current.remote || q.current.path != "" {
			name = port.HideSecrets(name)
		}
		if q.current.copy != nil {
			return File{name, fmt.Sprintf("/proc/self/fd/%d", q.current.copy.Fd())}, nil
		}
		return File{name, cmp.Or(q.current.path, q.current.name)}, nil
	}
	return File{}, dpl.ErrEndOfStream
}

func (q *Queue) startAhead() {
	for ; len(q.upcoming) <= q.readAhead && (q.loops == Endless || q.started/len(q.entries) < q.loops); q.started++ {
		in := &input{entry: q.entries[q.started%len(q.entries)], ready: make(chan struct{})}
		q.upcoming = append(q.upcoming, in)
		if !in.remote {
			close(in.ready)
			continue
		}
		go func() {
			defer close(in.ready)
			in.copy, in.err = q.copier.fetch(q.ctx, in.name)
		}()
	}
}

func (in *input) await(ctx context.Context, call Call) error {
	if in.remote {
		defer call.Wait("fetching " + port.HideSecrets(in.name))()
	}
	select {
	case <-in.ready:
		return nil
	case <-call.Stopping():
		return dpl.ErrEndOfStream
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *input) release() {
	if in != nil && in.copy != nil {
		_ = in.copy.Close() // only read
	}
}

// Close ends the copies under way and frees the fetched files.
func (q *Queue) Close() {
	q.cancel()
	q.current.release()
	for _, in := range q.upcoming {
		<-in.ready
		in.release()
	}
	q.entries, q.upcoming, q.current = nil, nil, nil
}

// Blame returns err with the file's name in front, and without repeating its path.
func (f File) Blame(err error) error {
	if pathErr, ok := err.(*os.PathError); ok { //nolint:errorlint // a wrapped one has more to say
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", f.Name, err)
}
