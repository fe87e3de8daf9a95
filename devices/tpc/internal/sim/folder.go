package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/driftline-dpl/driftline/devices/internal/flat"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/outfile"
)

// The parts of a simulation's folder, beside its raw files.
const (
	PadMapDir = "pad-map"
	TruthDir  = "truth"
	gainsFile = TruthDir + "/gains.arrow"
)

// RawFile returns the name of the number-th timeframe's file, which is O2's for a host named sim.
func RawFile(number int) string { return fmt.Sprintf("o2_rawtf_run%08d_tf%08d_sim.tf", run, number) }

func truthFile(table string, number int) string {
	return filepath.Join(TruthDir, fmt.Sprintf("%s-%08d.arrow", table, number))
}

// Folder is where a simulation is stored: a raw file and three truth files for each timeframe,
// the wiring map, and the gains if they vary.
type Folder struct {
	dir    string
	config Config
	// SkipTruth leaves out the truth, which takes nearly as much space as the raw data.
	SkipTruth bool
}

// NewFolder prepares a folder and writes the wiring map and the gains. It refuses a folder that holds an
// earlier simulation, unless that is to be overwritten.
func NewFolder(output outfile.Folder, config Config) (*Folder, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	const number = "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]"
	for _, pattern := range []string{
		"o2_rawtf_run*_sim.tf", TruthDir + "/particles-" + number + ".arrow", TruthDir + "/hits-" + number + ".arrow",
		TruthDir + "/states-" + number + ".arrow", gainsFile, PadMapDir + "/TABLE-*.txt",
	} {
		if err := errors.Join(output.Claim(pattern), output.Salvage(pattern, (*outfile.File).Discard)); err != nil {
			return nil, err
		}
	}
	f := &Folder{dir: output.Dir, config: config}
	for name, text := range config.Wiring.Tables() {
		err := f.create(filepath.Join(PadMapDir, name), func(file *outfile.File) error {
			_, err := file.Write(text)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if config.GainSpread == 0 {
		return f, nil
	}
	return f, writeTruth(f, gainsFile, 0, func(add func(*Gains) error) error { return add(config.Gains()) })
}

// create makes a file, which gets its name only if fill succeeds.
func (f *Folder) create(name string, fill func(*outfile.File) error) error {
	path := filepath.Join(f.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := outfile.Create(path)
	if err != nil {
		return err
	}
	if err := fill(file); err != nil {
		return errors.Join(err, file.Discard())
	}
	return file.Commit()
}

// Totals says how much was simulated.
type Totals struct {
	Particles, Hits, Samples int64
	// Bytes is the size of the raw files.
	Bytes int64
}

// Write simulates the number-th timeframe, counted from 1, and adds it to totals. The raw file is
// the last to get its name, so one that is there has its truth.
func (f *Folder) Write(ctx context.Context, number int, totals *Totals) error {
	collisions, err := Collide(f.config, number)
	if err != nil {
		return err
	}
	totals.Particles += int64(collisions.Particles.Len())
	return f.create(RawFile(number), func(file *outfile.File) error {
		err := writeTruth(f, truthFile("particles", number), number, func(add func(*Particles) error) error { return add(collisions.Particles) })
		if err != nil {
			return err
		}
		raw, states := tffile.NewWriter(file), new(States)
		err = writeTruth(f, truthFile("hits", number), number, func(add func(*Hits) error) error {
			return collisions.Write(ctx, raw, func(sector *Sector) error {
				totals.Hits, totals.Samples = totals.Hits+int64(sector.Hits.Len()), totals.Samples+sector.Samples
				states.addAll(&sector.States)
				return add(&sector.Hits)
			})
		})
		if err != nil {
			return err
		}
		totals.Bytes += raw.Size()
		return writeTruth(f, truthFile("states", number), number, func(add func(*States) error) error { return add(states) })
	})
}

// writeTruth stores the tables that fill adds.
func writeTruth[T any](f *Folder, name string, number int, fill func(add func(*T) error) error) error {
	if f.SkipTruth {
		return fill(func(*T) error { return nil })
	}
	return f.create(name, func(file *outfile.File) error {
		w, err := flat.NewWriter[T](file, f.config.metadata())
		if err != nil {
			return err
		}
		if err := fill(func(rows *T) error { return w.Write(uint32(number), rows) }); err != nil {
			return err
		}
		return w.Close()
	})
}

func (c *Config) metadata() map[string]string {
	return map[string]string{
		"driftline.sim.seed":   strconv.FormatUint(c.Seed, 10),
		"driftline.sim.orbits": strconv.Itoa(c.Orbits),
		"driftline.sim.bz":     fmt.Sprint(c.Bz),
		"driftline.sim.collisions": fmt.Sprintf("spacing=%g primaries=%g spread=%g looper-share=%g mean-pt=%g signal=%d",
			c.Spacing, c.Primaries, c.Spread, c.LooperShare, c.MeanPt, c.Signal),
		"driftline.sim.gains": fmt.Sprintf("spread=%g seed=%d", c.GainSpread, c.GainSeed),
	}
}

// ReadGains loads the true gains from the folder of a simulation in which they vary.
func ReadGains(dir string) (*Gains, error) {
	gains := new(Gains)
	return gains, flat.Read(filepath.Join(dir, gainsFile), 0, gains)
}

// ReadTruth loads the truth of the number-th timeframe from a simulation's folder.
func ReadTruth(dir string, number int) (*Truth, error) {
	truth := new(Truth)
	return truth, errors.Join(
		flat.Read(filepath.Join(dir, truthFile("particles", number)), uint32(number), &truth.Particles),
		flat.Read(filepath.Join(dir, truthFile("hits", number)), uint32(number), &truth.Hits),
		flat.Read(filepath.Join(dir, truthFile("states", number)), uint32(number), &truth.States))
}
