package inputs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/textlines"
)

const maxEntries = 1_000_000

var (
	urlScheme  = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*://`)
	errTooMany = fmt.Errorf("the input has more than %d files", maxEntries)
)

// entry is a file to read, or the reason why a name in a list yields none.
type entry struct {
	name   string
	path   string // where to open it, if not under its name
	remote bool
	err    error
}

type expander struct {
	kind    Kind
	remote  *regexp.Regexp // or nil
	looping bool
	entries []entry
}

func (e *expander) isRemote(name string) bool {
	return urlScheme.MatchString(name) || e.remote != nil && e.remote.MatchString(name)
}

func (e *expander) append(entry entry) error {
	if len(e.entries) == maxEntries {
		return errTooMany
	}
	e.entries = append(e.entries, entry)
	return nil
}

// add expands a name that was reached through the given lists.
func (e *expander) add(name string, lists []fs.FileInfo) error {
	name = strings.TrimPrefix(name, "file://")
	if e.isRemote(name) {
		if strings.HasPrefix(name, "-") {
			return fmt.Errorf("the copy command would take the name %q for an option", name)
		}
		return e.append(entry{name: name, remote: true})
	}
	info, err := os.Stat(name)
	switch {
	case name == "-" || name == "/dev/stdin":
		return errors.New("standard input does not reach a workflow's devices; give a file or a named pipe")
	case err != nil:
		return fmt.Errorf("input %s: %w", name, errors.Unwrap(err))
	case info.IsDir():
		return e.addFolder(name)
	case info.Mode()&fs.ModeNamedPipe != 0 && e.looping:
		return fmt.Errorf("%s is a pipe, which can be read only once; leave out --loop, or save it to a file", name)
	case !info.Mode().IsRegular() || e.kind.matches(name) || !isText(name):
		return e.append(entry{name: name})
	case slices.ContainsFunc(lists, func(list fs.FileInfo) bool { return os.SameFile(list, info) }):
		return fmt.Errorf("the list %s includes itself", name)
	}
	return e.addList(name, append(lists, info))
}

// addFolder adds the files of the reader's kind below a folder, by name. Hidden ones are left out.
func (e *expander) addFolder(dir string) error {
	before := len(e.entries)
	root := dir + string(filepath.Separator) // so that a link to a folder is followed
	err := filepath.WalkDir(root, func(path string, item fs.DirEntry, err error) error {
		switch hidden := path != root && strings.HasPrefix(filepath.Base(path), "."); {
		case err != nil:
			return e.append(entry{err: err})
		case hidden && item.IsDir():
			return fs.SkipDir
		case hidden || item.IsDir() || !e.kind.matches(path):
			return nil
		}
		return e.append(entry{name: path})
	})
	if err == nil && len(e.entries) == before {
		return fmt.Errorf("the folder %s has no file named %s", dir, strings.Join(e.kind.Patterns, " or "))
	}
	return err
}

func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() //nolint:errcheck // only read
	head, err := io.ReadAll(io.LimitReader(file, 512))
	return err == nil && len(head) > 0 && strings.HasPrefix(http.DetectContentType(head), "text/")
}

// addList adds the names in a text file. A name that yields nothing becomes a failed entry, so that
// the others are still read, unless that is true of all of them.
func (e *expander) addList(path string, lists []fs.FileInfo) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	before := len(e.entries)
	lines := textlines.NewScanner(file)
	for number := 1; lines.Scan(); number++ {
		name := strings.TrimSpace(lines.Text())
		if name == "" || strings.HasPrefix(name, "#") {
			continue
		}
		name, err := e.resolve(name, filepath.Dir(path))
		if err == nil {
			err = e.add(name, lists)
		}
		if err != nil && !errors.Is(err, errTooMany) {
			err = e.append(entry{err: fmt.Errorf("%s, line %d: %w", path, number, err)})
		}
		if err != nil {
			return err
		}
	}
	switch listed := e.entries[before:]; {
	case lines.Err() != nil:
		err = lines.Err()
	case len(listed) == 0:
		err = errors.New("it names none")
	case !slices.ContainsFunc(listed, func(e entry) bool { return e.err == nil }):
		err = listed[0].err
	default:
		return nil
	}
	e.entries = e.entries[:before]
	return fmt.Errorf("%s is text, but not a usable list of files: %w", path, err)
}

// resolve finds a relative name beside its list or in the working folder.
func (e *expander) resolve(name, listDir string) (string, error) {
	if filepath.IsAbs(name) || e.isRemote(name) {
		return name, nil
	}
	beside := filepath.Join(listDir, name)
	besideInfo, besideErr := os.Stat(beside)
	hereInfo, hereErr := os.Stat(name)
	switch {
	case besideErr != nil:
		return name, nil //nolint:nilerr // the caller reports a name that is in neither place
	case hereErr == nil && !os.SameFile(besideInfo, hereInfo):
		return "", fmt.Errorf("%s is both beside the list and in the working folder; give its full path", name)
	}
	return beside, nil
}
