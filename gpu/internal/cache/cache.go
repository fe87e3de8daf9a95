// Package cache keeps compiled code, passed self-tests and tuning results in a folder that many
// processes share. An entry is named by the hash of all that it depends on, and begins with the hash of
// its content: a damaged entry counts as missing, and is replaced.
package cache

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// ErrUnusable wraps every failure of the folder itself.
var ErrUnusable = errors.New("the GPU cache cannot be written; choose another folder with --gpu-cache")

// Entry is a place in the cache.
type Entry struct {
	path string
	err  error
}

// At returns the entry of that kind for the key. The folder is by default driftline/gpu in the user's cache.
func At(folder, kind string, key ...string) Entry {
	var err error
	if folder == "" {
		folder, err = os.UserCacheDir()
		folder = filepath.Join(folder, "driftline", "gpu")
	}
	hash := sha256.New()
	for _, part := range key {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	path, absErr := filepath.Abs(filepath.Join(folder, fmt.Sprintf("%s-%.16x", kind, hash.Sum(nil))))
	return Entry{path, errors.Join(err, absErr)}
}

// Read returns the entry's content, if it is whole.
func (e Entry) Read() (content []byte, found bool) {
	data, err := os.ReadFile(e.path)
	if e.err != nil || err != nil || len(data) < sha256.Size {
		return nil, false
	}
	sum := sha256.Sum256(data[sha256.Size:])
	return data[sha256.Size:], bytes.Equal(sum[:], data[:sha256.Size])
}

// Write replaces the entry.
func (e Entry) Write(ctx context.Context, content []byte) error {
	return e.locked(ctx, func(scratch string) error { return e.store(scratch, content) })
}

// Get returns the entry's content. If it is missing, one of all the processes that ask makes it, and the
// others wait. The maker gets an empty folder, which is removed afterwards.
func (e Entry) Get(ctx context.Context, maker func(scratch string) ([]byte, error)) (content []byte, err error) {
	content, found := e.Read()
	if found {
		return content, nil
	}
	err = e.locked(ctx, func(scratch string) (err error) {
		if content, found = e.Read(); found {
			return nil
		}
		if content, err = maker(scratch); err != nil {
			return err
		}
		return e.store(scratch, content)
	})
	return content, err
}

func (e Entry) store(scratch string, content []byte) error {
	sum := sha256.Sum256(content)
	return unusable(renameio.WriteFile(e.path, append(sum[:], content...), 0o644, renameio.WithTempDir(scratch)))
}

// locked holds a lock that dies with its process. What a killed holder left in the scratch folder is
// removed by the next one.
func (e Entry) locked(ctx context.Context, work func(scratch string) error) error {
	if e.err != nil {
		return unusable(e.err)
	}
	if err := os.MkdirAll(filepath.Dir(e.path), 0o700); err != nil {
		return unusable(err)
	}
	lock := flock.New(e.path+".lock", flock.SetPermissions(0o666), flock.SetFlag(os.O_CREATE|os.O_RDWR)) // NFS needs write access
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); ctx.Err() != nil {
		return errors.Join(ctx.Err(), lock.Close())
	} else if err != nil {
		return unusable(err)
	}
	defer func() { _ = lock.Close() }()
	scratch := e.path + ".tmp"
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return unusable(err)
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	return work(scratch)
}

func unusable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnusable, err)
}

// Path returns the entry's file.
func (e Entry) Path() string { return e.path }

// Remove deletes the entry, if it can.
func (e Entry) Remove() {
	if e.err == nil {
		_ = os.Remove(e.path)
	}
}
