package jobs_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/proc"
)

func (s *site) run(args ...string) *process {
	return s.start(append([]string{"jobs", "run", "words", "--input=in", "--output=out"}, args...)...)
}

var oddNames = []string{"two words", `"quoted" 'twice'`, "$(touch hacked); `touch hacked`", "файл 文件", "a.b *>", "line\nbreak", "-dash", "<b>\x1b[31m"}

func TestRunCommitsAFolderForEachInput(t *testing.T) {
	s := newSite(t)
	for _, name := range oddNames {
		s.write("in/"+name+".words", "one two")
	}
	s.write("in/a/same.words", "a", "in/b/same.words", "b", "in/empty.words", "")
	s.run("--workers=2", "--memory=64MiB", "--report=report").wait(0, "11 of 11 files completed", "letters: 50", "18 timeframes at", "s per timeframe", " limits")
	s.results("out")
	expect(t, "folders", len(s.folders("out")), 11)
	for _, name := range oddNames {
		m := s.manifest("out/" + name)
		expect(t, "the manifest", fmt.Sprint(m.Status, m.Input, m.Timeframes, m.Totals, len(m.Files), m.Options["obeyer.type"]),
			fmt.Sprint("completed{", s.path("in/"+name+".words"), fmt.Sprintf(" 7 %x", sha256.Sum256([]byte("one two"))), "} {2 2 0 0} map[clusters:0 letters:6] 2obeyer"))
	}
	processes := map[int]bool{}
	for _, b := range s.journal() {
		if processes[b.pid] = true; b.memory > 32<<20 {
			t.Errorf("a worker has a pool of %d", b.memory)
		}
	}
	if len(s.journal()) != 10 || len(processes) > 2 || exists(s.path("hacked")) || !exists(s.path("report")) {
		t.Errorf("the journal is %v", s.journal())
	}
}

func TestARepeatDoesOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		s := newSite(t)
		s.fill(6, "word")
		s.write("in/001.words", "first wait")
		interrupted := s.run()
		s.awaitBegun(4)
		s.run().wait(2, "another command is running a job")
		clitest.Until(t, "three commits", func() bool { return len(s.folders("out")) == 3 })
		if signal == syscall.SIGTERM {
			interrupted.signal(signal)
			interrupted.wait(1, "3 of 6 files completed", "interrupted by SIGTERM; repeat the command")
		}
		interrupted.kill()
		s.write("open", "")
		s.run("--workers=2", "--threads=1", "--memory=32MiB", "--pipeline=obeyer:2", "--set=arrow-writer.direct=false").wait(0, "6 of 6", "3 were there already")
		expect(t, "beginnings", len(s.journal()), 7)
		s.run("--output=fresh").wait(0)
		s.same(s.results("out"), s.results("fresh"))
	}
}

func TestOtherResultsAreRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.fill(2, "word")
	s.write("table", "1", "copy", "1", "other", "2")
	s.run("--set=obeyer.refuse=true").wait(2, "told to refuse")
	s.run("--set=obeyer.table=table").wait(0)
	before := s.results("out")
	s.run("--set=obeyer.table=copy", "--input=./in/../in/000.words").wait(0, "2 were there already")
	s.run("--set=obeyer.table=other").wait(2, "obeyer.table was sha256:6b86b2")
	s.run("--set=obeyer.table=table", "--set=obeyer.suffix=x").wait(2, "obeyer.suffix was not given, and is now x")
	s.run("--set=obeyer.table=table", "--save=TST/WORD").wait(2, "save-tst-word")
	s.same(s.results("out"), before)
}

func TestInputsThatMoveOrChange(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("old/x.words", "xx", "old/y.words", "yy")
	s.start("jobs", "run", "words", "--input=old", "--output=out").wait(0)
	s.check(os.Rename(s.path("old"), s.path("in")))
	s.write("in/y.words", "zz") // another file, of the same name and size
	s.run().wait(0, "3 of 3")
	expect(t, "beginnings", len(s.journal()), 3)

	s.check(os.Chtimes(s.path("in/x.words"), time.Time{}, time.Unix(1, 0)))
	s.run().wait(0, "3 were there already")
	s.write("in/x.words", "changed")
	s.run().wait(2, "x.words has changed since its results were made")
	s.check(os.RemoveAll(s.path("out/x")))
	s.run().wait(0, "2 were there already")
	expect(t, "letters", s.manifest("out/x").Totals["letters"], 7)

	s.write("in/mine.words", "word", "out/mine/notes", "the user's")
	s.run().wait(2, "out/mine is in the way")
}

