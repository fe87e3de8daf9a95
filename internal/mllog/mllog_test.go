package mllog

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// example is a run of fst.
type example struct {
	seed        uint64
	host        string
	yardstick   float64
	name, input string
	seconds     []float64
	outcome     error
}

func usual(seed uint64, seconds ...float64) example {
	return example{seed: seed, host: "epn1", yardstick: 100, name: "tpc-sync", input: "pages", seconds: append(seconds, 2)}
}

func (e example) text(tb testing.TB) string {
	path := filepath.Join(tb.TempDir(), "run.log")
	system := &System{Name: e.host, Processor: "EPYC", Cores: 2, Memory: "8 GiB", OS: "Linux", Program: "Driftline", Yardstick: e.yardstick}
	log, err := Create(path, false, Header{Benchmark: "fst", Seed: e.seed, Settings: map[string]int{"orbits": 2}, System: system})
	must(tb, err)
	log.Input("raw", []byte(e.input))
	log.Start()
	stop := log.Block("online")
	log.Exact("clusters", true)
	log.Efficiency("tracks", 0.97)
	log.Lost("online", 0)
	log.Measure(Measurement{Name: e.name, Input: "raw", On: "2 threads", Timed: "wall", Items: 1e6, Unit: "cluster", Seconds: e.seconds})
	log.Note("quoted", marker+" {}")
	stop()
	must(tb, log.Close(e.outcome))
	text, err := os.ReadFile(path)
	must(tb, err)
	return string(text)
}

