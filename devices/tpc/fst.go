package tpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/devices/internal/flat"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/outfile"
)

var fstCommand = app.Command{Name: "fst", Help: "Test the full system: simulate, run a workflow and check its result.", Flags: new(fstFlags)}

type fstFlags struct {
	Output    string `placeholder:"DIR" help:"Folder for the files, about 1 GB. By default a new temporary one."`
	Overwrite bool   `help:"Replace an earlier test's files in that folder."`
	Report    string `placeholder:"FILE" help:"Write the workflow's report, with the checks, as JSON."`
	Seed      uint64 `default:"1" help:"Seed of the simulation."`
	Nodes     int    `placeholder:"N" help:"Run a whole farm on this machine instead, with N processing nodes."`
}

const (
	fstTimeframes = 3
	// At Pb-Pb occupancy, overlaps cost a sound finder 7 % of the hits, and chance would match under 20 %.
	leastEfficiency = 0.88
	// mostBias is in pads and in time bins.
	mostBias = 0.05
)

// fullSystemTest is one run of the command.
type fullSystemTest struct {
	config         sim.Config
	rawDir, outDir string
	// onFarm says where each timeframe is, if several nodes have written to outDir.
	onFarm map[int]storedAt
	// report is the workflow's, once it has run.
	report map[string]any
	checks fstChecks
}

// fstChecks is added to the report.
type fstChecks struct {
	Passed     bool    `json:"passed"`
	Error      string  `json:"error,omitempty"`
	Clusters   int     `json:"clusters_equal_to_plain_path"`
	Efficiency float64 `json:"hit_efficiency"`
	PadBias    float64 `json:"pad_bias"`
	TimeBias   float64 `json:"time_bias"`
	trackChecks
	loopChecks
}

func (f *fstFlags) Run() (err error) {
	if f.Nodes < 0 || f.Nodes > maxFSTNodes {
		return app.WithStatus(app.StatusUsage, fmt.Errorf("--nodes is %d, and must be from 1 to %d", f.Nodes, maxFSTNodes))
	}
	ctx, stop := interruptible()
	defer stop()
	if f.Output == "" {
		if f.Output, err = os.MkdirTemp("", "driftline-fst-"); err != nil {
			return err
		}
	}
	test := fullSystemTest{config: sim.PbPb(), rawDir: filepath.Join(f.Output, "raw"), outDir: filepath.Join(f.Output, "out")}
	test.config.Orbits, test.config.Seed, test.config.Signal = 1, f.Seed, fstSignal
	test.report = map[string]any{"timeframes": map[string]int{"admitted": 0, "completed": 0, "damaged": 0, "failed": 0}, "clusters": 0}

	if f.Nodes > 0 {
		err = test.runOnFarm(ctx, f.Nodes, f.Overwrite)
	} else if err = test.run(ctx, f.Overwrite); err == nil {
		fmt.Printf("\nPASS\n  raw data and truth  %s\n  clusters            %s\n  CTF and tracks      %s\n  reports             %s\n",
			test.rawDir, test.outDir, filepath.Join(f.Output, "{ctf,tracks}"), filepath.Join(f.Output, "*.html"))
	}
	if test.checks.Passed = err == nil; err != nil {
		test.checks.Error = err.Error()
	}
	if f.Report != "" {
		err = errors.Join(err, test.writeReport(f.Report))
	}
	return err
}

func (t *fullSystemTest) simulate(ctx context.Context, overwrite bool) error {
	folder, err := sim.NewFolder(outfile.Folder{Dir: t.rawDir, Overwrite: overwrite}, t.config)
	if err != nil {
		return app.WithStatus(app.StatusUsage, err)
	}
	return simulate(ctx, folder, &t.config, fstTimeframes)
}

func (t *fullSystemTest) run(ctx context.Context, overwrite bool) error {
	fmt.Println("1/5 Simulating Pb-Pb collisions")
	if err := t.simulate(ctx, overwrite); err != nil {
		return err
	}
	fmt.Println("\n2/5 Running the workflow tpc-clusters")
	report, err := runWorkflow(ctx, "tpc-clusters", t.outDir, overwrite, t.rawFlags()...)
	maps.Copy(t.report, report)
	if err != nil {
		return fmt.Errorf("the workflow on %s: %w", t.rawDir, err)
	}
	fmt.Println("\n3/5 Checking the clusters")
	if err := t.check(ctx); err != nil {
		return fmt.Errorf("the clusters in %s: %w", t.outDir, err)
	}
	fmt.Println("\n4/5 Running tpc-sync, and tpc-async on its CTF")
	if err := t.storeAndTrack(ctx, overwrite); err != nil {
		return err
	}
	fmt.Println("\n5/5 Closing the calibration loop")
	loopDir := filepath.Join(filepath.Dir(t.outDir), "calibration")
	if t.checks.loopChecks, err = closeLoop(ctx, loopDir, t.config.Seed, overwrite); err != nil {
		return fmt.Errorf("the calibration in %s: %w", loopDir, err)
	}
	return nil
}

