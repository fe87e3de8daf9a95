package server

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/ccdb"
)

// listing is written as it is read from the index, so that its length costs little memory.
type listing struct {
	objects    iter.Seq[*ccdb.Object]
	subfolders []string
	// fields are the JSON fields to keep, or empty for all.
	fields []string
}

func (s *Server) list(w http.ResponseWriter, r *http.Request, asked request) error {
	limit, err := numberIn(r.Header, "Browse-Limit")
	if err != nil {
		return err
	}
	paths, subfolders, err := s.store.browse(asked.Path)
	if err != nil {
		return err
	}
	perPath := int(limit)
	if asked.operation == "latest" {
		perPath = 1
	}
	var ids []string
	for _, asked.Path = range paths {
		more, err := s.store.matches(asked.Query, perPath)
		if err != nil {
			return err
		}
		if ids = append(ids, more...); limit > 0 && len(ids) >= int(limit) {
			ids = ids[:limit]
			break
		}
	}
	l := listing{subfolders: subfolders, fields: strings.FieldsFunc(r.Header.Get("X-Filter-Fields"), func(r rune) bool { return r == ',' || r == ' ' })}
	l.objects = func(yield func(*ccdb.Object) bool) {
		for _, id := range ids {
			found, err := s.store.get(id)
			if err != nil {
				s.config.Log.Error("listing", "id", id, "cause", err)
				panic(http.ErrAbortHandler) // the client must not take a part for the whole
			}
			if found != nil && (r.Context().Err() != nil || !yield(&found.Object)) {
				return
			}
		}
	}
	contentType, format := "text/plain", l.text
	switch accept := strings.ToLower(cmp.Or(r.URL.Query().Get("Accept"), r.Header.Get("Accept"))); {
	case strings.Contains(accept, "application/json"):
		contentType, format = "application/json", l.json
	case strings.Contains(accept, "text/html"):
		contentType, format = "text/html", l.html
	case strings.Contains(accept, "text/xml"):
		contentType, format = "text/xml", l.xml
	}
	confine(w.Header())
	w.Header().Set("Content-Type", contentType+"; charset=utf-8")
	out := bufio.NewWriterSize(pacedWriter{w, s}, 32<<10)
	format(out)
	_ = out.Flush() // only a client that has gone makes it fail
	return nil
}

func (l listing) json(w io.Writer) {
	encoder, separator := json.NewEncoder(w), ""
	fmt.Fprint(w, `{"objects":[`)
	for object := range l.objects {
		fields := object.Fields()
		if len(l.fields) > 0 {
			maps.DeleteFunc(fields, func(key string, _ any) bool { return !slices.Contains(l.fields, key) })
		}
		fmt.Fprint(w, separator)
		_ = encoder.Encode(fields)
		separator = ","
	}
	fmt.Fprint(w, `],"subfolders":`)
	_ = encoder.Encode(append([]string{}, l.subfolders...))
	fmt.Fprintln(w, "}")
}

// text ends with the subfolders, since O2 takes every line after "Subfolders:" for one.
func (l listing) text(w io.Writer) {
	for o := range l.objects {
		fmt.Fprintf(w, "ID: %s\nPath: %s\nValidity: %d - %d\nCreated: %d\nOriginal file: %s, size: %d, md5: %s, content type: %s\nMetadata:\n",
			o.ID, o.Path, o.From, o.Until, o.Created, o.FileName, o.Size, o.MD5, o.ContentType)
		for _, key := range slices.Sorted(maps.Keys(o.Metadata)) {
			fmt.Fprintf(w, "  %s = %s\n", key, o.Metadata[key])
		}
		fmt.Fprintln(w)
	}
	fmt.Fprint(w, "\nSubfolders:\n")
	for _, folder := range l.subfolders {
		fmt.Fprintf(w, "  %s\n", folder)
	}
}

func (l listing) xml(w io.Writer) {
	escape := html.EscapeString
	fmt.Fprintln(w, "<document><objects>")
	for o := range l.objects {
		fmt.Fprintf(w, `<object id="%s" path="%s" validFrom="%d" validUntil="%d" created="%d" size="%d" md5="%s" fileName="%s" contentType="%s">`,
			o.ID, escape(o.Path), o.From, o.Until, o.Created, o.Size, o.MD5, escape(o.FileName), escape(o.ContentType))
		for _, key := range slices.Sorted(maps.Keys(o.Metadata)) {
			fmt.Fprintf(w, `<metadata key="%s" value="%s"/>`, key, escape(o.Metadata[key]))
		}
		fmt.Fprintln(w, "</object>")
	}
	fmt.Fprintln(w, "</objects><folders>")
	for _, folder := range l.subfolders {
		fmt.Fprintf(w, "<path name=\"%s\"/>\n", escape(folder))
	}
	fmt.Fprintln(w, "</folders></document>")
}

func (l listing) html(w io.Writer) {
	escape := html.EscapeString
	fmt.Fprintln(w, `<!doctype html><html lang="en"><title>CCDB</title><ul>`)
	for _, folder := range l.subfolders {
		link := url.URL{Path: "/browse/" + folder}
		fmt.Fprintf(w, "<li><a href=\"%s\">%s</a>\n", escape(link.EscapedPath()), escape(folder))
	}
	fmt.Fprintln(w, "</ul><table><tr><th>path<th>id<th>valid from<th>until<th>created<th>bytes<th>metadata")
	for o := range l.objects {
		fmt.Fprintf(w, `<tr><td>%s<td><a href="/download/%s">%[2]s</a><td>%d<td>%d<td>%d<td>%d<td>`, escape(o.Path), o.ID, o.From, o.Until, o.Created, o.Size)
		for _, key := range slices.Sorted(maps.Keys(o.Metadata)) {
			fmt.Fprintf(w, "%s=%s<br>", key, escape(o.Metadata[key]))
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w, "</table></html>")
}
