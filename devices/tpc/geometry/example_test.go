package geometry_test

import (
	"fmt"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// Where a cluster lies in its sector's frame, without calibration.
func Example() {
	const sector, row, pad, timeBin = 18, 0, 65, 101
	fmt.Printf("x %.1f, y %.1f, z %.1f cm\n", geometry.X(row), geometry.PadToY(sector, row, pad), geometry.NominalDrift().Z(sector, timeBin))
	// Output: x 85.2, y -13.5, z -198.5 cm
}
