package jobs_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/jobs"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
)

func (s *site) submit(args ...string) *process {
	return s.queue(append([]string{"jobs", "submit", "words", "--input=in", "--output=out"}, args...)...)
}

// work starts a worker whose node and role have that name.
func (s *site) work(name string, args ...string) *process {
	return s.queue(append([]string{"ROLE=" + name, "jobs", "work", "--node=" + name}, args...)...)
}

func TestSubmitWorkRetry(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.write("in/0.words", "wait", "in/1.words", "wait", "in/crash.words", "crash", "mine.yaml", wordsWorkflow)
	submit := func() *process { return s.queue("jobs", "submit", "mine.yaml", "--input=in", "--output=out") }
	submit().wait(0, "queued 3 of 3")
	s.write("in/damage.words", "damage")
	submit().wait(0, "queued 1 of 4")
	s.write("mine.yaml", "edited since")
	s.queue("jobs", "status", "out").wait(0, "0 of 4 files completed, 4 waiting, 0 workers")
	s.queue("jobs", "status", "other").wait(2, `no job has the name or output folder "other"`)

	a, b, follower := s.work("a"), s.work("b"), s.queue("jobs", "status", "--wait")
	s.awaitBegun(2)
	clitest.Until(t, "both workers", func() bool { return s.status().Running == 2 })
	s.write("open", "")
	for _, p := range []*process{a, b, follower} {
		p.wait(3, "2 of 4 files completed, 1 damaged, 1 set aside")
	}
	if roles := s.rolesOf("crash.words"); len(roles) != 3 || roles[0] == roles[1] {
		t.Errorf("the tries were on %v", roles)
	}
	s.write("mended", "")
	s.queue("jobs", "retry").wait(0, "queued 1 of 4")
	s.work("a").wait(3, "3 of 4 files completed, 1 damaged\n")
	s.work("a").wait(0, "no job has a task left")

	s.check(os.RemoveAll(s.path("out/0")))
	s.queue("jobs", "status", "--wait").wait(1, "1 missing", "repeat the submission")
	s.submit().wait(0, "queued 1 of 4 files; 3 are done")
}

func TestASlowTaskIsHandedOutOnce(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.write("in/0.words", "wait")
	s.submit("--lease=3s").wait(0)
	a := s.work("a")
	s.awaitBegun(1)
	b := s.work("hasty")
	time.Sleep(7 * time.Second)
	s.write("open", "")
	a.wait(0)
	b.wait(0)
	expect(t, "tries", len(s.journal()), 1)
}

func TestATaskOutlastsAnOutageOfTheQueue(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	restart := s.startKillableQueue()
	s.write("in/0.words", "wait")
	s.submit("--lease=4s").wait(0)
	a := s.work("a")
	s.awaitBegun(1)
	b := s.work("hasty")
	clitest.Until(t, "both workers", func() bool { return s.status().Living == 2 })
	restart(5 * time.Second)
	time.Sleep(3 * time.Second)
	s.write("open", "")
	a.wait(0)
	b.wait(0)
	expect(t, "tries", len(s.journal()), 1)
}

func TestAWorkerThatComesBackOverwritesNothing(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.write("in/0.words", "wait")
	s.submit("--lease=1s").wait(0)
	frozen := s.work("frozen")
	s.awaitBegun(1)
	frozen.signal(syscall.SIGSTOP)
	s.work("hasty").wait(0, "taking over from frozen/", "1 of 1 file completed")
	before, _ := os.Stat(s.path("out/0/manifest.json"))
	s.write("open", "")
	frozen.signal(syscall.SIGCONT)
	frozen.wait(0)
	after, _ := os.Stat(s.path("out/0/manifest.json"))
	expect(t, "the same file", os.SameFile(before, after), true)
	s.results("out")
}

func TestAFileThatKillsItsWorkersIsSetAside(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.write("in/0.words", "wait")
	s.fill(4, "word")
	s.submit("--lease=1s").wait(0)
	for try := 1; try <= 3; try++ {
		worker := s.work("a")
		clitest.Until(t, "the next try", func() bool { return len(s.rolesOf("0.words")) == try })
		worker.kill()
	}
	s.work("a").wait(3, "4 of 5 files completed, 1 set aside", "its worker died")
	s.results("out")
}

