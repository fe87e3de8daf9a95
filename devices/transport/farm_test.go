package transport

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// quick is for tests that wait for a death to be noticed. It still lets a loaded machine stall for seconds.
const quick = "--peer-timeout=5s"

func waitAll(status int, jobs ...*clitest.Job) {
	for _, job := range jobs {
		job.Wait(status)
	}
}

func awaitAdmitted(job *clitest.Job, n int) {
	job.Await("timeframes", func(s *supervisor.Status) bool { return s.Timeframes.Admitted >= n })
}

// awaitActivity waits until a process of the job is doing something.
func awaitActivity(job *clitest.Job, text string) {
	job.Await(text, func(s *supervisor.Status) bool {
		return slices.ContainsFunc(s.Processes, func(p supervisor.ProcessStatus) bool { return strings.Contains(p.Activity, text) })
	})
}

// awaitJoined waits until nodes are asking for timeframes.
func awaitJoined(nodes ...*clitest.Job) {
	for _, node := range nodes {
		awaitActivity(node, "waiting for a timeframe")
	}
}

func signalAll(job *clitest.Job, signal syscall.Signal) {
	for _, process := range proc.Descendants(job.Process.Pid) {
		_ = syscall.Kill(process.PID, signal) // it may have ended with another
	}
}

func TestPiecesAreJoined(t *testing.T) {
	t.Parallel()
	for _, bulk := range []string{"--bulk=nats", "--bulk=direct"} {
		const n = 60
		f := newFarm(t)
		input := rawFile(t, n, func(tf *tffile.Timeframe) {
			if tf.Counter == n-1 { // it has no block at all, so no counter either
				tf.Blocks = nil
			}
		})
		nodes := []*clitest.Job{f.node("x", bulk), f.node("y", bulk)}
		assigner := f.assigner("a,b,c")
		awaitJoined(nodes...)
		senders := []*clitest.Job{f.sender("a", input, "1/3", bulk, "--memory=6MiB"), f.sender("b", input, "2/3", bulk), f.sender("c", input, "3/3")}
		for _, job := range append(senders, assigner) {
			result := job.Wait(0)
			equal(t, "timeframes", result.Timeframes, supervisor.Timeframes{Admitted: n, Completed: n})
			equal(t, "warnings", strings.Contains(strings.ToLower(result.Output), "warn"), false)
		}
		equal(t, "timeframes of the nodes", nodes[0].Wait(0).Timeframes.Completed+nodes[1].Wait(0).Timeframes.Completed, n)
		equal(t, "entries", len(f.audit(n, "x", "y")), n)
		equal(t, "blocks", len(f.rows("?/digests*.arrow")), (n-1)*links)
	}
}

func TestAFarmFindsTheClustersOfOneNode(t *testing.T) {
	t.Parallel()
	f, stock := newFarm(t), clitest.Driftline(t)
	f.programOf = func(string) string { return stock }
	input := filepath.Join(f.dir, "raw")
	if printed, err := exec.Command(stock, "simulate", "--preset=pp", "--orbits=1", "--timeframes=1", "--output", input).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	clustering := []string{"--pad-map", filepath.Join(input, "pad-map"), "--orbits=1", "--gpu=off"}
	clitest.Run(t, 0, stock, append(clustering, "tpc-clusters", "--input", input, "--output", filepath.Join(f.dir, "one"))...)
	node := f.start("x", append(clustering, "tpc-clusters", "tf-builder", "--set=tf-builder.min-free=1")...)
	waitAll(0, f.assigner("a,b,c"), f.sender("a", input, "1/3"), f.sender("b", input, "2/3"), f.sender("c", input, "3/3"), node)
	for pattern, columns := range map[string][]string{
		"clusters*.arrow":   {"tf", "sector", "row", "time", "pad", "sigma_time", "sigma_pad", "q_max", "q_tot", "flags"},
		"timeframes*.arrow": {"tf", "run", "counter", "first_orbit", "created", "status", "triggers"},
	} {
		if got, want := f.rows("x/"+pattern, columns...), f.rows("one/"+pattern, columns...); len(want) == 0 || !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("the farm's %d rows of %s differ from the %d of one node", len(got), pattern, len(want))
		}
	}
}

