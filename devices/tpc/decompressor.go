package tpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/driftline-dpl/driftline/devices/accel"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/gpu"
)

// decompressorDevice returns the definition of tpc-decompressor.
func decompressorDevice() dpl.Definition {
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
	accel.Options

	threads int
	gpu     *accel.GPU
	onGPU   *compress.GPUDecoder
}

func (d *decompressor) Declare() error { return d.Validate() }

func (d *decompressor) Configure(ctx context.Context, setup *dpl.Setup) (err error) {
	d.threads = setup.Threads
	d.gpu, err = d.Open(ctx, setup, compress.DecodeStage(d.DecodeSettings), func(module *gpu.Module) (err error) {
		d.onGPU, err = compress.NewGPUDecoder(module, d.DecodeSettings)
		return err
	})
	return err
}

func (d *decompressor) Close() error { return d.gpu.Close() }

func (d *decompressor) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := d.Compressed.Get(tf)
	out, err := d.Clusters.MakeUnzeroed(ctx, tf, in.Len())
	if err != nil {
		return err
	}
	var decoded compress.Decoded
	err = d.gpu.Process(tf, func() (err error) {
		decoded, err = d.onGPU.Decode(out, in, d.threads)
		return err
	}, func() (err error) {
		decoded, err = compress.Decode(out, in, d.DecodeSettings, d.threads)
		return err
	})
	if errors.Is(err, compress.ErrCorrupt) || errors.Is(err, compress.ErrUnknownConditions) {
		tf.Fail(err)
		return nil
	} else if err != nil {
		return err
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
