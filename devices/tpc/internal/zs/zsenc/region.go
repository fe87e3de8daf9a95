package zsenc

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// lane holds one bin's samples of a row, by pad, or of a link, by stream channel.
type lane struct {
	occupied   [3]uint64
	amplitudes [geometry.MaxPads]uint16
}

// appendAmplitudes appends the lane's samples in rising order of position.
func (l *lane) appendAmplitudes(dst []uint16) []uint16 {
	for word, mask := range l.occupied {
		for ; mask != 0; mask &= mask - 1 {
			dst = append(dst, l.amplitudes[64*word+bits.TrailingZeros64(mask)])
		}
	}
	return dst
}

type slot struct{ lane, position uint8 }

// Region encodes one region after another, reusing its memory.
type Region struct {
	config    Config
	firstPad  int
	slots     [geometry.MaxRegionPads]slot
	lanes     [geometry.MaxLinks]lane
	usedLanes uint32
	halves    [geometry.Halves]endpoint
	// amplitudes and block are scratch space for the block in the making.
	amplitudes []uint16
	block      []byte
}

// NewRegion returns an encoder, to be used from [Region.Start] to [Region.Finish].
func NewRegion(config Config) (*Region, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	return &Region{config: config}, nil
}

// Start begins the data of a CRU, and invalidates the result of the last [Region.Finish].
func (r *Region) Start(cru int) {
	_, region := geometry.SplitCRU(cru)
	firstRow, endRow := geometry.RegionRows(region)
	r.firstPad = geometry.PadOffset(firstRow)
	rowBased := r.config.Format <= zspage.FormatRows12
	for row := firstRow; row < endRow; row++ {
		for pad := range geometry.Pads(row) {
			lane, position := row-firstRow, pad
			if !rowBased {
				lane, position = r.config.Wiring.Channel(row, pad)
			}
			r.slots[geometry.PadOffset(row)+pad-r.firstPad] = slot{uint8(lane), uint8(position)}
		}
	}
	for half := range r.halves {
		first, end := geometry.HalfLinks(region, half)
		if rowBased {
			first, end = geometry.HalfRows(region, half)
			first, end = first-firstRow, end-firstRow
		}
		r.halves[half] = endpoint{
			config: &r.config, cru: cru, half: half, firstLane: first, lanes: 1<<end - 1<<first,
			data: r.halves[half].data[:0], orbit: -1, triggerOrbits: slices.Sorted(maps.Keys(r.config.Triggers)),
		}
	}
}

// Set adds a sample to the current bin. The pad is given by its sector-wide index and must lie
// in the region; the amplitude is at most [MaxAmplitude].
func (r *Region) Set(padIndex int, amplitude uint16) {
	slot := r.slots[padIndex-r.firstPad]
	lane := &r.lanes[slot.lane]
	lane.amplitudes[slot.position] = amplitude
	lane.occupied[slot.position/64] |= 1 << (slot.position % 64)
	r.usedLanes |= 1 << (slot.lane % 32)
}

// EndBin encodes the samples set since the last call as this time bin. Bins must rise.
func (r *Region) EndBin(bin int) {
	for half := range r.halves {
		out := &r.halves[half]
		lanes := r.usedLanes & out.lanes
		if lanes == 0 {
			continue
		}
		orbit, _ := geometry.OrbitOf(bin)
		out.enterOrbit(orbit)
		switch r.config.Format {
		case zspage.FormatLinks:
			r.encodeLinks(out, lanes, bin)
		case zspage.FormatDense:
			r.encodeDense(out, lanes, bin)
		default:
			r.encodeRows(out, lanes, bin)
		}
	}
	for ; r.usedLanes != 0; r.usedLanes &= r.usedLanes - 1 {
		r.lanes[bits.TrailingZeros32(r.usedLanes)].occupied = [3]uint64{}
	}
}

// Finish returns the pages of both halves.
func (r *Region) Finish() [geometry.Halves]Endpoint {
	return [...]Endpoint{r.halves[0].finish(), r.halves[1].finish()}
}
