package compress

import (
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// maxPieceBytes bounds a piece in GPU memory, and so its smaller copy on the heap.
const maxPieceBytes = 256 << 20

// piece is a part of a timeframe that is too large for the GPU: some windows of tracks, or the
// unattached clusters of some pad rows. It is decoded as a timeframe of its own. That gives one stretch
// of each of the whole's pad rows, as a thread's share does on the CPU.
type piece struct {
	tracks tpcdata.Compressed
	out    tpcdata.Clusters
}

func (g *GPUDecoder) decodeInPieces(d *decoder, threads int) (lost int, err error) {
	room, err := g.room()
	if err != nil {
		return 0, err
	}
	limit := min(room-room/8, maxPieceBytes)
	workers, err := d.share(cutTracks(d.in.Tracks, limit), threads)
	if err != nil {
		return 0, err
	}
	for _, worker := range workers {
		more, err := g.decodePiece(d, g.piece.gather(d, worker.tracks, threads), threads, func(row int) uint32 {
			return worker.cursors[placeOf(uint8(row/geometry.Rows), uint8(row%geometry.Rows))]
		})
		if err != nil {
			return 0, err
		}
		lost += more
	}
	for from, to := 0, 0; from < len(d.in.Rows.Unattached); from = to {
		for to++; to < len(d.in.Rows.Unattached); to++ {
			if bytesFor(tpcdata.CompressedSize{Unattached: int(d.unattachedStarts[to+1] - d.unattachedStarts[from])}) > limit {
				break
			}
		}
		if _, err := g.decodePiece(d, d.unattachedOf(from, to), threads, func(row int) uint32 {
			return d.rowStarts[row+1] - (d.unattachedStarts[row+1] - d.unattachedStarts[row])
		}); err != nil {
			return 0, err
		}
	}
	forEach(threads, geometry.Sectors, d.fillPlaces)
	return lost, nil
}

// cutTracks returns runs of windows that need at most so many bytes, unless they are a single window.
func cutTracks(t tpcdata.CompressedTracks, limit int) (runs [][]uint32) {
	order := bySector(t.Sector)
	need := func(tracks, clusters int) int {
		return bytesFor(tpcdata.CompressedSize{Tracks: tracks, Attached: clusters, Residuals: clusters - tracks})
	}
	var taken, clusters int
	for tracks := range slices.Chunk(order, window) {
		more := 0
		for _, track := range tracks {
			more += int(t.Clusters[track])
		}
		if taken > 0 && need(taken+len(tracks), clusters+more) > limit {
			runs, order, taken, clusters = append(runs, order[:taken]), order[taken:], 0, 0
		}
		taken, clusters = taken+len(tracks), clusters+more
	}
	return append(runs, order)
}

// decodePiece moves the clusters of each pad row to its target in the whole.
func (g *GPUDecoder) decodePiece(whole *decoder, c *tpcdata.Compressed, threads int, target func(row int) uint32) (lost int, err error) {
	if err := g.reserve(c.Size()); err != nil {
		return 0, err
	}
	in, out, n := &g.piece.out, whole.out, c.Len()
	in.Time, in.Pad, in.QTot, in.QMax = resize(in.Time, n), resize(in.Pad, n), resize(in.QTot, n), resize(in.QMax, n)
	in.Flags, in.SigmaPad, in.SigmaTime = resize(in.Flags, n), resize(in.SigmaPad, n), resize(in.SigmaTime, n)
	c.Mode, c.MaxTimeBin = whole.in.Mode, whole.in.MaxTimeBin
	d := &decoder{in: c, out: in, model: whole.model, starts: startsOf(c.Tracks.Clusters)}
	order := make([]uint32, len(c.Tracks.QPt))
	for track := range order {
		order[track] = uint32(track)
	}
	if lost, err = g.decodeWhole(d, order, func() {}); err != nil {
		return 0, err
	}
	forEach(threads, geometry.Sectors, func(sector int) {
		for row := sector * geometry.Rows; row < (sector+1)*geometry.Rows; row++ {
			from, to, at := d.rowStarts[row], d.rowStarts[row+1], target(row)
			copy(out.Time[at:], in.Time[from:to])
			copy(out.Pad[at:], in.Pad[from:to])
			copy(out.QTot[at:], in.QTot[from:to])
			copy(out.QMax[at:], in.QMax[from:to])
			copy(out.Flags[at:], in.Flags[from:to])
			copy(out.SigmaPad[at:], in.SigmaPad[from:to])
			copy(out.SigmaTime[at:], in.SigmaTime[from:to])
		}
	})
	return lost, nil
}

// gather copies some windows into columns of their own. It sorts them first, as the order of tracks
// of one length follows their numbers in the whole.
func (p *piece) gather(d *decoder, tracks []uint32, threads int) *tpcdata.Compressed {
	for tracks := range slices.Chunk(tracks, window) {
		longestFirst(tracks, d.in.Tracks.Clusters)
	}
	own := func(track uint32) (from, to uint32) { return track, track + 1 }
	attached := func(track uint32) (from, to uint32) { return d.starts[track], d.starts[track+1] }
	to, from := &p.tracks, d.in
	columns := []func(){
		gatherer(&to.Residuals.Time, from.Residuals.Time, tracks, d.residualsOf),
		gatherer(&to.Residuals.Pad, from.Residuals.Pad, tracks, d.residualsOf),
		gatherer(&to.Residuals.RowDiff, from.Residuals.RowDiff, tracks, d.residualsOf),
		gatherer(&to.Residuals.SectorLegDiff, from.Residuals.SectorLegDiff, tracks, d.residualsOf),
		gatherer(&to.Attached.QTot, from.Attached.QTot, tracks, attached),
		gatherer(&to.Attached.QMax, from.Attached.QMax, tracks, attached),
		gatherer(&to.Attached.Flags, from.Attached.Flags, tracks, attached),
		gatherer(&to.Attached.SigmaPad, from.Attached.SigmaPad, tracks, attached),
		gatherer(&to.Attached.SigmaTime, from.Attached.SigmaTime, tracks, attached),
		gatherer(&to.Tracks.QPt, from.Tracks.QPt, tracks, own),
		gatherer(&to.Tracks.Row, from.Tracks.Row, tracks, own),
		gatherer(&to.Tracks.Sector, from.Tracks.Sector, tracks, own),
		gatherer(&to.Tracks.Time, from.Tracks.Time, tracks, own),
		gatherer(&to.Tracks.Pad, from.Tracks.Pad, tracks, own),
		gatherer(&to.Tracks.Clusters, from.Tracks.Clusters, tracks, own),
	}
	forEach(threads, len(columns), func(i int) { columns[i]() })
	return to
}

// gatherer returns the job of replacing a column by the tracks' rows of another.
func gatherer[T any](column *[]T, whole []T, tracks []uint32, rowsOf func(track uint32) (from, to uint32)) func() {
	return func() {
		gathered := (*column)[:0]
		for _, track := range tracks {
			from, to := rowsOf(track)
			gathered = append(gathered, whole[from:to]...)
		}
		*column = gathered
	}
}

// unattachedOf returns the unattached clusters of some pad rows, without a copy.
func (d *decoder) unattachedOf(firstRow, endRow int) *tpcdata.Compressed {
	u, from, to := &d.in.Unattached, d.unattachedStarts[firstRow], d.unattachedStarts[endRow]
	return &tpcdata.Compressed{
		Rows: tpcdata.RowCounts{Unattached: append(make([]uint32, firstRow), d.in.Rows.Unattached[firstRow:endRow]...)},
		Unattached: tpcdata.Unattached{
			QTot: u.QTot[from:to], QMax: u.QMax[from:to], Flags: u.Flags[from:to],
			PadDiff: u.PadDiff[from:to], TimeDiff: u.TimeDiff[from:to],
			SigmaPad: u.SigmaPad[from:to], SigmaTime: u.SigmaTime[from:to],
		},
	}
}
