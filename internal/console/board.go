package console

import (
	"crypto/rand"
	"html/template"
	"net/http"
)

// Board is a page about something larger than one workflow, such as a farm or a job. All of it is text.
type Board struct {
	Title, Line string
	// Tone colours the line: "" if all is well, "warn" or "bad".
	Tone string
	// Done of Total is drawn as a bar, unless Total is 0.
	Done, Total int
	Tables      []Table
}

// Table is a part of a [Board]. It is left out if it has no rows.
type Table struct {
	Title   string
	Columns []string
	Rows    [][]string
}

// ServeBoard serves a page that anyone who reaches the address may read, and that renews itself.
// An address without a host is on loopback.
func ServeBoard(address string, look func() Board) (*Server, error) {
	page, err := template.ParseFS(web, "web/board.html")
	if err != nil {
		return nil, err
	}
	s, mux := new(Server), http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = page.Execute(w, struct { // fails only if the browser has left
			Board
			Nonce string
			Style template.CSS
		}{look(), rand.Text(), template.CSS(concatenated("*.css"))})
	})
	return s, s.listen(address, s.refuseOtherSites(mux))
}

// Address is where a browser finds the server.
func (s *Server) Address() string { return s.address }
