package ccdb

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// Check refuses an object that cannot be uploaded.
func (o *Object) Check() error {
	if err := protocol.CheckPath(o.Path); err != nil {
		return err
	}
	if o.From < 0 || o.Until <= o.From {
		return fmt.Errorf("%w validity of %s, from %d until %d: it must start at 0 or later, and end after that", ErrInvalid, o.Path, o.From, o.Until)
	}
	if id, _ := protocol.ParseID(o.ID); id != o.ID {
		return fmt.Errorf("%w id %.300q: it is no UUID in lower case", ErrInvalid, o.ID)
	}
	for _, name := range []string{o.FileName, o.ContentType} {
		if !protocol.IsText(name) || len(name) > protocol.MaxNameBytes {
			return fmt.Errorf("%w file name or content type %.300q: it must be text of up to %d bytes", ErrInvalid, name, protocol.MaxNameBytes)
		}
	}
	return protocol.CheckMetadata(o.Metadata)
}

func (q Query) check() error {
	if q.Time < 0 {
		return fmt.Errorf("%w time %d for %s: it is before 1970", ErrInvalid, q.Time, q.Path)
	}
	if err := protocol.CheckPath(q.Path); err != nil {
		return err
	}
	return protocol.CheckMetadata(q.Metadata)
}

// target returns the part of a URL behind the server's address.
func target(path string, times []int64, id string, metadata map[string]string) string {
	// Java's decoder takes "+" for a space, and others do not.
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	var elements []string
	for element := range strings.SplitSeq(path, "/") {
		elements = append(elements, escape(element))
	}
	for _, time := range times {
		elements = append(elements, strconv.FormatInt(time, 10))
	}
	elements = append(elements, id)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		elements = append(elements, key+"="+escape(metadata[key]))
	}
	return "/" + strings.Join(slices.DeleteFunc(elements, func(element string) bool { return element == "" }), "/")
}

func (q Query) target() string {
	if q.Time == AnyTime {
		return target(q.Path, nil, q.ID, q.Metadata)
	}
	return target(q.Path, []int64{q.Time}, q.ID, q.Metadata)
}
