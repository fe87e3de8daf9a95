package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/driftline-dpl/driftline/internal/nodes"
)

// claim is a task that a worker holds. Its input is opened and read from the start, which brings it into the page cache.
type claim struct {
	Task
	message  jetstream.Msg
	sequence uint64
	// again says that the task has been handed out before.
	again bool

	stopReading context.CancelFunc
	// file or openErr is set once opened is closed, and sum or readErr once read is.
	opened, read     chan struct{}
	file             *os.File
	before           os.FileInfo
	sum              File
	openErr, readErr error
}

// retryPause lets another worker ask for a task that this one has handed back.
const retryPause = 200 * time.Millisecond

// fetch returns a task, or nil if none comes within the time. It fails only with the context.
func (w *worker) fetch(ctx context.Context, wait time.Duration) (*claim, error) {
	var batch jetstream.MessageBatch
	var err error
	if wait == 0 {
		batch, err = w.consumer.FetchNoWait(1)
	} else {
		batch, err = w.consumer.Fetch(1, jetstream.FetchMaxWait(wait))
	}
	if err != nil {
		return nil, pause(ctx, wait)
	}
	var message jetstream.Msg
	select {
	case message = <-batch.Messages():
	case <-ctx.Done():
		w.late = batch
		return nil, context.Cause(ctx)
	}
	if message == nil {
		if batch.Error() != nil { // the server is away
			return nil, pause(ctx, wait)
		}
		return nil, nil
	}
	var task Task
	meta, err := message.Metadata()
	if err == nil {
		err = json.Unmarshal(message.Data(), &task)
	}
	if err != nil {
		return nil, fmt.Errorf("the message %s is no task: %w", message.Subject(), err)
	}
	c := newClaim(task)
	c.message, c.sequence, c.again = message, meta.Sequence.Stream, meta.NumDelivered > 1
	if _, twice := w.held.LoadOrStore(c.sequence, c); twice { // after the server was away for longer than the lease
		return nil, nil
	}
	c.startReading(ctx, w.fetchRemote)
	return c, nil
}

func newClaim(task Task) *claim {
	return &claim{Task: task, opened: make(chan struct{}), read: make(chan struct{})}
}

func (c *claim) startReading(ctx context.Context, fetchRemote Fetcher) {
	ctx, c.stopReading = context.WithCancel(ctx)
	go c.load(ctx, fetchRemote)
}

func (c *claim) load(ctx context.Context, fetchRemote Fetcher) {
	defer close(c.read)
	if c.Address != "" {
		c.file, c.openErr = fetchRemote(ctx, c.Address)
	} else {
		c.file, c.openErr = os.Open(c.Input)
	}
	if c.openErr == nil {
		c.before, c.openErr = c.file.Stat()
	}
	if close(c.opened); c.openErr == nil {
		c.sum, c.readErr = checksum(ctx, c.file)
		c.sum.Name = c.Input
	}
}

// checked returns the input's checksum, if that is of what the workflow has read.
func (c *claim) checked() (File, error) {
	if <-c.read; c.readErr != nil {
		return File{}, c.readErr
	}
	after, err := c.file.Stat()
	if c.Address == "" {
		if named, err := os.Stat(c.Input); err == nil { // another file may have taken its name; one that was only moved is still good
			after = named
		}
	}
	if err == nil && (after.Size() != c.before.Size() || !after.ModTime().Equal(c.before.ModTime())) {
		err = errors.New("the input changed while it was being read")
	}
	return c.sum, err
}

// drop lets go of a task without a word to the queue.
func (w *worker) drop(c *claim) {
	w.held.Delete(c.sequence)
	c.stopReading()
	if <-c.read; c.file != nil {
		_ = c.file.Close() // only read
	}
}

// handBack returns a task to the queue. If that word is lost, the lease runs out.
func (w *worker) handBack(c *claim, delay time.Duration) {
	w.drop(c)
	_ = c.message.NakWithDelay(delay)
}

// conclude takes a task out of the queue. If that word is lost, the next worker finds that it is done.
func (w *worker) conclude(ctx context.Context, c *claim) {
	w.drop(c)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	_ = c.message.DoubleAck(ctx)
}

func (w *worker) record(ctx context.Context, c *claim, change func(*Trouble)) (trouble Trouble, err error) {
	err = Persist(ctx, func() error {
		trouble, err = w.queue.updateTrouble(ctx, w.job, c.Task, c.sequence, change)
		return err
	})
	return trouble, err
}

// recordFailure enters a failure once, even if the request has to be repeated.
func (w *worker) recordFailure(ctx context.Context, c *claim, failure Failure) (Trouble, error) {
	failure.Cause, failure.At = fmt.Sprintf("%.*s", longestCause, failure.Cause), time.Now().UnixMicro()
	return w.record(ctx, c, func(trouble *Trouble) {
		if n := len(trouble.Failures); n == 0 || trouble.Failures[n-1].At != failure.At {
			trouble.Failures = append(trouble.Failures, failure)
		}
	})
}

// history returns what went wrong with the task before.
func (w *worker) history(ctx context.Context, c *claim) (trouble Trouble, err error) {
	err = Persist(ctx, func() error {
		trouble, _, err = nodes.Get[Trouble](ctx, w.queue.register, w.job.troubleKey(c.Number))
		return err
	})
	if trouble.Sequence != c.sequence {
		trouble = Trouble{}
	}
	return trouble, err
}
