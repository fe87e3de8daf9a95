package transport

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/suggest"
)

// receiver is the source of a workflow that takes what senders send. It is the hub of its channel, and the only node.
type receiver struct {
	inlet
	Data    []string `option:"data" required:"true" help:"The descriptor of an output that the senders send. A device of this program must declare it."`
	Senders uint16   `option:"senders" required:"true" help:"The stream ends when this many nodes have joined and all have ended or died; with 0, when the run is stopped."`

	hub *hub
}

// known has the devices of the program, whose outputs give a receiver its types.
var known []dpl.Definition

func (r *receiver) Declare() error {
	if len(r.Data) == 0 {
		return nil // only a sketch lacks it
	}
	var outputs []port.Output
	var names []string
	for _, definition := range known {
		for _, output := range port.Unseal(definition).Sketch().Outputs {
			outputs, names = append(outputs, output), append(names, string(output.Descriptor))
		}
	}
	for _, text := range r.Data {
		descriptor, err := port.ParseDescriptor(text)
		if err != nil {
			return &port.OptionError{Option: "data", Reason: err.Error()}
		}
		origin, description, _ := descriptor.Fields()
		at := slices.Index(names, string(descriptor))
		if at < 0 { // subSpecs of one description share its type
			at = slices.Index(names, origin+"/"+description)
		}
		if at < 0 || outputs[at].Cadence == port.Kept {
			return &port.OptionError{Option: "data", Reason: fmt.Sprintf("no device of this program sends %s%s", descriptor, suggest.Hint(string(descriptor), names))}
		}
		r.addOutput(descriptor, outputs[at].Schema, string(outputs[at].Cadence))
	}
	return r.settle(dataChannel)
}

func (r *receiver) Configure(context.Context, *dpl.Setup) error {
	for i := range r.Outputs {
		if !r.Outputs[i].Wanted() {
			return fmt.Errorf("no device takes %s, so what the senders send would be lost", r.kinds[i].descriptor)
		}
	}
	return nil
}

func (r *receiver) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	_ = r.Close() // it cannot fail
	session, err := r.connect(run)
	if err != nil {
		return nil, err
	}
	if r.hub, err = session.startHub(assign.Config{Expected: int(r.Senders), Late: r.Timeout}); err != nil {
		return nil, err
	}
	intake, err := r.start(run, session, "receiver")
	return &receiverRun{intake, r.hub}, err
}

// Close waits for the senders to have their releases.
func (r *receiver) Close() error {
	if r.hub != nil {
		r.hub.close()
		r.hub = nil
	}
	return r.inlet.Close()
}

type receiverRun struct {
	intake *intake
	hub    *hub
}

func (r *receiverRun) Process(ctx context.Context, tf *dpl.Timeframe) error {
	take, err := r.intake.next(tf, r.hub.stop)
	progress := r.hub.collect(tf)
	var skips skips
	for _, account := range progress.accounts {
		if account.SkippedBy != "" {
			skips.add(tf, &account)
		} else if account.Place.Node == "" {
			tf.BadInput(fmt.Errorf("the data for counter %d did not arrive: %s", account.Identity.Counter, strings.Join(account.Causes, "; ")))
		}
	}
	if skips.report(tf); skips.total > 0 {
		tf.Count(notAdmitted, skips.total)
	}
	if err != nil {
		return cmp.Or(progress.err, err)
	}
	if len(take.Pieces) > 0 {
		take.Identity.Source = take.Pieces[0].Sender
	}
	_, err = r.intake.receive(ctx, tf, take)
	return err
}
