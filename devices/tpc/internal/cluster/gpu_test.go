package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/rawtest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs/zsenc"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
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
	// The stand-in's time goes with the threads in all tiles, and these cases have tens of thousands.
	// For the same reason, files that several cases share take turns.
	sparse := []string{"pp", "long", "gain-noisy"}
	stage, turn := Stage(DefaultSettings()), 0
	gputest.Each(t, stage, func(t *testing.T, m *gpu.Module) {
		turn++
		narrow, err := m.Device.Load(t.Context(), stage, "one-wave")
		if err != nil {
			t.Fatal(err)
		}
		bySparseness := map[bool]*GPU{false: mustGPU(t, m), true: mustGPU(t, narrow)}
		for _, c := range referenceCases {
			config, files, want := c.load(t)
			if c.name == "gain-noisy" || c.raw != "" {
				files = files[turn%len(files):][:1]
			}
			for _, file := range files {
				got := requireAsOnCPU(t.Context(), t, bySparseness[slices.Contains(sparse, c.name)], fromFile(t, file, config))
				requireRows(t, c.name+c.clusters, canonical(rowsOf(&got.clusters)), want)
			}
		}
		beyond := requireAsOnCPU(t.Context(), t, bySparseness[false], fromFile(t, "tpc/limit/beyond.tf.zst", referenceConfig(t, "limit")))
		if len(beyond.faults) != 1 || beyond.faults[0].Kind != zs.OutOfTime {
			t.Errorf("a page beyond the triggered limit gives %v", beyond.faults)
		}
	})
}

func fromFile(t *testing.T, name string, config Config) exercise {
	tf := rawtest.Read(t, name)[0]
	return exercise{name: name, config: config, payloads: tf.Payloads, firstOrbit: tf.FirstOrbit}
}

func selfTest(t *testing.T, stage gpu.Stage, m *gpu.Module) {
	t.Helper()
	if err := m.SelfTest(t.Context(), stage); err != nil {
		t.Error(m.Variant.Name, err)
	}
}

// Each variant is compiled with other constants.
func TestGPUVariantsWithConstants(t *testing.T) {
	variants, err := program.Variants("gfx906")
	if err != nil {
		t.Fatal(err)
	}
	for i, variant := range variants {
		settings := DefaultSettings()
		if i%2 == 0 {
			settings = referenceConfig(t, "thresholds").Settings
		}
		if i%3 == 1 {
			settings.NoisyRate, settings.NoisyRun = 0, 0
		}
		settings.NoisySaturation *= uint16(min(i, 1))
		stage := Stage(settings)
		selfTest(t, stage, gputest.Load(t, stage, gputest.Config{Wave: 32 << (i % 2), Reverse: i/2%2 == 0, Variant: variant.Name, RTC: true}))
	}
}

func TestGPUSelfTestNoticesEachKernel(t *testing.T) {
	stage := Stage(DefaultSettings())
	for kernel, want := range map[string]string{
		"find_noisy_pads": "cluster", "find_clusters": "digit 0 is absent", "gather_clusters": "cluster 0 is", "gather_digits": "digit 0 is",
	} {
		err := gputest.Load(t, stage, gputest.Config{Wrong: kernel}).SelfTest(t.Context(), stage)
		if !strings.Contains(fmt.Sprint(err), "ZS format 1: "+want) {
			t.Errorf("without %s: %v", kernel, err)
		}
	}
}

func TestGPUUnderSanitizers(t *testing.T) {
	stage := Stage(DefaultSettings())
	gputest.Sanitized(t, stage, func(t *testing.T, m *gpu.Module) {
		selfTest(t, stage, m)
		g := mustGPU(t, m)
		requireAsOnCPU(t.Context(), t, g, fromFile(t, "tpc/lost-pages/zs4.tf.zst", referenceConfig(t, "lost-pages")))
		for format := 1; format <= 4; format++ {
			pages := busyPages(t, format, 20)
			for i, page := range pages {
				page[len(page)/(i+2)] ^= 0x55
				page[80+i] ^= 0xF0
			}
			if got := requireAsOnCPU(t.Context(), t, g, fromPages(pages...)); len(got.faults) == 0 {
				t.Errorf("format %d has no fault", format)
			}
		}
	})
}

func fromPages(pages ...[]byte) exercise {
	return exercise{name: "pages", config: Config{Settings: DefaultSettings(), Wiring: simulatorWiring}, payloads: rawtest.Payloads(pages...), digits: true}
}

func TestGPUMatchesTheCPU(t *testing.T) {
	var gpus []*GPU
	for i := range 2 {
		gpus = append(gpus, mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{Wave: 32 << i, Reverse: i == 0, Variant: []string{"", "one-wave"}[i]})))
	}
	t.Run("awkward samples", rapid.MakeCheck(func(t *rapid.T) {
		format := rapid.IntRange(1, 4).Draw(t, "format")
		e := fromPages(rawtest.Encode(t, zsenc.Config{Format: format, Wiring: simulatorWiring}, drawSamples(t, format))...)
		if e.config.Settings, e.digits = drawSettings(t), rapid.Bool().Draw(t, "digits"); rapid.Bool().Draw(t, "gain") {
			e.config.Gain = awkwardGain()
		}
		requireAsOnCPU(t.Context(), t, rapid.SampledFrom(gpus).Draw(t, "GPU"), e)
	}))
	clean := busyPagesByFormat(t)
	t.Run("damaged pages", rapid.MakeCheck(func(t *rapid.T) {
		requireAsOnCPU(t.Context(), t, rapid.SampledFrom(gpus).Draw(t, "GPU"), fromPages(drawDamaged(t, clean)...))
	}))
}