func (t *fullSystemTest) rawFlags() []string {
	return []string{"--input=" + t.rawDir, "--pad-map=" + filepath.Join(t.rawDir, sim.PadMapDir), "--orbits=" + strconv.Itoa(t.config.Orbits)}
}

// runWorkflow starts this same program as a user would. It returns the report if there is one.
func runWorkflow(ctx context.Context, name, outDir string, overwrite bool, flags ...string) (report map[string]any, err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	reportPath := filepath.Join(filepath.Dir(outDir), name+"-report.json")
	flags = append(flags, "--output="+outDir, "--overwrite="+strconv.FormatBool(overwrite), "--report="+reportPath,
		"--html="+filepath.Join(filepath.Dir(outDir), name+".html"), "--severity=warn")
	command := exec.CommandContext(ctx, program, append([]string{"run", name}, flags...)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	start := time.Now()
	runErr := command.Run()
	wall := time.Since(start).Seconds()
	text, err := os.ReadFile(reportPath)
	if err == nil {
		err = json.Unmarshal(text, &report)
	}
	if err := errors.Join(runErr, err); err != nil {
		return report, err
	}
	clusters, _ := report["clusters"].(float64)
	cpu := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	fmt.Printf("%s, file to file, start-up included: %.1f million clusters a second, for %.0f ns of CPU per cluster in all processes.\n",
		name, clusters/wall/1e6, float64(cpu.Nanoseconds())/clusters)
	return report, nil
}

// check compares the workflow's files with the plain Go path, run in this process, and with the truth.
func (t *fullSystemTest) check(ctx context.Context) error {
	wiring, err := geometry.ReadWiring(filepath.Join(t.rawDir, sim.PadMapDir))
	if err != nil {
		return err
	}
	settings := cluster.DefaultSettings()
	settings.Orbits = t.config.Orbits
	plain, err := cluster.New(cluster.Config{Settings: settings, Wiring: wiring, Threads: runtime.GOMAXPROCS(0), Plain: true})
	if err != nil {
		return err
	}
	var agreement sim.Agreement
	for number := 1; number <= fstTimeframes; number++ {
		stored, storedErr := t.storedClusters(number)
		want, plainErr := t.findClusters(ctx, plain, number)
		truth, truthErr := sim.ReadTruth(t.rawDir, number)
		if err := errors.Join(storedErr, plainErr, truthErr); err != nil {
			return err
		}
		if !reflect.DeepEqual(stored, want) {
			return fmt.Errorf("the %d clusters of timeframe %d differ from the plain path's %d", stored.Len(), number, want.Len())
		}
		t.checks.Clusters += stored.Len()
		agreement.Add(truth, stored)
	}
	t.checks.Efficiency, t.checks.PadBias, t.checks.TimeBias = agreement.Efficiency(), agreement.Pad.Mean(), agreement.Time.Mean()
	fmt.Printf("All %s clusters equal those of the plain Go path, bit for bit.\n", humanize.Comma(int64(t.checks.Clusters)))
	fmt.Printf("%.1f %% of %s true hits have a cluster; residuals are %+.3f ± %.2f pads and %+.3f ± %.2f time bins.\n",
		100*t.checks.Efficiency, humanize.Comma(int64(agreement.Hits)), t.checks.PadBias, agreement.Pad.RMS(), t.checks.TimeBias, agreement.Time.RMS())
	if t.checks.Efficiency < leastEfficiency || max(math.Abs(t.checks.PadBias), math.Abs(t.checks.TimeBias)) > mostBias {
		return fmt.Errorf("they miss the truth: %g %% of the hits must have one, with a bias of at most %g", 100*leastEfficiency, mostBias)
	}
	return nil
}

func (t *fullSystemTest) storedClusters(number int) (*tpcdata.Clusters, error) {
	at := cmp.Or(t.onFarm[number], storedAt{"clusters*.arrow", uint32(number)})
	paths, err := outfile.Folder{Dir: t.outDir}.Glob(at.files)
	clusters := new(tpcdata.Clusters)
	for _, path := range paths {
		err = errors.Join(err, flat.Read(path, at.number, clusters))
	}
	return clusters, err
}

func (t *fullSystemTest) findClusters(ctx context.Context, finder *cluster.Finder, number int) (*tpcdata.Clusters, error) {
	timeframes, err := tffile.ReadFile(filepath.Join(t.rawDir, sim.RawFile(number)))
	if err != nil {
		return nil, err
	}
	var payloads []zs.Payload
	for _, block := range timeframes[0].Blocks {
		if block.Link != tffile.MarkLink() {
			payloads = append(payloads, zs.Payload{Data: block.Payload, Offset: block.Offset})
		}
	}
	result, err := finder.Find(ctx, payloads, timeframes[0].FirstOrbit)
	if err != nil {
		return nil, err
	}
	return &result.Clusters, nil
}

func (t *fullSystemTest) writeReport(path string) error {
	t.report["checks"] = t.checks
	text, err := json.MarshalIndent(t.report, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, append(text, '\n'), 0o666))
}
