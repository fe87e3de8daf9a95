package sim_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/outfile"
)

func simulate(tb testing.TB, config sim.Config, number int) *sim.Timeframe {
	tf, err := sim.Simulate(tb.Context(), config, number)
	if err != nil {
		tb.Fatal(err)
	}
	return tf
}

func findClusters(t *testing.T, config sim.Config, tf *sim.Timeframe) *tpcdata.Clusters {
	settings := cluster.DefaultSettings()
	settings.Orbits = config.Orbits
	finder, err := cluster.New(cluster.Config{Settings: settings, Wiring: config.Wiring, Threads: 2})
	if err != nil {
		t.Fatal(err)
	}
	var payloads []zs.Payload
	for _, payload := range tf.Payloads {
		payloads = append(payloads, zs.Payload{Data: payload})
	}
	result, err := finder.Find(t.Context(), payloads, tf.FirstOrbit)
	if err != nil || len(result.Faults) > 0 {
		t.Fatal(err, result.Faults)
	}
	return &result.Clusters
}

func within(t *testing.T, what string, value, low, high float64) {
	t.Helper()
	if t.Logf("%s: %.4g", what, value); !(value >= low && value <= high) {
		t.Errorf("%s is not between %g and %g", what, low, high)
	}
}

func TestPbPb(t *testing.T) {
	config := sim.PbPb()
	tf := simulate(t, config, 1)
	clusters := findClusters(t, config, tf)
	within(t, "occupancy", config.Occupancy(tf.Samples), 0.13, 0.14)
	within(t, "samples per cluster", float64(tf.Samples)/float64(clusters.Len()), 11, 12)
	within(t, "sectors", float64(len(slices.Compact(slices.Clone(clusters.Sector)))), 36, 36)
	within(t, "highest charge", float64(slices.Max(clusters.QMax)), 1023, 1023)
	within(t, "most legs", float64(slices.Max(tf.Hits.Leg)), 10, 255)
	var agreement sim.Agreement
	agreement.Add(&tf.Truth, clusters)
	within(t, "efficiency", agreement.Efficiency(), 0.8, 0.95)
}

func TestOccupancyCanBeChosen(t *testing.T) {
	for _, share := range []float64{0.001, 0.01} {
		config := sim.PbPb()
		if err := config.SetOccupancy(share); err != nil {
			t.Fatal(err)
		}
		within(t, "occupancy", config.Occupancy(simulate(t, config, 1).Samples), 0.9*share, 1.1*share)
	}
	for _, share := range []float64{0, -1, 0.51, math.NaN()} {
		if config := sim.PbPb(); config.SetOccupancy(share) == nil {
			t.Errorf("an occupancy of %g was taken", share)
		}
	}
}

func TestClustersLieOnTheTruth(t *testing.T) {
	config := sim.PP()
	config.Orbits = 5
	tf := simulate(t, config, 3)
	within(t, "occupancy", config.Occupancy(tf.Samples), 0.0006, 0.0012)
	clusters := findClusters(t, config, tf)
	var agreement, unrelated sim.Agreement
	agreement.Add(&tf.Truth, clusters)
	within(t, "efficiency", agreement.Efficiency(), 0.97, 1)
	within(t, "pad bias", agreement.Pad.Mean(), -0.01, 0.01)
	within(t, "time bias", agreement.Time.Mean(), -0.01, 0.01)
	within(t, "pad resolution", agreement.Pad.RMS(), 0.05, 0.3)
	within(t, "time resolution", agreement.Time.RMS(), 0.05, 0.3)
	unrelated.Add(&simulate(t, config, 4).Truth, clusters)
	within(t, "efficiency for another timeframe's truth", unrelated.Efficiency(), 0, 0.02)
}

