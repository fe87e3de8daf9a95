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
