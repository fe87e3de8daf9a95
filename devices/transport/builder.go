package transport

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/devices/internal/unused"
	"github.com/driftline-dpl/driftline/devices/raw"
	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
)

// tfBuilder is the source of a processing node. It has the outputs of tf-reader.
type tfBuilder struct {
	inlet
	unused.Options
}

func (b *tfBuilder) Declare() error {
	for _, output := range port.Unseal(raw.Module.Devices[0]).Sketch().Outputs {
		b.addOutput(output.Descriptor, output.Schema, "")
	}
	return b.settle(timeframesChannel)
}

func (b *tfBuilder) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	_ = b.Close() // it cannot fail
	session, err := b.connect(run, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	intake, err := b.start(run, session, "tf-assigner")
	return &tfBuilderRun{intake: intake, leftovers: b.Options}, err
}

type tfBuilderRun struct {
	intake    *intake
	leftovers unused.Options
}

func (r *tfBuilderRun) Process(ctx context.Context, tf *dpl.Timeframe) error {
	take, err := r.intake.next(tf, r.intake.leave)
	if err != nil {
		return err
	}
	take.Identity.Source = sourceOf(r.intake.Node, take.RepeatOf)
	outputs, err := r.intake.receive(ctx, tf, take)
	if err != nil {
		return err
	}
	var wanted, unwanted []*rawdata.Blocks
	for i, data := range outputs {
		if data == nil {
			continue
		}
		blocks, err := dpl.As[rawdata.Blocks](data)
		if err != nil {
			return err
		}
		if r.intake.Outputs[i].Wanted() {
			wanted = append(wanted, blocks)
		} else {
			unwanted = append(unwanted, blocks)
		}
	}
	if err := r.leftovers.Settle(tf, wanted, unwanted); err != nil {
		return fmt.Errorf("the timeframe with counter %d %w", tf.Counter, err)
	}
	return nil
}

// sourceOf is the column source of a timeframe that was assigned. It shows where a duplicate may be.
func sourceOf(place string, repeatOf assign.Place) string {
	if repeatOf.Node == "" {
		return place
	}
	return place + ", repeat of " + repeatOf.String()
}
