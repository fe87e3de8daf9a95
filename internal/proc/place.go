package proc

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PlaceCommand is the first argument of a process that takes a placement and then becomes
// another program. That way every thread of the program inherits it.
const PlaceCommand = "__place"

// Placement is where and how politely a process runs.
type Placement struct {
	CPUs []int
	// NUMANode is where all its memory lies, or -1.
	NUMANode int
	Nice     int
}

// Wrap returns the command that runs args so placed, by way of this executable.
func (p Placement) Wrap(self string, args []string) []string {
	if p.CPUs == nil && p.NUMANode < 0 && p.Nice == 0 {
		return args
	}
	encoded, _ := json.Marshal(p) // numbers always encode
	return slices.Concat([]string{self, PlaceCommand, string(encoded)}, args)
}

// Place carries out the command that Wrap made, given what follows PlaceCommand. It returns only on failure.
func Place(args []string) error {
	var p Placement
	if len(args) < 2 || json.Unmarshal([]byte(args[0]), &p) != nil {
		return fmt.Errorf("%s is for the supervisor to use", PlaceCommand)
	}
	runtime.LockOSThread()
	if err := p.apply(); err != nil {
		return err
	}
	// The parent-death signal belongs to a thread, and only this one survives the exec.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return err
	}
	return fmt.Errorf("starting %s: %w", args[1], unix.Exec(args[1], args[1:], os.Environ()))
}

// apply places the calling thread.
func (p Placement) apply() error {
	if p.CPUs != nil {
		var set unix.CPUSet
		for _, cpu := range p.CPUs {
			set.Set(cpu)
		}
		if err := unix.SchedSetaffinity(0, &set); err != nil {
			return fmt.Errorf("pinning to cores %v: %w", p.CPUs, err)
		}
	}
	if p.NUMANode >= 0 {
		const bind = 2 // MPOL_BIND
		nodes := make([]uint64, p.NUMANode/64+2)
		nodes[p.NUMANode/64] = 1 << (p.NUMANode % 64)
		if _, _, errno := unix.Syscall(unix.SYS_SET_MEMPOLICY, bind, uintptr(unsafe.Pointer(&nodes[0])), uintptr(64*len(nodes))); errno != 0 {
			return fmt.Errorf("binding memory to NUMA node %d: %w", p.NUMANode, errno)
		}
	}
	if p.Nice != 0 {
		priority, err := unix.Getpriority(unix.PRIO_PROCESS, 0) // 20 minus the nice level
		if err == nil {
			err = unix.Setpriority(unix.PRIO_PROCESS, 0, 20-priority+p.Nice)
		}
		if err != nil {
			return fmt.Errorf("changing the nice level by %d: %w", p.Nice, err)
		}
	}
	return nil
}