func TestBadFilesDoNotStopTheRest(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.fill(4, "word")
	s.write("in/crash.words", "fine crash", "in/damage.words", "fine damage", "in/\xff.words", "word", "list", "in\r\n\r\nabsent.words\r\n")
	args := []string{"jobs", "run", "words", "--input=list", "--output=out", "--workers=2"}
	s.start(args...).wait(3, "4 of 6 files completed, 1 damaged, 1 set aside", "set aside: "+s.path("in/crash.words"), "obeyer exited with status 7",
		"damaged: "+s.path("in/damage.words")+": timeframe 2 (damaged): obeyer: a damaged word", "no task: list, line 3", "not UTF-8")
	expect(t, "tries", len(s.rolesOf("crash.words")), 3)
	expect(t, "status", s.manifest("out/damage").Status, "damaged")
	s.write("mended", "")
	s.start(args...).wait(3, "5 of 6 files completed, 1 damaged")
	expect(t, "tries", len(s.rolesOf("damage.words")), 1)
	s.results("out")
}

func TestARowOfBadFilesIsNoBadWorker(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.fill(3, "crash")
	s.write("in/a.words", "word", "in/b.words", "word")
	for range 2 { // the second time, only bad files are left
		s.run().wait(3, "2 of 5 files completed, 3 set aside")
	}
	s.results("out")
}

func TestAFrozenSupervisorCostsOneTry(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.fill(1, "wait")
	run := s.run("--watchdog=2s")
	s.awaitBegun(1)
	device, _ := proc.Look(s.journal()[0].pid)
	s.check(syscall.Kill(device.Parent, syscall.SIGSTOP))
	s.write("open", "")
	run.wait(0, "failed (1 of 3): the workflow's supervisor has not answered")
}

func TestARunWhoseWorkersAreAllBadFails(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.fill(9, "word")
	s.run("--set=obeyer.env=ROLE=broken").wait(1, "failed 3 different files", "this machine is broken")
	s.run("--set=obeyer.suffix=other").wait(0)
}

func TestRemoteInputsAreFetchedOnceAndRetried(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("far/a.words", "word", "far/b.words", "word", "list", "far://a.words\nfar://b.words\nfar://absent.words\n",
		"fetch", "#!/bin/sh\necho >> fetches\nexec cp \"far/${1#far://}\" \"$2\"\n")
	s.start("jobs", "run", "words", "--input=list", "--output=out", "--set=word-reader.copy-command=./fetch ?src ?dst", "--set=word-reader.copy-retries=0").
		wait(3, "2 of 3 files completed, 1 set aside", "the copy failed")
	m := s.manifest("out/a")
	expect(t, "the input", fmt.Sprint(m.Input), fmt.Sprintf("{far://a.words 4 %x}", sha256.Sum256([]byte("word"))))
	fetches, _ := os.ReadFile(s.path("fetches"))
	expect(t, "fetches", len(fetches), 2+3)
}

func TestNoClockShapesTheFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("in/x.words", "slow slow slow slow slow slow")
	s.run("--set=arrow-writer.sync-period=1ms").wait(0, "obeyer limits", "--pipeline obeyer:8")
	expect(t, "files", len(s.manifest("out/x").Files), 2)
}

func TestCTFsAndConditionsRepeatBitForBit(t *testing.T) {
	t.Parallel()
	s, server := newSite(t), ccdbtest.Start(t)
	s.start("simulate", "--preset=pp", "--orbits=1", "--no-truth", "--output=raw").wait(0)
	upload := func(gain float32) {
		body, err := (&calib.PadGain{Gain: slices.Repeat([]float32{gain}, 36*14560)}).MarshalBinary()
		s.check(err)
		server.Put(ccdb.Object{Path: calib.PadGainPath}, body)
	}
	upload(1)
	sync := func(args ...string) *process {
		return s.start(append([]string{"jobs", "run", "tpc-sync", "--input=raw", "--output=out", "--pad-map=raw/pad-map", "--orbits=1", "--bz=-5.00668",
			"--ccdb-remap=" + calib.PadGainPath + "=" + server.URL}, args...)...)
	}
	sync().wait(0)
	first, folder := s.results("out"), "out/"+s.folders("out")[0]
	expect(t, "conditions", len(s.manifest(folder).Conditions), 1)
	time.Sleep(time.Second) // ROOT dates its files to the second
	upload(1.25)
	s.check(os.RemoveAll(s.path(folder)))
	sync("--pipeline=ctf-writer:2").wait(2, "ctf-writer cannot have replicas")
	sync("--ccdb-not-after=1").wait(2, "ccdb-not-after was")
	sync("--threads=1").wait(0)
	s.same(s.results("out"), first)
}

func TestProgressPageShowsNamesAsText(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("in/0.words", "word", "in/<script>.words", "wait")
	run := s.run("--listen=:0")
	run.await("console: ")
	address, page := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(run.output()), ""
	clitest.Until(t, "the second file on the page", func() bool {
		response, err := http.Get(address)
		s.check(err)
		body, _ := io.ReadAll(response.Body)
		s.check(response.Body.Close())
		page = string(body)
		return strings.Contains(page, "&lt;script&gt;.words") && strings.Contains(page, "left")
	})
	clitest.Contains(t, page, "1 of 2 files completed, 1 running, 1 worker, about", `<progress value="1" max="2">`)
	s.write("open", "")
	run.wait(0)
}
