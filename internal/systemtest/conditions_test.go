package systemtest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/ccdb/payloadtest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

const factorPath = "TST/Calib/Factor"

// factor is a condition whose object is a number as text.
type factor struct {
	Table []int64
}

func (f *factor) UnmarshalBinary(object []byte) error {
	value, err := strconv.ParseInt(string(object), 10, 64)
	f.Table = slices.Repeat([]int64{value}, 1000)
	return err
}

// user is a stage that reports the factor of each timeframe, which it reads only when it has changed.
type user struct {
	Conduct
	In      dpl.Input[payload]
	Out     dpl.Output[payload]
	Factors []dpl.Condition[factor]
	Doubled dpl.Input[factor] `data:"CAL/DOUBLED,optional"`
	Tags    []string          `option:"tag" help:"The tag of each condition."`
	latest  int64
}

func (u *user) Declare() error {
	for _, tag := range u.Tags {
		u.Factors = append(u.Factors, dpl.NewCondition[factor](tag))
	}
	return nil
}

func (u *user) Process(ctx context.Context, tf *dpl.Timeframe) error {
	for i := range u.Factors {
		if value, changed := u.Factors[i].Get(tf); changed {
			if u.latest = 0; value != nil {
				u.latest = value.Table[999]
			}
			tf.Count("changes", 1)
		}
	}
	if doubled := u.Doubled.Get(tf).Table; len(doubled) > 0 && doubled[0] != 2*u.latest {
		return fmt.Errorf("%d is not twice %d", doubled[0], u.latest)
	}
	tf.Count(fmt.Sprint("factor ", u.latest), 1)
	tf.Count("checksum", u.latest*int64(tf.Counter))
	return errors.Join(u.work(tf), fill(ctx, tf, &u.Out, 1))
}

// doubler derives a table from the factor.
type doubler struct {
	Factor  dpl.Condition[factor] `ccdb:"TST/Calib/Factor"`
	Doubled dpl.Output[factor]    `data:"CAL/DOUBLED,kept"`
}

func (d *doubler) Process(ctx context.Context, tf *dpl.Timeframe) error {
	out, err := d.Doubled.Make(ctx, tf, 1)
	if in, _ := d.Factor.Get(tf); in != nil && err == nil {
		out.Table[0] = 2 * in.Table[0]
	}
	return err
}

// seeker is a source that looks up the factor itself, for even timeframes.
type seeker struct {
	Out    dpl.Output[payload]  `data:"TST/B"`
	Factor dpl.OnDemand[factor] `ccdb:"TST/Calib/Factor"`
}

func (s *seeker) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if tf.Counter, tf.CreatedMs = tf.Number, 1000*uint64(tf.Number); tf.Number > 10 {
		return dpl.ErrEndOfStream
	}
	if every(2, tf) {
		value, changed, err := s.Factor.Get(ctx, tf)
		if err != nil {
			return err
		}
		if changed && value != nil {
			tf.Count(fmt.Sprint("factor ", value.Table[0]), 1)
		}
	}
	return fill(ctx, tf, &s.Out, 1)
}

const (
	theUser    = "name: user, inputs: {in: TST/A}, outputs: {out: TST/B}, options: {tag: " + factorPath + "}"
	theDoubler = "name: doubler"
)

// calibrated is a chain through a user of the factor. The source makes timeframe n at second n.
func calibrated(tb testing.TB, more ...string) string {
	tb.Helper()
	return workflow(tb, append([]string{theUser, theSink, theSource}, more...)...)
}

// putFactor stores an object for the given seconds.
func putFactor(server *ccdbtest.Server, value, from, until int64) {
	server.Put(ccdb.Object{Path: factorPath, From: 1000 * from, Until: 1000 * until}, fmt.Append(nil, value))
}

func processedBy(result clitest.Result, name string) int64 {
	return result.Devices[slices.IndexFunc(result.Devices, func(d supervisor.DeviceReport) bool { return d.Name == name })].Processed
}

