package compress

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/gpu"
)

// GPUDecoder is [Decode] on a GPU: it gives the same clusters in the same order, and the same errors.
// It keeps its memory between timeframes, and decodes one at a time.
//
// A cluster's place in the output depends on all tracks before it, so tracks cannot be streamed through
// one after another. Copies overlap kernels by column instead: each kernel needs only the columns that
// have arrived, and runs while the next ones do.
//
//	upload                 kernels                                     download
//	tracks, steps
//	residuals              walk_tracks, sum_windows, sum_rows          the rows' sizes
//	charges and widths     follow_tracks
//	unattached, slab 0     deal_tracks
//	unattached, slab 1     write_rows, slab 0
//	unattached, slab 2     write_rows, slab 1                          slab 0
//
// A slab is some sectors. The sector and row columns never cross the bus: the host fills them while it waits.
type GPUDecoder struct {
	settings DecodeSettings
	device   *gpu.Device

	walkTracks, sumWindows, sumRows, followTracks, dealTracks, writeRows *gpu.Kernel

	up, run, down *gpu.Stream
	// HIP leaves open what it means to record an event that is still pending, so each has one use.
	stepsUp, residualsUp, shapesUp, counted *gpu.Event
	slabUp, slabWritten                     [slabs]*gpu.Event

	memory gpu.Buffer
	// newArena places the columns in memory. A test gives each its own buffer, so that overruns show.
	newArena func() arena
	census   []census // pinned: after counting, and at the end
	piece    piece
}

const (
	slabs = 6
	// A timeframe with fewer clusters is one slab, as each costs 14 copies.
	worthSlabs = 1 << 20
)

// NewGPUDecoder takes a module of the [DecodeStage] that has the same settings.
func NewGPUDecoder(m *gpu.Module, settings DecodeSettings) (*GPUDecoder, error) {
	g := &GPUDecoder{settings: settings, device: m.Device}
	g.newArena = func() arena { return arenaAt(new(g.memory.Ptr)) }
	if err := g.open(m); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *GPUDecoder) open(m *gpu.Module) (err error) {
	for name, kernel := range map[string]**gpu.Kernel{
		"walk_tracks": &g.walkTracks, "sum_windows": &g.sumWindows, "sum_rows": &g.sumRows,
		"follow_tracks": &g.followTracks, "deal_tracks": &g.dealTracks, "write_rows": &g.writeRows,
	} {
		if *kernel, err = m.Kernel(name); err != nil {
			return err
		}
	}
	for _, stream := range g.streams() {
		if *stream, err = g.device.NewStream(); err != nil {
			return err
		}
	}
	for _, event := range g.events() {
		if *event, err = g.device.NewEvent(); err != nil {
			return err
		}
	}
	g.census, err = gpu.AllocHost[census](g.device, 2)
	return err
}

func (g *GPUDecoder) streams() []**gpu.Stream { return []**gpu.Stream{&g.up, &g.run, &g.down} }

func (g *GPUDecoder) events() []**gpu.Event {
	events := []**gpu.Event{&g.stepsUp, &g.residualsUp, &g.shapesUp, &g.counted}
	for slab := range slabs {
		events = append(events, &g.slabUp[slab], &g.slabWritten[slab])
	}
	return events
}

// Close frees what the decoder holds. Closing its device does that too.
func (g *GPUDecoder) Close() {
	for _, stream := range g.streams() {
		if *stream != nil {
			(*stream).Close()
		}
	}
	for _, event := range g.events() {
		if *event != nil {
			(*event).Close()
		}
	}
	g.device.Free(g.memory)
	gpu.FreeHost(g.device, g.census)
}

