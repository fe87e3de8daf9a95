package calib_test

import (
	"fmt"
	"log"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// A gain map goes to the bytes of a condition, and back.
func ExamplePadGain() {
	const sector, row, pad = 3, 20, 5
	index := sector*geometry.PadsPerSector + geometry.PadOffset(row) + pad
	made := calib.PadGain{Gain: slices.Repeat([]float32{1}, calib.Pads)}
	made.Gain[index] = 1.25
	body, err := made.MarshalBinary()
	if err != nil {
		log.Fatal(err)
	}

	var read calib.PadGain
	if err := read.UnmarshalBinary(body); err != nil {
		log.Fatal(err)
	}
	fmt.Println(read.Gain[index : index+2])
	// Output: [1.25 1]
}
