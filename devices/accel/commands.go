package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/renameio/v2"

	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// Command returns the command gpu for the stages, which are made only when it runs.
func Command(stages func() []gpu.Stage) app.Command {
	shared := selection{stages: stages}
	return app.Command{Name: "gpu", Help: "List, test and tune the GPUs, or compile their kernels.", Flags: &gpuCommand{
		Info: infoCommand{shared}, Selftest: selftestCommand{shared}, Tune: tuneCommand{Selection: shared}, Compile: compileCommand{Selection: shared},
	}}
}

type gpuCommand struct {
	Info     infoCommand     `cmd:"" help:"List the GPUs, and the kernels that each would use."`
	Selftest selftestCommand `cmd:"" help:"Compare each GPU's bits with the CPU's."`
	Tune     tuneCommand     `cmd:"" help:"Find the fastest variant of the kernels for each model of GPU, and store it for later runs."`
	Compile  compileCommand  `cmd:"" help:"Compile a stage's kernels as --rtc does. This needs no GPU."`
}

// selection has the flags that all the commands share.
type selection struct {
	Stage   []string `placeholder:"NAME" help:"Only these stages."`
	Options `embed:""`

	stages func() []gpu.Stage
}

// run gives the chosen stages to work that an interrupt can end.
func (s *selection) run(work func(context.Context, []gpu.Stage) error) error {
	var names []string
	stages := slices.DeleteFunc(s.stages(), func(stage gpu.Stage) bool {
		names = append(names, stage.Program.Name())
		return len(s.Stage) > 0 && !slices.Contains(s.Stage, stage.Program.Name())
	})
	for _, name := range s.Stage {
		if !slices.Contains(names, name) {
			return usage("there is no stage %q%s", name, suggest.Hint(name, names))
		}
	}
	if err := s.check(); err != nil {
		return usage("%w", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second one kills
	return work(ctx, stages)
}

func usage(format string, args ...any) error {
	return app.WithStatus(app.StatusUsage, fmt.Errorf(format, args...))
}

// withDevice opens a card for the length of some work.
func (o *Options) withDevice(card gpu.Info, work func(*gpu.Device) error) error {
	device, err := gpu.Open(card, o.config())
	if err != nil {
		return err
	}
	defer func() { _ = device.Close() }() // the work has reported any fault
	return work(device)
}

// onePerModel returns the first card of each model.
func onePerModel(cards []gpu.Info) (firsts []gpu.Info) {
	for _, card := range cards {
		if !slices.ContainsFunc(firsts, func(first gpu.Info) bool { return first.Name == card.Name && first.Arch == card.Arch }) {
			firsts = append(firsts, card)
		}
	}
	return firsts
}

// selfTest loads what a workflow would, and returns it if it passes.
func (o *Options) selfTest(ctx context.Context, device *gpu.Device, stage gpu.Stage) (*gpu.Module, error) {
	module, err := device.Load(ctx, stage, cmp.Or(o.GPUVariant, stage.Tuned(device.Info, o.GPUCache)))
	if err != nil {
		return nil, err
	}
	return module, module.SelfTest(ctx, stage)
}

type infoCommand struct {
	Selection selection `embed:""`
}

func (c *infoCommand) Run() error {
	return c.Selection.run(func(_ context.Context, stages []gpu.Stage) error {
		cards, err := c.Selection.cards()
		if errors.Is(err, gpu.ErrNoGPU) && c.Selection.GPU == auto {
			fmt.Printf("Workflows use the CPU, as there is %v.\n", err)
			return nil
		}
		for _, card := range cards {
			fmt.Printf("%v\n  %s, bus %s, %s, %d compute units, waves of %d\n", card, card.Driver, card.Bus, humanize.IBytes(uint64(card.Memory)), card.ComputeUnits, card.Wave)
			for _, stage := range stages {
				fmt.Printf("  %s: %s\n", stage.Program.Name(), c.describe(card, stage))
			}
		}
		return err
	})
}

func (c *infoCommand) describe(card gpu.Info, stage gpu.Stage) string {
	tuned := stage.Tuned(card, c.Selection.GPUCache)
	variant, err := stage.Program.Variant(card.Arch, tuned)
	if err != nil {
		return err.Error()
	}
	choice, code := "tuned", "embedded code"
	if tuned == "" {
		choice = "not tuned"
	}
	if c.Selection.RTC || !stage.Program.Embeds(card.Arch, variant) {
		code = "compiled at run time"
	}
	return fmt.Sprintf("variant %s (%s), %s", variant.Name, choice, code)
}

type selftestCommand struct {
	Selection selection `embed:""`
}

func (c *selftestCommand) Run() error {
	return c.Selection.run(func(ctx context.Context, stages []gpu.Stage) error {
		cards, err := c.Selection.cards()
		failures := 0
		for _, card := range cards {
			for _, stage := range stages {
				var module *gpu.Module
				err := c.Selection.withDevice(card, func(device *gpu.Device) (err error) {
					module, err = c.Selection.selfTest(ctx, device, stage)
					return err
				})
				switch {
				case ctx.Err() != nil:
					return ctx.Err()
				case err != nil:
					failures++
					fmt.Printf("FAILED  %v\n", err)
				default:
					fmt.Printf("passed  %s on %v, %s\n", stage.Program.Name(), card, module.Variant.Name)
				}
			}
		}
		if failures > 0 {
			return fmt.Errorf("%d of %d self-tests failed", failures, len(cards)*len(stages))
		}
		return err
	})
}

type tuneCommand struct {
	Limit     time.Duration `default:"1m" help:"The longest search for one stage and model."`
	Time      time.Duration `default:"2s" help:"About how long to time each variant."`
	Size      gpu.Size      `default:"large" enum:"quick,small,large,full" help:"The input: one of ${enum}."`
	Seed      uint64        `default:"1" help:"The same seed gives the same input, and tries the variants in the same order."`
	Selection selection     `embed:""`
}

func (c *tuneCommand) Run() error {
	return c.Selection.run(func(ctx context.Context, stages []gpu.Stage) error {
		if c.Limit <= 0 {
			return usage("--limit is %v; give a positive time", c.Limit)
		}
		cards, err := c.Selection.cards()
		for _, card := range onePerModel(cards) {
			for _, stage := range stages {
				err = errors.Join(err, c.Selection.withDevice(card, func(device *gpu.Device) error { return c.tune(ctx, device, stage) }))
			}
		}
		return err
	})
}

func (c *tuneCommand) tune(ctx context.Context, device *gpu.Device, stage gpu.Stage) error {
	fmt.Printf("%s on %v\n", stage.Program.Name(), device.Info)
	best, err := device.Tune(ctx, stage, gpu.Tuning{Size: c.Size, Seed: c.Seed, Limit: c.Limit, Each: c.Time}, func(candidate gpu.Candidate) {
		switch timing := candidate.Timing; {
		case errors.Is(candidate.Err, gpu.ErrNotTried):
			fmt.Printf("  %-16s %v\n", candidate.Variant, candidate.Err)
		case candidate.Err != nil:
			fmt.Printf("  %-16s rejected: %v\n", candidate.Variant, candidate.Err)
		default:
			fmt.Printf("  %-16s %.3f ms in kernels, %.3f ms with transfers\n", candidate.Variant,
				timing.Kernels.Median().Seconds()*1e3, timing.Whole.Median().Seconds()*1e3)
		}
	})
	if err == nil {
		fmt.Printf("  later runs use %s\n", best)
	}
	return err
}

type compileCommand struct {
	Arch      string    `required:"" help:"The GPU's architecture, such as gfx906 or sm_90."`
	Output    string    `placeholder:"FILE" help:"Also write the first stage's code to this file, and each other's beside it, with its name before the extension."`
	Overwrite bool      `help:"Replace that file."`
	Selection selection `embed:""`
}

func (c *compileCommand) Run() error {
	return c.Selection.run(func(ctx context.Context, stages []gpu.Stage) error {
		if !regexp.MustCompile(`^(gfx[0-9a-f]{3,4}|sm_[0-9]{2,3})$`).MatchString(c.Arch) {
			return usage("--arch is %q; give one architecture, such as gfx906 or sm_90", c.Arch)
		}
		for i, stage := range stages {
			path := c.Output
			if extension := filepath.Ext(path); path != "" && i > 0 {
				path = strings.TrimSuffix(path, extension) + "." + stage.Program.Name() + extension
			}
			if err := c.compile(ctx, stage, path); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *compileCommand) compile(ctx context.Context, stage gpu.Stage, path string) error {
	if _, err := os.Lstat(path); err == nil && !c.Overwrite {
		return usage("%s exists; give --overwrite to replace it", path)
	}
	variant, err := stage.Program.Variant(c.Arch, c.Selection.GPUVariant)
	if err != nil {
		return usage("%w", err)
	}
	code, err := stage.Compile(ctx, c.Arch, variant, c.Selection.config())
	if err == nil && path != "" {
		err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), renameio.WriteFile(path, code, 0o666))
	}
	if err == nil {
		fmt.Printf("%s, variant %s, for %s: %s in %s\n", stage.Program.Name(), variant.Name, c.Arch, humanize.IBytes(uint64(len(code))), cmp.Or(path, "the cache"))
	}
	return err
}