// Decode is [Decode]. The threads do the host's part. Only [ErrCorrupt] and [ErrUnknownConditions]
// are about the columns; other errors are the GPU's.
func (g *GPUDecoder) Decode(out *tpcdata.Clusters, c *tpcdata.Compressed, threads int) (Decoded, error) {
	d, err := newDecoder(out, c, g.settings)
	if err != nil {
		return Decoded{}, err
	}
	var lost int
	if err = g.reserve(c.Size()); err == nil {
		lost, err = g.decodeWhole(d, bySector(c.Tracks.Sector), func() { forEach(threads, geometry.Sectors, d.fillPlaces) })
	} else if errors.Is(err, gpu.ErrOutOfMemory) {
		lost, err = g.decodeInPieces(d, threads)
	}
	if err != nil {
		return Decoded{}, err
	}
	if lost > 0 && markGaps(out) != lost {
		return Decoded{}, errMiscounted
	}
	return d.finish(lost), nil
}

// errMiscounted is a fault that the GPU has not noticed itself. Both vendors use its code for an unknown one.
var errMiscounted = &gpu.Error{Call: "decoding", Code: 999, Name: "the GPU has miscounted the clusters"}

func markGaps(c *tpcdata.Clusters) (gaps int) {
	for i, time := range c.Time {
		if time == lostTime {
			c.Sector[i] = gap
			gaps++
		}
	}
	return gaps
}

// reserve makes room for columns of a size, and if it can for somewhat larger ones that may follow.
func (g *GPUDecoder) reserve(size tpcdata.CompressedSize) error {
	need := bytesFor(size)
	if need <= g.memory.Size {
		return nil
	}
	room, err := g.room()
	if err != nil {
		return err
	}
	if need > room || size.Attached+size.Unattached > maxAtOnce {
		return fmt.Errorf("%w: %d clusters need %d bytes at once, and %d are free", gpu.ErrOutOfMemory, size.Attached+size.Unattached, need, room)
	}
	return g.device.Grow(&g.memory, need+min(need/8, (room-need)/2))
}

func (g *GPUDecoder) room() (int, error) {
	free, err := g.device.FreeMemory()
	return g.memory.Size + free, err
}

// decodeWhole decodes columns for which there is room, but for the sector and row of the clusters.
// It marks lost ones with lostTime.
func (g *GPUDecoder) decodeWhole(d *decoder, order []uint32, meanwhile func()) (lost int, err error) {
	defer func() {
		if failure := cmp.Or(g.up.Sync(), g.run.Sync(), g.down.Sync()); failure != nil {
			err = failure
		}
	}()
	var counts [padRows]uint32
	copy(counts[:], d.in.Rows.Unattached)
	copy(d.unattachedStarts[:], startsOf(counts[:]))
	args := g.arguments(d)
	slabCount := 1
	if d.in.Len() >= worthSlabs {
		slabCount = slabs
	}
	slabRows := padRows / slabCount

	g.queueAttached(d, &args, order)
	for slab := range slabCount {
		g.queueSlab(d, args, slab, slabRows)
	}
	gpu.Download(g.run, g.census[1:], span[census](args.Census, 0, 1))

	if err := g.counted.Sync(); err != nil {
		return 0, err
	}
	if err := g.adoptCensus(d, order); err != nil {
		return 0, err
	}
	for slab := range slabCount {
		from, to := d.rowStarts[slab*slabRows], d.rowStarts[(slab+1)*slabRows]
		g.down.Wait(g.slabWritten[slab])
		download(g, d.out.Time, args.Positions.Time, from, to)
		download(g, d.out.Pad, args.Positions.Pad, from, to)
		download(g, d.out.QTot, args.Shapes.QTot, from, to)
		download(g, d.out.QMax, args.Shapes.QMax, from, to)
		download(g, d.out.Flags, args.Shapes.Flags, from, to)
		download(g, d.out.SigmaPad, args.Shapes.SigmaPad, from, to)
		download(g, d.out.SigmaTime, args.Shapes.SigmaTime, from, to)
	}
	meanwhile()
	err = g.run.Sync()
	return int(g.census[1].lost), err
}

