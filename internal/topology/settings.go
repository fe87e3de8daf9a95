package topology

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/driftline-dpl/driftline/internal/options"
	"github.com/driftline-dpl/driftline/internal/port"
)

const (
	maxReplicas  = 1024
	maxNUMANodes = 1024
)

var (
	settingOptions = SettingOptions()
	settingNames   = optionNames(settingOptions)
)

// SettingOptions describes the fields of [Settings], for help texts.
func SettingOptions() []port.Option {
	declared, err := options.Declared(new(Settings))
	if err != nil {
		panic(err)
	}
	return declared
}

func optionNames(declared []port.Option) []string {
	names := make([]string, len(declared))
	for i, option := range declared {
		names[i] = option.Name
	}
	return names
}

func valuesOf(givens map[string]given) port.Values {
	values := port.Values{}
	for name, g := range givens {
		values[name] = g.texts
	}
	return values
}

// applySettings parses and checks the settings that were given.
func (d *draft) applySettings() error {
	err := options.Set(&d.Settings, valuesOf(d.settings))
	if err == nil && len(d.Wrapper) == 1 && !d.settings["wrapper"].listed {
		d.Wrapper, err = splitWrapper(d.Wrapper[0])
	}
	if err == nil {
		err = d.check()
	}
	if wrong, ok := errors.AsType[*port.OptionError](err); ok {
		return d.settingError(wrong.Option, wrong.Reason)
	}
	return err
}

func (d *draft) settingError(name, reason string) error {
	return d.settings[name].at.errorf("device %s: %s: %s", d.Name, name, reason)
}

func splitWrapper(command string) ([]string, error) {
	var splitter shellwords.Parser // expands neither variables nor commands
	words, err := splitter.Parse(command)
	if err != nil || splitter.Position >= 0 {
		return nil, &port.OptionError{Option: "wrapper", Reason: fmt.Sprintf(
			"%.80q is not a plain command: no shell runs it, so close all quotes and put ; & | < > ( ) inside them", command)}
	}
	return words, nil
}

func (s *Settings) check() error {
	forEachReplica := func(n int) string {
		return fmt.Sprintf("there are %d values for %d replicas; give one for all, or one for each", n, s.Replicas)
	}
	for _, rule := range []struct {
		setting string
		broken  bool
		reason  string
	}{
		{"replicas", s.Replicas < 1 || s.Replicas > maxReplicas, fmt.Sprintf("%d is not from 1 to %d", s.Replicas, maxReplicas)},
		{"threads", s.Threads < 0 || s.Threads > maxCPUs, fmt.Sprintf("%d is not from 1 to %d", s.Threads, maxCPUs)},
		{"sync-period", s.SyncPeriod <= 0, "it must be more than 0"},
		{"env", slices.ContainsFunc(s.Env, func(v string) bool { return strings.Index(v, "=") < 1 }), "each value must be NAME=VALUE"},
		{"cpus", len(s.CPUs) > 1 && len(s.CPUs) != s.Replicas, forEachReplica(len(s.CPUs))},
		{"numa", len(s.NUMA) > 1 && len(s.NUMA) != s.Replicas, forEachReplica(len(s.NUMA))},
		{"numa", slices.ContainsFunc(s.NUMA, func(n int) bool { return n < 0 || n >= maxNUMANodes }), fmt.Sprintf("nodes are numbered from 0 to %d", maxNUMANodes-1)},
		{"nice", s.Nice < -20 || s.Nice > 19, fmt.Sprintf("%d is not from -20 to 19", s.Nice)},
		{"sample", s.Sample < 0 || s.Sample > 1, fmt.Sprintf("%g is not a fraction from 0 to 1", s.Sample)},
		{"sample", s.Sample != 1 && !s.Expendable, "a critical device gets every timeframe; only an expendable one can sample"},
		{"hold", s.Hold <= 0, "it must be more than 0"},
	} {
		if rule.broken {
			return &port.OptionError{Option: rule.setting, Reason: rule.reason}
		}
	}
	return nil
}
