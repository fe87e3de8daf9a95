// Package proc starts, places, reaps and ends the processes of a node.
package proc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// spawner runs functions on one thread that never ends. The parent-death signal is sent when
// the parent thread ends, so any other thread could kill healthy children.
var spawner = sync.OnceValue(func() chan<- func() {
	requests := make(chan func())
	go func() {
		runtime.LockOSThread()
		for request := range requests {
			request()
		}
	}()
	return requests
})

// Spawn starts a program in a process group of its own, to be killed when this process dies.
// files become its descriptors, from 0. It is waited for by [Reap].
func Spawn(args, env []string, files []*os.File) (pid int, err error) {
	attributes := &syscall.ProcAttr{Env: env, Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}}
	for _, file := range files {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	done := make(chan struct{})
	spawner() <- func() {
		pid, err = syscall.ForkExec(args[0], args, attributes)
		close(done)
	}
	<-done
	runtime.KeepAlive(files)
	if err != nil {
		return 0, fmt.Errorf("starting %s: %w", args[0], err)
	}
	return pid, nil
}

// AdoptOrphans makes this process the parent of each descendant whose own parent dies.
func AdoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// Exit is the end of a child.
type Exit struct {
	PID        int
	Status     unix.WaitStatus
	CPUSeconds float64
}

// String says how the child ended, as a predicate.
func (e Exit) String() string {
	if e.Status.Signaled() {
		return "was killed by " + unix.SignalName(e.Status.Signal())
	}
	return fmt.Sprintf("exited with status %d", e.Status.ExitStatus())
}

// Reap collects the children that have ended, and reports whether any child is left.
func Reap() (exits []Exit, left bool) {
	for {
		var exit Exit
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &exit.Status, unix.WNOHANG, &usage)
		if pid <= 0 {
			return exits, !errors.Is(err, unix.ECHILD)
		}
		exit.PID, exit.CPUSeconds = pid, cpuSeconds(&usage)
		exits = append(exits, exit)
	}
}

func cpuSeconds(usage *unix.Rusage) float64 {
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// CPUSeconds returns the processor time of this process and of all the children that it has reaped.
func CPUSeconds() (seconds float64) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		_ = unix.Getrusage(who, &usage) // fails only for a bad argument
		seconds += cpuSeconds(&usage)
	}
	return seconds
}
