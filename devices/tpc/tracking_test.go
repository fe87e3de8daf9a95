package tpc

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/stored"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// bendingMap is a file of one map, which bends tracks.
func bendingMap(t *testing.T, name string, cm float32) []byte {
	file, err := drift.Marshal(drift.Sample(name, [3]int{9, 2, 2}, func(_ int, x, _, _ float32) [3]float32 {
		return [3]float32{0, cm * (85 / x) * (85 / x), 0}
	}))
	cctest.Check(t, err)
	return file
}

func writeMap(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "maps.json")
	cctest.Check(t, os.WriteFile(path, data, 0o666))
	return path
}

func TestDriftMapFollowsConditions(t *testing.T) {
	const path = "TST/Calib/Maps"
	file := writeMap(t, bendingMap(t, "fixed", 1))
	device, err := dpltest.Start(t.Context(), driftMapperDevice(), dpltest.Config{
		Options:    []string{"distortions=" + file, "distortions=ccdb:" + path, "scale=fixed=-0.5", "time-offset=0.3992"},
		Conditions: map[string][]byte{path: bendingMap(t, "early", 2), calib.VDriftPath: refdata.Read(t, "ccdb/snapshot/TPC/Calib/VDriftTgl/snapshot.root")},
	})
	cctest.Check(t, err)
	defer func() { cctest.Check(t, device.Close()) }()
	require := func(name string, shift float32) {
		result, err := device.Process(t.Context())
		cctest.Check(t, err)
		table := dpltest.Out[tpcdata.DriftMap](result, "TPC/DRIFTMAP")
		clitest.Contains(t, table.Calibration, calib.VDriftPath, `"fixed" x -0.5 + "`+name+`" x 1`)
		if _, dy, _ := drift.Shift(table, 7, 0, 0, 100); !near(dy, shift) || !near(table.Delay, 3) || !near(table.Velocity, 0.515) {
			t.Errorf("%s: a shift of %v cm, a delay of %v and a velocity of %v", name, dy, table.Delay, table.Velocity)
		}
	}
	require("early", 1.49)
	device.SetCondition(path, bendingMap(t, "late", 3))
	require("late", 2.49)
}

func near(a, b float32) bool { return max(a-b, b-a) < 0.01 }

