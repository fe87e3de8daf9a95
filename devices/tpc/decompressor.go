package tpc

import (
	"context"
	"fmt"

	"github.com/driftline-dpl/driftline/devices/tpc/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

// Decompressor returns the definition of tpc-decompressor.
func Decompressor() dpl.Definition {
	return dpl.Define[decompressor]("tpc-decompressor", "Turns the columns of a CTF into clusters.")
}

const decodeWorkflow = `name: tpc-decode
devices:
  - name: ctf-reader
  - name: tpc-decompressor
  - name: arrow-writer
    inputs: {data: TPC/CLUSTERS}
`

type decompressor struct {
	Compressed dpl.Input[tpcdata.Compressed] `data:"TPC/COMPCLUSTERS"`
	Clusters   dpl.Output[tpcdata.Clusters]  `data:"TPC/CLUSTERS"`
	Triggers   dpl.Output[tpcdata.Triggers]  `data:"TPC/TRIGGERS"`
	Field      dpl.Output[tpcdata.Field]     `data:"TPC/FIELD"`

	compress.DecodeSettings

	threads int
}

func (d *decompressor) Declare() error { return d.Validate() }

func (d *decompressor) Configure(_ context.Context, setup *dpl.Setup) error {
	d.threads = setup.Threads
	return nil
}

func (d *decompressor) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := d.Compressed.Get(tf)
	out, err := d.Clusters.MakeUnzeroed(ctx, tf, in.Len())
	if err != nil {
		return err
	}
	decoded, err := compress.Decode(out, in, d.DecodeSettings, d.threads)
	if err != nil {
		tf.Fail(err)
		return nil
	}
	if decoded.Lost > 0 {
		tf.Damage(fmt.Errorf("%d of %d clusters are lost, and others misplaced, because the track model failed: "+
			"the data is corrupt, or was not encoded with a field of %v kG", decoded.Lost, in.Len(), in.Bz))
		tf.Count("lost_clusters", int64(decoded.Lost))
		if _, err := d.Clusters.MakeUnzeroed(ctx, tf, decoded.Clusters); err != nil {
			return err
		}
	}
	tf.Count("clusters", int64(decoded.Clusters))
	if err := d.Field.Put(ctx, tf, &tpcdata.Field{Bz: in.Bz}); err != nil {
		return err
	}
	return d.Triggers.Put(ctx, tf, &in.Triggers)
}