func TestManyTimeframesThroughConditionsAndReplicas(t *testing.T) {
	t.Parallel()
	server, dir := ccdbtest.Start(t), t.TempDir()
	putFactor(server, 3, 0, 20000)
	putFactor(server, 5, 4001, 6001)
	result := start(t, calibrated(t, theDoubler), "--ccdb", server.URL, "--output", dir, "--pipeline=user:4", "source.count=10000", "user.jitter=300us").Wait(0)
	equal(t, "timeframes", result.Timeframes, allCompleted(10000))
	equal(t, "arrivals", result.Totals["TST/B"], 10000)
	equal(t, "factors times counters", result.Totals["checksum"], 3*10000*10001/2+2*2000*10001/2)
	equal(t, "derivations", processedBy(result, "doubler"), 3)
	if changes := result.Totals["changes"]; changes < 3 || changes > 3*4 {
		t.Errorf("the replicas saw %d changes", changes)
	}
	equal(t, "objects in the report", len(result.Conditions), 2)
	used := column(t, filepath.Join(dir, "timeframes*.arrow"), "conditions")
	clitest.Contains(t, used[3999], factorPath, result.Conditions[0].ID)
	clitest.Contains(t, used[4000], result.Conditions[1].ID, `"valid_until":6001000`)
}

// putReset says that orbit 0 is at that second.
func putReset(t *testing.T, server *ccdbtest.Server, second int64) {
	t.Helper()
	server.Put(ccdb.Object{Path: "CTP/Calib/OrbitReset"}, payloadtest.File(t, "vector<Long64_t>", []int64{second * 1e6}))
}

func TestTheOrbitGivesTheTimeIfItIsPlausible(t *testing.T) {
	t.Parallel()
	server := ccdbtest.Start(t)
	putFactor(server, 3, 0, 100)
	putFactor(server, 5, 20, 21)
	putReset(t, server, 20)
	// All start at orbit 0, so those made within 5 s of the reset are taken to be at the reset.
	result := start(t, calibrated(t), "--ccdb", server.URL, "source.count=99").Wait(0)
	equal(t, "timeframes at the reset", result.Totals["factor 5"], 11)
	if calls := processedBy(result, "ccdb-fetcher"); calls > 30 {
		t.Errorf("the fetcher was called %d times", calls)
	}
}

func TestAnUploadDuringARunReachesItsTimeframesInAnyOrder(t *testing.T) {
	t.Parallel()
	for name, controlled := range map[string]bool{"online": true, "a batch job does not see it": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := ccdbtest.Start(t)
			putFactor(server, 3, 0, 1000)
			gate, open := newGate(t)
			job := start(t, calibrated(t, theDoubler), "--ccdb", server.URL, fmt.Sprint("--controlled=", controlled),
				"source.count=100", "source.shuffle=true", "source.fault=gate", "source.gate="+gate)
			if controlled {
				job.AwaitState(supervisor.Ready)
				job.Ctl(verb("start"))
			}
			job.Await("four timeframes", func(s *supervisor.Status) bool { return s.Timeframes.Completed == 4 })
			putFactor(server, 5, 40, 60)
			open()
			want := int64(3 * 5050)
			if controlled {
				job.Await("the input's end", func(s *supervisor.Status) bool { return s.Drained })
				job.Ctl(verb("terminate"))
				for counter := uint32(5); counter <= 100; counter++ {
					if second := shuffled(counter); second >= 40 && second < 60 {
						want += 2 * int64(counter)
					}
				}
			}
			equal(t, "factors times counters", job.Wait(0).Totals["checksum"], want)
		})
	}
}

