package geometry

import (
	"cmp"
	"errors"
	"hash/fnv"
	"slices"
	"sync"
)

// Pad is a position on the pad plane of a sector.
type Pad struct{ Row, Pad uint8 }

// Channel is a stream channel of one of a region's links.
type Channel struct{ Link, Stream uint8 }

// Wiring pairs off the front-end channels and the pads of a sector. One map serves all sectors.
// It is immutable.
type Wiring struct {
	pads        [Regions][MaxLinks][StreamChannels]Pad
	channels    [PadsPerSector]Channel
	fingerprint uint64
}

// Pad returns the pad that a stream channel reads. The link must be below [Links] of the region.
func (w *Wiring) Pad(region, link, stream int) (row, pad int) {
	p := w.pads[region][link][stream]
	return int(p.Row), int(p.Pad)
}

// Channel returns the channel that reads a pad, within the region of its row.
func (w *Wiring) Channel(row, pad int) (link, stream int) {
	c := w.channels[PadOffset(row)+pad]
	return int(c.Link), int(c.Stream)
}

// Fingerprint identifies the map by its content, and is never 0.
// The simulator marks each timeframe with the fingerprint of the map that it used.
func (w *Wiring) Fingerprint() uint64 { return w.fingerprint }

// Synthetic reports whether this is the map of [SyntheticWiring]. The map is its own mark,
// so it is recognised wherever its tables are copied.
func (w *Wiring) Synthetic() bool { return w.fingerprint == SyntheticWiring().fingerprint }

// Check returns an error if the map is known to be wrong for a timeframe with this mark.
// The mark is 0 for data that the simulator did not make.
func (w *Wiring) Check(mark uint64) error {
	switch {
	case mark == 0 && w.Synthetic():
		return errors.New("the pad map is the simulator's own, but the simulator did not make this data; " +
			"give --pad-map the folder with O2's four tables, $O2_ROOT/share/Detectors/TPC/files")
	case mark != 0 && mark != w.fingerprint:
		return errors.New("this data was simulated with another pad map; " +
			"give --pad-map the pad-map folder that the simulator wrote beside it")
	}
	return nil
}

// SyntheticWiring returns the simulator's map. Like the detector's, it gives each link a wedge
// of the region, but it is not the detector's: recorded data decodes to wrong pads with it.
// Stored simulations depend on it, so it must not change.
func SyntheticWiring() *Wiring { return syntheticWiring() }

var syntheticWiring = sync.OnceValue(func() *Wiring {
	w := new(Wiring)
	for region := range Regions {
		pads := regionPads(region)
		slices.SortStableFunc(pads, func(a, b Pad) int { // by the fraction of the row before the pad's centre
			return (2*int(a.Pad)+1)*Pads(int(b.Row)) - (2*int(b.Pad)+1)*Pads(int(a.Row))
		})
		for link := range Links(region) {
			wedge := pads[link*StreamChannels:][:StreamChannels]
			slices.SortFunc(wedge, func(a, b Pad) int {
				return cmp.Or(cmp.Compare(a.Row, b.Row), cmp.Compare(a.Pad, b.Pad))
			})
			for stream := range StreamChannels {
				_, channel := cardChannel(region, link, stream)
				w.pads[region][link][stream] = wedge[channel%StreamChannels]
			}
		}
	}
	w.index()
	return w
})

func regionPads(region int) []Pad {
	var pads []Pad
	first, end := RegionRows(region)
	for row := first; row < end; row++ {
		for pad := range Pads(row) {
			pads = append(pads, Pad{uint8(row), uint8(pad)})
		}
	}
	return pads
}

// index derives the inverse map and the fingerprint from w.pads.
func (w *Wiring) index() {
	hash := fnv.New64a()
	for region := range Regions {
		for link := range Links(region) {
			for stream, p := range w.pads[region][link] {
				w.channels[PadOffset(int(p.Row))+int(p.Pad)] = Channel{uint8(link), uint8(stream)}
				hash.Write([]byte{p.Row, p.Pad})
			}
		}
	}
	w.fingerprint = hash.Sum64() | 1
}
