package jobs_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/driftline-dpl/driftline/devices/arrowio"
	"github.com/driftline-dpl/driftline/devices/raw"
	"github.com/driftline-dpl/driftline/devices/tpc"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/jobs"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// programMark in the environment makes the test binary a Driftline program.
const programMark = "JOBS_TEST_IS_PROGRAM"

var program string

func TestMain(m *testing.M) {
	if os.Getenv(programMark) != "" {
		app.Main(testModule, raw.Module, tpc.Module, arrowio.Module, app.Module{Commands: []app.Command{{Name: "nats", Flags: new(natsCommand)}}})
	}
	var err error
	if program, err = os.Executable(); err != nil {
		panic(err)
	}
	_ = os.Setenv(programMark, "yes")
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	m.Run()
}

// natsCommand is a server with NATS's own defaults for syncing, in a process that can be killed.
type natsCommand struct {
	Port int `default:"-1"`
}

func (c *natsCommand) Run() error {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: c.Port, JetStream: true, StoreDir: "store", NoSigs: true, NoLog: true})
	if err != nil {
		return err
	}
	if s.Start(); !s.ReadyForConnections(clitest.Patience) {
		return fmt.Errorf("no server on port %d", c.Port)
	}
	fmt.Println(s.ClientURL())
	s.WaitForShutdown()
	return nil
}

// site is a working folder, and perhaps a queue.
type site struct {
	testing.TB
	dir  string
	nats []string
}

