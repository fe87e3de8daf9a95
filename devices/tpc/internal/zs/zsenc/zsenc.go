// Package zsenc encodes TPC samples as zero-suppressed pages, in formats 1 to 4.
//
// [Encode] takes a list of samples. [Region] takes them a time bin at a time, without a list.
package zsenc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/driftline-dpl/driftline/devices/internal/zspage"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// MaxAmplitude is the largest amplitude, in quarter ADC counts.
const MaxAmplitude = 4095

// Sample is the charge on one pad in one time bin.
type Sample struct {
	Sector, Row, Pad uint8
	Bin              uint32
	Amplitude        uint16 // in quarter ADC counts; format 1 drops the two lowest bits
}

// Config says how a timeframe is encoded.
type Config struct {
	Format     int
	FirstOrbit uint32
	// Wiring is needed for formats 3 and 4.
	Wiring *geometry.Wiring
	// Triggers has the trigger words of format 4, by orbit of the timeframe. Every endpoint repeats them.
	Triggers map[int]TriggerWord
}

// TriggerWord has the entries of one orbit: a bunch crossing in bits 0-11, physics, pulser and
// laser in bits 12-14, and "valid" in bit 15.
type TriggerWord [8]uint16

// Check returns an error if nothing can be encoded with these settings.
func (c *Config) Check() error {
	switch {
	case c.Format < zspage.FormatRows10 || c.Format > zspage.FormatDense:
		return fmt.Errorf("ZS format %d does not exist; the formats are 1 to 4", c.Format)
	case c.Format >= zspage.FormatLinks && c.Wiring == nil:
		return fmt.Errorf("ZS format %d needs a wiring map", c.Format)
	case c.Format != zspage.FormatDense && len(c.Triggers) > 0:
		return errors.New("only ZS format 4 has trigger words")
	}
	return nil
}

// Endpoint is the data of one half of a region.
type Endpoint struct {
	FEE uint16
	// Blocks has the pages of each orbit that has any. An endpoint without data has one empty page.
	Blocks [][]byte
}

// Encode returns the pages of all 720 endpoints, by rising FEE id. Samples may be in any order.
func Encode(config Config, samples []Sample) ([]Endpoint, error) {
	var byCRU [geometry.CRUs][]Sample
	for _, s := range samples {
		if s.Sector >= geometry.Sectors || s.Row >= geometry.Rows || int(s.Pad) >= geometry.Pads(int(s.Row)) || s.Amplitude > MaxAmplitude {
			return nil, fmt.Errorf("sample %+v is out of range", s)
		}
		cru := geometry.CRU(int(s.Sector), geometry.RegionOf(int(s.Row)))
		byCRU[cru] = append(byCRU[cru], s)
	}
	region, err := NewRegion(config)
	if err != nil {
		return nil, err
	}
	var endpoints []Endpoint
	for cru, samples := range byCRU {
		slices.SortFunc(samples, func(a, b Sample) int {
			return cmp.Or(cmp.Compare(a.Bin, b.Bin), cmp.Compare(a.Row, b.Row), cmp.Compare(a.Pad, b.Pad))
		})
		region.Start(cru)
		for i, s := range samples {
			region.Set(geometry.PadOffset(int(s.Row))+int(s.Pad), s.Amplitude)
			switch {
			case i+1 == len(samples) || samples[i+1].Bin != s.Bin:
				region.EndBin(int(s.Bin))
			case samples[i+1].Row == s.Row && samples[i+1].Pad == s.Pad:
				return nil, fmt.Errorf("sample %+v is given twice", s)
			}
		}
		for _, endpoint := range region.Finish() {
			for i, block := range endpoint.Blocks {
				endpoint.Blocks[i] = slices.Clone(block)
			}
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints, nil
}
