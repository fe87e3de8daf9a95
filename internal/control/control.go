// Package control is the private socket over which a running workflow takes commands.
// Its name is abstract, so no file is left behind, and each side checks that the other is the same user.
package control

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/port"
)

// DefaultSession is the session of a controlled workflow unless the user names another.
const DefaultSession = "default"

// Limits on a request.
const (
	MaxPropertyBytes = 256 << 10
	maxRequestBytes  = 8 * MaxPropertyBytes
	requestTimeout   = 5 * time.Second
)

// Request is a command.
type Request struct {
	// Verb is status, configure, start, stop, process, reset, terminate, resize, severity, tap, profile or console.
	Verb       string            `json:"verb"`
	Run        uint32            `json:"run,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Timeout    time.Duration     `json:"timeout,omitempty"`
	Memory     int64             `json:"memory,omitempty"`
	Device     string            `json:"device,omitempty"`
	Severity   string            `json:"severity,omitempty"`
	Descriptor string            `json:"descriptor,omitempty"`
	Kind       string            `json:"kind,omitempty"`
	// Task and Output are the file and the folder for process.
	Task   *port.Task `json:"task,omitempty"`
	Output string     `json:"output,omitempty"`
}

func (r *Request) check() error { return CheckProperties(r.Properties) }

// CheckProperties refuses those that are too large for a run.
func CheckProperties(properties map[string]string) error {
	size := 0
	for key, value := range properties {
		size += len(key) + len(value) + 2
	}
	if size > MaxPropertyBytes {
		return fmt.Errorf("the properties have %d bytes; the limit is %d", size, MaxPropertyBytes)
	}
	return nil
}

// Reply is the outcome of a request, and the workflow's status after it.
type Reply[Status any] struct {
	Error  string  `json:"error,omitempty"`
	Status *Status `json:"status,omitempty"`
	// Attachments follow the reply as they are, with these Sizes.
	Attachments [][]byte `json:"-"`
	Sizes       []int64  `json:"sizes,omitempty"`
}

var sessionForm = regexp.MustCompile(`^[\w.-]{1,64}$`)

func addressPrefix() string { return fmt.Sprintf("@driftline/%d/", os.Geteuid()) }

func address(session string) (*net.UnixAddr, error) {
	if !sessionForm.MatchString(session) {
		return nil, fmt.Errorf("session %.70q: a name has up to 64 letters, digits, dots, dashes and underscores", session)
	}
	return &net.UnixAddr{Net: "unix", Name: addressPrefix() + session}, nil
}

func checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	if controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); controlErr != nil {
		return controlErr
	}
	if err == nil && int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("refused: the two ends of the control socket belong to different users, %d and %d", peer.Uid, os.Geteuid())
	}
	return err
}

// Sessions lists this user's running workflows.
func Sessions() ([]string, error) {
	sockets, err := os.ReadFile("/proc/net/unix")
	var sessions []string
	for field := range strings.FieldsSeq(string(sockets)) {
		if session, ours := strings.CutPrefix(field, addressPrefix()); ours {
			sessions = append(sessions, session)
		}
	}
	slices.Sort(sessions)
	return slices.Compact(sessions), err
}

// Ask sends a request and waits for its outcome. The status may come even with an error.
func Ask[Status any](session string, request *Request) (*Status, error) {
	reply, err := exchange[Status](session, request)
	if reply == nil {
		return nil, err
	}
	return reply.Status, err
}

// Fetch sends a request and returns the attachments of its reply.
func Fetch(session string, request *Request) ([][]byte, error) {
	reply, err := exchange[struct{}](session, request)
	if err != nil {
		return nil, err
	}
	return reply.Attachments, nil
}

// ErrNoWorkflow says that nobody listens in a session.
var ErrNoWorkflow = errors.New("no workflow of yours is running")

func exchange[Status any](session string, request *Request) (*Reply[Status], error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	at, err := address(session)
	if err != nil {
		return nil, err
	}
	conn, err := net.DialUnix("unix", nil, at)
	if errors.Is(err, unix.ECONNREFUSED) {
		return nil, fmt.Errorf("%w in session %s", ErrNoWorkflow, session)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	if err := checkPeer(conn); err != nil {
		return nil, err
	}
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return nil, err
	}
	reply, answer := &Reply[Status]{}, bufio.NewReader(conn)
	line, err := answer.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, reply)
	}
	for i := 0; i < len(reply.Sizes) && err == nil; i++ {
		reply.Attachments = append(reply.Attachments, make([]byte, reply.Sizes[i], (reply.Sizes[i]+7)&^7)) // so that it is aligned
		_, err = io.ReadFull(answer, reply.Attachments[i])
	}
	if err != nil {
		return nil, fmt.Errorf("the workflow ended without an answer: %w", err)
	}
	if reply.Error != "" {
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

func readRequest(from io.Reader) (*Request, error) {
	decoder := json.NewDecoder(io.LimitReader(from, maxRequestBytes))
	decoder.DisallowUnknownFields()
	request := &Request{}
	if err := decoder.Decode(request); err != nil {
		return nil, fmt.Errorf("the request is malformed, or over %d bytes: %w", maxRequestBytes, err)
	}
	return request, request.check()
}
