package systemtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const theReplayer = "name: arrow-reader"

func TestReplayNeverReplacesItsInput(t *testing.T) {
	t.Parallel()
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	start(t, chain(t, theWriter), "--output", dir, "source.count=3").Wait(0)
	if err := os.Symlink(dir, link); err != nil {
		t.Fatal(err)
	}
	replay := workflow(t, theReplayer, theWriter)
	for _, input := range []string{dir, link, filepath.Join(dir, "b-000001.arrow")} {
		result := start(t, replay, "--input", input, "--output", dir, "--overwrite").Wait(2)
		if !strings.Contains(result.Output, "would replace the input "+input) {
			t.Errorf("the refusal is %q", result.Output)
		}
	}
	below := filepath.Join(dir, "again")
	start(t, replay, "--input", dir, "--output", below).Wait(0)
	equal(t, "timeframes that still replay", checkStored(t, below).Completed, 3)
}

func TestReplayNamesItsOnlyFileIfThatIsCutOff(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start(t, chain(t, theWriter), "--output", dir, "source.count=1").Wait(0)
	if err := os.Truncate(filepath.Join(dir, "b-000001.arrow"), 100); err != nil {
		t.Fatal(err)
	}
	if result := start(t, workflow(t, theReplayer, theSink), "--input", dir).Wait(2); !strings.Contains(result.Output, "b-000001.arrow: the file is cut off") {
		t.Errorf("the refusal is %q", result.Output)
	}
}
