package systemtest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	collectmetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collecttraces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// receiver serves OTLP's two services on loopback.
type receiver struct {
	lock  sync.Mutex
	spans []*traces.Span
	// sums has the latest sum of each counter over its labels.
	sums map[string]float64
}

type traceService struct {
	collecttraces.UnimplementedTraceServiceServer
	*receiver
}

func (r traceService) Export(_ context.Context, request *collecttraces.ExportTraceServiceRequest) (*collecttraces.ExportTraceServiceResponse, error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.spans = append(r.spans, request.ResourceSpans[0].ScopeSpans[0].Spans...)
	return &collecttraces.ExportTraceServiceResponse{}, nil
}

type metricService struct {
	collectmetrics.UnimplementedMetricsServiceServer
	*receiver
}

func (r metricService) Export(_ context.Context, request *collectmetrics.ExportMetricsServiceRequest) (*collectmetrics.ExportMetricsServiceResponse, error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, metric := range request.ResourceMetrics[0].ScopeMetrics[0].Metrics {
		r.sums[metric.Name] = 0
		for _, point := range metric.GetSum().GetDataPoints() {
			r.sums[metric.Name] += point.GetAsDouble()
		}
	}
	return &collectmetrics.ExportMetricsServiceResponse{}, nil
}

func startReceiver(tb testing.TB, protocol string) (r *receiver, url string) {
	r = &receiver{sums: map[string]float64{}}
	if protocol == "grpc" {
		server, listener := grpc.NewServer(), must(net.Listen("tcp", "127.0.0.1:0"))
		collecttraces.RegisterTraceServiceServer(server, traceService{receiver: r})
		collectmetrics.RegisterMetricsServiceServer(server, metricService{receiver: r})
		go func() { _ = server.Serve(listener) }()
		tb.Cleanup(server.Stop)
		return r, "http://" + listener.Addr().String()
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		var spans collecttraces.ExportTraceServiceRequest
		var metrics collectmetrics.ExportMetricsServiceRequest
		if request.URL.Path == "/v1/traces" && proto.Unmarshal(body, &spans) == nil {
			must(traceService{receiver: r}.Export(request.Context(), &spans))
		} else if request.URL.Path == "/v1/metrics" && proto.Unmarshal(body, &metrics) == nil {
			must(metricService{receiver: r}.Export(request.Context(), &metrics))
		}
	}))
	tb.Cleanup(server.Close)
	return r, server.URL
}

// withEnvironment returns a program with further variables.
func withEnvironment(tb testing.TB, program string, variables ...string) string {
	return writeFile(tb, "program", fmt.Sprintf("#!/bin/sh\n%s exec '%s' \"$@\"\n", strings.Join(variables, " "), program))
}

func TestMetricsAndTracesReachAReceiver(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"grpc", "http/protobuf"} {
		r, url := startReceiver(t, protocol)
		result := clitest.Run(t, 3, withEnvironment(t, program, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol),
			arguments([]string{chain(t), "source.count=20", "stage.fault=error", "stage.on-error=fail"})...)
		equal(t, "timeframes, input bytes and failures", [3]float64{r.sums["driftline.timeframes"], r.sums["driftline.input"], r.sums["driftline.device.failures"]}, [3]float64{20, 20*32 + 2*8, 1})
		shapes := map[string]int{}
		for _, root := range r.spans {
			if root.Name != "timeframe" {
				continue
			}
			var children []string
			for _, span := range r.spans {
				if string(span.ParentSpanId) == string(root.SpanId) && string(span.TraceId) == string(root.TraceId) {
					children = append(children, span.Name)
				}
			}
			shapes[fmt.Sprint(children, root.Status.GetMessage())]++
		}
		equal(t, "the traces", fmt.Sprint(shapes), "map[[source stage sink]:19 [source stage]stage: a planned error:1]")
		equal(t, "calls whose context had the trace", result.Totals["traced"], 19)
	}
}

func TestTracesAreSampled(t *testing.T) {
	t.Parallel()
	r, url := startReceiver(t, "http/protobuf")
	result := clitest.Run(t, 0, withEnvironment(t, program, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+url+"/v1/traces", "OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.1"),
		chain(t), "--set=source.count=1000")
	if traced := int(result.Totals["traced"]); traced < 40 || traced > 180 || len(r.spans) != 4*traced || len(r.sums) > 0 {
		t.Errorf("%d timeframes were traced, with %d spans and %d metrics", traced, len(r.spans), len(r.sums))
	}
}

func TestAReceiverThatIsDownOrSilentCostsNothing(t *testing.T) {
	t.Parallel()
	silent, down := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = silent.Close() }()
	_ = down.Close()
	for _, listener := range []net.Listener{silent, down} {
		result := clitest.Run(t, 0, withEnvironment(t, program, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+listener.Addr().String(), "OTEL_METRIC_EXPORT_INTERVAL=50"),
			chain(t), "--set=source.count=2000")
		equal(t, "timeframes", result.Timeframes, allCompleted(2000))
		equal(t, "complaints", strings.Count(result.Output, "the OTLP receiver gets nothing"), 1)
	}
}

