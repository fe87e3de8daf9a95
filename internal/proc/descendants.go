package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Info is a process as /proc shows it.
type Info struct {
	PID, Parent int
	Name        string
	// State is a letter, such as D for an uninterruptible wait or T for stopped.
	State string
}

func (i Info) String() string { return fmt.Sprintf("%s (pid %d, state %s)", i.Name, i.PID, i.State) }

// Look returns what is known of a process, if it exists.
func Look(pid int) (info Info, exists bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The name, in parentheses, may hold any character.
	from, to := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if from < 0 || to < from {
		return info, false
	}
	info.PID, info.Name = pid, string(stat[from+1:to])
	_, err := fmt.Sscan(string(stat[to+1:]), &info.State, &info.Parent)
	return info, err == nil
}

// Descendants returns all processes below the given one, parents first.
func Descendants(root int) []Info {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]Info{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if info, exists := Look(pid); exists {
				children[info.Parent] = append(children[info.Parent], info)
			}
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
		delete(children, found[i].PID)
	}
	return found
}

// Kill ends a child that has not been reaped, with its process group.
func Kill(pid int) {
	_ = unix.Kill(pid, unix.SIGKILL) // one that cannot be killed is found by KillAll
	KillGroup(pid)
}

// KillGroup ends what is left of a child's process group.
func KillGroup(pid int) { _ = unix.Kill(-pid, unix.SIGKILL) }

// KillAll kills and reaps all descendants of this process, which must have adopted orphans.
// It returns those that are still there after the timeout.
func KillAll(timeout time.Duration, reaped func(Exit)) (survivors []Info) {
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		exits, left := Reap()
		for _, exit := range exits {
			reaped(exit)
		}
		if !left {
			return nil
		}
		if survivors = Descendants(os.Getpid()); time.Now().After(deadline) {
			return survivors
		}
		for _, survivor := range survivors {
			_ = unix.Kill(survivor.PID, unix.SIGKILL) // one that cannot be killed is returned in the end
		}
		time.Sleep(pause)
	}
}