func TestEachRunResolvesItsConditionsAfresh(t *testing.T) {
	t.Parallel()
	server := ccdbtest.Start(t)
	job := startControlled(t, calibrated(t), "--ccdb", server.URL, "--ccdb-recheck=1h", "user.tag="+factorPath+",per-run", "source.count=10")
	for value, run := range []uint32{7, 8, 7} {
		server.Put(ccdb.Object{Path: factorPath, Metadata: map[string]string{"runNumber": fmt.Sprint(run)}}, fmt.Append(nil, value+1))
		server.Put(ccdb.Object{Path: factorPath, Metadata: map[string]string{"runNumber": "1"}}, []byte("99"))
		job.Ctl(control.Request{Verb: "start", Run: run})
		job.Await("the input's end", func(s *supervisor.Status) bool { return s.Drained })
		equal(t, "timeframes with this run's factor", job.Ctl(verb("stop")).Totals[fmt.Sprint("factor ", value+1)], 10)
	}
}

func TestARunWaitsForTheServerAndSaysWhy(t *testing.T) {
	t.Parallel()
	outage := 20 * time.Second
	if testing.Short() {
		outage = time.Second
	}
	server := ccdbtest.Start(t)
	putFactor(server, 3, 0, 1000)
	server.SetFault(ccdbtest.Status(503))
	job := start(t, calibrated(t), "--ccdb", server.URL, "--watchdog=10s", "source.count=10")
	job.Await("the reason", func(s *supervisor.Status) bool {
		return strings.Contains(processNamed(t, s, "ccdb-fetcher").Activity, "503")
	})
	server.SetFault(ccdbtest.Down)
	time.Sleep(outage)
	server.SetFault(nil)
	result := job.Wait(0)
	equal(t, "timeframes", result.Totals["factor 3"], 10)
	clitest.Contains(t, result.Output, "waiting for the conditions database")
}

func TestMissingAndUnsoundObjects(t *testing.T) {
	t.Parallel()
	server, empty := ccdbtest.Start(t), ccdbtest.Start(t)
	putFactor(server, 3, 0, 6)
	words := []string{calibrated(t), "source.count=10"}

	missing := start(t, append(words, "--ccdb", server.URL)...).Wait(1)
	clitest.Contains(t, missing.Failure.Message, factorPath, "6000", server.URL)

	failed := start(t, append(words, "--ccdb", server.URL, "ccdb-fetcher.on-error=fail")...).Wait(3)
	equal(t, "timeframes", failed.Timeframes, supervisor.Timeframes{Admitted: 10, Completed: 5, Failed: 5})
	equal(t, "calls of the user", processedBy(failed, "user"), 5)

	optional := start(t, append(words, "--ccdb", server.URL, "user.tag="+factorPath+",optional")...).Wait(0)
	equal(t, "timeframes without and with it", [2]int64{optional.Totals["factor 0"], optional.Totals["factor 3"]}, [2]int64{5, 5})

	remapped := start(t, append(words, "source.count=5", "--ccdb", empty.URL, "--ccdb-remap", factorPath+"="+server.URL)...).Wait(0)
	equal(t, "timeframes with the remapped object", remapped.Totals["factor 3"], 5)
	clitest.Contains(t, start(t, append(words, "--ccdb-remap", "TST/Calib/Facto="+server.URL)...).Wait(2).Output, "did you mean "+factorPath)

	none := start(t, calibrated(t, theDoubler), "source.count=10").Wait(0)
	clitest.Contains(t, none.Output, "no calibration was applied from "+factorPath)
	equal(t, "derivations", processedBy(none, "doubler"), 1)

	server.Put(ccdb.Object{Path: factorPath}, []byte("three"))
	clitest.Contains(t, start(t, append(words, "--ccdb", server.URL)...).Wait(1).Failure.Message, factorPath+", object ", server.URL, `"three"`)
}

func TestASourceLooksUpOnDemand(t *testing.T) {
	t.Parallel()
	server, dir := ccdbtest.Start(t), t.TempDir()
	putFactor(server, 3, 2, 5)
	putFactor(server, 5, 6, 100)
	path := workflow(t, "name: seeker", theSink)
	result := start(t, path, "--ccdb", server.URL, "--output", dir).Wait(0)
	equal(t, "changes", [2]int64{result.Totals["factor 3"], result.Totals["factor 5"]}, [2]int64{1, 1})
	used := column(t, filepath.Join(dir, "timeframes*.arrow"), "conditions")
	equal(t, "the objects of an odd timeframe", used[2], "[]")
	clitest.Contains(t, used[3], result.Conditions[0].ID)
	start(t, path).Wait(0)
}