func TestSignalsHandTasksBack(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.fill(8, "wait")
	s.submit("--lease=1h").wait(0)
	for try := 1; try <= 3; try++ {
		worker := s.work("a")
		s.awaitBegun(try)
		for _, descendant := range worker.descendants() { // as Slurm does
			_ = syscall.Kill(descendant.PID, syscall.SIGTERM)
		}
		worker.signal(syscall.SIGTERM)
		worker.wait(1, "interrupted by SIGTERM; unfinished tasks were handed back")
	}
	expect(t, "results", len(s.results("out")), 0)

	drained := s.work("a", "--stay")
	s.awaitBegun(4)
	drained.signal(syscall.SIGUSR1)
	time.Sleep(time.Second)
	s.write("open", "")
	drained.wait(0)
	expect(t, "folders after the drain", len(s.folders("out")), 1)
	s.work("b").wait(0, "8 of 8 files completed\n")
	expect(t, "tries", len(s.journal()), 3+8)
}

func TestABadWorkerIsMarked(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.fill(12, "word")
	s.submit().wait(0)
	s.work("broken").wait(1, "failed 3 different files", "node broken is marked bad")
	s.work("broken").wait(1, "node broken is marked bad: it failed 3 different files")
	// So far the job itself may be what is wrong.
	if printed := s.queue("ROLE=broken", "jobs", "work", "--node=second").wait(1, "failed 3 different files"); strings.Contains(printed, "marked bad") {
		t.Error("a second node was marked")
	}
	s.queue("jobs", "status").wait(0, "worker broken/", "this machine is broken")
	s.queue("jobs", "retry").wait(0)
	s.work("second", "--set=obeyer.wrapper=false").wait(1, "obeyer exited with status 1")
	s.work("second", "--set=obeyer.suffix=x").wait(1, "obeyer.suffix was not given")
	s.work("second").wait(0, "12 of 12 files completed")
}

func TestAnotherVersionIsRefusedByName(t *testing.T) {
	t.Parallel()
	s, server := newSite(t), natstest.Start(t)
	s.nats = server.Args()
	s.fill(1, "word")
	s.submit().wait(0)
	conn, err := server.Connect("test")
	s.check(err)
	defer conn.Close()
	queue, err := jobs.Open(t.Context(), conn)
	s.check(err)
	_, err = (&jobs.Crew{Node: "old", Version: "v0.0.1", Workers: 1}).Work(t.Context(), queue, func(*jobs.Job) bool { return true }, false)
	clitest.Contains(t, fmt.Sprint(err), "node old has version v0.0.1")
	s.queue("jobs", "status").wait(0, "1 waiting", "node old has version v0.0.1")
}

func TestCancel(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.fill(3, "wait")
	s.submit().wait(0)
	s.submit("--set=obeyer.suffix=x").wait(2, "obeyer.suffix")
	worker, staying := s.work("a"), s.work("b", "--stay")
	s.awaitBegun(2)
	s.queue("jobs", "cancel", "out").wait(0, "cancelled")
	worker.wait(1, "the job was cancelled")
	s.queue("jobs", "status").wait(0, "the queue has no job")

	s.write("open", "")
	s.submit("--set=obeyer.suffix=x", "--wait").wait(0, "3 of 3 files completed")
	s.submit("--output=second", "--wait").wait(0, "3 of 3 files completed")
	s.queue("jobs", "cancel").wait(2, "choose one of out-")
	s.queue("jobs", "cancel", "out").wait(0)
	s.submit().wait(2, "obeyer.suffix was x")
	expect(t, "ended", staying.hasEnded(), false)
	expect(t, "results", len(s.results("out")), 9)
}

func TestWorkersOfSeveralProcessesShareTheMemory(t *testing.T) {
	s := newFarm(t)
	s.fill(2, "wait")
	s.submit("--memory=64MiB").wait(0)
	a := s.work("a")
	s.awaitBegun(1)
	b := s.work("b")
	s.awaitBegun(2)
	if journal := s.journal(); journal[1].memory > 32<<20 {
		t.Errorf("the journal is %v", journal)
	}
	s.write("open", "")
	a.wait(0)
	b.wait(0)
}

func TestWorkersReadAhead(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	var list []string
	for i := range 5 {
		list = append(list, fmt.Sprint("far://", i))
	}
	s.write("list", strings.Join(list, "\n"), "fetch", "#!/bin/sh\necho wait > \"$2\"\ntouch \"fetched${1#far://}\"\n")
	s.queue("jobs", "submit", "words", "--input=list", "--output=out", "--set=word-reader.copy-command=./fetch ?src ?dst").wait(0)
	worker := s.work("a")
	clitest.Until(t, "the second file", func() bool { return exists(s.path("fetched2")) })
	s.write("open", "")
	worker.wait(0)
	expect(t, "folders", slices.Equal(s.folders("out"), []string{"0", "1", "2", "3", "4"}), true)
}

func TestAMarksReasonStaysText(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.fill(1, "word")
	s.submit().wait(0)
	s.queue("farm", "node", "mark-bad", "one", "--reason=\x1b[2J").wait(0)
	s.work("one").wait(1, `node one is marked bad: \x1b[2J`)
}
