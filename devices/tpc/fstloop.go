package tpc

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/ccdb/server"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/outfile"
)

const (
	loopGainSpread = 0.2
	// loopCheckPrimaries thins the collisions of the second run, which only has to show the gains in use.
	loopCheckPrimaries = 500
)

// calibrationLoop is the part of the full-system test in which one run measures the gains, and the next applies them.
type calibrationLoop struct {
	dir       string
	overwrite bool
	// configs has the simulation of each run. Run n gets the n-th timeframe, so that time goes on.
	configs [2]sim.Config
	client  *ccdb.Client
}

// loopChecks has the RMS of applied over true gain, less 1, in each run.
type loopChecks struct {
	Before float64 `json:"gain_rms_before"`
	After  float64 `json:"gain_rms_after"`
}

func closeLoop(ctx context.Context, dir string, seed uint64, overwrite bool) (checks loopChecks, err error) {
	config := sim.PbPb()
	config.Orbits, config.Seed, config.GainSeed, config.GainSpread = 1, seed, seed, loopGainSpread
	l := &calibrationLoop{dir: dir, overwrite: overwrite, configs: [2]sim.Config{config, config}}
	l.configs[1].Primaries = loopCheckPrimaries
	if err := l.simulate(ctx); err != nil {
		return checks, err
	}
	// Controlled runs name their files apart from those that are there, and so replace none.
	if overwrite {
		if err := os.RemoveAll(l.path("out")); err != nil {
			return checks, err
		}
	}
	stop, err := l.serve(ctx)
	if err != nil {
		return checks, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	ones := &calib.PadGain{Gain: slices.Repeat([]float32{1}, calib.Pads)}
	if err := l.store(ctx, ones); err != nil {
		return checks, err
	}
	measured, err := l.runTwice(ctx)
	if err != nil {
		return checks, err
	}
	if err := l.checkApplied(ctx, measured); err != nil {
		return checks, err
	}
	truth := config.Gains().Gain
	checks = loopChecks{gainError(ones.Gain, truth), gainError(measured.Gain, truth)}
	fmt.Printf("Run 1 measured and uploaded the gains. Run 2, in the same processes, applied them to new collisions, bit for bit.\n"+
		"The RMS of applied over true gain fell from %.1f %% to %.1f %%.\n", 100*checks.Before, 100*checks.After)
	if !(checks.After <= checks.Before/2) {
		return checks, errors.New("the RMS of applied over true gain must at least halve")
	}
	return checks, nil
}

func gainError(applied, truth []float32) float64 {
	var squares float64
	for i, gain := range applied {
		deviation := float64(gain/truth[i]) - 1
		squares += deviation * deviation
	}
	return math.Sqrt(squares / float64(len(truth)))
}

func (l *calibrationLoop) path(name string) string { return filepath.Join(l.dir, name) }
func (l *calibrationLoop) rawDir(run int) string   { return l.path(fmt.Sprint("raw-", run)) }

func (l *calibrationLoop) simulate(ctx context.Context) error {
	for i, config := range l.configs {
		folder, err := sim.NewFolder(outfile.Folder{Dir: l.rawDir(i + 1), Overwrite: l.overwrite}, config)
		if err != nil {
			return err
		}
		folder.SkipTruth = true
		if err := folder.Write(ctx, i+1, new(sim.Totals)); err != nil {
			return err
		}
	}
	return nil
}

// serve starts a server on loopback, which only the holder of a fresh token can write to.
func (l *calibrationLoop) serve(ctx context.Context) (stop func() error, err error) {
	token := rand.Text()
	if err := os.WriteFile(l.path("token"), []byte(token), 0o600); err != nil {
		return nil, err
	}
	store, err := server.Open(server.Config{Dir: l.path("ccdb"), Token: token, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		l.client, err = ccdb.Open("http://"+listener.Addr().String(), ccdb.Config{Token: token})
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error)
	go func() { served <- store.Serve(ctx, listener) }()
	return func() error {
		l.client.Close()
		cancel()
		return errors.Join(<-served, store.Close())
	}, nil
}

// store uploads the gains that the first run starts from.
func (l *calibrationLoop) store(ctx context.Context, gains *calib.PadGain) error {
	body, err := gains.MarshalBinary()
	if err != nil {
		return err
	}
	object := ccdb.Object{Path: calib.PadGainPath, Until: ccdb.Forever, Size: int64(len(body)), Metadata: map[string]string{ccdb.KeyType: calib.PadGainClass}}
	_, err = l.client.Upload(ctx, object, bytes.NewReader(body))
	return err
}

// measuredIn downloads the map that was made of the first run.
func (l *calibrationLoop) measuredIn(ctx context.Context) (*calib.PadGain, error) {
	ofRun := ccdb.Query{Path: calib.PadGainPath, Time: ccdb.AnyTime, Metadata: map[string]string{ccdb.KeyRun: fmt.Sprint(l.configs[0].Identity(1).Run)}}
	listing, err := l.client.List(ctx, ccdb.ListQuery{Query: ofRun, Latest: true})
	if err != nil || len(listing.Objects) == 0 {
		return nil, errors.Join(errors.New("run 1 uploaded no gains"), err)
	}
	ofRun.Time = listing.Objects[0].From
	answer, err := l.client.Lookup(ctx, ofRun, nil)
	if err != nil {
		return nil, err
	}
	body, err := l.client.Read(ctx, answer)
	if err != nil {
		return nil, err
	}
	gains := new(calib.PadGain)
	return gains, gains.UnmarshalBinary(body)
}

// runTwice starts this same program as a controlled workflow, and returns the gains that its first run uploads.
func (l *calibrationLoop) runTwice(ctx context.Context) (measured *calib.PadGain, err error) {
	program, err := os.Executable()
	if err := errors.Join(err, l.feed(1)); err != nil {
		return nil, err
	}
	session := fmt.Sprint("fst-", os.Getpid())
	alive, ended := context.WithCancel(ctx)
	defer ended()
	command := exec.CommandContext(alive, program, "run", "tpc-clusters", "tpc-gain-calib", "--controlled", "--session="+session, "--severity=warn",
		"--input="+l.path("input"), "--pad-map="+filepath.Join(l.rawDir(1), sim.PadMapDir), "--orbits=1",
		"--ccdb="+l.client.String(), "--ccdb-cache="+l.path("cache"), "--ccdb-upload="+l.client.String(), "--ccdb-token-file="+l.path("token"),
		"--output="+l.path("out"))
	var output bytes.Buffer
	command.Stdout, command.Stderr = &output, &output
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	if err := command.Start(); err != nil {
		return nil, err
	}
	exit := make(chan error, 1)
	go func() {
		exit <- command.Wait()
		ended()
	}()
	first, err := runControlled(alive, session, 1)
	if err == nil {
		measured, err = l.measuredIn(ctx)
	}
	if err == nil {
		err = l.feed(2)
	}
	if err == nil {
		var second []int
		if second, err = runControlled(alive, session, 2); err == nil && !slices.Equal(first, second) {
			err = fmt.Errorf("run 1 had the processes %v, and run 2 had %v", first, second)
		}
	}
	if _, refusal := control.Ask[supervisor.Status](session, &control.Request{Verb: "terminate"}); refusal != nil {
		ended()
	}
	if err := errors.Join(err, <-exit); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, &output)
	}
	return measured, nil
}

