package ccdb_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveText(t *testing.T, text string) string {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
}

// production answers lookups as CERN's server does: with a redirect to the grid, and a bare 304.
func production(replicas ...string) http.HandlerFunc {
	const body = "gain"
	object := ccdb.Object{ID: protocol.NewID(), Until: 1000, Created: 5}
	_, object.MD5, _ = protocol.Checksum(strings.NewReader(body))
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Get("HTTPOnly") == "true":
			fmt.Fprint(w, body)
		case strings.HasPrefix(r.URL.Path, "/download/"):
			http.NotFound(w, r)
		case r.Header.Get("If-None-Match") == `"`+object.ID+`"`:
			w.WriteHeader(http.StatusNotModified)
		default:
			object.SetHeaders(w.Header())
			w.Header()["Location"], w.Header()["Content-Location"] = []string{"alien:///alice/data/CCDB/x"}, replicas
			w.WriteHeader(http.StatusSeeOther)
		}
	}
}

var gainQuery = ccdb.Query{Path: gainPath, Time: 10}

func TestReplicasAreTriedUntilOneIsSound(t *testing.T) {
	good := serveText(t, "gain")
	moved := serve(t, http.RedirectHandler(good, http.StatusTemporaryRedirect).ServeHTTP)
	local := filepath.Join(t.TempDir(), "gain")
	check(t, os.WriteFile(local, []byte("gain"), 0o666))
	for name, replicas := range map[string][]string{
		"past bad ones": {"file://" + local, serve(t, http.NotFound), serveText(t, "gaim"), moved},
		"only the grid": nil,
	} {
		client := ccdbtest.Client(t, serve(t, production(replicas...)), ccdb.Config{Patience: -1})
		if got := read(t, client, gainQuery); got != "gain" {
			t.Errorf("%s: got %q", name, got)
		}
		again := lookup(t, client, ccdb.Query{Path: gainPath, Time: 20}, lookup(t, client, gainQuery, nil))
		if !again.Unchanged || again.Until != 1000 || !again.Holds(20) || again.Holds(21) {
			t.Errorf("%s: without Cache-Valid-Until, a 304 gives %+v", name, again)
		}
	}
}

func TestBadBodiesAreRefusedByName(t *testing.T) {
	endless := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	})
	circle := serve(t, http.RedirectHandler("/again", http.StatusFound).ServeHTTP)
	for replica, want := range map[string]string{serveText(t, "gaim"): "corrupt", endless: "too large: the limit is 100", circle: "redirects"} {
		cache := t.TempDir()
		client := ccdbtest.Client(t, serve(t, production(replica)), ccdb.Config{MaxBytes: 100, CacheDir: cache})
		answer := lookup(t, client, gainQuery, nil)
		_, err := client.Read(t.Context(), answer)
		wantError(t, err, nil, want, gainPath, answer.ID)
		if files, _ := filepath.Glob(cache + "/*.*"); files != nil {
			t.Errorf("the cache kept %v", files)
		}
	}
}

func TestWrongAnswersAreRefused(t *testing.T) {
	server := serve(t, production())
	for _, c := range []struct {
		base  string
		query ccdb.Query
		want  string
	}{
		{server, ccdb.Query{Path: gainPath, Time: 1000}, "valid only from 0 until 1000"},
		{server, ccdb.Query{Path: gainPath, NotAfter: 4}, "created at 5"},
		{serveText(t, "<html>"), gainQuery, "is this a CCDB server"},
		{server, ccdb.Query{Path: "TPC/../x"}, "invalid path"},
		{server, ccdb.Query{Path: gainPath, Metadata: map[string]string{"a": "b\r\nX: y"}}, "control character"},
	} {
		_, err := ccdbtest.Client(t, c.base, ccdb.Config{}).Lookup(t.Context(), c.query, nil)
		wantError(t, err, nil, c.want)
	}
}

func TestSeveralHosts(t *testing.T) {
	first, second := ccdbtest.Start(t), ccdbtest.Start(t)
	second.Put(ccdb.Object{Path: gainPath}, []byte("any run"))
	second.Put(ccdb.Object{Path: gainPath, Metadata: map[string]string{ccdb.KeyRun: "1"}}, []byte("run 1"))
	second.Put(ccdb.Object{Path: gainPath, Metadata: map[string]string{ccdb.KeyRun: "2"}}, []byte("run 2"))
	client := ccdbtest.Client(t, first.URL+" ; "+second.URL+",", ccdb.Config{Patience: -1})
	ofRun := func(run string) ccdb.Query {
		return ccdb.Query{Path: gainPath, Metadata: map[string]string{ccdb.KeyRun: run}}
	}
	for _, fault := range []ccdbtest.Fault{nil, ccdbtest.Down} {
		if first.SetFault(fault); read(t, client, ofRun("1")) != "run 1" {
			t.Error("the second host was asked without the filter")
		}
	}
	// The host that is down may have it.
	if _, err := client.Lookup(t.Context(), ofRun("3"), nil); !ccdb.IsTransient(err) {
		t.Errorf("got %v", err)
	}
}

