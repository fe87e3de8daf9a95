package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/cespare/xxhash/v2"

	"github.com/driftline-dpl/driftline/devices/arrowio"
	"github.com/driftline-dpl/driftline/devices/raw"
	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
)

// programMark in the environment makes the test binary a Driftline program.
const programMark = "TRANSPORT_TEST_IS_PROGRAM"

var program = must(os.Executable())

func TestMain(m *testing.M) {
	if os.Getenv(programMark) != "" && !strings.HasPrefix(os.Args[1], "-test.") { // a fuzzing worker inherits the mark
		modules := []app.Module{raw.Module, arrowio.Module, {Devices: append(benchDevices,
			dpl.Define[digester]("digester", "Hashes each link, and counts timeframes."),
			dpl.Define[adder]("adder", "Adds up the counts."),
		), Commands: helperCommands}}
		app.Main(append(modules, Module(modules...))...)
	}
	_ = os.Setenv(programMark, "yes")
	_ = os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// digests has a row for each block.
type digests struct {
	Counter, Link []uint32
	Hash          []uint64
}

type count struct{ Timeframes []int64 }

type digester struct {
	Raw     dpl.Input[rawdata.Blocks] `data:"TST/RAWDATA"`
	Digests dpl.Output[digests]       `data:"TST/DIGESTS"`
	Count   dpl.Output[count]         `data:"TST/COUNT,summary"`
	Delay   time.Duration             `option:"delay" help:"Time for each timeframe."`
	DieAt   uint32                    `option:"die-at" help:"The counter that kills it."`

	seen int64
}

func (d *digester) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if time.Sleep(d.Delay); tf.Counter == d.DieAt {
		os.Exit(7)
	}
	d.seen++
	blocks := d.Raw.Get(tf)
	made, err := d.Digests.Make(ctx, tf, blocks.Len())
	for i := 0; i < blocks.Len() && err == nil; i++ {
		made.Counter[i], made.Link[i], made.Hash[i] = tf.Counter, blocks.SubSpec[i], xxhash.Sum64(blocks.Payload.Row(i))
	}
	return err
}

func (d *digester) Finish(ctx context.Context, tf *dpl.Timeframe) error {
	return d.Count.Put(ctx, tf, &count{[]int64{d.seen}})
}

type adder struct {
	Counts dpl.Input[count] `data:"TST/COUNT,merge"`
	sum    int64
}

func (a *adder) Process(_ context.Context, tf *dpl.Timeframe) error {
	a.sum += a.Counts.Get(tf).Timeframes[0]
	return nil
}

func (a *adder) Finish(_ context.Context, tf *dpl.Timeframe) error {
	tf.Count("finishes", 1)
	tf.Count("sum", a.sum)
	return nil
}

const links = 12

// payloadOf is the data of a link in a timeframe. Some are empty, and one takes several chunks.
func payloadOf(counter, link uint32) []byte {
	payload := make([]byte, (counter*31+link*17)%23*500)
	if counter == 2 && link == 1 {
		payload = make([]byte, 2*chunkBytes+1)
	}
	_, _ = rand.NewChaCha8([32]byte{byte(counter), byte(counter >> 8), byte(link)}).Read(payload)
	return payload
}

// rawFile writes timeframes with the counters from 1 to n.
func rawFile(tb testing.TB, n uint32, edits ...func(*tffile.Timeframe)) string {
	tb.Helper()
	var content []byte
	for counter := uint32(1); counter <= n; counter++ {
		tf := tffile.Timeframe{Identity: tffile.Identity{Run: 7, Counter: counter, FirstOrbit: 32 * counter}}
		tf.Created = time.UnixMilli(1e12 + int64(counter))
		for link := range uint32(links) {
			header := tffile.Header{Link: tffile.Link{Origin: "TST", Description: tffile.RawData, SubSpec: link}}
			tf.Blocks = append(tf.Blocks, tffile.Block{Header: header, Payload: payloadOf(counter, link)})
		}
		for _, edit := range edits {
			edit(&tf)
		}
		content = append(content, must(tf.Marshal())...)
	}
	return writeFile(tb, "run.tf", content)
}

func writeFile(tb testing.TB, name string, content []byte) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, content, 0o777); err != nil {
		tb.Fatal(err)
	}
	return path
}

// workflow writes a file of the given devices, each the inside of a YAML mapping.
func workflow(tb testing.TB, devices ...string) string {
	tb.Helper()
	return writeFile(tb, "test.yaml", []byte("devices:\n  - {"+strings.Join(devices, "}\n  - {")+"}\n"))
}

const (
	theReader   = "name: tf-reader"
	theDigester = "name: digester"
	// theWriter syncs only when it is hurried.
	theWriter = "name: writer, type: arrow-writer, inputs: {data: TST/DIGESTS}, sync-period: 1h"
)

// farm starts workflows that share NATS servers.
type farm struct {
	tb     testing.TB
	dir    string
	shared []string
	// programOf may give a node a wrapper of the program.
	programOf func(node string) string
}

