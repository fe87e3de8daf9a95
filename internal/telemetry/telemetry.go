// Package telemetry exports a node's metrics and traces through OpenTelemetry.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

const scope = "driftline"

// Config says what is exported besides what the OTEL_ variables ask for.
type Config struct {
	Workflow, Version string
	// Scraped says that metrics are served for Prometheus.
	Scraped bool
	// Complain is told when an export fails, at most once a minute.
	Complain func(error)
}

// Telemetry is a node's exporters.
type Telemetry struct {
	// Tracer is nil unless traces are exported, and Scrape unless metrics are served.
	Tracer trace.Tracer
	Scrape http.Handler

	meters  *sdkmetric.MeterProvider
	tracers *sdktrace.TracerProvider
}

// protocolFor returns how a signal is exported, or "" if it is not. Unlike the standard's,
// the default is to send nothing: it takes an endpoint or the name of the exporter.
func protocolFor(signal string) (string, error) {
	setting := func(name string) string {
		return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
	}
	exporter := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_" + signal + "_EXPORTER")))
	switch protocol := strings.ToLower(cmp.Or(setting("PROTOCOL"), "http/protobuf")); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || exporter == "none" || exporter == "" && setting("ENDPOINT") == "":
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("OTEL_%s_EXPORTER is %.40q; it can be otlp or none, and --listen serves Prometheus", signal, exporter)
	case protocol != "http/protobuf" && protocol != "grpc":
		return "", fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %.40q; it can be http/protobuf or grpc", protocol)
	default:
		return protocol, nil
	}
}

// Start sets up the exporters. It waits for no receiver.
func Start(ctx context.Context, config Config) (*Telemetry, error) {
	metricsBy, metricsErr := protocolFor("METRICS")
	tracesBy, tracesErr := protocolFor("TRACES")
	t := &Telemetry{}
	if err := cmp.Or(metricsErr, tracesErr); err != nil || metricsBy+tracesBy == "" && !config.Scraped {
		return t, err
	}
	seldom := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { seldom.Do(func() { config.Complain(err) }) }))
	host, _ := os.Hostname() // the process id still tells instances apart
	about, err := resource.New(ctx, resource.WithHost(), resource.WithAttributes(
		attribute.String("service.name", scope), attribute.String("service.version", config.Version),
		attribute.String("service.instance.id", fmt.Sprint(host, ":", os.Getpid())), attribute.String("driftline.workflow", config.Workflow),
	), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return t, errors.Join(t.startMetrics(ctx, about, metricsBy, config.Scraped), t.startTraces(ctx, about, tracesBy))
}

func (t *Telemetry) startMetrics(ctx context.Context, about *resource.Resource, protocol string, scraped bool) (err error) {
	// A node has up to thousands of devices, each with several series.
	options := []sdkmetric.Option{sdkmetric.WithResource(about), sdkmetric.WithCardinalityLimit(0)}
	var exporter sdkmetric.Exporter
	if protocol == "grpc" {
		exporter, err = otlpmetricgrpc.New(ctx)
	} else if protocol != "" {
		exporter, err = otlpmetrichttp.New(ctx)
	}
	if err != nil {
		return err
	}
	if exporter != nil {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	if scraped {
		registry := prometheus.NewRegistry()
		reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return err
		}
		options = append(options, sdkmetric.WithReader(reader))
		t.Scrape = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4, DisableCompression: true})
	}
	t.meters = sdkmetric.NewMeterProvider(options...)
	return nil
}

func (t *Telemetry) startTraces(ctx context.Context, about *resource.Resource, protocol string) (err error) {
	var exporter sdktrace.SpanExporter
	switch protocol {
	case "":
		return nil
	case "grpc":
		exporter, err = otlptracegrpc.New(ctx)
	default:
		exporter, err = otlptracehttp.New(ctx)
	}
	if err == nil {
		t.tracers = sdktrace.NewTracerProvider(sdktrace.WithResource(about), sdktrace.WithBatcher(exporter))
		t.Tracer = t.tracers.Tracer(scope)
	}
	return err
}

// lastExportTime is how long the end of a workflow waits for a receiver.
const lastExportTime = 3 * time.Second

// Close sends what is left.
func (t *Telemetry) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastExportTime)
	defer cancel()
	var exports errgroup.Group
	if t.meters != nil {
		exports.Go(func() error { return t.meters.Shutdown(ctx) })
	}
	if t.tracers != nil {
		exports.Go(func() error { return t.tracers.Shutdown(ctx) })
	}
	if err := exports.Wait(); err != nil {
		otel.Handle(err)
	}
}
