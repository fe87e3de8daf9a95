package farm_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/slurm/slurmtest"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/outfile"
)

func TestLifeOfALocalFarm(t *testing.T) {
	t.Parallel()
	r := newRig(t, natstest.Start(t).Options, "count: 2, memory: 64MiB")
	clitest.Contains(t, r.Run(2, "farm", "status"), "no farm is up")
	controller := r.Start("farm", "up", "test.yaml", "--local", "--listen=:0")
	status := r.UntilState(farm.Ready)
	clitest.Contains(t, r.Run(0, "farm", "status"), "farm test: READY", "test-processing-1", "64 MiB", status.Version)
	if shared := nodeOf(status, "test-readout-0").MemoryBytes; 3*shared > pool.Available() {
		t.Errorf("three nodes of one machine have %s each", pool.Text(shared))
	}

	r.Run(0, "farm", "set", "--memory=32MiB", "--group=processing")
	clitest.Contains(t, r.Run(1, "farm", "set", "--memory=900TB"), "the memory stays as it was", "this machine or control group has only")
	clitest.Contains(t, r.Run(2, "farm", "set", "--memory=1GB", "--group=procesing"), "did you mean processing?")
	for run := 41; run <= 42; run++ {
		r.start(map[int]string{41: "--run=41", 42: "--property=a=b"}[run])
		r.process("test-processing-1")
		clitest.Contains(t, r.Run(2, "farm", "set", "--memory=1GB"), "stop it first")
		clitest.Contains(t, r.stop(0), fmt.Sprint("READY, after run ", run))
		r.audit(run)
	}
	if err := json.Unmarshal([]byte(r.Run(0, "farm", "status", "--json")), status); err != nil || nodeOf(status, "test-processing-0").MemoryBytes != 32<<20 || status.Groups[2].Timeframes.Completed != r.fed {
		t.Errorf("%+v, %v", status, err)
	}
	clitest.Contains(t, r.Run(2, "farm", "start", "--run=41"), "has had a run 41")

	page, err := http.Get(controller.AwaitOutput("console: "))
	if err != nil {
		t.Fatal(err)
	}
	clitest.Contains(t, string(must(io.ReadAll(page.Body))), "test-processing-1", "32 MiB")
	_ = page.Body.Close()

	r.Run(0, "farm", "down")
	if output := controller.Wait(0); strings.Contains(output, "warning") {
		t.Error(output)
	}
	awaitAgentsGone(r)
}

func awaitAgentsGone(r *rig) {
	clitest.Until(r.t, "the agents' exit", func() bool {
		return !slices.ContainsFunc(must(r.Register.List(r.t.Context())), func(node nodes.Node) bool { return !node.Presence.Left && node.Mark.Bad == "" })
	})
}

func TestOneCrashStopsTheFarmAndAStartMendsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, natstest.Start(t).Options, "count: 2")
	r.agents("epn1", "epn2")
	controller := r.Start("farm", "up", "test.yaml")
	r.UntilState(farm.Ready)
	r.start()
	r.process("epn2")
	r.signalDevices("epn2", syscall.SIGKILL)
	controller.AwaitOutput("too few nodes: group processing has 1 of 2, and needs 2")
	r.endInput()
	if status := r.UntilState(farm.Error); nodeOf(status, "epn1").State != farm.Ready {
		t.Errorf("%+v", status)
	}
	clitest.Contains(t, r.Run(1, "farm", "stop"), "node epn2: ", "was killed by SIGKILL")
	r.audit(1)

	r.start()
	r.process("epn2")
	r.stop(0)
	r.audit(2)
}

