package server

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// request is what a URL of the form /[OPERATION/]PATH[/TIME[/UNTIL]][/ID][/KEY=VALUE]... and its headers ask for.
type request struct {
	// operation is browse, latest, truncate, download or empty.
	operation string
	// The time is ccdb.AnyTime if the URL has none. The path is not checked yet.
	ccdb.Query
	// until is 0 if the URL has none.
	until int64
	// created is 0 unless the URL has Created=MS, with which O2 uploads a default object that must hide no other.
	created int64
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w request: %s", ccdb.ErrInvalid, fmt.Sprintf(format, args...))
}

func parseRequest(escapedPath string, header http.Header) (r request, err error) {
	r.Time = ccdb.AnyTime
	pathEnded := false
	for escaped := range strings.SplitSeq(escapedPath, "/") {
		key, value, isPair := strings.Cut(escaped, "=")
		element, keyErr := url.PathUnescape(key)
		value, valueErr := url.PathUnescape(value)
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return r, invalid("%v", err)
		}
		id, isID := protocol.ParseID(element)
		switch {
		case escaped == "":
		case isPair && element == "Created":
			if r.created, err = strconv.ParseInt(value, 10, 64); err != nil || r.created < 1 || r.created > time.Now().UnixMilli() {
				return r, invalid("Created=%.100q is no time in the past, in milliseconds since 1970", value)
			}
		case isPair:
			if r.Metadata == nil {
				r.Metadata = map[string]string{}
			}
			r.Metadata[element] = value
		case isID && r.ID == "":
			r.ID, pathEnded = id, true
		case protocol.IsNumber(element):
			if err := r.addTime(element); err != nil {
				return r, err
			}
			pathEnded = true
		case pathEnded:
			return r, invalid("%.100q follows the time or id, but is not KEY=VALUE", element)
		case r.Path != "":
			r.Path += "/" + element
		case r.operation == "" && (element == "browse" || element == "latest" || element == "truncate" || element == "download"):
			r.operation = element
		default:
			r.Path = element
		}
	}
	if r.NotBefore, err = numberIn(header, "If-Not-Before"); err != nil {
		return r, err
	}
	if r.NotAfter, err = numberIn(header, "If-Not-After"); err != nil {
		return r, err
	}
	if r.created != 0 {
		r.NotBefore, r.NotAfter = max(r.NotBefore, r.created), min(cmp.Or(r.NotAfter, r.created), r.created)
	}
	return r, protocol.CheckMetadata(r.Metadata)
}

func (r *request) addTime(element string) error {
	time, err := strconv.ParseInt(element, 10, 64)
	switch {
	case err != nil || time < 0:
		return invalid("%.100q is no time in milliseconds since 1970", element)
	case r.Time == ccdb.AnyTime:
		r.Time = time
	case r.until != 0:
		return invalid("it has more than two times")
	case time == 0:
		return invalid("a validity cannot end at 0")
	default:
		r.until = time
	}
	return nil
}

func numberIn(header http.Header, name string) (int64, error) {
	text := header.Get(name)
	if text == "" {
		return 0, nil
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, invalid("%s is %.100q, not a number", name, text)
	}
	return max(number, 0), nil
}

// knows reports whether the client has the object. O2 sends a second If-None-Match with the time.
func knows(header http.Header, id string) bool {
	for _, value := range header["If-None-Match"] {
		if known, ok := protocol.ParseID(value); ok {
			return known == id
		}
	}
	return false
}