func TestAMonitorWithConditionsCannotHoldUpTheRest(t *testing.T) {
	t.Parallel()
	server, stalled := ccdbtest.Start(t), ccdbtest.Start(t)
	putFactor(server, 3, 0, 1e9)
	putReset(t, server, 0)
	stalled.SetFault(ccdbtest.Status(503))
	monitor := "name: monitor, type: user, expendable: true, hold: 1h, inputs: {in: TST/B}, outputs: {out: TST/SEEN}, options: {tag: [" + factorPath + "]}"
	for name, harm := range map[string]struct {
		signal unix.Signal
		words  []string
	}{
		"killed":                    {signal: unix.SIGKILL},
		"frozen":                    {signal: unix.SIGSTOP},
		"slow":                      {words: []string{"monitor.delay=1s"}},
		"its own object is missing": {words: []string{"monitor.tag=TST/Calib/Other"}},
		"its own server is down":    {words: []string{"monitor.tag=TST/Calib/Other", "--ccdb-remap=TST/Calib/Other=" + stalled.URL}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := start(t, append(harm.words, calibrated(t, monitor), "--ccdb", server.URL, "--memory=1MiB")...)
			if status := awaitAdmitted(job, 10); harm.signal != 0 {
				equal(t, "the signal", unix.Kill(processNamed(t, status, "monitor").PID, harm.signal), nil)
			}
			awaitAdmitted(job, 500)
			job.Ctl(verb("stop"))
			result := job.Wait(0)
			equal(t, "calibrated timeframes", int(result.Totals["factor 3"]), result.Timeframes.Admitted)
		})
	}
}

// BenchmarkUnchangedConditions compares the processor time of a chain of devices with and without conditions.
func BenchmarkUnchangedConditions(b *testing.B) {
	const timeframes, users, conditions = 2000, 4, 8
	server, devices := ccdbtest.Start(b), []string{theSource + ", options: {count: " + strconv.Itoa(timeframes) + "}"}
	server.Put(ccdb.Object{Path: "CTP/Calib/OrbitReset"}, payloadtest.File(b, "vector<Long64_t>", []int64{0}))
	var paths []string
	for i := range conditions {
		paths = append(paths, fmt.Sprint(factorPath, i))
		server.Put(ccdb.Object{Path: paths[i]}, []byte("3"))
	}
	for i := range users {
		devices = append(devices, fmt.Sprintf("name: user%d, type: user, inputs: {in: TST/A}, outputs: {out: TST/B%d}, options: {tag: [%s]}", i, i, strings.Join(paths, ", ")))
	}
	path := workflow(b, devices...)
	with, without := startControlled(b, path, "--ccdb", server.URL, "--ccdb-recheck=1000h"), startControlled(b, path)
	var extra []time.Duration
	for b.Loop() {
		more := timeRun(with)
		less := timeRun(without)
		extra = append(extra, more-less)
	}
	slices.Sort(extra)
	b.ReportMetric(extra[len(extra)/2].Seconds()*1e6/(timeframes*users*conditions), "us/condition/device")
}

func TestTheConsoleShowsTheObjectThatWasUsedLast(t *testing.T) {
	t.Parallel()
	server := ccdbtest.Start(t)
	putFactor(server, 2, 2, 100)
	job := startControlled(t, calibrated(t), "--ccdb", server.URL, "--listen=:0", "source.count=3", "source.shuffle=true")
	putFactor(server, 3, 50, 100) // the timeframes are at 37, 74 and 10 s
	job.Ctl(verb("start"))
	job.Await("the input's end", func(s *supervisor.Status) bool { return s.Timeframes.Completed == 3 })
	address, token := consoleOf(job)
	_, details := request("GET", address+"/api/details?name=user", "Authorization", logIn(address, token))
	clitest.Contains(t, details, `:2000,`)
}
