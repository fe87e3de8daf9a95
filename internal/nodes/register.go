package nodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Register is the bucket. Farms keep their state in it too, as JSON under keys of their own.
type Register struct {
	Bucket jetstream.KeyValue
}

const (
	bucketName = "driftline-nodes"
	// tryTimeout bounds one request. One that was sent to a server that has died gets no answer.
	tryTimeout = 3 * time.Second
)

// Open opens the register, and creates it at first use: on a cluster, with three copies.
func Open(ctx context.Context, conn *nats.Conn) (*Register, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	bucket, err := patiently(ctx, func(ctx context.Context) (jetstream.KeyValue, error) {
		ctx, cancel := context.WithTimeout(ctx, tryTimeout)
		defer cancel()
		bucket, err := js.KeyValue(ctx, bucketName)
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			// With some history, a listing does not miss a key that is written meanwhile.
			config := jetstream.KeyValueConfig{Bucket: bucketName, Description: "Driftline's nodes and farms", History: 4, Replicas: 1}
			if conn.ConnectedClusterName() != "" {
				config.Replicas = 3
			}
			bucket, err = js.CreateKeyValue(ctx, config)
		}
		switch {
		case errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
			return nil, errors.New("the NATS server offers no JetStream: start it with --jetstream")
		case err != nil:
			return nil, Unreachable{err}
		}
		return bucket, nil
	})
	if err != nil {
		return nil, fmt.Errorf("opening the bucket %s: %w", bucketName, err)
	}
	return &Register{bucket}, nil
}

// patiently repeats a request that JetStream does not answer, for as long as a cluster may need to elect a leader.
func patiently[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	return Retry(ctx, 2*Silence, request)
}

// Retry repeats a request for up to that long, while its error is an [Unreachable].
func Retry[T any](ctx context.Context, patience time.Duration, request func(context.Context) (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		value, err := request(ctx)
		if err != nil && (!errors.As(err, new(Unreachable)) || errors.Is(err, nats.ErrConnectionClosed)) {
			err = backoff.Permanent(err)
		}
		return value, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(Heartbeat/4)), backoff.WithMaxElapsedTime(patience))
}

// Decode reads an entry's value.
func Decode(entry jetstream.KeyValueEntry, into any) error {
	if err := json.Unmarshal(entry.Value(), into); err != nil {
		return fmt.Errorf("the key %s of the JetStream bucket %s: %w", entry.Key(), bucketName, err)
	}
	return nil
}

// Get returns a key's value. Without the key, the value is empty and the entry nil. On a cluster it may be a little old.
func Get[T any](ctx context.Context, r *Register, key string) (value T, entry jetstream.KeyValueEntry, err error) {
	entry, err = patiently(ctx, func(ctx context.Context) (jetstream.KeyValueEntry, error) {
		ctx, cancel := context.WithTimeout(ctx, tryTimeout)
		defer cancel()
		entry, err := r.Bucket.Get(ctx, key)
		if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
			return nil, Unreachable{err}
		}
		return entry, nil
	})
	if entry == nil {
		return value, nil, err
	}
	return value, entry, Decode(entry, &value)
}

// Unreachable is the error of a request that JetStream did not answer. It may be worth repeating.
type Unreachable struct{ Cause error }

func (u Unreachable) Error() string { return "JetStream does not answer: " + u.Cause.Error() }
func (u Unreachable) Unwrap() error { return u.Cause }

// Put stores a value that has only one writer.
func (r *Register) Put(ctx context.Context, key string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	if _, err := r.Bucket.Put(ctx, key, encoded); err != nil {
		return Unreachable{err}
	}
	return nil
}

// Update changes a value that has several writers, and calls change again if another came first.
func Update[T any](ctx context.Context, r *Register, key string, change func(*T) error) (T, error) {
	for {
		value, entry, err := Get[T](ctx, r, key)
		if err == nil {
			err = change(&value)
		}
		if err != nil {
			return value, err
		}
		var revision uint64
		if entry != nil {
			revision = entry.Revision()
		}
		if _, err := r.Swap(ctx, key, value, revision); !errors.Is(err, ErrOvertaken) {
			return value, err
		}
	}
}

// ErrOvertaken says that a value is no longer the one that was read.
var ErrOvertaken = errors.New("another writer came first")

// Swap replaces the value of that revision, which is 0 for none, and returns the new revision.
func (r *Register) Swap(ctx context.Context, key string, value any, revision uint64) (uint64, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	revision, err = r.Bucket.Update(ctx, key, encoded, revision)
	switch {
	case err == nil:
		return revision, nil
	case errors.Is(err, nats.ErrMaxPayload):
		return 0, fmt.Errorf("the value of %s has %d bytes: %w", key, len(encoded), err)
	case errors.Is(err, jetstream.ErrKeyRevisionMismatch):
		return 0, ErrOvertaken
	}
	return 0, Unreachable{err}
}

// Entries returns the present entries whose keys match any of the patterns.
func (r *Register) Entries(ctx context.Context, patterns ...string) ([]jetstream.KeyValueEntry, error) {
	return patiently(ctx, func(ctx context.Context) (entries []jetstream.KeyValueEntry, err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		updates, err := r.Watch(ctx, patterns...)
		if err != nil {
			return nil, err
		}
		for entry := range updates {
			if entry == nil {
				return entries, nil
			}
			entries = append(entries, entry)
		}
		return nil, Unreachable{errors.New("the listing broke off")}
	})
}

// Watch delivers the present entries whose keys match any of the patterns, then nil, then each change.
// It ends with the context, or when nothing has come for a few seconds, as after the death of a server.
func (r *Register) Watch(ctx context.Context, patterns ...string) (<-chan jetstream.KeyValueEntry, error) {
	ctx, cancel := context.WithCancel(ctx)
	deaf := time.AfterFunc(tryTimeout, cancel)
	watcher, err := r.Bucket.WatchFiltered(ctx, slices.Clone(patterns), jetstream.IgnoreDeletes())
	if err != nil {
		cancel()
		return nil, Unreachable{err}
	}
	updates := make(chan jetstream.KeyValueEntry)
	go func() {
		defer close(updates)
		for entry := range watcher.Updates() { // to its end, for which it waits
			if deaf.Stop(); ctx.Err() != nil {
				continue
			}
			select {
			case updates <- entry:
				deaf.Reset(tryTimeout)
			case <-ctx.Done():
			}
		}
	}()
	return updates, nil
}
