package bus

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Pipes is one process's end of a link. A socket pair would do, but each read from one wakes its idle writer.
type Pipes struct{ In, Out *os.File }

func newPipes() (ours, theirs Pipes, err error) {
	if ours.In, theirs.Out, err = os.Pipe(); err == nil {
		theirs.In, ours.Out, err = os.Pipe()
	}
	if err != nil {
		_, _ = ours.Close(), theirs.Close() // of which half is not open
	}
	return ours, theirs, err
}

// Inherited returns the pipes that have the given descriptor and the next. No child inherits them in turn.
func Inherited(first int) Pipes {
	open := func(fd int) *os.File {
		unix.CloseOnExec(fd)
		_ = unix.SetNonblock(fd, true) // fails only if it is not open, as any use then does
		return os.NewFile(uintptr(fd), "bus")
	}
	return Pipes{open(first), open(first + 1)}
}

// Close closes both.
func (p Pipes) Close() error { return errors.Join(p.In.Close(), p.Out.Close()) }

// pipeConn presents pipes to the NATS client, whose time limits are all turned off.
type pipeConn struct{ Pipes }

func (c pipeConn) InProcessConn() (net.Conn, error) { return c, nil }
func (c pipeConn) Read(into []byte) (int, error)    { return c.In.Read(into) }
func (c pipeConn) Write(from []byte) (int, error)   { return c.Out.Write(from) }
func (pipeConn) LocalAddr() net.Addr                { return &net.UnixAddr{} }
func (pipeConn) RemoteAddr() net.Addr               { return &net.UnixAddr{} }
func (pipeConn) SetDeadline(time.Time) error        { return nil }
func (pipeConn) SetReadDeadline(time.Time) error    { return nil }
func (pipeConn) SetWriteDeadline(time.Time) error   { return nil }

// quiet reads or writes a pipe, which never blocks, without telling Go's runtime of the system call.
// That would wake the runtime's monitor thread for each message.
type quiet struct{ conn syscall.RawConn }

func quietly(file *os.File) quiet {
	conn, _ := file.SyscallConn() // fails only for nil
	return quiet{conn}
}

func transfer(await func(func(fd uintptr) bool) error, call uintptr, bytes []byte) (int, error) {
	var n uintptr
	var errno unix.Errno
	err := await(func(fd uintptr) bool {
		n, _, errno = unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&bytes[0])), uintptr(len(bytes)))
		return errno != unix.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

func (q quiet) Read(into []byte) (int, error) { return transfer(q.conn.Read, unix.SYS_READ, into) }

func (q quiet) Write(from []byte) (written int, err error) {
	for n := 0; written < len(from) && err == nil; written += n {
		n, err = transfer(q.conn.Write, unix.SYS_WRITE, from[written:])
	}
	return written, err
}
