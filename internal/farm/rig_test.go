package farm_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/internal/batches"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/farm/farmtest"
	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/outfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	senders = 2
	// storeWorkflow stores the raw data as it comes.
	storeWorkflow = `devices:
  - {name: tf-reader}
  - {name: arrow-writer, inputs: {data: TST/RAWDATA}, sync-period: 20ms}
`
)

// rig is a site whose readout nodes read pipes, so that a test decides when data come.
type rig struct {
	*farmtest.Site
	t     *testing.T
	pipes []*os.File
	fed   int
}

// newRig writes a farm file, with further keys for its processing group.
func newRig(t *testing.T, servers natsconn.Options, processing string) *rig {
	r := &rig{Site: farmtest.New(t, servers), t: t}
	r.Write("store.yaml", storeWorkflow)
	r.Write("test.yaml", fmt.Sprintf(`flags: {patience: 3m, peer-timeout: 15s, severity: warn}
groups:
  - {name: readout, count: %d, workflow: tf-sender, flags: {input: "pipe-{index}", output: readout}}
  - {name: assigner, workflow: tf-assigner, flags: {senders: "{nodes:readout}", output: account}}
  - {name: processing, join: true, workflow: [store.yaml, tf-builder], flags: {output: out, set: tf-builder.min-free=1}, %s}
`, senders, processing))
	for i := range senders {
		if err := syscall.Mkfifo(r.Path(fmt.Sprint("pipe-", i)), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

// agents starts those of the readout nodes, the assigner and the named processing nodes.
func (r *rig) agents(processing ...string) map[string]*farmtest.Process {
	agents := map[string]*farmtest.Process{"flp0": r.Agent("flp0", "readout"), "flp1": r.Agent("flp1", "readout"), "head": r.Agent("head", "assigner")}
	for _, name := range processing {
		agents[name] = r.Agent(name, "processing")
	}
	return agents
}

func payload(counter, link uint32) []byte {
	data := make([]byte, 64+counter%7*100)
	_, _ = rand.NewChaCha8([32]byte{byte(counter), byte(counter >> 8), byte(link)}).Read(data)
	return data
}

func piece(counter, link uint32) []byte {
	tf := tffile.Timeframe{Identity: tffile.Identity{Run: 7, Counter: counter, FirstOrbit: 32 * counter}}
	tf.Created = time.UnixMilli(1e12)
	tf.Blocks = []tffile.Block{{Header: tffile.Header{Link: tffile.Link{Origin: "TST", Description: tffile.RawData, SubSpec: link}}, Payload: payload(counter, link)}}
	return must(tf.Marshal())
}

func (r *rig) start(flags ...string) {
	r.t.Helper()
	r.pipes, r.fed = nil, 0
	for i := range senders {
		pipe := must(os.OpenFile(r.Path(fmt.Sprint("pipe-", i)), os.O_RDWR, 0))
		r.t.Cleanup(func() { _ = pipe.Close() })
		r.pipes = append(r.pipes, pipe)
	}
	r.Run(0, append([]string{"farm", "start"}, flags...)...)
}

// feed gives each readout node its piece of n more timeframes.
func (r *rig) feed(n int) {
	for range n {
		r.fed++
		for link, pipe := range r.pipes {
			must(pipe.Write(piece(uint32(r.fed), uint32(link))))
		}
	}
}

// process feeds timeframes until the named node has stored one, and waits until all are stored.
func (r *rig) process(node string) {
	r.t.Helper()
	completed := func(status *farm.Status) int { return nodeOf(status, node).Counts.Timeframes.Completed }
	for before := completed(r.flush()); completed(r.flush()) == before; {
		r.feed(10)
	}
}

func (r *rig) flush() *farm.Status {
	r.t.Helper()
	return r.Until(fmt.Sprint(r.fed, " completed timeframes"), func(status *farm.Status) bool {
		return status.Groups[1].Timeframes.Completed == r.fed
	})
}

func (r *rig) endInput() {
	for _, pipe := range r.pipes {
		_ = pipe.Close() // nothing is buffered
	}
}

// stop ends the input and the run, and returns what the command printed.
func (r *rig) stop(status int) string {
	r.t.Helper()
	r.endInput()
	return r.Run(status, "farm", "stop", "--at-end")
}

func nodeOf(status *farm.Status, name string) farm.NodeStatus {
	if at := slices.IndexFunc(status.Nodes, func(node farm.NodeStatus) bool { return node.Name == name }); at >= 0 {
		return status.Nodes[at]
	}
	return farm.NodeStatus{}
}

// signalDevices sends a signal to all devices of a node.
func (r *rig) signalDevices(node string, signal syscall.Signal) {
	session := nodeOf(must(r.Look(r.t.Context())).Status(), node).Session
	for _, process := range must(control.Ask[supervisor.Status](session, &control.Request{Verb: "status"})).Processes {
		_ = syscall.Kill(process.PID, signal) // it may have ended with another
	}
}

// audit requires that the run's account has each timeframe once, as completed, and that the files have
// exactly the blocks that were fed: once, or twice where the account says so. It returns the account.
func (r *rig) audit(run int) []ledger.Row {
	r.t.Helper()
	stored := map[string]int{}
	paths := must(outfile.Folder{Dir: r.Path(fmt.Sprint("out/", run))}.Glob("rawdata-*.arrow"))
	if err := batches.Each(paths, func(column batches.Columns) {
		payloads := column("payload").(*array.LargeList)
		for row := range payloads.Len() {
			first, end := payloads.ValueOffsets(row)
			stored[string(payloads.ListValues().(*array.Uint8).Values()[first:end])]++
		}
	}); err != nil {
		r.t.Fatal(err)
	}
	account := must(ledger.Read(r.Path(fmt.Sprint("account/", run)), ""))
	slices.SortFunc(account, func(a, b ledger.Row) int { return int(a.Counter) - int(b.Counter) })
	for i, row := range account {
		for link := range uint32(senders) {
			copies := stored[string(payload(row.Counter, link))]
			if int(row.Counter) != i+1 || row.Status != "completed" || copies != 1 && (copies != 2 || !strings.Contains(row.Source, "repeat of")) {
				r.t.Fatalf("entry %d is %+v, and link %d is stored %d times", i+1, row, link, copies)
			}
		}
	}
	if len(account) != r.fed || len(stored) != senders*r.fed {
		r.t.Fatalf("of %d timeframes the account has %d, and the files have %d blocks", r.fed, len(account), len(stored))
	}
	return account
}
