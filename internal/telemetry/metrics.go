package telemetry

import (
	"context"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// The totals of devices that have a metric of their own.
const (
	gpuTotal = "gpu_microseconds"
	ctfTotal = "ctf_bytes"
)

// emit reports one value, with pairs of a label's name and value.
type emit func(value float64, labels ...string)

type instrument struct {
	name, unit, help string
	counts           bool
	read             func(*supervisor.Status, emit)
}

// perProcess reads a value of each replica.
func perProcess(read func(*supervisor.ProcessStatus, emit)) func(*supervisor.Status, emit) {
	return func(status *supervisor.Status, out emit) {
		for i := range status.Processes {
			p := &status.Processes[i]
			read(p, func(value float64, labels ...string) {
				out(value, append(labels, "device", p.Device, "replica", strconv.Itoa(p.Replica))...)
			})
		}
	}
}

// perDevice reads a value that all replicas of a device share.
func perDevice(read func(*supervisor.ProcessStatus, emit)) func(*supervisor.Status, emit) {
	return func(status *supervisor.Status, out emit) {
		for i := range status.Processes {
			if p := &status.Processes[i]; p.Replica == 0 {
				read(p, func(value float64, labels ...string) { out(value, append(labels, "device", p.Device)...) })
			}
		}
	}
}

func instruments() []instrument {
	type node = *supervisor.Status
	type process = *supervisor.ProcessStatus
	return []instrument{
		{"timeframes", "{timeframe}", "Timeframes that have ended.", true, func(s node, out emit) {
			out(float64(s.Timeframes.Completed), "status", "completed")
			out(float64(s.Timeframes.Damaged), "status", "damaged")
			out(float64(s.Timeframes.Failed), "status", "failed")
		}},
		{"admitted", "{timeframe}", "Timeframes that the source has read.", true, func(s node, out emit) { out(float64(s.Timeframes.Admitted)) }},
		{"in_flight", "{timeframe}", "Timeframes in work.", false, func(s node, out emit) { out(float64(s.InFlight)) }},
		{"input", "By", "Payload that the source has read.", true, func(s node, out emit) { out(float64(s.Processes[0].OutputBytes)) }},
		{"ctf", "By", "Size of the stored compressed timeframes.", true, func(s node, out emit) { out(float64(s.Totals[ctfTotal])) }},
		{"gpu", "s", "Time in GPU kernels.", true, func(s node, out emit) { out(float64(s.Totals[gpuTotal]) / 1e6) }},
		{"pool.used", "By", "Pages of the pool.", false, func(s node, out emit) { out(float64(s.PoolBytes)) }},
		{"pool.limit", "By", "Bound on the pool.", false, func(s node, out emit) { out(float64(s.MemoryBytes)) }},
		{"counted", "", "The other totals of the summary.", true, func(s node, out emit) {
			for name, total := range s.Totals {
				if name != gpuTotal && name != ctfTotal {
					out(float64(total), "name", strings.ToValidUTF8(name, "?"))
				}
			}
		}},
		{"device.timeframes", "{timeframe}", "Timeframes that a device has processed.", true, perDevice(func(p process, out emit) { out(float64(p.Processed)) })},
		{"device.output", "By", "Payload that a device has made.", true, perDevice(func(p process, out emit) { out(float64(p.OutputBytes)) })},
		{"device.queue", "{timeframe}", "Timeframes that wait for a device.", false, perDevice(func(p process, out emit) { out(float64(p.Queued)) })},
		{"device.skips", "{timeframe}", "Timeframes that a device has not processed.", true, perDevice(func(p process, out emit) {
			out(float64(p.PassedOver), "cause", "no input")
			for cause, n := range p.Skipped {
				out(float64(n), "cause", string(cause))
			}
		})},
		{"device.failures", "{timeframe}", "Timeframes that a device has found damaged or has failed.", true, perDevice(func(p process, out emit) {
			out(float64(p.Damaged), "cause", "damaged data")
			out(float64(p.Failed), "cause", "error")
			out(float64(p.Omitted), "cause", "omitted output")
		})},
		{"device.restarts", "{restart}", "Restarts of an expendable process.", true, perProcess(func(p process, out emit) { out(float64(p.Restarts)) })},
		{"device.processing", "s", "Time in calls, without their waits.", true, perProcess(func(p process, out emit) { out(p.WorkSeconds) })},
		{"device.waiting", "s", "Time that calls have waited.", true, perProcess(func(p process, out emit) {
			out(p.QueueSeconds, "reason", "queue")
			out(p.MemorySeconds, "reason", "memory")
			out(p.OutsideSeconds, "reason", "outside")
		})},
		{"device.cpu", "s", "Processor time.", true, perProcess(func(p process, out emit) { out(p.CPUSeconds) })},
		{"device.memory", "By", "Private memory, without the pool.", false, perProcess(func(p process, out emit) { out(float64(p.PrivateBytes)) })},
	}
}

// Observe makes the metrics of a node. They are read from its status when they are exported, and so cost a timeframe nothing.
func (t *Telemetry) Observe(status func() *supervisor.Status) (err error) {
	if t.meters == nil {
		return nil
	}
	meter, all := t.meters.Meter(scope), instruments()
	observables := make([]metric.Observable, len(all))
	for i, in := range all {
		if name, unit, help := scope+"."+in.name, metric.WithUnit(in.unit), metric.WithDescription(in.help); in.counts {
			observables[i], err = meter.Float64ObservableCounter(name, unit, help)
		} else {
			observables[i], err = meter.Float64ObservableGauge(name, unit, help)
		}
		if err != nil {
			return err
		}
	}
	_, err = meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		now := status()
		for i, in := range all {
			in.read(now, func(value float64, labels ...string) {
				var attributes []attribute.KeyValue
				for j := 0; j < len(labels); j += 2 {
					attributes = append(attributes, attribute.String(labels[j], labels[j+1]))
				}
				observer.ObserveFloat64(observables[i].(metric.Float64Observable), value, metric.WithAttributes(attributes...))
			})
		}
		return nil
	}, observables...)
	return err
}
