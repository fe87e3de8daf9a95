package mllog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// Set is the logs in some files and folders.
type Set struct {
	Name string
	// Runs has a failed one for each file that is missing, empty or unreadable, too.
	Runs []*Run
	// Others names what lies in the folders and is plainly no log.
	Others []string

	seen []fs.FileInfo
}

// Read checks each log in the files, and in the folders with their subfolders.
func Read(paths ...string) *Set {
	set := &Set{Name: strings.Join(paths, " ")}
	for _, path := range paths {
		runs, seen := len(set.Runs), len(set.seen)
		if set.add(path, true); len(set.Runs) == runs && len(set.seen) > seen {
			set.fail(path, "the folder has no log")
		}
	}
	rejectCopies(set.Runs)
	return set
}

// Failed returns the runs that are not valid.
func (s *Set) Failed() []*Run {
	return slices.DeleteFunc(slices.Clone(s.Runs), func(run *Run) bool { return len(run.Problems) == 0 })
}

func (s *Set) fail(path string, problem any) {
	if pathErr, ok := problem.(*fs.PathError); ok {
		problem = pathErr.Err
	}
	s.Runs = append(s.Runs, &Run{Where: path, Problems: []string{fmt.Sprint(problem)}})
}

// add takes a file or folder, which the user has named or which lies in such a folder.
func (s *Set) add(path string, named bool) {
	info, err := os.Stat(path)
	switch {
	case !named && strings.HasPrefix(filepath.Base(path), "."), !named && err == nil && !info.IsDir() && !info.Mode().IsRegular():
		s.Others = append(s.Others, printable(path))
	case errors.Is(err, fs.ErrNotExist):
		s.fail(path, "it is missing")
	case err != nil:
		s.fail(path, err)
	case slices.ContainsFunc(s.seen, func(seen fs.FileInfo) bool { return os.SameFile(seen, info) }):
	case info.IsDir():
		s.seen = append(s.seen, info)
		s.addFolder(path)
	default:
		s.seen = append(s.seen, info)
		if err := s.addFile(path, named || isNamedAsLog(path)); err != nil {
			s.fail(path, err)
		}
	}
}

func (s *Set) addFolder(path string) {
	entries, err := os.ReadDir(path)
	if err != nil {
		s.fail(path, err)
	} else if len(entries) == 0 {
		s.fail(path, "the folder is empty")
	}
	for _, entry := range entries {
		s.add(filepath.Join(path, entry.Name()), false)
	}
}

func isNamedAsLog(path string) bool {
	name := strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".gz")
	return strings.Contains(name, "log") || slices.Contains([]string{"", ".txt", ".out"}, filepath.Ext(name)) && !strings.HasPrefix(name, "readme")
}

// addFile takes any file that has events. One without them is a failure if it is empty or must be a log.
func (s *Set) addFile(path string, mustBeLog bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	text := bufio.NewReader(file)
	if head, _ := text.Peek(2); string(head) == "\x1f\x8b" {
		unpacked, err := gzip.NewReader(text)
		if err != nil {
			return err
		}
		text = bufio.NewReader(unpacked)
	}
	head, err := text.Peek(512)
	if len(head) == 0 && errors.Is(err, io.EOF) {
		return errors.New("it is empty")
	}
	var runs []*Run
	utf16 := bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
	if mustBeLog || utf16 || !bytes.Contains(head, []byte{0}) { // data files may be huge
		runs = parse(path, text)
	}
	switch {
	case len(runs) > 1:
		for _, run := range runs {
			run.Where += fmt.Sprint(":", run.firstLine)
		}
	case len(runs) == 0 && mustBeLog:
		return errors.New("it has no line with " + marker + "; was the run given --mllog?")
	case len(runs) == 0:
		s.Others = append(s.Others, printable(path))
	}
	s.Runs = append(s.Runs, runs...)
	return nil
}
