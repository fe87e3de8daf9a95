package cluster

import (
	"fmt"
	"math"
	"reflect"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// Settings are everything that decides which clusters are found, apart from the gain.
// Charges are in ADC counts. The key tag gives O2's name for each.
type Settings struct {
	Orbits    int  `default:"256"`   // pages beyond this length of a timeframe are skipped as out of time
	Triggered bool `default:"false"` // the readout is triggered, as in laser runs, and ends with time bin 600

	QMaxCutoff           uint8 `option:"q-max-cutoff" default:"3" key:"GPU_rec_tpc.cfQMaxCutoff" help:"A peak must exceed this charge."`
	QTotCutoff           uint8 `option:"q-tot-cutoff" default:"5" key:"GPU_rec_tpc.cfQTotCutoff" help:"A cluster must exceed this total charge."`
	QMaxCutoffSingleTime uint8 `option:"q-max-cutoff-single-time" default:"0" key:"GPU_rec_tpc.cfQMaxCutoffSingleTime" help:"The peak of a cluster in one time bin must exceed this charge."`
	QMaxCutoffSinglePad  uint8 `option:"q-max-cutoff-single-pad" default:"0" key:"GPU_rec_tpc.cfQMaxCutoffSinglePad" help:"The peak of a cluster on one pad must exceed this charge."`
	InnerThreshold       uint8 `option:"inner-threshold" default:"0" key:"GPU_rec_tpc.cfInnerThreshold" help:"A cluster reaches beyond a neighbour of its peak only if that exceeds this charge."`
	MinSplitNum          uint8 `option:"min-split-num" default:"1" key:"GPU_rec_tpc.cfMinSplitNum" help:"A cluster with this many shared samples is flagged as split."`
	ValleyDepth          uint8 `option:"noise-suppression-epsilon" default:"10" key:"GPU_rec_tpc.cfNoiseSuppressionEpsilon" help:"A peak near a higher one needs a valley deeper than this between them."`
	ValleyDepthRelative  uint8 `option:"noise-suppression-epsilon-relative" default:"76" key:"GPU_rec_tpc.cfNoiseSuppressionEpsilonRelative" help:"That valley must also be deeper than this many 255ths of the peak."`

	NoisyRate       uint16 `option:"noisy-pad-rate" default:"500" key:"GPU_rec_tpc.maxTimeBinAboveThresholdIn1000Bin" help:"A pad with charge in this many of 1000 time bins is noisy; 0 turns the test off."`
	NoisyRun        uint16 `option:"noisy-pad-run" default:"200" key:"GPU_rec_tpc.maxConsecTimeBinAboveThreshold" help:"A pad with charge in this many consecutive time bins is noisy; 0 turns the test off."`
	NoisySaturation uint16 `option:"noisy-pad-saturation" default:"700" key:"GPU_rec_tpc.noisyPadSaturationThreshold" help:"A pad that reaches this charge is not noisy; 0 turns the exception off."`
	NoisyQuickCheck bool   `option:"noisy-pads-quick-check" default:"true" key:"GPU_rec_tpc.noisyPadsQuickCheck" help:"Look for noisy pads only in the first fragment."`

	ShiftTimeBins  float32 `option:"shift-time-bins" default:"0" key:"GPU_rec_tpc.clustersShiftTimebinsClusterizer" help:"Subtract this from every cluster's time, and drop the clusters before it."`
	FragmentLength int     `option:"fragment-length" default:"4000" key:"GPU_proc.overrideClusterizerFragmentLen" help:"Time bins in a fragment, over which noisy pads are judged. O2 uses 4000 on a GPU and 1000 on few CPU threads."`
}

// DefaultSettings returns O2's defaults, for continuous timeframes of any length.
func DefaultSettings() Settings {
	var s Settings
	for field, value := range reflect.ValueOf(&s).Elem().Fields() {
		if _, err := fmt.Sscan(field.Tag.Get("default"), value.Addr().Interface()); err != nil {
			panic(fmt.Sprintf("default of %s: %v", field.Name, err))
		}
	}
	return s
}

// Validate returns an error that names the first setting out of range.
func (s *Settings) Validate() error {
	const (
		minFragment, maxFragment = 3 * margin, 32760
		maxShift                 = 1 << 18 // the range of a cluster's time
	)
	switch {
	case s.Orbits < 1 || s.Orbits > geometry.MaxOrbits:
		return fmt.Errorf("orbits is %d, but must be from 1 to %d", s.Orbits, geometry.MaxOrbits)
	case s.FragmentLength < minFragment || s.FragmentLength > maxFragment || s.FragmentLength%8 != 0:
		return fmt.Errorf("fragment-length is %d, but must be a multiple of 8 from %d to %d", s.FragmentLength, minFragment, maxFragment)
	case !(math.Abs(float64(s.ShiftTimeBins)) <= maxShift):
		return fmt.Errorf("shift-time-bins is %v, but must be from %d to %d", s.ShiftTimeBins, -maxShift, maxShift)
	}
	return nil
}

// LastBin returns the latest time bin that a page may reach.
func (s *Settings) LastBin() int {
	const lastTriggeredBin = 600
	if s.Triggered {
		return lastTriggeredBin
	}
	return max(geometry.MaxTimeBin(s.Orbits), s.FragmentLength)
}

func (s *Settings) cuts() cuts {
	return cuts{
		peak:         perADC * int32(s.QMaxCutoff),
		gate:         perADC * int32(s.InnerThreshold),
		singleTime:   perADC * int32(s.QMaxCutoffSingleTime),
		singlePad:    perADC * int32(s.QMaxCutoffSinglePad),
		total:        int32(s.QTotCutoff),
		minSplit:     int32(s.MinSplitNum),
		valley:       perADC * int32(s.ValleyDepth),
		valleyFactor: int32(s.ValleyDepthRelative),
		shift:        s.ShiftTimeBins,
	}
}
