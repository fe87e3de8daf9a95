package tpc

import (
	"context"
	"errors"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

// compressorDevice returns the definition of tpc-compressor.
func compressorDevice() dpl.Definition {
	return dpl.Define[compressor]("tpc-compressor", "Turns clusters, and their tracks if there are any, into the columns of a CTF.")
}

const syncWorkflow = `name: tpc-sync
devices:
  - name: tf-reader
    options: {refuse-unused: true}
  - name: tpc-clusterer
  - name: tpc-drift-map
  - name: tpc-tracker
  - name: tpc-compressor
  - name: ctf-writer
`

type compressor struct {
	Clusters   dpl.Input[tpcdata.Clusters]    `data:"TPC/CLUSTERS"`
	Tracks     dpl.Input[tpcdata.Tracks]      `data:"TPC/TRACKHITS,optional"`
	Triggers   dpl.Input[tpcdata.Triggers]    `data:"TPC/TRIGGERS,optional"`
	Compressed dpl.Output[tpcdata.Compressed] `data:"TPC/COMPCLUSTERS"`

	GRPMagField dpl.Condition[payload.GRPMagField] `ccdb:"GLO/Config/GRPMagField"`
	GRPECS      dpl.Condition[payload.GRPECS]      `ccdb:"GLO/Config/GRPECS,per-run"`

	solenoid
	readout
	compress.EncodeSettings

	threads  int
	encoding compress.Encoding
}

func (c *compressor) Declare() error {
	return errors.Join(c.solenoid.declare(&c.GRPMagField), c.readout.declare(&c.GRPECS), c.Validate())
}

func (c *compressor) Configure(_ context.Context, setup *dpl.Setup) error {
	const tracksPort = 1
	if c.Rejection == compress.RejectJunkAndUnowned && len(setup.Inputs[tracksPort]) == 0 {
		return errors.New("rejection 2 would drop every cluster, because no device makes TPC/TRACKHITS")
	}
	c.threads = setup.Threads
	return errors.Join(c.solenoid.require(setup), c.readout.require(setup))
}

func (c *compressor) Process(ctx context.Context, tf *dpl.Timeframe) error {
	length, err := c.length(tf, &c.GRPECS)
	if err != nil {
		return err
	}
	in := compress.Timeframe{Clusters: c.Clusters.Get(tf), Bz: c.field(tf, &c.GRPMagField), MaxTimeBin: length.maxTimeBin()}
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
