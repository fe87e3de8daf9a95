package console

import (
	"crypto/rand"
	"embed"
	"html/template"
	"io"
	"io/fs"
	"strings"
)

//go:embed web
var web embed.FS

// concatenated returns the embedded files that match the patterns, one after another.
func concatenated(patterns ...string) string {
	var all strings.Builder
	for _, pattern := range patterns {
		names, _ := fs.Glob(web, "web/"+pattern) // the patterns are sound
		for _, name := range names {
			content, _ := web.ReadFile(name) // it was just listed
			all.Write(content)
			all.WriteString("\n")
		}
	}
	return all.String()
}

// writePage writes the whole page as one file, which may load nothing from elsewhere. With a snapshot it asks no server.
func (c *Console) writePage(w io.Writer, snapshot map[string]any) error {
	page, err := template.ParseFS(web, "web/page.html")
	if err != nil {
		return err
	}
	return page.Execute(w, struct {
		Title, Nonce, Licences string
		Style                  template.CSS
		Script                 template.JS
		Snapshot               map[string]any
	}{
		c.Plan.Name, rand.Text(), concatenated("lib/LICENSE*"),
		template.CSS(concatenated("lib/*.css", "*.css")), template.JS(concatenated("lib/*.js", "*.js")), snapshot,
	})
}

// WriteReport writes a page about the workflow, once that has ended.
func (c *Console) WriteReport(w io.Writer) error {
	c.watching.Wait()
	return c.writePage(w, c.snapshot())
}
