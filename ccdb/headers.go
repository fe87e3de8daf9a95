package ccdb

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// SetHeaders describes the object in a response. The names are in O2's spelling, not Go's,
// because O2's client tells case apart.
func (o *Object) SetHeaders(header http.Header) {
	for key, value := range o.Metadata {
		header[key] = []string{value}
	}
	header["path"] = []string{o.Path}
	header["ETag"] = []string{`"` + o.ID + `"`}
	header["Valid-From"] = []string{strconv.FormatInt(o.From, 10)}
	header["Valid-Until"] = []string{strconv.FormatInt(o.Until, 10)}
	header["Created"] = []string{strconv.FormatInt(o.Created, 10)}
	header["Content-Disposition"] = []string{o.disposition()}
	if o.MD5 != "" {
		header["Content-MD5"] = []string{o.MD5}
	}
	if o.InitialUntil != 0 {
		header["InitialValidityLimit"] = []string{strconv.FormatInt(o.InitialUntil, 10)}
	}
}

func (o *Object) disposition() string {
	return `inline;filename="` + strings.ReplaceAll(strings.ReplaceAll(o.FileName, `\`, `\\`), `"`, `\"`) + `"`
}

// objectOf reads an object's description from the headers of a response.
func objectOf(path string, header http.Header) (Object, error) {
	object := Object{Path: path, ContentType: header.Get("Content-Type"), Metadata: map[string]string{}}
	var ok bool
	if object.ID, ok = protocol.ParseID(header.Get("ETag")); !ok {
		return object, fmt.Errorf("the answer's ETag %.100q is no UUID", header.Get("ETag"))
	}
	var err error
	if object.From, object.Until, err = validityOf(header); err != nil {
		return object, err
	}
	object.Created, object.InitialUntil = number(header, "Created"), number(header, "InitialValidityLimit")
	if object.MD5, err = checksumOf(header); err != nil {
		return object, err
	}
	if _, parameters, err := mime.ParseMediaType(header.Get("Content-Disposition")); err == nil && protocol.IsText(parameters["filename"]) {
		object.FileName = parameters["filename"]
	}
	for key, values := range header {
		if protocol.CheckPair(key, values[0]) == nil {
			object.Metadata[key] = values[0]
		}
	}
	return object, nil
}

// checksumOf reads Content-MD5, which CCDB gives in hex, and other servers of replicas in base64. It may be missing.
func checksumOf(header http.Header) (string, error) {
	text := header.Get("Content-MD5")
	sum, err := hex.DecodeString(text)
	if err != nil {
		sum, err = base64.StdEncoding.DecodeString(text)
	}
	if err != nil || text != "" && len(sum) != md5.Size {
		return "", fmt.Errorf("the answer's Content-MD5 %.100q is no checksum", text)
	}
	return hex.EncodeToString(sum), nil
}

func validityOf(header http.Header) (from, until int64, err error) {
	from, fromErr := strconv.ParseInt(header.Get("Valid-From"), 10, 64)
	until, untilErr := strconv.ParseInt(header.Get("Valid-Until"), 10, 64)
	if fromErr != nil || untilErr != nil {
		return 0, 0, fmt.Errorf("Valid-From %.30q and Valid-Until %.30q are not both numbers", header.Get("Valid-From"), header.Get("Valid-Until"))
	}
	return from, until, nil
}

// number returns a header's value, or 0 if it has none that is a number.
func number(header http.Header, name string) int64 {
	value, _ := strconv.ParseInt(header.Get(name), 10, 64)
	return value
}

func (q Query) header() http.Header {
	header := http.Header{}
	if q.NotBefore != 0 {
		header.Set("If-Not-Before", strconv.FormatInt(q.NotBefore, 10))
	}
	if q.NotAfter != 0 {
		header.Set("If-Not-After", strconv.FormatInt(q.NotAfter, 10))
	}
	return header
}
