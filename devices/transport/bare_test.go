package transport

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/internal/natsconn"
	"github.com/driftline-dpl/driftline/internal/natsconn/natstest"
)

// bareChain times processes that only forward bytes, over TCP connections that they inherit or over NATS.
func bareChain(b *testing.B, hops int, direct bool) {
	var server []string
	if !direct {
		server = natstest.Start(b).Args()
	}
	var printed bytes.Buffer
	var nodes []*exec.Cmd
	var from *os.File
	for node := range hops + 1 {
		command := exec.CommandContext(b.Context(), program, append([]string{"bare", fmt.Sprint(node), fmt.Sprint(hops), fmt.Sprint(warmUp + b.N)}, server...)...)
		listener := must(listenWith(b.Context(), "127.0.0.1", "reno"))
		far := must(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
		near := must(listener.Accept()).(*net.TCPConn)
		command.ExtraFiles, from = []*os.File{from, must(near.File())}, must(far.File())
		_, _, _ = listener.Close(), far.Close(), near.Close()
		if command.Stderr = os.Stderr; node == hops {
			command.Stdout = &printed
		}
		nodes = append(nodes, command)
	}
	for _, step := range []func(*exec.Cmd) error{(*exec.Cmd).Start, (*exec.Cmd).Wait} {
		for _, node := range nodes {
			if err := step(node); err != nil {
				b.Fatal(err)
			}
		}
	}
	reportRate(b, must(time.ParseDuration(printed.String())), timeframeBytes)
}

// bareNode receives whole timeframes into one of two buffers, while it sends the other.
type bareNode struct {
	NATS                   natsconn.Options `embed:""`
	Node, Last, Timeframes int              `arg:""`
}

func (n *bareNode) Run() error {
	debug.SetGCPercent(1600)
	from, to := n.connect()
	empty, filled := make(chan []byte, 2), make(chan []byte, 2)
	empty <- slices.Repeat([]byte{1}, timeframeBytes)
	empty <- slices.Repeat([]byte{2}, timeframeBytes)
	go func() {
		for range n.Timeframes {
			buffer := <-empty
			if n.Node > 0 {
				must(io.ReadFull(from, buffer))
			}
			filled <- buffer
		}
	}()
	var began time.Time
	for i := 1; i <= n.Timeframes; i++ {
		buffer := <-filled
		if n.Node < n.Last {
			must(to.Write(buffer))
		}
		if empty <- buffer; i == warmUp {
			began = time.Now()
		}
	}
	fmt.Print(time.Since(began))
	return to.Close()
}

func (n *bareNode) connect() (from io.Reader, to io.WriteCloser) {
	if n.NATS.URL == "" {
		if n.Node > 0 {
			from = must(net.FileConn(os.NewFile(3, "from")))
		}
		return from, must(net.FileConn(os.NewFile(4, "to")))
	}
	p := &natsPipe{must(n.NATS.Connect("in")), must(n.NATS.Connect("out")), n.Node, make(chan struct{}, windowChunks), make(chan *nats.Msg, windowChunks)}
	must(p.in.ChanSubscribe(fmt.Sprint("chunk", n.Node), p.chunks))
	must(p.in.Subscribe(fmt.Sprint("ready", n.Node), func(message *nats.Msg) { _ = message.Respond(nil) }))
	must(p.out.Subscribe(fmt.Sprint("ack", n.Node), func(*nats.Msg) { <-p.window }))
	for ready := n.Node == n.Last; !ready; time.Sleep(10 * time.Millisecond) {
		_, err := p.out.Request(fmt.Sprint("ready", n.Node+1), nil, time.Second)
		ready = err == nil
	}
	return p, p
}

// natsPipe moves chunks within an acknowledged window.
type natsPipe struct {
	in, out *nats.Conn
	node    int
	window  chan struct{}
	chunks  chan *nats.Msg
}

func (p *natsPipe) Write(buffer []byte) (int, error) {
	for chunk := range slices.Chunk(buffer, chunkBytes) {
		p.window <- struct{}{}
		if err := p.out.PublishRequest(fmt.Sprint("chunk", p.node+1), fmt.Sprint("ack", p.node), chunk); err != nil {
			return 0, err
		}
	}
	return len(buffer), nil
}

func (p *natsPipe) Read(buffer []byte) (int, error) {
	chunk := <-p.chunks
	return copy(buffer, chunk.Data), chunk.Respond(nil)
}

func (p *natsPipe) Close() error { return p.out.Flush() }
