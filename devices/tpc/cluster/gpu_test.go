package cluster

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/zs"
	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
)

func mustGPU(tb testing.TB, module *gpu.Module) *GPU {
	g, err := NewGPU(module)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(g.Close)
	return g
}

// requireAsOnCPU compares the clusters, their order, the digits and the faults, and returns them.
// The CPU may have helped only with regions in which it skips a page.
func requireAsOnCPU(ctx context.Context, t reporter, g *GPU, e exercise) *outcome {
	t.Helper()
	finder, got := mustFinder(t, e.config), new(outcome)
	if err := errors.Join(e.run(ctx, finder, nil, &e.want), e.run(ctx, finder, g, got)); err != nil {
		t.Fatalf("%s: %v", e.name, err)
	}
	if err := got.difference(&e.want); err != nil {
		t.Fatalf("%s: %v", e.name, err)
	}
	damaged := map[uint16]bool{}
	known := finder.Index(e.payloads, e.firstOrbit).Faults()
	for _, fault := range got.faults {
		if fault.Kind != zs.LostBlock && !slices.Contains(known, fault) {
			damaged[fault.FEEID>>7] = true
		}
	}
	if g.Last.Settled != len(damaged) {
		t.Fatalf("%s: the CPU read %d regions, but the faults are %v", e.name, g.Last.Settled, got.faults)
	}
	return got
}

func TestGPUCode(t *testing.T) { gputest.CheckProgram(t, Stage(DefaultSettings())) }

func TestGPUReferenceCases(t *testing.T) {
	gputest.Each(t, Stage(DefaultSettings()), func(t *testing.T, m *gpu.Module) {
		g := mustGPU(t, m)
		for _, c := range referenceCases {
			t.Run(c.name+c.clusters, func(t *testing.T) {
				config, files, want := c.load(t)
				for _, file := range files {
					got := requireAsOnCPU(t.Context(), t, g, fromFile(t, file, config))
					requireRows(t, file, canonical(rowsOf(&got.clusters)), want)
				}
			})
		}
		beyond := requireAsOnCPU(t.Context(), t, g, fromFile(t, "tpc/limit/beyond.tf.zst", referenceConfig(t, "limit")))
		if len(beyond.faults) != 1 || beyond.faults[0].Kind != zs.OutOfTime {
			t.Errorf("a page beyond the triggered limit gives %v", beyond.faults)
		}
	})
}

func fromFile(t *testing.T, name string, config Config) exercise {
	tf := rawtest.Read(t, name)[0]
	return exercise{name: name, config: config, payloads: tf.Payloads, firstOrbit: tf.FirstOrbit}
}
