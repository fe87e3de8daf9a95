package gpu

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/gpu/internal/cache"
)

// Prepare loads a variant of the stage's program, for "" the tuned one, and makes sure that it has
// passed its self-test on this card.
func (d *Device) Prepare(ctx context.Context, stage Stage, variant string) (*Module, error) {
	if variant == "" {
		variant = stage.Tuned(d.Info, d.config.Cache)
	}
	m, err := d.Load(ctx, stage, variant)
	if err != nil {
		return nil, err
	}
	tested := false
	_, err = m.passed(stage).Get(ctx, func(string) ([]byte, error) {
		tested = true
		return nil, m.compare(ctx, stage)
	})
	if errors.Is(err, cache.ErrUnusable) {
		slog.InfoContext(ctx, "the GPU's self-test will not be remembered", "cause", err)
		if err = nil; !tested {
			err = m.compare(ctx, stage)
		}
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// SelfTest compares the module's bits with the CPU's, whatever is remembered. It remembers a pass, if
// the cache allows, and forgets one after a failure.
func (m *Module) SelfTest(ctx context.Context, stage Stage) error {
	err := m.compare(ctx, stage)
	if err == nil {
		_ = m.passed(stage).Write(ctx, nil)
	} else if ctx.Err() == nil {
		m.passed(stage).Remove()
	}
	return err
}

// passed is where a pass is remembered. Nodes may share the cache, and a kernel's release includes its GPU driver.
func (m *Module) passed(stage Stage) cache.Entry {
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only for a bad pointer
	card := m.Device.Info
	return cache.At(m.Device.config.Cache, "selftest", string(system.Nodename[:]), string(system.Release[:]),
		card.Driver, card.Bus, card.Name, card.Arch, string(m.code), fmt.Sprint(stage.Constants))
}

// selfTestSeed is fixed, so that a failure can be repeated.
const selfTestSeed = 1

func (m *Module) compare(ctx context.Context, stage Stage) error {
	trial, err := stage.NewTrial(ctx, Quick, selfTestSeed)
	if err == nil {
		err = m.try(ctx, trial)
	}
	switch card := m.Device.Info.String(); {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), card):
		return fmt.Errorf("%s fails its self-test: %w", stage.Program.Name(), err)
	default:
		return fmt.Errorf("%s fails its self-test on %s: %w", stage.Program.Name(), card, err)
	}
}

func (m *Module) try(ctx context.Context, trial *Trial) error {
	m.Device.trials.Add(1)
	defer m.Device.trials.Add(-1)
	attempt, err := trial.OnGPU(m)
	if err != nil {
		return err
	}
	defer attempt.Free()
	_, err = attempt.Once(ctx)
	return err
}
