// Package spool keeps objects on disk until a CCDB server has them.
//
// An object is two files: NAME.root, its body, and NAME.json, its description, which is written last and
// removed first. Names sort in the order of spooling. The object's id is fixed when it is spooled,
// so sending it again, after a crash or a lost reply, stores nothing twice.
package spool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
	"github.com/driftline-dpl/driftline/outfile"
)

const bodySuffix, descriptionSuffix = ".root", ".json"

// Spool is a folder of objects. Several processes may share it. Add and Send may run at the same time.
type Spool struct {
	Dir string
	// last is the number in the newest name.
	last int64
}

// Entry is a spooled object.
type Entry struct {
	ccdb.Object
	// Server is the URL that it is meant for, or empty if none was named.
	Server string `json:"server"`
	// stem is the path of its files without their suffixes.
	stem string
}

// Open makes the folder if need be.
func Open(dir string) (*Spool, error) {
	s := &Spool{Dir: dir}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	stems, err := s.stems()
	if len(stems) > 0 {
		_, _ = fmt.Sscanf(filepath.Base(stems[len(stems)-1]), "%d-", &s.last) // stems has checked the form
	}
	return s, errors.Join(err, outfile.SyncDir(filepath.Join(dir, "..")))
}

// Add stores an object for a server so that it survives a crash. It gives it its id, size and checksum.
func (s *Spool) Add(object ccdb.Object, body []byte, server string) error {
	object.ID = protocol.NewID()
	object.Size, object.MD5, _ = protocol.Checksum(bytes.NewReader(body)) // memory can be read
	if err := object.Check(); err != nil {
		return err
	}
	description, err := json.MarshalIndent(Entry{Object: object, Server: server}, "", "  ")
	if err != nil {
		return err
	}
	s.last = max(s.last+1, time.Now().UnixMicro())
	stem := filepath.Join(s.Dir, fmt.Sprintf("%016d-%s", s.last, object.ID))
	if err := commit(stem+bodySuffix, body); err != nil {
		return err
	}
	return commit(stem+descriptionSuffix, append(description, '\n'))
}

func commit(path string, content []byte) error {
	file, err := outfile.Create(path)
	if err != nil {
		return err
	}
	if _, err := file.Write(content); err != nil {
		return errors.Join(err, file.Discard())
	}
	return file.Commit()
}

func (s *Spool) stems() ([]string, error) {
	pattern := strings.Repeat("[0-9]", 16) + "-*" + descriptionSuffix
	paths, err := outfile.Folder{Dir: s.Dir}.Glob(pattern)
	for i := range paths {
		paths[i] = strings.TrimSuffix(paths[i], descriptionSuffix)
	}
	slices.Sort(paths)
	return paths, err
}

// Entries returns what is in the spool, the oldest first. An error names the descriptions that are
// damaged, and comes with the others.
func (s *Spool) Entries() (entries []Entry, err error) {
	stems, err := s.stems()
	for _, stem := range stems {
		entry := Entry{stem: stem}
		description, failure := os.ReadFile(stem + descriptionSuffix)
		if failure == nil {
			failure = json.Unmarshal(bytes.TrimPrefix(description, []byte("\ufeff")), &entry)
		}
		if failure == nil {
			entries = append(entries, entry)
		} else if !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("%s%s: %w", stem, descriptionSuffix, failure))
		}
	}
	return entries, err
}

// Send uploads the entries that pass, and removes each once the server has it. It calls sent after each.
//
// Since the object created last wins, those of a path go in order: one that is refused stays, and so do
// the later ones of its path. Other paths go on, unless the server is out of reach.
func (s *Spool) Send(ctx context.Context, client *ccdb.Client, pass func(*Entry) bool, sent func(*Entry)) error {
	lock := flock.New(s.Dir, flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Close() }()
	_, _ = lock.TryLockContext(ctx, 20*time.Millisecond) // where there are no locks, the ids still keep out copies
	entries, failures := s.Entries()
	held := map[string]bool{}
	for _, entry := range entries {
		if held[entry.Path] || !pass(&entry) {
			continue
		}
		err := entry.send(ctx, client)
		if err == nil {
			sent(&entry)
			continue
		}
		held[entry.Path], failures = true, errors.Join(failures, fmt.Errorf("%w; it is kept as %s%s", err, entry.stem, bodySuffix))
		if ccdb.IsTransient(err) || ctx.Err() != nil {
			break
		}
	}
	return failures
}

func (e *Entry) send(ctx context.Context, client *ccdb.Client) error {
	body, err := os.Open(e.stem + bodySuffix)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if _, err := client.Upload(ctx, e.Object, body); err != nil {
		return err
	}
	if err := e.endPredecessor(ctx, client); err != nil {
		return err
	}
	if err := os.Remove(e.stem + descriptionSuffix); err != nil {
		return err
	}
	return os.Remove(e.stem + bodySuffix)
}

// KeyAdjustable with the value "true" marks an object whose validity ends where that of the next one so marked starts.
const KeyAdjustable = "adjustableEOV"

func (e *Entry) endPredecessor(ctx context.Context, client *ccdb.Client) error {
	if e.Metadata[KeyAdjustable] != "true" || e.From == 0 {
		return nil
	}
	previous, err := client.Lookup(ctx, ccdb.Query{Path: e.Path, Time: e.From - 1, Metadata: map[string]string{KeyAdjustable: "true"}}, nil)
	if errors.Is(err, ccdb.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if _, isDefault := previous.Meta("default"); isDefault {
		return nil
	}
	return client.SetUntil(ctx, &previous.Object, e.From)
}