func folder(tb testing.TB, files map[string]string) string {
	dir := tb.TempDir()
	for name, text := range files {
		must(tb, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		must(tb, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	return dir
}

// verdicts has a line for each run, with its problems.
func verdicts(runs []*Run) (lines []string) {
	for _, run := range runs {
		lines = append(lines, strings.Join(strings.Fields(run.String()), " "))
	}
	return lines
}

func expect(t *testing.T, runs []*Run, parts ...string) {
	t.Helper()
	if got := verdicts(runs); !slices.EqualFunc(got, parts, strings.Contains) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(parts, "\n"))
	}
}

func TestLogsAsPeopleKeepThem(t *testing.T) {
	text := usual(1).text(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = io.WriteString(packer, text)
	must(t, errors.Join(err, packer.Close()))
	for name, variant := range map[string]string{
		"plain.log": text, "crlf.txt": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "utf16.dat": utf16, "packed.log.gz": packed.String(),
		"unended": strings.TrimSpace(text), "slurm-7.out": strings.ReplaceAll(text, marker, "12:00 node3: \x1b[1m"+marker+"\t"),
		"mixed.json": strings.ReplaceAll(text, "\n", "\x1b[0m \n\n50 %\r"+strings.Repeat("other output ", 10_000)+"\n"),
		"own.log":    marker + ` {"time_ms": 1, "event_type": "POINT_IN_TIME", "key": "submission_org", "value": "CERN", "metadata": {}}` + "\n" + text,
	} {
		expect(t, Read(folder(t, map[string]string{name: variant})).Runs, name+": fst, seed 1, 1 measurements")
	}
	expect(t, Read(folder(t, map[string]string{"cut.gz": packed.String()[:packed.Len()-20]})).Runs, "reading: unexpected EOF")
}

func TestEachRuleNamesItsCause(t *testing.T) {
	text := usual(1).text(t)
	for _, c := range [][3]string{
		{`"value":0.97`, `"value":0.9699`, "line 11: tracks: the tracking efficiency is 96.99 %"},
		{`"value":0.97`, `"value":97`, "efficiency is 9700 %"},
		{`"value":true`, `"value":false`, "clusters: the result is not exact"},
		{`"value":true`, `"value":"yes"`, `exact_result cannot have the value "yes"`},
		{`"value":0,`, `"value":2,`, "lost timeframes is 2"},
		{`"value":0,`, `"value":null,`, "lost_timeframes cannot have the value null"},
		{`"value":"fst"`, `"value":"resnet"`, "must be bench or fst"},
		{`"value":"fst"`, `"value":"bench"`, "tpc-sync is timed without a check"},
		{`"system_name":"epn1",`, ``, "lacks a valid system_name"},
		{`"yardstick_ms":100`, `"yardstick_ms":0`, "lacks a valid yardstick_ms"},
		{`"sha256:`, `"md5:`, "is no SHA-256"},
		{`"input":"raw"`, `"input":"other"`, `"other" of tpc-sync has no checksum`},
		{`"seconds":[2]`, `"seconds":[]`, "needs positive times"},
		{`"items":1000000`, `"items":0`, "positive number of items"},
		{`"status":"success"`, `"status":"aborted"`, `the status "aborted"`},
		{`"INTERVAL_START","key":"run_start"`, `"INTERVAL_END","key":"run_start"`, "must be INTERVAL_START"},
		{`"time_ms":1`, `"time_ms":9`, "is before that of the event before it"},
		{`"time_ms"`, `"time"`, "line 1: the event lacks time_ms"},
		{`"key":"seed"`, `'key':"seed"`, "line 3: the event is not JSON"},
		{`"key":"settings"`, `"key":"seed"`, "seed comes again"},
		{`"key":"lost_timeframes"`, `"key":"note"`, "it lacks lost_timeframes"},
	} {
		if got := verdicts(parse("log", strings.NewReader(strings.Replace(text, c[0], c[1], 1)))); !strings.HasPrefix(got[0], "FAILED") || !strings.Contains(got[0], c[2]) {
			t.Errorf("with %s: %q lacks %q", c[1], got, c[2])
		}
	}
	failed := usual(1)
	failed.outcome = errors.New("the disk is full\x1b[2J")
	expect(t, parse("log", strings.NewReader(failed.text(t))), `"aborted": the disk is full [2J`)
}

func passes(text string) bool {
	runs := parse("log", strings.NewReader(text))
	return len(runs) > 0 && len((&Set{Runs: runs}).Failed()) == 0
}

func TestNoLineCanBeLostRepeatedOrCutOff(t *testing.T) {
	text := usual(1).text(t)
	lines := slices.Collect(strings.Lines(text))
	for i, line := range lines {
		if passes(strings.Join(slices.Delete(slices.Clone(lines), i, i+1), "")) || passes(strings.Join(slices.Insert(slices.Clone(lines), i, line), "")) {
			t.Errorf("it passes without or with twice %s", line)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		cut := text[:rapid.IntRange(len(marker), len(text)-2).Draw(t, "length")]
		if runs := parse("log", strings.NewReader(cut+text)); len(runs) != 2 || len(runs[0].Problems) == 0 || len(runs[1].Problems) > 0 {
			t.Fatalf("cut off and joined to a whole one: %q", verdicts(runs))
		}
	})
}

func TestTheFrameHasOneOrder(t *testing.T) {
	lines := slices.Collect(strings.Lines(usual(1).text(t)))
	for i := 1; i < len(lines); i++ {
		swapped := slices.Clone(lines)
		swapped[i-1], swapped[i] = lines[i], lines[i-1]
		inFrame := func(line string) bool {
			return slices.ContainsFunc(frame[:], func(key string) bool { return strings.Contains(line, `"key":"`+key+`"`) })
		}
		if (inFrame(lines[i-1]) || inFrame(lines[i])) && !strings.Contains(lines[i-1]+lines[i], keyInput) && passes(strings.Join(swapped, "")) {
			t.Errorf("it passes with %s before %s", lines[i], lines[i-1])
		}
	}
}

func TestFolder(t *testing.T) {
	elsewhere, first := usual(1), usual(1).text(t)
	elsewhere.host = "epn2"
	dir := folder(t, map[string]string{
		"a.log": first, "b/c/joined.txt": usual(2).text(t) + "\ufeff" + usual(1, 3).text(t), "d.log": elsewhere.text(t), "e.log": first,
		"f.csv": "", "g.LOG": "panic: oh\n", "README.md": "Runs of May\n", "raw.tf": "O2O2\x00", ".git/HEAD": "main",
	})
	must(t, errors.Join(os.Mkdir(filepath.Join(dir, "h"), 0o777), os.Symlink("gone", filepath.Join(dir, "i.log")), os.Symlink(".", filepath.Join(dir, "loop"))))
	set := Read(dir, filepath.Join(dir, "a.log"), filepath.Join(dir, "j.log"), folder(t, map[string]string{"notes.md": "none"}))
	CheckSeeds(set.Runs)
	expect(t, set.Runs, "a.log: fst, seed 1", "joined.txt:1: fst, seed 2", "joined.txt:17 it repeats the seed of", "d.log: fst, seed 1", "e.log it is a copy of",
		"f.csv it is empty", "g.LOG it has no line with", "h the folder is empty", "i.log it is missing", "j.log it is missing", "the folder has no log")
	if len(set.Others) != 4 {
		t.Errorf("the other files are %q", set.Others)
	}
}

func TestAnExistingFileIsKept(t *testing.T) {
	path := filepath.Join(folder(t, map[string]string{"run.log": "kept"}), "run.log")
	_, err := Create(path, false, Header{})
	if text, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), "--overwrite") || string(text) != "kept" {
		t.Errorf("%v, and the file has %q", err, text)
	}
}

