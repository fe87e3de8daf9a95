package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// host serves the device during one call.
type host struct {
	*worker
	id      uint64
	buffers []buffer
	// broken is why a request for memory failed, after which no lease is to be trusted.
	broken error
	// waited is the time that it spent on requests for memory, which is not the device's.
	waited time.Duration

	progressLock sync.Mutex
	lastProgress time.Time
	waiting      bool
}

// buffer is one of the buffers of all outputs.
type buffer struct {
	lease wire.Lease
	bytes []byte
}

func (w *worker) call(ctx context.Context, message *wire.Call) error {
	reads := w.isSource && message.Occasion == port.OnTimeframe
	if reads && w.readsNoMore() {
		w.send(&wire.Up{Done: &wire.Done{Call: message.ID}})
		return nil
	}
	began := time.Now()
	h := &host{worker: w, id: message.ID, buffers: make([]buffer, w.firstBuffer[len(w.config.Outputs)])}
	for _, lease := range message.Leases {
		h.buffers[lease.Buffer].lease = lease
	}
	call := &port.Call{Occasion: message.Occasion, Number: message.Number, Identity: message.Identity, Inputs: w.inputsOf(message.Inputs), Host: h}
	if t := message.Trace; t != nil {
		ctx = trace.ContextWithRemoteSpanContext(ctx, t.Context())
	}
	w.origin.Run.Store(cmp.Or(w.run, call.Identity.Run))
	w.origin.Timeframe.Store(call.Number)
	slog.DebugContext(ctx, "called")
	held := w.offerHold(call, message)
	err := w.device.Handle(ctx, call)
	w.origin.Timeframe.Store(0)
	if err == nil {
		err = h.broken
	}
	done := &wire.Done{Call: message.ID, Result: call.Result, Held: held.taken.Load(), Brief: time.Since(began)-h.waited < wire.BriefCall}
	if reads {
		done.Identity = &call.Identity
	}
	switch {
	case err == nil:
		for i, data := range call.Outputs {
			if data != nil {
				done.Outputs = append(done.Outputs, wire.Output{Port: i, Value: wire.Value{Lengths: data.Lengths, Scalars: data.Scalars}})
			}
		}
	case reads && errors.Is(err, port.ErrEndOfStream):
		done.Identity, w.ended = nil, true
	case errors.As(err, new(port.FatalError)):
		return err
	case errors.Is(err, errShareFull) || w.config.FailOnError && (call.Occasion == port.OnTimeframe || call.Occasion == port.OnSummary):
		done.Result.Failure = textOf(err)
	default:
		return err
	}
	if call.Occasion == port.OnFinish {
		if err := w.sync(ctx); err != nil {
			return err
		}
	} else if call.Result.Synced || call.Result.Unsynced {
		w.setUnsynced(call.Result.Unsynced)
	}
	w.send(&wire.Up{Done: done})
	held.answered()
	return nil
}

// readsNoMore turns away the calls that were sent to a source ahead of its end or of a stop.
// A source that follows its node ends its stream itself.
func (w *worker) readsNoMore() bool {
	select {
	case <-w.stopping:
		return w.ended || w.follower.Load() == nil
	default:
		return w.ended
	}
}

func (w *worker) inputsOf(inputs []wire.Input) [][]port.Data {
	values := make([][]port.Data, len(w.inputs))
	for _, input := range inputs {
		layout := w.inputs[input.Port][input.Feed]
		data := port.Data{
			Descriptor: w.config.Setup.Inputs[input.Port][input.Feed].Descriptor, Layout: layout, Replica: input.Replica, Serial: input.Serial,
			Lengths: input.Value.Lengths, Scalars: input.Value.Scalars, Bytes: make([][]byte, len(layout.Buffers)),
		}
		for i, buffer := range layout.Buffers {
			data.Bytes[i] = w.view.Input(input.Offsets[i], int64(buffer.Bytes(data.Lengths)))
		}
		values[input.Port] = append(values[input.Port], data)
	}
	return values
}

var errShareFull = errors.New("the expendable device's share of the memory is full")

// Resize implements port.Host.
func (h *host) Resize(ctx context.Context, output int, sizes, capacities []int64) ([][]byte, error) {
	first := h.firstBuffer[output]
	buffers := h.buffers[first:h.firstBuffer[output+1]]
	fits := true
	for i, b := range buffers {
		cramped := capacities != nil && len(b.bytes) == 0 && b.lease.Capacity < min(capacities[i], h.memory)
		fits = fits && (sizes[i] == 0 || sizes[i] <= b.lease.Size && !cramped)
	}
	if !fits && h.broken == nil {
		began := time.Now()
		h.broken = h.ask(ctx, first, sizes, capacities)
		h.waited += time.Since(began)
	}
	views := make([][]byte, len(buffers))
	for i := 0; i < len(buffers) && h.broken == nil; i++ {
		b := &buffers[i]
		if sizes[i] > 0 {
			views[i], h.broken = h.view.Output(b.lease.Offset, sizes[i], b.lease.Size)
		}
		if len(b.bytes) > 0 && len(views[i]) > 0 && &b.bytes[0] != &views[i][0] {
			copy(views[i], b.bytes)
		}
		b.bytes = views[i]
	}
	return views, h.broken
}

// ask trades all leases for those that the call needs once one output has the given sizes.
func (h *host) ask(ctx context.Context, first int, sizes, capacities []int64) error {
	var wants []wire.Want
	for number := range h.buffers {
		b := &h.buffers[number]
		want := wire.Want{Buffer: number, Size: int64(len(b.bytes)), Keep: len(b.bytes) > 0}
		if i := number - first; i >= 0 && i < len(sizes) {
			if want.Size = sizes[i]; capacities != nil {
				want.Capacity = capacities[i]
			}
		}
		if b.lease = (wire.Lease{}); want.Size > 0 {
			wants = append(wants, want)
		}
	}
	h.send(&wire.Up{Ask: &wire.Ask{Call: h.id, Wants: wants}})
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case grant := <-h.grants:
			if grant.Call != h.id { // for an earlier call that gave up waiting
				continue
			}
			if grant.Refused {
				return errShareFull
			}
			for _, lease := range grant.Leases {
				h.buffers[lease.Buffer].lease = lease
			}
			return nil
		}
	}
}

// progressPeriod limits the signs of life that are sent.
const progressPeriod = 50 * time.Millisecond

// Progress implements port.Host.
func (h *host) Progress(waitReason string) {
	h.progressLock.Lock()
	defer h.progressLock.Unlock()
	if waits := waitReason != ""; waits || h.waiting || time.Since(h.lastProgress) > progressPeriod {
		h.waiting, h.lastProgress = waits, time.Now()
		h.send(&wire.Up{Progress: &waitReason})
	}
}

// Stopping implements port.Host.
func (h *host) Stopping() <-chan struct{} { return h.stopping }

// Lookup implements port.Host.
func (h *host) Lookup(ctx context.Context, identity port.Identity, wanted []port.Condition) (*port.Answers, error) {
	return h.conditions.Lookup(ctx, identity, wanted, h.Progress)
}
