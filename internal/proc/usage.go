package proc

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the processor time that a living process has used, or 0.
func CPUTime(pid int) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &used) // the clock that clock_getcpuclockid gives
	return time.Duration(used.Nano())
}

// PrivateBytes returns the memory of a living process without files and the pool, or 0.
func PrivateBytes(pid int) int64 {
	var size, resident, shared int64
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	_, _ = fmt.Sscan(string(statm), &size, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize())
}

// SacrificeFirst has the kernel kill a process before others if memory runs out.
func SacrificeFirst(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0) // it may be gone already
}
