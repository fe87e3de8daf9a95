package compress

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

func TestVectorStepsEqualPlainOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		length := rapid.IntRange(0, 70).Draw(t, "length")
		column := func(name string, limit uint8) []uint8 {
			steps := rapid.SliceOfN(rapid.OneOf(rapid.Uint8Max(limit-1), rapid.Just(limit-1)), length+vectorSteps, length+vectorSteps).Draw(t, name)
			if at := rapid.IntRange(-200, len(steps)-1).Draw(t, "wrong step"); at >= 0 && at%2 == 1 {
				steps[at] = rapid.Uint8Min(limit).Draw(t, "its size")
			}
			return steps
		}
		rows, sectors := column("rows", geometry.Rows), column("sectors", 2*geometry.Sectors)
		first := placeOf(rapid.Uint8Max(geometry.Sectors-1).Draw(t, "sector"), rapid.Uint8Max(geometry.Rows-1).Draw(t, "row"))
		take := func() []uint16 {
			places := make([]uint16, length, length+vectorSteps)
			if !takeSteps(places, first, rows, sectors, previousMask(tpcdata.ModeDifferences)) {
				return nil
			}
			return append(places, first)
		}
		got := take()
		portably(func() {
			if want := take(); !slices.Equal(got, want) {
				t.Errorf("the places are %v instead of %v", got, want)
			}
		})
	})
}
