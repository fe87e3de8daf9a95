package odc

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/farm"
	"github.com/driftline-dpl/driftline/internal/farm/farmtest"
	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
	"github.com/driftline-dpl/driftline/internal/odc/odcpb"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// client calls as a control system does, for the partition p1.
type client struct {
	t    *testing.T
	conn *grpc.ClientConn
}

func serve(t *testing.T, site *farmtest.Site) (*farmtest.Process, client) {
	server := site.Start("farm", "serve-odc", "test.yaml", "spare.yaml", "--local", "--listen=127.0.0.1:0", "--allow=127.0.0.1", "--timeout=3m")
	conn := must(grpc.NewClient(server.AwaitOutput("serving test, spare at "), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = conn.Close() })
	return server, client{t, conn}
}

func invoke[Reply any](c client, method string, request any) *Reply {
	c.t.Helper()
	reply := new(Reply)
	if err := c.conn.Invoke(c.t.Context(), "/odc.ODC/"+method, request, reply); err != nil {
		c.t.Fatal(err)
	}
	return reply
}

// expect takes a state, or the code of a failure with a part of its message.
func (c client) expect(want string, outcome *odcpb.Outcome) *odcpb.Outcome {
	c.t.Helper()
	code, part, _ := strings.Cut(want, " ")
	if outcome.Status == odcpb.Verdict_SUCCESS && outcome.State != want ||
		outcome.Status != odcpb.Verdict_SUCCESS && (fmt.Sprint(outcome.Error.GetCode()) != code || !strings.Contains(outcome.Error.GetMsg(), part)) {
		c.t.Fatalf("got %v, not %s", outcome, want)
	}
	return outcome
}

func (c client) call(want, method string, request any) *odcpb.Outcome {
	c.t.Helper()
	return c.expect(want, invoke[odcpb.Outcome](c, method, request))
}

func (c client) transit(want, method string, selection *odcpb.Selection) *odcpb.Outcome {
	c.t.Helper()
	selection.Partitionid = "p1"
	return c.expect(want, invoke[odcpb.StateOutcome](c, method, &odcpb.Transition{Request: selection}).Reply)
}

func (c client) partitions() string {
	var all []string
	for _, p := range invoke[odcpb.PartitionList](c, "Status", &odcpb.ListRequest{Running: true}).Partitions {
		all = append(all, fmt.Sprintf("%s %s %d", p.Partitionid, p.State, p.Runnr))
	}
	return strings.Join(all, ", ")
}

func newSite(t *testing.T) *farmtest.Site {
	site := farmtest.New(t, natstest.Start(t).Options)
	tf := tffile.Timeframe{Identity: tffile.Identity{Run: 7, Counter: 1}, Blocks: []tffile.Block{
		{Header: tffile.Header{Link: tffile.Link{Origin: "TST", Description: tffile.RawData}}, Payload: []byte("data")},
	}}
	site.Write("one.tf", string(must(tf.Marshal())))
	site.Write("store.yaml", `devices:
  - {name: tf-reader}
  - {name: arrow-writer, inputs: {data: TST/RAWDATA}, sync-period: 1h}
  - {name: monitor, type: arrow-writer, inputs: {data: FLP/OTHERBLOCKS}, expendable: true}
`)
	site.Write("test.yaml", "groups: [{name: reco, count: 3, minimum: 2, workflow: store.yaml, flags: {input: one.tf, output: out}}]")
	site.Write("spare.yaml", "groups: [{name: reco, workflow: store.yaml, flags: {input: one.tf, output: out}}]")
	return site
}

