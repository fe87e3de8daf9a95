// Package doctest follows pages of the manual as a reader would, and holds the code to what they say.
package doctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

var codeBlock = regexp.MustCompile("(?ms)^```(\\w+) ?(\\S*)\n(.*?)^```$")

// tidyOffline does for the new module what "go mod tidy" would, without the network.
const tidyOffline = `sed -E '/^(module|go|toolchain) /d' "$DRIFTLINE/go.mod" >> go.mod; cp "$DRIFTLINE/go.sum" .`

// expectedInPython works out from the clusters what the page's script must print.
const expectedInPython = `
import pyarrow as pa
rows = [row for row in pa.ipc.open_file("out/clusters-000001.arrow").read_all().to_pylist() if row["q_tot"] >= 300]
assert len(rows) > 10
print(len(rows), "points")
print(f"time: {min(row['time'] for row in rows) / 64:.2f} to {max(row['time'] for row in rows) / 64:.2f} time bin")
print(f"charge: {min(row['q_tot'] for row in rows):.2f} to {max(row['q_tot'] for row in rows):.2f} ADC")`

// shell keeps its working folder from one script to the next.
type shell struct {
	dir, dirFile string
	env          []string
}

func newShell(t *testing.T, env ...string) *shell {
	return &shell{dir: t.TempDir(), dirFile: filepath.Join(t.TempDir(), "dir"), env: env}
}

func (s *shell) run(t *testing.T, script string, env ...string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script+"\npwd > \"$DIR_FILE\"")
	command.Dir = s.dir
	command.Env = append(command.Environ(), "DRIFTLINE="+refdata.Checkout(), "DIR_FILE="+s.dirFile, "GOWORK=off")
	command.Env = slices.Concat(command.Env, s.env, env)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v\n%s", script, err, output)
	}
	s.dir = strings.TrimSpace(string(refdata.ReadFile(t, s.dirFile)))
	return string(output)
}

func wantLines(t *testing.T, output, want string) {
	t.Helper()
	for line := range strings.Lines(want) {
		if !strings.Contains(output, line) {
			t.Errorf("the line %q is missing in\n%s", line, output)
		}
	}
}

func TestTutorial(t *testing.T) {
	followTutorial(t, newShell(t, "GOPROXY=off"), regexp.MustCompile("go mod tidy"), tidyOffline)
}

// followTutorial saves each block that has a file name, runs each sh block, and looks for the
// lines of each text block in the output of the block before it. It takes one step in another way.
func followTutorial(t *testing.T, reader *shell, step *regexp.Regexp, otherWay string) {
	var output, pythonStep string
	for _, block := range codeBlock.FindAllStringSubmatch(readPage(t, "tutorial.md"), -1) {
		switch language, file, text := block[1], block[2], block[3]; {
		case file != "":
			if err := os.WriteFile(filepath.Join(reader.dir, file), []byte(text), 0o666); err != nil {
				t.Fatal(err)
			}
		case language == "text":
			wantLines(t, output, text)
		case strings.HasPrefix(text, "python3 "):
			pythonStep = strings.Replace(text, "python3", `"$PYTHON"`, 1)
		default:
			output = reader.run(t, step.ReplaceAllLiteralString(text, otherWay))
		}
	}
	if pythonStep == "" {
		t.Fatal("the page has no step in Python")
	}
	t.Run("python", func(t *testing.T) {
		python := "PYTHON=" + refdata.Python(t)
		wantLines(t, reader.run(t, pythonStep, python), reader.run(t, `"$PYTHON" -c "$SCRIPT"`, python, "SCRIPT="+expectedInPython))
	})
}