func newFarm(tb testing.TB, shared ...string) *farm {
	tb.Helper()
	return &farm{tb, tb.TempDir(), append(natstest.Start(tb).Args(), shared...), func(string) string { return program }}
}

func (f *farm) start(node string, args ...string) *clitest.Job {
	f.tb.Helper()
	if !strings.Contains(strings.Join(args, " "), "--patience") {
		args = append(args, "--patience=3m")
	}
	return clitest.Start(f.tb, f.programOf(node), slices.Concat(args, f.shared, []string{"--node", node, "--output", filepath.Join(f.dir, node)})...)
}

func (f *farm) assigner(senders string, args ...string) *clitest.Job {
	f.tb.Helper()
	return f.start("assigner", append([]string{"tf-assigner", "--senders", senders}, args...)...)
}

// sender replays a share of a file.
func (f *farm) sender(node, input, share string, args ...string) *clitest.Job {
	f.tb.Helper()
	return f.start(node, append([]string{"tf-sender", "--input", input, "--set=tf-reader.share=" + share}, args...)...)
}

func (f *farm) node(node string, args ...string) *clitest.Job {
	f.tb.Helper()
	return f.start(node, append([]string{workflow(f.tb, theReader, theDigester, theWriter), "tf-builder", "--set=tf-builder.min-free=1"}, args...)...)
}

// rows returns some columns of all the Arrow files that match, as text.
func (f *farm) rows(pattern string, columns ...string) (rows [][]string) {
	for _, path := range must(filepath.Glob(filepath.Join(f.dir, pattern))) {
		file := must(os.Open(path))
		reader := must(ipc.NewFileReader(file))
		for i := range reader.NumRecords() {
			batch := must(reader.RecordBatch(i))
			for row := range int(batch.NumRows()) {
				var cells []string
				for _, name := range columns {
					cells = append(cells, strings.Clone(batch.Column(reader.Schema().FieldIndices(name)[0]).ValueStr(row)))
				}
				rows = append(rows, cells)
			}
		}
		_ = file.Close()
	}
	return rows
}

// entry is a row of the farm's account.
type entry struct{ status, source, cause string }

// audit checks the guarantees for a run of n timeframes, and returns its account by counter.
// Each has one entry; the node that it names has stored exactly the original blocks, all of them if
// it is completed; and no other node has any, unless the entry names it as a repeat.
func (f *farm) audit(n uint32, nodes ...string) map[uint32]entry {
	f.tb.Helper()
	account := map[uint32]entry{}
	for _, row := range f.rows("assigner/timeframes*.arrow", "counter", "status", "source", "cause") {
		var counter uint32
		must(fmt.Sscan(row[0], &counter))
		if _, twice := account[counter]; twice || counter > n {
			f.tb.Errorf("the account has an extra row: %q", row)
		}
		account[counter] = entry{row[1], row[2], row[3]}
	}
	for _, node := range nodes {
		// stored has the links that the node has stored under each of its numbers.
		stored := map[string][]uint32{}
		for _, row := range f.rows(node+"/digests*.arrow", "counter", "link", "hash", "tf") {
			var counter, link uint32
			var hash uint64
			must(fmt.Sscan(strings.Join(row, " "), &counter, &link, &hash))
			place := node + " tf " + row[3]
			if hash != xxhash.Sum64(payloadOf(counter, link)) || slices.Contains(stored[place], link) {
				f.tb.Errorf("%s has wrong data for link %d of counter %d", place, link, counter)
			}
			if !slices.Contains(strings.Split(account[counter].source, ", repeat of "), place) {
				f.tb.Errorf("counter %d is %+v, but is also stored as %s", counter, account[counter], place)
			}
			stored[place] = append(stored[place], link)
		}
		for counter, e := range account {
			place, _, _ := strings.Cut(e.source, ", repeat of ")
			if blocks := len(stored[place]); strings.HasPrefix(place, node+" ") && counter > 0 && (e.status == "completed" && blocks < links || e.status == "damaged" && blocks == 0) {
				f.tb.Errorf("counter %d is %+v, but has %d blocks there", counter, e, blocks)
			}
		}
	}
	return account
}

// savedBlocks returns the blocks of a counter that senders have saved, after checking them.
func (f *farm) savedBlocks(counter uint32) (blocks int) {
	f.tb.Helper()
	for _, path := range must(filepath.Glob(filepath.Join(f.dir, "*", "failed-*.tf"))) {
		reader := must(tffile.Open(path))
		timeframes, err := reader.ReadAll()
		if err := errors.Join(err, reader.Close()); err != nil || len(timeframes) != 1 {
			f.tb.Fatalf("%s has %d timeframes: %v", path, len(timeframes), err)
		}
		for _, block := range timeframes[0].Blocks {
			if block.Counter == counter && slices.Equal(block.Payload, payloadOf(counter, block.SubSpec)) {
				blocks++
			}
		}
	}
	return blocks
}