func TestGPUWorksInPieces(t *testing.T) {
	e := fromFile(t, "tpc/pbpb-small/zs4.tf.zst", referenceConfig(t, "pbpb-small"))
	e.digits = true
	for i := len(e.payloads) - 1; i > 0; i-- { // the first page of every seventh block is damaged
		if data := e.payloads[i].Data; len(data) > zspage.Size && i%7 == 0 {
			data[zspage.RDHSize] ^= 7
		}
	}
	for _, reverse := range []bool{false, true} {
		g := mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{Memory: 16 << 20, Reverse: reverse}))
		if requireAsOnCPU(t.Context(), t, g, e); g.Last.Pieces < 2*slots || g.Last.Settled < 2 {
			t.Errorf("the work was %+v", g.Last)
		}
	}

	finder := mustFinder(t, e.config)
	err := e.run(t.Context(), finder, mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{Memory: 2 << 20})), new(outcome))
	if !errors.Is(err, gpu.ErrOutOfMemory) || !strings.Contains(err.Error(), "CRU 0") {
		t.Errorf("with room for no region: %v", err)
	}
}

func TestGPUStopsAtAnErrorAndRecovers(t *testing.T) {
	g := mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{}))
	e := fromPages(busyPages(t, 4, 20)...)
	finder, full := mustFinder(t, e.config), errors.New("no memory")
	out := Output{Clusters: func(int) (*tpcdata.Clusters, error) { return nil, full }}
	if err := finder.RunOn(t.Context(), g, finder.Index(e.payloads, 0), out); !errors.Is(err, full) {
		t.Errorf("without memory: %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := e.run(cancelled, finder, g, new(outcome)); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	if err := e.run(t.Context(), mustFinder(t, Config{Settings: DefaultSettings()}), g, new(outcome)); !errors.Is(err, zs.ErrNoWiring) {
		t.Errorf("without wiring: %v", err)
	}
	requireAsOnCPU(t.Context(), t, g, e)
	requireAsOnCPU(t.Context(), t, g, fromPages())
}

func TestGPUExtremes(t *testing.T) {
	g := mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{Wave: 32}))
	// Whole tiles have the most candidates that there can be, in the bins whose time is rounded most.
	lattice, _ := fullestLines(140)
	requireAsOnCPU(t.Context(), t, g, fromPages(rawtest.Encode(t, zsenc.Config{Format: 4, Wiring: simulatorWiring}, lattice)...))

	// A damaged page in one sector changes the noisy pads in another, which takes a second pass.
	settings, pages, damage := lastPageDecidesNoisyPads(t)
	damage()
	e := fromPages(pages...)
	e.config.Settings = settings
	if got := requireAsOnCPU(t.Context(), t, g, e); got.clusters.Len() != 0 {
		t.Errorf("%d clusters on a noisy pad", got.clusters.Len())
	}
}

// A sample eight bins from a peak outdoes a rival, which leaves another peak to share a member.
// That sample has a page of its own, and the peak is moved across the end of a tile.
func TestGPUMarginsAreWideEnough(t *testing.T) {
	g := mustGPU(t, gputest.Load(t, Stage(DefaultSettings()), gputest.Config{Variant: "one-wave"}))
	for _, direction := range []int{-1, 1} {
		for peak := 30; peak < 34; peak++ {
			var samples []zsenc.Sample
			for i, amplitude := range []uint16{400, 200, 100, 150, 200, 195, 198, 300, 404} {
				samples = append(samples, zsenc.Sample{Pad: 30, Bin: uint32(peak + direction*i), Amplitude: amplitude})
			}
			encoding := zsenc.Config{Format: zspage.FormatRows12}
			e := fromPages(slices.Concat(rawtest.Encode(t, encoding, samples[:margin]), rawtest.Encode(t, encoding, samples[margin:]))...)
			e.config.Settings.FragmentLength = 40 // ends a tile at bin 32, as there is a later page
			e.payloads = append(e.payloads, rawtest.Payloads(rawtest.Encode(t, encoding, []zsenc.Sample{{Sector: 1, Bin: 99}})...)...)
			got := &requireAsOnCPU(t.Context(), t, g, e).clusters
			if total := got.QTot[slices.Index(got.QMax, 100)]; total != (400+200+100/2+2)/4 {
				t.Errorf("the peak in bin %d has a charge of %d", peak, total)
			}
		}
	}
}

func TestGPUBenchmarkTrial(t *testing.T) {
	stage := Stage(DefaultSettings())
	trial, err := stage.NewTrial(t.Context(), gpu.Small, 1)
	if err != nil {
		t.Fatal(err)
	}
	attempt, err := trial.OnGPU(gputest.Load(t, stage, gputest.Config{}))
	if err != nil {
		t.Fatal(err)
	}
	defer attempt.Close()
	if err := errors.Join(attempt.Run(t.Context()), attempt.Check()); err != nil || trial.Items < 50_000 {
		t.Errorf("%d clusters: %v", trial.Items, err)
	}
	if attempt.Check() == nil {
		t.Error("a check passes twice on one run")
	}
}