// consoleOf returns the address of a job's console, and its first token.
func consoleOf(job *clitest.Job) (address, token string) {
	job.AwaitOutput("#token=")
	link := regexp.MustCompile(`console: (\S+)/#token=(\w+)`).FindStringSubmatch(job.Output())
	return link[1], link[2]
}

// request returns the status and body of an answer, given pairs of a header's name and value.
func request(method, url string, headers ...string) (int, string) {
	r := must(http.NewRequest(method, url, nil))
	for pair := range slices.Chunk(headers, 2) {
		if r.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			r.Host = pair[1]
		}
	}
	response := must(http.DefaultClient.Do(r)) //nolint:bodyclose // on the next line
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// logIn returns the value of the header Authorization.
func logIn(address, token string) string {
	_, key := request("POST", address+"/api/login", "Authorization", "Bearer "+token)
	return "Bearer " + strings.Trim(key, "\"\n")
}

func TestTheDashboardAndTheDocsNameTheMetricsThatAreServed(t *testing.T) {
	t.Parallel()
	job := start(t, chain(t), "--listen=:0", "source.count=5", "source.idle=true")
	job.Await("the timeframes", func(s *supervisor.Status) bool { return s.Timeframes.Completed == 5 })
	address, _ := consoleOf(job)
	_, metrics := request("GET", address+"/metrics")
	clitest.Contains(t, metrics, "driftline_timeframes_total{status=\"completed\"} 5\n", "driftline_device_output_bytes_total{device=\"stage\"} 160\n")
	namesIn := func(text string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`driftline_\w+`).FindAllString(text, -1))))
	}
	served := slices.DeleteFunc(namesIn(metrics), func(name string) bool { return name == "driftline_workflow" }) // a label
	for _, file := range []string{"grafana.json", "telemetry.md"} {
		equal(t, "the metrics in "+file, fmt.Sprint(namesIn(string(refdata.ReadFile(t, filepath.Join(refdata.Checkout(), "docs", file))))), fmt.Sprint(served))
	}
}

func TestHealthFailsWhileADeviceIsStalled(t *testing.T) {
	t.Parallel()
	gate, open := newGate(t)
	job := start(t, chain(t), "--listen=:0", "--watchdog=20s", "source.delay=1ms", "stage.fault=gate", "stage.gate="+gate)
	address, _ := consoleOf(job)
	health := func(want int, text string) func() bool {
		return func() bool {
			status, body := request("GET", address+"/healthz")
			return status == want && strings.Contains(body, text)
		}
	}
	clitest.Until(t, "bad health", health(http.StatusServiceUnavailable, "stage has made no progress"))
	open()
	clitest.Until(t, "good health", health(http.StatusOK, "RUNNING"))
}

func TestControlNeedsTheTokenAndTheConsolesOwnOrigin(t *testing.T) {
	t.Parallel()
	job := startControlled(t, chain(t), "--listen=:0", "source.idle=true")
	address, token := consoleOf(job)
	clitest.Contains(t, address, "http://127.0.0.1:")
	key := logIn(address, token)
	for _, attempt := range []struct {
		want         int
		method, path string
		headers      []string
	}{
		{401, "POST", "/api/login", []string{"Authorization", "Bearer " + token}},
		{401, "POST", "/api/start", nil},
		{401, "POST", "/api/start", []string{"Authorization", "Bearer " + token}},
		{401, "GET", "/api/details?name=stage", nil},
		{405, "GET", "/api/start", []string{"Authorization", key}},
		{403, "POST", "/api/start", []string{"Authorization", key, "Origin", "http://other.example"}},
		{403, "GET", "/api/state", []string{"Host", "other.example"}},
		{400, "POST", "/api/start?run=x", []string{"Authorization", key}},
		{200, "GET", "/api/state", nil},
		{200, "POST", "/api/start?run=12", []string{"Authorization", key, "Origin", address}},
	} {
		equal(t, "the state", job.Ctl(verb("status")).State, supervisor.Ready)
		status, body := request(attempt.method, address+attempt.path, attempt.headers...)
		equal(t, fmt.Sprintf("%+v, answered by %.80q", attempt, body), status, attempt.want)
	}
	equal(t, "the run", job.Ctl(verb("status")).Run, 12)
	clitest.Contains(t, string(must(ctl(job, "console").Output())), address+"/#token=")
	clitest.Contains(t, start(t, chain(t), "--listen", strings.TrimPrefix(address, "http://")).Wait(2).Failure.Message, "--listen", "in use")
}
