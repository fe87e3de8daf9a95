package cluster

import (
	"unsafe"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/gpu"
)

// pieceArgs is the argument of every kernel: struct Piece in piece.hip.
type pieceArgs struct {
	wiring, gain                                    gpu.Ptr
	bytes, pages, regions, stretches, rows, surveys gpu.Ptr
	status, reaches, noisyBefore, rowCounts, tiles  gpu.Ptr
	segments, lists, samples, records               gpu.Ptr
	clusters                                        clusterColumns
	digits                                          digitColumns

	pageCount, rowCount, tileCount uint32
	format, wantsDigits            uint32
	lastBin, saturation            int32
	cuts                           cuts
}

type (
	clusterColumns struct{ sector, row, time, pad, sigmaTime, sigmaPad, qMax, qTot, flags gpu.Ptr }
	digitColumns   struct{ sector, row, pad, time, charge gpu.Ptr }
)

// pieceStatus is what the kernels report: struct Status in piece.hip.
type pieceStatus struct {
	clusters, digits uint32
	_                uint32
	faulty           [geometry.CRUs]uint32
}

// An arena hands out consecutive parts of GPU memory.
type arena struct {
	base gpu.Ptr
	used int
}

func (a *arena) take(items, size int) gpu.Ptr {
	const alignment = 256
	at := a.base + gpu.Ptr(a.used)
	a.used += roundUp(items*size, alignment)
	return at
}

func takeFor[T any](a *arena, table []T) gpu.Ptr {
	return a.take(len(table), int(unsafe.Sizeof(table[0])))
}

// layOut gives the piece's buffers their places from base on, and returns the bytes that they take.
// There is room for a cluster from every sample, so that no data can overflow them.
func (p *piece) layOut(base gpu.Ptr, digits bool) (args pieceArgs, size int) {
	// The sizes of the structs that only the kernels know. They are asserted in piece.hip.
	const reach, counts, tile, segment, lists, spareWord = 20, 8, 32, 16, 96, 4
	a, n := &arena{base: base}, p.samples

	args.bytes = a.take(p.open.end()+spareWord, 1)
	args.pages, args.regions, args.stretches = takeFor(a, p.pages), takeFor(a, p.regions), takeFor(a, p.stretches)
	args.surveys, args.rows = takeFor(a, p.surveys), takeFor(a, p.rows)

	// All from the status up to the segments is zeroed at once.
	args.status, args.reaches = a.take(1, int(unsafe.Sizeof(pieceStatus{}))), a.take(len(p.stretches), reach)
	args.noisyBefore, args.rowCounts, args.tiles = a.take(len(p.rows)*geometry.MaxPads, 4), a.take(len(p.rows), counts), a.take(p.tiles, tile)
	args.segments, args.lists = a.take(p.segments, segment), a.take(len(p.pages), lists)
	args.samples, args.records = a.take(n, 4), a.take(n, int(unsafe.Sizeof(record{})))

	args.clusters = clusterColumns{
		sector: a.take(n, 1), row: a.take(n, 1), time: a.take(n, 4), pad: a.take(n, 2), sigmaTime: a.take(n, 1), sigmaPad: a.take(n, 1),
		qMax: a.take(n, 2), qTot: a.take(n, 2), flags: a.take(n, 1),
	}
	if digits {
		args.wantsDigits = 1
		args.digits = digitColumns{sector: a.take(n, 1), row: a.take(n, 1), pad: a.take(n, 1), time: a.take(n, 4), charge: a.take(n, 2)}
	}
	args.pageCount, args.rowCount, args.tileCount = uint32(len(p.pages)), uint32(len(p.rows)), uint32(p.tiles)
	return args, a.used
}

// A slot is a stream with the memory for one piece.
type slot struct {
	stream *gpu.Stream
	memory gpu.Buffer
	piece  piece
	args   pieceArgs
	// These are pinned: a copy of other host memory would wait for those of the piece before.
	tables []byte
	status []pieceStatus // one
}

// from returns the slot's memory from an address on.
func (s *slot) from(at gpu.Ptr) gpu.Buffer {
	offset := int(at - s.memory.Ptr)
	return s.memory.Slice(offset, s.memory.Size-offset)
}

// reserve lays the piece out in the slot's memory, which grows up to a limit if it must.
func (s *slot) reserve(device *gpu.Device, digits bool, limit int) (err error) {
	offsets, size := s.piece.layOut(0, digits)
	if size > s.memory.Size {
		if err := device.Grow(&s.memory, min(size+size/8, limit)); err != nil {
			return err
		}
	}
	s.args, _ = s.piece.layOut(s.memory.Ptr, digits)
	if size := int(offsets.status - offsets.pages); size > len(s.tables) {
		gpu.FreeHost(device, s.tables)
		s.tables, err = gpu.AllocHost[byte](device, 2*size)
	}
	return err
}

func stage[T any](s *slot, at gpu.Ptr, table []T) {
	copy(unsafe.Slice((*T)(unsafe.Pointer(&s.tables[at-s.args.pages])), len(table)), table)
}

func (s *slot) uploadPiece() {
	p, args := &s.piece, &s.args
	stage(s, args.pages, p.pages)
	stage(s, args.regions, p.regions)
	stage(s, args.stretches, p.stretches)
	stage(s, args.surveys, p.surveys)
	stage(s, args.rows, p.rows)
	gpu.Upload(s.stream, s.from(args.pages), s.tables[:args.status-args.pages])
	s.stream.Fill(s.from(args.status).Slice(0, int(args.segments-args.status)), 0)
	for _, e := range append(p.extents, p.open) {
		gpu.Upload(s.stream, s.from(args.bytes+gpu.Ptr(e.address)), e.data)
	}
}

// downloadClusters fills the table's rows from first to its end.
func (s *slot) downloadClusters(c *tpcdata.Clusters, first int) {
	from := &s.args.clusters
	gpu.Download(s.stream, c.Sector[first:], s.from(from.sector))
	gpu.Download(s.stream, c.Row[first:], s.from(from.row))
	gpu.Download(s.stream, c.Time[first:], s.from(from.time))
	gpu.Download(s.stream, c.Pad[first:], s.from(from.pad))
	gpu.Download(s.stream, c.SigmaTime[first:], s.from(from.sigmaTime))
	gpu.Download(s.stream, c.SigmaPad[first:], s.from(from.sigmaPad))
	gpu.Download(s.stream, c.QMax[first:], s.from(from.qMax))
	gpu.Download(s.stream, c.QTot[first:], s.from(from.qTot))
	gpu.Download(s.stream, c.Flags[first:], s.from(from.flags))
}

func (s *slot) downloadDigits(d *tpcdata.Digits, first int) {
	from := &s.args.digits
	gpu.Download(s.stream, d.Sector[first:], s.from(from.sector))
	gpu.Download(s.stream, d.Row[first:], s.from(from.row))
	gpu.Download(s.stream, d.Pad[first:], s.from(from.pad))
	gpu.Download(s.stream, d.Time[first:], s.from(from.time))
	gpu.Download(s.stream, d.Charge[first:], s.from(from.charge))
}
