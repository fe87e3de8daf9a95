package child

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// Process is a child that does not outlive this process.
type Process struct {
	command *exec.Cmd
	done    chan struct{}
}

// StartProcess starts the command in a process group of its own, which the terminal's signals do not reach.
func StartProcess(command *exec.Cmd) (*Process, error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p, started := &Process{command, make(chan struct{})}, make(chan error)
	go func() {
		runtime.LockOSThread() // the parent-death signal comes when this thread ends
		err := command.Start()
		if started <- err; err == nil {
			_ = command.Wait() // Exit has the outcome
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) { _ = p.command.Process.Signal(signal) }

// Exit waits for the process, and tells how it ended.
func (p *Process) Exit() *os.ProcessState {
	<-p.done
	return p.command.ProcessState
}
