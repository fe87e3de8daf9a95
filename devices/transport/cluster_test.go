package transport

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/driftline-dpl/driftline/dpl/app"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

var helperCommands = []app.Command{
	{Name: "bare", Help: "Be a node of a bare chain.", Flags: &bareNode{}},
	{Name: "nats-server", Help: "Be one of three NATS servers.", Flags: &clusterServer{}},
}

// The test's own network has a bridge with this address, on which the servers listen.
const bridge = "10.77.0.1"

type clusterServer struct {
	Number int `arg:""`
}

func (c *clusterServer) Run() error {
	must(server.NewServer(&server.Options{
		ServerName: fmt.Sprint("server-", c.Number), Host: bridge, Port: 4220 + c.Number, NoLog: true,
		Cluster: server.ClusterOpts{Name: "farm", Host: bridge, Port: 6220 + c.Number},
		Routes:  server.RoutesFromStr(fmt.Sprintf("nats://%[1]s:6221,nats://%[1]s:6222,nats://%[1]s:6223", bridge)),
	})).Start()
	time.Sleep(2 * clitest.Patience)
	return nil
}

func serverURLs(numbers ...int) string {
	var urls []string
	for _, number := range numbers {
		urls = append(urls, fmt.Sprintf("nats://%s:%d", bridge, 4220+number))
	}
	return strings.Join(urls, ",")
}

func startServer(t *testing.T, number int) *os.Process {
	command := exec.CommandContext(t.Context(), program, "nats-server", fmt.Sprint(number))
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() })
	clitest.Until(t, "the server", func() bool {
		conn, err := natsconn.Options{URL: serverURLs(number)}.Connect("test")
		conn.Close()
		return err == nil
	})
	return command.Process
}

func shell(t *testing.T, format string, args ...any) {
	t.Helper()
	if printed, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", format, err, printed)
	}
}

// isolated runs the test again in namespaces of its own, and reports whether this is that run.
func isolated(t *testing.T) bool {
	const mark = "TRANSPORT_TEST_IS_ISOLATED"
	if os.Getenv(mark) != "" {
		return true
	}
	unshare := []string{"--map-root-user", "--net", "--mount"}
	if printed, err := exec.Command("unshare", append(unshare, "ip", "link", "add", "type", "veth")...).CombinedOutput(); err != nil {
		refdata.Missing(t, fmt.Sprintf("user and network namespaces with the command ip (%v: %s)", err, printed))
	}
	command := exec.CommandContext(t.Context(), "unshare", append(unshare, program, "-test.v", "-test.run=^"+t.Name()+"$")...)
	command.Env = append(os.Environ(), mark+"=yes")
	printed, err := command.CombinedOutput()
	if t.Logf("%s", printed); err != nil {
		t.Fail()
	}
	return false
}

// TestFaultsOnACluster has three NATS servers, and each sender and node in a network namespace.
func TestFaultsOnACluster(t *testing.T) {
	if t.Parallel(); !isolated(t) {
		return
	}
	const n, step = 2000, 15
	shell(t, "mount -t tmpfs none /run; ip link set lo up; ip link add farm type bridge; ip address add %s/24 dev farm; ip link set farm up", bridge)
	hosts := 1
	f := &farm{tb: t, dir: t.TempDir(), shared: []string{quick}, programOf: func(node string) string {
		if node == "assigner" { // its status must be within reach
			return program
		}
		hosts++
		shell(t, `ip netns add %[1]s; ip link add name to-%[1]s master farm up type veth peer name eth0 netns %[1]s
			nsenter --net=/run/netns/%[1]s sh -ec 'ip address add 10.77.0.%[2]d/24 dev eth0; ip link set eth0 up'`, node, hosts)
		return writeFile(t, "enter", fmt.Appendf(nil, "#!/bin/sh\nexec nsenter --net=/run/netns/%s %s \"$@\"\n", node, program))
	}}
	node := func(name string, server int, bulk string) *clitest.Job {
		return f.node(name, "--nats", serverURLs(server), "--bulk", bulk, "--set=digester.delay=100ms", "--set=writer.sync-period=500ms")
	}
	input := rawFile(t, n)
	sender := func(name, share string, servers ...int) *clitest.Job {
		return f.sender(name, input, share, "--nats", serverURLs(servers...), "--bulk=direct", "--memory=16MiB", "--set=tf-reader.rate=25")
	}

	// Server 1 starts later, so the assigner and a are on server 3.
	doomedServer := startServer(t, 3)
	startServer(t, 2)
	assigner := f.assigner("a,b,c", "--nats", serverURLs(1, 3))
	a, b, c := sender("a", "1/3", 1, 3), sender("b", "2/3", 2), sender("c", "3/3", 2)
	killed, orphaned := node("killed", 2, "direct"), node("orphaned", 3, "nats")
	awaitAdmitted(assigner, 1)
	startServer(t, 1)
	cut, survivors := node("cut", 1, "direct"), []*clitest.Job{node("x", 1, "nats"), node("y", 2, "direct")}
	clitest.Until(t, "all nodes to store something", func() bool {
		nodes := map[string]bool{}
		for _, path := range must(filepath.Glob(filepath.Join(f.dir, "*", "digests*.arrow"))) {
			nodes[filepath.Dir(path)] = true
		}
		return len(nodes) == 5
	})
	kill := func(job *clitest.Job) {
		signalAll(job, syscall.SIGKILL)
		_ = job.Process.Kill() // it may have ended with them
	}
	afterProgress := func(fault func()) {
		awaitAdmitted(assigner, assigner.AwaitState(supervisor.Running).Timeframes.Admitted+step)
		fault()
	}
	kill(killed)
	afterProgress(func() { _ = doomedServer.Kill() })
	clitest.Contains(t, orphaned.Wait(1).Output, "lost the connection to NATS")
	afterProgress(func() { shell(t, "ip link set to-cut down") })
	clitest.Contains(t, cut.Wait(1).Output, "lost the connection")
	afterProgress(func() { kill(c) })
	assigner.AwaitOutput("missing c (dead)")
	afterProgress(func() { _, _ = a.Process.Signal(syscall.SIGTERM), b.Process.Signal(syscall.SIGTERM) })

	result := assigner.Wait(3)
	waitAll(3, survivors...)
	equal(t, "the timeframes of a", a.Wait(3).Timeframes.Admitted, result.Timeframes.Admitted)
	b.Wait(3)
	account := f.audit(n, "killed", "orphaned", "cut", "x", "y")
	t.Logf("%+v, %v\n%s", result.Timeframes, result.Totals, strings.Join(result.Notes, "\n"))
	clitest.Contains(t, result.Output, "the node killed was silent", "the node orphaned was silent", "the node cut was silent", "the sender c was silent")
	equal(t, "some were repeated", result.Totals["repeated"] > 0, true)
	for counter := uint32(1); int(counter) <= result.Timeframes.Admitted; counter++ {
		if e := account[counter]; e.status == "" || e.status == "damaged" && !strings.Contains(e.cause, "missing c (") && f.savedBlocks(counter) == 0 || e.status == "failed" && f.savedBlocks(counter) == 0 {
			t.Errorf("counter %d is %+v, and nothing of it was saved", counter, e)
		}
	}
}