// A fast primary's hits must lie on the helix that its row of the truth describes, worked out here
// in closed form and in the global frame.
func TestHitsFollowHelices(t *testing.T) {
	for _, bz := range []float64{sim.NominalBz, 2, 0} {
		config := sim.PP()
		config.Bz, config.MeanPt = bz, 5
		tf := simulate(t, config, 1)
		p, hits, checked := &tf.Particles, &tf.Hits, 0
		for i, id := range hits.Particle {
			if p.Primary[id] == 0 || p.Pt[id] < 4 {
				continue
			}
			sector, row := int(hits.Sector[i]), int(hits.Row[i])
			x, y := float64(geometry.X(row)), float64(geometry.PadToY(sector, row, hits.Pad[i]))
			z := float64(geometry.NominalDrift().Z(sector, hits.Time[i]-p.Time[id]))
			// The Lorentz force turns a positive charge clockwise about the field.
			radius, curvature := math.Hypot(x, y), -0.299792458e-3*bz*float64(p.Charge[id])/float64(p.Pt[id])
			halfTurn, path := math.Asin(radius*curvature/2), radius
			if curvature != 0 {
				path = 2 * halfTurn / curvature
			}
			across := radius * math.Remainder(float64(geometry.Alpha(sector))+math.Atan2(y, x)-float64(p.Phi[id])-halfTurn, 2*math.Pi)
			along := z - float64(p.Z[id]) - path*float64(p.Tgl[id])
			if math.Abs(across) > 0.6 || math.Abs(along) > 1 {
				t.Fatalf("Bz %g: particle %d is %.2f cm across and %.2f cm along z off its helix in row %d", bz, id, across, along, row)
			}
			checked++
		}
		within(t, "hits checked", float64(checked), 5000, math.Inf(1))
	}
}

func TestThreadsAndFormatsChangeNothing(t *testing.T) {
	config := sim.PbPb()
	config.Primaries, config.Orbits, config.Threads = 150, 3, 1
	want := simulate(t, config, 2)
	for _, config.Threads = range []int{2, 7} {
		if !reflect.DeepEqual(simulate(t, config, 2), want) {
			t.Errorf("%d threads give another timeframe", config.Threads)
		}
	}
	clusters := findClusters(t, config, want)
	for _, config.Format = range []int{1, 2, 3} {
		got := findClusters(t, config, simulate(t, config, 2))
		if config.Format == 1 { // which rounds the charges
			within(t, "clusters in format 1", float64(got.Len())/float64(clusters.Len()), 0.97, 1.03)
		} else if !reflect.DeepEqual(got, clusters) {
			t.Errorf("format %d gives other clusters", config.Format)
		}
	}
	if config.Seed++; simulate(t, config, 2).Samples == want.Samples {
		t.Error("the seed has no effect")
	}
}

func TestSignalLeavesTheBackgroundAlone(t *testing.T) {
	config := sim.PP()
	background := simulate(t, config, 1)
	config.Signal = 3
	tf := simulate(t, config, 1)
	if got, want := tf.Particles.Len()-background.Particles.Len(), 3*int(slices.Max(tf.Particles.Collision)+1); got != want {
		t.Errorf("%d particles were embedded, want %d", got, want)
	}
	var pads [2][]float32
	for i, id := range tf.Hits.Particle {
		pads[tf.Particles.Signal[id]] = append(pads[tf.Particles.Signal[id]], tf.Hits.Pad[i])
	}
	if !slices.Equal(pads[0], background.Hits.Pad) || len(pads[1]) < 3000 || tf.Samples <= background.Samples {
		t.Errorf("%d hits of background became %d, with %d of signal", background.Hits.Len(), len(pads[0]), len(pads[1]))
	}
}

func TestChargesFollowTheStoredGains(t *testing.T) {
	config, output := sim.PP(), outfile.Folder{Dir: t.TempDir()}
	even := findClusters(t, config, simulate(t, config, 1))
	config.GainSpread = 0.2
	varied := findClusters(t, config, simulate(t, config, 1))
	_, err := sim.NewFolder(output, config)
	gains, readErr := sim.ReadGains(output.Dir)
	if config.Seed++; errors.Join(err, readErr) != nil || !reflect.DeepEqual(gains, config.Gains()) {
		t.Fatal("the stored gains are not those of another run of this detector:", err, readErr)
	}
	var sum, squares float64
	for _, gain := range gains.Gain {
		sum, squares = sum+float64(gain), squares+math.Pow(math.Log(float64(gain)), 2)
	}
	within(t, "mean gain", sum/float64(len(gains.Gain)), 0.96, 1.04)
	within(t, "spread", math.Sqrt(squares/float64(len(gains.Gain))), 0.18, 0.22)

	// The slope of log charge against log gain. The tracks are the same, so their own charges cancel.
	slope := func(c *tpcdata.Clusters) float64 {
		var n, x, y, xx, xy float64
		for i := range c.Len() {
			pad := int(c.Sector[i])*geometry.PadsPerSector + geometry.PadOffset(int(c.Row[i])) + int(c.Pad[i]+32)/64
			gain, charge := math.Log(float64(gains.Gain[pad])), math.Log(float64(c.QMax[i]))
			n, x, y, xx, xy = n+1, x+gain, y+charge, xx+gain*gain, xy+gain*charge
		}
		return (n*xy - x*y) / (n*xx - x*x)
	}
	within(t, "response to the gain", slope(varied)-slope(even), 0.8, 1.1)
}

