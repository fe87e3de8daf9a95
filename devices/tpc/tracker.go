package tpc

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/driftline-dpl/driftline/ccdb/payload"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/track"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/dpl"
)

// trackerDevice returns the definition of tpc-tracker.
func trackerDevice() dpl.Definition {
	return dpl.Define[tracker]("tpc-tracker", "Finds and fits tracks in the TPC's clusters.")
}

const tracksDevices = `devices:
  - name: ctf-reader
  - name: tpc-decompressor
  - name: tpc-drift-map
    options: {demand-distortions: true}
  - name: tpc-tracker
    options: {recorded-field: true}
  - name: track-writer
    type: arrow-writer
    inputs: {data: TPC/TRACKS}
`

const tracksWorkflow = "name: tpc-tracks\n" + tracksDevices

const asyncWorkflow = "name: tpc-async\n" + tracksDevices + `  - name: arrow-writer
    inputs: {data: TPC/CLUSTERS}
`

type tracker struct {
	Clusters dpl.Input[tpcdata.Clusters]      `data:"TPC/CLUSTERS"`
	DriftMap dpl.Input[tpcdata.DriftMap]      `data:"TPC/DRIFTMAP"`
	Field    dpl.Input[tpcdata.Field]         `data:"TPC/FIELD,optional"`
	Tracks   dpl.Output[tpcdata.FittedTracks] `data:"TPC/TRACKS"`
	Hits     dpl.Output[tpcdata.Tracks]       `data:"TPC/TRACKHITS"`

	GRPMagField dpl.Condition[payload.GRPMagField] `ccdb:"GLO/Config/GRPMagField"`

	solenoid
	RecordedField bool `option:"recorded-field" default:"false" help:"Take the field that each CTF records, from TPC/FIELD."`

	threads int
	tracker *track.Tracker
}

func (t *tracker) Declare() error {
	if t.RecordedField {
		t.GRPMagField.Skip()
	}
	if err := t.declare(&t.GRPMagField); err != nil || t.Bz == nil {
		return err
	}
	return track.CheckField(*t.Bz)
}

func (t *tracker) Configure(_ context.Context, setup *dpl.Setup) error {
	const fieldPort = 2
	// The heap is large and has hardly any pointers, so collecting it often costs little.
	debug.SetGCPercent(10)
	t.threads, t.tracker = setup.Threads, new(track.Tracker)
	if !t.RecordedField {
		return t.require(setup)
	}
	if len(setup.Inputs[fieldPort]) == 0 {
		return errors.New("option recorded-field needs TPC/FIELD, which tpc-decompressor makes")
	}
	return nil
}

func (t *tracker) Process(ctx context.Context, tf *dpl.Timeframe) error {
	in := track.Timeframe{Clusters: t.Clusters.Get(tf), DriftMap: t.DriftMap.Get(tf), Brief: !t.Tracks.Wanted()}
	switch {
	case t.Field.Present(tf):
		in.Bz = t.Field.Get(tf).Bz
	case t.RecordedField:
		return errors.New("TPC/FIELD is missing")
	default:
		in.Bz = t.field(tf, &t.GRPMagField)
	}
	in.Progress = tf.Progress
	if err := t.tracker.Find(ctx, in, t.threads); err != nil {
		tf.Fail(err)
		return ctx.Err()
	}
	size := t.tracker.Size()
	tf.Count("tracks", int64(size.Tracks))
	if t.Tracks.Wanted() {
		out, err := t.Tracks.MakeUnzeroed(ctx, tf, size.Tracks, size.Fitted)
		if err != nil {
			return err
		}
		t.tracker.WriteTracks(out)
	}
	if t.Hits.Wanted() {
		out, err := t.Hits.MakeUnzeroed(ctx, tf, size.Tracks, size.Hits, in.Clusters.Len())
		if err != nil {
			return err
		}
		t.tracker.WriteHits(out)
	}
	return nil
}
