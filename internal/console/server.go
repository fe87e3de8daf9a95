package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

const (
	mostConnections = 128
	requestTimeout  = 10 * time.Second
)

// Server serves a console.
type Server struct {
	*Console
	http *http.Server
	// host is the name that the user gave, and address is where a browser finds the server.
	host, address string
	keys          keyring
}

// Listen serves the console and the metrics. An address without a host is on loopback.
func (c *Console) Listen(address string, metrics http.Handler) (*Server, error) {
	s, mux := &Server{Console: c}, http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", s.health)
	mux.Handle("/", s.refuseOtherSites(s.routes()))
	if err := s.listen(address, mux); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Server) listen(address string, handler http.Handler) error {
	if _, err := strconv.Atoi(address); err == nil {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	s.host = cmp.Or(host, "127.0.0.1")
	listener, err := net.Listen("tcp", net.JoinHostPort(s.host, port))
	if err != nil {
		return err
	}
	bound := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		s.host, _ = os.Hostname() // without one the user still has the port
	}
	s.address = "http://" + net.JoinHostPort(s.host, strconv.Itoa(bound.Port))
	s.http = &http.Server{Handler: handler, ReadTimeout: requestTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = s.http.Serve(netutil.LimitListener(listener, mostConnections)) }() // until Close
	return nil
}

// Invite returns the console's address with a token that gives one browser control.
func (s *Server) Invite() string { return s.address + "/#token=" + s.keys.newToken() }

// Close ends all connections.
func (s *Server) Close() { _ = s.http.Close() }

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = s.writePage(w, nil) // fails only if the browser has left
	})
	mux.Handle("GET /api/graph", answer(func(*http.Request) any { return s.graph() }))
	mux.Handle("GET /api/state", answer(func(r *http.Request) any {
		after, _ := strconv.ParseFloat(r.FormValue("after"), 64) // by default all
		return s.state(after)
	}))
	mux.Handle("GET /api/plots", answer(func(r *http.Request) any { return s.plots(r.URL.Query()) }))
	mux.HandleFunc("POST /api/login", s.keys.login)
	// Options and logs may hold what is not for every user of the machine.
	mux.Handle("GET /api/details", s.keys.guard(answer(func(r *http.Request) any { return s.details(r.FormValue("name")) })))
	mux.Handle("POST /api/start", s.keys.guard(s.command("start")))
	mux.Handle("POST /api/stop", s.keys.guard(s.command("stop")))
	return mux
}

func answer(value func(*http.Request) any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value(r)) // fails only if the browser has left
	}
}

func (s *Server) command(verb string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		run, err := strconv.ParseUint(cmp.Or(strings.TrimSpace(r.URL.Query().Get("run")), "0"), 10, 32)
		if err != nil {
			http.Error(w, "the run number is not a whole number below 2^32", http.StatusBadRequest)
		} else if reply := s.Node.Command(r.Context(), &control.Request{Verb: verb, Run: uint32(run)}); reply.Error != "" {
			http.Error(w, reply.Error, http.StatusConflict)
		} else {
			answer(func(*http.Request) any { return reply.Status.State })(w, r)
		}
	}
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	if status := s.Node.Status(); status.Stalled || status.State == supervisor.Error {
		http.Error(w, status.Reason, http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(w, status.State)
	}
}

// refuseOtherSites keeps pages of other origins from commanding the console, framing it,
// or reading it through a name of theirs that resolves to this machine.
func (s *Server) refuseOtherSites(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	machine, _ := os.Hostname() // the other names still work
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := (&url.URL{Host: r.Host}).Hostname()
		if net.ParseIP(name) == nil && !slices.ContainsFunc([]string{"localhost", s.host, machine}, func(ours string) bool { return strings.EqualFold(name, ours) }) {
			http.Error(w, "this console answers only to its address, to localhost and to "+s.host, http.StatusForbidden)
			return
		}
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}
