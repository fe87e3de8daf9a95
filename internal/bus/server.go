// Package bus carries a node's messages over an embedded NATS server. The server listens on
// nothing: a process can join only through pipes that it inherited from the supervisor.
package bus

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/internal/wire"
)

// never turns off the time limits of NATS. The watchdog judges silence, and a debugger may cause it.
const never = 10 * 365 * 24 * time.Hour

// Subjects end in the number of a link.
const (
	downPrefix = "down."
	upPrefix   = "up."
)

// Server is the supervisor's end of the bus.
type Server struct {
	// Incoming has the messages of all devices.
	Incoming <-chan *nats.Msg
	// Broken tells of the first message or connection that was lost.
	Broken <-chan error

	server *server.Server
	conn   *nats.Conn
	links  int
}

// Start runs the server and connects to it.
func Start() (*Server, error) {
	embedded, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, NoSystemAccount: true,
		MaxPayload: wire.MaxBytes, PingInterval: never, DisableShortFirstPing: true, WriteDeadline: never,
	})
	if err != nil {
		return nil, fmt.Errorf("starting the NATS server: %w", err)
	}
	embedded.Start()
	incoming, broken := make(chan *nats.Msg, 1<<16), make(chan error, 1)
	s := &Server{Incoming: incoming, Broken: broken, server: embedded}
	s.conn, err = connect(embedded, func(err error) {
		select {
		case broken <- err:
		default:
		}
	})
	if err == nil {
		_, err = s.conn.ChanSubscribe(upPrefix+"*", incoming)
	}
	if err == nil {
		err = s.conn.Flush()
	}
	if err != nil {
		embedded.Shutdown()
		return nil, fmt.Errorf("connecting to the NATS server: %w", err)
	}
	return s, nil
}

// connect never reconnects, since NATS would lose messages in between.
func connect(provider nats.InProcessConnProvider, broken func(error)) (*nats.Conn, error) {
	return nats.Connect("", nats.InProcessServer(provider), nats.NoReconnect(), nats.SkipHostLookup(),
		nats.Timeout(never), nats.FlusherTimeout(0), nats.PingInterval(never), nats.NoCallbacksAfterClientClose(),
		nats.WriteBufferSize(1), // publish at once, without waking another goroutine
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { broken(err) }),
		nats.ClosedHandler(func(conn *nats.Conn) { broken(errors.Join(nats.ErrConnectionClosed, conn.LastError())) }))
}

// Close ends the server and all links.
func (s *Server) Close() {
	s.conn.Close()
	s.server.Shutdown()
}

// Link is the supervisor's connection to one process.
type Link struct {
	// Number is never used again, so a restarted device cannot be taken for its predecessor.
	Number int

	conn    *nats.Conn
	subject string
	stream  wire.Stream
	pipes   Pipes
	// routed is closed once the server has passed on all that the process wrote.
	routed chan struct{}
}

// NewLink returns a link, and the pipes for the process to inherit. It calls ended, on another
// goroutine, when either side has closed the link.
func (s *Server) NewLink(ended func()) (*Link, Pipes, error) {
	ours, theirs, err := newPipes()
	if err != nil {
		return nil, theirs, err
	}
	client, err := s.server.InProcessConn()
	if err != nil {
		return nil, theirs, errors.Join(err, theirs.Close(), ours.Close())
	}
	routed := make(chan struct{})
	// However a copy ends, the link is over.
	go func() {
		if _, err := io.Copy(quietly(ours.Out), client); errors.Is(err, syscall.EPIPE) {
			_, _ = io.Copy(io.Discard, client) // until the other copy has read the process's last messages
		}
		_ = ours.Close()
	}()
	go func() {
		_, _ = io.Copy(client, quietly(ours.In))
		_, _ = client.Write(nil) // returns when the server reads again
		close(routed)
		_ = client.Close()
		ended()
	}()
	s.links++
	return &Link{Number: s.links, conn: s.conn, subject: downPrefix + strconv.Itoa(s.links), pipes: ours, routed: routed}, theirs, nil
}

// Sender returns the number of the link that a message came over, or 0.
func Sender(message *nats.Msg) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(message.Subject, upPrefix))
	return number
}

// Send publishes a message to the process.
func (l *Link) Send(message *wire.Down) error {
	data, err := l.stream.Encode(message)
	if err != nil {
		return err
	}
	return l.conn.Publish(l.subject, data)
}

// Receive decodes the process's next message.
func (l *Link) Receive(message *nats.Msg) (*wire.Up, error) {
	up := &wire.Up{}
	return up, l.stream.Decode(message.Data, up)
}

// Drain waits until the last messages of a process that has ended are in [Server.Incoming], or for about that long.
func (l *Link) Drain(timeout time.Duration) {
	select {
	case <-l.routed:
		_ = l.conn.FlushTimeout(timeout) // a lost connection is told through Broken
	case <-time.After(timeout):
	}
}

// Close cuts the process off.
func (l *Link) Close() { _ = l.pipes.Close() }
