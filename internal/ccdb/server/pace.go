package server

import (
	"io"
	"net/http"
	"time"
)

// paceBytes is how much of a body must move within the server's timeout. A large object may so take
// as long as it needs, and a client that trickles is cut off.
const paceBytes = 256 << 10

// allowTime gives the client the timeout, from now, to take what is written next.
func (s *Server) allowTime(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.config.Timeout)) // a writer without deadlines has no slow peer
}

type pacedWriter struct {
	http.ResponseWriter
	server *Server
}

func (w pacedWriter) Write(p []byte) (int, error) {
	w.server.allowTime(w.ResponseWriter)
	return w.ResponseWriter.Write(p)
}

// ReadFrom hands a file on in pieces that the kernel can still send without a copy.
func (w pacedWriter) ReadFrom(source io.Reader) (sent int64, err error) {
	rest, ok := source.(*io.LimitedReader)
	if !ok {
		return io.Copy(struct{ io.Writer }{w}, source)
	}
	for rest.N > 0 && err == nil {
		w.server.allowTime(w.ResponseWriter)
		var n int64
		n, err = io.CopyN(w.ResponseWriter, rest.R, min(rest.N, paceBytes))
		sent, rest.N = sent+n, rest.N-n
	}
	return sent, err
}

type pacedReader struct {
	io.ReadCloser
	control *http.ResponseController
	timeout time.Duration
	// credit is the bytes to go until the deadline is renewed.
	credit int
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if r.credit <= 0 {
		r.credit = paceBytes
		_ = r.control.SetReadDeadline(time.Now().Add(r.timeout)) // as in allowTime
	}
	n, err := r.ReadCloser.Read(p)
	r.credit -= n
	return n, err
}
