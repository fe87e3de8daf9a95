package control

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve answers each request with its verb, and counts them.
func serve(t *testing.T) (session string, handled *atomic.Int32) {
	t.Helper()
	session, handled = fmt.Sprintf("%s-%d", t.Name(), os.Getpid()), new(atomic.Int32)
	server, err := Listen(session, func(_ context.Context, request *Request) Reply[string] {
		handled.Add(1)
		return Reply[string]{Status: &request.Verb}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		server.Close()
		server.Wait()
	})
	return session, handled
}

// say sends raw bytes over a connection and returns the reply.
func say(conn net.Conn, text string) string {
	defer func() { _ = conn.Close() }()
	go func() { _, _ = io.WriteString(conn, text) }()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func TestASessionIsListedAndTakenOnce(t *testing.T) {
	session, _ := serve(t)
	if verb, err := Ask[string](session, &Request{Verb: "status"}); err != nil || *verb != "status" {
		t.Fatal(verb, err)
	}
	if sessions, err := Sessions(); !slices.Contains(sessions, session) {
		t.Errorf("the sessions are %q: %v", sessions, err)
	}
	if _, err := Listen[string](session, nil); !strings.Contains(fmt.Sprint(err), "already running") {
		t.Errorf("a second server: %v", err)
	}
}

func TestUnsoundRequestsAreRefused(t *testing.T) {
	session, handled := serve(t)
	for text, want := range map[string]string{
		"stop\n":                     "malformed",
		`{"verb":"stop","force":1}`:  "unknown field",
		`{"verb":"start","run":"x"}`: "malformed",
		`{"verb":"start","properties":{"a":"` + strings.Repeat("x", 1<<20) + `"}}`: "the limit is 262144",
		`{"verb":"` + strings.Repeat("x", 3<<20):                                   "over 2097152 bytes",
	} {
		conn, err := net.Dial("unix", addressPrefix()+session)
		if err != nil {
			t.Fatal(err)
		}
		if reply := say(conn, text); !strings.Contains(reply, want) {
			t.Errorf("%.40q got %q", text, reply)
		}
	}
	if handled.Load() != 0 {
		t.Error("one was carried out")
	}
}

// asNobody does some work on a thread of another user, which ends with it.
func asNobody(t *testing.T, work func() error) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		const nobody, unchanged = 65534, ^uintptr(0)
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, nobody, unchanged); errno != 0 {
			result <- errno
			return
		}
		err := work()
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, unchanged, 0, unchanged) // the main thread cannot end
		result <- err
	}()
	if err := <-result; err != nil {
		t.Fatal(err)
	}
}

func TestAnotherUserIsRefused(t *testing.T) {
	session, handled := serve(t)
	var conn net.Conn
	name := addressPrefix() + session
	asNobody(t, func() (err error) {
		conn, err = net.Dial("unix", name)
		return err
	})
	if reply := say(conn, `{"verb":"terminate"}`); !strings.Contains(reply, "different users") || handled.Load() != 0 {
		t.Errorf("the reply is %q", reply)
	}
}

func TestAnotherUsersServerIsToldNothing(t *testing.T) {
	session := fmt.Sprint("squatted-", os.Getpid())
	var listener net.Listener
	name := addressPrefix() + session
	asNobody(t, func() (err error) {
		listener, err = net.Listen("unix", name)
		return err
	})
	defer func() { _ = listener.Close() }()
	if _, err := Ask[string](session, &Request{Verb: "start"}); !strings.Contains(fmt.Sprint(err), "different users") {
		t.Errorf("the client: %v", err)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"verb":"start","run":5,"properties":{"a":"b"},"timeout":1000}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		request, err := readRequest(bytes.NewReader(data))
		if err != nil {
			return
		}
		encoded, _ := json.Marshal(request)
		if again, err := readRequest(bytes.NewReader(encoded)); err != nil || fmt.Sprint(again) != fmt.Sprint(request) {
			t.Fatalf("%+v came back as %+v: %v", request, again, err)
		}
	})
}
