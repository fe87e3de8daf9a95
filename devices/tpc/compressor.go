package tpc

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/driftline-dpl/driftline/devices/tpc/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

// Compressor returns the definition of tpc-compressor.
func Compressor() dpl.Definition {
	return dpl.Define[compressor]("tpc-compressor", "Turns clusters, and their tracks if there are any, into the columns of a CTF.")
}

const syncWorkflow = `name: tpc-sync
devices:
  - name: tf-reader
    options: {refuse-unused: true}
  - name: tpc-clusterer
  - name: tpc-compressor
  - name: ctf-writer
`

type compressor struct {
	Clusters   dpl.Input[tpcdata.Clusters]    `data:"TPC/CLUSTERS"`
	Tracks     dpl.Input[tpcdata.Tracks]      `data:"TPC/TRACKS,optional"`
	Triggers   dpl.Input[tpcdata.Triggers]    `data:"TPC/TRIGGERS,optional"`
	Compressed dpl.Output[tpcdata.Compressed] `data:"TPC/COMPCLUSTERS"`

	Bz        float32 `option:"bz" flag:"bz" required:"true" help:"The solenoid field in kG, with its sign."`
	Orbits    int     `option:"orbits" flag:"orbits" required:"true" help:"The orbits in a timeframe."`
	Triggered bool    `option:"triggered" default:"false" help:"Record that the readout is triggered, in place of the timeframe's length."`
	compress.EncodeSettings

	threads  int
	encoding compress.Encoding
}

func (c *compressor) Declare() error {
	if !(math.Abs(float64(c.Bz)) < -tpcdata.NotRecorded) {
		return fmt.Errorf("--bz is %v; give the field in kG", c.Bz)
	}
	if c.Orbits < 1 || c.Orbits > geometry.MaxOrbits {
		return fmt.Errorf("--orbits is %d; a timeframe has 1 to %d", c.Orbits, geometry.MaxOrbits)
	}
	return c.Validate()
}

func (c *compressor) Configure(_ context.Context, setup *dpl.Setup) error {
	const tracksPort = 1
	if c.Rejection == compress.RejectJunkAndUnowned && len(setup.Inputs[tracksPort]) == 0 {
		return errors.New("rejection 2 would drop every cluster, because no device makes TPC/TRACKS")
	}
	c.threads = setup.Threads
	return nil
}

func (c *compressor) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := compress.Timeframe{Clusters: c.Clusters.Get(tf), Bz: c.Bz, MaxTimeBin: int32(geometry.MaxTimeBin(c.Orbits))}
	if c.Triggered {
		in.MaxTimeBin = triggeredLength
	}
	if c.Tracks.Present(tf) {
		in.Tracks = c.Tracks.Get(tf)
	}
	if err := c.encoding.Plan(in, c.EncodeSettings, c.threads); err != nil {
		tf.Fail(err)
		return nil
	}
	n, triggers := c.encoding.Size(), c.Triggers.Get(tf)
	out, err := c.Compressed.MakeUnzeroed(ctx, tf, n.Tracks, n.Attached, n.Residuals, n.Unattached, n.Rows, len(triggers.Orbit))
	if err != nil {
		return err
	}
	copy(out.Triggers.Orbit, triggers.Orbit)
	copy(out.Triggers.BunchCrossing, triggers.BunchCrossing)
	copy(out.Triggers.Type, triggers.Type)
	losses, err := c.encoding.Write(out)

	count := func(name string, n int, applies bool) {
		if applies {
			tf.Count(name, int64(n))
		}
	}
	count("attached_clusters", n.Attached, in.Tracks != nil)
	count("dropped_junk_clusters", losses.JunkClusters, c.Rejection != compress.RejectNothing)
	count("dropped_unowned_clusters", losses.UnownedClusters, c.Rejection == compress.RejectJunkAndUnowned)
	count("rounded_charges", losses.RoundedCharges, c.ChargeBits > 0)
	count("rounded_widths", losses.RoundedWidths, c.WidthBits > 0)
	return err
}
