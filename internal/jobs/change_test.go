package jobs_test

import (
	"os"
	"testing"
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
