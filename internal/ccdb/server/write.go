package server

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// write handles the requests that change the store.
func (s *Server) write(w http.ResponseWriter, r *http.Request, asked request) error {
	var handle func(http.ResponseWriter, *http.Request, request) error
	switch r.Method + " " + asked.operation {
	case "POST ":
		handle = s.upload
	case "PUT ":
		handle = s.change
	case "DELETE ":
		handle = s.remove
	case "GET truncate":
		handle = s.truncate
	default:
		return httpError{http.StatusMethodNotAllowed, fmt.Errorf("%.20s is not defined for this URL", r.Method)}
	}
	if err := s.authorise(r); err != nil {
		return httpError{http.StatusForbidden, err}
	}
	if asked.operation == "" && asked.Time == ccdb.AnyTime {
		return invalid("a time must follow the path")
	}
	return handle(w, r, asked)
}

func (s *Server) authorise(r *http.Request) error {
	token, hasToken := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if hasToken && s.config.Token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(s.config.Token)) == 1 {
		return nil
	}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := peer.Addr().Unmap().WithZone("")
	allowed := slices.ContainsFunc(s.config.AllowWrite, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
	switch {
	case !allowed && hasToken:
		return errors.New("the token is wrong")
	case !allowed:
		return fmt.Errorf("writing needs the server's token, or a server that allows the address %s", address)
	// Any page can make a browser send a POST, or the GET that truncates. Over plain HTTP that GET has
	// neither Origin nor Sec-Fetch-Site, which is all that http.CrossOriginProtection looks at.
	case r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/"):
		return errors.New("a web browser can write only with the token")
	}
	return nil
}

// formBytes is the most that an upload may have besides the object.
const formBytes = 64 << 10

func (s *Server) upload(w http.ResponseWriter, r *http.Request, asked request) error {
	tooLarge := httpError{http.StatusRequestEntityTooLarge, fmt.Errorf("%s is too large: the limit is %d bytes", asked.Path, s.config.MaxBytes)}
	if r.ContentLength > s.config.MaxBytes+formBytes {
		return tooLarge
	}
	object := ccdb.Object{
		ID: cmp.Or(asked.ID, protocol.NewID()), Path: asked.Path, From: asked.Time, Until: cmp.Or(asked.until, asked.Time+1), Created: asked.created, Metadata: asked.Metadata,
	}
	if err := object.Check(); err != nil {
		return err
	}
	paced := &pacedReader{ReadCloser: r.Body, control: http.NewResponseController(w), timeout: s.config.Timeout}
	r = r.WithContext(r.Context()) // the original keeps its body, by which net/http knows that a client still waits to send
	r.Body = http.MaxBytesReader(w, paced, s.config.MaxBytes+formBytes)
	received, err := s.receive(r, &object)
	defer func() { _ = os.Remove(received) }()
	switch {
	case object.Size > s.config.MaxBytes || errors.As(err, new(*http.MaxBytesError)):
		return tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return httpError{http.StatusRequestTimeout, fmt.Errorf("less than %d KiB arrived in %v", paceBytes>>10, s.config.Timeout)}
	case errors.As(err, new(*os.PathError)):
		return err
	case err != nil:
		return httpError{http.StatusBadRequest, fmt.Errorf("an upload is multipart/form-data with exactly one part: %w", err)}
	}
	stored, err := s.store.add(object, received)
	if err != nil {
		return err
	}
	s.config.Log.Info("stored", "path", stored.Path, "id", stored.ID, "bytes", stored.Size, "from", r.RemoteAddr)
	describe(w.Header(), &stored.Object)
	w.Header().Set("Location", "/download/"+stored.ID)
	s.allowTime(w)
	w.WriteHeader(http.StatusCreated)
	return nil
}

func (s *Server) receive(r *http.Request, object *ccdb.Object) (received string, err error) {
	form, err := r.MultipartReader()
	if err != nil {
		return "", err
	}
	part, err := form.NextRawPart()
	if err != nil {
		return "", err
	}
	object.FileName, object.ContentType = part.FileName(), part.Header.Get("Content-Type")
	if err := object.Check(); err != nil {
		return "", err
	}
	if received, err = s.store.receive(object, io.LimitReader(part, s.config.MaxBytes+1)); err != nil || object.Size > s.config.MaxBytes {
		return received, err
	}
	if sent := part.Header.Get("Content-MD5"); len(sent) == len(object.MD5) && !strings.EqualFold(sent, object.MD5) {
		return received, fmt.Errorf("the part's MD5 is %s, but its header says %q", object.MD5, sent)
	}
	if _, err := form.NextRawPart(); err != io.EOF { // a wrapped EOF is a form that is cut off
		return received, cmp.Or(err, errors.New("it has several"))
	}
	return received, nil
}

func (s *Server) change(w http.ResponseWriter, r *http.Request, asked request) error {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid("%v", err)
	}
	metadata := map[string]string{}
	for key := range values {
		metadata[key] = values.Get(key)
	}
	found, _, err := s.store.lookup(asked.Query)
	if err != nil {
		return err
	}
	changed, err := s.store.change(found.ID, asked.until, metadata)
	if err != nil {
		return err
	}
	if !changed {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	s.config.Log.Info("changed", "path", found.Path, "id", found.ID, "from", r.RemoteAddr)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) remove(w http.ResponseWriter, r *http.Request, asked request) error {
	found, _, err := s.store.lookup(asked.Query)
	if err != nil {
		return err
	}
	if _, err := s.store.remove(found.Path, []string{found.ID}); err != nil {
		return err
	}
	s.config.Log.Info("deleted", "path", found.Path, "id", found.ID, "from", r.RemoteAddr)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) truncate(w http.ResponseWriter, r *http.Request, asked request) error {
	if asked.Path == "" {
		return invalid("truncate needs a path or a pattern")
	}
	paths, _, err := s.store.browse(asked.Path)
	if err != nil {
		return err
	}
	total := 0
	for _, asked.Path = range paths {
		ids, err := s.store.matches(asked.Query, 0)
		if err != nil {
			return err
		} else if len(ids) == 0 {
			continue
		}
		removed, err := s.store.remove(asked.Path, ids)
		if err != nil {
			return err
		}
		s.config.Log.Info("truncated", "path", asked.Path, "objects", removed, "from", r.RemoteAddr)
		total += removed
	}
	s.allowTime(w)
	if total == 0 {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	w.Header().Set("Deleted", fmt.Sprintf("%d objects", total))
	w.WriteHeader(http.StatusNoContent)
	return nil
}
