package tpcdata_test

import (
	"fmt"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// A cluster is one index into all columns. Times and pads are in 64ths.
func ExampleClusters() {
	clusters := tpcdata.Clusters{
		Sector: []uint8{0, 0}, Row: []uint8{7, 8}, Time: []uint32{6400, 6432}, Pad: []uint16{640, 656},
		SigmaTime: []uint8{20, 0}, SigmaPad: []uint8{18, 0}, QMax: []uint16{30, 9}, QTot: []uint16{120, 9},
		Flags: []uint8{0, tpcdata.FlagSingle},
	}
	for i := range clusters.Len() {
		fmt.Println(float32(clusters.Time[i])/64, float32(clusters.Pad[i])/64, clusters.Flags[i]&tpcdata.FlagSingle != 0)
	}
	// Output:
	// 100 10 false
	// 100.5 10.25 true
}
