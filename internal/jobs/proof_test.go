package jobs_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/jobs"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

var (
	proofFiles = flag.Int("files", 30, "the CTF files of TestChaos")
	proofSeed  = flag.Uint64("seed", 1, "the seed of TestChaos")
)

// mayMount runs the test again in namespaces of its own, and returns true only there.
func mayMount(t *testing.T) bool {
	const mark = "JOBS_TEST_MAY_MOUNT"
	if os.Getenv(mark) != "" {
		return true
	}
	var printed strings.Builder
	again := exec.Command(program, "-test.run=^"+t.Name()+"$", "-test.v", fmt.Sprint("-files=", *proofFiles), fmt.Sprint("-seed=", *proofSeed))
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), mark+"=yes", programMark+"="), &printed, &printed
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := again.Start(); err != nil {
		refdata.Missing(t, "user namespaces: "+err.Error())
	}
	err := again.Wait()
	if t.Log(printed.String()); strings.Contains(printed.String(), "--- SKIP") {
		t.SkipNow()
	} else if err != nil {
		t.Fail()
	}
	return false
}

// mountDisk makes a folder a file system of its own, and returns a function that sets its size.
func (s *site) mountDisk(dir string) (resize func(bytes uint64)) {
	s.check(os.Mkdir(s.path(dir), 0o777))
	if err := syscall.Mount("tmpfs", s.path(dir), "tmpfs", 0, "size=4g"); err != nil {
		refdata.Missing(s, "the right to mount in a user namespace: "+err.Error())
	}
	s.Cleanup(func() { s.check(syscall.Unmount(s.path(dir), syscall.MNT_DETACH)) })
	return func(bytes uint64) {
		s.check(syscall.Mount("", s.path(dir), "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes)))
	}
}

func (s *site) used(dir string) uint64 {
	var disk syscall.Statfs_t
	s.check(syscall.Statfs(s.path(dir), &disk))
	return (disk.Blocks - disk.Bfree) * uint64(disk.Bsize)
}

// makeCTFs writes files of one simulated timeframe each, of which eight differ.
func (s *site) makeCTFs(count int) {
	const kinds = 8
	s.start("simulate", "--preset=pp", "--orbits=1", "--no-truth", fmt.Sprint("--timeframes=", kinds), "--output=raw").wait(0)
	s.start("run", "tpc-sync", "--input=raw", "--pad-map=raw/pad-map", "--orbits=1", "--bz=-5.00668", "--set=ctf-writer.file-timeframes=1", "--output=made").wait(0)
	made, _ := filepath.Glob(s.path("made/*.root"))
	for i := range count {
		s.write(fmt.Sprintf("ctf/%03d %s.root", i, oddNames[i%len(oddNames)]), string(refdata.ReadFile(s, made[i%kinds])))
	}
}

func TestAFullDiskEndsARunAndCostsNoTry(t *testing.T) {
	if !mayMount(t) {
		return
	}
	s := newSite(t)
	s.fill(20, "word")
	resize := s.mountDisk("out")
	resize(128 << 10)
	printed := s.run("--workers=2").wait(1, "the disk is full", "repeat the command")
	if done := len(s.folders("out")); done == 0 || done == 20 || strings.Contains(printed, "set aside") {
		t.Fatalf("%d files are done", done)
	}
	resize(1 << 30)
	s.run().wait(0)
	s.run("--output=fresh").wait(0)
	s.same(s.results("out"), s.results("fresh"))
}

// TestChaos kills workers, their workflows' processes and the NATS server at random, and fills the disk.
func TestChaos(t *testing.T) {
	if !mayMount(t) {
		return
	}
	s, random := newSite(t), rand.New(rand.NewPCG(*proofSeed, 0))
	s.makeCTFs(*proofFiles)
	corrupt := s.path("ctf/" + s.folders("ctf")[*proofFiles/2])
	s.check(os.Truncate(corrupt, int64(len(refdata.ReadFile(t, corrupt))/2)))
	job := []string{"tpc-async", "--input=ctf", "--gpu=off"}
	s.start(slices.Concat([]string{"jobs", "run", "--output=calm"}, job)...).wait(3, "1 damaged")

	restart, resize := s.startKillableQueue(), s.mountDisk("out")
	s.queue(slices.Concat([]string{"jobs", "submit", "--output=out", "--lease=2s"}, job)...).wait(0)

	// A worker that stops is replaced by one on a new node, as its own may be marked bad.
	workers, started, kills := make([]*process, 3), []*process{}, map[string]int{}
	replace := func() {
		for i, worker := range workers {
			if worker == nil || worker.hasEnded() {
				workers[i] = s.work(fmt.Sprint("node", len(started)), fmt.Sprint("--pipeline=tpc-tracker:", 1+len(started)%2))
				started = append(started, workers[i])
			}
		}
	}
	// Each blow waits for some progress, so that a slow machine gets no more of them than a fast one.
	conn, err := natsconn.Options{URL: strings.TrimPrefix(s.nats[0], "--nats=")}.Connect("test")
	s.check(err)
	defer conn.Close()
	queue, err := jobs.Open(t.Context(), conn)
	s.check(err)
	submitted, err := queue.Find(t.Context(), "")
	s.check(err)
	left := func() int {
		replace()
		var status *jobs.Status
		s.check(jobs.Persist(t.Context(), func() (err error) { status, err = queue.Status(t.Context(), submitted); return err }))
		return status.Left
	}
	for round, before := 0, left(); before > 2; round, before = round+1, left() {
		clitest.Until(t, "the end of a task", func() bool { return left() < before })
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		switch victim := workers[random.IntN(len(workers))]; {
		case round == 0:
			kills["full disk"]++
			resize(s.used("out") + 8<<20)
			clitest.Until(t, "a worker to meet the full disk", func() bool {
				_ = os.WriteFile(s.path(fmt.Sprint("out/.ballast", random.Uint32())), make([]byte, 16<<20), 0o666) // as much as fits
				return slices.ContainsFunc(workers, func(w *process) bool { return strings.Contains(w.output(), "the disk is full") })
			})
			resize(4 << 30)
		case round%3 == 0:
			kills["worker"]++
			victim.signal(syscall.SIGKILL)
		case round%3 == 1:
			if all := slices.DeleteFunc(victim.descendants(), func(p proc.Info) bool { return p.State == "Z" }); len(all) > 0 {
				kills["process of a workflow"]++
				_ = syscall.Kill(all[random.IntN(len(all))].PID, syscall.SIGKILL)
			}
		default:
			kills["NATS server"]++
			restart(time.Duration(random.IntN(500)) * time.Millisecond)
		}
	}
	finish := func() {
		clitest.Until(t, "the job's end", func() bool { return left() == 0 })
		for _, worker := range workers {
			clitest.Until(t, "a worker's end", worker.hasEnded)
		}
	}
	finish()
	unlucky := s.status().SetAside // three blows may hit one file
	if unlucky > 0 {
		s.queue("jobs", "retry").wait(0)
		finish()
	}
	s.queue("jobs", "status", "--wait").wait(3, fmt.Sprintf("%d of %d files completed, 1 damaged\n", *proofFiles-1, *proofFiles))
	s.queue(slices.Concat([]string{"jobs", "submit", "--output=out"}, job)...).wait(0, "queued 0 of")
	results := s.results("out")
	s.same(results, s.results("calm"))
	t.Logf("%d files are equal after %v, with %d workers and %d retries by hand", len(results), kills, len(started), unlucky)
}
