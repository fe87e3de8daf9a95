//nolint:unused // only the kernels call most of the methods
package cluster

import "github.com/driftline-dpl/driftline/devices/tpc/geometry"

// These are the tables that describe a piece to the kernels. kernelgen declares them in HIP too.
// Indices count within the piece.

// A gpuPage is a [zs.Outline] in GPU memory.
type gpuPage struct {
	address, tail             uint32 // of the page, and of the rest of its last block, in the piece's bytes
	firstSample, firstSegment uint32
	firstBC                   int32
	begin, end, tailSize      uint16
	blocks                    uint16
	leastSamples, mostSamples uint16
	mostSegments              uint16
	region                    uint16
	half                      uint32
}

// bin returns the time bin of a block, given the bunch crossing in its header.
//
//kernelgen:device
func (p *gpuPage) bin(bc int32) int32 { return (p.firstBC + bc) / geometry.BCsPerBin }

// A gpuRegion is a region that has pages.
type gpuRegion struct {
	firstStretch, endStretch uint32
	firstRow                 uint32
	cru                      uint16
	halfRows                 [3]uint8 // in the region: the first row of each half, then the end
	links                    uint8
}

// inSector returns the region's number in its sector.
//
//kernelgen:device
func (r *gpuRegion) inSector() uint32 { return uint32(r.cru) % geometry.Regions }

// A gpuStretch is the time bins of a region whose peaks one tile in each row reports.
type gpuStretch struct {
	start, end     int32
	firstRow, rows uint32
}

//kernelgen:device
func (s *gpuStretch) bins() int32 { return s.end - s.start }

// A gpuRow is a pad row of one sector.
type gpuRow struct {
	firstStretch, firstTile, tiles uint32
	firstGain                      uint32
	perStride                      uint32 // 1/stride, rounded up, in units of 2^-24
	cru                            uint16
	sector, row, pads              uint8
	firstExamined, endExamined     uint8 // the pads that can be found noisy
}

// tile returns the row's tile in a stretch. Tiles are numbered in the order of the output.
//
//kernelgen:device
func (r *gpuRow) tile(stretch uint32) uint32 { return r.firstTile + stretch - r.firstStretch }

// A tile has a line of cells for each time bin, margins included. Before each line, and after the
// last, lies a gap of empty cells, so that no 5 x 5 square reaches another line.
const tileGap = 2

//kernelgen:device
func (r *gpuRow) stride() uint32 { return uint32(r.pads) + tileGap }

//kernelgen:device
func (r *gpuRow) cell(line, pad uint32) uint32 { return line*r.stride() + tileGap + pad }

// line and pad are the inverse of cell.
//
//kernelgen:device
func (r *gpuRow) line(cell uint32) uint32 { return (cell - tileGap) * r.perStride >> 24 }

//kernelgen:device
func (r *gpuRow) pad(cell uint32) uint32 { return cell - r.cell(r.line(cell), 0) }

// A gpuSurvey is the stretches of a region over which its pads are judged together.
type gpuSurvey struct {
	firstStretch, endStretch uint32
	start                    int32 // the bin from which a pad that fails is noisy
	countLimit, runLimit     int32
}

// fails reports whether a pad has charge too often, or for too long.
//
//kernelgen:device
func (s *gpuSurvey) fails(count, longestRun int32) bool {
	return count >= s.countLimit || longestRun >= s.runLimit
}
