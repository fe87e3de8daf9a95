package pool

import (
	"fmt"
	"math"
	"os"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	// MinMemory is the smallest pool.
	MinMemory = 64 << 10
	// sparseness is the least number of addresses for each byte of memory.
	sparseness = 4
	// runtimeAddresses is what a Go process maps besides the pool.
	runtimeAddresses = 4 << 30
	// processMemory is left out of the default pool for each process.
	processMemory = 16 << 20
)

// Machine returns the memory of the machine.
func Machine() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only for a bad pointer
	return int64(info.Totalram * uint64(info.Unit))
}

// Default returns the part of some memory that pools take by default, beside that many processes.
func Default(available int64, processes int) int64 {
	return max(available*55/100-int64(processes)*processMemory, available/8)
}

// Available returns the memory of the machine, or of this process's control group if that is less.
func Available() int64 {
	available := uint64(Machine())
	if limit, err := memlimit.FromCgroup(); err == nil {
		available = min(available, limit)
	}
	return int64(available)
}

// Size is how large a pool is.
type Size struct {
	Memory, Addresses int64
	// limitedBy is the ulimit that cut the addresses short, if one did.
	limitedBy string
}

// Choose sizes a pool for that many processes. With a memory of 0, it takes 55 % of what is
// available, which leaves room for heaps, page tables and files being written.
func Choose(memory int64, processes int) (Size, error) {
	available := Available()
	size := Size{Addresses: min(max(64*available, 1<<38), 1<<44), limitedBy: "the address space"}
	// Each device maps the pool twice, and to the kernel it is a file.
	if limit := (ulimit(unix.RLIMIT_AS) - runtimeAddresses) / 2; limit < size.Addresses {
		size.Addresses, size.limitedBy = limit, "ulimit -v"
	}
	if limit := ulimit(unix.RLIMIT_FSIZE); limit < size.Addresses {
		size.Addresses, size.limitedBy = limit, "ulimit -f"
	}
	size.Addresses = max(0, size.Addresses) &^ int64(os.Getpagesize()-1)
	if memory == 0 {
		memory = max(MinMemory, min(Default(available, processes), size.Addresses/sparseness))
	}
	return size, size.SetMemory(memory)
}

// SetMemory changes the memory of a pool whose addresses stay as they are.
func (s *Size) SetMemory(memory int64) error {
	switch available := Available(); {
	case memory < MinMemory:
		return fmt.Errorf("--memory is %s; the least is %s", Text(memory), Text(MinMemory))
	case memory > available:
		return fmt.Errorf("--memory is %s, but this machine or control group has only %s", Text(memory), Text(available))
	case memory > s.Addresses/sparseness:
		return fmt.Errorf("%s leaves room for a pool of only %s, not %s: raise that limit, or lower --memory",
			s.limitedBy, Text(s.Addresses/sparseness), Text(memory))
	}
	s.Memory = memory
	return nil
}

func ulimit(resource int) int64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // fails only for an unknown resource
	return int64(min(limit.Cur, math.MaxInt64))
}

// Text spells a size as --memory takes it.
func Text(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }
