// Package protocol has the rules for paths, ids and metadata that CCDB's client and server share.
package protocol

import (
	"crypto/md5"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
)

// ErrInvalid marks a path, time or metadata that the protocol cannot carry.
var ErrInvalid = errors.New("invalid")

// Limits on what describes an object.
const (
	maxPathElements  = 10
	MaxNameBytes     = 255 // of a path element, metadata key, file name or content type
	maxMetadataKeys  = 64
	MaxMetadataBytes = 16 << 10 // of all keys and values
)

// CheckPath refuses a path that a URL would misread, or that could leave a snapshot folder.
func CheckPath(path string) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%w path %.300q: %s", ErrInvalid, path, fmt.Sprintf(format, args...))
	}
	if strings.Count(path, "/") >= maxPathElements {
		return refuse("it has more than %d elements", maxPathElements)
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
		case !IsText(element) || strings.ContainsFunc(element, func(r rune) bool { return !unicode.IsPrint(r) }):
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

// IsText reports whether a header can carry the text.
func IsText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// CheckMetadata refuses metadata that cannot travel as headers of its own.
func CheckMetadata(metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value)
		if err := CheckPair(key, value); err != nil {
			return err
		}
	}
	if len(metadata) > maxMetadataKeys || size > MaxMetadataBytes {
		return fmt.Errorf("%w metadata: %d keys in %d bytes, and the limit is %d in %d", ErrInvalid, len(metadata), size, maxMetadataKeys, MaxMetadataBytes)
	}
	return nil
}

// CheckPair is [CheckMetadata] for one key.
func CheckPair(key, value string) error {
	foreign := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
	}
	switch {
	case key == "" || len(key) > MaxNameBytes || strings.ContainsFunc(key, foreign):
		return fmt.Errorf("%w metadata key %.300q: a key has 1 to %d letters, digits, - and _", ErrInvalid, key, MaxNameBytes)
	case IsReserved(key):
		return fmt.Errorf("%w metadata key %q: HTTP or the protocol uses that name", ErrInvalid, key)
	case !IsText(value):
		return fmt.Errorf("%w value of metadata key %q: it has a control character or is not UTF-8", ErrInvalid, key)
	}
	return nil
}

// IsReserved reports whether a name means something as a response header or as a key of a listing.
func IsReserved(key string) bool {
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

// NewID returns an id for an object. Like CCDB's own it is a time-based UUID, but names no machine.
func NewID() string {
	var id uuid.UUID
	_, _ = rand.Read(id[8:])    // never fails
	now, _, _ := uuid.GetTime() // never fails
	binary.BigEndian.PutUint32(id[0:], uint32(now))
	binary.BigEndian.PutUint16(id[4:], uint16(now>>32))
	binary.BigEndian.PutUint16(id[6:], uint16(now>>48)&0x0fff|0x1000)
	id[8] = id[8]&0x3f | 0x80
	id[10] |= 1
	return id.String()
}

// Pattern compiles the path of a listing if it is a pattern, and else returns nil. With a "%" it is
// one of SQL, in which that stands for any text. With a "*" it is a regular expression.
func Pattern(path string) (*regexp.Regexp, error) {
	expression := path
	if strings.Contains(path, "%") {
		expression = strings.ReplaceAll(regexp.QuoteMeta(path), "%", ".*")
	} else if !strings.Contains(path, "*") {
		if path == "" {
			return nil, nil
		}
		return nil, CheckPath(path)
	}
	pattern, err := regexp.Compile("^(?:" + expression + ")$")
	if err != nil {
		return nil, fmt.Errorf("%w pattern %.300q: %w", ErrInvalid, path, err)
	}
	return pattern, nil
}

// Checksum reads a body, and returns its size and its MD5 as an object has them.
func Checksum(body io.Reader) (size int64, sum string, err error) {
	hash := md5.New()
	size, err = io.Copy(hash, body)
	return size, hex.EncodeToString(hash.Sum(nil)), err
}

// StoreIndex is the file that marks a folder as a server's, and not a snapshot.
const StoreIndex = "index.db"
