package ctf

import (
	"fmt"
	"strings"
)

// Header says which timeframe an entry holds.
type Header struct {
	Run        uint64
	CreatedMs  uint64 // since 1970
	FirstOrbit uint32
	Counter    uint32
}

// Detectors is a set of ALICE's detectors, with a bit for each of O2's numbers.
type Detectors uint32

const tpcNumber = 1

// TPC is the set of the TPC alone.
const TPC Detectors = 1 << tpcNumber

var detectorNames = strings.Fields("ITS TPC TRD TOF PHS CPV EMC HMP MFT MCH MID ZDC FT0 FV0 FDD TST CTP FOC")

func (d Detectors) String() string {
	var names []string
	for number := range 32 {
		switch {
		case d>>number&1 == 0:
		case number < len(detectorNames):
			names = append(names, detectorNames[number])
		default:
			names = append(names, fmt.Sprint("detector ", number))
		}
	}
	return strings.Join(names, ", ")
}

// Version is that of the entropy coder.
type Version struct{ Major, Minor uint8 }

var (
	version10 = Version{1, 0}
	version01 = Version{0, 1}
)

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// combinedFlag is the bit of the TPC header's flags that says that pairs of columns share a block.
const combinedFlag = 1
