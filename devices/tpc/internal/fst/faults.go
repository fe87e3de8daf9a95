package fst

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// The faults.
const (
	damage    = "damage"
	monitor   = "monitor"
	outage    = "outage"
	crash     = "crash"
	nodeDeath = "node"
)

// chooseFaults returns those that were named, each once. With all, it takes those that the nodes allow.
func chooseFaults(named []string, nodes int) (chosen []string, err error) {
	for _, fault := range []string{crash, nodeDeath, damage, monitor, outage} {
		possible := nodes > 1 || fault != nodeDeath && (fault != crash || nodes == 0)
		if slices.Contains(named, fault) && !possible {
			return nil, fmt.Errorf("--faults %s needs --nodes 2 or more, so that the farm can go on without a node", fault)
		} else if slices.Contains(named, fault) || slices.Contains(named, "all") && possible {
			chosen = append(chosen, fault)
		}
	}
	return chosen, nil
}

// inject strikes a run that is under load. It does nothing if no device is there to strike, and is then tried again.
func (t *test) inject(r *run) error {
	var candidates []*member
	for _, m := range r.members {
		if m.processes {
			candidates = append(candidates, m)
		}
	}
	if len(candidates) > 1 && (r.fault == crash || r.fault == nodeDeath) {
		candidates = candidates[1:] // one node lives on, so that growth would show in it
	}
	target := candidates[r.random.IntN(len(candidates))]
	switch r.fault {
	case damage:
		r.struck = "damaged input"
	case outage:
		length := time.Duration(1+r.random.IntN(int(min(r.length/time.Second, 9))+1)) * time.Second
		t.conditions.fail(length)
		r.struck = fmt.Sprintf("the conditions server down for %v", length)
	case nodeDeath:
		r.victim, r.struck = &victim{member: target}, "node "+target.name+" killed"
		return r.killNode(target)
	case crash, monitor:
		return r.strikeDevice(target)
	}
	return nil
}

func (r *run) strikeDevice(target *member) (err error) {
	devices := slices.DeleteFunc(slices.Clone(target.status.Processes), func(p supervisor.ProcessStatus) bool {
		return p.PID == 0 || p.Expendable != (r.fault == monitor)
	})
	if len(devices) == 0 {
		return nil
	}
	device, signal, verb := devices[r.random.IntN(len(devices))], syscall.SIGKILL, "killed"
	process, _ := os.FindProcess(device.PID) // on Linux it cannot fail
	if r.fault == crash {
		r.victim, r.doomed = &victim{target, device.Name}, processesOf(target)
	} else if r.random.IntN(2) == 0 {
		r.frozen, signal, verb = process, syscall.SIGSTOP, "frozen"
	}
	if process != r.frozen {
		defer process.Release() //nolint:errcheck // it cannot fail
	}
	if err = process.Signal(signal); errors.Is(err, os.ErrProcessDone) && r.fault == monitor {
		return nil
	}
	r.struck = fmt.Sprintf("%s of %s %s", device.Name, target.name, verb)
	return err
}

// thaw wakes a frozen device that the workflow had no cause to kill.
func (r *run) thaw() {
	if r.frozen != nil {
		_ = r.frozen.Signal(syscall.SIGCONT) // it is most likely gone
		_ = r.frozen.Release()
	}
}

// processesOf returns the processes of a workflow: the one that was started, the supervisor and all below it.
func processesOf(m *member) []proc.Info {
	supervisor, _ := proc.Look(m.status.PID)
	parent, _ := proc.Look(supervisor.Parent)
	return append([]proc.Info{parent, supervisor}, proc.Descendants(supervisor.PID)...)
}

// killNode ends the agent and the workflow at one moment, so that none of them can tidy up.
func (r *run) killNode(target *member) error {
	workflow := processesOf(target)
	agent, exists := proc.Look(workflow[0].Parent)
	if !exists || agent.Parent != os.Getpid() {
		return fmt.Errorf("node %s has ended by itself", target.name)
	}
	r.doomed = append([]proc.Info{agent}, workflow...)
	var handles []*os.Process
	for _, info := range r.doomed {
		process, _ := os.FindProcess(info.PID) // on Linux it cannot fail
		handles = append(handles, process)
		defer process.Release() //nolint:errcheck // it cannot fail
	}
	for _, signal := range []os.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, process := range handles {
			_ = process.Signal(signal) // a survivor is found after the run
		}
	}
	return nil
}
