package server

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"
	"go.etcd.io/bbolt"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// search hands visit the ids of a path's objects that match a query, the newest first, until it returns true.
// It returns the times for which that object is the first. The query's time may be ccdb.AnyTime.
func (s *store) search(query ccdb.Query, visit func(x index, id [16]byte) (stop bool, err error)) (holds span, err error) {
	shard := s.shardOf(query.Path)
	shard.RLock()
	defer shard.RUnlock()
	err = s.db.View(func(tx *bbolt.Tx) (err error) {
		x := indexOf(tx)
		line, err := shard.candidates(x, query)
		if err != nil {
			return err
		}
		// A timeline stands for one filter at most.
		decided := len(query.Metadata) == 0 || len(query.Metadata) == 1 && query.ID == ""
		accept := func(e *entry) (stop bool) {
			if !decided {
				var candidate *record
				if candidate, err = x.get(e.id); err != nil || !candidate.has(query.Metadata) {
					return err != nil
				}
			}
			stop, err = visit(x, e.id)
			return stop || err != nil
		}
		first, end := line.createdIn(query.NotBefore, query.NotAfter)
		if query.Time != ccdb.AnyTime {
			holds, _ = line.newest(query.Time, first, end, accept)
			return err
		}
		for end > first && !accept(&line.entries[end-1]) {
			end--
		}
		return err
	})
	return holds, err
}

// candidates returns the shortest timeline that has all objects that can match.
func (sh *shard) candidates(x index, query ccdb.Query) (shortest *timeline, err error) {
	if query.ID != "" {
		shortest = &timeline{}
		only, err := x.get(uuid.MustParse(query.ID))
		if err == nil && only != nil && only.Path == query.Path {
			shortest.add(only.entry())
		}
		return shortest, err
	}
	for key, value := range query.Metadata {
		if line := sh.timeline(x, timelineKey(query.Path, key, value)); shortest == nil || len(line.entries) < len(shortest.entries) {
			shortest = line
		}
	}
	if shortest == nil {
		shortest = sh.timeline(x, timelineKey(query.Path, "", ""))
	}
	return shortest, nil
}

func (r *record) has(metadata map[string]string) bool {
	for key, want := range metadata {
		if got, ok := r.Metadata[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// lookup returns the newest object that matches, and the times for which it is the answer.
func (s *store) lookup(query ccdb.Query) (found *record, holds span, err error) {
	holds, err = s.search(query, func(x index, id [16]byte) (_ bool, err error) {
		found, err = x.get(id)
		return true, err
	})
	if err == nil && found == nil {
		err = &ccdb.NotFoundError{Query: query, Server: "the server"}
	}
	return found, holds, err
}

// matches returns the ids of up to limit objects of a path, the newest first.
func (s *store) matches(query ccdb.Query, limit int) (ids []string, err error) {
	_, err = s.search(query, func(_ index, id [16]byte) (bool, error) {
		ids = append(ids, uuid.UUID(id).String())
		return len(ids) == limit, nil
	})
	return ids, err
}

// browse returns the paths that a listing's path or pattern stands for, and the folders right below it.
func (s *store) browse(path string) (paths, subfolders []string, err error) {
	pattern, err := protocol.Pattern(path)
	if err != nil {
		return nil, nil, err
	}
	prefix := strings.TrimPrefix(path+"/", "/")
	if pattern != nil {
		prefix = ""
	}
	err = s.db.View(func(tx *bbolt.Tx) error {
		paths = indexOf(tx).paths(prefix)
		return nil
	})
	if pattern != nil {
		return slices.DeleteFunc(paths, func(path string) bool { return !pattern.MatchString(path) }), nil, err
	}
	for _, below := range paths {
		child, _, _ := strings.Cut(below[len(prefix):], "/")
		subfolders = append(subfolders, prefix+child)
	}
	slices.Sort(subfolders)
	return []string{path}, slices.Compact(subfolders), err
}

func (s *store) openBody(object *ccdb.Object) (*os.File, error) {
	shard := s.shardOf(object.Path)
	shard.RLock()
	defer shard.RUnlock()
	file, err := os.Open(s.bodyPath(object.ID))
	if errors.Is(err, os.ErrNotExist) {
		// It is there if the disk was too full to settle it.
		if pending, err := os.Open(s.pendingPath(object.ID)); err == nil {
			return pending, nil
		}
	}
	return file, err
}