// The nodes' pace is set by sleeping, so that the machine's load hardly matters.
func TestANodeTwiceAsFastGetsTwiceTheTimeframes(t *testing.T) {
	t.Parallel()
	const n, memory = 75, 32 << 20
	f := newFarm(t)
	slow := f.node("slow", "--set=digester.delay=400ms", fmt.Sprint("--memory=", memory))
	fast := f.node("fast", "--set=digester.delay=200ms", fmt.Sprint("--memory=", memory))
	assigner := f.assigner("a")
	awaitJoined(slow, fast)
	waitAll(0, f.sender("a", rawFile(t, n, func(tf *tffile.Timeframe) { tf.Blocks[0].Payload = make([]byte, 1<<20) }), "1/1"), assigner)
	s, q := slow.Wait(0), fast.Wait(0)
	t.Logf("the nodes got %d and %d, and used %d and %d bytes", s.Timeframes.Completed, q.Timeframes.Completed, s.PoolPeakBytes, q.PoolPeakBytes)
	if ratio := float64(q.Timeframes.Completed) / float64(s.Timeframes.Completed); ratio < 1.4 || ratio > 2.4 || max(s.PoolPeakBytes, q.PoolPeakBytes) > memory/2 {
		t.Fail()
	}
}

func TestDataThatKillsNodesIsRepeatedOnceAndSaved(t *testing.T) {
	t.Parallel()
	const n, deadly = 8, 8
	f, input := newFarm(t, quick), rawFile(t, n)
	var nodes []*clitest.Job
	for _, name := range []string{"x", "y", "z"} {
		nodes = append(nodes, f.node(name, fmt.Sprint("--set=digester.die-at=", deadly), "--max-in-flight=1", "--set=writer.sync-period=1ms"))
	}
	assigner := f.assigner("a,b")
	awaitJoined(nodes...)
	waitAll(3, f.sender("a", input, "1/2"), f.sender("b", input, "2/2"), assigner)
	account := f.audit(n, "x", "y", "z")
	equal(t, "entries", len(account), n)
	clitest.Contains(t, fmt.Sprint(account[deadly]), "failed", "repeat of", "was silent for 5s")
	equal(t, "saved blocks", f.savedBlocks(deadly), links)
	for i, name := range []string{"x", "y", "z"} {
		nodes[i].Wait(map[bool]int{true: 1, false: 0}[strings.Contains(account[deadly].cause, "on "+name+":")])
	}
}

func TestLateAndDamagedPiecesAreNamed(t *testing.T) {
	t.Parallel()
	const n = 4
	f, input := newFarm(t), rawFile(t, n)
	shifted := rawFile(t, n, func(tf *tffile.Timeframe) { tf.FirstOrbit += tf.Counter / n })
	node, assigner := f.node("x"), f.assigner("a,b,c")
	waitAll(3, f.sender("a", input, "1/3"), f.sender("b", input, "2/3", "--set=tf-reader.select=1,3-4"), f.sender("c", shifted, "3/3"), node, assigner)
	account := f.audit(n, "x")
	equal(t, "the first", account[1], entry{"completed", "x tf 1", ""})
	clitest.Contains(t, account[2].cause, "missing b (no such piece)")
	clitest.Contains(t, account[4].cause, "first orbit differs in the pieces of c")

	// Beam does not wait for a sender that starts too late, which then saves its pieces.
	f = newFarm(t)
	node, assigner = f.node("x"), f.assigner("a,b", "--set=tf-assigner.late=50ms")
	f.sender("a", input, "1/2", "--when-full=skip").Wait(3)
	late := f.sender("b", input, "2/2").Wait(3)
	waitAll(3, node, assigner)
	clitest.Contains(t, f.audit(n, "x")[1].cause, "missing b (never joined)")
	clitest.Contains(t, late.Output, "too late", "saved as")
	equal(t, "blocks", len(f.rows("x/digests*.arrow"))/n+f.savedBlocks(1), links)
}

func TestFullSendersSkipTheSameTimeframes(t *testing.T) {
	t.Parallel()
	const n = 300
	f, input := newFarm(t), rawFile(t, n)
	node, assigner := f.node("x", "--set=digester.delay=20ms"), f.assigner("a,b", "--set=tf-assigner.late=3m")
	beam := []string{"--when-full=skip", "--set=tf-reader.rate=200"}
	a, b := f.sender("a", input, "1/2", append(beam, "--memory=6MiB")...), f.sender("b", input, "2/2", append(beam, "--memory=8MiB")...)
	result := assigner.Wait(3)
	stored, skipped := node.Wait(0).Timeframes.Completed, int(result.Totals[notAdmitted])
	equal(t, "the account", result.Timeframes, supervisor.Timeframes{Admitted: stored, Completed: stored})
	equal(t, "stored and skipped", stored+skipped, n)
	clitest.Contains(t, strings.Join(result.BadInputs, "\n"), "not admitted, since")
	for _, sender := range []*clitest.Job{a, b} {
		equal(t, "a sender's timeframes", sender.Wait(3).Timeframes, supervisor.Timeframes{Admitted: n, Completed: stored, Failed: skipped})
	}
	equal(t, "entries", len(f.audit(n, "x")), stored)
}

