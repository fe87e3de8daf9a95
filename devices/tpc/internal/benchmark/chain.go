package benchmark

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/driftline-dpl/driftline/internal/bench"
	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// hops are those between the four processes of one node's chain.
const hops = 3

// timeParts times the hop and the network.
func (s *session) timeParts(ctx context.Context, large bool) {
	if !s.wants("hop", "network-nats", "network-direct") || ctx.Err() != nil {
		return
	}
	count, networkRate := 1, 1000.0
	if large {
		count, networkRate = 360, 60
	}
	input, stamp, first := fmt.Sprintf("%d x 64 KiB", count), s.seed<<1|1, make([]byte, count*partBytes)
	stampBodies(first, stamp, 1)
	s.log.Input(input, first)
	defer s.section(input, fmt.Sprintf("timeframes of %s, in parts with headers", humanize.Bytes(uint64(len(first)))))()
	if s.wants("hop") {
		s.timeHop(ctx, count)
	}
	for _, bulk := range []string{"nats", "direct"} {
		if s.wants("network-" + bulk) {
			s.timeNetwork(ctx, bulk, count, s.runLength(networkRate), stamp)
		}
	}
}

func sourceOf(count, timeframes int, stamp uint64) string {
	return fmt.Sprintf("name: bench-source, options: {parts: %d, timeframes: %d, stamp: %d}", count, timeframes, stamp)
}

// timeHop has each process make a new timeframe, whose bodies nobody touches.
func (s *session) timeHop(ctx context.Context, count int) {
	timeWith := func(how string, timeframes int, args ...string) (bench.Row, bench.Times) {
		devices := []string{sourceOf(count, timeframes, 0) + ", outputs: {out: BCH/HOP0}"}
		for i := range hops {
			devices = append(devices, fmt.Sprintf("name: relay%d, type: bench-relay, inputs: {in: BCH/HOP%[1]d}, outputs: {out: BCH/HOP%d}", i, i+1))
		}
		row := bench.Row{Name: "hop", On: "4 processes, " + how, Items: int64(timeframes * hops), Unit: "hop"}
		row, latencies := s.timeChain(ctx, row, chain{timeframes: timeframes, headers: count, nodes: [][]string{devices}, args: args})
		s.add(ctx, row)
		return row, latencies
	}
	timeWith("saturated", s.runLength(10_000))
	if row, latencies := timeWith("one timeframe in flight", s.runLength(2000), "--max-in-flight=1"); row.Err == nil {
		s.add(ctx, bench.Row{Name: "hop", On: row.On + ", median latency", Items: hops, Unit: "hop", Wall: latencies})
	}
}

// runLength returns the timeframes of a chain's run: so many for each second of --time.
func (s *session) runLength(perSecond float64) int {
	return int(min(max(perSecond*s.Time.Seconds(), 8), 1e7))
}

// timeNetwork forwards timeframes along nodes on loopback. The NATS server is in this process.
func (s *session) timeNetwork(ctx context.Context, bulk string, count, timeframes int, stamp uint64) {
	row := bench.Row{Name: "network-" + bulk, On: fmt.Sprintf("%d nodes on loopback", s.Nodes), Items: int64(timeframes), Unit: "timeframe"}
	server, err := natsconn.Embed(filepath.Join(s.dir, "nats"))
	if row.Err = err; err == nil {
		defer server.Close()
		c := chain{timeframes: timeframes, headers: count, bodies: count, hasServer: true, args: append(server.Args(), "--bulk="+bulk, "--memory=480MiB", "--peer-timeout=1m")}
		for node := range s.Nodes {
			from := fmt.Sprintf("name: receiver, options: {channel: to%d, data: [BCH/PARTS], senders: 1, min-free: 1}", node)
			to := fmt.Sprintf("name: sender, inputs: {data: BCH/PARTS}, options: {channel: to%d}", node+1)
			switch node {
			case 0:
				from = sourceOf(count, timeframes, stamp)
			case s.Nodes - 1:
				to = "name: bench-relay"
			}
			c.nodes = append(c.nodes, []string{from, to})
		}
		row, _ = s.timeChain(ctx, row, c)
	}
	s.add(ctx, row)
}

