package server

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
	"github.com/driftline-dpl/driftline/outfile"
)

// store keeps objects in a folder: an index, and a file for each body that is named by the id alone.
//
// The index decides what exists. While it is changed for an object, the body lies synced in pending/
// under its id. Opening the store settles what is there: a body that the index knows goes to objects/,
// and any other is removed. So a crash leaves neither an object without a body nor a stray body.
type store struct {
	dir string
	db  *bbolt.DB
	// writing is held for each change, and taken before a shard's mutex.
	writing sync.Mutex
	shards  [64]shard
}

// shard has the timelines that were asked for, of some of the paths.
type shard struct {
	// The mutex is held from when an object gets its creation time until it can be found. A lookup
	// with If-Not-After in the past therefore always has the same answer.
	sync.RWMutex
	timelines sync.Map // by timelineKey
}

var errConflict = errors.New("another object has that id")

func openStore(dir string) (*store, error) {
	s, indexPath := &store{dir: dir}, filepath.Join(dir, protocol.StoreIndex)
	if info, err := os.Stat(indexPath); err != nil || info.Size() == 0 {
		for _, folder := range []string{"objects", "pending"} {
			if files, _ := os.ReadDir(filepath.Join(dir, folder)); len(files) > 0 {
				return nil, fmt.Errorf("%s has files in %s/ but no %s; restore that, or name another folder", dir, folder, protocol.StoreIndex)
			}
		}
	}
	for _, folder := range []string{"objects", "pending"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o777); err != nil {
			return nil, err
		}
	}
	var err error
	s.db, err = bbolt.Open(indexPath, 0o666, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by another server", dir)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", indexPath, err)
	}
	if err := s.db.Update(createIndex); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", indexPath, err), s.db.Close())
	}
	pending, err := os.ReadDir(s.pendingPath(""))
	for _, file := range pending {
		err = errors.Join(err, s.settle(file.Name()))
	}
	if err := errors.Join(err, outfile.SyncDir(dir), outfile.SyncDir(filepath.Join(dir, ".."))); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

func (s *store) pendingPath(name string) string { return filepath.Join(s.dir, "pending", name) }
func (s *store) bodyPath(id string) string      { return s.dir + "/objects/" + id[6:8] + "/" + id }
func (s *store) shardOf(path string) *shard {
	return &s.shards[crc32.ChecksumIEEE([]byte(path))%uint32(len(s.shards))]
}

// settle moves a file of pending/ to its place if the index knows it, and else removes it.
func (s *store) settle(name string) error {
	var known *record
	if id, ok := protocol.ParseID(name); ok {
		var err error
		if known, err = s.get(id); err != nil {
			return err
		}
	}
	if known == nil {
		return os.Remove(s.pendingPath(name))
	}
	folder := filepath.Dir(s.bodyPath(name))
	if os.Mkdir(folder, 0o777) == nil {
		if err := outfile.SyncDir(filepath.Dir(folder)); err != nil {
			return err
		}
	}
	if err := os.Rename(s.pendingPath(name), s.bodyPath(name)); err != nil {
		return err
	}
	return outfile.SyncDir(folder)
}

// get returns nil if there is no such object.
func (s *store) get(id string) (found *record, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		found, err = indexOf(tx).get(uuid.MustParse(id))
		return err
	})
	return found, err
}

// receive writes a body to a synced file that add can take, and fills in its size and checksum.
// The caller removes the file.
func (s *store) receive(object *ccdb.Object, body io.Reader) (path string, err error) {
	path = s.pendingPath(protocol.NewID() + outfile.PartSuffix)
	file, err := os.Create(path)
	if err != nil {
		return path, err
	}
	if object.Size, object.MD5, err = protocol.Checksum(io.TeeReader(body, file)); err == nil {
		err = file.Sync()
	}
	return path, errors.Join(err, file.Close())
}

