// Package calib has the TPC's conditions as port types, which decode the objects that O2 stores.
package calib

import (
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// Where the gains are kept, and the ObjectType that O2 gives them.
const (
	PadGainPath  = "TPC/Calib/PadGainFull"
	PadGainClass = "o2::tpc::CalDet<float>"
)

// Pads is the number of pads in the detector.
const Pads = geometry.Sectors * geometry.PadsPerSector

// PadGain has the relative gain of each pad, by which its charges are divided.
type PadGain struct {
	// Gain goes by sector and then by the pad's index in its sector.
	Gain []float32
}

// Codes holds the 16-bit code of each pad's factor, by sector and pad index. It converts to the cluster finder's map.
type Codes = [geometry.Sectors][geometry.PadsPerSector]uint16

// Codes returns the factors as O2's cluster finder holds them: 1/gain, but at most 2, in units of 1/32767.
// A pad without gain gets a factor of 1.
func (g *PadGain) Codes() *Codes {
	const leastGain, greatestFactor, greatestCode float32 = 1e-5, 2, 65534
	codes := new(Codes)
	for i, gain := range g.Gain {
		var factor float32 = 1
		if gain > leastGain {
			factor = min(1/gain, greatestFactor)
		}
		codes[i/geometry.PadsPerSector][i%geometry.PadsPerSector] = uint16(math.Round(float64(factor * greatestCode / greatestFactor)))
	}
	return codes
}

// O2 keeps an array for each readout chamber: the inner ones of all sectors, and then the outer ones.
const (
	chambers      = 2 * geometry.Sectors
	innerRows     = 63
	subsetChamber = 0
)

func (g *PadGain) chamber(number int) []float32 {
	sector := g.Gain[number%geometry.Sectors*geometry.PadsPerSector:][:geometry.PadsPerSector]
	if number < geometry.Sectors {
		return sector[:geometry.PadOffset(innerRows)]
	}
	return sector[geometry.PadOffset(innerRows):]
}

func (g *PadGain) check() error {
	if len(g.Gain) != Pads {
		return payload.BadValue("%d gains for %d pads", len(g.Gain), Pads)
	}
	for i, gain := range g.Gain {
		if !payload.Finite(gain) {
			return payload.BadValue("a gain of %v for pad %d of sector %d", gain, i%geometry.PadsPerSector, i/geometry.PadsPerSector)
		}
	}
	return nil
}

// UnmarshalBinary decodes an o2::tpc::CalDet<float>.
func (g *PadGain) UnmarshalBinary(data []byte) error {
	var stored struct {
		Subset   uint8 `root:"mPadSubset"`
		Chambers []struct {
			Values []float32 `root:"mData"`
		} `root:"mData"`
	}
	if err := payload.Read(data, PadGainClass, 4*Pads+payload.SmallBytes, &stored); err != nil {
		return err
	}
	if stored.Subset != subsetChamber || len(stored.Chambers) != chambers {
		return payload.BadValue("%d arrays of pad subset %d, not one for each of %d chambers", len(stored.Chambers), stored.Subset, chambers)
	}
	read := PadGain{make([]float32, Pads)}
	for number, chamber := range stored.Chambers {
		pads := read.chamber(number)
		if copy(pads, chamber.Values); len(chamber.Values) != len(pads) {
			return payload.BadValue("%d gains for the %d pads of chamber %d", len(chamber.Values), len(pads), number)
		}
	}
	if err := read.check(); err != nil {
		return err
	}
	*g = read
	return nil
}

// calDetClasses describes O2's classes, the top one first.
func calDetClasses() []payload.Class {
	const arrayClass = "o2::tpc::CalArray<float>"
	name, subset := payload.String("mName"), payload.Enum("mPadSubset", "o2::tpc::PadSubset")
	array := payload.Describe(arrayClass, 1, 0xdeb3ec22, name, payload.Vector("mData", "float"), subset, payload.Number("mPadSubsetNumber", "int"))
	array.Foreign = true
	return []payload.Class{payload.Describe(PadGainClass, 1, 0xa8999063, name, payload.Vector("mData", arrayClass), subset), array}
}

// MarshalBinary returns a ROOT file with the gains as O2 stores them.
func (g *PadGain) MarshalBinary() ([]byte, error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	const name = "GainMap"
	arrays := make([]any, chambers)
	for number := range arrays {
		arrays[number] = &payload.Object{Members: map[string]any{
			"mName": fmt.Sprintf("%s_ROC_%02d", name, number), "mData": g.chamber(number),
			"mPadSubset": subsetChamber, "mPadSubsetNumber": number,
		}}
	}
	object := &payload.Object{Members: map[string]any{"mName": name, "mData": arrays, "mPadSubset": subsetChamber}}
	return payload.Write(PadGainClass, object, calDetClasses()...)
}
