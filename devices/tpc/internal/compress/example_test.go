package compress_test

import (
	"fmt"
	"log"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

func ExampleEncoding() {
	clusters := &tpcdata.Clusters{
		Sector: []uint8{4, 4}, Row: []uint8{9, 9}, Time: []uint32{6500, 6400}, Pad: []uint16{640, 700},
		SigmaTime: []uint8{19, 20}, SigmaPad: []uint8{16, 14}, QMax: []uint16{31, 40}, QTot: []uint16{90, 123}, Flags: []uint8{0, 0},
	}
	var encoding compress.Encoding
	if err := encoding.Plan(compress.Timeframe{Clusters: clusters, Bz: -5.00668, MaxTimeBin: 892}, compress.Lossless(), 1); err != nil {
		log.Fatal(err)
	}
	columns := tpcdata.NewCompressed(encoding.Size())
	if _, err := encoding.Write(columns); err != nil {
		log.Fatal(err)
	}
	fmt.Println("stored:", columns.Unattached.TimeDiff)

	if _, err := compress.Decode(clusters, columns, compress.DecodeSettings{}, 1); err != nil {
		log.Fatal(err)
	}
	fmt.Println("decoded:", clusters.Time)
	// Output:
	// stored: [6400 100]
	// decoded: [6400 6500]
}
