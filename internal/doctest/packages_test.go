package doctest

import (
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

const module = "github.com/driftline-dpl/driftline"

type goPackage struct {
	folder, name string
	imports      []string
}

// packages returns those of this module, with their imports from it.
func packages(t *testing.T) (all []goPackage) {
	t.Helper()
	// The test cache knows only what this process has read, and would keep a result after the code has changed.
	err := filepath.WalkDir(refdata.Checkout(), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command("go", "list", "-f", `{{.ImportPath}} {{.Name}} {{join .Imports " "}}`, "./...")
	command.Dir = refdata.Checkout()
	listed, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listed)) {
		words := strings.Fields(line)
		p := goPackage{folder: strings.TrimPrefix(words[0], module+"/"), name: words[1]}
		for _, imported := range words[2:] {
			if folder, ours := strings.CutPrefix(imported, module+"/"); ours {
				p.imports = append(p.imports, folder)
			}
		}
		all = append(all, p)
	}
	return all
}

// rowsOf returns the row of each folder in the first column of the page's table with that heading.
func rowsOf(t *testing.T, page, heading string) map[string]int {
	t.Helper()
	_, table, _ := strings.Cut(readPage(t, page), "\n| "+heading+" |")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string]int{}
	for row, line := range strings.Split(table, "\n")[1:] {
		for _, quoted := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(strings.Split(line, "|")[1], -1) {
			rows[quoted[1]] = row
		}
	}
	return rows
}

func readPage(t *testing.T, name string) string {
	t.Helper()
	return string(refdata.ReadFile(t, filepath.Join(refdata.Checkout(), "docs", name)))
}

func TestImportsPointDownTheTable(t *testing.T) {
	rows, used := rowsOf(t, "architecture.md", "folder"), map[string]bool{}
	rowOf := func(folder string) int {
		for above := folder; above != "."; above = path.Dir(above) {
			if row, listed := rows[above]; listed {
				used[above] = true
				return row
			}
		}
		t.Fatalf("%s is in no row of docs/architecture.md", folder)
		return 0
	}
	for _, p := range packages(t) {
		row := rowOf(p.folder)
		for _, imported := range p.imports {
			if rowOf(imported) < row {
				t.Errorf("%s imports %s, which is above it in docs/architecture.md", p.folder, imported)
			}
		}
	}
	for folder := range rows {
		if !used[folder] {
			t.Errorf("docs/architecture.md has %s, which has no package", folder)
		}
	}
}

func TestOnlyTheListedPackagesArePublic(t *testing.T) {
	listed := rowsOf(t, "api.md", "package")
	for _, p := range packages(t) {
		public := p.name != "main" && !slices.Contains(strings.Split(p.folder, "/"), "internal")
		if _, isListed := listed[p.folder]; public && !isListed {
			t.Errorf("%s is public: move it into a folder named internal, or add it to docs/api.md", p.folder)
		} else if public {
			delete(listed, p.folder)
		}
	}
	for folder := range listed {
		t.Errorf("docs/api.md has %s, which is no public package", folder)
	}
}