func TestARunOutlivesANodeTheControllerAndAServer(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	r := newRig(t, cluster.Options, "count: 4, minimum: 0")
	agents := r.agents("epn1", "epn2")
	controller := r.Start("farm", "up", "test.yaml")
	r.Until("both nodes", func(s *farm.Status) bool { return s.State == farm.Ready && s.Groups[2].Nodes == 2 })
	r.start()
	r.process("epn1")

	controller.Kill()
	r.process("epn2")
	r.signalDevices("epn1", syscall.SIGSTOP) // so that it dies with timeframes in hand
	r.feed(10)
	agents["epn1"].Kill()
	controller = r.Start("farm", "up", "test.yaml")
	controller.AwaitOutput("node epn1 was lost as processing-")
	r.flush()

	info := must(r.Register.Bucket.Status(t.Context())).(*jetstream.KeyValueBucketStatus).StreamInfo()
	cluster.Kill(info.Cluster.Leader)
	r.feed(10)
	r.Agent("epn3", "processing") // epn2 fails if its server was the one
	r.Until("the late node", func(s *farm.Status) bool { return nodeOf(s, "epn3").State == farm.Running })
	r.process("epn3")
	clitest.Contains(t, r.stop(3), "lost", "it has been silent")
	r.audit(1)
	r.Run(0, "farm", "down")
	controller.Wait(0)
}

func TestASilentNodeComesBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, natstest.Start(t).Options, "count: 1, minimum: 0")
	agent := r.agents("epn1")["epn1"]
	controller := r.Start("farm", "up", "test.yaml")
	r.Until("the node", func(s *farm.Status) bool { return s.State == farm.Ready && s.Groups[2].Nodes == 1 })
	r.start()
	r.process("epn1")
	agent.Signal(syscall.SIGSTOP)
	controller.AwaitOutput("node epn1 was lost")
	agent.Signal(syscall.SIGCONT)
	r.Until("its return", func(s *farm.Status) bool { return nodeOf(s, "epn1").State == farm.Running })
	r.process("epn1")
	r.stop(3)
	r.audit(1)
}

func TestANodeMovesBothWaysDuringARunAndAJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, natstest.Start(t).Options, "count: 3, minimum: 1")
	agents := r.agents("epn1", "epn2", "epn3")
	r.Start("farm", "up", "test.yaml")
	r.Until("all nodes", func(s *farm.Status) bool { return s.State == farm.Ready && s.Groups[2].Nodes == 3 })
	r.Run(0, "farm", "node", "move", "epn3", "async")
	r.start()
	r.process("epn2")
	const files = 12
	for i := range uint32(files) {
		r.Write(fmt.Sprintf("batch/%d.tf", i), string(slices.Concat(piece(1, i), piece(2, i))))
	}
	// Each task takes time, so that the moves fall within the job.
	job := r.Start("jobs", "submit", "store.yaml", "--input=batch", "--output=results", "--wait", "--set=tf-reader.rate=1")

	r.feed(20)
	clitest.Contains(t, r.Run(0, "farm", "node", "move", "epn2", "async"), "node epn2 works on batch jobs")
	clitest.Contains(t, r.Run(2, "farm", "node", "move", "epn1", "async"), "would have 0 of 3 nodes, and it needs 1")
	clitest.Contains(t, r.Run(2, "farm", "node", "move", "epn4", "async"), "there is no node epn4")
	r.process("epn1")
	clitest.Contains(t, r.Run(0, "farm", "node", "move", "epn2", "online"), "node epn2 is in run 1")
	r.process("epn2")

	r.feed(20)
	r.Run(0, "farm", "node", "mark-bad", "epn2", "--reason=GPU 3\n<hangs>")
	r.Run(0, "farm", "node", "move", "epn2", "async")
	agents["epn2"].Signal(syscall.SIGTERM)
	agents["epn2"].Wait(0)
	r.Agent("epn2", "processing").AwaitOutput("is marked bad: GPU 3 <hangs>")
	clitest.Contains(t, r.Run(0, "farm", "node", "list"), "async", ": GPU 3 <hangs>")
	clitest.Contains(t, r.Run(0, "farm", "node", "mark-good", "epn2"), "works on batch jobs")
	clitest.Contains(t, r.Agent("epn2", "processing").Wait(2), "node epn2 already has an agent")

	r.stop(0)
	if slices.ContainsFunc(r.audit(1), func(row ledger.Row) bool { return strings.Contains(row.Source, "repeat") }) {
		t.Error("a move has cost a timeframe")
	}
	job.Wait(0)
	if results := must(outfile.Folder{Dir: r.Path("results")}.Glob("*/rawdata*.arrow")); len(results) != files {
		t.Errorf("the job has made %q", results)
	}
}

