package fst

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/outfile"
)

// inputName is that of the sound timeframes in the benchmark log.
const inputName = "raw"

// damagedCounter is that of the timeframe with a faulty page. The sound ones count from 1.
const damagedCounter = 9

// rawFile returns the file of the timeframe with that counter, within the test's folder.
func rawFile(counter uint32) string {
	if counter == damagedCounter {
		return filepath.Join(damagedDir, sim.RawFile(int(counter)))
	}
	return filepath.Join(rawDir, sim.RawFile(int(counter)))
}

func (t *test) simulate(ctx context.Context) error {
	config, start := t.simulation(), time.Now()
	folder, err := sim.NewFolder(outfile.Folder{Dir: t.folder.path(rawDir)}, config)
	if err != nil {
		return err
	}
	var totals sim.Totals
	var paths []string
	for number := 1; number <= t.timeframes(); number++ {
		if err := folder.Write(ctx, number, &totals); err != nil {
			return err
		}
		paths = append(paths, t.folder.path(rawFile(uint32(number))))
	}
	fmt.Printf("%s of %s in %.1f s: %s particles, %.3g %% occupancy, %s of raw data. The pads' gains vary by %g %%.\n",
		english.Plural(len(paths), "timeframe", ""), english.Plural(config.Orbits, "orbit", ""), time.Since(start).Seconds(), humanize.Comma(totals.Particles),
		100*config.Occupancy(totals.Samples)/float64(len(paths)), humanize.Bytes(uint64(totals.Bytes)), 100*gainSpread)
	if slices.Contains(t.Faults, damage) {
		err = t.simulateDamage(ctx, config)
	}
	debug.FreeOSMemory()
	return errors.Join(err, t.log.InputFiles(inputName, paths...))
}

// simulateDamage makes a timeframe of thinner collisions, and spoils the header of one page.
func (t *test) simulateDamage(ctx context.Context, config sim.Config) error {
	config.Primaries = min(config.Primaries, 500)
	folder, err := sim.NewFolder(outfile.Folder{Dir: t.folder.path(damagedDir)}, config)
	if err != nil {
		return err
	}
	folder.SkipTruth = true
	if err := folder.Write(ctx, damagedCounter, new(sim.Totals)); err != nil {
		return err
	}
	path := t.folder.path(rawFile(damagedCounter))
	blocks, _, err := readPages(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	const unknownVersion = 0xff
	_, err = file.WriteAt([]byte{unknownVersion}, blocks[t.Seed%uint64(len(blocks))].Offset)
	return errors.Join(err, file.Close(), t.log.InputFiles("damaged", path))
}

// readPages returns the blocks of a simulated file that hold the TPC's pages.
func readPages(path string) (_ []tffile.Block, firstOrbit uint32, _ error) {
	timeframes, err := tffile.ReadFile(path)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", path, err)
	}
	isOther := func(block tffile.Block) bool { return block.Link == tffile.MarkLink() || len(block.Payload) == 0 }
	return slices.DeleteFunc(timeframes[0].Blocks, isOther), timeframes[0].FirstOrbit, nil
}

// offer makes the timeframes with these counters the input of the next run.
func (t *test) offer(counters []uint32) error {
	var list strings.Builder
	for _, counter := range counters {
		fmt.Fprintln(&list, rawFile(counter))
	}
	return os.WriteFile(t.folder.path(inputList), []byte(list.String()), 0o666)
}
