package ccdb

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

const someID = "b9f985c3-b4b0-11ec-8fd3-90ce809b24ee"

func FuzzAnswer(f *testing.F) {
	f.Add("HTTP/1.1 303 See Other\r\nETag: \"" + someID + "\"\r\nValid-From: 1\r\nValid-Until: 20\r\nCache-Valid-Until: 15\r\nCache-Valid-From: 3\r\n" +
		"Content-MD5: d6eefd1884fec8478c6b08dd9af82c59\r\nLocation: alien:///a\r\nContent-Location: /download/x\r\nrunNumber: 7\r\n\r\n")
	f.Add("HTTP/1.1 304 Not Modified\r\n\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		request, _ := http.NewRequest(http.MethodHead, "http://localhost/a/10", nil)
		response, err := http.ReadResponse(bufio.NewReader(strings.NewReader(text)), request)
		if err != nil {
			return
		}
		defer func() { _ = response.Body.Close() }()
		answer, err := answerOf(response, Query{Path: "a", Time: 10}, &Answer{Object: Object{ID: someID, Until: 5}})
		if err == nil && (!answer.Covers(10) || !answer.Holds(10) || answer.HoldsUntil > answer.Until || strings.Contains(answer.ID+answer.MD5, "/")) {
			t.Errorf("accepted %+v", answer)
		}
	})
}

func FuzzListing(f *testing.F) {
	f.Add([]byte(`{"objects":[{"path":"a","ETag":"\"` + someID + `\"","Valid-From":"1","Valid-Until":2,"runNumber":"7","replicas":[]}],"subfolders":["a/b"]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		listing, err := readListing(bytes.NewReader(text))
		if err != nil {
			return
		}
		for _, object := range listing.Objects {
			var again listedObject
			encoded, _ := json.Marshal(object.Fields())
			if err := json.Unmarshal(encoded, &again); err != nil || again.ID != object.ID || again.Until != object.Until ||
				!cmp.Equal(again.Metadata, object.Metadata, cmpopts.EquateEmpty()) {
				t.Errorf("%+v comes back as %+v, %v", object, again, err)
			}
		}
	})
}

func FuzzPath(f *testing.F) {
	f.Add("TPC/Calib/PadGainFull")
	f.Add("a/../../b")
	f.Fuzz(func(t *testing.T, path string) {
		_, _ = protocol.Pattern(path)
		if protocol.CheckPath(path) == nil && (!filepath.IsLocal(path) || filepath.Clean(path) != path) {
			t.Errorf("%q is accepted", path)
		}
	})
}

func FuzzInstant(f *testing.F) {
	for _, seed := range []string{" 1546300800000 ", "Forever", "2024-11-06", "2024-11-06 12:30:00.25+01:00", "1970-01-01t00:00z"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var read, again Instant
		if read.UnmarshalText([]byte(text)) == nil && (again.UnmarshalText([]byte(read.String())) != nil || again != read || read < 0) {
			t.Errorf("%q is %d, which prints as %s", text, read, read)
		}
	})
}
