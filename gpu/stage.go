package gpu

import (
	"context"
	"fmt"

	"github.com/driftline-dpl/driftline/gpu/internal/native"
	"github.com/driftline-dpl/driftline/gpu/internal/rtc"
	"github.com/driftline-dpl/driftline/internal/bench"
)

// Stage is a program with the settings of a run.
type Stage struct {
	Program *Program
	// Constants has every name that the source gives to SETTING.
	Constants Constants
	// NewTrial makes up input for these settings, the same for the same seed.
	NewTrial func(ctx context.Context, size Size, seed uint64) (*Trial, error)
}

// Trial is an input together with the CPU's result. It serves the self-test and tuning.
type Trial struct {
	// Items is how many clusters or other things it has.
	Items int64
	// OnGPU sets up what an attempt needs. That is not timed.
	OnGPU func(module *Module) (Attempt, error)
}

type (
	// Attempt is a way to work on a trial, from host memory to host memory. Its Run does the work once.
	// Check compares the result with the right one, and then spoils it. Close, unless nil, frees the set-up.
	Attempt = bench.Attempt
	// Size is how large a trial is.
	Size = bench.Size
)

// The sizes of trials. A quick one is the self-test, and uses every feature of the kernels.
const (
	Quick = bench.Quick
	Small = bench.Small
	Large = bench.Large
	Full  = bench.Full
)

// Compile returns a variant's code for an architecture, with the stage's constants. It needs no GPU.
func (s Stage) Compile(ctx context.Context, arch string, variant Variant, config Config) ([]byte, error) {
	config.RTC = true
	code, _, err := s.code(ctx, Info{Backend: BackendOf(arch), Arch: arch}, variant, config)
	return code, err
}

func (s Stage) code(ctx context.Context, card Info, variant Variant, config Config) (code []byte, embedded bool, err error) {
	var constants Constants
	if config.RTC {
		constants = s.Constants
	} else if code := s.Program.embedded(card.Arch, variant); code != nil {
		return code, true, nil
	}
	source, err := s.Program.Source(variant, constants)
	if err != nil {
		return nil, false, err
	}
	job := rtc.Job{Choice: native.Choice{Backend: card.Backend, File: config.Compiler}, Name: s.Program.Name(), Arch: card.Arch, Source: source}
	if card.runtime != nil {
		job.RuntimeFile, job.RuntimeMajor = card.runtime.File, card.driverMajor
	}
	if code, err = rtc.Compile(ctx, job, config.Cache); err != nil {
		err = fmt.Errorf("compiling %s for %s: %w", job.Name, job.Arch, err)
	}
	return code, false, err
}
