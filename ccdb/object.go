// Package ccdb is a client of ALICE's conditions database, and reads O2's snapshot folders.
//
// An object is an immutable body with a path, a validity and metadata. Of the objects that
// match a query, the one created last wins. All times are milliseconds since 1970.
package ccdb

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// Forever is the end of a validity that has none.
const Forever int64 = 99_999_999_999_999

// Metadata keys that O2 gives a meaning.
const (
	KeyType = "ObjectType"
	KeyRun  = "runNumber"
)

// Object describes a stored object. Servers, snapshots and spools keep it in this JSON form.
type Object struct {
	// ID is a UUID, and the object's ETag.
	ID   string `json:"id"`
	Path string `json:"path"`
	// The object is valid from From up to, but not including, Until.
	From  int64 `json:"from"`
	Until int64 `json:"until"`
	// InitialUntil is the end that it was uploaded with, if that has been changed since.
	InitialUntil int64 `json:"initialUntil,omitempty"`
	// Created is 0 for a snapshot that does not record it.
	Created int64 `json:"created"`
	// Size is 0 if a server did not say.
	Size int64 `json:"size"`
	// MD5 is the body's checksum in hex, or empty if a server did not say.
	MD5         string            `json:"md5"`
	FileName    string            `json:"fileName,omitempty"`
	ContentType string            `json:"contentType,omitempty"`
	Metadata    map[string]string `json:"metadata,omitempty"`
}

// Covers reports whether the object is valid at a time.
func (o *Object) Covers(time int64) bool { return o.From <= time && time < o.Until }

// Meta returns the value of a metadata key in any case, since HTTP does not keep a key's spelling.
func (o *Object) Meta(key string) (value string, ok bool) {
	if value, ok := o.Metadata[key]; ok {
		return value, true
	}
	for name, value := range o.Metadata {
		if strings.EqualFold(name, key) {
			return value, true
		}
	}
	return "", false
}

// Query asks for the object of a path that is valid at a time.
type Query struct {
	Path string
	Time int64
	// Metadata must all match exactly.
	Metadata map[string]string
	// NotBefore and NotAfter limit the time of creation, inclusively. 0 is no limit.
	NotBefore, NotAfter int64
	// ID, if set, admits only that object.
	ID string
}

func (q Query) String() string {
	var text strings.Builder
	text.WriteString(q.Path)
	if q.Time != AnyTime {
		fmt.Fprintf(&text, " at time %d", q.Time)
	}
	for _, key := range slices.Sorted(maps.Keys(q.Metadata)) {
		fmt.Fprintf(&text, ", %s=%s", key, q.Metadata[key])
	}
	if q.NotBefore != 0 {
		fmt.Fprintf(&text, ", created from %d", q.NotBefore)
	}
	if q.NotAfter != 0 {
		fmt.Fprintf(&text, ", created by %d", q.NotAfter)
	}
	if q.ID != "" {
		fmt.Fprintf(&text, ", id %s", q.ID)
	}
	return text.String()
}

// AnyTime as the time of a listing admits every validity.
const AnyTime int64 = -1

// Answer is the result of a lookup.
type Answer struct {
	Object
	// Server is the URL or folder that answered.
	Server string
	// Unchanged says that this is the object of the answer that the lookup was given as known.
	Unchanged bool
	// The query has the same answer for all times from HoldsFrom up to, but not including, HoldsUntil,
	// which always include the time asked. That goes for what the server holds now: a later upload
	// can change it, unless the query's NotAfter is past.
	HoldsFrom, HoldsUntil int64

	query    Query
	replicas []string
	snapshot *snapshotFile
}

// Holds reports whether the answer also stands for another time.
func (a *Answer) Holds(time int64) bool { return a.HoldsFrom <= time && time < a.HoldsUntil }

// Errors to test for with [errors.Is].
var (
	ErrNotFound = errors.New("no object")
	ErrCorrupt  = errors.New("corrupt")
	ErrTooLarge = errors.New("too large")
	// ErrInvalid marks a path, time or metadata that the protocol cannot carry.
	ErrInvalid = protocol.ErrInvalid
)

// NotFoundError says that every server answered, and none has the object. It is an [ErrNotFound].
type NotFoundError struct {
	Query  Query
	Server string
	// Reason says why a snapshot of that path was refused, or is empty.
	Reason string
}

func (e *NotFoundError) Error() string {
	text := fmt.Sprintf("%s has no object %s", e.Server, e.Query)
	if e.Reason != "" {
		text += ": " + e.Reason
	}
	return text
}

func (e *NotFoundError) Unwrap() error { return ErrNotFound }