// feed points the workflow's input at a run's raw data.
func (l *calibrationLoop) feed(run int) error {
	return renameio.Symlink(filepath.Base(l.rawDir(run)), l.path("input"))
}

// runControlled has a workflow run until its input ends, and returns the ids of its processes.
func runControlled(ctx context.Context, session string, run uint32) (pids []int, err error) {
	await := func(reached func(*supervisor.Status) bool) error {
		for ctx.Err() == nil {
			if status, err := control.Ask[supervisor.Status](session, &control.Request{Verb: "status"}); err == nil && reached(status) {
				return nil
			}
			time.Sleep(20 * time.Millisecond)
		}
		return fmt.Errorf("the workflow ended during run %d", run)
	}
	if err := await(func(status *supervisor.Status) bool { return status.State == supervisor.Ready }); err != nil {
		return nil, err
	}
	if _, err := control.Ask[supervisor.Status](session, &control.Request{Verb: "start", Run: run}); err != nil {
		return nil, err
	}
	if err := await(func(status *supervisor.Status) bool { return status.Drained }); err != nil {
		return nil, err
	}
	status, err := control.Ask[supervisor.Status](session, &control.Request{Verb: "stop"})
	if err != nil {
		return nil, err
	}
	for _, process := range status.Processes {
		pids = append(pids, process.PID)
	}
	return pids, nil
}

// checkApplied compares the second run's clusters with those that the plain path finds with the gains.
func (l *calibrationLoop) checkApplied(ctx context.Context, gains *calib.PadGain) error {
	settings := cluster.DefaultSettings()
	settings.Orbits = 1
	plain, err := cluster.New(cluster.Config{Settings: settings, Wiring: l.configs[1].Wiring, Gain: (*cluster.Gain)(gains.Codes()), Threads: runtime.GOMAXPROCS(0), Plain: true})
	if err != nil {
		return err
	}
	second := fullSystemTest{rawDir: l.rawDir(2), outDir: filepath.Join(l.path("out"), "2")}
	stored, storedErr := second.storedClusters(1)
	want, plainErr := second.findClusters(ctx, plain, 2)
	if err := errors.Join(storedErr, plainErr); err != nil {
		return err
	}
	if err := tpcdata.Difference(stored, want); err != nil {
		return fmt.Errorf("run 2 did not apply the gains of run 1: %w", err)
	}
	return nil
}
