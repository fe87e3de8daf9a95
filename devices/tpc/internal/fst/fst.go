package fst

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/mllog"
)

// test is one use of the command.
type test struct {
	*Flags
	*settings
	folder *folder
	log    *mllog.Log
	// gpus names the cards, and gpuArgs demands of a workflow that it uses the first.
	gpus, gpuArgs []string

	conditions *conditions
	site       site
	// reference is for the present run, and kept for the one whose CTFs are kept.
	reference, kept *reference
	// calibratedOn is the number of clusters in the first run. Later runs add few that are new.
	calibratedOn int

	counts     farm.Counts
	checks     checks
	throughput throughput
	growth     growth
}

func (t *test) perform(ctx context.Context) error {
	// The heap is large and has hardly any pointers, so collecting it often costs little.
	debug.SetGCPercent(20)
	t.checks.Faults = map[string]int{}
	fmt.Printf("1/3 Simulating %s collisions\n", presets[t.Preset].title)
	if err := t.simulate(ctx); err != nil {
		return fmt.Errorf("simulating: %w", err)
	}
	t.log.Start()
	fmt.Print("\n2/3 Running the online chain, tpc-sync with calibration and quality control")
	if t.Nodes > 0 {
		fmt.Printf(", on a farm: %d nodes read out, %d process, one assigns and one sums histograms", readoutNodes, t.Nodes)
	}
	fmt.Println()
	if err := t.online(ctx); err != nil {
		return err
	}
	fmt.Printf("\n3/3 Running tpc-async on the CTFs of run %d\n", keptRun)
	defer t.log.Block("async")()
	return t.async(ctx)
}
