package compress

import (
	"context"
	"embed"
	"fmt"
	"runtime"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/gpu"
)

//go:embed kernels.json *.hip aot
var kernelFiles embed.FS

var program = &gpu.Program{Files: kernelFiles}

// DecodeStage returns the kernels of a [GPUDecoder], with the input for their self-test and tuning.
func DecodeStage(settings DecodeSettings) gpu.Stage {
	return gpu.Stage{
		Program:   program,
		Constants: gpu.Constants{"SHIFTS": settings.TimeShift != 0, "TIME_SHIFT": settings.TimeShift},
		NewTrial: func(_ context.Context, size gpu.Size, seed uint64) (*gpu.Trial, error) {
			return newTrial(trialColumns(size, seed), settings)
		},
	}
}

func trialColumns(size gpu.Size, seed uint64) []*tpcdata.Compressed {
	const field = -5.00668
	if size != gpu.Quick {
		clusters := map[gpu.Size]int{gpu.Small: 100_000, gpu.Large: 5_000_000, gpu.Full: 100_000_000}[size]
		return []*tpcdata.Compressed{synthesise(clusters, field, allModes, seed)}
	}
	return []*tpcdata.Compressed{
		synthesise(40_000, field, allModes, seed), // more than a window
		spoil(synthesise(5000, field, allModes, seed+1), seed),
		spoil(synthesise(5000, 0, allModes, seed+2), seed),
		synthesise(5000, 2, tpcdata.ModeTrackModel, seed+3),
	}
}

// outcome is what a decoder has made of a timeframe.
type outcome struct {
	Decoded
	clusters *tpcdata.Clusters
}

type decodeFunc func(out *tpcdata.Clusters, c *tpcdata.Compressed) (Decoded, error)

func newTrial(timeframes []*tpcdata.Compressed, settings DecodeSettings) (*gpu.Trial, error) {
	onCPU := func(out *tpcdata.Clusters, c *tpcdata.Compressed) (Decoded, error) {
		return Decode(out, c, settings, runtime.GOMAXPROCS(0))
	}
	trial, want, got := &gpu.Trial{}, make([]outcome, len(timeframes)), make([]outcome, len(timeframes))
	for i, c := range timeframes {
		trial.Items += int64(c.Len())
		want[i].clusters, got[i].clusters = newClusters(c.Len()), newClusters(c.Len())
	}
	run := func(decode decodeFunc, into []outcome) (err error) {
		for i := 0; i < len(into) && err == nil; i++ {
			into[i].Decoded, err = decode(into[i].clusters, timeframes[i])
		}
		return err
	}
	attempt := func(decode decodeFunc, closer func()) gpu.Attempt {
		return gpu.Attempt{
			Run:   func(context.Context) error { return run(decode, got) },
			Check: func() error { return checkAndClear(got, want) },
			Close: closer,
		}
	}
	trial.OnGPU = func(module *gpu.Module) (gpu.Attempt, error) {
		g, err := NewGPUDecoder(module, settings)
		if err != nil {
			return gpu.Attempt{}, err
		}
		return attempt(func(out *tpcdata.Clusters, c *tpcdata.Compressed) (Decoded, error) {
			return g.Decode(out, c, runtime.GOMAXPROCS(0))
		}, g.Close), nil
	}
	return trial, run(onCPU, want)
}

func newClusters(n int) *tpcdata.Clusters {
	return &tpcdata.Clusters{
		Sector: make([]uint8, n), Row: make([]uint8, n), Time: make([]uint32, n), Pad: make([]uint16, n),
		SigmaTime: make([]uint8, n), SigmaPad: make([]uint8, n), QMax: make([]uint16, n), QTot: make([]uint16, n), Flags: make([]uint8, n),
	}
}

func checkAndClear(got, want []outcome) (err error) {
	for i := range got {
		if difference := got[i].difference(want[i]); difference != nil && err == nil {
			err = fmt.Errorf("timeframe %d: %w", i+1, difference)
		}
		tpcdata.Clear(got[i].clusters)
	}
	return err
}

// difference describes the first cluster that is not as wanted.
func (o outcome) difference(want outcome) error {
	if o.Decoded != want.Decoded {
		return fmt.Errorf("%d clusters are decoded and %d lost, but on the CPU %d and %d", o.Clusters, o.Lost, want.Clusters, want.Lost)
	}
	return tpcdata.Difference(o.decoded(), want.decoded())
}

func (o outcome) decoded() *tpcdata.Clusters {
	c, n := o.clusters, o.Clusters
	return &tpcdata.Clusters{
		Sector: c.Sector[:n], Row: c.Row[:n], Time: c.Time[:n], Pad: c.Pad[:n],
		SigmaTime: c.SigmaTime[:n], SigmaPad: c.SigmaPad[:n], QMax: c.QMax[:n], QTot: c.QTot[:n], Flags: c.Flags[:n],
	}
}
