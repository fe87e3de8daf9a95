// Package topology turns workflow files and command-line settings into a checked graph of devices.
package topology

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Plan is a workflow that is wired and found sound.
type Plan struct {
	Name string
	// Devices has producers before their consumers, and so the one source first.
	Devices []Device
	// Conditions says where they come from. Uncalibrated has the paths that devices would take, but that have no source.
	Conditions   port.ConditionSources
	Uncalibrated []string
}

// HasConditions reports whether any source of conditions was given.
func (p *Plan) HasConditions() bool { return p.Conditions.Base != "" || len(p.Conditions.Remapped) > 0 }

// Device is one device of a plan.
type Device struct {
	Name string
	Type port.Type
	// Executable is the absolute path of the program that has the device, or empty for this one.
	Executable string
	// Options has the values that the user gave, by whatever means.
	Options port.Values
	// Description has the descriptors that the workflow gave in place of the declared ones.
	port.Description
	// Feeds has, for each input, the outputs wired to it.
	Feeds [][]Feed
	Settings
}

// Feed is an output, by its index and that of its device in the plan.
type Feed struct {
	Device, Output int
}

// Settings say how the framework runs a device. They are given like its options.
type Settings struct {
	Replicas   int           `option:"replicas" default:"1" help:"Processes that share the timeframes."`
	Threads    int           `option:"threads" help:"Threads of each process. By default the available cores, divided among the replicas."`
	Severity   slog.Level    `option:"severity" default:"info" help:"Least severe message that is logged: debug, info, warn or error."`
	OnError    string        `option:"on-error" default:"stop" enum:"stop,fail" help:"Whether an error stops the workflow or fails that timeframe."`
	SyncPeriod time.Duration `option:"sync-period" default:"10s" help:"Longest time that a writer leaves a timeframe unsynced."`

	Env     []string `option:"env" help:"NAME=VALUE for the environment. {replica} stands for the replica's index."`
	Wrapper []string `option:"wrapper" help:"Command that runs the device, such as gdb, valgrind or perf. {replica} stands for the replica's index."`
	CPUs    []CPUSet `option:"cpus" help:"Cores to run on, such as 0-3,8: one set for all replicas, or one for each."`
	NUMA    []int    `option:"numa" help:"NUMA node whose cores and memory are used: one for all replicas, or one for each."`
	Nice    int      `option:"nice" help:"Nice level, added to that of the workflow."`

	Expendable bool          `option:"expendable" help:"The device may lag, hang or die without harm to the rest."`
	Sample     float64       `option:"sample" default:"1" help:"Fraction of the timeframes that an expendable device is offered."`
	SampleSeed uint64        `option:"sample-seed" help:"With the run and counter, decides which timeframes are sampled."`
	Hold       time.Duration `option:"hold" default:"10s" help:"Longest time that an expendable device may take over a call before it is restarted."`
}

// Find returns the output that has a descriptor.
func (p *Plan) Find(descriptor port.Descriptor) (Feed, error) {
	var known []string
	for i, device := range p.Devices {
		for j, output := range device.Outputs {
			if known = append(known, string(output.Descriptor)); output.Descriptor == descriptor {
				return Feed{i, j}, nil
			}
		}
	}
	return Feed{}, fmt.Errorf("no device makes %.60s%s", descriptor, suggest.Hint(string(descriptor), known))
}

// Wanted returns, for each output of each device, whether anything is wired to it.
func (p *Plan) Wanted() [][]bool {
	wanted := make([][]bool, len(p.Devices))
	for i, device := range p.Devices {
		wanted[i] = make([]bool, len(device.Outputs))
		for _, feeds := range device.Feeds {
			for _, feed := range feeds {
				wanted[feed.Device][feed.Output] = true
			}
		}
	}
	return wanted
}

// HideSecrets returns the arguments that these devices were made of, fit for a file.
func HideSecrets(args []string, devices []Device) (shown []string) {
	for _, arg := range args {
		for _, d := range devices {
			for _, option := range d.Type.Options {
				for _, value := range d.Options[option.Name] {
					if flag, found := strings.CutSuffix(arg, "="+value); found && option.Secret {
						arg = flag + "=" + port.Hidden
					}
				}
			}
		}
		shown = append(shown, port.HideSecrets(arg))
	}
	return shown
}

// mostValuesShown keeps thousands of inputs out of every file and log. The timeframes table names each.
const mostValuesShown = 32

// EffectiveOptions returns the value of each option that is given or has a default, with long lists cut short
// and secrets hidden. It is for logs and files.
func (d *Device) EffectiveOptions() port.Values {
	effective := port.Values{}
	for _, option := range d.Type.Options {
		given := d.Options[option.Name]
		for _, value := range given[:min(len(given), mostValuesShown)] {
			if option.Secret {
				value = port.Hidden
			}
			effective[option.Name] = append(effective[option.Name], port.HideSecrets(value))
		}
		if len(given) > mostValuesShown {
			effective[option.Name] = append(effective[option.Name], fmt.Sprintf("and %d more", len(given)-mostValuesShown))
		} else if len(given) == 0 && option.Default != "" {
			effective[option.Name] = []string{option.Default}
		}
	}
	return effective
}
