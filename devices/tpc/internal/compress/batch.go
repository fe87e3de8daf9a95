package compress

import (
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

const padRows = geometry.Sectors * geometry.Rows

// inParallel runs jobs 0 to count-1, and returns the error of the lowest one that fails.
func inParallel(threads, count int, job func(int) error) error {
	errs := make([]error, count)
	var group errgroup.Group
	group.SetLimit(max(threads, 1))
	for i := range count {
		group.Go(func() error {
			errs[i] = job(i)
			return errs[i]
		})
	}
	if group.Wait() == nil {
		return nil
	}
	return errs[slices.IndexFunc(errs, func(err error) bool { return err != nil })]
}

// forEach is inParallel for jobs that cannot fail.
func forEach(threads, count int, job func(int)) {
	_ = inParallel(threads, count, func(i int) error {
		job(i)
		return nil
	})
}

// Tracks are taken sector by sector, so that the clusters they touch stay in the cache. That order is
// cut into windows. A window is sorted by length and cut into groups that fill the lanes of a kernel,
// so that few lanes idle. Threads take whole windows, which makes their number irrelevant to any order.
const window = 16 * lanes

// bySector returns the tracks in the order of their sectors, which must be valid.
func bySector(sectors []uint8) []uint32 {
	var next [geometry.Sectors + 1]int
	for _, sector := range sectors {
		next[sector+1]++
	}
	for sector := range geometry.Sectors {
		next[sector+1] += next[sector]
	}
	order := make([]uint32, len(sectors))
	for track, sector := range sectors {
		order[next[sector]] = uint32(track)
		next[sector]++
	}
	return order
}

// shares cuts an order of tracks into a few runs of windows for each thread.
func shares(order []uint32, threads int) [][]uint32 {
	count := 1
	if threads > 1 {
		count = 4 * threads
	}
	return slices.Collect(slices.Chunk(order, window*(len(order)/window/count+1)))
}

// longestFirst sorts a window.
func longestFirst(tracks []uint32, lengths []uint16) {
	var buffer [window]uint64
	keys := buffer[:len(tracks)]
	for i, track := range tracks {
		keys[i] = uint64(^lengths[track])<<32 | uint64(track)
	}
	slices.Sort(keys)
	for i, key := range keys {
		tracks[i] = uint32(key)
	}
}

// group is the tracks that a kernel follows at once.
type group struct {
	first headLanes
	hits  []hitLanes
}

// reset makes room for tracks of up to a length. What an earlier group left in a lane is harmless.
func (g *group) reset(length uint16) {
	g.hits = resize(g.hits, int(length)-1)
}

// endLane repeats a track's last place to the end of its lane, which spares the kernel its costly steps.
func (g *group) endLane(lane, hits int, place uint16) {
	for i := hits; i < len(g.hits); i++ {
		g.hits[i].place[lane] = int32(place &^ newLeg)
	}
}

func placeOf(sector, row uint8) uint16 { return uint16(sector)<<sectorShift | uint16(row) }

func sectorAndRow(place uint16) (sector, row uint8) {
	return uint8(place >> sectorShift & sectorMask), uint8(place)
}

func sameLengths(lengths ...int) bool { return slices.Min(lengths) == slices.Max(lengths) }

// resize returns a buffer of a length, with any content.
func resize[T any](buffer []T, length int) []T { return slices.Grow(buffer[:0], length)[:length] }

func fill(column []uint8, value uint8) {
	if len(column) > 0 {
		column[0] = value
		for done := 1; done < len(column); done *= 2 {
			copy(column[done:], column[:done])
		}
	}
}

// gather would lose its registers if it were inlined.
//
//go:noinline
func gather[T any](to, from []T, indices []uint32) {
	to = to[:len(indices)]
	for i, index := range indices {
		to[i] = from[index]
	}
}