func TestUnfitNodesAreRefusedByName(t *testing.T) {
	t.Parallel()
	r := newRig(t, natstest.Start(t).Options, "count: 3, minimum: 1")
	r.Write("other/store.yaml", storeWorkflow+"  - {name: tf-reader2, type: tf-reader}\n")
	r.Write("other/test.yaml", string(refdata.ReadFile(t, r.Path("test.yaml"))))
	r.agents("broken")
	r.Start("farm", "agent", "other/test.yaml", "--name=edited", "--group=processing")
	r.Run(0, "farm", "node", "mark-bad", "broken", "--reason=no fan")
	ctx, stop := context.WithCancel(t.Context())
	var old sync.WaitGroup
	defer old.Wait()
	defer stop()
	old.Go(func() {
		_ = (&farm.Agent{
			Farm: r.Farm, Name: "old", Group: "processing", Index: -1, Version: "v0.0.1", Log: slog.New(slog.DiscardHandler),
			Load: func() (*farm.Local, error) { return new(farm.Local), nil },
		}).Run(ctx)
	})
	clitest.Contains(t, r.Run(1, "farm", "up", "test.yaml"), "too few nodes: group processing has 0 of 3, and needs 1",
		"node broken is marked bad: no fan", "node old has version v0.0.1", "node edited: its farm file or workflow files differ")
	clitest.Contains(t, r.Run(0, "farm", "status"), "farm test: DOWN")
}

func TestAStopWithAFrozenNodeEndsInTimeWithFilesClosed(t *testing.T) {
	t.Parallel()
	r := newRig(t, natstest.Start(t).Options, "count: 2")
	r.agents("epn1", "epn2")
	r.Start("farm", "up", "test.yaml")
	r.UntilState(farm.Ready)
	r.start()
	r.process("epn2")
	r.signalDevices("epn2", syscall.SIGSTOP)
	r.endInput()
	clitest.Contains(t, r.Run(1, "farm", "stop", "--timeout=10s"), "too few nodes", "epn2 ")
	r.audit(1)
}

func TestASecondStopHurriesTheFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, natstest.Start(t).Options, "count: 1")
	r.agents("epn1")
	r.Start("farm", "up", "test.yaml")
	r.UntilState(farm.Ready)
	r.start()
	r.process("epn1")
	r.signalDevices("flp0", syscall.SIGSTOP)
	r.endInput()
	patient := r.Start("farm", "stop", "--timeout=1h")
	r.Until("the drain", func(s *farm.Status) bool { return strings.Contains(nodeOf(s, "flp0").Activity, "is stopping") })
	session := nodeOf(must(r.Look(t.Context())).Status(), "flp0").Session
	clitest.Contains(t, r.Run(1, "farm", "stop", "--timeout=20s"), "its workflow did not stop in time")
	if _, err := control.Ask[supervisor.Status](session, &control.Request{Verb: "status"}); err == nil {
		t.Error("the workflow has outlived the stop")
	}
	patient.Wait(1)
}

