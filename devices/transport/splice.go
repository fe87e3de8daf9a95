package transport

import (
	"cmp"
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// pipeBytes is the most that a user may ask for by default.
const pipeBytes = 1 << 20

// spliceBody sends pages of the pool without copying them, which halves the cost of a transfer.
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
	_, _ = unix.FcntlInt(uintptr(pipe[1]), unix.F_SETPIPE_SZ, pipeBytes) // a smaller pipe only takes more calls
	for _, buffer := range b {
		for len(buffer) > 0 {
			vector := []unix.Iovec{{Base: &buffer[0]}}
			vector[0].SetLen(min(len(buffer), pipeBytes))
			piped, err := unix.Vmsplice(pipe[1], vector, unix.SPLICE_F_NONBLOCK)
			if err = cmp.Or(err, conn.SetWriteDeadline(time.Now().Add(timeout))); err != nil {
				return err
			}
			buffer = buffer[piped:]
			var spliceErr error
			err = socket.Write(func(fd uintptr) (done bool) {
				for piped > 0 && (spliceErr == nil || errors.Is(spliceErr, unix.EAGAIN) || errors.Is(spliceErr, unix.EINTR)) {
					var n int64
					if n, spliceErr = unix.Splice(pipe[0], nil, int(fd), nil, piped, unix.SPLICE_F_NONBLOCK); errors.Is(spliceErr, unix.EAGAIN) {
						return false
					}
					piped -= int(max(n, 0))
				}
				return true
			})
			if err = cmp.Or(err, spliceErr); err != nil {
				return err
			}
		}
	}
	return nil
}
