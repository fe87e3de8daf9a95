package ccdb_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
)

const gainPath = "TPC/Calib/PadGainFull"

func lookup(t *testing.T, client *ccdb.Client, query ccdb.Query, known *ccdb.Answer) *ccdb.Answer {
	t.Helper()
	answer, err := client.Lookup(t.Context(), query, known)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func read(t *testing.T, client *ccdb.Client, query ccdb.Query) string {
	t.Helper()
	body, err := client.Read(t.Context(), lookup(t, client, query, nil))
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not name %q", err, word)
		}
	}
}

func TestNewestObjectWinsAndTheAnswerSaysHowLong(t *testing.T) {
	server := ccdbtest.Start(t)
	wide := server.Put(ccdb.Object{Path: gainPath, From: 100, Until: 1000, Metadata: map[string]string{ccdb.KeyRun: "7", "note": "a/b c+d=é%"}}, []byte("wide"))
	server.Put(ccdb.Object{Path: gainPath, From: 400, Until: 500}, []byte("narrow"))
	client := ccdbtest.Client(t, server.URL+"/", ccdb.Config{CacheDir: t.TempDir()})

	first := lookup(t, client, ccdb.Query{Path: gainPath, Time: 200}, nil)
	if run, _ := first.Meta(ccdb.KeyRun); first.ID != wide.ID || first.Created != wide.Created || first.HoldsFrom != 100 || first.HoldsUntil != 400 || run != "7" {
		t.Errorf("at 200: %+v", first)
	}
	if again := lookup(t, client, ccdb.Query{Path: gainPath, Time: 700}, first); !again.Unchanged || again.HoldsFrom != 500 || again.HoldsUntil != 1000 {
		t.Errorf("at 700: %+v", again)
	}
	if other := lookup(t, client, ccdb.Query{Path: gainPath, Time: 400}, first); other.Unchanged {
		t.Errorf("at 400: %+v", other)
	}
	for want, query := range map[string]ccdb.Query{
		"narrow": {Path: gainPath, Time: 499},
		"wide":   {Path: gainPath, Time: 499, Metadata: wide.Metadata},
	} {
		if got := read(t, client, query); got != want {
			t.Errorf("%v gives %q, want %q", query, got, want)
		}
	}
	_, err := client.Lookup(t.Context(), ccdb.Query{Path: gainPath, Time: 1000}, first)
	wantError(t, err, ccdb.ErrNotFound, gainPath, "1000", server.URL)
	_, err = client.Lookup(t.Context(), ccdb.Query{Path: gainPath, Time: 200, NotAfter: wide.Created - 1}, nil)
	wantError(t, err, ccdb.ErrNotFound)
}

func TestLookupOutlastsAnOutageAndSaysWhy(t *testing.T) {
	for why, fault := range map[string]ccdbtest.Fault{"503": ccdbtest.Status(http.StatusServiceUnavailable), "EOF": ccdbtest.Down} {
		server := ccdbtest.Start(t)
		server.Put(ccdb.Object{Path: gainPath}, []byte("gain"))
		server.SetFault(fault)
		var waits atomic.Int32
		client := ccdbtest.Client(t, server.URL, ccdb.Config{OnWait: func(err error) {
			if strings.Contains(err.Error(), why) && strings.Contains(err.Error(), server.URL) && waits.Add(1) == 3 {
				server.SetFault(nil)
			}
		}})
		if got := read(t, client, ccdb.Query{Path: gainPath}); got != "gain" || waits.Load() != 3 {
			t.Errorf("%s: got %q after %d waits", why, got, waits.Load())
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
