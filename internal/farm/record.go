// Package farm runs workflows on many nodes as one.
//
// A farm's whole state is one [Record] in JetStream. Each node's [Agent] reads its order from the
// record, carries it out and writes a [Report]. [Record.Step] is the only decision: a pure function
// from a record and the reports to the next record, stored by compare-and-set. So steering needs no
// leader and no memory: the controller does it all the time, any command does it while it waits, and
// either may die at any point.
package farm

import (
	"maps"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// State is that of a farm or a node.
type State = supervisor.State

// The states. The first four are those that a farm can be asked for.
const (
	Idle          = supervisor.Idle
	Ready         = supervisor.Ready
	Running       = supervisor.Running
	Down    State = "DOWN"
	// Mixed is the state of a farm whose nodes are on their way to another.
	Mixed State = "MIXED"
	Error       = supervisor.Error
)

// Phase is how far a farm has come toward its goal.
type Phase string

// The phases.
const (
	// Preparing waits for nodes to come, and to set up, resize or end their workflows.
	Preparing Phase = "preparing"
	// Resting is between runs, or after the end.
	Resting  Phase = "resting"
	Starting Phase = "starting"
	InRun    Phase = "running"
	Stopping Phase = "stopping"
)

// Record is all that has been decided about a farm.
type Record struct {
	Name string `json:"name"`
	// ID is new each time that the farm comes up.
	ID string `json:"id"`
	// Version and Digest are those of the software and the files that nodes must have.
	Version string  `json:"version"`
	Digest  string  `json:"digest"`
	Groups  []Group `json:"groups"`
	// Partition and Session are what a control system calls the farm. Jobs are its Slurm jobs.
	Partition string   `json:"partition,omitempty"`
	Session   string   `json:"session,omitempty"`
	Jobs      []string `json:"jobs,omitempty"`

	// Commands counts those taken, and LastCommand names the last, so that a repeated one is not taken twice.
	Commands    int    `json:"commands"`
	LastCommand string `json:"last_command,omitempty"`
	Goal        State  `json:"goal"`
	// Timeout is the time that the last command allows, and Deadline its end.
	Timeout  time.Duration `json:"timeout"`
	Deadline time.Time     `json:"deadline"`
	// Error is the first reason for which the farm gave up its goal.
	Error string `json:"error,omitempty"`

	Phase Phase `json:"phase"`
	// Due is when nodes that have not carried out their orders are given up.
	Due time.Time `json:"due,omitzero"`
	// Gathered says that the farm has once had its nodes, and no longer waits for those that never came.
	Gathered bool `json:"gathered,omitempty"`

	// NextRun and Properties are for the run that starts next.
	NextRun    uint32            `json:"next_run,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Run        Run               `json:"run"`
	// PastRuns has the last numbers that were used, also before the farm last came up.
	PastRuns []uint32 `json:"past_runs,omitempty"`

	// Members has the nodes that fill places, by name. Admissions counts all that ever did.
	Members    map[string]Member `json:"members"`
	Admissions int               `json:"admissions"`
	// Losses has the nodes that gave up a place since the last start, oldest first.
	Losses []Loss `json:"losses,omitempty"`
}

// Group is what the decisions need of a group in the farm file.
type Group struct {
	Name    string `json:"name"`
	Count   int    `json:"count"`
	Minimum int    `json:"minimum"`
	Join    bool   `json:"join,omitempty"`
	Memory  int64  `json:"memory_bytes,omitempty"`
}

// Run is the present or last run.
type Run struct {
	Number uint32 `json:"number"`
	// Epoch counts the runs since the farm came up.
	Epoch int `json:"epoch"`
	// Stopped is the number of groups that have been told to stop, and Grace the time that the last has.
	Stopped int           `json:"stopped,omitempty"`
	Grace   time.Duration `json:"grace,omitempty"`
	// Counts has, by group, what the nodes did that are no longer in the run.
	Counts map[string]Counts `json:"counts,omitempty"`
}

// Member is a node in its place.
type Member struct {
	// Group indexes the record's groups.
	Group int `json:"group"`
	Index int `json:"index"`
	// Admission is the count of admissions at this one, and Since the revision of the report that led to it.
	Admission int    `json:"admission"`
	Since     uint64 `json:"since"`
	Instance  string `json:"instance"`
	// Epoch is that of the last run in which it has taken part.
	Epoch int `json:"epoch,omitempty"`
	// Leaving says that it is being moved, so that no other move counts on it.
	Leaving bool `json:"leaving,omitempty"`
}

// Loss is a node that gave up its place.
type Loss struct {
	Node  string `json:"node"`
	Group int    `json:"group"`
	Index int    `json:"index"`
	Cause string `json:"cause"`
	// Orderly says that it drained first.
	Orderly bool `json:"orderly,omitempty"`
	// Barred is the instance of its agent, if that is not to be admitted again before the next start.
	Barred string `json:"barred,omitempty"`
}

// Order is what a member is to do.
type Order struct {
	Admission int   `json:"admission"`
	State     State `json:"state"`
	Epoch     int   `json:"epoch"`
	Memory    int64 `json:"memory_bytes"`
}

// Counts is what was done in one run.
type Counts struct {
	Timeframes supervisor.Timeframes `json:"timeframes"`
	// Faults counts bad inputs and other trouble outside any timeframe.
	Faults int              `json:"faults,omitempty"`
	Totals map[string]int64 `json:"totals,omitempty"`
}

// Plus returns the sum of c and factor times other.
func (c Counts) Plus(factor int, other Counts) Counts {
	c.Timeframes.Admitted += factor * other.Timeframes.Admitted
	c.Timeframes.Completed += factor * other.Timeframes.Completed
	c.Timeframes.Damaged += factor * other.Timeframes.Damaged
	c.Timeframes.Failed += factor * other.Timeframes.Failed
	c.Faults += factor * other.Faults
	totals := map[string]int64{}
	maps.Copy(totals, c.Totals)
	for name, n := range other.Totals {
		totals[name] += int64(factor) * n
	}
	c.Totals = totals
	return c
}

// Report is what an agent says of its node. The register reads it as the node's presence.
type Report struct {
	nodes.Presence
	// Farm, Group and Index say which place it can fill. Any of the group will do if Index is negative.
	Farm  string `json:"farm"`
	Group string `json:"group"`
	Index int    `json:"index"`
	// FarmID is that of the last record that it has read, and Refusal why it cannot serve that.
	FarmID  string `json:"farm_id,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	// Busy says that it fills a place or runs a batch worker, and Available that it waits for a place.
	Busy      bool `json:"busy,omitempty"`
	Available bool `json:"available,omitempty"`

	// Done is the last order that it has carried out, and Warning says if its memory could not be changed.
	Done    Order  `json:"done"`
	Warning string `json:"warning,omitempty"`
	// End is set once it has given up the place of Done's admission.
	End *End `json:"end,omitempty"`

	Workflow Workflow `json:"workflow"`
}

// urgent reports whether decisions may depend on the change from an earlier report. Other changes can wait for the next beat.
func (r *Report) urgent(before *Report) bool {
	return r.Presence != before.Presence || r.Done != before.Done || r.FarmID != before.FarmID || r.Workflow.Drained != before.Workflow.Drained
}

// End is why a node gave up its place.
type End struct {
	Cause   string `json:"cause"`
	Orderly bool   `json:"orderly,omitempty"`
}

// Workflow is a look at a node's workflow.
type Workflow struct {
	// Session is its name for the command ctl, on its node.
	Session     string `json:"session,omitempty"`
	State       State  `json:"state"`
	MemoryBytes int64  `json:"memory_bytes"`
	PoolBytes   int64  `json:"pool_bytes"`
	Drained     bool   `json:"drained,omitempty"`
	Bottleneck  string `json:"bottleneck,omitempty"`
	// Counts is of the run with that Epoch.
	Epoch   int      `json:"epoch"`
	Counts  Counts   `json:"counts"`
	Devices []Device `json:"devices,omitempty"`
}

// Device is one process of a node's workflow.
type Device struct {
	Name       string `json:"name"`
	State      State  `json:"state"`
	Expendable bool   `json:"expendable,omitempty"`
}

// clone returns a copy that [Record.Step] may change.
func (r *Record) clone() *Record {
	c := *r
	c.Members, c.Losses, c.PastRuns, c.Run.Counts = maps.Clone(r.Members), slices.Clone(r.Losses), slices.Clone(r.PastRuns), maps.Clone(r.Run.Counts)
	return &c
}

// Up reports whether the farm has come up, and has not gone down since.
func (r *Record) Up() bool { return r.ID != "" && (r.Goal != Down || r.Phase != Resting) }

// State sums up the nodes' states.
func (r *Record) State() State {
	switch {
	case !r.Up():
		return Down
	case r.Error != "":
		return Error
	case r.arrived():
		return r.Goal
	}
	return Mixed
}

// arrived reports whether no transition is under way or waits to begin.
func (r *Record) arrived() bool {
	return r.Phase == InRun && r.Goal == Running || r.Phase == Resting && r.Goal != Running
}

func (r *Record) runIsOn() bool {
	return r.Phase == Starting || r.Phase == InRun || r.Phase == Stopping
}

func (r *Record) takesPart(m Member) bool { return r.runIsOn() && m.Epoch == r.Run.Epoch }

// Order returns what a member is to do.
func (r *Record) Order(m Member) Order {
	order := Order{Admission: m.Admission, State: Ready, Epoch: m.Epoch, Memory: r.Groups[m.Group].Memory}
	switch {
	case r.takesPart(m) && m.Group >= r.Run.Stopped:
		order.State = Running
	case !r.runIsOn() && (r.Goal == Idle || r.Goal == Down):
		order.State = Idle
	}
	return order
}