// adoptCensus lays the output out as the GPU has counted it.
func (g *GPUDecoder) adoptCensus(d *decoder, order []uint32) error {
	found := &g.census[0]
	if found.corrupt != 0 {
		// The CPU names the track.
		if _, err := d.share([][]uint32{order}, 1); err != nil {
			return err
		}
		return errMiscounted
	}
	for row, start := range found.attachedStarts {
		d.rowStarts[row] = start + d.unattachedStarts[row]
	}
	if !slices.IsSorted(d.rowStarts[:]) || d.rowStarts[0] != 0 || int(d.rowStarts[padRows]) != d.in.Len() {
		return errMiscounted
	}
	return nil
}

func (g *GPUDecoder) queueAttached(d *decoder, args *decoding, order []uint32) {
	t, r, a := &d.in.Tracks, &d.in.Residuals, &d.in.Attached
	upload(g, args.UnattachedStarts, d.unattachedStarts[:])
	upload(g, args.Model, []model{*d.model})
	upload(g, args.Order, order)
	upload(g, args.Starts, d.starts)
	upload(g, args.FirstRow, t.Row)
	upload(g, args.FirstSector, t.Sector)
	upload(g, args.RowSteps, r.RowDiff)
	upload(g, args.SectorSteps, r.SectorLegDiff)
	g.run.Fill(span[census](args.Census, 0, 1), 0)
	g.awaitUploads(g.stepsUp)
	g.run.Launch(g.walkTracks, g.walkTracks.Blocks(len(order)), args)
	g.run.Launch(g.sumWindows, g.sumWindows.Blocks(padRows), args)
	g.run.Launch(g.sumRows, 1, args)
	gpu.Download(g.run, g.census[:1], span[census](args.Census, 0, 1))
	g.run.Record(g.counted)

	upload(g, args.QPt, t.QPt)
	upload(g, args.First.Pad, t.Pad)
	upload(g, args.First.Time, t.Time)
	upload(g, args.Later.Pad, r.Pad)
	upload(g, args.Later.Time, r.Time)
	g.awaitUploads(g.residualsUp)
	g.run.Launch(g.followTracks, g.followTracks.Blocks(len(order)), args)

	upload(g, args.Attached.QTot, a.QTot)
	upload(g, args.Attached.QMax, a.QMax)
	upload(g, args.Attached.Flags, a.Flags)
	upload(g, args.Attached.SigmaPad, a.SigmaPad)
	upload(g, args.Attached.SigmaTime, a.SigmaTime)
	g.awaitUploads(g.shapesUp)
	g.run.Launch(g.dealTracks, g.dealTracks.Blocks(len(order)), args)
}

func (g *GPUDecoder) queueSlab(d *decoder, args decoding, slab, rows int) {
	u, from, to := &d.in.Unattached, d.unattachedStarts[slab*rows], d.unattachedStarts[(slab+1)*rows]
	uploadPart(g, args.Steps.Pad, u.PadDiff, from, to)
	uploadPart(g, args.Steps.Time, u.TimeDiff, from, to)
	uploadPart(g, args.Unattached.QTot, u.QTot, from, to)
	uploadPart(g, args.Unattached.QMax, u.QMax, from, to)
	uploadPart(g, args.Unattached.Flags, u.Flags, from, to)
	uploadPart(g, args.Unattached.SigmaPad, u.SigmaPad, from, to)
	uploadPart(g, args.Unattached.SigmaTime, u.SigmaTime, from, to)
	g.awaitUploads(g.slabUp[slab])
	args.FirstPadRow = uint32(slab * rows)
	g.run.Launch(g.writeRows, rows, &args)
	g.run.Record(g.slabWritten[slab])
}

// awaitUploads makes later kernels wait for the uploads so far.
func (g *GPUDecoder) awaitUploads(event *gpu.Event) {
	g.up.Record(event)
	g.run.Wait(event)
}
