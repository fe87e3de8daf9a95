package transport

import (
	"cmp"
	"io"
	"net"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The system calls here never block, and move at most stepBytes. They bypass Go's scheduler,
// which would hand the processor to another thread and back for each.

// stepBytes is also the largest pipe that a user may ask for by default.
const stepBytes = 1 << 20

// spliceBody sends pages of the pool without copying them.
// The kernel refers to them until the far end has read them, so they must not change before.
func spliceBody(conn *net.TCPConn, b body, timeout time.Duration) error {
	socket, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return err
	}
	defer func() { _, _ = unix.Close(pipe[0]), unix.Close(pipe[1]) }()
	_, _ = unix.FcntlInt(uintptr(pipe[1]), unix.F_SETPIPE_SZ, stepBytes) // a smaller pipe only takes more calls
	for _, buffer := range b {
		for len(buffer) > 0 {
			vector := unix.Iovec{Base: &buffer[0]}
			vector.SetLen(min(len(buffer), stepBytes))
			piped, _, errno := unix.RawSyscall6(unix.SYS_VMSPLICE, uintptr(pipe[1]), uintptr(unsafe.Pointer(&vector)), 1, unix.SPLICE_F_NONBLOCK, 0, 0)
			if errno != 0 {
				return errno
			}
			buffer = buffer[piped:]
			if err := cmp.Or(conn.SetWriteDeadline(time.Now().Add(timeout)), move(socket.Write, piped, func(fd, _, left uintptr) (uintptr, uintptr, unix.Errno) {
				return unix.RawSyscall6(unix.SYS_SPLICE, uintptr(pipe[0]), 0, fd, 0, left, unix.SPLICE_F_NONBLOCK)
			})); err != nil {
				return err
			}
		}
	}
	return nil
}

// readBody fills a body from a connection, which must bring each step within the timeout.
func readBody(conn *net.TCPConn, b body, timeout time.Duration) error {
	socket, err := conn.SyscallConn()
	for _, buffer := range b {
		for ; len(buffer) > 0 && err == nil; buffer = buffer[min(len(buffer), stepBytes):] {
			err = cmp.Or(conn.SetReadDeadline(time.Now().Add(timeout)), move(socket.Read, uintptr(min(len(buffer), stepBytes)), func(fd, done, left uintptr) (uintptr, uintptr, unix.Errno) {
				return unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&buffer[done])), left)
			}))
		}
	}
	return err
}

// move repeats a system call on a socket, whenever that is ready, until it has moved so many bytes.
func move(whenReady func(func(fd uintptr) bool) error, bytes uintptr, call func(fd, done, left uintptr) (moved, _ uintptr, errno unix.Errno)) (err error) {
	var done uintptr
	waitErr := whenReady(func(fd uintptr) bool {
		for done < bytes && err == nil {
			switch moved, _, errno := call(fd, done, bytes-done); {
			case errno == unix.EAGAIN:
				return false
			case errno == unix.EINTR:
			case errno != 0:
				err = errno
			case moved == 0:
				err = io.ErrUnexpectedEOF
			default:
				done += moved
			}
		}
		return true
	})
	return cmp.Or(err, waitErr)
}
