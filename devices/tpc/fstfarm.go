package tpc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/internal/batches"
	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/outfile"
)

const (
	maxFSTNodes = 64
	fstRun      = "1"
	// fstPatience is for each transition, on a machine that may be busy.
	fstPatience = 10 * time.Minute
)

// fstFarmFiles returns the farm with that many processing nodes, and its workflows. They lie beside the folder raw.
func fstFarmFiles(processing int) map[string]string {
	return map[string]string{
		"fst.yaml": fmt.Sprintf(`flags: {patience: 10m, peer-timeout: 1m, stop-timeout: 10m}
groups:
  - name: readout
    count: 2
    workflow: tf-sender
    flags: {input: ../raw, output: readout, set: "tf-reader.share={number}/{count}"}
  - name: assigner
    workflow: tf-assigner
    flags: {senders: "{nodes:readout}", output: account}
  - name: processing
    count: %d
    join: true
    workflow: [tpc-clusters, tf-builder, histograms.yaml]
    flags: {pad-map: ../raw/pad-map, orbits: 1, output: out, max-in-flight: 1, set: tf-builder.min-free=1MiB}
  - name: calibration
    workflow: sum.yaml
    flags: {output: sum, set: ["receiver.senders={count:processing}", receiver.min-free=1MiB]}
`, processing),
		"histograms.yaml": `devices:
  - {name: tpc-qc, options: {period: 0s}}
  - {name: sender, inputs: {data: TPC/QCPART}}
`,
		"sum.yaml": `devices:
  - {name: receiver, options: {data: TPC/QCPART}}
  - {name: tpc-qc-merger, options: {period: 0s}}
  - {name: arrow-writer, inputs: {data: TPC/QC}}
`,
	}
}

// storedAt is where a node of the farm has put a timeframe.
type storedAt struct {
	files  string
	number uint32
}

// runOnFarm is the test with a farm in the place of the one workflow.
func (t *fullSystemTest) runOnFarm(ctx context.Context, processing int, overwrite bool) error {
	fmt.Println("1/4 Simulating Pb-Pb collisions")
	if err := t.simulate(ctx, overwrite); err != nil {
		return err
	}
	dir := filepath.Join(filepath.Dir(t.rawDir), "farm")
	if overwrite {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	err := os.Mkdir(dir, 0o777)
	for name, text := range fstFarmFiles(processing) {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666)
		}
	}
	if err != nil {
		return err
	}
	fmt.Printf("\n2/4 Running a farm of 2 readout nodes, an assigner, %d processing nodes and a calibration node\n", processing)
	status, err := runFarm(ctx, dir)
	if status != nil {
		t.report["timeframes"], t.report["clusters"], t.report["farm"] = status.Groups[1].Timeframes, status.Groups[2].Totals["clusters"], status
	}
	if err != nil {
		return fmt.Errorf("the farm, whose logs are in %s: %w", dir, err)
	}
	t.outDir = filepath.Join(dir, "out", fstRun)
	if err := t.locate(filepath.Join(dir, "account", fstRun), status); err != nil {
		return err
	}
	fmt.Println("\n3/4 Checking the clusters")
	if err := t.check(ctx); err != nil {
		return fmt.Errorf("the clusters in %s: %w", t.outDir, err)
	}
	fmt.Println("\n4/4 Checking the calibration node's sum")
	if err := t.checkSum(filepath.Join(dir, "sum", fstRun)); err != nil {
		return err
	}
	fmt.Printf("\nPASS\n  raw data and truth  %s\n  clusters            %s\n  farm file and logs  %s\n", t.rawDir, t.outDir, dir)
	return nil
}

