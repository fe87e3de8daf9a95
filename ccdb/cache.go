package ccdb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// cache is a folder of bodies, each named by its object's id and checksum, that processes share.
//
// A body gets its name only when it is whole and synced, so readers need no lock. The lock only
// saves downloads: the kernel frees it when its holder dies, and a holder that makes no progress
// is passed by.
type cache struct {
	dir      string
	maxBytes int64
	// checked maps a path to its fs.FileInfo when this process last verified it.
	checked sync.Map
}

const (
	bodySuffix = ".body"
	partSuffix = ".part"
)

func (k *cache) open(ctx context.Context, c *Client, answer *Answer) (*os.File, error) {
	name := answer.ID + "-" + answer.MD5 + bodySuffix
	path := filepath.Join(k.dir, name)
	if file := k.hit(path, answer.MD5); file != nil {
		return file, nil
	}
	failed := func(err error) error { return answer.failed(fmt.Errorf("the cache: %w", err)) }
	if err := os.MkdirAll(filepath.Join(k.dir, "locks"), 0o777); err != nil {
		return nil, failed(err)
	}
	// Objects share 256 locks, so that none has to be removed.
	lock := flock.New(filepath.Join(k.dir, "locks", answer.ID[6:8]), flock.SetPermissions(0o666))
	defer func() { _ = lock.Close() }()
	if err := k.acquire(ctx, c, lock, answer, path); err != nil {
		return nil, failed(err)
	}
	if file := k.hit(path, answer.MD5); file != nil {
		return file, nil
	}
	if lock.Locked() {
		for _, abandoned := range k.files(name, partSuffix) {
			_ = os.Remove(filepath.Join(k.dir, abandoned.Name()))
		}
	}
	file, err := os.OpenFile(path+"."+protocol.NewID()+partSuffix, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, failed(err)
	}
	if err = c.download(ctx, answer, rewinder(file)); err == nil {
		err = file.Sync()
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return nil, errors.Join(err, file.Close())
	}
	// If another process has taken the file for abandoned, it is still good to read.
	if os.Rename(file.Name(), path) == nil {
		k.remember(path, file)
	}
	k.trim(name)
	return file, nil
}

// hit opens a body if the cache has it unharmed.
func (k *cache) hit(path, sum string) *os.File {
	now, err := os.Stat(path)
	if err != nil {
		return nil
	}
	_ = os.Chtimes(path, time.Now(), time.Time{}) // the access time orders trim
	if value, ok := k.checked.Load(path); ok {
		if then := value.(fs.FileInfo); sameContent(then, now) {
			file, _ := os.Open(path)
			return file
		}
	}
	file, err := openChecked(path, sum)
	if err == nil {
		k.remember(path, file)
	}
	return file
}

func sameContent(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// remember spares a large body further checks while it stays as it is.
func (k *cache) remember(path string, file *os.File) {
	if info, err := file.Stat(); err == nil && info.Size() > 64<<10 {
		k.checked.Store(path, info)
	}
}

// acquire waits for the lock while its holder's download grows and the body is not there.
func (k *cache) acquire(ctx context.Context, c *Client, lock *flock.Flock, answer *Answer, path string) error {
	var size int64
	for grown := time.Now(); time.Since(grown) < c.config.Timeout; {
		attempt, cancel := context.WithTimeout(ctx, min(noticeAfter, c.config.Timeout))
		_, err := lock.TryLockContext(attempt, 5*time.Millisecond)
		cancel()
		// On a file system without locks, each process downloads for itself.
		if _, absent := os.Stat(path); !errors.Is(err, context.DeadlineExceeded) || absent == nil || ctx.Err() != nil {
			break
		}
		c.tell(fmt.Errorf("another process is downloading %s into the cache", answer.Path))
		for _, part := range k.files(filepath.Base(path), partSuffix) {
			if part.Size() > size {
				size, grown = part.Size(), time.Now()
			}
		}
	}
	return context.Cause(ctx)
}

// files returns those of the cache's own files whose names start and end so.
func (k *cache) files(prefix, suffix string) (found []fs.FileInfo) {
	entries, _ := os.ReadDir(k.dir)
	for _, entry := range entries {
		name := entry.Name()
		if _, ours := protocol.ParseID(name[:min(len(name), 36)]); ours && strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) {
			if info, err := entry.Info(); err == nil {
				found = append(found, info)
			}
		}
	}
	return found
}

// trim removes downloads that were abandoned long ago, and the least recently used bodies beyond the limit.
// It does what it can: in a shared folder, some files are other users'.
func (k *cache) trim(keep string) {
	for _, part := range k.files("", partSuffix) {
		if time.Since(part.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(k.dir, part.Name()))
		}
	}
	bodies := k.files("", bodySuffix)
	slices.SortFunc(bodies, func(a, b fs.FileInfo) int { return lastUse(a).Compare(lastUse(b)) })
	var size int64
	for _, body := range bodies {
		size += body.Size()
	}
	for _, body := range bodies {
		if size > k.maxBytes && body.Name() != keep {
			size -= body.Size()
			path := filepath.Join(k.dir, body.Name())
			_ = os.Remove(path)
			k.checked.Delete(path)
		}
	}
}

func lastUse(info fs.FileInfo) time.Time { return time.Unix(info.Sys().(*syscall.Stat_t).Atim.Unix()) }
