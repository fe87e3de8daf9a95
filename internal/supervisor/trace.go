package supervisor

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// lateCalls is for how many timeframes a trace outlives its verdict, for the calls of expendable devices.
const lateCalls = 256

// traceCall starts the span of a call and, for the source, its timeframe's trace. The supervisor
// makes all spans, so that a device needs no exporter, and its crash loses none.
func (s *supervisor) traceCall(slot *slot, call scheduler.Call) trace.Span {
	if s.Tracer == nil || slot.process == nil {
		return nil
	}
	if slot.device.IsSource() {
		if _, root := s.Tracer.Start(context.Background(), "timeframe"); root.IsRecording() {
			s.run.traces[call.Number] = root
		}
	}
	root := s.run.traces[call.Number]
	if root == nil {
		return nil
	}
	span := s.startSpan(slot, root, trace.WithAttributes(attribute.Float64("driftline.queued", (s.now-call.ReadyAt).Seconds())))
	call.Trace = &port.TraceSpan{Trace: span.SpanContext().TraceID(), Span: span.SpanContext().SpanID()}
	return span
}

func (s *supervisor) startSpan(slot *slot, root trace.Span, option trace.SpanStartOption) trace.Span {
	_, span := s.Tracer.Start(trace.ContextWithSpan(context.Background(), root), slot.device.Name, option,
		trace.WithAttributes(attribute.Int("driftline.replica", slot.replica), attribute.Int("process.pid", slot.process.pid)))
	return span
}

// continueTrace moves a timeframe into the trace that it has on another node. That is known only
// once the source has answered, so its spans start anew; the first ones never end, and are not exported.
func (s *supervisor) continueTrace(slot *slot, origins []port.TraceSpan) {
	if s.Tracer == nil || len(origins) == 0 || !slot.device.IsSource() || slot.meter.call.Timeframe == 0 {
		return
	}
	var links []trace.Link
	for _, origin := range origins[1:] {
		links = append(links, trace.Link{SpanContext: origin.Context()})
	}
	began := trace.WithTimestamp(slot.process.called)
	_, root := s.Tracer.Start(trace.ContextWithRemoteSpanContext(context.Background(), origins[0].Context()), "timeframe", began, trace.WithLinks(links...))
	if root.IsRecording() {
		s.run.traces[slot.meter.call.Timeframe] = root
		slot.meter.call.trace = s.startSpan(slot, root, began)
	}
}

// endTrace ends the span of a call, if it has one.
func endTrace(span trace.Span, done *wire.Done) {
	switch {
	case span == nil:
		return
	case done == nil:
		span.SetStatus(codes.Error, "its process ended")
	case done.Result.Failure != "":
		span.SetStatus(codes.Error, done.Result.Failure)
	}
	span.End()
}

func (r *run) traceVerdict(verdict *scheduler.Verdict) {
	delete(r.traces, verdict.Number-lateCalls)
	root := r.traces[verdict.Number]
	if root == nil {
		return
	}
	root.SetAttributes(
		attribute.Int64("driftline.timeframe", int64(verdict.Number)), attribute.Int64("driftline.run", int64(verdict.Identity.Run)),
		attribute.Int64("driftline.counter", int64(verdict.Identity.Counter)), attribute.String("driftline.status", verdict.Outcome.String()))
	if verdict.Outcome != scheduler.Completed {
		root.SetStatus(codes.Error, strings.ToValidUTF8(verdict.Causes[0], "?"))
	}
	root.End()
}
