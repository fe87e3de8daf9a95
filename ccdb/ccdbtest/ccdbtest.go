// Package ccdbtest runs a real CCDB server on loopback inside a test.
package ccdbtest

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/server"
)

// Server is a server that loopback may write to. It ends with the test.
type Server struct {
	URL string
	// Lookups counts the HEAD requests that reached the store, and Downloads the GET requests.
	Lookups, Downloads atomic.Int64

	tb    testing.TB
	fault atomic.Pointer[Fault]
	// direct is a client of the same store that meets no fault and is not counted.
	direct *ccdb.Client
}

// Fault stands between clients and the server, to which it may pass a request on.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Status is a fault that answers every request with that status.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) }
}

// Down is a fault that drops every connection.
func Down(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// Start starts a server with an empty store.
func Start(tb testing.TB) *Server {
	tb.Helper()
	store, err := server.Open(server.Config{
		Dir: tb.TempDir(), AllowWrite: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		tb.Fatal(err)
	}
	s := &Server{tb: tb}
	counted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodHead:
			s.Lookups.Add(1)
		case http.MethodGet:
			s.Downloads.Add(1)
		}
		store.ServeHTTP(w, r)
	})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := s.fault.Load(); fault != nil && *fault != nil {
			(*fault)(w, r, counted)
		} else {
			counted(w, r)
		}
	}))
	back := httptest.NewServer(store)
	tb.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
		back.Close()
		if err := store.Close(); err != nil {
			tb.Error(err)
		}
	})
	s.URL, s.direct = front.URL, Client(tb, back.URL, ccdb.Config{})
	return s
}

// Client opens a client that is closed with the test.
func Client(tb testing.TB, base string, config ccdb.Config) *ccdb.Client {
	tb.Helper()
	client, err := ccdb.Open(base, config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(client.Close)
	return client
}

// SetFault makes requests meet a fault from now on, or none if it is nil.
func (s *Server) SetFault(fault Fault) { s.fault.Store(&fault) }

// Put stores an object, whatever the fault. It needs Path and From; Until is ccdb.Forever if 0.
func (s *Server) Put(object ccdb.Object, body []byte) *ccdb.Object {
	s.tb.Helper()
	if object.Size = int64(len(body)); object.Until == 0 {
		object.Until = ccdb.Forever
	}
	stored, err := s.direct.Upload(s.tb.Context(), object, bytes.NewReader(body))
	if err != nil {
		s.tb.Fatal(err)
	}
	return stored
}

// Objects returns the objects of a path or pattern, the newest first, whatever the fault.
func (s *Server) Objects(path string) []ccdb.Object {
	s.tb.Helper()
	listing, err := s.direct.List(s.tb.Context(), ccdb.ListQuery{Query: ccdb.Query{Path: path, Time: ccdb.AnyTime}})
	if err != nil {
		s.tb.Fatal(err)
	}
	return listing.Objects
}
