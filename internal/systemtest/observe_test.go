package systemtest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func TestTheLogSaysDeviceRunAndTimeframe(t *testing.T) {
	t.Parallel()
	job := startControlled(t, chain(t), "--log-format=json", "--pipeline=stage:3", "stage.say=two\nlines", "sink.fault=exit3")
	job.Ctl(control.Request{Verb: "start", Run: 31})
	var got []string
	for line := range strings.Lines(job.Wait(1).Output) {
		var entry logs.Entry
		if json.Unmarshal([]byte(line), &entry) == nil {
			device, _, _ := strings.Cut(entry.Device, ":")
			got = append(got, fmt.Sprintf("%s %s run %d tf %d stray %t: %s", entry.Level, device, entry.Run, entry.Timeframe, entry.Stray, entry.Words()))
		}
	}
	log := strings.Join(got, "\n")
	clitest.Contains(t, log, "WARN stage run 31 tf 5 stray false: two\nlines counter=5", "INFO sink run 31 tf 0 stray true: "+lastWords,
		"ERROR sink run 31 tf 5 stray false: sink exited with status 3")
	equal(t, "times that the options of three replicas are logged", strings.Count(log, "options of stage:"), 1)
}

func TestAFloodIsHeldBackAndCounted(t *testing.T) {
	t.Parallel()
	output := start(t, chain(t), "source.count=10", "stage.fault=flood").Wait(0).Output
	accounted := strings.Count(output, "[stage] blah")
	if accounted > floodLines/2 {
		t.Errorf("%d lines came through", accounted)
	}
	for _, held := range regexp.MustCompile(`(\d+) lines were held back`).FindAllStringSubmatch(output, -1) {
		accounted += must(strconv.Atoi(held[1]))
	}
	equal(t, "lines shown or counted", accounted, floodLines)
}

func TestTheLogGoesToInfoLogger(t *testing.T) {
	t.Parallel()
	socket := fmt.Sprint("@infologger-test-", os.Getpid())
	words := []string{chain(t), "--infologger", "--infologger-socket", socket, "source.count=10", "stage.say=a #1\n*2"}
	clitest.Contains(t, start(t, words...).Wait(0).Output, "InfoLogger gets nothing for now")

	daemon := must(net.Listen("unix", socket))
	defer func() { _ = daemon.Close() }()
	job := startControlled(t, words...)
	job.Ctl(control.Request{Verb: "start", Run: 31, Properties: map[string]string{"environment_id": "2abc"}})
	job.AwaitOutput("warning: a #1")
	job.Ctl(verb("terminate"))
	var warnings []string
	for lines := bufio.NewScanner(must(daemon.Accept())); lines.Scan(); {
		if fields := strings.Split(lines.Text(), "#"); len(fields) != 17 || fields[0] != "*1.4" {
			t.Errorf("the line %q is malformed", lines.Text())
		} else if fields[1] == "W" {
			warnings = append(warnings, strings.Join([]string{fields[2], fields[9], fields[11], fields[12], fields[16]}, "|"))
		}
	}
	equal(t, "the warnings", strings.Join(warnings, "\n"), "11|stage|2abc|31|a ?1\n11|stage|2abc|31|?2 counter=5")
}

func ctl(job *clitest.Job, args ...string) *exec.Cmd {
	return exec.Command(program, append([]string{"ctl", "--session", job.Session}, args...)...)
}

func TestATapGivesWholeSamples(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t), "--memory=16MiB", "source.words=100000", "source.delay=1ms")
	job.AwaitState(supervisor.Running)
	stream := must(ipc.NewReader(bytes.NewReader(must(ctl(job, "tap", "TST/B", "--count=3", "--period=0s").Output()))))
	rows := map[uint32]int{}
	for stream.Next() {
		numbers, words := stream.RecordBatch().Column(0).(*array.Uint32), stream.RecordBatch().Column(1).(*array.Uint64)
		for i, word := range words.Uint64Values() {
			if rows[numbers.Value(i)]++; word != uint64(numbers.Value(i)) {
				t.Fatalf("timeframe %d has the word %d", numbers.Value(i), word)
			}
		}
	}
	equal(t, "samples", len(rows), 3)
	for _, n := range rows {
		equal(t, "rows", n, 100000)
	}
	unknown, _ := ctl(job, "tap", "TST/BB").CombinedOutput()
	clitest.Contains(t, string(unknown), "did you mean TST/B")

	// One that nobody reads holds nothing up, and ends with the workflow.
	unread := ctl(job, "tap", "TST/B", "--period=0s")
	pipe := must(unread.StdoutPipe())
	equal(t, "starting a tap", unread.Start(), nil)
	must(pipe.Read(make([]byte, 1)))
	_ = unread.Process.Signal(unix.SIGSTOP)
	awaitAdmitted(job, 100)
	job.Ctl(verb("stop"))
	job.Wait(0)
	_ = unread.Process.Signal(unix.SIGCONT)
	_, _ = new(bytes.Buffer).ReadFrom(pipe)
	equal(t, "the tap's end", unread.Wait(), nil)
}

func TestTopAndProfiles(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t), "--max-in-flight=5", "stage.delay=100ms")
	awaitAdmitted(job, 10)
	top := string(must(ctl(job, "top").Output()))
	if !regexp.MustCompile(`(?s)bottleneck: stage\nstage is busy .*ACTIVITY\nstage `).MatchString(top) {
		t.Errorf("top printed:\n%s", top)
	}
	for kind, want := range map[string]string{"cpu": "Duration: ", "goroutine": "worker.Run"} {
		path := filepath.Join(t.TempDir(), "profile")
		must(ctl(job, "profile", "stage", "--kind", kind, "--duration=200ms", "--output", path).Output())
		clitest.Contains(t, string(must(exec.Command("go", "tool", "pprof", "-traces", path).Output())), want)
	}
}
