package tpc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/drift"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/outfile"
)

var simulateCommand = app.Command{Name: "simulate", Help: "Write simulated raw TPC timeframes, with their truth.", Flags: new(simulateFlags)}

type simulateFlags struct {
	Preset      string   `default:"pbpb" enum:"pp,pbpb" help:"The collisions: one of ${enum}."`
	Occupancy   *float64 `placeholder:"PERCENT" help:"Scale the collisions so that about this many percent of the samples are occupied."`
	Output      string   `required:"" placeholder:"DIR" help:"Folder for the raw files, the pad map and the truth."`
	Orbits      int      `default:"2" help:"Length of a timeframe. A real one has 32, and over 2 GB for pbpb."`
	Timeframes  int      `default:"1" help:"Number of timeframes."`
	Seed        uint64   `default:"1" help:"The same seed gives the same files."`
	Signal      int      `placeholder:"N" help:"Embed this many pions in each collision, labelled as signal in the truth."`
	GainSpread  float64  `placeholder:"RMS" help:"Vary the gain from pad to pad, as in 0.15 for 15 %."`
	GainSeed    uint64   `default:"1" help:"The same gain seed gives the same gains, whatever the collisions."`
	Distortions []string `placeholder:"FILE" sep:"none" help:"Displace the charge so that the distortion maps in this file correct it. Repeatable."`
	Format      int      `default:"4" help:"ZS format, 1 to 4."`
	Bz          *float64 `placeholder:"KG" help:"The field in kG, as in --bz=-5.00668, which is the default."`
	PadMap      string   `placeholder:"DIR" help:"Encode with the wiring tables in this folder instead of the simulator's own."`
	NoTruth     bool     `help:"Write no truth."`
	Threads     uint16   `placeholder:"N" help:"By default one for each core. The files are the same."`
	Overwrite   bool     `help:"Replace an earlier simulation in the folder."`
}

// interruptible returns a context that ends at an interrupt, so that unfinished files are removed.
func interruptible() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
}

func (f *simulateFlags) Run() error {
	ctx, stop := interruptible()
	defer stop()
	config, err := f.config()
	if err != nil {
		return app.WithStatus(app.StatusUsage, err)
	}
	folder, err := sim.NewFolder(outfile.Folder{Dir: f.Output, Overwrite: f.Overwrite}, config)
	if err != nil {
		return app.WithStatus(app.StatusUsage, err)
	}
	folder.SkipTruth = f.NoTruth
	if err := simulate(ctx, folder, &config, f.Timeframes); err != nil {
		return err
	}
	fmt.Printf("The files are in %s. Read them with --pad-map %s --orbits %d --bz=%g\n",
		f.Output, filepath.Join(f.Output, sim.PadMapDir), config.Orbits, config.Bz)
	return nil
}

func (f *simulateFlags) config() (config sim.Config, err error) {
	if most := (1<<32 - 1) / geometry.MaxOrbits; f.Timeframes < 1 || f.Timeframes > most {
		return config, fmt.Errorf("--timeframes is %d; give 1 to %d", f.Timeframes, most)
	}
	if config = sim.PbPb(); f.Preset == "pp" {
		config = sim.PP()
	}
	config.Orbits, config.Seed, config.Format, config.Threads = f.Orbits, f.Seed, f.Format, int(f.Threads)
	config.Signal, config.GainSpread, config.GainSeed = f.Signal, f.GainSpread, f.GainSeed
	if f.Occupancy != nil {
		if err := config.SetOccupancy(*f.Occupancy / 100); err != nil {
			return config, fmt.Errorf("--occupancy: %w", err)
		}
	}
	if f.Bz != nil {
		config.Bz = *f.Bz
	}
	if config.Distortions, err = drift.Read(f.Distortions...); err != nil {
		return config, err
	}
	if f.PadMap != "" {
		config.Wiring, err = geometry.ReadWiring(f.PadMap)
	}
	return config, err
}

// simulate fills a folder, and prints its progress and a summary.
func simulate(ctx context.Context, folder *sim.Folder, config *sim.Config, timeframes int) error {
	const reportEvery = 5 * time.Second
	// The heap is large and has hardly any pointers, so collecting it often costs little.
	defer debug.SetGCPercent(debug.SetGCPercent(20))
	var totals sim.Totals
	start := time.Now()
	for number, reported := 1, start; number <= timeframes; number++ {
		if err := folder.Write(ctx, number, &totals); err != nil {
			if errors.Is(err, context.Canceled) {
				err = context.Cause(ctx)
			}
			return fmt.Errorf("simulating timeframe %d: %w; %d were completed", number, err, number-1)
		}
		if number < timeframes && time.Since(reported) > reportEvery {
			fmt.Fprintf(os.Stderr, "%d of %d timeframes\n", number, timeframes)
			reported = time.Now()
		}
	}
	fmt.Printf("Simulated %s of %s in %.1f s: %s particles, %s samples (%.3g %% occupancy), %s of raw data.\n",
		english.Plural(timeframes, "timeframe", ""), english.Plural(config.Orbits, "orbit", ""), time.Since(start).Seconds(),
		humanize.Comma(totals.Particles), humanize.Comma(totals.Samples),
		100*config.Occupancy(totals.Samples)/float64(timeframes), humanize.Bytes(uint64(totals.Bytes)))
	return nil
}
