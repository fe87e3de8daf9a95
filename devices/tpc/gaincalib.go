package tpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/driftline-dpl/driftline/devices/calibration"
	"github.com/driftline-dpl/driftline/devices/calibration/timeslot"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/gainfit"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

var gainCalibDevice = dpl.Define[gainCalib]("tpc-gain-calib", "Measures the pads' gains from cluster charges, and makes a new PadGainFull for each time slot.")

// gainCalibWorkflow merges with any workflow that makes TPC/CLUSTERS.
const gainCalibWorkflow = `name: tpc-gain-calib
devices:
  - name: tpc-gain-calib
    threads: 1
  - name: ccdb-populator
    threads: 1
`

type gainCalib struct {
	Clusters dpl.Input[tpcdata.Clusters]     `data:"TPC/CLUSTERS"`
	Applied  dpl.Condition[calib.PadGain]    `ccdb:"TPC/Calib/PadGainFull,optional"`
	Gains    dpl.Output[calibration.Objects] `data:"CLP/TPC_PadGainFull,summary"`

	timeslot.Options
	MinClusters    uint32        `option:"min-clusters" default:"5000" help:"A GEM stack with fewer clusters in a slot keeps its gains. A slot without any to measure is merged into the next."`
	ValidFor       time.Duration `option:"valid-for" default:"24h" help:"How long a map stays valid after its slot."`
	StoredClusters bool          `option:"stored-clusters" default:"false" help:"Accept clusters from files, on your word that they were found with the gains that --ccdb gives, or with none if there is no --ccdb."`
}

func (g *gainCalib) Declare() error {
	if g.ValidFor < 0 {
		return fmt.Errorf("option valid-for is %v, but cannot be negative", g.ValidFor)
	}
	return nil
}

func (g *gainCalib) Configure(_ context.Context, setup *dpl.Setup) error {
	if setup.Replicas > 1 {
		return errors.New("it cannot be replicated, since a slot must have all its timeframes")
	}
	return nil
}

func (g *gainCalib) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	return &gainCalibRun{gainCalib: g, slots: timeslot.Slots[gainfit.Charges]{
		Options: g.Options, Merge: (*gainfit.Charges).Merge,
		Enough: func(charges *gainfit.Charges) bool { return charges.Enough(int64(g.MinClusters)) },
	}}, g.checkApplied(run)
}

// checkApplied refuses clusters that may have been found with other gains than the condition's:
// the new map would then be wrong, and nothing in it would show that.
func (g *gainCalib) checkApplied(run *dpl.Run) error {
	var devices map[string]struct {
		Type    string
		Options struct{ Gain []string }
	}
	_ = json.Unmarshal([]byte(run.Provenance["driftline.devices"]), &devices) // without it, no clusterer is known
	found := g.StoredClusters
	for name, device := range devices {
		if device.Type != "tpc-clusterer" {
			continue
		}
		if found = true; len(device.Options.Gain) > 0 {
			return fmt.Errorf("%s takes its gains from a file, which cannot be folded into a new map; give them with --ccdb", name)
		}
	}
	if !found {
		return errors.New("no tpc-clusterer runs, so the gains that the clusters were found with are unknown; " +
			"if they are those that --ccdb gives, or 1 without it, set the option stored-clusters=true")
	}
	return nil
}

type gainCalibRun struct {
	*gainCalib
	slots   timeslot.Slots[gainfit.Charges]
	applied *gainfit.Applied
}

func (r *gainCalibRun) Process(ctx context.Context, tf *dpl.Timeframe) (err error) {
	if gains, changed := r.Applied.Get(tf); changed || r.applied == nil {
		r.applied = gainfit.NewApplied(gains)
	}
	complete := r.slots.Add(tf, func(charges *gainfit.Charges) { err = charges.Add(r.Clusters.Get(tf), r.applied) })
	if err != nil {
		tf.Damage(err) // a failure would drop the maps of other slots with it
	}
	return r.publish(ctx, tf, complete)
}

func (r *gainCalibRun) Finish(ctx context.Context, tf *dpl.Timeframe) error {
	return r.publish(ctx, tf, r.slots.Finish(tf))
}

func (r *gainCalibRun) publish(ctx context.Context, tf *dpl.Timeframe, slots []*timeslot.Slot[gainfit.Charges]) error {
	var objects []calibration.Object
	for _, slot := range slots {
		result := slot.Data.Fit(int64(r.MinClusters))
		body, err := result.MarshalBinary()
		if err != nil {
			return err
		}
		objects = append(objects, calibration.Object{
			Path: calib.PadGainPath, Class: calib.PadGainClass, Run: slot.Run, From: slot.From, Until: slot.Until + r.ValidFor.Milliseconds(), Body: body,
			Metadata: map[string]string{
				"timeframes": strconv.FormatInt(slot.Timeframes, 10), "clusters": strconv.FormatInt(result.Clusters, 10), "stacks": strconv.FormatInt(result.Stacks, 10),
			},
		})
	}
	return calibration.Publish(ctx, tf, &r.Gains, objects...)
}