func TestNodesJoinLeaveAndMindTheirDisks(t *testing.T) {
	t.Parallel()
	const n = 400
	f := newFarm(t)
	full, first, assigner := f.node("full", "--set=tf-builder.min-free=1000PB"), f.node("x", "--set=digester.delay=1s"), f.assigner("a")
	awaitActivity(full, "room on the disk")
	sender := f.sender("a", rawFile(t, n), "1/1")
	awaitAdmitted(first, 1)
	first.Ctl(control.Request{Verb: "stop"})
	equal(t, "timeframes", first.Wait(0).Timeframes.Completed+f.start("x2", workflow(t, theReader, theDigester, theWriter), "tf-builder", "--set=tf-builder.min-free=1", "--set=tf-builder.node=x").Wait(0).Timeframes.Completed, n)
	waitAll(0, sender, assigner)
	equal(t, "timeframes on the full disk", full.Wait(0).Timeframes.Admitted, 0)
	equal(t, "entries", len(f.audit(n, "x")), n)
	clitest.Contains(t, f.audit(n)[n].source, "x#2 tf ")
}

func TestControlledRunsDoNotMix(t *testing.T) {
	t.Parallel()
	const n = 20
	f, input := newFarm(t), rawFile(t, n)
	jobs := []*clitest.Job{f.sender("a", input, "1/1", "--controlled", "--loop=2"), f.assigner("a", "--controlled"), f.node("x", "--controlled")}
	for run := uint32(1); run <= 3; run++ {
		for _, job := range jobs {
			job.AwaitState(supervisor.Ready)
			job.Ctl(control.Request{Verb: "start", Run: run})
		}
		awaitAdmitted(jobs[0], 1)
		for _, job := range jobs {
			job.Ctl(control.Request{Verb: "stop"})
		}
		sent := f.rows(fmt.Sprintf("a/%d/timeframes*.arrow", run), "counter", "status")
		for _, name := range []string{"assigner", "x"} {
			equal(t, "the rows of "+name, fmt.Sprint(f.rows(fmt.Sprintf("%s/%d/timeframes*.arrow", name, run), "counter", "status")), fmt.Sprint(sent))
		}
	}
	for _, job := range jobs {
		job.Ctl(control.Request{Verb: "terminate"})
		job.Wait(0)
	}
}

func TestAStopCutsAllSendersAtOneTimeframe(t *testing.T) {
	t.Parallel()
	const n = 1000
	input := rawFile(t, n)
	start := func(f *farm, late string) (slow, fast, assigner, node *clitest.Job) {
		node, assigner = f.node("x"), f.assigner("a,b", "--set=tf-assigner.late="+late)
		slow, fast = f.sender("a", input, "1/2", "--set=tf-reader.rate=2"), f.sender("b", input, "2/2", "--memory=16MiB")
		awaitAdmitted(node, 1)
		awaitActivity(fast, "to make room")
		return slow, fast, assigner, node
	}
	f := newFarm(t)
	slow, fast, assigner, node := start(f, "3m")
	slow.Ctl(control.Request{Verb: "stop"})
	fast.Ctl(control.Request{Verb: "stop"})
	ahead, result := fast.Wait(0), assigner.Wait(0)
	for _, timeframes := range []supervisor.Timeframes{slow.Wait(0).Timeframes, ahead.Timeframes, node.Wait(0).Timeframes} {
		equal(t, "timeframes", timeframes, result.Timeframes)
	}
	if cut := result.Totals[cutByStop]; cut == 0 || cut != ahead.Totals[cutByStop] || len(f.audit(n, "x")) != result.Timeframes.Completed {
		t.Errorf("the farm has the totals %v, and the sender %v", result.Totals, ahead.Totals)
	}

	// If only one is stopped, the other loses nothing.
	f = newFarm(t)
	slow, fast, assigner, node = start(f, "100ms")
	slow.Ctl(control.Request{Verb: "stop"})
	waitAll(3, fast, assigner, node)
	clitest.Contains(t, f.audit(n, "x")[n].cause, "missing a (ended before)")
}

