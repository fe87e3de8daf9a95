package ccdb

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/google/uuid"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
	"github.com/driftline-dpl/driftline/internal/rootio"
)

// A snapshot folder has one object for each path. O2 records its description inside the ROOT file.
// We leave the body as it is and put the description beside it.
const (
	snapshotName    = "snapshot.root"
	descriptionName = "snapshot.json"
	headersKey      = "ccdb_meta"
)

type snapshotFile struct {
	path string
	info fs.FileInfo
}

func (c *Client) lookupSnapshot(dir string, query Query, known *Answer) (*Answer, error) {
	path := filepath.Join(dir, query.Path, snapshotName)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &NotFoundError{Query: query, Server: dir}
	} else if err != nil {
		return nil, err
	}
	answer := &Answer{Server: dir, query: query, snapshot: &snapshotFile{path, info}}
	if known != nil && known.snapshot != nil && sameContent(known.snapshot.info, info) {
		answer.Object = known.Object
	} else if answer.Object, err = c.describeSnapshot(query.Path, answer.snapshot); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if reason := answer.snapshotMismatch(query); reason != "" {
		return nil, &NotFoundError{Query: query, Server: dir, Reason: "the snapshot " + reason}
	}
	answer.Unchanged = known != nil && known.ID == answer.ID && known.MD5 == answer.MD5
	answer.HoldsFrom, answer.HoldsUntil = answer.From, answer.Until
	return answer, nil
}

// snapshotMismatch lets pass a filter on metadata that the snapshot does not record.
func (o *Object) snapshotMismatch(query Query) string {
	for key, want := range query.Metadata {
		if got, recorded := o.Meta(key); recorded && got != want {
			return fmt.Sprintf("has %s=%s", key, got)
		}
	}
	return o.mismatch(query)
}

// describeSnapshot returns what a snapshot records. One that records nothing is valid for ever, and its id follows from its content.
func (c *Client) describeSnapshot(path string, snapshot *snapshotFile) (Object, error) {
	if !snapshot.info.Mode().IsRegular() {
		return Object{}, errors.New("not a regular file")
	}
	if err := c.checkSize(snapshot.info.Size()); err != nil {
		return Object{}, err
	}
	file, err := os.Open(snapshot.path)
	if err != nil {
		return Object{}, err
	}
	defer func() { _ = file.Close() }()
	size, sum, err := protocol.Checksum(file)
	if err != nil {
		return Object{}, err
	}
	object := Object{ID: uuid.NewMD5(uuid.Nil, []byte(sum)).String(), Until: Forever}
	description, err := os.ReadFile(filepath.Join(filepath.Dir(snapshot.path), descriptionName))
	if errors.Is(err, fs.ErrNotExist) {
		err = object.readRecorded(file, size)
	} else if err == nil {
		if err = json.Unmarshal(bytes.TrimPrefix(description, []byte("\ufeff")), &object); err == nil {
			err = cmp.Or(compareSums(sum, object.MD5), object.Check())
		}
		if err != nil {
			err = fmt.Errorf("by %s beside it: %w", descriptionName, err)
		}
	}
	object.Path, object.Size, object.MD5 = path, size, sum
	return object, err
}

// readRecorded takes the headers that O2 has added to a ROOT file, if it has.
func (o *Object) readRecorded(source io.ReaderAt, size int64) error {
	file, err := rootio.Open(source, size)
	if err != nil {
		return err
	}
	if file.Damage != nil {
		return file.Damage
	}
	file.MaxBytes = 1 << 20
	var recorded map[string]string
	if err := file.Get(headersKey, &recorded); errors.Is(err, rootio.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	header, metadata := http.Header{}, map[string]string{}
	for key, value := range recorded {
		if header.Set(key, value); protocol.CheckPair(key, value) == nil {
			metadata[key] = value
		}
	}
	if _, ok := protocol.ParseID(header.Get("ETag")); !ok {
		header.Set("ETag", o.ID)
	}
	if header.Get("Valid-From") != "" || header.Get("Valid-Until") != "" {
		if *o, err = objectOf("", header); err != nil {
			return fmt.Errorf("%s: %w", headersKey, err)
		}
	}
	o.Metadata = metadata
	return nil
}

// Snapshot stores an object in a snapshot folder. It replaces another object of that path only if asked to.
func (c *Client) Snapshot(ctx context.Context, answer *Answer, dir string, overwrite bool) error {
	folder := filepath.Join(dir, answer.Path)
	path := filepath.Join(folder, snapshotName)
	if old, err := openChecked(path, answer.MD5); err == nil && answer.MD5 != "" {
		_ = old.Close()
	} else if !overwrite && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds another object: %w", path, fs.ErrExist)
	}
	object, err := c.Describe(ctx, answer)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	body, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = body.Cleanup() }()
	if err := c.Save(ctx, answer, body.File); err != nil {
		return err
	}
	if object.Size, object.MD5, err = protocol.Checksum(body); err != nil {
		return err
	}
	description, err := json.MarshalIndent(object, "", "  ")
	if err != nil {
		return err
	}
	// In this order, a crash cannot leave a body without its validity.
	if err := renameio.WriteFile(filepath.Join(folder, descriptionName), append(description, '\n'), 0o666, renameio.WithTempDir(folder)); err != nil {
		return err
	}
	return body.CloseAtomicallyReplace()
}
