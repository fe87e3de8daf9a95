package cluster

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/gpu"
)

// A gpuPass takes a timeframe through the GPU, piece by piece. The pieces use the slots in turn and
// are delivered in order, so the copies of one overlap the kernels of another.
//
// The kernels only say that a region has a faulty page or a repeated sample. What that costs can
// reach across pages, and is decided in one place: the CPU's decoder loads the region, names its
// faults and marks the pages to skip. The piece then starts again without them.
type gpuPass struct {
	*GPU
	planner
	finder *Finder
	out    Output

	slotBytes    int // the most that a piece may take
	pieceSamples int // a piece ends when it has this many

	nextCRU            int
	started, delivered int // pieces
	clusters, digits   int // rows delivered
	settled            [geometry.CRUs]bool
}

func (p *gpuPass) run(ctx context.Context) error {
	if err := p.chooseSizes(); err != nil {
		return err
	}
	for p.nextCRU < geometry.CRUs || p.delivered < p.started {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		step := p.finish
		if p.nextCRU < geometry.CRUs && p.started-p.delivered < slots-1 {
			step = p.start
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *gpuPass) slot(piece int) *slot { return &p.slots[(piece+slots)%slots] }

func (p *gpuPass) chooseSizes() error {
	// Large pieces fill the GPU, and hide the time that it takes to walk a page. But copies
	// overlap only if there are several.
	const leastSamples, mostSamples, leastPieces = 8 << 20, 64 << 20, 4
	p.pieceSamples = min(max(p.index.Samples()/leastPieces, leastSamples), mostSamples)

	free, err := p.module.Device.FreeMemory()
	for i := range p.slots {
		free += p.slots[i].memory.Size
	}
	p.slotBytes = (free - free/8) / slots
	return err
}

// fits reports whether a piece is within the memory, and within the 32 bits of indices and grids.
func (p *gpuPass) fits(piece *piece) bool {
	const mostItems, mostStretches = 1 << 31, 1 << 17
	_, size := piece.layOut(0, p.out.Digits != nil)
	return size <= p.slotBytes && piece.open.end() < mostItems && piece.samples < mostItems && len(piece.stretches) <= mostStretches
}

// plan fills a piece with the next regions.
func (p *gpuPass) plan(piece *piece) error {
	for piece.reset(p.nextCRU); piece.endCRU < geometry.CRUs && piece.samples < p.pieceSamples; {
		before := *piece
		if p.addRegion(piece); p.fits(piece) {
			continue
		}
		if len(before.pages) == 0 {
			_, size := piece.layOut(0, p.out.Digits != nil)
			return fmt.Errorf("%w: the pages of CRU %d take %d KiB, but a piece can have only %d KiB, a third of what is free",
				gpu.ErrOutOfMemory, before.endCRU, size>>10, p.slotBytes>>10)
		}
		*piece = before
		break
	}
	p.nextCRU = piece.endCRU
	return nil
}

// start queues the next piece, from its upload to the download of its status.
func (p *gpuPass) start(context.Context) error {
	s := p.slot(p.started)
	piece, digits := &s.piece, p.out.Digits != nil
	if err := p.plan(piece); err != nil {
		return err
	}
	p.started++
	if len(piece.pages) == 0 {
		s.status[0] = pieceStatus{}
		return nil
	}
	p.Last.Pieces++
	if err := s.reserve(p.module.Device, digits, p.slotBytes); err != nil {
		return err
	}
	args := &s.args
	args.format, args.lastBin = uint32(p.index.Format()), int32(p.settings.LastBin())
	args.wiring, args.saturation, args.cuts = p.wiringTable.Ptr, p.settings.saturation(), p.settings.cuts()
	if p.finder.gain != nil {
		args.gain = p.gainTable.Ptr
	}

	s.uploadPiece()
	s.stream.Launch(p.walk, p.walk.Blocks(len(piece.pages)), args)
	s.stream.Launch(p.sort, len(piece.pages), args)
	s.stream.Launch(p.findNoisy, len(piece.surveys)*geometry.MaxRegionRows, args)
	s.stream.Launch(p.find, len(piece.stretches)*geometry.MaxRegionRows, args)
	s.stream.Launch(p.place, len(piece.rows), args)
	s.stream.Launch(p.gatherClusters, p.gatherClusters.Blocks(piece.tiles*p.module.Device.Info.Wave), args)
	if digits {
		s.stream.Launch(p.gatherDigits, len(piece.stretches)*geometry.MaxRegionRows, args)
	}
	gpu.Download(s.stream, s.status, s.from(args.status))
	return nil
}

// finish waits for the oldest piece, and queues the download of its results.
func (p *gpuPass) finish(ctx context.Context) error {
	// The piece before must be down, because growing the output may move it. That frees its slot too.
	if err := p.slot(p.delivered - 1).stream.Sync(); err != nil {
		return err
	}
	s := p.slot(p.delivered)
	if err := s.stream.Sync(); err != nil {
		return err
	}
	status := &s.status[0]
	if status.faulty != [geometry.CRUs]uint32{} {
		return p.settle(ctx)
	}
	if most := max(status.clusters, status.digits); int(most) > s.piece.samples {
		return miscomputed("it makes %d rows of %d samples", most, s.piece.samples)
	}
	p.delivered++

	clusters, err := p.out.Clusters(p.clusters + int(status.clusters))
	if err != nil {
		return err
	}
	if status.clusters > 0 {
		s.downloadClusters(clusters, p.clusters)
	}
	p.clusters += int(status.clusters)
	if p.out.Digits == nil {
		return nil
	}
	digits, err := p.out.Digits(p.digits + int(status.digits))
	if err != nil {
		return err
	}
	if status.digits > 0 {
		s.downloadDigits(digits, p.digits)
	}
	p.digits += int(status.digits)
	return nil
}

// miscomputed blames the GPU, so that a device can turn to the CPU.
func miscomputed(format string, args ...any) error {
	const unknownError = 999 // in HIP and CUDA
	return &gpu.Error{Call: "clustering on the GPU", Code: unknownError, Name: fmt.Sprintf(format, args...)}
}

// settle lets the CPU find the faults of the pieces in work, and takes those pieces back.
func (p *gpuPass) settle(ctx context.Context) error {
	faulty := make(chan int, geometry.CRUs)
	for ; p.started > p.delivered; p.started-- {
		s := p.slot(p.started - 1)
		if err := s.stream.Sync(); err != nil {
			return err
		}
		p.nextCRU = s.piece.firstCRU
		for cru, flag := range &s.status[0].faulty {
			if flag == 0 {
				continue
			}
			if p.settled[cru] {
				return miscomputed("it refuses a page of CRU %d that the CPU accepts", cru)
			}
			p.settled[cru] = true
			faulty <- cru
		}
	}
	close(faulty)
	p.Last.Settled += len(faulty)

	group, ctx := errgroup.WithContext(ctx)
	for _, w := range p.finder.workers {
		group.Go(func() error {
			defer w.decoder.Close()
			for cru := range faulty {
				if err := cmp.Or(context.Cause(ctx), w.decoder.Open(p.index, cru)); err != nil {
					return err
				}
				w.decoder.Load()
			}
			return nil
		})
	}
	return group.Wait()
}