// add stores a received body for good, as created now unless the object says when.
// If the same upload was stored before, it returns that object.
func (s *store) add(object ccdb.Object, received string) (*record, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if old, err := s.get(object.ID); err != nil {
		return nil, err
	} else if old != nil {
		if old.Path != object.Path || old.MD5 != object.MD5 || old.From != object.From || cmp.Or(old.InitialUntil, old.Until) != object.Until {
			return nil, errConflict
		}
		return old, nil
	}
	if err := os.Rename(received, s.pendingPath(object.ID)); err != nil {
		return nil, err
	}
	if err := outfile.SyncDir(s.pendingPath("")); err != nil {
		return nil, err
	}
	added, shard := &record{Object: object}, s.shardOf(object.Path)
	shard.Lock()
	defer shard.Unlock()
	added.Created = cmp.Or(object.Created, time.Now().UnixMilli())
	err := s.db.Update(func(tx *bbolt.Tx) (err error) {
		x := indexOf(tx)
		if object.Created != 0 {
			shard.forget(added) // its place is not at the end
		} else if older := shard.timeline(x, timelineKey(object.Path, "", "")).entries; len(older) > 0 {
			added.Created = max(added.Created, older[len(older)-1].created) // the clock may have been set back
		}
		if added.Sequence, err = x.objects.NextSequence(); err != nil {
			return err
		}
		return x.put(added)
	})
	if err == nil {
		for _, key := range added.timelineKeys() {
			if loaded, ok := shard.timelines.Load(key); ok {
				loaded.(*timeline).add(added.entry())
			}
		}
	}
	return added, errors.Join(err, s.settle(object.ID))
}

func (sh *shard) timeline(x index, key string) *timeline {
	if loaded, ok := sh.timelines.Load(key); ok {
		return loaded.(*timeline)
	}
	t := x.timeline(key)
	if len(t.entries) > 0 {
		sh.timelines.Store(key, t)
	}
	return t
}

// change gives an object another end, unless until is 0, and further metadata. An empty value removes its key.
func (s *store) change(id string, until int64, metadata map[string]string) (changed bool, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	old, err := s.get(id)
	if old == nil || err != nil {
		return false, cmp.Or(err, ccdb.ErrNotFound)
	}
	edited := *old
	edited.Metadata = map[string]string{}
	maps.Copy(edited.Metadata, old.Metadata)
	for key, value := range metadata {
		if edited.Metadata[key] = value; value == "" {
			delete(edited.Metadata, key)
		}
	}
	if until != 0 && until != old.Until {
		edited.Until, edited.InitialUntil = until, cmp.Or(old.InitialUntil, old.Until)
	}
	if err := edited.Check(); err != nil || edited.Until == old.Until && maps.Equal(edited.Metadata, old.Metadata) {
		return false, err
	}
	shard := s.shardOf(old.Path)
	shard.Lock()
	defer shard.Unlock()
	shard.forget(old, &edited)
	return true, s.db.Update(func(tx *bbolt.Tx) error {
		return errors.Join(indexOf(tx).remove(old), indexOf(tx).put(&edited))
	})
}

func (sh *shard) forget(records ...*record) {
	for _, r := range records {
		for _, key := range r.timelineKeys() {
			sh.timelines.Delete(key)
		}
	}
}

// remove deletes objects of one path, and returns how many there still were.
func (s *store) remove(path string, ids []string) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	shard := s.shardOf(path)
	shard.Lock()
	defer shard.Unlock()
	var moved []string
	removed := 0
	err := s.db.Update(func(tx *bbolt.Tx) error {
		x := indexOf(tx)
		for _, id := range ids {
			old, err := x.get(uuid.MustParse(id))
			if err != nil {
				return err
			} else if old == nil {
				continue
			}
			if err := os.Rename(s.bodyPath(id), s.pendingPath(id)); err == nil {
				moved = append(moved, id)
			} else if !errors.Is(err, os.ErrNotExist) {
				return err
			}
			shard.forget(old)
			if err := x.remove(old); err != nil {
				return err
			}
			removed++
		}
		return outfile.SyncDir(s.pendingPath(""))
	})
	for _, id := range moved {
		err = errors.Join(err, s.settle(id))
	}
	return removed, err
}
