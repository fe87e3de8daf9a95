package calib

import (
	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// Where the wiring is kept, and its ObjectType. O2 has no such object.
const (
	PadMapPath  = "TPC/Config/PadMap"
	PadMapClass = "vector<unsigned short>"
)

// PadMap is the wiring of a sector as a condition.
type PadMap struct {
	// Channel is that of [geometry.Wiring.Channels].
	Channel []uint16
}

// Wiring returns the map in the form that decoders use.
func (m *PadMap) Wiring() (*geometry.Wiring, error) {
	wiring, err := geometry.WiringOf(m.Channel)
	if err != nil {
		return nil, payload.BadValue("%v", err)
	}
	return wiring, nil
}

// UnmarshalBinary decodes a vector of channels, which must pair off with the pads.
func (m *PadMap) UnmarshalBinary(data []byte) error {
	var read PadMap
	if err := payload.Read(data, PadMapClass, payload.SmallBytes, &read.Channel); err != nil {
		return err
	}
	if _, err := read.Wiring(); err != nil {
		return err
	}
	*m = read
	return nil
}

// MarshalBinary returns a ROOT file with the channels.
func (m *PadMap) MarshalBinary() ([]byte, error) {
	return payload.Write(PadMapClass, m.Channel)
}