// runFarm starts a NATS server, the controller and the agents, and has them do one run.
func runFarm(ctx context.Context, dir string) (*farm.Status, error) {
	server, err := natsconn.Embed(filepath.Join(dir, "nats"))
	if err != nil {
		return nil, err
	}
	defer server.Close()
	conn, err := server.Connect("driftline fst")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	f := &farm.Farm{Name: "fst", Conn: conn}
	if f.Register, err = nodes.Open(ctx, conn); err != nil {
		return nil, err
	}
	processes, err := startFarm(dir, server.Args())
	defer func() {
		for _, process := range processes {
			process.Signal(syscall.SIGKILL) // they have nothing left to do, or the test has failed
			process.Exit()
		}
	}()
	if err != nil {
		return nil, err
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	for _, process := range processes {
		go func() {
			if exit := process.Exit(); !exit.Success() {
				abandon(fmt.Errorf("its controller or an agent ended with %s", exit))
			}
		}()
	}
	view, err := f.Await(ctx, func(view *farm.View) bool { return view.ID != "" && view.State() != farm.Mixed })
	if err != nil {
		return nil, err
	} else if view.Error != "" {
		return nil, errors.New(view.Error)
	}
	if _, err := f.Do(ctx, fstPatience, farm.Start(0, nil)); err != nil {
		return nil, err
	}
	if err := f.AwaitEndOfInput(ctx); err != nil {
		return nil, err
	}
	if view, err = f.Do(ctx, fstPatience, farm.Stop); view == nil {
		return nil, err
	}
	status := view.Status()
	if trouble := status.Trouble(); err == nil && trouble != "" {
		err = errors.New(trouble)
	}
	_, downErr := f.Down(ctx, fstPatience)
	return status, errors.Join(err, downErr)
}

// startFarm gives the commands that a user would, but as children, so that they end with the test.
func startFarm(dir string, natsArgs []string) (processes []*child.Process, err error) {
	file := filepath.Join(dir, "fst.yaml")
	program, programErr := os.Executable()
	loaded, err := topology.LoadFarm(file)
	if err := errors.Join(programErr, err); err != nil {
		return nil, err
	}
	commands := map[string][]string{"controller": {"up", file, fmt.Sprint("--timeout=", fstPatience)}}
	for _, group := range loaded.Groups {
		for index := range group.Count {
			name := topology.PlaceName(group.Name, index)
			commands[name] = []string{"agent", file, "--group=" + group.Name, "--name=" + name, fmt.Sprint("--index=", index)}
		}
	}
	for name, args := range commands {
		log, err := os.Create(filepath.Join(dir, name+".log"))
		if err != nil {
			return processes, err
		}
		command := exec.Command(program, slices.Concat([]string{"farm"}, natsArgs, args)...)
		command.Stdout, command.Stderr = log, log
		process, err := child.StartProcess(command)
		if err := errors.Join(err, log.Close()); err != nil {
			return processes, err
		}
		processes = append(processes, process)
	}
	return processes, nil
}

// locate finds each timeframe on the node that the farm's account names, and on no other.
func (t *fullSystemTest) locate(accountDir string, status *farm.Status) error {
	account, err := ledger.Read(accountDir, "")
	if err != nil {
		return err
	}
	t.onFarm = map[int]storedAt{}
	for _, node := range status.Nodes {
		pattern := "*_" + node.Session + "-"
		rows, err := ledger.Read(t.outDir, pattern)
		if err != nil {
			return err
		}
		for _, row := range rows {
			source := fmt.Sprintf("%s tf %d", node.Place, row.Number)
			named := slices.ContainsFunc(account, func(entry ledger.Row) bool { return entry.Counter == row.Counter && entry.Source == source })
			number := int(row.Counter-t.config.Identity(1).Counter) + 1
			if _, twice := t.onFarm[number]; !named || twice {
				return fmt.Errorf("%s has stored the counter %d, which the account in %s does not say", node.Name, row.Counter, accountDir)
			}
			t.onFarm[number] = storedAt{"clusters-" + pattern + "*.arrow", row.Number}
			fmt.Printf("%s built and stored timeframe %d.\n", node.Name, number)
		}
	}
	if len(t.onFarm) != fstTimeframes || len(account) != fstTimeframes {
		return fmt.Errorf("of %d timeframes, the account in %s has %d, and the nodes have stored %d", fstTimeframes, accountDir, len(account), len(t.onFarm))
	}
	return nil
}

// checkSum requires one publication, which has the clusters of all nodes.
func (t *fullSystemTest) checkSum(dir string) error {
	var sum uint64
	publications := map[uint32]bool{}
	paths, err := outfile.Folder{Dir: dir}.Glob("qc*.arrow")
	if err := errors.Join(err, batches.Each(paths, func(column batches.Columns) {
		for row, clusters := range column("clusters").(*array.Uint64).Values() {
			sum, publications[column("summary").(*array.Uint32).Value(row)] = sum+clusters, true
		}
	})); err != nil {
		return err
	}
	if len(publications) != 1 || sum != uint64(t.checks.Clusters) {
		return fmt.Errorf("%s has %d publications with %d clusters, not one with %d", dir, len(publications), sum, t.checks.Clusters)
	}
	fmt.Printf("It finished once, and its histograms have the %s clusters of all nodes.\n", humanize.Comma(int64(sum)))
	return nil
}
