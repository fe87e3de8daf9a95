package ccdb

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
)

// Limits on what describes an object.
const (
	MaxPathElements  = 10
	MaxNameBytes     = 255 // of a path element, metadata key, file name or content type
	MaxMetadataKeys  = 64
	MaxMetadataBytes = 16 << 10 // of all keys and values
)

// CheckPath refuses a path that a URL would misread, or that could leave a snapshot folder.
func CheckPath(path string) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%w path %.300q: %s", ErrInvalid, path, fmt.Sprintf(format, args...))
	}
	if strings.Count(path, "/") >= MaxPathElements {
		return refuse("it has more than %d elements", MaxPathElements)
	}
	if first, _, _ := strings.Cut(path, "/"); slices.Contains([]string{"browse", "latest", "download", "truncate"}, first) {
		return refuse("%q is an operation of the server", first)
	}
	for element := range strings.SplitSeq(path, "/") {
		_, isID := ParseID(element)
		switch {
		case element == "" || element == "." || element == "..":
			return refuse(`an element is empty, "." or ".."`)
		case len(element) > MaxNameBytes:
			return refuse("an element has more than %d bytes", MaxNameBytes)
		case !isText(element) || strings.ContainsFunc(element, func(r rune) bool { return !unicode.IsPrint(r) }):
			return refuse("it has a character that is not printable")
		case strings.ContainsAny(element, `=%*\`):
			return refuse(`it has one of = %% * \`)
		case strings.TrimSpace(element) != element:
			return refuse("an element starts or ends with a space")
		case IsNumber(element) || isID:
			return refuse("%q would be read as a time or an id", element)
		}
	}
	return nil
}

// IsNumber reports whether an element of a URL is a whole number, and so ends the path.
func IsNumber(element string) bool {
	digits := strings.TrimLeft(element, "+-")
	return digits != "" && !strings.ContainsFunc(digits, func(r rune) bool { return r < '0' || r > '9' })
}

// ParseID reads an object's id, with or without the quotes of an ETag.
func ParseID(text string) (id string, ok bool) {
	text = strings.Trim(text, `"`)
	if len(text) != len("00000000-0000-0000-0000-000000000000") || uuid.Validate(text) != nil {
		return "", false
	}
	return strings.ToLower(text), true
}

func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// CheckMetadata refuses metadata that cannot travel as headers of its own.
func CheckMetadata(metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value)
		if err := checkPair(key, value); err != nil {
			return err
		}
	}
	if len(metadata) > MaxMetadataKeys || size > MaxMetadataBytes {
		return fmt.Errorf("%w metadata: %d keys in %d bytes, and the limit is %d in %d", ErrInvalid, len(metadata), size, MaxMetadataKeys, MaxMetadataBytes)
	}
	return nil
}

func checkPair(key, value string) error {
	foreign := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
	}
	switch {
	case key == "" || len(key) > MaxNameBytes || strings.ContainsFunc(key, foreign):
		return fmt.Errorf("%w metadata key %.300q: a key has 1 to %d letters, digits, - and _", ErrInvalid, key, MaxNameBytes)
	case isReserved(key):
		return fmt.Errorf("%w metadata key %q: HTTP or the protocol uses that name", ErrInvalid, key)
	case !isText(value):
		return fmt.Errorf("%w value of metadata key %q: it has a control character or is not UTF-8", ErrInvalid, key)
	}
	return nil
}

// isReserved reports whether a name means something as a response header or as a key of a listing.
func isReserved(key string) bool {
	key = strings.ToLower(key)
	switch key {
	case "etag", "valid-from", "valid-until", "created", "initialvaliditylimit", "location", "last-modified", "deleted",
		"id", "path", "size", "md5", "replicas", "validfrom", "validuntil", "initialvalidity", "createtime", "lastmodified", "contenttype", "filename",
		"age", "allow", "alt-svc", "clear-site-data", "connection", "date", "expires", "keep-alive", "link", "nel", "pragma", "refresh", "report-to",
		"reporting-endpoints", "retry-after", "server", "te", "trailer", "transfer-encoding", "upgrade", "vary", "via", "www-authenticate":
		return true
	}
	prefixes := []string{"accept-", "access-control-", "cache-", "content-", "cross-origin-", "proxy-", "sec-", "service-worker-", "set-", "strict-", "x-"}
	return strings.HasSuffix(key, "-policy") || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// Check refuses an object that cannot be uploaded.
func (o *Object) Check() error {
	if err := CheckPath(o.Path); err != nil {
		return err
	}
	if o.From < 0 || o.Until <= o.From {
		return fmt.Errorf("%w validity of %s, from %d until %d: it must start at 0 or later, and end after that", ErrInvalid, o.Path, o.From, o.Until)
	}
	if id, _ := ParseID(o.ID); id != o.ID {
		return fmt.Errorf("%w id %.300q: it is no UUID in lower case", ErrInvalid, o.ID)
	}
	for _, name := range []string{o.FileName, o.ContentType} {
		if !isText(name) || len(name) > MaxNameBytes {
			return fmt.Errorf("%w file name or content type %.300q: it must be text of up to %d bytes", ErrInvalid, name, MaxNameBytes)
		}
	}
	return CheckMetadata(o.Metadata)
}

func (q Query) check() error {
	if q.Time < 0 {
		return fmt.Errorf("%w time %d for %s: it is before 1970", ErrInvalid, q.Time, q.Path)
	}
	if err := CheckPath(q.Path); err != nil {
		return err
	}
	return CheckMetadata(q.Metadata)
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
