package nodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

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
	bucket, err := js.KeyValue(ctx, bucketName)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		// With some history, a listing does not miss a key that is written meanwhile.
		config := jetstream.KeyValueConfig{Bucket: bucketName, Description: "Driftline's nodes and farms", History: 4, Replicas: 1}
		if conn.ConnectedClusterName() != "" {
			config.Replicas = 3
		}
		bucket, err = js.CreateKeyValue(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the JetStream bucket %s: %w", bucketName, err)
	}
	return &Register{bucket}, nil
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
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	if entry, err = r.Bucket.Get(ctx, key); errors.Is(err, jetstream.ErrKeyNotFound) {
		return value, nil, nil
	} else if err != nil {
		return value, nil, Unreachable{err}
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
func (r *Register) Entries(ctx context.Context, patterns ...string) (entries []jetstream.KeyValueEntry, err error) {
	ctx, cancel := context.WithTimeout(ctx, Silence)
	defer cancel()
	watcher, err := r.Bucket.WatchFiltered(ctx, patterns, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, Unreachable{err}
	}
	defer watcher.Stop() //nolint:errcheck // the server drops an idle consumer
	for entry := range watcher.Updates() {
		if entry == nil {
			return entries, nil
		}
		entries = append(entries, entry)
	}
	return nil, Unreachable{errors.Join(errors.New("the listing broke off"), ctx.Err())}
}
