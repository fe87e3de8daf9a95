package cluster

import (
	"cmp"
	"context"
	"embed"
	"errors"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/gpu"
)

//go:generate go run ../../../../internal/kernelgen --hip generated.hip measure.go gpu_tables.go
//go:generate go run ../../../../gpu/gpugen

//go:embed *.hip kernels.json aot
var kernelFiles embed.FS

// program holds the kernels that decode pages and find clusters. piece.hip explains them.
var program = &gpu.Program{Files: kernelFiles}

// slots is the number of pieces in work: one going up, one in the kernels and one coming down.
const slots = 3

// A GPU is the set-up with which finders run on a GPU, one at a time. It lasts over timeframes and runs.
type GPU struct {
	module                                                           *gpu.Module
	walk, sort, findNoisy, find, place, gatherClusters, gatherDigits *gpu.Kernel
	slots                                                            [slots]slot

	// The tables of the last finder, and what they were made from.
	wiringTable, gainTable gpu.Buffer
	wiring                 *geometry.Wiring
	gain                   *factors

	// Last describes the work on the last timeframe.
	Last GPUWork
}

// GPUWork counts what a timeframe took. It has no bearing on the result.
type GPUWork struct {
	Pieces  int // that were started
	Settled int // regions with a damaged page, which the CPU read as well
}

// NewGPU takes a module of the [Stage].
func NewGPU(module *gpu.Module) (_ *GPU, err error) {
	g := &GPU{module: module}
	for name, kernel := range map[string]**gpu.Kernel{
		"walk_pages": &g.walk, "sort_samples": &g.sort, "find_noisy_pads": &g.findNoisy, "find_clusters": &g.find,
		"place_tiles": &g.place, "gather_clusters": &g.gatherClusters, "gather_digits": &g.gatherDigits,
	} {
		if *kernel, err = module.Kernel(name); err != nil {
			return nil, err
		}
	}
	for i := range g.slots {
		s := &g.slots[i]
		if s.stream, err = module.Device.NewStream(); err == nil {
			s.status, err = gpu.AllocHost[pieceStatus](module.Device, 1)
		}
		if err != nil {
			g.Close()
			return nil, err
		}
	}
	return g, nil
}

// Close frees the GPU's memory and streams.
func (g *GPU) Close() {
	device := g.module.Device
	for _, s := range &g.slots {
		if s.stream != nil {
			s.stream.Close()
		}
		gpu.FreeHost(device, s.status)
		gpu.FreeHost(device, s.tables)
		device.Free(s.memory)
	}
	device.Free(g.wiringTable)
	device.Free(g.gainTable)
}

// RunOn is [Finder.Run] on a GPU, with the same result. If its module was compiled with
// constants, they must be those of the finder's settings.
func (f *Finder) RunOn(ctx context.Context, g *GPU, index *zs.Index, out Output) error {
	if index.NeedsWiring() && f.wiring == nil {
		return zs.ErrNoWiring
	}
	if err := g.uploadTables(f); err != nil {
		return err
	}
	g.Last = GPUWork{}
	return f.run(index, func(examined []span) error {
		pass := gpuPass{GPU: g, finder: f, out: out, planner: planner{
			settings: &f.settings, index: index, examined: examined, cells: g.module.Variant.Values["CELLS"],
		}}
		return g.drain(pass.run(ctx))
	})
}

// drain waits until the GPU has let go of the timeframe. It adds the GPU's first fault to an error of the host.
func (g *GPU) drain(err error) error {
	var fault error
	for i := range g.slots {
		fault = cmp.Or(fault, g.slots[i].stream.Sync())
		g.slots[i].piece.reset(0)
	}
	if _, known := errors.AsType[*gpu.Error](err); known || fault == nil || errors.Is(err, fault) {
		return err
	}
	return errors.Join(err, fault)
}

// uploadTables gives the GPU the finder's wiring and gain, unless it has them.
func (g *GPU) uploadTables(f *Finder) (err error) {
	if f.wiring != nil && f.wiring != g.wiring {
		if g.wiring, err = nil, uploadTable(g, &g.wiringTable, wiringTable(f.wiring)); err != nil {
			return err
		}
		g.wiring = f.wiring
	}
	if f.gain != nil && &f.gain[0] != g.gain {
		if g.gain, err = nil, uploadTable(g, &g.gainTable, f.gain); err != nil {
			return err
		}
		g.gain = &f.gain[0]
	}
	return nil
}

func uploadTable[T any](g *GPU, buffer *gpu.Buffer, table []T) error {
	size := &arena{}
	takeFor(size, table)
	if err := g.module.Device.Grow(buffer, size.used); err != nil {
		return err
	}
	gpu.Upload(g.slots[0].stream, *buffer, table)
	return g.slots[0].stream.Sync()
}

// wiringTable returns the row in its region and the pad of each channel, by region and link.
func wiringTable(wiring *geometry.Wiring) [][geometry.MaxLinks][geometry.StreamChannels]uint16 {
	table := make([][geometry.MaxLinks][geometry.StreamChannels]uint16, geometry.Regions)
	for region := range table {
		firstRow, _ := geometry.RegionRows(region)
		for link := range geometry.Links(region) {
			for channel := range geometry.StreamChannels {
				row, pad := wiring.Pad(region, link, channel)
				table[region][link][channel] = uint16((row-firstRow)<<8 | pad)
			}
		}
	}
	return table
}