func TestSilenceEndsAnAttempt(t *testing.T) {
	server := ccdbtest.Start(t)
	server.Put(ccdb.Object{Path: gainPath}, []byte("gain"))
	var stalled, told atomic.Bool
	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet || stalled.Swap(true) {
			next.ServeHTTP(w, r)
			return
		}
		fmt.Fprint(w, "ga")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	client := ccdbtest.Client(t, server.URL, ccdb.Config{Timeout: 400 * time.Millisecond, OnWait: func(why error) {
		told.CompareAndSwap(false, strings.Contains(why.Error(), "no answer for"))
	}})
	if got := read(t, client, gainQuery); got != "gain" || !told.Load() {
		t.Errorf("got %q; told of the silence: %v", got, told.Load())
	}
}

func TestCredentialsGoOnlyToTheNamedServer(t *testing.T) {
	credentials := make(chan string, 10)
	serveTLS := func(name string, handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			credentials <- fmt.Sprintf("%s %d %q", name, len(r.TLS.PeerCertificates), r.Header.Get("Authorization"))
			handler(w, r)
		}))
		server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server
	}
	replica := serveTLS("replica", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "gain") })
	named := serveTLS("named", production(replica.URL))
	key, err := x509.MarshalPKCS8PrivateKey(named.TLS.Certificates[0].PrivateKey)
	check(t, err)
	file := filepath.Join(t.TempDir(), "user.pem")
	check(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: named.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	read(t, ccdbtest.Client(t, named.URL, ccdb.Config{Token: "secret", CertFile: file, CAFile: file}), gainQuery)
	if got, want := <-credentials+", "+<-credentials, `named 1 "Bearer secret", replica 0 ""`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	_, err = ccdbtest.Client(t, named.URL, ccdb.Config{}).Lookup(t.Context(), gainQuery, nil)
	wantError(t, err, nil, "unknown authority")
}

func TestUploadStoresOnceWhenRepliesAreLost(t *testing.T) {
	server := ccdbtest.Start(t)
	var posts atomic.Int32
	server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPost {
			next.ServeHTTP(w, r)
			return
		}
		if posts.Add(1) == 1 {
			_, _ = io.CopyN(io.Discard, r.Body, 10) // the request is lost
		} else {
			next.ServeHTTP(httptest.NewRecorder(), r) // the reply is
		}
		panic(http.ErrAbortHandler)
	})
	stored, err := ccdbtest.Client(t, server.URL, ccdb.Config{}).Upload(t.Context(), ccdb.Object{Path: gainPath, Until: 5, Size: 4}, strings.NewReader("gain"))
	check(t, err)
	if objects := server.Objects(gainPath); len(objects) != 1 || objects[0].ID != stored.ID || posts.Load() != 2 {
		t.Errorf("%d requests stored %+v", posts.Load(), objects)
	}
}

func TestUploadRefusals(t *testing.T) {
	other := ccdbtest.Start(t)
	for want, base := range map[string]string{
		"403 Forbidden":    serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }),
		"gave up after":    serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }),
		"answered 200":     serveText(t, "please log in"),
		"name that server": serve(t, http.RedirectHandler(other.URL+"/"+gainPath+"/0/5", http.StatusTemporaryRedirect).ServeHTTP),
		"one server":       other.URL + "," + other.URL,
	} {
		client := ccdbtest.Client(t, base, ccdb.Config{Patience: 100 * time.Millisecond})
		_, err := client.Upload(t.Context(), ccdb.Object{Path: gainPath, Until: 5, Size: 4}, strings.NewReader("gain"))
		wantError(t, err, nil, want, base)
	}
	if objects := other.Objects(gainPath); len(objects) > 0 {
		t.Errorf("a server that was not named got %v", objects)
	}
}

func TestOpenRefusals(t *testing.T) {
	store := t.TempDir()
	check(t, os.WriteFile(filepath.Join(store, protocol.StoreIndex), nil, 0o666))
	for base, want := range map[string]string{
		",": "no CCDB server", "localhost:8080": "starts with http://", "ftp://localhost": "not of the form", "http://": "not of the form",
		"http://me:secret@localhost": "password", "http://me:se,cret@localhost": "password", store: "store of a server", filepath.Join(store, protocol.StoreIndex): "is a file",
	} {
		_, err := ccdb.Open(base, ccdb.Config{})
		if wantError(t, err, nil, want); strings.Contains(err.Error(), "me:se") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}
