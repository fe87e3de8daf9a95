// Package pool is the memory that all processes of a node share: one sparse memfd, which goes
// away with the last of them. The scheduler decides who uses which part.
package pool

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Pool is the supervisor's side of the memory. It maps none of it.
type Pool struct{ *os.File }

// New returns a pool with that many addresses and no pages.
func New(addresses int64) (Pool, error) {
	fd, err := unix.MemfdCreate("driftline-pool", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return Pool{}, fmt.Errorf("creating the memory pool: %w", err)
	}
	file := os.NewFile(uintptr(fd), "the memory pool")
	if err = file.Truncate(addresses); err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return Pool{}, errors.Join(err, file.Close())
	}
	return Pool{file}, nil
}

// Punch gives the pages of a range back to the system.
func (p Pool) Punch(offset, size int64) error {
	return os.NewSyscallError("fallocate", unix.Fallocate(int(p.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size))
}

// Resident returns the bytes that the pool's pages take.
func (p Pool) Resident() int64 {
	var stat unix.Stat_t
	_ = unix.Fstat(int(p.Fd()), &stat) // cannot fail for an open memfd
	return stat.Blocks * 512
}
