package jobs

import (
	"slices"
	"strings"
	"syscall"
)

const (
	// maxFailures is how often a file may fail before it is set aside.
	maxFailures = 3
	// maxStreak is how many different files a worker may fail in a row before it is bad.
	maxStreak = 3
	// longestCause bounds a cause in a record.
	longestCause = 2000
)

// Trouble is the record of a task that has failed, or whose input is damaged. Other tasks have none.
type Trouble struct {
	Task
	// Sequence is that of the task's message. A task that is queued anew starts afresh.
	Sequence uint64    `json:"sequence,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	// Damage is set once the task is committed as damaged.
	Damage string `json:"damage,omitempty"`
}

// Failure is one failed attempt.
type Failure struct {
	Worker string `json:"worker"`
	Cause  string `json:"cause"`
	// At is in microseconds since 1970.
	At int64 `json:"at"`
}

// SetAside reports whether the task has been given up.
func (t *Trouble) SetAside() bool { return t.Damage == "" && len(t.Failures) >= maxFailures }

// A worker's name is its node's, a slash, and what tells it from the node's others.
func nodeOf(worker string) string {
	node, _, _ := strings.Cut(worker, "/")
	return node
}

// leaveToOthers reports whether one of the living workers suits the task better: one on a node where
// it has not failed, or else one that has not failed it itself.
func (t *Trouble) leaveToOthers(worker string, living []string) bool {
	stain := func(worker string) (stain int) {
		for _, failure := range t.Failures {
			if failure.Worker == worker {
				return 2
			} else if nodeOf(failure.Worker) == nodeOf(worker) {
				stain = 1
			}
		}
		return stain
	}
	own := stain(worker)
	return slices.ContainsFunc(living, func(other string) bool { return stain(other) < own })
}

// streak has the tasks that a worker has failed since its last success.
type streak []int

// add enters the worker's latest failure, and reports whether the worker is bad.
// A file that another worker has failed too says nothing against this one.
func (s *streak) add(worker string, trouble *Trouble) (bad bool) {
	if !slices.Contains(*s, trouble.Number) && !slices.ContainsFunc(trouble.Failures, func(f Failure) bool { return f.Worker != worker }) {
		*s = append(*s, trouble.Number)
	}
	return len(*s) >= maxStreak
}

// spread puts far-apart tasks first. Until a file has succeeded, bad neighbours could not be told from a bad worker.
func spread(tasks []Task) {
	if n := len(tasks); n > maxStreak {
		tasks[1], tasks[n/2] = tasks[n/2], tasks[1]
		tasks[2], tasks[n-1] = tasks[n-1], tasks[2]
	}
}

// Blame is the latest node that a job has marked bad, and how many of its files were committed by then.
type Blame struct {
	Node      string `json:"node"`
	Committed int    `json:"committed"`
}

// lay reports whether a bad worker's node is to be marked. While nobody succeeds, the fault may be
// in the job or in a service that all nodes use, and so that costs the site one node at most.
func (b *Blame) lay(node string, committed int) bool {
	if b.Node == "" || committed > b.Committed {
		*b = Blame{node, committed}
	}
	return b.Node == node
}

// lacksRoom reports whether a failure comes from a full disk, for which neither file nor worker is to blame.
// It has crossed processes as text.
func lacksRoom(cause string) bool {
	return strings.Contains(cause, syscall.ENOSPC.Error()) || strings.Contains(cause, syscall.EDQUOT.Error())
}

// blamesStorage reports whether what a reader took for damage is a fault of the file system, which may pass.
func blamesStorage(cause string) bool {
	return slices.ContainsFunc([]syscall.Errno{syscall.EIO, syscall.ESTALE, syscall.EACCES, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM},
		func(errno syscall.Errno) bool { return strings.Contains(cause, ": "+errno.Error()) })
}

// share returns a worker's pool. The budget is the machine's if the user gave it. Otherwise a default part of the
// machine is shared by all its workers, and one of this process's control group by its own.
func share(budget, ofMachine, ofGroup int64, own, onMachine int) int64 {
	onMachine = max(own, onMachine)
	if budget > 0 {
		return budget / int64(onMachine)
	}
	return min(ofMachine/int64(onMachine), ofGroup/int64(own))
}
