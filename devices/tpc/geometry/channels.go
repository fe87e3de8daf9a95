package geometry

import "fmt"

// Channels returns the map as a number for each pad of a sector: 80 x link + stream channel, within the pad's region.
func (w *Wiring) Channels() []uint16 {
	numbers := make([]uint16, PadsPerSector)
	for index, c := range w.channels {
		numbers[index] = StreamChannels*uint16(c.Link) + uint16(c.Stream)
	}
	return numbers
}

// WiringOf is the inverse of [Wiring.Channels].
func WiringOf(numbers []uint16) (*Wiring, error) {
	if len(numbers) != PadsPerSector {
		return nil, fmt.Errorf("%d channels for the %d pads of a sector", len(numbers), PadsPerSector)
	}
	w := new(Wiring)
	for region := range Regions {
		taken := make([]bool, Links(region)*StreamChannels)
		for _, p := range regionPads(region) {
			number := numbers[PadOffset(int(p.Row))+int(p.Pad)]
			if int(number) >= len(taken) || taken[number] {
				return nil, fmt.Errorf("row %d, pad %d has channel %d, which region %d lacks or has given to another pad", p.Row, p.Pad, number, region)
			}
			w.pads[region][number/StreamChannels][number%StreamChannels], taken[number] = p, true
		}
	}
	w.index()
	return w, nil
}
