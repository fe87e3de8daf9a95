// Package geometry describes the TPC: its pad plane, its time axis, how its readout is
// numbered, and the wiring from front-end channels to pads. Lengths are in centimetres.
//
// Every float32 result has the bits that O2 computes without fused multiply-add. Products
// are wrapped in float32(...) because that stops the compiler from fusing them.
package geometry

import "math"

// Sizes of the detector. Every sector has the same pad plane.
const (
	Sectors        = 36
	SectorsPerSide = 18 // sectors 0-17 are on the A side (z > 0), the rest on the C side
	Regions        = 10 // in a sector
	Rows           = 152
	PadsPerSector  = 14560
	MaxPads        = 138 // in a row
	MaxRegionRows  = 18
	MaxRegionPads  = 1600
	DriftLength    = 250
)

// The i-th row of a region lies at radius+pitch*i and has 2*((padBase+padStep*i)/100) pads.
var regions = [Regions]struct {
	firstRow, rows   int
	radius, pitch    int // in 0.001 cm
	padWidth         float32
	padBase, padStep int
}{
	{0, 17, 85225, 750, 0.416, 3317, 32},
	{17, 15, 97975, 750, 0.420, 3829, 31},
	{32, 16, 109225, 750, 0.420, 4315, 31},
	{48, 15, 121225, 750, 0.436, 4629, 31},
	{63, 18, 135200, 1000, 0.600, 3801, 29},
	{81, 16, 153200, 1000, 0.600, 4327, 29},
	{97, 16, 171400, 1200, 0.608, 4786, 35},
	{113, 14, 190600, 1200, 0.588, 5529, 36},
	{127, 13, 209650, 1500, 0.604, 5937, 44},
	{140, 12, 229150, 1500, 0.607, 6469, 44},
}

type padRow struct {
	x, padWidth  float32
	offset       uint16
	pads, region uint8
}

var rows = func() (rows [Rows]padRow) {
	offset := 0
	for index, region := range regions {
		for i := range region.rows {
			pads := 2 * ((region.padBase + region.padStep*i) / 100)
			rows[region.firstRow+i] = padRow{
				x:        float32(region.radius+region.pitch*i) / 1000,
				padWidth: region.padWidth,
				offset:   uint16(offset),
				pads:     uint8(pads),
				region:   uint8(index),
			}
			offset += pads
		}
	}
	return rows
}()

// RegionOf returns the region that a row belongs to.
func RegionOf(row int) int { return int(rows[row].region) }

// RegionRows returns the first row of a region, and the row after its last.
func RegionRows(region int) (first, end int) {
	return regions[region].firstRow, regions[region].firstRow + regions[region].rows
}

// Pads returns the number of pads in a row.
func Pads(row int) int { return int(rows[row].pads) }

// PadOffset returns the sector-wide index of a row's first pad.
func PadOffset(row int) int { return int(rows[row].offset) }

// X returns the distance of a row's centre line from the beam, along its sector's axis.
func X(row int) float32 { return rows[row].x }

// PadWidth returns the size of a row's pads along the row.
func PadWidth(row int) float32 { return rows[row].padWidth }

// PadLength returns the size of a row's pads along the sector's axis.
func PadLength(row int) float32 { return float32(regions[RegionOf(row)].pitch) / 1000 }

var angles = func() (angles [Sectors]struct{ alpha, sin, cos float32 }) {
	for sector := range angles {
		steps := float32((sector+9)%SectorsPerSide - 9)
		alpha := 0.174533 + float32(0.349066*steps)
		angles[sector].alpha = alpha
		angles[sector].sin = float32(math.Sin(float64(alpha)))
		angles[sector].cos = float32(math.Cos(float64(alpha)))
	}
	return angles
}()

// Alpha returns the azimuth of a sector's axis, between -π and π.
func Alpha(sector int) float32 { return angles[sector].alpha }

// SinCos returns the sine and cosine of [Alpha].
func SinCos(sector int) (sin, cos float32) { return angles[sector].sin, angles[sector].cos }

// Side returns the sign of z in a sector: 1 on the A side and -1 on the C side.
func Side(sector int) float32 {
	if sector < SectorsPerSide {
		return 1
	}
	return -1
}
