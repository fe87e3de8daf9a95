package benchmark

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/clitest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func simulated(t *testing.T) *timeframe {
	tf := &timeframe{Config: sim.PP(), dir: t.TempDir()}
	check(t, tf.simulate(t.Context()))
	return tf
}

// failsWithout flips a bit of a reference for the length of a check, which must notice.
func failsWithout(t *testing.T, name string, value *uint32, check func() error) {
	t.Helper()
	*value ^= 1
	if check() == nil {
		t.Errorf("%s passes with a bit of difference", name)
	}
	*value ^= 1
}

func last[T any](values []T) *T { return &values[len(values)-1] }

func TestOnlyTheRightResultPasses(t *testing.T) {
	t.Parallel()
	ctx, tf := t.Context(), simulated(t)
	encoded, err := tf.encoding(ctx)
	check(t, err)
	async, err := tf.asyncTracks(ctx, encoded.decoded)
	check(t, err)
	found, column, decoded := last(tf.found.Clusters.Time), last(encoded.columns.Residuals.Time), last(encoded.decoded.Time)
	references := map[string]*uint32{
		"clustering": found, "tracking": last(tf.tracked.value.Hits.Hits.Cluster), "track-encoding": column, "track-decoding": decoded,
		"entropy-encoding": column, "entropy-decoding": column,
		"tpc-clusters": found, "tpc-sync": column, "tpc-decode": decoded, "tpc-async": last(async.Fitted.Clusters.Values), "jobs": decoded,
	}
	for _, stage := range stages {
		attempt, err := stage.prepare(ctx, tf, 1, nil)
		check(t, err)
		_, err = attempt.Once(ctx)
		if check(t, err); attempt.Check() == nil {
			t.Errorf("%s passes without a run", stage.name)
		}
		check(t, attempt.Run(ctx))
		failsWithout(t, stage.name, references[stage.name], attempt.Check)
		attempt.Free()
	}
	for _, workflow := range workflows {
		dir := t.TempDir()
		command, err := workflow.prepare(ctx, tf, 2)
		check(t, err)
		if output, err := exec.CommandContext(ctx, clitest.Driftline(t), append(command.args, "--gpu=off", "--output="+dir)...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		check(t, command.check(dir))
		failsWithout(t, workflow.name, references[workflow.name], func() error { return command.check(dir) })
		if more, err := workflow.prepare(ctx, tf, 3); err != nil || more.check(dir) == nil {
			t.Errorf("%s passes without a timeframe: %v", workflow.name, err)
		}
	}
}

func TestTracksBelowTheFloorVoidAllThatNeedsThem(t *testing.T) {
	t.Parallel()
	tf := simulated(t)
	clear(tf.found.Clusters.Pad[:tf.found.Clusters.Len()/4])
	if _, err := tpcDecode(t.Context(), tf, 1); err == nil || !strings.Contains(err.Error(), "must find 97 %") {
		t.Errorf("got %v", err)
	}
}

func TestChangedPartsAreNoticed(t *testing.T) {
	for counter, changed := range map[uint32]int{1: 4321, 2: 8192} {
		p := parts{Link: []uint32{0}, Counter: []uint32{counter}, Stamp: 3, Body: dpl.List[uint8]{Offsets: []int64{0, partBytes}, Values: make([]byte, partBytes)}}
		stampBodies(p.Body.Values, p.Stamp, counter)
		check(t, p.check(counter))
		otherTimeframe := p.check(counter + 1)
		if p.Body.Values[changed]++; p.check(counter) == nil || otherTimeframe == nil {
			t.Errorf("timeframe %d passes", counter)
		}
	}
}

func TestTimeframesThatArriveEmptyAreNoticed(t *testing.T) {
	c := chain{runs: 2, timeframes: 8, headers: 3, bodies: 3}
	check(t, c.checkArrivals(map[string]int64{headersTotal: 48, bodiesTotal: 48}))
	if c.checkArrivals(nil) == nil || c.checkArrivals(map[string]int64{headersTotal: 48}) == nil {
		t.Error("they pass without their rows, or without their stamp")
	}
}
