package inputs

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/driftline-dpl/driftline/dpl"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var raw = Kind{Patterns: []string{"*.tf"}}

type fakeCall struct {
	events   *[]string
	stopping chan struct{}
}

func (c *fakeCall) BadInput(cause error)      { *c.events = append(*c.events, "bad: "+cause.Error()) }
func (c *fakeCall) Wait(string) func()        { return func() {} }
func (c *fakeCall) Stopping() <-chan struct{} { return c.stopping }

// enter makes a working folder with the given names and contents.
func enter(t *testing.T, namesAndContents ...string) {
	t.Chdir(t.TempDir())
	for file := range slices.Chunk(namesAndContents, 2) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file[0]), 0o777), os.WriteFile(file[0], []byte(file[1]), 0o777)); err != nil {
			t.Fatal(err)
		}
	}
}

func open(t *testing.T, options Options) *Queue {
	queue, err := options.Open(raw)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(queue.Close)
	return queue
}

// expect reads the queue to its end, and compares the names, contents and bad inputs.
func expect(t *testing.T, options Options, want ...string) {
	t.Helper()
	var events []string
	for queue := open(t, options); ; {
		file, err := queue.Next(t.Context(), &fakeCall{events: &events})
		if errors.Is(err, dpl.ErrEndOfStream) {
			break
		}
		content, readErr := os.ReadFile(file.Path)
		if err = errors.Join(err, readErr); err != nil {
			t.Fatal(err)
		}
		events = append(events, file.Name+"="+string(content))
	}
	if diff := cmp.Diff(want, events); diff != "" {
		t.Error(diff)
	}
}

func TestFoldersAndLoops(t *testing.T) {
	enter(t, "in/b.TF", "b", "in/a.tf", "a", "in/._a.tf", "", "in/c.tf.part", "", "in/run/d.tf", "d", "in/.old/e.tf", "", "odd.dat", "\x00")
	if err := os.Symlink("in", "link"); err != nil {
		t.Fatal(err)
	}
	once := []string{"odd.dat=\x00", "link/a.tf=a", "link/b.TF=b", "link/run/d.tf=d"}
	expect(t, Options{Inputs: []string{"odd.dat", "link"}, Loop: 2}, slices.Concat(once, once)...)
}

func TestPipeCannotLoop(t *testing.T) {
	options := Options{Inputs: []string{filepath.Join(t.TempDir(), "pipe")}, Loop: 1}
	if err := errors.Join(syscall.Mkfifo(options.Inputs[0], 0o600), options.Check(raw)); err != nil {
		t.Fatal(err)
	}
	options.Loop = 2
	if err := options.Check(raw); err == nil || !strings.Contains(err.Error(), "read only once") {
		t.Errorf("got %v", err)
	}
}

func TestLists(t *testing.T) {
	enter(t, "a b.tf", "a", "lists/b.tf", "b", "c.tf", "", "lists/c.tf", "",
		"lists/all", "\ufeff# runs\r\n  a b.tf \r\n\r\nb.tf\r\ngone.tf\r\nc.tf\r\nmore.txt",
		"lists/more.txt", "\xff\xfea\x00l\x00l\x00\n\x00b\x00.\x00t\x00f\x00")
	expect(t, Options{Inputs: []string{"lists/all"}, Loop: 1},
		"a b.tf=a", "lists/b.tf=b",
		"bad: lists/all, line 5: input gone.tf: no such file or directory",
		"bad: lists/all, line 6: c.tf is both beside the list and in the working folder; give its full path",
		"bad: lists/more.txt, line 1: the list lists/all includes itself",
		"lists/b.tf=b")
}

