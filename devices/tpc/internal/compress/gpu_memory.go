package compress

import (
	"math"
	"unsafe"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/gpu"
)

const (
	// lostTime is the time that the GPU gives to a lost cluster.
	lostTime = math.MaxUint32
	// maxAtOnce keeps the kernels' 32-bit indices from wrapping.
	maxAtOnce = math.MaxInt32
)

// These types have twins in columns.hip, which describes the fields.
type (
	shapes    struct{ QTot, QMax, Flags, SigmaPad, SigmaTime gpu.Ptr }
	positions struct{ Pad, Time gpu.Ptr }

	census struct {
		attachedStarts [padRows + 1]uint32
		corrupt, lost  uint32
	}

	decoding struct {
		Model, Census gpu.Ptr

		Order, Starts, QPt, FirstRow, FirstSector gpu.Ptr
		First                                     positions
		Followed                                  gpu.Ptr

		RowSteps, SectorSteps, Places gpu.Ptr
		Later                         positions

		Attached        shapes
		Counts, Records gpu.Ptr

		UnattachedStarts gpu.Ptr
		Steps            positions
		Unattached       shapes

		Positions positions
		Shapes    shapes

		Tracks, Differences, FirstPadRow, Shifts uint32
		TimeShift, LastBin                       float32
	}
)

// An arena returns the address of a new column. Kernels may read its first element even if it has none.
type arena func(bytes int) gpu.Ptr

// arenaAt places columns one after another.
func arenaAt(next *gpu.Ptr) arena {
	const alignment = 256
	return func(bytes int) gpu.Ptr {
		start := *next
		*next += gpu.Ptr(bytes/alignment*alignment + alignment)
		return start
	}
}

func (take arena) positions(n int) positions { return positions{take(2 * n), take(4 * n)} }

func (take arena) shapes(n int) shapes {
	return shapes{take(2 * n), take(2 * n), take(n), take(n), take(n)}
}

func (take arena) columns(n tpcdata.CompressedSize) decoding {
	return decoding{
		Model: take(int(unsafe.Sizeof(model{}))), Census: take(int(unsafe.Sizeof(census{}))),

		Order: take(4 * n.Tracks), Starts: take(4 * (n.Tracks + 1)),
		QPt: take(n.Tracks), FirstRow: take(n.Tracks), FirstSector: take(n.Tracks),
		First: take.positions(n.Tracks), Followed: take(2 * n.Tracks),

		RowSteps: take(n.Residuals), SectorSteps: take(n.Residuals), Places: take(2 * n.Residuals),
		Later: take.positions(n.Residuals),

		Attached: take.shapes(n.Attached),
		Counts:   take(4 * padRows * ((n.Tracks + window - 1) / window)), Records: take(16 * n.Attached),

		UnattachedStarts: take(4 * (padRows + 1)), Steps: take.positions(n.Unattached), Unattached: take.shapes(n.Unattached),

		Positions: take.positions(n.Attached + n.Unattached), Shapes: take.shapes(n.Attached + n.Unattached),
	}
}

// bytesFor returns the GPU memory that decoding takes.
func bytesFor(size tpcdata.CompressedSize) int {
	var end gpu.Ptr
	arenaAt(&end).columns(size)
	return int(end)
}

func (g *GPUDecoder) arguments(d *decoder) decoding {
	args := g.newArena().columns(d.in.Size())
	args.Tracks, args.Differences = uint32(len(d.in.Tracks.QPt)), previousMask(d.in.Mode)
	if g.settings.TimeShift != 0 {
		args.Shifts, args.TimeShift, args.LastBin = 1, g.settings.TimeShift, d.lastBin()
	}
	return args
}

// span returns some rows of a column in GPU memory.
func span[T any](column gpu.Ptr, from, to uint32) gpu.Buffer {
	size := int(unsafe.Sizeof(*new(T)))
	return gpu.Buffer{Ptr: column + gpu.Ptr(size*int(from)), Size: size * int(to-from)}
}

func upload[T any](g *GPUDecoder, column gpu.Ptr, host []T) {
	uploadPart(g, column, host, 0, uint32(len(host)))
}

func uploadPart[T any](g *GPUDecoder, column gpu.Ptr, host []T, from, to uint32) {
	gpu.Upload(g.up, span[T](column, from, to), host[from:to])
}

func download[T any](g *GPUDecoder, host []T, column gpu.Ptr, from, to uint32) {
	gpu.Download(g.down, host[from:to], span[T](column, from, to))
}
