package tpc

import (
	"cmp"
	"context"
	"fmt"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/accel"
	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cluster"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/gpu"
)

// clustererDevice returns the definition of tpc-clusterer.
func clustererDevice() dpl.Definition {
	return dpl.Define[clusterer]("tpc-clusterer", "Decodes the TPC's zero-suppressed pages and finds clusters.")
}

type clusterer struct {
	Raw      dpl.Input[rawdata.Blocks]    `data:"TPC/RAWDATA"`
	Clusters dpl.Output[tpcdata.Clusters] `data:"TPC/CLUSTERS"`
	Triggers dpl.Output[tpcdata.Triggers] `data:"TPC/TRIGGERS"`
	Digits   dpl.Output[tpcdata.Digits]   `data:"TPC/DIGITS"`

	PadGainFull dpl.Condition[calib.PadGain]  `ccdb:"TPC/Calib/PadGainFull"`
	GRPECS      dpl.Condition[payload.GRPECS] `ccdb:"GLO/Config/GRPECS,per-run"`
	Wiring      dpl.Condition[calib.PadMap]   `ccdb:"TPC/Config/PadMap,optional"`

	PadMap string `option:"pad-map" effect:"content" flag:"pad-map" help:"The folder with O2's four wiring tables. ZS formats 3 and 4 need it, or the condition that it replaces."`
	Gain   string `option:"gain" effect:"content" help:"A file with a 16-bit gain code for each pad. It replaces the condition PadGainFull. Without either, every gain is 1."`
	Plain  bool   `option:"plain" effect:"none" default:"false" help:"Use no vector instructions. The result is the same."`
	readout
	cluster.Settings
	accel.Options

	*clustering
	gpu   *accel.GPU
	onGPU *cluster.GPU
}

// clustering is the finder with what it was made from. It outlasts runs, and changes only when conditions do.
type clustering struct {
	config cluster.Config
	finder *cluster.Finder
}

func (c *clusterer) Declare() (err error) {
	length := c.byOptions()
	c.Settings.Orbits, c.Settings.Triggered = length.orbits, length.triggered
	if err := cmp.Or(c.declare(&c.GRPECS), c.Validate()); err != nil {
		return err
	}
	c.clustering = &clustering{config: cluster.Config{Settings: c.Settings, Plain: c.Plain}}
	if c.Gain != "" {
		c.PadGainFull.Skip()
	}
	if c.PadMap != "" {
		c.Wiring.Skip()
		c.config.Wiring, err = geometry.ReadWiring(c.PadMap)
	}
	return err
}

func (c *clusterer) Configure(ctx context.Context, setup *dpl.Setup) (err error) {
	config := c.config
	config.Threads = setup.Threads
	if c.Gain != "" {
		if config.Gain, err = cluster.ReadGain(c.Gain); err != nil {
			return fmt.Errorf("option gain: %w", err)
		}
	}
	if err := c.use(config); err != nil {
		return err
	}
	c.gpu, err = c.Open(ctx, setup, cluster.Stage(c.Settings), func(module *gpu.Module) (err error) {
		c.onGPU, err = cluster.NewGPU(module)
		return err
	})
	return err
}

func (c *clusterer) Close() error { return c.gpu.Close() }

// use makes the finder.
func (c *clusterer) use(config cluster.Config) (err error) {
	c.config = config
	c.finder, err = cluster.New(config)
	return err
}

// followConditions makes a new finder if a timeframe's conditions differ from those in use.
func (c *clusterer) followConditions(tf *dpl.Timeframe) error {
	length, err := c.length(tf, &c.GRPECS)
	if err != nil {
		return err
	}
	config := c.config
	config.Settings.Orbits, config.Settings.Triggered = length.orbits, length.triggered
	if gain, changed := c.PadGainFull.Get(tf); changed && gain != nil {
		config.Gain = keepIfEqual(config.Gain, (*cluster.Gain)(gain.Codes()))
	}
	if padMap, changed := c.Wiring.Get(tf); changed && padMap == nil {
		config.Wiring = nil
	} else if changed {
		wiring, err := padMap.Wiring()
		if err != nil {
			return err
		}
		config.Wiring = keepIfEqual(config.Wiring, wiring)
	}
	if config == c.config {
		return nil
	}
	return c.use(config)
}

func keepIfEqual[T comparable](old, fresh *T) *T {
	if old != nil && *old == *fresh {
		return old
	}
	return fresh
}

func (c *clusterer) Process(ctx context.Context, tf *dpl.Timeframe) error {
	if err := c.followConditions(tf); err != nil {
		return err
	}
	raw := c.Raw.Get(tf)
	payloads := make([]zs.Payload, raw.Len())
	for i := range payloads {
		payloads[i] = zs.Payload{Data: raw.Payload.Row(i), Offset: raw.FileOffset[i]}
	}
	index := c.finder.Index(payloads, tf.FirstOrbit)
	if err := c.checkWiring(index, raw.Mark); err != nil {
		return err
	}

	bound, found := index.Samples(), 0
	out := cluster.Output{Clusters: func(rows int) (*tpcdata.Clusters, error) {
		found = rows
		return c.Clusters.MakeUnzeroed(ctx, tf, rows)
	}}
	if err := c.Clusters.Reserve(tf, bound); err != nil {
		return err
	}
	if c.Digits.Wanted() {
		out.Digits = func(rows int) (*tpcdata.Digits, error) { return c.Digits.MakeUnzeroed(ctx, tf, rows) }
		if err := c.Digits.Reserve(tf, bound); err != nil {
			return err
		}
	}
	onGPU := func() error { return c.finder.RunOn(ctx, c.onGPU, index, out) }
	if err := c.gpu.Process(tf, onGPU, func() error { return c.finder.Run(ctx, index, out) }); err != nil {
		return err
	}
	tf.Count("clusters", int64(found))

	if pages := index.Foreign(); pages > 0 {
		tf.Count("tpc_pages_not_zs", int64(pages))
		tf.Note("TPC pages that are not zero-suppressed data, such as IDC, SAC or unprocessed link data, give no clusters.")
	}
	for _, fault := range index.Faults() {
		tf.Damage(fault)
	}
	triggers := index.Triggers()
	for i, orbit := range triggers.Orbit {
		tf.AddTriggers(dpl.Trigger{Orbit: orbit, BunchCrossing: triggers.BunchCrossing[i], Type: triggers.Type[i]})
	}
	return c.Triggers.Put(ctx, tf, triggers)
}

// checkWiring refuses link-based data unless the map may be the right one.
func (c *clusterer) checkWiring(index *zs.Index, mark uint64) error {
	switch {
	case !index.NeedsWiring():
		return nil
	case c.config.Wiring != nil:
		return c.config.Wiring.Check(mark)
	case mark != 0:
		return fmt.Errorf("ZS format %d: %w; give --pad-map the pad-map folder that the simulator wrote beside the data",
			index.Format(), zs.ErrNoWiring)
	}
	return fmt.Errorf("ZS format %d: %w; give --pad-map the folder with O2's four tables, $O2_ROOT/share/Detectors/TPC/files, "+
		"or store them as the condition %s", index.Format(), zs.ErrNoWiring, calib.PadMapPath)
}
