package ccdb

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// maxListingBytes is the most of a listing that a client reads.
const maxListingBytes = 1 << 30

// ListQuery asks for objects. Its Path may be empty, a folder, or a pattern; its Time may be [AnyTime].
type ListQuery struct {
	Query
	// Latest keeps only the newest object of each path.
	Latest bool
	// Limit caps the number of objects, unless it is 0.
	Limit int
}

// Listing has objects, the newest first, and the full paths of the folders below the path asked.
type Listing struct {
	Objects    []Object
	Subfolders []string
}

// List returns the listing of the first server or folder that answers.
func (c *Client) List(ctx context.Context, query ListQuery) (*Listing, error) {
	if _, err := protocol.Pattern(query.Path); err != nil {
		return nil, err
	}
	if err := protocol.CheckMetadata(query.Metadata); err != nil {
		return nil, err
	}
	return retry(ctx, c, func() (*Listing, error) {
		var failed failures
		for _, source := range c.inOrder() {
			listing, err := c.listAt(ctx, source, query)
			if err == nil {
				return listing, nil
			}
			failed = append(failed, fmt.Errorf("listing %q in %s: %w", query.Path, source.name, err))
		}
		return nil, failed
	})
}

func (c *Client) listAt(ctx context.Context, source *source, query ListQuery) (listing *Listing, err error) {
	if source.url == nil {
		return c.listSnapshots(source.name, query)
	}
	header, operation := query.header(), "/browse"
	header.Set("Accept", "application/json")
	if query.Latest {
		operation = "/latest"
	}
	if query.Limit > 0 {
		header.Set("Browse-Limit", strconv.Itoa(query.Limit))
	}
	err = c.fetch(ctx, http.MethodGet, source.name+operation+query.target(), header, func(response *http.Response) (err error) {
		if response.StatusCode != http.StatusOK {
			return statusError(response)
		}
		listing, err = readListing(io.LimitReader(response.Body, maxListingBytes))
		return err
	})
	return listing, err
}

func readListing(body io.Reader) (*Listing, error) {
	var decoded struct {
		Objects    []listedObject
		Subfolders []string
	}
	if err := json.NewDecoder(body).Decode(&decoded); err != nil {
		return nil, fmt.Errorf("the listing: %w", err)
	}
	listing := &Listing{Objects: make([]Object, len(decoded.Objects)), Subfolders: decoded.Subfolders}
	for i, object := range decoded.Objects {
		listing.Objects[i] = Object(object)
	}
	return listing, nil
}

// Fields returns the object as a JSON listing has it, with both the older and the newer keys.
func (o *Object) Fields() map[string]any {
	initial := cmp.Or(o.InitialUntil, o.Until)
	fields := map[string]any{
		"path": o.Path, "replicas": []string{"/download/" + o.ID},
		"id": o.ID, "ETag": `"` + o.ID + `"`,
		"validFrom": o.From, "Valid-From": o.From, "validUntil": o.Until, "Valid-Until": o.Until,
		"initialValidity": initial, "InitialValidityLimit": initial,
		"createTime": o.Created, "Created": o.Created, "lastModified": o.Created, "Last-Modified": o.Created,
		"MD5": o.MD5, "Content-MD5": o.MD5, "contentType": o.ContentType, "Content-Type": o.ContentType,
		"fileName": o.FileName, "Content-Disposition": o.disposition(), "size": o.Size, "Content-Length": o.Size,
	}
	for key, value := range o.Metadata {
		fields[key] = value
	}
	return fields
}

// listedObject reads what Fields makes. Either set of keys will do, and numbers may be in quotes.
type listedObject Object

func (o *listedObject) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	text := func(keys ...string) (value string) {
		for _, key := range keys {
			if raw, ok := fields[key]; ok {
				if json.Unmarshal(raw, &value) != nil {
					value = string(raw)
				}
				break
			}
		}
		return value
	}
	number := func(keys ...string) int64 {
		value, _ := strconv.ParseInt(text(keys...), 10, 64)
		return value
	}
	*o = listedObject{
		Path: text("path"), From: number("validFrom", "Valid-From"), Until: number("validUntil", "Valid-Until"),
		Created: number("createTime", "Created"), Size: number("size", "Content-Length"), MD5: text("MD5", "Content-MD5"),
		FileName: text("fileName"), ContentType: text("contentType", "Content-Type"), Metadata: map[string]string{},
	}
	var ok bool
	if o.ID, ok = protocol.ParseID(text("id", "ETag")); !ok {
		return fmt.Errorf("an object of %.300q has no id", o.Path)
	}
	if initial := number("initialValidity", "InitialValidityLimit"); initial != o.Until {
		o.InitialUntil = initial
	}
	for key := range fields {
		if !protocol.IsReserved(key) {
			if value := text(key); protocol.CheckPair(key, value) == nil {
				o.Metadata[key] = value
			}
		}
	}
	return nil
}

// Describe returns an answer's object with its metadata keys as the uploader spelled them, which
// only a listing tells. If the server lists no such object, they stay as they are.
func (c *Client) Describe(ctx context.Context, answer *Answer) (Object, error) {
	object := answer.Object
	at := slices.IndexFunc(c.sources, func(s *source) bool { return s.url != nil && s.name == answer.Server })
	if at < 0 || len(object.Metadata) == 0 {
		return object, nil
	}
	query := Query{Path: object.Path, Time: answer.query.Time, ID: object.ID, NotBefore: object.Created, NotAfter: object.Created}
	listing, err := retry(ctx, c, func() (*Listing, error) { return c.listAt(ctx, c.sources[at], ListQuery{Query: query}) })
	if IsTransient(err) {
		return object, answer.failed(err)
	}
	if listing != nil {
		if i := slices.IndexFunc(listing.Objects, func(o Object) bool { return o.ID == object.ID }); i >= 0 {
			object.Metadata = listing.Objects[i].Metadata
		}
	}
	return object, nil
}

func (c *Client) listSnapshots(dir string, query ListQuery) (*Listing, error) {
	pattern, err := protocol.Pattern(query.Path)
	if err != nil {
		return nil, err
	}
	listing := &Listing{}
	return listing, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		parent := path.Dir(name)
		switch {
		case entry.IsDir() && parent == cmp.Or(query.Path, "."):
			listing.Subfolders = append(listing.Subfolders, name)
		case entry.Name() != snapshotName || query.Limit > 0 && len(listing.Objects) == query.Limit:
		case parent == query.Path || pattern != nil && pattern.MatchString(parent):
			snapshot := &snapshotFile{path: path.Join(dir, name)}
			if snapshot.info, err = os.Stat(snapshot.path); err != nil {
				return err
			}
			object, err := c.describeSnapshot(parent, snapshot)
			if err != nil {
				return fmt.Errorf("%s: %w", snapshot.path, err)
			}
			at := query.Query
			if at.Time == AnyTime {
				at.Time = object.From
			}
			if object.snapshotMismatch(at) == "" {
				listing.Objects = append(listing.Objects, object)
			}
		}
		return nil
	})
}