func TestRefusals(t *testing.T) {
	enter(t, "a.tf", "", "empty/x", "", "notes.md", "Dear all,\n", "blank.txt", "\n")
	for _, c := range []struct{ input, command, want string }{
		{"gone.tf", "", "input gone.tf: no such file"},
		{"/dev/stdin", "", "give a file or a named pipe"},
		{"empty", "", "has no file named *.tf"},
		{"notes.md", "", "not a usable list of files: notes.md, line 1: input Dear all,: no such file"},
		{"blank.txt", "", "it names none"},
		{"alien:///a.tf", "", "set the reader's option copy-command"},
		{"a.tf", "cp ?src", "it needs ?src"},
		{"a.tf", "cp ?src ?dst && true", "without a shell"},
		{"a.tf", "sh -c 'cp ?src ?dst'", "could run as code"},
		{"a.tf", "cp '?src ?dst", "invalid command line"},
		{"a.tf", "./no-such-copier ?src ?dst", "no-such-copier"},
	} {
		options := Options{Inputs: []string{c.input}, CopyCommand: c.command, Loop: 1}
		if err := options.Check(raw); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if err := (&Options{Inputs: []string{"a.tf"}}).Check(raw); err == nil || !strings.Contains(err.Error(), "--loop is 0") {
		t.Errorf("no loops: %v", err)
	}
}

func TestEndlessLoopEndsIfNothingYieldsATimeframe(t *testing.T) {
	enter(t, "a.tf", "")
	queue, call := open(t, Options{Inputs: []string{"a.tf"}, Loop: Endless}), &fakeCall{}
	for range 3 {
		call = &fakeCall{}
		if _, err := queue.Next(t.Context(), call); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := queue.Next(t.Context(), call); !errors.Is(err, dpl.ErrEndOfStream) {
		t.Errorf("the same call got the file again (%v)", err)
	}
}

const copyScript = `#!/bin/sh
printf '%s\n' "$1" >> log
case "$1" in
*broken) echo partial > "$2"; echo "no such object" >&2; exit 54;;
*flaky) test -e "$2" && exit 1; test -e tried || { touch tried "$2"; exit 1; };;
*silent) exit 0;;
*slow) sleep 60;;
esac
printf '%s' "$GREETING" > "$2"
`

func remoteOptions(t *testing.T, names ...string) Options {
	enter(t, "copy", copyScript, "scratch/.keep", "")
	t.Cleanup(func() {
		if left, _ := filepath.Glob("scratch/driftline*"); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	return Options{Inputs: names, Loop: 1, CopyCommand: "GREETING=hi ./copy ?src ?dst", CopyDir: "scratch", RemotePattern: "^/eos/"}
}

func expectLog(t *testing.T, want ...string) {
	t.Helper()
	log, _ := os.ReadFile("log")
	got := strings.Split(strings.TrimSpace(string(log)), "\n")
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Error(diff)
	}
}

func TestCopiesAreRetriedAndNamesStayText(t *testing.T) {
	const odd = `alien:///a b;$(echo c) "'?dst`
	options := remoteOptions(t, odd, "root://broken", "/eos/flaky", "root://silent")
	options.CopyRetries, options.ReadAhead = 1, 3
	expect(t, options, odd+"=hi",
		`bad: root://broken: the copy failed (try 2 of 2): ./copy: exit status 54: "no such object"`,
		"/eos/flaky=hi",
		"bad: root://silent: the copy failed (try 2 of 2): ./copy succeeded, but wrote no file")
	expectLog(t, odd, "root://broken", "root://broken", "/eos/flaky", "/eos/flaky", "root://silent", "root://silent")
}

func TestReadAheadIsBounded(t *testing.T) {
	options := remoteOptions(t, "x://1", "x://2", "x://3", "x://4")
	options.ReadAhead = 2
	queue := open(t, options)
	if _, err := queue.Next(t.Context(), &fakeCall{}); err != nil {
		t.Fatal(err)
	}
	for _, in := range queue.upcoming {
		<-in.ready
	}
	expectLog(t, "x://1", "x://2", "x://3")
}

func TestSlowCopies(t *testing.T) {
	options := remoteOptions(t, "x://slow")
	call := &fakeCall{stopping: make(chan struct{})}
	close(call.stopping)
	if _, err := open(t, options).Next(t.Context(), call); !errors.Is(err, dpl.ErrEndOfStream) {
		t.Errorf("after a stop: %v", err)
	}
	options.CopyTimeout = 50 * time.Millisecond
	expect(t, options, "bad: x://slow: the copy failed (try 1 of 1): ./copy: not done after 50ms (option copy-timeout)")
}

func FuzzList(f *testing.F) {
	f.Add("a.tf\r\n# comment\nlist\nroot://b\n")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ReplaceAll(text, "://", ""), "/") || strings.ContainsAny(text, "\x00") ||
			strings.Contains(text, "..") || strings.Contains(text, "file:") {
			t.Skip("could name something outside the test's folder")
		}
		enter(t, "a.tf", "", "list", text)
		entries, _, err := (&Options{Inputs: []string{"list"}, Loop: 1, CopyCommand: "true ?src ?dst"}).plan(raw)
		if err == nil && !slices.ContainsFunc(entries, func(e entry) bool { return e.err == nil && e.name != "" }) {
			t.Errorf("accepted with nothing to read: %v", entries)
		}
	})
}
