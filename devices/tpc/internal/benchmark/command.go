// Package benchmark is the command bench. It times every stage and interface, and checks each result
// before it counts the time.
package benchmark

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/driftline-dpl/driftline/devices/accel"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/internal/bench"
	"github.com/driftline-dpl/driftline/internal/cli"
	"github.com/driftline-dpl/driftline/internal/mllog"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Command is bench with its subcommands.
var Command = app.Command{Name: "bench", Help: "Time the stages and interfaces, or check and compare the logs of such runs.", Flags: new(commands)}

type commands struct {
	Run     runCommand     `cmd:"" default:"withargs" help:"Time the stages and interfaces. This is the default."`
	Check   checkCommand   `cmd:"" help:"Validate the logs of bench and fst."`
	Compare compareCommand `cmd:"" help:"Give the ratios of the times in some logs to those in others."`
}

// settings shape the work, and are logged.
type settings struct {
	Only       []string      `json:"only" placeholder:"NAME" completes:"stages,commands,hop,network,ccdb" help:"Only these benchmarks or groups: stages (clustering, tracking, track-encoding, track-decoding, entropy-encoding, entropy-decoding), commands (tpc-clusters, tpc-sync, tpc-decode, tpc-async, jobs), hop, network (network-nats, network-direct), ccdb."`
	Size       []bench.Size  `json:"size" default:"small,large" enum:"small,large,full" help:"The inputs, of ${enum}. For the TPC they are 2 orbits of pp, 2 of Pb-Pb and 32 of Pb-Pb."`
	Preset     []string      `json:"preset" enum:"pp,pbpb" placeholder:"NAME" help:"Vary the large TPC input instead: these collisions, of ${enum}."`
	Orbits     []int         `json:"orbits" placeholder:"N" help:"Likewise, these lengths of a timeframe."`
	Occupancy  []float64     `json:"occupancy" placeholder:"PERCENT" help:"Likewise, these occupancies."`
	Format     []int         `json:"format" placeholder:"N" help:"Likewise, these ZS formats, of 1 to 4."`
	Threads    []int         `json:"threads" placeholder:"N" help:"The threads of a stage, or of each device. By default 1, and for stages also one for each core."`
	Timeframes []int         `json:"timeframes" default:"4" placeholder:"N" help:"How often a command reads the timeframe."`
	Nodes      int           `json:"nodes" default:"2" help:"The length of the network's chain."`
	Runs       int           `json:"runs" default:"3" help:"The least number of runs for a row."`
	Time       time.Duration `json:"time_ns" default:"500ms" help:"About how long to repeat a row, if its runs take less."`
}

type runCommand struct {
	Settings  settings    `embed:""`
	Seed      uint64      `default:"1" help:"The same seed gives the same inputs."`
	MLLOG     string      `name:"mllog" placeholder:"FILE" help:"Also log in MLPerf's format. With -, among the other output."`
	Overwrite bool        `help:"Replace that file."`
	Scratch   string      `placeholder:"DIR" help:"Where to keep inputs and outputs while they are needed. By default the temporary folder."`
	GPUs      accel.Bench `embed:""`
}

// A group is some benchmarks that --only can name together.
type group struct {
	name    string
	members []string
}

// tpcGroups are those that work on simulated collisions.
var tpcGroups = []string{"stages", "commands"}

func groups() []group {
	var stageNames, commandNames []string
	for _, stage := range stages {
		stageNames = append(stageNames, stage.name)
	}
	for _, workflow := range workflows {
		commandNames = append(commandNames, workflow.name)
	}
	return []group{
		{"stages", stageNames}, {"commands", commandNames},
		{"hop", []string{"hop"}}, {"network", []string{"network-nats", "network-direct"}}, {"ccdb", []string{"ccdb"}},
	}
}

// chosen returns the names of the benchmarks to run.
func (s *settings) chosen() (chosen []string, err error) {
	only := s.Only
	if len(only) == 0 && s.varied() {
		only = tpcGroups
	}
	var known []string
	for _, group := range groups() {
		known = append(append(known, group.name), group.members...)
		for _, name := range group.members {
			if len(only) == 0 || slices.Contains(only, group.name) || slices.Contains(only, name) {
				chosen = append(chosen, name)
			}
		}
	}
	for _, name := range only {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no benchmark %q%s", name, suggest.Hint(name, slices.Compact(known)))
		}
	}
	return chosen, nil
}

