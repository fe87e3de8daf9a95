package transport

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
)

// A direct connection starts with the sender's token, which only NATS has carried. Each request is then
// answered with a byte that is 1 if the range follows. Having read that, the node sends a byte, and
// the sender's echo vouches that it had not given the node up and reused the pages in the meantime.

// listen serves the shelf on TCP until the context ends.
func (s *shelf) listen(ctx context.Context, host, congestion string, timeout time.Duration, access *assign.Access) error {
	listener, err := listenWith(ctx, host, congestion)
	if err != nil {
		return fmt.Errorf("--bulk direct: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	token := rand.Text()
	access.Address, access.Token = listener.Addr().String(), token
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.(*net.TCPListener).AcceptTCP()
			if err != nil { // out of descriptors, or closed
				time.Sleep(greetingPeriod)
				continue
			}
			go func() {
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				_ = s.serveDirect(conn, token, timeout) // the node reports it, or tries again
				_ = conn.Close()
			}()
		}
	}()
	return nil
}

// listenWith listens on a free port, whose connections have a congestion control, or else the system's.
func listenWith(ctx context.Context, host, congestion string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		if congestion == "" {
			return nil
		}
		controlErr := socket.Control(func(fd uintptr) {
			err = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, congestion)
		})
		if err != nil {
			return fmt.Errorf("option bulk-congestion: %q is not among net.ipv4.tcp_allowed_congestion_control: %w", congestion, err)
		}
		return controlErr
	}}
	config.SetMultipathTCP(false)
	return config.Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
}

func (s *shelf) serveDirect(conn *net.TCPConn, token string, timeout time.Duration) error {
	shown, encoded := make([]byte, len(token)), make([]byte, requestBytes)
	if err := readBody(conn, body{shown}, timeout); err != nil || subtle.ConstantTimeCompare(shown, []byte(token)) != 1 {
		return errors.New("no token")
	}
	for {
		if err := conn.SetReadDeadline(time.Time{}); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, encoded); err != nil {
			return err
		}
		if err := s.read(encoded, func(b body) error { return answer(conn, b, timeout) }); err != nil {
			return err
		}
	}
}

func answer(conn *net.TCPConn, b body, timeout time.Duration) error {
	follows := []byte{byte(min(1, len(b)))}
	if err := write(conn, follows, timeout); err != nil || len(b) == 0 {
		return err
	}
	if err := spliceBody(conn, b, timeout); err != nil {
		return err
	}
	if err := readBody(conn, body{follows}, timeout); err != nil {
		return err
	}
	return write(conn, follows, timeout)
}

func write(conn net.Conn, data []byte, timeout time.Duration) error {
	err := conn.SetWriteDeadline(time.Now().Add(timeout))
	if err == nil {
		_, err = conn.Write(data)
	}
	return err
}

// dialer keeps a node's direct connections.
type dialer struct {
	timeout time.Duration
	turns   chan struct{}
	lock    sync.Mutex
	idle    map[assign.Access]*net.TCPConn
}

func newDialer(timeout time.Duration) *dialer {
	return &dialer{timeout: timeout, turns: make(chan struct{}, directPieces), idle: map[assign.Access]*net.TCPConn{}}
}

func (d *dialer) fetch(ctx context.Context, a *arrival) error {
	d.turns <- struct{}{}
	defer func() { <-d.turns }()
	d.lock.Lock()
	conn := d.idle[a.Access]
	delete(d.idle, a.Access)
	d.lock.Unlock()
	question := request{Key: uint64(a.Key), Size: uint64(a.body.size())}.encode()
	if conn == nil {
		address, err := netip.ParseAddrPort(a.Access.Address)
		if err == nil {
			conn, err = (&net.Dialer{Timeout: d.timeout / 2}).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
		}
		if err != nil {
			return err
		}
		question = append([]byte(a.Access.Token), question...)
	}
	if err := d.exchange(conn, question, a.body); err != nil {
		_ = conn.Close()
		return err
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	d.idle[a.Access] = conn
	return nil
}

func (d *dialer) exchange(conn *net.TCPConn, question []byte, into body) error {
	if err := write(conn, question, d.timeout/2); err != nil {
		return err
	}
	follows := []byte{0}
	if err := readBody(conn, body{follows}, d.timeout/2); err != nil {
		return err
	}
	if follows[0] != 1 {
		return errWithdrawn
	}
	if err := readBody(conn, into, d.timeout/2); err != nil {
		return err
	}
	if err := write(conn, follows, d.timeout/2); err != nil {
		return err
	}
	return readBody(conn, body{follows}, d.timeout/2)
}

func (d *dialer) close() {
	for _, conn := range d.idle {
		_ = conn.Close() // nothing is under way
	}
}
