package drift

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/fusetest"
)

func sloping(sector int, x, y, length float32) [3]float32 {
	return [3]float32{x/100 + float32(sector)/10, 5 * y / x, length / 100}
}

func constant() Distortion {
	return Sample("constant", [3]int{2, 2, 2}, func(int, float32, float32, float32) [3]float32 { return [3]float32{1, 0, -1} })
}

func TestTableIsTheScaledSum(t *testing.T) {
	maps := []Distortion{Sample("sloping", [3]int{5, 3, 4}, sloping), constant()}
	maps[0].Scale, maps[1].Scale = 2, -0.5
	file, err := Marshal(maps...)
	cctest.Check(t, err)
	read, err := Parse(append([]byte("\ufeff\r\n "), append(file, "\r\n\r\n"...)...))
	if err != nil || !reflect.DeepEqual(read, maps) {
		t.Fatalf("the file came back changed: %v", err)
	}
	table, err := Merge(geometry.NominalDrift(), NominalSource, read)
	cctest.Check(t, err)
	if want := `the nominal drift velocity and the distortions "sloping" x 2 + "constant" x -0.5`; table.Calibration != want {
		t.Errorf("the calibration is %q", table.Calibration)
	}
	rapid.Check(t, func(t *rapid.T) {
		sector, row := rapid.IntRange(0, geometry.Sectors-1).Draw(t, "sector"), rapid.IntRange(0, geometry.Rows-1).Draw(t, "row")
		y, length, x := rapid.Float32Range(-60, 60).Draw(t, "y"), rapid.Float32Range(-50, 300).Draw(t, "length"), geometry.X(row)
		want := sloping(sector, x, min(max(y, -x*TanHalfSector), x*TanHalfSector), min(max(length, 0), geometry.DriftLength))
		dx, dy, dz := Shift(table, sector, row, y, length)
		if miss := math.Abs(float64(dx-2*want[0]+0.5)) + math.Abs(float64(dy-2*want[1])) + math.Abs(float64(dz-2*want[2]-0.5)); !(miss < 1e-4) {
			t.Fatalf("got %v %v %v for %v", dx, dy, dz, want)
		}
	})
}

func TestMergeRefusesAbsurdValues(t *testing.T) {
	nan := float32(math.NaN())
	for want, spoil := range map[string]func(*geometry.Drift, *Distortion){
		"is [0 NaN 0]":       func(_ *geometry.Drift, d *Distortion) { d.Shifts[9] = [3]float32{0, nan, 0} },
		"in sector 2, is":    func(_ *geometry.Drift, d *Distortion) { d.Shifts[16][2] = -31 },
		"scale of NaN":       func(_ *geometry.Drift, d *Distortion) { d.Scale = nan },
		"add up to [40":      func(_ *geometry.Drift, d *Distortion) { d.Scale = 40 },
		"velocity of 25.8":   func(u *geometry.Drift, _ *Distortion) { u.Velocity *= 10 },
		"time offset of NaN": func(u *geometry.Drift, _ *Distortion) { u.Delay = nan },
	} {
		uniform, d := geometry.NominalDrift(), constant()
		spoil(&uniform, &d)
		if _, err := Merge(uniform, NominalSource, []Distortion{d}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParseNamesTheCause(t *testing.T) {
	data, err := Marshal(constant())
	cctest.Check(t, err)
	file := string(data)
	for _, c := range [][3]string{
		{"[1,0,", "[NaN,0,", "finite numbers"},
		{"[1,0,", "[1e60,0,", "finite numbers"},
		{"[1,0,", "[null,0,", "value 0 of its shifts is null"},
		{"[1,0,-1,", "[", "has 287 shifts"},
		{"[1,0,", "[0,", "three for each node"},
		{"[2,2,2]", "[2,2]", "nodes takes three"},
		{"[2,2,2]", "[2,2,99999999999]", "each axis takes"},
		{`"scale"`, `"scales"`, "scales"},
		{`"constant"`, `""`, "needs a name"},
		{"distortions-1", "distortions-2", "the format is"},
		{file, file + file, "more after"},
		{file, file[:100], "unexpected EOF"},
		{file, `{"format":"` + Format + `"}`, "0 distortion maps"},
		{file, "root\x00\x00", "O2's distortion maps cannot be read"},
	} {
		if _, err := Parse([]byte(strings.Replace(file, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("got %v, want %q", err, c[2])
		}
	}
}

func FuzzParse(f *testing.F) {
	file, err := Marshal(constant())
	cctest.Check(f, err)
	f.Add(file)
	f.Fuzz(func(t *testing.T, data []byte) {
		maps, err := Parse(data)
		if err != nil {
			return
		}
		again, err := Marshal(maps...)
		cctest.Check(t, err)
		if read, err := Parse(again); err != nil || !reflect.DeepEqual(read, maps) {
			t.Fatalf("accepted maps came back changed: %v", err)
		}
	})
}

func TestArm64BuildHasNoFusedMultiplyAdd(t *testing.T) { fusetest.RequireNone(t, "table.go") }
