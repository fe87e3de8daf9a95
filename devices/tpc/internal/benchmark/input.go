package benchmark

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/internal/bench"
	"github.com/driftline-dpl/driftline/outfile"
)

// collisions describe a simulated timeframe.
type collisions struct {
	name string
	sim.Config
}

func (s *settings) varied() bool {
	return len(s.Preset)+len(s.Orbits)+len(s.Occupancy)+len(s.Format) > 0
}

// collisions returns the TPC's inputs: one for each size, or else each combination of the varied settings.
func (s *settings) collisions(seed uint64) (inputs []collisions, err error) {
	add := func(preset string, orbits int, occupancy *float64, format int) {
		c := collisions{"Pb-Pb", sim.PbPb()}
		if preset == "pp" {
			c = collisions{"pp", sim.PP()}
		}
		if c.Seed, c.Orbits, c.Format = seed, orbits, format; occupancy != nil && err == nil {
			c.name += fmt.Sprintf(" at %g %%", *occupancy)
			err = c.SetOccupancy(*occupancy / 100)
		}
		if c.name += fmt.Sprintf(", %s, format %d", english.Plural(orbits, "orbit", ""), format); err == nil {
			err = c.Check()
		}
		if !slices.ContainsFunc(inputs, func(other collisions) bool { return other.name == c.name }) {
			inputs = append(inputs, c)
		}
	}
	usual := sim.PbPb()
	if !s.varied() {
		for _, size := range s.Size {
			switch size {
			case bench.Small:
				add("pp", usual.Orbits, nil, usual.Format)
			case bench.Full:
				add("pbpb", 32, nil, usual.Format)
			default:
				add("pbpb", usual.Orbits, nil, usual.Format)
			}
		}
		return inputs, err
	}
	var occupancies []*float64
	for _, occupancy := range s.Occupancy {
		occupancies = append(occupancies, &occupancy)
	}
	for _, preset := range orElse(s.Preset, "pbpb") {
		for _, orbits := range orElse(s.Orbits, usual.Orbits) {
			for _, occupancy := range orElse(occupancies, nil) {
				for _, format := range orElse(s.Format, usual.Format) {
					add(preset, orbits, occupancy, format)
				}
			}
		}
	}
	return inputs, err
}

// orElse returns the given values without repeats, or else the usual ones.
func orElse[T comparable](given []T, usual T, more ...T) (values []T) {
	if len(given) == 0 {
		given = append([]T{usual}, more...)
	}
	for _, value := range given {
		if !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// timeTPC simulates a timeframe, and times the chosen stages and commands on it.
func (s *session) timeTPC(ctx context.Context, input collisions) (err error) {
	if !anyOf(tpcGroups, s.names) {
		return nil
	}
	// The heap is large and has hardly any pointers, so collecting it often costs little.
	defer debug.SetGCPercent(debug.SetGCPercent(20))
	defer debug.FreeOSMemory()
	t := &timeframe{Config: input.Config, name: input.name, dir: filepath.Join(s.dir, "tpc"), log: s.log}
	defer func() { err = errors.Join(err, os.RemoveAll(t.dir)) }()
	if err := t.simulate(ctx); err != nil {
		return fmt.Errorf("making %s: %w", input.name, err)
	}
	defer s.section(input.name, fmt.Sprintf("%.3g %% occupancy, %s of raw data, %s clusters",
		100*t.occupancy, humanize.Bytes(uint64(t.rawBytes)), humanize.Comma(int64(t.found.Clusters.Len()))))()
	for _, stage := range stages {
		if s.wants(stage.name) && ctx.Err() == nil {
			s.timeStage(ctx, t, stage)
		}
	}
	t.payloads = nil // the commands read the file, and need the memory
	for _, workflow := range workflows {
		if s.wants(workflow.name) && ctx.Err() == nil {
			s.timeWorkflow(ctx, t, workflow)
		}
	}
	for _, remark := range t.remarks {
		fmt.Println(remark)
	}
	return nil
}

func (t *timeframe) rawDir() string { return filepath.Join(t.dir, "raw") }

// simulate writes the raw file and the truth, loads the pages and finds their clusters.
func (t *timeframe) simulate(ctx context.Context) error {
	folder, err := sim.NewFolder(outfile.Folder{Dir: t.rawDir()}, t.Config)
	if err != nil {
		return err
	}
	var totals sim.Totals
	if err := folder.Write(ctx, 1, &totals); err != nil {
		return err
	}
	t.occupancy, t.rawBytes = t.Occupancy(totals.Samples), totals.Bytes
	path := filepath.Join(t.rawDir(), sim.RawFile(1))
	if err := errors.Join(t.log.InputFiles(t.name, path), t.load(path)); err != nil {
		return err
	}
	return t.findPlainly(ctx)
}

// load puts the pages into one buffer, as they are in the pool.
func (t *timeframe) load(path string) error {
	reader, err := tffile.Open(path)
	if err != nil {
		return err
	}
	defer reader.Close() //nolint:errcheck // only read
	if _, err := reader.NextTimeframe(); err != nil {
		return err
	}
	for room := make([]byte, t.rawBytes); ; {
		header, err := reader.NextBlock()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			_, err = io.ReadFull(reader, room[:header.Size])
		}
		if err != nil {
			return err
		}
		if header.Link != tffile.MarkLink() {
			t.payloads, room = append(t.payloads, zs.Payload{Data: room[:header.Size], Offset: header.Offset}), room[header.Size:]
		}
	}
}
