package geometry

import (
	"math"
	"testing"
)

func TestPadPlane(t *testing.T) {
	for region, want := range [Regions]int{1200, 1200, 1440, 1440, 1440, 1440, 1600, 1600, 1600, 1600} {
		if got := len(regionPads(region)); got != want || got != Links(region)*StreamChannels {
			t.Errorf("region %d has %d pads and %d links; want %d pads", region, got, Links(region), want)
		}
		first, end := RegionRows(region)
		if _, middle := HalfRows(region, 0); middle != first+(end-first)/2 {
			t.Errorf("region %d is halved at row %d", region, middle)
		}
	}
	if Pads(0) != 66 || Pads(Rows-1) != MaxPads || PadOffset(Rows-1)+MaxPads != PadsPerSector {
		t.Errorf("the outermost rows have %d and %d pads", Pads(0), Pads(Rows-1))
	}
	if X(0) != 85.225 || X(62) != 131.725 || X(151) != 245.65 {
		t.Errorf("radii are %v, %v, %v", X(0), X(62), X(151))
	}
}

func TestAnglesHaveO2sBits(t *testing.T) {
	for sector, want := range map[int][3]uint32{
		0:  {0x3e32b8c7, 0x3e31d0d9, 0x3f7c1c5c},
		4:  {0x3fc90fe0, 0x3f800000, 0xb52bbbd3},
		6:  {0x40113621, 0x3f441b75, 0xbf248dc4},
		27: {0xc03de454, 0xbe31d07d, 0xbf7c1c60},
	} {
		sin, cos := SinCos(sector)
		got := [3]uint32{math.Float32bits(Alpha(sector)), math.Float32bits(sin), math.Float32bits(cos)}
		if got != want {
			t.Errorf("sector %d: %x, want %x", sector, got, want)
		}
	}
}

func TestTime(t *testing.T) {
	for orbits, want := range map[int]int{1: 447, 32: 14257, 128: 57025, 256: 114049} {
		if got := MaxTimeBin(orbits); got != want {
			t.Errorf("MaxTimeBin(%d) = %d, want %d", orbits, got, want)
		}
	}
	for bin := range 2000 {
		orbit, bc := OrbitOf(bin)
		if Bin(orbit, bc) != bin || bin < FirstBin(orbit) || bin >= FirstBin(orbit+1) {
			t.Fatalf("bin %d is put at orbit %d, BC %d", bin, orbit, bc)
		}
	}
}

func TestMaps(t *testing.T) {
	drift := NominalDrift()
	for _, c := range []struct {
		name      string
		got, want float32
	}{
		{"PadToY", PadToY(0, 0, 0), -13.52},
		{"YToPad", YToPad(18, 0, -13.52), 65},
		{"Z", drift.Z(18, 101), -198.5032},
		{"Time", drift.Time(0, 198.5032), 101},
	} {
		if math.Abs(float64(c.got-c.want)) > 1e-4 {
			t.Errorf("%s gives %v, want %v", c.name, c.got, c.want)
		}
	}
}