// A chain is controlled workflows that pass timeframes from a bench-source in the first to a bench-relay in the last.
type chain struct {
	// nodes has the devices of each workflow, as YAML.
	nodes      [][]string
	args       []string
	timeframes int
	// headers and bodies are how many the last relay must have checked in each timeframe.
	headers, bodies int
	// hasServer adds this process's CPU time.
	hasServer bool

	workflows []*child.Workflow
	runs      int
	// used is the CPU time of all runs, and statuses are from the end of the last.
	used     time.Duration
	statuses []*supervisor.Status
}

// timeChain takes the wall time from the last relay, which sees neither start nor stop. It also returns each run's median latency.
func (s *session) timeChain(ctx context.Context, row bench.Row, c chain) (_ bench.Row, latencies bench.Times) {
	defer func() {
		for _, workflow := range c.workflows {
			workflow.Kill()
		}
	}()
	if row.Err = c.start(ctx, s.dir); row.Err != nil {
		return row, nil
	}
	var spans bench.Times
	var before map[string]int64
	lost := 0
	row = s.repeat(ctx, row, bench.Attempt{Run: c.run, Check: func() (err error) {
		for i := 0; i < len(c.statuses) && err == nil; i++ {
			lost, err = lostOf(c.statuses[i].Timeframes, c.runs*c.timeframes)
		}
		totals := c.statuses[len(c.statuses)-1].Totals
		spans = append(spans, time.Duration(totals[spanTotal]-before[spanTotal])/time.Duration(c.timeframes-1)*time.Duration(c.timeframes))
		latencies, before = append(latencies, time.Duration(totals[latencyTotal]-before[latencyTotal])), totals
		return cmp.Or(err, c.checkArrivals(totals))
	}}, func() time.Duration { return c.used })
	if row.Err == nil || lost != 0 {
		s.log.Lost(row.Name, lost)
	}
	row.Wall = counted(spans, row)
	return row, counted(latencies, row)
}

// checkArrivals takes the last workflow's totals of all runs so far.
func (c *chain) checkArrivals(totals map[string]int64) error {
	for total, each := range map[string]int{headersTotal: c.headers, bodiesTotal: c.bodies} {
		if due := int64(c.runs * c.timeframes * each); totals[total] != due {
			return fmt.Errorf("%s is %d, but should be %d", total, totals[total], due)
		}
	}
	return nil
}

func (c *chain) start(ctx context.Context, dir string) error {
	for i, devices := range c.nodes {
		path := filepath.Join(dir, fmt.Sprint("node", i, ".yaml"))
		if err := os.WriteFile(path, []byte("devices:\n  - {"+strings.Join(devices, "}\n  - {")+"}\n"), 0o666); err != nil {
			return err
		}
		args := append([]string{path}, c.args...)
		if len(c.nodes) > 1 {
			args = append(args, fmt.Sprint("--node=node", i))
		}
		workflow, err := child.Start(ctx, child.Config{Args: args})
		if err != nil {
			return err
		}
		c.workflows = append(c.workflows, workflow)
	}
	c.statuses = make([]*supervisor.Status, len(c.workflows))
	return c.askAll(ctx, "status")
}

func (c *chain) askAll(ctx context.Context, verb string) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, workflow := range c.workflows {
		group.Go(func() error {
			status, err := workflow.Ask(ctx, control.Request{Verb: verb, Run: uint32(c.runs)})
			if err == nil {
				c.statuses[i] = status
			}
			return err
		})
	}
	return group.Wait()
}

func (c *chain) cpu() (total time.Duration) {
	if c.hasServer {
		total = ownCPU()
	}
	for _, status := range c.statuses {
		total += proc.CPUTime(status.PID)
		for _, process := range status.Processes {
			total += proc.CPUTime(process.PID)
		}
	}
	return total
}

// run makes one run. Its CPU time ends when the last timeframe is done.
func (c *chain) run(ctx context.Context) error {
	const look = 100 * time.Millisecond // each costs a little
	c.runs++
	before := c.cpu()
	err := c.askAll(ctx, "start")
	for err == nil && slices.ContainsFunc(c.statuses, func(status *supervisor.Status) bool { return !status.Drained }) {
		time.Sleep(look)
		err = c.askAll(ctx, "status")
	}
	if c.used += c.cpu() - before; err != nil {
		return err
	}
	return c.askAll(ctx, "stop")
}
