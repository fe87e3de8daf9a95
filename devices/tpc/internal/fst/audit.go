package fst

import (
	"context"
	"errors"
	"fmt"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/stored"
	"github.com/driftline-dpl/driftline/internal/ledger"
)

// audit checks all that a run has stored, and adds it to the test's account.
func (t *test) audit(ctx context.Context, r *run) error {
	outputs := t.site.outputs()
	rows, err := ledger.Read(t.folder.ofRun(outputs[0], r.number), "")
	if err != nil {
		return err
	}
	// A farm gives the timeframes of a node that dies to another.
	account, lost, err := checkAccount(rows, r.input, r.counts.Timeframes, r.victim != nil && t.Nodes == 0)
	if t.checks.Lost += lost; err != nil {
		return err
	} else if r.counts.Faults > 0 {
		return fmt.Errorf("it had %d bad inputs or other faults, which the logs name", r.counts.Faults)
	}
	entries, err := readCTFs(t.folder.ofRun(runsDir, r.number), r.unfinished())
	if err != nil {
		return err
	}
	byCounter, repeats, clusters := map[uint32]int{}, 0, 0
	for _, entry := range entries {
		byCounter[entry.counter], clusters = byCounter[entry.counter]+1, clusters+entry.digest.Clusters
	}
	if r.victim != nil && t.Nodes > 0 {
		repeats = len(rows)
	}
	lost, err = account.checkStored(byCounter, repeats)
	if t.checks.Lost += lost; err != nil {
		return err
	}
	if err := t.checkBits(ctx, entries); err != nil {
		return err
	}
	if t.checks.Clusters += clusters; r.victim == nil {
		if counted := r.counts.Totals["clusters"]; counted != int64(clusters) {
			return fmt.Errorf("it counts %d clusters, and its CTFs have %d", counted, clusters)
		}
		sampled, qcErr := checkQC(t.folder.ofRun(outputs[len(outputs)-1], r.number), entries)
		t.checks.Sampled, err = t.checks.Sampled+sampled, errors.Join(qcErr, t.checkGPU(r.counts.Totals))
	}
	if r.timed() {
		t.throughput.add(&r.window, float64(clusters)/float64(len(entries)))
	}
	return err
}

// unfinished returns the pattern of the files that the run's fault leaves unfinished, if it does.
func (r *run) unfinished() string {
	if r.victim == nil || r.victim.device != "" {
		return ""
	}
	return "*" + r.victim.session + "*"
}

var errInexact = errors.New("differ")

// checkBits compares each stored timeframe with the plain path. Repeats must also agree in the order of their clusters, which follows the tracks.
func (t *test) checkBits(ctx context.Context, entries []storedTimeframe) error {
	first := map[uint32]stored.Digest{}
	for _, entry := range entries {
		want, err := t.expected(ctx, t.reference, entry.counter)
		if err != nil {
			return err
		}
		if !entry.digest.SameSet(want) {
			return fmt.Errorf("%s: the %d clusters with counter %d %w from the %d of the plain path, under the gains that the run was to apply",
				entry.path, entry.digest.Clusters, entry.counter, errInexact, want.Clusters)
		}
		if earlier, repeated := first[entry.counter]; repeated && earlier != entry.digest {
			return fmt.Errorf("%s: the tracks of two timeframes with counter %d %w", entry.path, entry.counter, errInexact)
		}
		first[entry.counter] = entry.digest
	}
	return nil
}
