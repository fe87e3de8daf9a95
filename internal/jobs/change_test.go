package jobs_test

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestAnInputThatIsReplacedInWorkIsReadAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("in/x.words", "wait", "newer", "replacement")
	run := s.run()
	s.awaitBegun(1)
	s.check(os.Rename(s.path("newer"), s.path("in/x.words")))
	s.write("open", "")
	run.wait(0, "the input changed while it was being read")
	expect(t, "letters", s.manifest("out/x").Totals["letters"], 11)
}

func TestAStrayFileStandsInForNoResult(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.fill(2, "word")
	s.submit().wait(0)
	s.work("one").wait(0)
	s.check(os.RemoveAll(s.path("out/001")))
	s.write("out/notes", "")
	s.queue("jobs", "status", "--wait").wait(1, "1 of 2 files completed, 1 missing")
}

// Not parallel: a file cannot be run while another test's child holds it open for writing.
func TestAnotherBuildWithoutAVersionIsRefused(t *testing.T) {
	s := newSite(t)
	s.fill(1, "word")
	s.run().wait(0)
	version := s.manifest("out/000").Options["version"]
	id, err := exec.Command("go", "tool", "buildid", program).Output()
	s.check(err)
	build := bytes.TrimSpace(id[bytes.LastIndexByte(id, '/')+1:])
	s.check(os.WriteFile(s.path("rebuilt"), bytes.ReplaceAll(refdata.ReadFile(t, program), build, bytes.Repeat([]byte("x"), len(build))), 0o777))
	command := exec.Command(s.path("rebuilt"), "jobs", "run", "words", "--input=in", "--output=out")
	command.Dir = s.dir
	said, _ := command.CombinedOutput()
	expect(t, "the exit status", command.ProcessState.ExitCode(), 2)
	clitest.Contains(t, string(said), "version was "+version+", and is now devel+")
}
