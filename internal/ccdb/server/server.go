// Package server is a CCDB server that O2's client, package ccdb and curl can use. It either
// stores objects durably, or is a caching proxy of another server.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// Config is how a server works. Only Dir is required; without Token and AllowWrite nobody can write.
type Config struct {
	// Dir holds the store, or a proxy's cache.
	Dir string
	// Token lets those write who send it as "Authorization: Bearer TOKEN".
	Token string
	// AllowWrite lets programs at these addresses write without a token.
	AllowWrite []netip.Prefix
	// MaxBytes is the size of the largest object, by default ccdb.DefaultMaxBytes.
	MaxBytes int64
	// Timeout is how long a client may take over its headers, and over each 256 KiB of a body in
	// either direction. It is ccdb.DefaultTimeout by default.
	Timeout time.Duration
	// Log gets writes, refusals of them, and failures. It is slog's default if nil.
	Log *slog.Logger

	// Upstream makes the server a proxy of these URLs.
	Upstream string
	// UpstreamConfig has the proxy's credentials and the size of its cache.
	UpstreamConfig ccdb.Config
	// MaxAge is how long a proxy repeats an answer without asking the upstream again.
	MaxAge time.Duration
}

// Server answers CCDB requests. It is an [http.Handler].
type Server struct {
	config Config
	// One of store and proxy is nil.
	store *store
	proxy *proxy
}