func TestCompare(t *testing.T) {
	base := Read(folder(t, map[string]string{"1.log": usual(1, 1.9, 2.1).text(t), "2.log": usual(2, 1.8, 2.2).text(t)}))
	slowMachine, otherInput, renamed, failed := usual(1, 1.6, 1.7, 1.8, 2.2, 2.3, 2.4), usual(1), usual(1), usual(1, 9, 9, 9)
	slowMachine.host, slowMachine.yardstick, otherInput.input, renamed.name, failed.outcome = "old", 200, "others", "=1+1", errors.New("lost")
	for _, c := range []struct {
		other example
		scale bool
		want  []string
	}{
		{usual(1, 1.9, 2.1, 2.05, 1.95), true, []string{"tpc-sync 2000 6 2000 5 1 0.863636 1.16667 no clear change "}},
		{usual(1, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3), true, []string{"tpc-sync 2000 6 3000 11 1.5 1.36364 1.66667 slower "}},
		{slowMachine, true, []string{"tpc-sync 2000 6 1000 7 0.5 0.363636 0.666667 faster scaled"}},
		{slowMachine, false, []string{"tpc-sync 2000 6 2000 7 1 0.727273 1.33333 no clear change "}},
		{otherInput, true, []string{"tpc-sync 2000 6 2000 1 1 0.909091 1.11111 too few runs other input"}},
		{renamed, true, []string{"tpc-sync 2000 6  0    only in the base ", "'=1+1  0 2000 1    not in the base "}},
		{failed, true, []string{"tpc-sync 2000 6  0    only in the base "}},
	} {
		var text bytes.Buffer
		must(t, Compare(base, []*Set{Read(folder(t, map[string]string{"log": c.other.text(t)}))}, c.scale).WriteCSV(&text))
		records, err := csv.NewReader(&text).ReadAll()
		must(t, err)
		var got []string
		for _, record := range records[1:] {
			got = append(got, strings.Join(slices.Concat(record[2:3], record[6:13], record[14:]), " "))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("got  %q\nwant %q", got, c.want)
		}
	}
}

func FuzzLog(f *testing.F) {
	text := usual(1, 3).text(f)
	f.Add(text)
	f.Add(text[:500] + text)
	f.Add(strings.ReplaceAll(text, "\n", "\r"))
	base := &Set{Runs: parse("base", strings.NewReader(text))}
	f.Fuzz(func(t *testing.T, text string) {
		set := &Set{Runs: parse("log", strings.NewReader(text))}
		CheckSeeds(set.Runs)
		comparison := Compare(base, []*Set{set}, true)
		var output strings.Builder
		must(t, errors.Join(comparison.WriteTable(&output), comparison.WriteCSV(&output)))
		if fmt.Fprint(&output, set.Runs, comparison.Remarks); strings.ContainsAny(output.String(), "\x1b\r\x00") {
			t.Errorf("control characters in %q", &output)
		}
		for _, row := range comparison.rows {
			if middle, low, high := row.bounds(); row.matched() && !(0 < low && low <= middle && middle <= high && high < 1e300) {
				t.Errorf("a ratio of %g, from %g to %g", middle, low, high)
			}
		}
	})
}

func TestACheckVouchesForOneRow(t *testing.T) {
	lines := strings.SplitAfter(strings.NewReplacer(`"fst"`, `"bench"`, `"clusters"`, `"tpc-sync"`).Replace(usual(1).text(t)), "\n")
	at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"measurement"`) })
	for change, want := range map[[2]string]string{{"wall", "CPU"}: "passed", {"2 threads", "8 threads"}: "timed without a check"} {
		lines[at+1] = strings.Replace(lines[at], change[0], change[1], 1)
		expect(t, parse("log", strings.NewReader(strings.Join(lines, ""))), want)
	}
}
