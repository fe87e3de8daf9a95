package accel_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/driftline-dpl/driftline/devices/accel"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/gpu/gputest"
	"github.com/driftline-dpl/driftline/internal/gpusample"
)

// programMark in the environment makes the test binary a Driftline program.
const programMark = "ACCEL_TEST_IS_PROGRAM"

const threshold = 300

var program string

func TestMain(m *testing.M) {
	if os.Getenv(programMark) != "" {
		app.Main(app.Module{
			Devices:   []dpl.Definition{dpl.Define[source]("source", ""), dpl.Define[rooter]("rooter", ""), dpl.Define[checker]("checker", "")},
			Workflows: map[string]string{"roots": "devices: [{name: source}, {name: rooter}, {name: checker}]"},
			Commands: []app.Command{
				accel.Command(func() []gpu.Stage { return []gpu.Stage{gpusample.Stage(threshold)} }), {Name: "bench", Flags: new(benchCommand)},
			},
		})
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	program, _ = filepath.Abs(os.Args[0])
	_ = os.Setenv(programMark, "yes")
	m.Run()
}

type (
	values struct{ Value []uint32 }
	roots  struct{ Root []float32 }
)

// source makes timeframes of varying size.
type source struct {
	Values     dpl.Output[values] `data:"TST/VALUES"`
	Timeframes uint32             `option:"timeframes" default:"4"`
	Least      int                `option:"least" default:"1000"`
	Most       int                `option:"most" default:"2000"`

	made uint32
}

func (s *source) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if s.made++; s.made > s.Timeframes {
		return dpl.ErrEndOfStream
	}
	random := rand.New(rand.NewPCG(uint64(s.made), 0))
	out, err := s.Values.Make(ctx, tf, s.Least+random.IntN(s.Most-s.Least+1))
	if err != nil {
		return err
	}
	// Timeframes differ in how many values pass, too.
	top := threshold + 1 + random.Uint32N(1000)
	for i := range out.Value {
		out.Value[i] = random.Uint32N(top)
	}
	return nil
}

type rooter struct {
	Values dpl.Input[values] `data:"TST/VALUES"`
	Roots  dpl.Output[roots] `data:"TST/ROOTS"`
	accel.Options

	gpu    *accel.GPU
	engine *gpusample.Engine
}

func (r *rooter) Configure(ctx context.Context, setup *dpl.Setup) (err error) {
	r.gpu, err = r.Open(ctx, setup, gpusample.Stage(threshold), func(module *gpu.Module) (err error) {
		r.engine, err = gpusample.NewEngine(module)
		return err
	})
	return err
}

func (r *rooter) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := r.Values.Get(tf).Value
	out, err := r.Roots.MakeUnzeroed(ctx, tf, len(in))
	if err != nil {
		return err
	}
	var kept []float32
	if err := r.gpu.Process(tf, func() (err error) {
		kept, err = r.engine.Run(out.Root, in, threshold)
		return err
	}, func() error {
		tf.Count("on_cpu", 1)
		kept = gpusample.OnCPU(out.Root, in, threshold)
		return nil
	}); err != nil {
		return err
	}
	_, err = r.Roots.MakeUnzeroed(ctx, tf, len(kept))
	return err
}

func (r *rooter) Close() error { return r.gpu.Close() }

// checker stops the workflow at a wrong result.
type checker struct {
	Values dpl.Input[values] `data:"TST/VALUES"`
	Roots  dpl.Input[roots]  `data:"TST/ROOTS"`
}

func (c *checker) Process(_ context.Context, tf *dpl.Timeframe) error {
	if !slices.Equal(c.Roots.Get(tf).Root, gpusample.OnCPU(nil, c.Values.Get(tf).Value, threshold)) {
		return fmt.Errorf("timeframe %d is wrong", tf.Number)
	}
	return nil
}

// install returns a stand-in that runs the sample's embedded code, and the flags for it with an empty cache.
func install(t *testing.T, config gputest.Config, mode string) (*gputest.StandIn, []string) {
	t.Helper()
	if config.Arch == "" {
		config.Arch = "gfx908"
	}
	standIn := gputest.New(t, config)
	standIn.Learn(t, gpusample.Stage(threshold), config.Arch)
	options := standIn.Options(config)
	options["gpu"], options["gpu-cache"] = mode, t.TempDir()
	return standIn, gputest.AsFlags(options)
}

// command runs the program, and returns what it printed.
func command(t *testing.T, status int, args ...string) string {
	t.Helper()
	child := exec.CommandContext(t.Context(), program, args...)
	output, _ := child.CombinedOutput()
	if child.ProcessState.ExitCode() != status {
		t.Fatalf("%v: %v instead of status %d\n%s", args, child.ProcessState, status, output)
	}
	return string(output)
}
