package supervisor

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/proc"
)

// Command is the first argument of the supervisor's process. The user's arguments follow.
const Command = "__supervisor"

// parentFD is the supervisor's descriptor for the socket to its parent.
const parentFD = 3

// ParentSocket returns the socket that the supervisor's process inherited.
func ParentSocket() *os.File {
	unix.CloseOnExec(parentFD)
	return os.NewFile(parentFD, "parent")
}

// Snapshot is what the parent knows of the workflow.
type Snapshot struct {
	Workflow   string
	Runs       int
	Timeframes Timeframes
	Totals     map[string]int64
	// Concluded says that the supervisor has written the report itself.
	Concluded bool
}

// TellConcluded tells the parent that the supervisor is about to exit in good order. It waits for a parent
// that is suspended, which would otherwise take the exit for a crash and replace the report.
func TellConcluded(parent *os.File) error {
	if err := parent.SetWriteDeadline(time.Time{}); err != nil {
		return err
	}
	_, err := parent.WriteString("\n" + `{"Concluded":true}` + "\n")
	return err
}

// RunChild runs the supervisor as a child of this process, so that whichever of the two survives
// can end all descendants. It passes on signals, and returns the supervisor's exit status, or else
// a report in place of the one that a dead supervisor did not write.
func RunChild(args []string, totals []string) (status int, substitute *Report, err error) {
	began := time.Now()
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGCHLD)
	defer signal.Stop(signals)
	child, socket, err := startChild(args)
	if err != nil {
		return 0, nil, err
	}
	snapshots := make(chan Snapshot)
	go func() {
		last := Snapshot{Totals: NewReport(totals).Totals}
		for lines := bufio.NewScanner(socket); lines.Scan(); {
			_ = json.Unmarshal(lines.Bytes(), &last) // a line may be cut short, and then changes nothing
		}
		snapshots <- last
	}()
	exit := awaitChild(child, socket, signals)
	survivors := proc.KillAll(KillTimeout, func(proc.Exit) {})
	_ = socket.SetReadDeadline(time.Now().Add(time.Second)) // in case that a survivor holds the other end
	last := <-snapshots
	if last.Concluded && exit.Status.Exited() {
		return exit.Status.ExitStatus(), nil, nil
	}
	report := &Report{Workflow: last.Workflow, Runs: last.Runs, Timeframes: last.Timeframes, Totals: last.Totals}
	report.Timeframes.Failed = last.Timeframes.Admitted - last.Timeframes.Completed - last.Timeframes.Damaged
	report.Failure = &Failure{Message: "the supervisor " + exit.String(), Details: []string{"the counts are those of about a second before"}}
	for _, survivor := range survivors {
		report.Failure.Details = append(report.Failure.Details, fmt.Sprintf("process %s could not be killed", survivor))
	}
	report.conclude(time.Since(began), proc.CPUSeconds())
	return report.ExitStatus, report, nil
}

func startChild(args []string) (pid int, socket *os.File, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, nil, err
	}
	if err := proc.AdoptOrphans(); err != nil {
		return 0, nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, nil, os.NewSyscallError("socketpair", err)
	}
	// Its own process group spares it the terminal's signals, and lets it outlive a kill of ours.
	pid, err = syscall.ForkExec(self, append([]string{self, Command}, args...), &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2, uintptr(pair[1])}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	return pid, os.NewFile(uintptr(pair[0]), "supervisor"), errors.Join(err, unix.Close(pair[1]))
}

// abortTime is how long a supervisor has to abort, before a further signal kills it.
const abortTime = 2 * time.Second

func awaitChild(child int, socket *os.File, signals <-chan os.Signal) proc.Exit {
	var forwarded []time.Time
	for {
		switch received := <-signals; {
		case received == unix.SIGCHLD || len(forwarded) == 1 && time.Since(forwarded[0]) < echoTime:
		case len(forwarded) < 2:
			forwarded = append(forwarded, time.Now())
			_, _ = socket.Write([]byte{1})     // if the supervisor is gone, SIGCHLD follows
			_ = unix.Kill(child, unix.SIGCONT) // it may be frozen
		case time.Since(forwarded[1]) > abortTime:
			_ = unix.Kill(child, unix.SIGKILL)
		}
		exits, _ := proc.Reap()
		for _, exit := range exits {
			if exit.PID == child {
				return exit
			}
		}
	}
}
