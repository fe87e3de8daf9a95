package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/gpu/internal/cache"
)

// Tuning says how to look for the fastest variant.
type Tuning struct {
	// Size and Seed choose the trial. Seed also orders the candidates after the default.
	Size Size
	Seed uint64
	// Limit bounds the search, from when the trial is made. The best so far then wins.
	Limit time.Duration
	// Each is about how long a candidate is timed, if the limit allows.
	Each time.Duration
}

// Candidate is a variant that tuning has tried.
type Candidate struct {
	Variant string
	Timing  Timing
	// Err is why it was rejected, or [ErrNotTried].
	Err error
}

// ErrNotTried marks a candidate that the time limit left no room for.
var ErrNotTried = errors.New("not tried within the time limit")

// Tune checks and times the variants that the card may use. It stores the one with the least time in
// kernels, and returns it. [Device.Prepare] then takes that for every card of the same model.
func (d *Device) Tune(ctx context.Context, stage Stage, tuning Tuning, report func(Candidate)) (best string, err error) {
	variants, err := stage.Program.Variants(d.Info.Arch)
	if err != nil {
		return "", err
	}
	others := variants[1:]
	rand.New(rand.NewPCG(tuning.Seed, 0)).Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	quick, err := stage.NewTrial(ctx, Quick, selfTestSeed)
	if err != nil {
		return "", err
	}
	trial, err := stage.NewTrial(ctx, tuning.Size, tuning.Seed)
	if err != nil {
		return "", err
	}

	limited, cancel := context.WithTimeout(ctx, tuning.Limit)
	defer cancel()
	d.compileAll(limited, stage, variants)
	var least time.Duration
	var firstErr error
	for _, variant := range variants {
		c := Candidate{Variant: variant.Name}
		c.Timing, c.Err = d.examine(limited, stage, variant, quick, trial, min(tuning.Each, tuning.Limit/time.Duration(2*len(variants))))
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		if errors.Is(c.Err, context.DeadlineExceeded) {
			c.Err = ErrNotTried
		}
		report(c)
		if took := c.Timing.Kernels.Median(); c.Err == nil && (best == "" || took < least) {
			best, least = variant.Name, took
		}
		firstErr = cmp.Or(firstErr, c.Err)
	}
	if best == "" {
		return "", fmt.Errorf("no variant of %s has passed: %w", stage.Program.Name(), firstErr)
	}
	return best, stage.choice(d.Info, d.config.Cache).Write(ctx, []byte(best))
}

// compileAll fills the cache on all cores. Loading a variant reports what goes wrong here.
func (d *Device) compileAll(ctx context.Context, stage Stage, variants []Variant) {
	var compilers errgroup.Group
	compilers.SetLimit(runtime.NumCPU())
	for _, variant := range variants {
		compilers.Go(func() error {
			_, _, err := stage.code(ctx, d.Info, variant, d.config)
			return err
		})
	}
	_ = compilers.Wait()
}

func (d *Device) examine(ctx context.Context, stage Stage, variant Variant, quick, trial *Trial, duration time.Duration) (Timing, error) {
	if err := ctx.Err(); err != nil {
		return Timing{}, err
	}
	m, err := d.Load(ctx, stage, variant.Name)
	if err != nil {
		return Timing{}, err
	}
	defer m.Close()
	if err := m.try(ctx, quick); err != nil {
		return Timing{}, err
	}
	return m.Measure(ctx, trial, duration)
}

// Tuned returns the variant that tuning chose for this source and the card's model, or "".
func (s Stage) Tuned(card Info, cacheFolder string) string {
	if name, found := s.choice(card, cacheFolder).Read(); found {
		return string(name)
	}
	return ""
}

func (s Stage) choice(card Info, cacheFolder string) cache.Entry {
	variants, _ := s.Program.Variants(card.Arch) // loading reports it
	return cache.At(cacheFolder, "tuned", card.Name, card.Arch, fmt.Sprint(card.ComputeUnits, variants), prelude, s.Program.sources)
}
