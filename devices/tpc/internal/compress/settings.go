package compress

import (
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

const allModes = tpcdata.ModeTruncation | tpcdata.ModeDifferences | tpcdata.ModeTrackModel

// EncodeSettings says how clusters are stored. Only rounding and rejection lose anything.
type EncodeSettings struct {
	Mode       uint8   `option:"mode" default:"7" key:"GPU_rec_tpc.compressionTypeMask" help:"Sum of 1 (allow rounding), 2 (store differences) and 4 (attach clusters to tracks)."`
	SortOrder  uint8   `option:"sort-order" default:"0" key:"GPU_rec_tpc.compressionSortOrder" help:"Order of unattached clusters: 0 time, 1 pad, 2 coarse time then pad, 3 coarse pad then time, 4 as given."`
	ChargeBits uint8   `option:"charge-bits" default:"0" key:"GPU_rec_tpc.sigBitsCharge" help:"Round charges to this many significant bits; 0 keeps all. O2 uses 4."`
	WidthBits  uint8   `option:"width-bits" default:"0" key:"GPU_rec_tpc.sigBitsWidth" help:"Round widths to this many significant bits; 0 keeps all. O2 uses 3."`
	Rejection  uint8   `option:"rejection" default:"0" key:"GPU_rec_tpc.rejectionStrategy" help:"Drop for good: 0 nothing, 1 junk clusters of tracks, 2 also clusters of no track. O2 uses 1."`
	JunkQPt    float32 `option:"junk-q-pt" default:"20" key:"GPU_rec_tpc.rejectQPtB5" help:"Clusters of tracks beyond this q/pT in c/GeV, scaled to the nominal field, are junk."`
}

// Values of [EncodeSettings.SortOrder].
const (
	SortByTime = iota
	SortByPad
	SortByCoarseTime // then by pad
	SortByCoarsePad  // then by time
	SortNothing
)

// Values of [EncodeSettings.Rejection].
const (
	RejectNothing = iota
	RejectJunk
	RejectJunkAndUnowned
)

// Lossless returns the default settings.
func Lossless() EncodeSettings { return EncodeSettings{Mode: allModes, JunkQPt: 20} }

// Validate refuses settings that mean nothing.
func (s EncodeSettings) Validate() error {
	switch {
	case s.Mode > allModes:
		return fmt.Errorf("mode is %d, but must be a sum of 1, 2 and 4", s.Mode)
	case s.SortOrder > SortNothing:
		return fmt.Errorf("sort-order is %d, but must be from 0 to %d", s.SortOrder, SortNothing)
	case s.Rejection > RejectJunkAndUnowned:
		return fmt.Errorf("rejection is %d, but must be from 0 to %d", s.Rejection, RejectJunkAndUnowned)
	case !(s.JunkQPt > 0):
		return fmt.Errorf("junk-q-pt is %v, but must be positive", s.JunkQPt)
	}
	return nil
}

// DecodeSettings says how decoded clusters are changed.
type DecodeSettings struct {
	TimeShift float32 `option:"time-shift" default:"0" key:"GPU_rec_tpc.clustersShiftTimebins" help:"Add this many time bins to every cluster, staying within the timeframe."`
}

// Validate refuses settings that mean nothing.
func (s DecodeSettings) Validate() error {
	if !(abs(s.TimeShift) <= math.MaxFloat32) {
		return fmt.Errorf("time-shift is %v, but must be finite", s.TimeShift)
	}
	return nil
}