func TestSendersSaveWhatNobodyTakes(t *testing.T) {
	t.Parallel()
	const n = 3
	input := rawFile(t, n)
	lonely := newFarm(t)
	clitest.Contains(t, lonely.sender("a", input, "1/1", "--patience=300ms").Wait(1).Output, "tf-assigner of channel timeframes did not answer")
	equal(t, "blocks saved without an assigner", lonely.savedBlocks(1), links)

	f := newFarm(t)
	assigner := f.assigner("a", "--patience=1s")
	f.sender("a", input, "1/1").Wait(3)
	clitest.Contains(t, assigner.Wait(1).Output, "no node has taken a timeframe for 1s")
	equal(t, "blocks saved without a node", f.savedBlocks(n), links)

	f = newFarm(t)
	node, assigner := f.node("x", "--memory=1MiB", "--set=writer.sync-period=10ms"), f.assigner("a", "--set=tf-assigner.late=2s")
	waitAll(3, f.sender("a", input, "1/1"), assigner)
	equal(t, "timeframes that fit", node.Wait(0).Timeframes.Completed, n-1)
	clitest.Contains(t, f.audit(n, "x")[2].cause, "raise their --memory")
	equal(t, "blocks saved of a large timeframe", f.savedBlocks(2), links)
}

func TestASenderSavesItsPiecesBeforeAStopRunsOut(t *testing.T) {
	t.Parallel()
	const n = 3
	f := newFarm(t, "--peer-timeout=3m")
	f.assigner("a")
	sender := f.sender("a", rawFile(t, n), "1/1", "--stop-timeout=16s")
	awaitActivity(sender, "to confirm all that was sent")
	if err := sender.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	clitest.Contains(t, sender.Wait(1).Output, "the stop has only 16s", "saved as failed-*.tf")
	for counter := range uint32(n) {
		equal(t, "saved blocks", f.savedBlocks(counter+1), links)
	}
}

func TestMistakesAreRefused(t *testing.T) {
	t.Parallel()
	f, input := newFarm(t), rawFile(t, 1)
	receiver := func(data string) string {
		return workflow(t, "name: receiver, options: {senders: 1, data: ["+data+"]}", "name: adder")
	}
	for text, args := range map[string][]string{
		"is no name":                     {"tf-assigner", "--senders=a", "--farm=a.>"},
		"has a twice":                    {"tf-assigner", "--senders=a,b", "--senders=a"},
		"no device of this program":      {receiver("TST/COUNTS")},
		"no device takes TST/DIGESTS":    {receiver("TST/COUNT, TST/DIGESTS")},
		"cannot be replicated":           {"tf-sender", "--input", input, "--pipeline=tf-sender:2"},
		"is not a share":                 {"tf-sender", "--input", input, "--set=tf-reader.share=0/2"},
		"bulk-address is for --bulk dir": {"tf-sender", "--input", input, "--set=tf-sender.bulk-address=127.0.0.1"},
	} {
		clitest.Contains(t, f.start("a", args...).Wait(2).Output, text)
	}
	secret := clitest.Run(t, 2, program, "tf-assigner", "--senders=a", "--nats=nats://me:secret@127.0.0.1:1")
	equal(t, "the secret is shown", strings.Contains(fmt.Sprint(secret, *secret.Failure), "secret"), false)
	clitest.Contains(t, clitest.Run(t, 2, program, append(f.shared, "tf-sender", "--input", input)...).Output, "give --output")

	f.assigner("b")
	clitest.Contains(t, f.sender("a", input, "1/1").Wait(1).Output, "a is not among the senders of the run: b")
}

func TestTheBuilderTakesOverTheReadersRefusal(t *testing.T) {
	t.Parallel()
	f := newFarm(t)
	input := rawFile(t, 1, func(tf *tffile.Timeframe) { tf.Blocks[1].Origin = "ITS" })
	f.assigner("a")
	f.sender("a", input, "1/1")
	node := f.start("x", workflow(t, theReader+", options: {refuse-unused: true, rate: 5}", theDigester, theWriter), "tf-builder", "--set=tf-builder.min-free=1")
	clitest.Contains(t, node.Wait(1).Output, "would not store: ITS/RAWDATA")
	equal(t, "files", len(must(filepath.Glob(filepath.Join(f.dir, "x", "digests*")))), 0)
}
