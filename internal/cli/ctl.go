package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// CtlCommand is "ctl".
type CtlCommand struct {
	Session string `placeholder:"NAME" help:"The workflow's session, if several are running."`
	JSON    bool   `help:"Print the status as JSON."`

	Status    struct{}     `cmd:"" help:"Show the state, and what each device does."`
	Top       topFlags     `cmd:"" help:"Show each device's rates and load, until Ctrl-C."`
	Tap       tapFlags     `cmd:"" help:"Write samples of an output as an Arrow stream."`
	Profile   profileFlags `cmd:"" help:"Profile a device, for pprof."`
	Console   struct{}     `cmd:"" help:"Print a new link to the console."`
	Configure struct{}     `cmd:"" help:"Start and set up the devices again after a reset."`
	Start     StartFlags   `cmd:"" help:"Start a run."`
	Stop      drainFlags   `cmd:"" help:"Stop the run: finish the admitted timeframes and close the files."`
	Reset     struct{}     `cmd:"" help:"End the devices' processes and free the pool."`
	Terminate drainFlags   `cmd:"" help:"Stop the run, if there is one, and exit."`
	Resize    struct {
		Memory bytesize.Size `arg:"" help:"The new bound on all buffers."`
	} `cmd:"" help:"Change --memory between runs."`
	Severity struct {
		Level  string `arg:"" help:"debug, info, warn or error."`
		Device string `arg:"" optional:"" help:"By default all devices."`
	} `cmd:"" help:"Change what devices log."`
}

// StartFlags describe a run that is to start.
type StartFlags struct {
	Number     uint32            `name:"run" placeholder:"N" help:"The run number. By default one more than the last."`
	Property   map[string]string `mapsep:"none" placeholder:"KEY=VALUE" help:"A property of the run, for all devices."`
	Properties string            `placeholder:"FILE" help:"A JSON object of such properties."`
}

type drainFlags struct {
	Timeout time.Duration `help:"How long the drain may take, instead of the workflow's --stop-timeout."`
}

// Run carries the command out.
func (c *CtlCommand) Run(parsed *kong.Context) error {
	request := &control.Request{
		Verb: parsed.Selected().Name, Run: c.Start.Number, Timeout: max(c.Stop.Timeout, c.Terminate.Timeout),
		Memory: int64(c.Resize.Memory), Severity: c.Severity.Level, Device: c.Severity.Device,
	}
	var err error
	if request.Properties, err = c.Start.AllProperties(); err != nil {
		return WithStatus(StatusUsage, err)
	}
	session, err := c.session()
	if err != nil {
		return WithStatus(StatusUsage, err)
	}
	switch request.Verb {
	case "top":
		return c.Top.show(session)
	case "tap":
		return c.Tap.tap(session)
	case "profile":
		return c.Profile.profile(session)
	case "console":
		link, err := control.Fetch(session, request)
		if err == nil {
			fmt.Printf("%s\n", link[0])
		}
		return err
	}
	status, err := control.Ask[supervisor.Status](session, request)
	switch {
	case status == nil:
	case c.JSON:
		err = errors.Join(err, PrintJSON(status))
	case request.Verb == "status":
		err = errors.Join(err, printStatus(os.Stdout, status))
	case err == nil:
		fmt.Println(status.State)
	}
	return err
}

// AllProperties returns those of the file and of the flags together.
func (c *StartFlags) AllProperties() (map[string]string, error) {
	properties := map[string]string{}
	if c.Properties != "" {
		file, err := os.Open(c.Properties)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		text := transform.NewReader(io.LimitReader(file, 8*control.MaxPropertyBytes), unicode.BOMOverride(transform.Nop))
		if err := json.NewDecoder(text).Decode(&properties); err != nil {
			return nil, fmt.Errorf("%s is not a JSON object of strings within the limit of %d bytes: %w", c.Properties, control.MaxPropertyBytes, err)
		}
	}
	for key, value := range c.Property {
		if properties == nil { // the file said null
			properties = map[string]string{}
		}
		properties[key] = value
	}
	return properties, nil
}

// session is the one that the user named, the default one, or the only one.
func (c *CtlCommand) session() (string, error) {
	if c.Session != "" {
		return c.Session, nil
	}
	sessions, err := control.Sessions()
	switch {
	case err != nil || len(sessions) == 0 || slices.Contains(sessions, control.DefaultSession):
		return control.DefaultSession, err
	case len(sessions) > 1:
		return "", fmt.Errorf("several workflows are running: give --session with one of %s", strings.Join(sessions, ", "))
	}
	return sessions[0], nil
}

func printOverview(w io.Writer, status *supervisor.Status) {
	fmt.Fprintf(w, "%s: %s", logs.Printable(status.Workflow), status.State)
	if status.Run > 0 {
		fmt.Fprintf(w, ", run %d", status.Run)
	}
	if status.Drained {
		fmt.Fprint(w, ", its input has ended")
	}
	fmt.Fprintf(w, "\n%s, %d in flight\npool: %s of %s\n", countsLine(status.Timeframes), status.InFlight, pool.Text(status.PoolBytes), pool.Text(status.MemoryBytes))
	if status.Bottleneck != "" {
		fmt.Fprintf(w, "bottleneck: %s\n%s\n", status.Bottleneck, logs.Printable(status.Reason))
	}
}

func printStatus(w io.Writer, status *supervisor.Status) error {
	printOverview(w, status)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nDEVICE\tPID\tSTATE\tPROCESSED\tSKIPPED\tQUEUED\tACTIVITY")
	for _, process := range status.Processes {
		fmt.Fprintf(table, "%s\t%d\t%s\t%d\t%d\t%d\t%s\n", process.Name, process.PID, process.State, process.Processed, process.Skips(), process.Queued, logs.Printable(process.Activity))
	}
	return table.Flush()
}