func TestTrackingWorkflows(t *testing.T) {
	program, dir := clitest.Driftline(t), t.TempDir()
	maps := writeMap(t, bendingMap(t, "bend", 4))
	flags := simulateFlags{Preset: "pp", Output: filepath.Join(dir, "raw"), Orbits: 2, Timeframes: 3, Seed: 4, Signal: 10, Format: 4, Distortions: []string{maps}}
	config, err := flags.config()
	cctest.Check(t, errors.Join(err, flags.Run()))
	onRaw := func(args ...string) []string {
		return append(args, "--input", flags.Output, "--pad-map", filepath.Join(flags.Output, sim.PadMapDir), "--orbits=2")
	}
	const nominal = "the nominal drift velocity and no distortion map"
	clustersDir := runBatchJob(t, program, 0, "", onRaw("tpc-clusters")...).output
	checkTracks := func(dir string) error {
		var comparison stored.Comparison
		for number := 1; number <= flags.Timeframes; number++ {
			want, wantErr := stored.Clusters(clustersDir, uint32(number))
			got, err := comparison.Add(dir, uint32(number), flags.Output, number, config.Bz)
			if cctest.Check(t, errors.Join(err, wantErr)); !got.SameSet(stored.DigestOf(want)) {
				t.Errorf("timeframe %d did not come back from its CTF", number)
			}
		}
		return comparison.Judge()
	}
	sync := runBatchJob(t, program, 0, "", onRaw("tpc-sync", "--bz=-5.00668", "--distortions", maps, "--save", "TPC/TRACKS", "--threads", "3")...)
	if 10*sync.totals["attached_clusters"] < 8*sync.totals["clusters"] {
		t.Errorf("few clusters are attached: %v", sync.totals)
	}
	server := ccdbtest.Start(t)
	server.Put(ccdb.Object{Path: "TST/Calib/Maps", From: 1}, bendingMap(t, "bend", 4))
	server.Put(ccdb.Object{Path: "TST/Calib/Absurd", From: 1}, bendingMap(t, "absurd", 400))
	conditions := server.URL
	async := func(args ...string) []string { return append([]string{"tpc-async", "--input", sync.output}, args...) }
	tracksOf := func(job batchJob) *tpcdata.FittedTracks {
		tracks, err := stored.Tracks(job.output, 2)
		cctest.Check(t, err)
		return tracks
	}

	fromConditions := func(path string, args ...string) []string {
		return async(append(args, "--distortions", "ccdb:TST/Calib/"+path, "--set", "tpc-drift-map.velocity=2.58")...)
	}

	corrected := runBatchJob(t, program, 0, `the distortions "bend" x 1`, fromConditions("Maps", "--ccdb", conditions)...)
	t.Run("every cluster returns, and the tracks are true", func(t *testing.T) {
		cctest.Check(t, checkTracks(corrected.output))
		clitest.Contains(t, string(refdata.ReadFile(t, filepath.Join(corrected.output, "tracks.tables/scalars-000001.arrow"))), `"bend" x 1`)
	})
	t.Run("without the map they are not, and the summary says why", func(t *testing.T) {
		err := checkTracks(runBatchJob(t, program, 0, nominal, async()...).output)
		if err == nil || !strings.Contains(err.Error(), "miss the truth") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("online tracks equal async ones", func(t *testing.T) {
		got, want := tracksOf(sync), tracksOf(corrected)
		if got.Clusters.Values = want.Clusters.Values; got.Len() == 0 || !reflect.DeepEqual(got, want) {
			t.Error("they differ")
		}
	})
	t.Run("without cluster files, on replicas", func(t *testing.T) {
		job := runBatchJob(t, program, 0, "", "tpc-tracks", "--input", sync.output, "--distortions", maps, "--pipeline", "tpc-tracker:2")
		if clusters, _ := filepath.Glob(filepath.Join(job.output, "clusters*")); len(clusters) > 0 || !reflect.DeepEqual(tracksOf(job), tracksOf(corrected)) {
			t.Errorf("there are %v, or the tracks differ", clusters)
		}
	})
	t.Run("conditions demand a map", func(t *testing.T) {
		runBatchJob(t, program, 2, "--no-distortions", async("--ccdb", conditions)...)
		runBatchJob(t, program, 0, nominal, async("--ccdb", conditions, "--no-distortions")...)
		runBatchJob(t, program, 1, "TST/Calib/Missing", fromConditions("Missing", "--ccdb", conditions)...)
		runBatchJob(t, program, 1, "within 30 cm", fromConditions("Absurd", "--ccdb", conditions)...)
		runBatchJob(t, program, 1, "has no source", fromConditions("Maps", "--ccdb-remap", "GLO/Config/GRPECS="+conditions)...)
		runBatchJob(t, program, 1, calib.VDriftPath, async("--ccdb", conditions, "--distortions", maps)...)
	})
	t.Run("refusals", func(t *testing.T) {
		runBatchJob(t, program, 2, "no such file", async("--distortions", filepath.Join(dir, "none.json"))...)
		runBatchJob(t, program, 2, "give each map once", async("--distortions", maps, "--distortions", maps)...)
		runBatchJob(t, program, 2, "contradicts", async("--distortions", maps, "--no-distortions")...)
		runBatchJob(t, program, 2, "needs --ccdb", async("--distortions", "ccdb:TST/Calib/Maps")...)
		runBatchJob(t, program, 2, `named "bent"`, async("--distortions", maps, "--set", "tpc-drift-map.scale=bent=2")...)
		runBatchJob(t, program, 2, "add up to", async("--distortions", maps, "--set", "tpc-drift-map.scale=bend=9")...)
		runBatchJob(t, program, 2, "drift velocity of 258", async("--set", "tpc-drift-map.velocity=258")...)
		runBatchJob(t, program, 2, "field of 50 kG", onRaw("tpc-sync", "--bz=50")...)
	})
}