func (s *settings) check() error {
	for _, limit := range []struct {
		flag        string
		values      []int
		least, most int
	}{
		{"threads", s.Threads, 1, 4096}, {"timeframes", s.Timeframes, 1, 10_000}, {"nodes", []int{s.Nodes}, 2, 16}, {"runs", []int{s.Runs}, 1, 1000},
	} {
		for _, value := range limit.values {
			if value < limit.least || value > limit.most {
				return fmt.Errorf("--%s is %d; give %d to %d", limit.flag, value, limit.least, limit.most)
			}
		}
	}
	if len(s.Size) == 0 || len(s.Timeframes) == 0 {
		return errors.New("--size and --timeframes each need a value")
	}
	if s.Time < 0 {
		return fmt.Errorf("--time is %v; give a positive time", s.Time)
	}
	return nil
}

// checkHeeded refuses a flag that none of the chosen benchmarks would heed.
func checkHeeded(given *kong.Context, chosen []string) error {
	heededBy := map[string][]string{
		"preset": tpcGroups, "orbits": tpcGroups, "occupancy": tpcGroups, "format": tpcGroups, "threads": tpcGroups,
		"timeframes": {"commands"}, "nodes": {"network"}, "kernels": {"stages"},
	}
	for _, step := range given.Path {
		if step.Flag == nil || heededBy[step.Flag.Name] == nil {
			continue
		}
		if by := heededBy[step.Flag.Name]; !anyOf(by, chosen) {
			return fmt.Errorf("--%s is only for %s, and none of those would run: change --only", step.Flag.Name, strings.Join(by, " and "))
		}
	}
	return nil
}

// anyOf reports whether any of the benchmarks belongs to one of the groups.
func anyOf(groupNames, benchmarks []string) bool {
	return slices.ContainsFunc(groups(), func(g group) bool {
		return slices.Contains(groupNames, g.name) && slices.ContainsFunc(g.members, func(name string) bool { return slices.Contains(benchmarks, name) })
	})
}

func (c *runCommand) Run(given *kong.Context) (err error) {
	chosen, err := c.Settings.chosen()
	inputs, inputsErr := c.Settings.collisions(c.Seed)
	if err := cmp.Or(err, inputsErr, c.Settings.check(), checkHeeded(given, chosen)); err != nil {
		return app.WithStatus(app.StatusUsage, err)
	}
	cards, whyNone, err := c.GPUs.Find()
	if err != nil {
		return err
	}
	ctx := cli.UntilSignal()
	s := &session{settings: c.Settings, seed: c.Seed, gpus: &c.GPUs, names: chosen}
	if s.dir, err = scratchFolder(c.Scratch); err != nil {
		return app.WithStatus(app.StatusUsage, err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	system := mllog.Describe()
	system.GPUs = cards
	if s.log, err = mllog.Create(c.MLLOG, c.Overwrite, mllog.Header{Benchmark: "bench", Seed: c.Seed, Settings: c.Settings, System: system}); err != nil {
		return app.WithStatus(app.StatusUsage, err)
	}
	fmt.Printf("%v\n%s, seed %d\n", system, system.Program, c.Seed)
	if whyNone != "" {
		fmt.Printf("Only the CPU is timed, as there is %s.\n", whyNone)
	}
	if system.Busy() {
		fmt.Printf("The load average is %.1f. If other work goes on, the times are too long.\n", system.Load)
	}
	s.log.Start()
	err = s.run(ctx, inputs)
	return errors.Join(err, s.log.Close(err))
}

func scratchFolder(parent string) (string, error) {
	if parent != "" {
		if err := os.MkdirAll(parent, 0o777); err != nil {
			return "", fmt.Errorf("--scratch: %w", err)
		}
	}
	return os.MkdirTemp(parent, "driftline-bench-")
}
