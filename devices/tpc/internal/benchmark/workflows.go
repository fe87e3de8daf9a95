package benchmark

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/internal/bench"
	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// A workflow is timed as a whole command: from file to synced file, with the start and end of its processes.
type workflow struct {
	name string
	// prepare returns the command for that many timeframes.
	prepare func(ctx context.Context, t *timeframe, timeframes int) (invocation, error)
}

type invocation struct {
	args []string
	// check looks at the output folder.
	check func(dir string) error
}

var workflows = []workflow{{"tpc-clusters", tpcClusters}, {"tpc-sync", tpcSync}, {"tpc-decode", tpcDecode}, {"tpc-async", tpcAsync}, {"jobs", jobs}}

const clusterFiles, trackFiles = "clusters*.arrow", "tracks*.arrow"

func (t *timeframe) onRaw(workflow string, timeframes int) []string {
	return []string{"run", workflow, "--input=" + t.rawDir(), fmt.Sprint("--loop=", timeframes),
		"--pad-map=" + filepath.Join(t.rawDir(), sim.PadMapDir), fmt.Sprint("--orbits=", t.Orbits)}
}

func tpcClusters(_ context.Context, t *timeframe, timeframes int) (invocation, error) {
	return invocation{t.onRaw("tpc-clusters", timeframes), func(dir string) error {
		return checkFiles(dir, clusterFiles, &t.found.Clusters, timeframes)
	}}, nil
}

func tpcSync(ctx context.Context, t *timeframe, timeframes int) (invocation, error) {
	want, err := t.encoding(ctx)
	return invocation{append(t.onRaw("tpc-sync", timeframes), fmt.Sprint("--bz=", t.Bz)), func(dir string) error {
		return checkCTFs(dir, want.columns, timeframes)
	}}, err
}

func tpcDecode(ctx context.Context, t *timeframe, timeframes int) (invocation, error) {
	want, _ := t.encoding(ctx) // the file has its error
	path, err := t.ctfFile(ctx)
	return invocation{[]string{"run", "tpc-decode", "--input=" + path, fmt.Sprint("--loop=", timeframes)}, func(dir string) error {
		return checkFiles(dir, clusterFiles, want.decoded, timeframes)
	}}, err
}

func tpcAsync(ctx context.Context, t *timeframe, timeframes int) (invocation, error) {
	decode, err := tpcDecode(ctx, t, timeframes)
	if err != nil {
		return decode, err
	}
	encoded, _ := t.encoding(ctx)
	want, err := t.asyncTracks(ctx, encoded.decoded)
	decode.args[1] = "tpc-async"
	return invocation{decode.args, func(dir string) error {
		return cmp.Or(decode.check(dir), checkFiles(dir, trackFiles, want.Fitted, timeframes))
	}}, err
}

// jobs is tpc-decode as a batch job, with a file for each timeframe.
func jobs(ctx context.Context, t *timeframe, timeframes int) (invocation, error) {
	want, _ := t.encoding(ctx) // the file has its error
	path, err := t.ctfFile(ctx)
	if err != nil {
		return invocation{}, err
	}
	inputs := filepath.Join(t.dir, fmt.Sprint("tasks-", timeframes))
	err = os.Mkdir(inputs, 0o777)
	for task := 0; task < timeframes && err == nil; task++ {
		err = os.Link(path, filepath.Join(inputs, fmt.Sprint(task, ".root")))
	}
	return invocation{[]string{"jobs", "run", "tpc-decode", "--input=" + inputs, "--workers=1"}, func(dir string) (err error) {
		for task := 0; task < timeframes && err == nil; task++ {
			err = checkFiles(filepath.Join(dir, fmt.Sprint(task)), clusterFiles, want.decoded, 1)
		}
		return err
	}}, err
}

func (s *session) timeWorkflow(ctx context.Context, t *timeframe, w workflow) {
	for _, timeframes := range orElse(s.Timeframes, 0) {
		command, err := w.prepare(ctx, t, timeframes)
		debug.FreeOSMemory() // for the pool
		add := func(on string, args ...string) {
			row := bench.Row{Name: w.name, On: on + ", " + english.Plural(timeframes, "timeframe", ""), Items: int64(timeframes * t.found.Clusters.Len()), Unit: "cluster", Err: err}
			if err == nil {
				row = s.timeCommand(ctx, row, invocation{slices.Concat(command.args, args), command.check}, timeframes)
			}
			s.add(ctx, row)
		}
		for _, threads := range orElse(s.Threads, 1) {
			add(english.Plural(threads, "thread", ""), "--gpu=off", fmt.Sprint("--threads=", threads))
		}
		if args := s.gpus.Args(); args != nil {
			add("GPU", args...)
		}
	}
}

func (s *session) timeCommand(ctx context.Context, row bench.Row, command invocation, timeframes int) bench.Row {
	dir, report := filepath.Join(s.dir, "output"), filepath.Join(s.dir, "report.json")
	args, reports := slices.Concat(command.args, []string{"--output=" + dir}), command.args[0] == "run"
	if reports {
		args = append(args, "--report="+report)
	}
	var used time.Duration
	lost := 0
	row = s.repeat(ctx, row, bench.Attempt{
		Cold: true,
		Run: func(ctx context.Context) error {
			cpu, err := execute(ctx, args)
			used += cpu
			return err
		},
		Check: func() (err error) {
			if reports {
				lost, err = lostIn(report, timeframes)
			}
			return errors.Join(cmp.Or(err, command.check(dir)), os.RemoveAll(dir), os.RemoveAll(report))
		},
		Close: func() { _ = os.RemoveAll(dir) }, // what a failed run has left
	}, func() time.Duration { return used })
	if reports && (row.Err == nil || lost != 0) {
		s.log.Lost(row.Name, lost)
	}
	return row
}

// execute runs this same program as a user would, and returns the CPU time of all its processes.
func execute(ctx context.Context, args []string) (time.Duration, error) {
	program, err := os.Executable()
	if err != nil {
		return 0, err
	}
	var output bytes.Buffer
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr = &output, &output
	process, err := child.StartProcess(command)
	if err != nil {
		return 0, err
	}
	defer context.AfterFunc(ctx, func() { process.Signal(syscall.SIGKILL) })()
	exit := process.Exit()
	if !exit.Success() {
		return 0, fmt.Errorf("it ended with %v:\n%s", exit, &output)
	}
	return exit.UserTime() + exit.SystemTime(), nil
}

// lostIn returns how many of the timeframes a workflow's report does not have as completed.
func lostIn(path string, timeframes int) (int, error) {
	var report supervisor.Report
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &report)
	}
	if err != nil {
		return 0, err
	}
	return lostOf(report.Timeframes, timeframes)
}

func lostOf(counts supervisor.Timeframes, timeframes int) (int, error) {
	if counts != (supervisor.Timeframes{Admitted: timeframes, Completed: timeframes}) {
		return max(timeframes, counts.Admitted) - counts.Completed, fmt.Errorf("of %d timeframes, %d were admitted and %d completed", timeframes, counts.Admitted, counts.Completed)
	}
	return 0, nil
}
