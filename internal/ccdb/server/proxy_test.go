package server

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
)

// upstream is a store that counts what it is asked.
type upstream struct {
	*Server
	url                string
	lookups, downloads atomic.Int64
	down               atomic.Bool
}

func startUpstream(tb testing.TB) *upstream {
	s, err := Open(Config{Dir: tb.TempDir(), AllowWrite: loopback, Log: slog.New(slog.DiscardHandler)})
	check(tb, err)
	u := &upstream{Server: s}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case u.down.Load():
			panic(http.ErrAbortHandler)
		case r.Method == http.MethodHead:
			u.lookups.Add(1)
		case strings.HasPrefix(r.URL.Path, "/download/"):
			u.downloads.Add(1)
		}
		s.ServeHTTP(w, r)
	}))
	tb.Cleanup(func() {
		web.Close()
		check(tb, s.Close())
	})
	u.url = web.URL
	return u
}

// crowd has 250 clients ask at once for one object, each for its own time; every other one is not ours.
func crowd(tb testing.TB, url, body string) {
	var clients sync.WaitGroup
	for i := range int64(250) {
		clients.Go(func() {
			if got, err := ask(tb, url, i); err != nil || string(got) != body {
				tb.Errorf("client %d got %d bytes and %v", i, len(got), err)
			}
		})
	}
	clients.Wait()
}

func ask(tb testing.TB, url string, time int64) ([]byte, error) {
	if time%2 == 0 {
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(fmt.Sprint(url, "/gain/", time))
		if err != nil {
			return nil, err
		}
		defer func() { _ = response.Body.Close() }()
		return io.ReadAll(response.Body)
	}
	client, err := ccdb.Open(url, ccdb.Config{})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	answer, err := client.Lookup(tb.Context(), ccdb.Query{Path: "gain", Time: time}, nil)
	if err != nil {
		return nil, err
	}
	return client.Read(tb.Context(), answer)
}

func TestColdProxyFetchesOnce(t *testing.T) {
	u, body, dir := startUpstream(t), strings.Repeat("gain", 1<<15), t.TempDir()
	put(t, u.store, ccdb.Object{Path: "gain", Until: 1000, Metadata: map[string]string{ccdb.KeyRun: "7"}}, body)
	for range 2 { // the second proxy is the first after a restart
		if crowd(t, start(t, Config{Dir: dir, Upstream: u.url}), body); u.downloads.Load() != 1 {
			t.Errorf("%d downloads", u.downloads.Load())
		}
	}
}

func TestSharedLookupsGiveEachTimeItsObject(t *testing.T) {
	u := startUpstream(t)
	for from := int64(0); from < 40; from += 4 {
		put(t, u.store, ccdb.Object{Path: "gain", From: from, Until: from + 2}, fmt.Sprint(from))
	}
	url := start(t, Config{Upstream: u.url})
	var clients sync.WaitGroup
	for time := range int64(40) {
		clients.Go(func() {
			body, err := ask(t, url, time)
			got, want := fmt.Sprint(string(body), " ", err), fmt.Sprint(time/4*4, " <nil>")
			if time%4 < 2 && got != want || time%4 >= 2 && !strings.Contains(got, fmt.Sprint("no object gain at time ", time)) {
				t.Errorf("at %d: %s", time, got)
			}
		})
	}
	clients.Wait()
}

func TestProxyIsNeverStaleUnlessAsked(t *testing.T) {
	u := startUpstream(t)
	url, lazy := start(t, Config{Upstream: u.url}), start(t, Config{Upstream: u.url, MaxAge: time.Hour})
	curl(t, has("404 Not Found"), url+"/gain/5")
	curl(t, has("307 Temporary", "201 Created"), "--location", "-F", "send=old", url+"/gain/0/100/runNumber=7/JIRA=O2-1")
	id := idIn(t, curl(t, has("\nrunNumber: 7\r", "\nJIRA: O2-1\r", "\nContent-MD5: ", "\nCache-Valid-Until: 100\r", "\r\n\r\nold"), url+"/gain/5"))
	curl(t, has("304 Not Modified"), url+"/gain/6", "-H", "If-None-Match: "+id)
	curl(t, has("ID: "+id), "--location", url+"/browse/gain")
	curl(t, has("\r\n\r\nold"), lazy+"/gain/5")

	curl(t, has("204 "), "-X", "PUT", u.url+"/gain/5/50?runNumber=8")
	curl(t, has("\nrunNumber: 8\r", "\nValid-Until: 50\r"), url+"/gain/5")
	curl(t, has("201 Created"), "-F", "send=new", u.url+"/gain/0/200")
	curl(t, has("\r\n\r\nnew"), url+"/gain/5")
	curl(t, has("\r\n\r\nold"), lazy+"/gain/99")
	curl(t, has("\r\n\r\nnew"), lazy+"/gain/100")
	u.down.Store(true)
	curl(t, has("502 Bad Gateway", u.url), url+"/gain/5")
}

func TestRefusalOfOneTimeIsNotSharedWithAnother(t *testing.T) {
	u, arrived := startUpstream(t), make(chan struct{})
	put(t, u.store, ccdb.Object{Path: "gain", Until: 1000}, "gain")
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/gain/2000" {
			u.ServeHTTP(w, r)
			return
		}
		close(arrived)
		time.Sleep(200 * time.Millisecond) // for the second client to join this request
		w.WriteHeader(http.StatusForbidden)
	}))
	defer front.Close()
	url := start(t, Config{Upstream: front.URL})
	var refused sync.WaitGroup
	defer refused.Wait()
	refused.Go(func() { _, _ = ask(t, url, 2000) })
	<-arrived
	if got, err := ask(t, url, 1); err != nil || string(got) != "gain" {
		t.Errorf("got %q, %v", got, err)
	}
}
