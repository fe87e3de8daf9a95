package systemtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/driftline-dpl/driftline/devices/arrowio"
	"github.com/driftline-dpl/driftline/devices/transport"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// programMark in the environment makes the test binary a Driftline program.
const programMark = "SYSTEMTEST_IS_PROGRAM"

var program string

func TestMain(m *testing.M) {
	if os.Getenv(programMark) != "" {
		impersonateIfAsked()
		app.Main(testModule, remoteModule, arrowio.Module, transport.Module(testModule))
	}
	var err error
	if program, err = os.Executable(); err != nil {
		panic(err)
	}
	_ = os.Setenv(programMark, "yes")
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	m.Run()
}

// workflow writes a file of the given devices, each the inside of a YAML mapping.
func workflow(tb testing.TB, devices ...string) string {
	tb.Helper()
	return writeFile(tb, "test.yaml", "devices:\n  - {"+strings.Join(devices, "}\n  - {")+"}\n")
}

func writeFile(tb testing.TB, name, text string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o777); err != nil {
		tb.Fatal(err)
	}
	return path
}

// stageBetween is a stage that takes TST/from and makes TST/to.
func stageBetween(name, from, to string) string {
	return fmt.Sprintf("name: %s, type: stage, inputs: {in: TST/%s}, outputs: {out: TST/%s}", name, from, to)
}

const (
	theSource = "name: source"
	theSink   = "name: sink, inputs: {in: TST/B}"
	theWriter = "name: writer, type: arrow-writer, inputs: {data: TST/B}"
	theTally  = "name: tally, inputs: {in: TST/B}"
)

var theStage = stageBetween("stage", "A", "B")

// chain is the workflow of most tests, with further devices.
func chain(tb testing.TB, more ...string) string {
	tb.Helper()
	return workflow(tb, append([]string{theSource, theStage, theSink}, more...)...)
}

// arguments turns each word of the form device.option=value into a --set.
func arguments(words []string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		if key, _, assigns := strings.Cut(word, "="); assigns && word[0] != '-' && strings.Contains(key, ".") {
			words[i] = "--set=" + word
		}
	}
	return words
}

func start(tb testing.TB, words ...string) *clitest.Job {
	tb.Helper()
	return clitest.Start(tb, program, arguments(words)...)
}

// startControlled returns a job that is ready for its first run.
func startControlled(tb testing.TB, words ...string) *clitest.Job {
	tb.Helper()
	job := start(tb, append(words, "--controlled")...)
	job.AwaitState(supervisor.Ready)
	return job
}

func verb(name string) control.Request { return control.Request{Verb: name} }

func processNamed(tb testing.TB, status *supervisor.Status, name string) supervisor.ProcessStatus {
	tb.Helper()
	at := slices.IndexFunc(status.Processes, func(p supervisor.ProcessStatus) bool { return p.Name == name })
	if at < 0 {
		tb.Fatalf("the status has no process %s", name)
	}
	return status.Processes[at]
}

// awaitAdmitted waits until n more timeframes have been admitted.
func awaitAdmitted(job *clitest.Job, n int) *supervisor.Status {
	from := job.AwaitState(supervisor.Running).Timeframes.Admitted
	return job.Await("more timeframes", func(s *supervisor.Status) bool { return s.Timeframes.Admitted >= from+n })
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// column returns one column of all the Arrow files that match, each of which must open, as text.
func column(tb testing.TB, pattern, name string) (values []string) {
	tb.Helper()
	for _, path := range must(filepath.Glob(pattern)) {
		file := must(os.Open(path))
		reader, err := ipc.NewFileReader(file)
		if err != nil {
			tb.Fatalf("%s: %v", path, err)
		}
		for i := range reader.NumRecords() {
			data := must(reader.RecordBatch(i)).Column(reader.Schema().FieldIndices(name)[0])
			for row := range data.Len() {
				if text, ok := data.(*array.String); ok {
					values = append(values, strings.Clone(text.Value(row)))
				} else {
					values = append(values, data.ValueStr(row))
				}
			}
		}
		_ = file.Close()
	}
	return values
}

// checkStored checks that theWriter stored each completed timeframe, and counts the folder's timeframes.
func checkStored(tb testing.TB, dir string) (counts supervisor.Timeframes) {
	tb.Helper()
	stored := map[string]bool{}
	for _, tf := range column(tb, filepath.Join(dir, "b-*.arrow"), "tf") {
		stored[tf] = true
	}
	for i, status := range column(tb, filepath.Join(dir, "timeframes*.arrow"), "status") {
		counts.Admitted++
		*map[string]*int{"completed": &counts.Completed, "damaged": &counts.Damaged, "failed": &counts.Failed}[status]++
		if status == "completed" && !stored[fmt.Sprint(i+1)] {
			tb.Errorf("timeframe %d is completed, but in no file", i+1)
		}
	}
	return counts
}