func TestAControlSystemsSequence(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	server, c := serve(t, site)
	c.transit("107 has no farm", "Configure", new(odcpb.Selection))
	c.call("111 names none of this server's farms: test, spare", "Run", &odcpb.DeployRequest{Partitionid: "p1", Script: "touch ran"})
	deployed := c.call("IDLE", "Run", &odcpb.DeployRequest{Partitionid: "p1", Script: "touch ran; NAME='test' ./generate.sh"})
	if _, err := os.Stat(site.Path("ran")); err == nil || len(deployed.Hosts) != 3 {
		t.Fatalf("the script was run, or hosts are missing: %v", deployed)
	}
	c.call("107 already up", "Run", &odcpb.DeployRequest{Partitionid: "p2", Topology: "/topologies/test.xml"})
	c.call("UNDEFINED", "Shutdown", &odcpb.EndRequest{Partitionid: "p2"})
	property := func(key, value string) *odcpb.PropertiesRequest {
		return &odcpb.PropertiesRequest{Partitionid: "p1", Properties: []*odcpb.PropertiesRequest_Property{{Key: key, Value: value}}}
	}
	c.call("107 the limit is", "SetProperties", property("big", strings.Repeat("x", 1<<20)))
	c.call("IDLE", "SetProperties", property("runNumber", "553185"))
	c.transit("READY", "Configure", &odcpb.Selection{Path: ".*"})
	c.transit("100 only as a whole", "Start", &odcpb.Selection{Path: ".*reco-1.*"})
	c.transit("RUNNING", "Start", new(odcpb.Selection))

	server.Kill()
	_, c = serve(t, site)
	c.call("RUNNING", "Initialize", &odcpb.SessionRequest{Partitionid: "p1", Sessionid: deployed.Sessionid})
	if got := c.partitions(); got != "p1 RUNNING 553185" {
		t.Error(got)
	}
	status := site.Until("the end of the input", func(s *farm.Status) bool { return s.Drained })
	crash := func(node int) {
		_ = syscall.Kill(must(control.Ask[supervisor.Status](status.Nodes[node].Session, &control.Request{Verb: "status"})).Processes[0].PID, syscall.SIGKILL)
		site.Until("the loss", func(s *farm.Status) bool { return len(s.Losses) > 0 })
	}
	crash(0)
	state := invoke[odcpb.StateOutcome](c, "GetState", &odcpb.Selection{Partitionid: "p1", Path: "main/reco/reco-[01]", Detailed: true})
	var devices []string
	for _, d := range state.Devices {
		devices = append(devices, fmt.Sprintf("%s %s %s %t %t", d.Path, d.Host, d.State, d.Expendable, d.Ignored))
	}
	if c.expect("RUNNING", state.Reply); len(state.Collections) != 2 || !slices.Equal(devices, []string{
		"main/reco/reco-1/tf-reader test-reco-1 RUNNING false false", "main/reco/reco-1/arrow-writer test-reco-1 RUNNING false false",
		"main/reco/reco-1/monitor test-reco-1 RUNNING true false", "main/reco/reco-0/agent test-reco-0 ERROR false true",
	}) {
		t.Errorf("%q", devices)
	}
	clitest.Contains(t, c.transit("READY", "Stop", new(odcpb.Selection)).Msg, "node test-reco-0 was lost")
	for _, node := range []string{"*reco-1.", "*reco-2."} {
		if rows := must(ledger.Read(site.Path("out/553185"), node)); len(rows) != 1 || rows[0].Status != "completed" {
			t.Errorf("after Stop, %s has stored %+v", node, rows)
		}
	}

	c.transit("RUNNING", "Start", &odcpb.Selection{Runnr: 553186})
	status = site.Until("all nodes", func(s *farm.Status) bool { return s.Drained && s.Groups[0].Nodes == 3 })
	crash(1)
	crash(2)
	site.UntilState(farm.Error)
	if got := c.partitions(); got != "p1 ERROR 0" {
		t.Error(got)
	}
	c.transit("106 group reco has 1 of 3, and needs 2", "Stop", new(odcpb.Selection))
	c.transit("IDLE", "Reset", new(odcpb.Selection))
	c.transit("EXITING", "Terminate", new(odcpb.Selection))
	c.call("UNDEFINED", "Shutdown", &odcpb.EndRequest{Partitionid: "p1"})
	if got := c.partitions(); got != "" {
		t.Error(got)
	}
}

func TestStepByStepAndUpdate(t *testing.T) {
	t.Parallel()
	_, c := serve(t, newSite(t))
	c.call("202 no session", "Activate", &odcpb.FarmRequest{Partitionid: "p1", Topology: "spare"})
	session := c.call("UNDEFINED", "Initialize", &odcpb.SessionRequest{Partitionid: "p1"}).Sessionid
	c.call("UNDEFINED", "Submit", &odcpb.ResourceRequest{Partitionid: "p1"})
	c.call("IDLE", "Activate", &odcpb.FarmRequest{Partitionid: "p1", Content: `<topology name="spare"/>`})
	if updated := c.call("READY", "Update", &odcpb.FarmRequest{Partitionid: "p1", Topology: "spare"}); updated.Sessionid != session {
		t.Errorf("%v is not of session %s", updated, session)
	}
	c.transit("100 more than 32 bits", "Start", &odcpb.Selection{Runnr: 1 << 32})
	c.call("UNDEFINED", "Shutdown", &odcpb.EndRequest{Partitionid: "p1"})
}

func TestAggregate(t *testing.T) {
	for states, want := range map[string]farm.State{
		"": undefined, "READY READY": farm.Ready, "READY RUNNING READY": farm.Mixed, "READY RUNNING ERROR": farm.Error, "RUNNING -ERROR": farm.Running,
	} {
		var devices []*odcpb.StateOutcome_Device
		for state := range strings.FieldsSeq(states) {
			state, ignored := strings.CutPrefix(state, "-")
			devices = append(devices, &odcpb.StateOutcome_Device{State: state, Ignored: ignored})
		}
		if got := aggregate(devices); got != want {
			t.Errorf("%q gave %s", states, got)
		}
	}
}

func FuzzChoose(f *testing.F) {
	for _, text := range []string{"physics", "/x/physics.xml", "A=physics B=cosmics", "physics-2", "../../etc/passwd", "$(physics)", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		names := []string{"physics", "cosmics"}
		if chosen, err := choose(&odcpb.FarmRequest{Script: text}, names); err == nil {
			if _, err := choose(&odcpb.FarmRequest{Script: text + " " + names[1-chosen]}, names); err == nil || !strings.Contains(text, names[chosen]) {
				t.Errorf("%q chose %s", text, names[chosen])
			}
		}
		_, _ = parsePath(text)
	})
}