// Open opens or makes the server's folder. A store is open in one server at a time.
func Open(config Config) (s *Server, err error) {
	if config.Dir == "" {
		return nil, errors.New("the server needs a folder")
	}
	config.MaxBytes, config.Timeout = cmp.Or(config.MaxBytes, ccdb.DefaultMaxBytes), cmp.Or(config.Timeout, ccdb.DefaultTimeout)
	config.MaxBytes = min(config.MaxBytes, 1<<60) // leaves room for sums
	config.Log = cmp.Or(config.Log, slog.Default())
	s = &Server{config: config}
	if config.Upstream != "" {
		s.proxy, err = openProxy(config)
	} else {
		s.store, err = openStore(config.Dir)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close closes the store. Every acknowledged upload is safe without it.
func (s *Server) Close() error {
	if s.proxy != nil {
		s.proxy.close()
		return nil
	}
	return s.store.db.Close()
}

// Serve answers on a listener until the context ends, and then gives running requests a few seconds.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	web := &http.Server{
		Handler: s, ReadHeaderTimeout: s.config.Timeout, ReadTimeout: s.config.Timeout, WriteTimeout: s.config.Timeout, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = web.Shutdown(grace) // Close ends what is left
	return web.Close()
}

// httpError is an error with the status that it is answered with.
type httpError struct {
	status int
	error
}

func statusOf(err error) int {
	if known, ok := errors.AsType[httpError](err); ok {
		return known.status
	}
	switch {
	case errors.Is(err, ccdb.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, ccdb.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, errConflict):
		return http.StatusConflict
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return http.StatusInsufficientStorage
	}
	return http.StatusInternalServerError
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := s.route(w, r)
	if err == nil {
		return
	}
	status := statusOf(err)
	// O2's client ignores the status of an upload, so this may be the only trace of a lost object.
	if status >= http.StatusInternalServerError || status == http.StatusForbidden || !reads(r) {
		s.config.Log.Warn("refused", "status", status, "method", r.Method, "url", fmt.Sprintf("%.500s", r.URL), "from", r.RemoteAddr, "cause", err)
	}
	if file, ok := errors.AsType[*os.PathError](err); ok {
		err = fmt.Errorf("the server's disk: %w", file.Err)
	}
	s.allowTime(w)
	http.Error(w, err.Error(), status)
}

func reads(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func (s *Server) route(w http.ResponseWriter, r *http.Request) error {
	asked, err := parseRequest(r.URL.EscapedPath(), r.Header)
	if err != nil {
		return err
	}
	if asked.operation == "" && asked.Path == "" && reads(r) {
		asked.operation = "browse" // O2 asks for "/" to see whether a host is there.
	}
	if asked.operation == "" {
		if err := protocol.CheckPath(asked.Path); err != nil {
			return err
		}
	}
	switch {
	case asked.operation == "" && reads(r):
		return s.lookup(w, r, asked)
	case asked.operation == "download" && reads(r):
		return s.download(w, r, asked)
	case s.proxy != nil:
		return s.proxy.redirect(w, r)
	case (asked.operation == "browse" || asked.operation == "latest") && reads(r):
		return s.list(w, r, asked)
	}
	return s.write(w, r, asked)
}

func (s *Server) lookup(w http.ResponseWriter, r *http.Request, asked request) error {
	if asked.Time == ccdb.AnyTime && asked.ID == "" {
		asked.Time = time.Now().UnixMilli()
	}
	if s.proxy != nil {
		if asked.Time == ccdb.AnyTime {
			return s.proxy.redirect(w, r)
		}
		answer, err := s.proxy.lookup(r.Context(), asked.Query)
		if err != nil {
			return err
		}
		return s.send(w, r, &answer.Object, span{answer.HoldsFrom, answer.HoldsUntil}, func() (*os.File, error) { return s.proxy.openBody(r.Context(), answer) })
	}
	found, holds, err := s.store.lookup(asked.Query)
	if err != nil {
		return err
	}
	return s.send(w, r, &found.Object, holds, func() (*os.File, error) { return s.store.openBody(&found.Object) })
}

func (s *Server) download(w http.ResponseWriter, r *http.Request, asked request) error {
	if asked.ID == "" {
		return invalid("a download needs the object's id")
	}
	if s.proxy != nil {
		answer := s.proxy.known(asked.ID)
		if answer == nil {
			return s.proxy.redirect(w, r)
		}
		return s.send(w, r, &answer.Object, span{}, func() (*os.File, error) { return s.proxy.openBody(r.Context(), answer) })
	}
	found, err := s.store.get(asked.ID)
	if found == nil || err != nil {
		return cmp.Or(err, fmt.Errorf("%w has the id %s", ccdb.ErrNotFound, asked.ID))
	}
	return s.send(w, r, &found.Object, span{}, func() (*os.File, error) { return s.store.openBody(&found.Object) })
}

// send answers with an object. It opens the body only if the client wants it.
func (s *Server) send(w http.ResponseWriter, r *http.Request, object *ccdb.Object, holds span, open func() (*os.File, error)) error {
	known := knows(r.Header, object.ID)
	var body *os.File
	if !known && r.Method != http.MethodHead {
		var err error
		if body, err = open(); err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
	}
	s.allowTime(w)
	header := w.Header()
	describe(header, object)
	if holds != (span{}) {
		header["Cache-Valid-From"] = []string{strconv.FormatInt(holds.from, 10)}
		header["Cache-Valid-Until"] = []string{strconv.FormatInt(holds.until, 10)}
	}
	if known {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	header["Content-Type"] = []string{cmp.Or(object.ContentType, "application/octet-stream")}
	header["Accept-Ranges"] = []string{"bytes"}
	if body != nil {
		// With no time given, a date in a request cannot stand in for the ETag.
		http.ServeContent(pacedWriter{w, s}, withoutMetConditions(r, object.ID), "", time.Time{}, body)
	} else if object.Size > 0 || s.proxy == nil {
		header["Content-Length"] = []string{strconv.FormatInt(object.Size, 10)}
	}
	return nil
}

// withoutMetConditions drops an If-Match or If-Range that names the object. ServeContent would take
// them as failed, since it does not find the ETag in O2's spelling.
func withoutMetConditions(r *http.Request, id string) *http.Request {
	for _, name := range []string{"If-Match", "If-Range"} {
		if strings.Contains(r.Header.Get(name), id) {
			r = r.Clone(r.Context())
			r.Header.Del(name)
		}
	}
	return r
}

func describe(header http.Header, object *ccdb.Object) {
	object.SetHeaders(header)
	header["Content-Location"] = []string{"/download/" + object.ID}
	header["Last-Modified"] = []string{time.UnixMilli(object.Created).UTC().Format(http.TimeFormat)}
	header["Cache-Control"] = []string{"no-cache"}
	confine(header)
}

// confine keeps a browser from running what somebody has uploaded.
func confine(header http.Header) {
	header["Content-Security-Policy"] = []string{"sandbox; default-src 'none'"}
	header["X-Content-Type-Options"] = []string{"nosniff"}
}
