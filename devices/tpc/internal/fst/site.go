package fst

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// site is where the online chain runs: one workflow, or a farm of them.
type site interface {
	// start begins a run, after bringing up whatever a fault has ended.
	start(ctx context.Context, run uint32) ([]*member, error)
	// stop drains the run, and returns its counts. Only the victim, if there is one, may have ended.
	stop(ctx context.Context, victim *victim) (farm.Counts, error)
	// outputs returns the folders of all workflows: first that with the account, and last that with the histograms.
	outputs() []string
	// close ends all processes: in good order, unless the context has ended.
	close(ctx context.Context) error
}

// member is a workflow that takes part in a run.
type member struct {
	name, session    string
	reads, processes bool
	// before is its status ahead of the run, and status the latest.
	before, status *supervisor.Status
}

// victim is a member that a fault has ended.
type victim struct {
	*member
	// device is the one that was killed, or empty if the whole node was.
	device string
}

// look asks for the workflow's status.
func (m *member) look(ctx context.Context) error {
	status, err := patiently(ctx, func() (*supervisor.Status, error) {
		return control.Ask[supervisor.Status](m.session, &control.Request{Verb: "status"})
	})
	if err != nil {
		return fmt.Errorf("%s: %w", m.name, err)
	}
	m.status = status
	return nil
}

// patiently bounds a request to a process that may hang.
func patiently[T any](ctx context.Context, ask func() (T, error)) (none T, _ error) {
	ctx, cancel := withPatience(ctx)
	defer cancel()
	var answer T
	answered := make(chan error, 1)
	go func() {
		var err error
		answer, err = ask()
		answered <- err
	}()
	select {
	case err := <-answered:
		return answer, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

func withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer for %v", patience))
}

// runFlags are flags of the command run.
type runFlags map[string][]string

func (f runFlags) add(name string, value any) runFlags {
	f[name] = append(f[name], fmt.Sprint(value))
	return f
}

func (f runFlags) args() (args []string) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		for _, value := range f[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// hardwareFlags are for every workflow that computes.
func (t *test) hardwareFlags() runFlags {
	flags := runFlags{"gpu": {"off"}}.add("threads", t.Threads)
	for _, arg := range t.gpuArgs {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		flags[name] = []string{value}
	}
	return flags
}

// checkGPU requires in a workflow's totals that it has used the GPU, if there is one.
func (t *test) checkGPU(totals map[string]int64) error {
	if _, used := totals["gpu_microseconds"]; !used && t.gpus != nil {
		return fmt.Errorf("nothing ran on %s", t.gpus[0])
	}
	return nil
}

// onlineFlags are those of a processing node. Its spool is its own, so that it uploads its own gains.
func (t *test) onlineFlags(node string) runFlags {
	return t.hardwareFlags().add("output", runsDir).add("max-in-flight", t.inFlight()).
		add("pad-map", filepath.Join(rawDir, sim.PadMapDir)).add("orbits", *t.Orbits).add("bz", t.simulation().Bz).
		add("ccdb", t.conditions.client).add("ccdb-upload", t.conditions.client).add("ccdb-token-file", tokenFile).
		add("ccdb-spool", filepath.Join(ccdbDir, spoolDir, node)).add("set", fmt.Sprint("ccdb-populator.patience=", patience/2)).
		add("set", "tpc-gain-calib.min-clusters=50").add("set", "tpc-qc.period=0s").add("set", fmt.Sprint("tpc-qc.expendable=", t.qcFitsItsShare()))
}

// addInput adds the flags of a node that reads the raw data.
func (t *test) addInput(flags runFlags) runFlags {
	return flags.add("input", inputList).add("set", fmt.Sprint("tf-reader.rate=", t.Rate))
}
