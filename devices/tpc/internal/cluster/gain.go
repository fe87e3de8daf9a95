package cluster

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
)

// Gain holds a code for each pad, by sector and sector-wide pad index.
// A sample's charge is multiplied by code/32767.
type Gain [geometry.Sectors][geometry.PadsPerSector]uint16

// ReadGain reads a file of little-endian codes. It may be compressed with zstd.
func ReadGain(path string) (*Gain, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	gain, err := parseGain(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return gain, nil
}

func parseGain(source io.Reader) (*Gain, error) {
	const size = 2 * geometry.Sectors * geometry.PadsPerSector
	data, err := io.ReadAll(io.LimitReader(source, 2*size))
	if err != nil {
		return nil, err
	}
	if len(data) != size && new(zstd.Header).Decode(data) == nil {
		decoder, err := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		if data, err = decoder.DecodeAll(data, make([]byte, 0, 2*size)); err != nil {
			return nil, fmt.Errorf("not a compressed gain map: %w", err)
		}
	}
	if len(data) != size {
		return nil, fmt.Errorf("not a gain map, which has exactly %d bytes: a 16-bit code for each pad", size)
	}
	gain := new(Gain)
	for sector := range gain {
		if _, err := binary.Decode(data[2*geometry.PadsPerSector*sector:], binary.LittleEndian, gain[sector][:]); err != nil {
			return nil, err
		}
	}
	return gain, nil
}

// factors gives the gain of each column of a region.
type factors [zs.Columns]float32

// cell returns the cell of a sample, whose amplitude is in quarter ADC counts. Nil factors are all 1.
func (f *factors) cell(column, amplitude uint16) cell {
	charge := chargeOf(amplitude)
	if f != nil {
		charge = calibrated(charge, f[column%zs.Columns])
	}
	return cellOf(charge)
}

func (g *Gain) factors() []factors {
	byCRU := make([]factors, geometry.CRUs)
	for sector := range g {
		for row := range geometry.Rows {
			columns := byCRU[geometry.CRU(sector, geometry.RegionOf(row))][zs.Column(row, 0):]
			for pad, code := range g[sector][geometry.PadOffset(row):][:geometry.Pads(row)] {
				columns[pad] = float32(2*int32(code)) / 65534
			}
		}
	}
	return byCRU
}