func newSite(tb testing.TB) *site {
	dir, err := filepath.EvalSymlinks(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	return &site{TB: tb, dir: dir}
}

func newFarm(tb testing.TB) *site {
	s := newSite(tb)
	s.nats = natstest.Start(tb).Args()
	return s
}

// startKillableQueue returns a function that kills the server, and starts it again after a while.
func (s *site) startKillableQueue() (restart func(after time.Duration)) {
	server := s.start("nats")
	server.await("\n")
	url := strings.TrimSpace(server.output())
	s.nats = []string{"--nats=" + url}
	return func(after time.Duration) {
		server.kill()
		time.Sleep(after)
		server = s.start("nats", "--port="+url[strings.LastIndex(url, ":")+1:])
		server.await("\n")
	}
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// write takes pairs of a name and a text.
func (s *site) write(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		s.check(os.MkdirAll(filepath.Dir(s.path(pair[0])), 0o777))
		s.check(os.WriteFile(s.path(pair[0]), []byte(pair[1]), 0o777))
	}
}

// fill writes in/000.words and so on.
func (s *site) fill(count int, text string) {
	for i := range count {
		s.write(fmt.Sprintf("in/%03d.words", i), fmt.Sprint(text, " ", i))
	}
}

type process struct {
	site    *site
	command *exec.Cmd
	log     string
	ended   chan struct{}
}

// start runs the program. Leading arguments of the form NAME=VALUE go to its environment.
func (s *site) start(args ...string) *process {
	s.Helper()
	first := slices.IndexFunc(args, func(arg string) bool { return !strings.Contains(arg, "=") })
	log, err := os.CreateTemp(s.dir, ".log")
	s.check(err)
	p := &process{s, exec.Command(program, args[first:]...), log.Name(), make(chan struct{})}
	p.command.Dir, p.command.Env, p.command.Stdout, p.command.Stderr = s.dir, append(os.Environ(), args[:first]...), log, log
	s.check(p.command.Start())
	s.check(log.Close())
	go func() {
		_ = p.command.Wait() // wait reads the status
		close(p.ended)
	}()
	s.Cleanup(func() {
		if p.kill(); s.Failed() {
			s.Logf("%.300q printed:\n%.4000s", args, p.output())
		}
	})
	return p
}

// queue starts a command that has the site's queue.
func (s *site) queue(args ...string) *process { return s.start(slices.Concat(args, s.nats)...) }

func (p *process) output() string { return string(refdata.ReadFile(p.site, p.log)) }

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

func (p *process) descendants() []proc.Info {
	if p.hasEnded() {
		return nil
	}
	return proc.Descendants(p.command.Process.Pid)
}

// kill returns once the process's descendants have gone too.
func (p *process) kill() {
	descendants := p.descendants()
	p.signal(syscall.SIGKILL)
	<-p.ended
	clitest.AwaitGone(p.site, descendants)
}

// wait returns what the process has printed, which must have the parts.
func (p *process) wait(status int, parts ...string) string {
	p.site.Helper()
	select {
	case <-p.ended:
	case <-time.After(clitest.Patience):
		p.site.Fatalf("%.300q does not end", p.command.Args[1:])
	}
	if p.command.ProcessState.ExitCode() != status {
		p.site.Fatalf("%.300q ended with %s, not %d", p.command.Args[1:], p.command.ProcessState, status)
	}
	clitest.Contains(p.site, p.output(), parts...)
	return p.output()
}

func (p *process) await(text string) {
	p.site.Helper()
	clitest.Until(p.site, "the output "+text, func() bool { return strings.Contains(p.output(), text) })
}

func (s *site) status() *jobs.Status {
	s.Helper()
	var statuses []*jobs.Status
	s.check(json.Unmarshal([]byte(s.queue("jobs", "status", "--json").wait(0)), &statuses))
	return statuses[0]
}

// beginning is a line of the journal.
type beginning struct {
	file, role string
	pid        int
	memory     int64
}

func (s *site) journal() (all []beginning) {
	text, _ := os.ReadFile(s.path("journal")) // it may not be there yet
	for line := range strings.Lines(string(text)) {
		var b beginning
		_, err := fmt.Sscanf(line, "%q %q %d %d\n", &b.file, &b.role, &b.pid, &b.memory)
		s.check(err)
		all = append(all, b)
	}
	return all
}

func (s *site) awaitBegun(count int) {
	s.Helper()
	clitest.Until(s, "the start of file "+strconv.Itoa(count), func() bool { return len(s.journal()) >= count })
}

// rolesOf returns who has begun a file.
func (s *site) rolesOf(file string) (roles []string) {
	for _, b := range s.journal() {
		if b.file == file {
			roles = append(roles, b.role)
		}
	}
	return roles
}

// results returns the checksum of each file in an output folder. It checks them against the manifests,
// and that no attempt is left.
func (s *site) results(dir string) map[string]string {
	s.Helper()
	sums, listed := map[string]string{}, map[string]string{}
	s.check(fs.WalkDir(os.DirFS(s.path(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if strings.HasPrefix(name, ".jobs/work/") {
			s.Errorf("%s/%s is left", dir, name)
		}
		if err != nil || entry.IsDir() || name[0] == '.' {
			return err
		}
		content, err := os.ReadFile(s.path(dir + "/" + name))
		if sums[name] = fmt.Sprintf("%x", sha256.Sum256(content)); entry.Name() == jobs.ManifestName {
			listed[name] = sums[name]
			for _, file := range s.manifest(dir + "/" + filepath.Dir(name)).Files {
				listed[filepath.Dir(name)+"/"+file.Name] = file.SHA256
			}
		}
		return err
	}))
	s.same(sums, listed)
	return sums
}

func (s *site) same(got, want map[string]string) {
	s.Helper()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
		if got[name] != want[name] {
			s.Fatalf("%s has the checksum %q, not %q", name, got[name], want[name])
		}
	}
}

func (s *site) manifest(dir string) *jobs.Manifest {
	s.Helper()
	manifest, err := jobs.ReadManifest(s.path(dir))
	s.check(err)
	return manifest
}

func (s *site) folders(dir string) (names []string) {
	entries, _ := os.ReadDir(s.path(dir)) // it may not be there yet
	for _, entry := range entries {
		if entry.Name()[0] != '.' {
			names = append(names, entry.Name())
		}
	}
	return names
}

func expect[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}