func TestExport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	export := func(file string) (string, error) {
		output, err := exec.Command(clitest.Driftline(t), "topology", "export", file, "--output", dir, "--nats=tls://nats:4222").CombinedOutput()
		return string(output), err
	}
	example := filepath.Join(refdata.Checkout(), "examples", "farm", "physics.yaml")
	if output, err := export(example); err != nil {
		t.Fatal(err, output)
	}
	words := func(name string) string {
		return strings.Join(strings.Fields(string(refdata.ReadFile(t, filepath.Join(dir, name)))), " ")
	}
	clitest.Contains(t, words("processing.sbatch"), "--array=0-349", "--gres=gpu:8", "--group=processing")
	clitest.Contains(t, words("plans/processing-349.txt"), "--node=processing-349", "tpc-clusterer 3 tpc-clusterer 0 3 tpc-clusterer 4 tpc-clusterer 1 4")
	output, _ := export(example)
	clitest.Contains(t, output, "has an earlier export")

	const assigner, readout = "{name: a, workflow: tf-assigner, flags: {senders: r-0}}", "{name: r, workflow: tf-sender, flags: {input: x}}"
	for groups, want := range map[string]string{
		assigner + ", " + readout:                                 "its tf-sender sends to group a, which would stop first",
		"{name: a, workflow: tpc-snyc}":                           "did you mean tpc-sync",
		"{name: a, workflow: tpc-sync, flags: {outptu: x}}":       "wrong.yaml:1: group a: unknown flag --outptu",
		"{name: a, workflow: tpc-sync, flags: {pipeline: tpc:2}}": `no device "tpc"`,
		"{name: a, workflow: tf-sender, gpus: 2}":                 "no device of its workflow can use one",
	} {
		file := filepath.Join(dir, "wrong.yaml")
		if err := os.WriteFile(file, []byte("groups: ["+groups+"]"), 0o666); err != nil {
			t.Fatal(err)
		}
		output, _ := export(file)
		clitest.Contains(t, output, want)
	}
}

func TestAnExportHidesSecrets(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file, flags := filepath.Join(dir, "farm.yaml"), `{input: "https://me:hush1@host/a.tf?token=hush2", set: "tf-reader.copy-command=fetch -p hush3 ?src ?dst"}`
	if err := os.WriteFile(file, []byte("groups: [{name: a, workflow: tpc-clusters, flags: "+flags+"}]"), 0o666); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command(clitest.Driftline(t), "topology", "export", file, "--output", dir, "--nats=tls://nats:4222").CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	if plan := string(refdata.ReadFile(t, filepath.Join(dir, "plans", "a-0.txt"))); strings.Contains(plan, "hush") || !strings.Contains(plan, "@host/a.tf") {
		t.Error(plan)
	}
}

func TestUnderRealSlurm(t *testing.T) {
	slurmtest.Start(t, 7)
	r := newRig(t, natstest.Start(t).Options, "count: 4, minimum: 1")
	r.Run(0, "farm", "node", "mark-bad", "node1", "--reason=no fan")
	controller := r.Start("farm", "up", "test.yaml", "--slurm")
	// The last task waits for a node.
	status := r.Until("six nodes", func(s *farm.Status) bool { return s.State == farm.Ready && s.Groups[2].Nodes == 3 })
	if nodeOf(status, "node1").Name != "" {
		t.Errorf("the bad node has a task: %+v", status)
	}
	r.start()
	victim := status.Nodes[3]
	r.process(victim.Name)
	r.feed(20)
	task := must(r.Record(t.Context())).Jobs[2] + "_" + strings.TrimPrefix(victim.Place, "processing-")
	must(exec.Command("scancel", task).Output())
	r.Until("the waiting task in the run", func(s *farm.Status) bool {
		return nodeOf(s, victim.Name).Place == "processing-3" && nodeOf(s, victim.Name).State == farm.Running
	})
	r.process(victim.Name)
	clitest.Contains(t, r.stop(0), "drained")
	r.audit(1)
	r.Run(0, "farm", "down")
	controller.Wait(0)
	clitest.Until(t, "an empty queue", func() bool { return len(must(exec.Command("squeue", "--noheader").Output())) == 0 })

	// The exported jobs do the same, submitted by hand.
	r.Run(0, "farm", "node", "mark-good", "node1")
	r.Run(0, "topology", "export", "test.yaml", "--output=export")
	for _, group := range []string{"readout", "assigner", "processing"} {
		must(exec.Command("sbatch", r.Path("export/"+group+".sbatch")).Output())
	}
	r.Start("farm", "up", "test.yaml")
	r.Until("all nodes", func(s *farm.Status) bool { return s.State == farm.Ready && s.Groups[2].Nodes == 4 })
	r.start()
	r.feed(20)
	r.stop(0)
	r.audit(2)
	r.Run(0, "farm", "down")
	awaitAgentsGone(r)
}
