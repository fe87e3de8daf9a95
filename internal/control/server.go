package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Server takes requests.
type Server struct {
	listener *net.UnixListener
	serving  sync.WaitGroup
}

// ErrSessionTaken says that somebody listens in a session.
var ErrSessionTaken = errors.New("a workflow is already running")

// Listen calls handle for each sound request, on a goroutine of its own. The context ends if the client leaves.
func Listen[Status any](session string, handle func(context.Context, *Request) Reply[Status]) (*Server, error) {
	at, err := address(session)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", at)
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("%w in session %s: give another --session", ErrSessionTaken, session)
	} else if err != nil {
		return nil, err
	}
	s := &Server{listener: listener}
	s.serving.Go(func() {
		for {
			conn, err := listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // out of descriptors, for now
				time.Sleep(100 * time.Millisecond)
				continue
			}
			s.serving.Go(func() { answer(conn, handle) })
		}
	})
	return s, nil
}

func answer[Status any](conn *net.UnixConn, handle func(context.Context, *Request) Reply[Status]) {
	defer func() { _ = conn.Close() }()
	var request *Request
	err := checkPeer(conn)
	if err == nil {
		err = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	}
	if err == nil {
		request, err = readRequest(conn)
	}
	var reply Reply[Status]
	if err != nil {
		reply.Error = err.Error()
	} else {
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			defer cancel()
			_ = conn.SetReadDeadline(time.Time{})
			_, _ = io.Copy(io.Discard, conn) // until either side closes
		}()
		reply = handle(ctx, request)
	}
	for _, attachment := range reply.Attachments {
		reply.Sizes = append(reply.Sizes, int64(len(attachment)))
	}
	line, _ := json.Marshal(reply) // a status always encodes
	for _, part := range append([][]byte{append(line, '\n')}, reply.Attachments...) {
		for piece := range slices.Chunk(part, 1<<20) {
			_ = conn.SetWriteDeadline(time.Now().Add(requestTimeout)) // the write fails if this does
			if _, err := conn.Write(piece); err != nil {
				return // a client that has left needs no answer
			}
		}
	}
}

// Close frees the session's name. Requests already taken go on.
func (s *Server) Close() { _ = s.listener.Close() }

// Wait returns once all requests are answered, after Close.
func (s *Server) Wait() { s.serving.Wait() }