func TestFolder(t *testing.T) {
	config, output := sim.PP(), outfile.Folder{Dir: t.TempDir()}
	folder, err := sim.NewFolder(output, config)
	if err != nil {
		t.Fatal(err)
	}
	var totals sim.Totals
	if err := folder.Write(t.Context(), 2, &totals); err != nil {
		t.Fatal(err)
	}
	want := simulate(t, config, 2)
	stored, rawErr := tffile.ReadFile(filepath.Join(output.Dir, sim.RawFile(2)))
	truth, truthErr := sim.ReadTruth(output.Dir, 2)
	wiring, wiringErr := geometry.ReadWiring(filepath.Join(output.Dir, sim.PadMapDir))
	if err := errors.Join(rawErr, truthErr, wiringErr); err != nil {
		t.Fatal(err)
	}
	tf := stored[0]
	samePayload := func(b tffile.Block, payload []byte) bool { return bytes.Equal(b.Payload, payload) }
	if tf.Identity != want.Identity || tf.Blocks[0].Link != tffile.MarkLink() || !slices.EqualFunc(tf.Blocks[1:], want.Payloads, samePayload) {
		t.Error("the raw file differs from the timeframe in memory")
	}
	if !reflect.DeepEqual(*truth, want.Truth) || !wiring.Synthetic() || totals.Samples != want.Samples || totals.Bytes != tf.Size {
		t.Errorf("the truth, the map or the totals differ: %+v", totals)
	}

	stopped, stop := context.WithCancel(t.Context())
	stop()
	if err := folder.Write(stopped, 3, &totals); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted timeframe gives %v", err)
	}
	if files, _ := filepath.Glob(filepath.Join(output.Dir, "*.tf*")); len(files) != 1 {
		t.Errorf("after an interruption there are %v", files)
	}
	if _, err := sim.NewFolder(output, config); err == nil || !strings.Contains(err.Error(), "earlier run") {
		t.Errorf("a used folder gives %v", err)
	}
	output.Overwrite = true
	_, err = sim.NewFolder(output, config)
	if _, statErr := os.Stat(filepath.Join(output.Dir, sim.RawFile(2))); err != nil || statErr == nil {
		t.Errorf("overwriting gives %v, and the old file %v", err, statErr)
	}
}

func TestCheck(t *testing.T) {
	for want, change := range map[string]func(*sim.Config){
		"1 to 256 orbits": func(c *sim.Config) { c.Orbits = 257 },
		"field of NaN":    func(c *sim.Config) { c.Bz = math.NaN() },
		"format 5":        func(c *sim.Config) { c.Format = 5 },
		"out of range":    func(c *sim.Config) { c.Spacing = 0 },
		"signal":          func(c *sim.Config) { c.Signal = -1 },
		"gain spread":     func(c *sim.Config) { c.GainSpread = 15 },
		"wiring map":      func(c *sim.Config) { c.Wiring, c.Format = nil, 2 },
	} {
		config := sim.PP()
		change(&config)
		if _, err := sim.Collide(config, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// BenchmarkSimulate runs on one thread, from the seed to pages and truth in memory.
func BenchmarkSimulate(b *testing.B) {
	long := sim.PP()
	long.Orbits = 32
	for name, config := range map[string]sim.Config{"pbpb": sim.PbPb(), "pp": long} {
		b.Run(name, func(b *testing.B) {
			config.Threads = 1
			var samples int64
			for number := 1; b.Loop(); number++ {
				collisions, err := sim.Collide(config, number)
				if err == nil {
					err = collisions.ReadOut(b.Context(), func(sector *sim.Sector) error { samples += sector.Samples; return nil })
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(samples), "ns/sample")
		})
	}
}
