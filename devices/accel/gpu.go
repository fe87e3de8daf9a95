package accel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/gpu"
	"github.com/driftline-dpl/driftline/internal/port"
)

// GPU is a device's card, or the lack of one. It lasts over all runs.
type GPU struct {
	// device is nil while the CPU does the work.
	device   *gpu.Device
	optional bool
	name     string
}

// Open is for Configure. It takes the replica's card, has the stage pass its self-test there, and calls
// setUp with the module. Under --gpu auto, a failure of any of these is logged and means the CPU.
func (o *Options) Open(ctx context.Context, setup *dpl.Setup, stage gpu.Stage, setUp func(*gpu.Module) error) (*GPU, error) {
	g := &GPU{optional: o.GPU == auto, name: setup.Name}
	if err := o.check(); err != nil || o.GPU == off {
		return g, err
	}
	if g.optional && port.HooksOf(setup).Fallback != nil {
		// Before ROCm 7, a fault in a kernel aborts the process.
		defer port.HooksOf(setup).Fallback("gpu", off)()
	}
	err := g.open(ctx, o, setup, stage, setUp)
	if err == nil {
		return g, nil
	}
	// After a stall, the GPU knows nothing of the pool yet, so even that is safe to leave behind.
	_ = g.Close()
	switch {
	case !g.optional || ctx.Err() != nil:
		return g, fmt.Errorf("--gpu %s: %w", o.GPU, err)
	case errors.Is(err, gpu.ErrNoGPU):
		slog.InfoContext(ctx, "using the CPU", "cause", err)
	default:
		slog.WarnContext(ctx, "using the CPU", "cause", err)
	}
	return g, nil
}

func (g *GPU) open(ctx context.Context, o *Options, setup *dpl.Setup, stage gpu.Stage, setUp func(*gpu.Module) error) error {
	cards, err := o.cards()
	if err != nil {
		return err
	}
	card, config := cards[setup.Replica%len(cards)], o.config()
	if sharers := (setup.Replicas - card.Index + len(cards) - 1) / len(cards); sharers > 1 && config.Memory == 0 {
		config.Memory = card.Memory / int64(sharers+1) // a part is left for the driver
	}
	if g.device, err = gpu.Open(card, config); err != nil {
		return err
	}
	module, err := g.device.Prepare(ctx, stage, o.GPUVariant)
	if err != nil {
		return err
	}
	if err := setUp(module); err != nil {
		return err
	}
	if device := g.device; port.HooksOf(setup).Pin != nil {
		// That fails only on a broken GPU, which the next timeframe reports.
		device.PinOnUse(port.HooksOf(setup).Pin(func(memory []byte) { _ = device.Unpin(memory) }))
	}
	slog.InfoContext(ctx, "using "+card.String(), "bus", card.Bus, "driver", card.Driver, "variant", module.Variant.Name, "embedded", module.Embedded)
	return nil
}

// Process does a timeframe's work on the GPU if there is one, and else on the CPU.
//
// Under --gpu auto, onCPU also takes over from an onGPU that ran out of GPU memory, and for good from one
// whose GPU broke. So onGPU should report nothing to the timeframe before its last wait. A stall, or a
// fault under --gpu hip or cuda, stops the workflow.
func (g *GPU) Process(tf *dpl.Timeframe, onGPU, onCPU func() error) error {
	if g.device == nil {
		return onCPU()
	}
	card := g.device.Info
	times, err := g.device.TimeKernels(onGPU)
	// A stream that was not waited for would write to buffers that are no longer this call's.
	if late := g.device.Sync(); late != nil && !isBroken(err) || isStall(late) {
		err = late
	}
	broken := isBroken(err)
	switch {
	case isStall(err) || broken && !g.optional:
		return dpl.Fatal(err)
	case broken:
		_ = g.Close() // it reports the same fault
		slog.Warn("using the CPU from now on", "timeframe", tf.Number, "cause", err)
		tf.Note(fmt.Sprintf("%s went on with the CPU after a fault of %v.", g.name, card))
	case g.optional && errors.Is(err, gpu.ErrOutOfMemory):
		slog.Warn("using the CPU for one timeframe", "timeframe", tf.Number, "cause", err)
	default:
		tf.Count("gpu_microseconds", times.Sum().Microseconds())
		tf.Note(fmt.Sprintf("%s ran on %v.", g.name, card))
		return err
	}
	return onCPU()
}

func isBroken(err error) bool {
	_, broken := errors.AsType[*gpu.Error](err)
	return broken
}

func isStall(err error) bool {
	_, stalled := errors.AsType[*gpu.StallError](err)
	return stalled
}

// Close frees the card, and all that was made on it. A nil GPU may be closed too.
func (g *GPU) Close() error {
	if g == nil || g.device == nil {
		return nil
	}
	device := g.device
	g.device = nil
	return device.Close()
}
