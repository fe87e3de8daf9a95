package cli

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/console"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/internal/telemetry"
	"github.com/driftline-dpl/driftline/internal/version"
)

// observeFlags say how a workflow is shown.
type observeFlags struct {
	Listen           string `placeholder:"[HOST]:PORT" help:"Serve the console, /metrics and /healthz. By default on loopback."`
	HTML             string `placeholder:"FILE" help:"Write a page about the run that needs no server."`
	LogFormat        string `default:"text" enum:"text,json" help:"One of ${enum}."`
	Infologger       bool   `help:"Also send the log to ALICE's InfoLogger."`
	InfologgerSocket string `default:"@infoLoggerD" help:"The socket of its daemon."`
	// quiet leaves progress, failure and summary to the worker that has started the workflow.
	quiet bool
}

// observers are all that watch one workflow.
type observers struct {
	*observeFlags
	terminal *Terminal
	log      *logs.Hub
	// partition is the run's property environment_id.
	partition atomic.Value

	telemetry *telemetry.Telemetry
	console   *console.Console
	server    *console.Server
}

func (f *observeFlags) startLog() *observers {
	o := &observers{observeFlags: f}
	o.partition.Store("")
	o.terminal = NewTerminal(os.Stderr, f.LogFormat == "text", func(line string) { o.log.Add(logs.Entry{Message: line}) })
	sinks := []logs.Sink{logs.JSONSink(o.terminal)}
	if f.LogFormat == "text" {
		sinks[0] = func(entry *logs.Entry) {
			if entry.PID == 0 && entry.Level >= slog.LevelError {
				return // the workflow's failure, which is printed last and in full
			}
			if !f.quiet || entry.PID != 0 || entry.Level >= slog.LevelWarn {
				logs.TextSink(o.terminal)(entry)
			}
		}
	}
	if f.Infologger {
		sinks = append(sinks, (&logs.InfoLogger{
			Socket: f.InfologgerSocket, Partition: func() string { return o.partition.Load().(string) }, Complain: o.complainOf("InfoLogger"),
		}).Send)
	}
	o.log = logs.NewHub(sinks...)
	return o
}

func (o *observers) complainOf(receiver string) func(error) {
	return func(err error) {
		o.log.Add(logs.Entry{Level: slog.LevelWarn, Message: fmt.Sprintf("%s gets nothing for now: %v", receiver, err)})
	}
}

// watch has a workflow that is about to run report to the observers.
func (o *observers) watch(config *supervisor.Config, views []console.View) (err error) {
	o.telemetry, err = telemetry.Start(context.Background(), telemetry.Config{
		Workflow: config.Plan.Name, Version: version.Program(), Scraped: o.Listen != "", Complain: o.complainOf("the OTLP receiver"),
	})
	if err != nil {
		return err
	}
	config.Log, config.Progress, config.Tracer = o.log, o.terminal.showProgress, o.telemetry.Tracer
	config.Started = func(run *dpl.Run) { o.partition.Store(run.Properties["environment_id"]) }
	config.Attach = func(node *supervisor.Node) (err error) {
		if o.Listen != "" || o.HTML != "" {
			o.console = console.Watch(console.Config{Node: node, Plan: config.Plan, Log: o.log, Views: views, Controlled: config.Controlled, Version: version.Program()})
		}
		if o.Listen != "" {
			if o.server, err = o.console.Listen(o.Listen, o.telemetry.Scrape); err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			node.Invite = o.server.Invite
			fmt.Println("console:", o.server.Invite()) // not in the log, which others may read
		}
		return o.telemetry.Observe(node.Status)
	}
	return nil
}

// close ends all observers but the log, once the workflow has.
func (o *observers) close(report *supervisor.Report) (err error) {
	if failure := report.Failure; failure != nil {
		o.log.Add(logs.Entry{Level: slog.LevelError, Device: failure.Device, Run: failure.Run, Timeframe: failure.Timeframe, Message: failure.Describe()})
	}
	if o.server != nil {
		o.server.Close()
	}
	if o.telemetry != nil {
		o.telemetry.Close()
	}
	if o.HTML != "" && o.console != nil && report.ExitStatus != StatusUsage {
		var page bytes.Buffer
		if err = o.console.WriteReport(&page); err == nil {
			err = ReplaceFile(o.HTML, page.Bytes())
		}
	}
	return err
}
