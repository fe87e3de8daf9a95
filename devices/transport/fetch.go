package transport

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// A node has at most windowChunks on their way to it, far below what a NATS server buffers for a client.
const (
	chunkBytes   = 1<<20 - 4<<10
	windowChunks = 8
	// The client allocates each chunk, and would collect its small heap after every few.
	chunksGCPercent = 800
	// directPieces is how many pieces it takes at once over direct connections.
	directPieces = 8
)

// fetcher brings pieces from their senders into their places.
type fetcher struct {
	*session
	window *semaphore.Weighted
	// dialer is nil unless direct connections are allowed.
	dialer *dialer
}

func newFetcher(s *session, bulk bulk) *fetcher {
	f := &fetcher{session: s, window: semaphore.NewWeighted(windowChunks)}
	if bulk.direct() {
		f.dialer = newDialer(s.Timeout)
	} else {
		debug.SetGCPercent(chunksGCPercent)
	}
	return f
}

// fetchAll sets the error of each piece that it cannot get.
func (f *fetcher) fetchAll(ctx context.Context, arrivals []*arrival) {
	var group errgroup.Group
	for _, a := range arrivals {
		group.Go(func() error {
			switch {
			case a.body.size() == 0:
			case f.dialer != nil && a.Access.Address != "":
				a.err = f.retry(ctx, func() error { return f.dialer.fetch(ctx, a) })
			case f.owns(a.Access.Subject):
				a.err = f.fetchChunks(ctx, a)
			default:
				a.err = errors.New("it is offered on a subject outside the channel")
			}
			if a.err == nil {
				a.err = a.joinLists()
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in the arrivals
}

var errWithdrawn = errors.New("its sender no longer has it")

// retry outlasts a sender's change to another NATS server.
func (f *fetcher) retry(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		if err = try(); errors.Is(err, errWithdrawn) {
			err = backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithMaxElapsedTime(f.Timeout), backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 2, MaxInterval: f.beat()}))
	return err
}

func (f *fetcher) fetchChunks(ctx context.Context, a *arrival) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(windowChunks)
	size, step := a.body.size(), min(chunkBytes, f.conn.MaxPayload())
	for offset := int64(0); offset < size && ctx.Err() == nil; offset += step {
		group.Go(func() error {
			r := request{uint64(a.Key), uint64(offset), uint64(min(step, size-offset))}
			return f.retry(ctx, func() error { return f.fetchChunk(ctx, a, r) })
		})
	}
	cut := ctx.Err()
	if err := group.Wait(); err != nil {
		return err
	}
	return cut
}

func (f *fetcher) fetchChunk(ctx context.Context, a *arrival, r request) error {
	if err := f.window.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.window.Release(1)
	limited, cancel := context.WithTimeout(ctx, f.Timeout/3)
	defer cancel()
	answer, err := f.conn.RequestWithContext(limited, a.Access.Subject, r.encode())
	switch {
	case err != nil:
		return fmt.Errorf("its sender does not answer: %w", err)
	case uint64(len(answer.Data)) != r.Size:
		return errWithdrawn
	}
	data := answer.Data
	for _, buffer := range a.body.cut(int64(r.Offset), int64(r.Size)) {
		data = data[copy(buffer, data):]
	}
	return nil
}
