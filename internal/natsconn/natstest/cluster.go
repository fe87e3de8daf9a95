package natstest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/driftline-dpl/driftline/internal/child"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

// Cluster is three NATS servers with JetStream on the loopback interface, each a process.
type Cluster struct {
	natsconn.Options
	// Servers has them by name.
	Servers map[string]*child.Process
}

// StartCluster runs a cluster until the test ends.
func StartCluster(tb testing.TB) *Cluster {
	tb.Helper()
	build := exec.Command("go", "tool", "-n", "nats-server")
	build.Dir, build.Stderr = refdata.Checkout(), os.Stderr
	program, err := build.Output()
	if err != nil {
		tb.Fatal(err)
	}
	c, ports := &Cluster{Servers: map[string]*child.Process{}}, freePorts(tb, 6)
	urls := func(ports []string) string { return "nats://127.0.0.1:" + strings.Join(ports, ",nats://127.0.0.1:") }
	c.URL = urls(ports[:3])
	for i := range 3 {
		name := fmt.Sprint("server", i)
		server, err := child.StartProcess(exec.Command(string(bytes.TrimSpace(program)), "--name", name, "--addr", "127.0.0.1", "--port", ports[i],
			"--jetstream", "--store_dir", tb.TempDir(), "--cluster_name", "test", "--cluster", urls(ports[3+i:4+i]), "--routes", urls(ports[3:])))
		if err != nil {
			tb.Fatal(err)
		}
		c.Servers[name] = server
		tb.Cleanup(func() { c.Kill(name) })
	}
	clitest.Until(tb, "a cluster that can keep three copies", func() bool {
		conn, err := c.Connect("test")
		if err != nil {
			return false
		}
		defer conn.Close()
		ctx, cancel := context.WithTimeout(tb.Context(), time.Second)
		defer cancel()
		js, err := jetstream.New(conn)
		if err == nil {
			_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "probe", Replicas: 3})
		}
		return err == nil
	})
	return c
}

// Kill ends a server without warning.
func (c *Cluster) Kill(name string) {
	c.Servers[name].Signal(os.Kill)
	c.Servers[name].Exit()
}

func freePorts(tb testing.TB, n int) (ports []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			tb.Fatal(err)
		}
		defer listener.Close() //nolint:errcheck // it was never used
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
