package tpc

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/devices/internal/flat"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func simulatePP(t *testing.T, timeframes int, seed uint64) (string, sim.Config) {
	flags := simulateFlags{Preset: "pp", Output: t.TempDir(), Orbits: 1, Timeframes: timeframes, Seed: seed, Format: 4}
	config, err := flags.config()
	if err := errors.Join(err, flags.Run()); err != nil {
		t.Fatal(err)
	}
	return flags.Output, config
}

func TestFSTChecksCanFail(t *testing.T) {
	rawDir, config := simulatePP(t, fstTimeframes, 1)
	finder, err := cluster.New(cluster.Config{Settings: cluster.DefaultSettings(), Wiring: config.Wiring})
	if err != nil {
		t.Fatal(err)
	}
	check := func(tamper func(*tpcdata.Clusters)) error {
		test := fullSystemTest{config: config, rawDir: rawDir, outDir: t.TempDir()}
		var file bytes.Buffer
		w, err := flat.NewWriter[tpcdata.Clusters](&file, nil)
		for number := 1; number <= fstTimeframes && err == nil; number++ {
			var clusters *tpcdata.Clusters
			if clusters, err = test.findClusters(t.Context(), finder, number); err == nil {
				tamper(clusters)
				err = w.Write(uint32(number), clusters)
			}
		}
		if err := errors.Join(err, w.Close(), os.WriteFile(filepath.Join(test.outDir, "clusters-1.arrow"), file.Bytes(), 0o666)); err != nil {
			t.Fatal(err)
		}
		return test.check(t.Context())
	}
	if err := check(func(*tpcdata.Clusters) {}); err != nil {
		t.Errorf("sound clusters: %v", err)
	}
	if err := check(func(c *tpcdata.Clusters) { c.QTot[7]++ }); err == nil || !strings.Contains(err.Error(), "differ from the plain path") {
		t.Errorf("one wrong charge: %v", err)
	}
	otherDir, _ := simulatePP(t, fstTimeframes, 2)
	truth := filepath.Join(rawDir, sim.TruthDir)
	if err := errors.Join(os.RemoveAll(truth), os.Rename(filepath.Join(otherDir, sim.TruthDir), truth)); err != nil {
		t.Fatal(err)
	}
	if err := check(func(*tpcdata.Clusters) {}); err == nil || !strings.Contains(err.Error(), "miss the truth") {
		t.Errorf("another seed's truth: %v", err)
	}
}

func TestInspectRaw(t *testing.T) {
	file, path := refdata.Read(t, "tpc/three.tf.zst"), filepath.Join(t.TempDir(), "cut.tf")
	if err := os.WriteFile(path, file[:len(file)-1], 0o666); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := inspectRaw(&out, path); err == nil || !strings.Contains(err.Error(), "cut.tf: timeframe 3 is cut off") {
		t.Errorf("got %v", err)
	}
	for _, want := range []string{"run 300000, counter 2, first orbit 1056", "TPC ZS format 4", "410,766, up to time bin 890", "3,386, up to"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &out)
		}
	}
}
