package farm

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/topology"
)

// Status is a view as users see it.
type Status struct {
	Farm    string `json:"farm"`
	State   State  `json:"state"`
	Phase   Phase  `json:"phase"`
	Error   string `json:"error,omitempty"`
	Version string `json:"version"`
	// Run is the number of the present or last run, which the counts are of.
	Run uint32 `json:"run"`
	// Drained says that the input of the first group has ended, and all of it is processed.
	Drained    bool          `json:"drained"`
	Controlled bool          `json:"controlled"`
	Groups     []GroupStatus `json:"groups"`
	Nodes      []NodeStatus  `json:"nodes"`
	Losses     []LossStatus  `json:"losses,omitempty"`
}

// GroupStatus is a group with the number of its nodes, and the sum of their counts.
type GroupStatus struct {
	Group
	Nodes int `json:"nodes"`
	Counts
}

// NodeStatus is one node of a farm. One without a place has no workflow.
type NodeStatus struct {
	Name     string `json:"name"`
	Group    string `json:"group"`
	Place    string `json:"place,omitempty"`
	Version  string `json:"version"`
	Activity string `json:"activity"`
	Workflow
}

// LossStatus is a node that gave up its place.
type LossStatus struct {
	Node    string `json:"node"`
	Group   string `json:"group"`
	Place   string `json:"place"`
	Cause   string `json:"cause"`
	Orderly bool   `json:"orderly"`
}

func (r *Record) placeName(group, index int) string {
	return topology.PlaceName(r.Groups[group].Name, index)
}

// Status returns a copy that outlasts the view.
func (v *View) Status() *Status {
	status := &Status{
		Farm: v.Name, State: v.State(), Phase: v.Phase, Error: v.Error, Version: v.Version, Run: v.Run.Number,
		Controlled: v.Controlled, Drained: v.Phase == InRun, Nodes: []NodeStatus{},
	}
	for index, group := range v.Groups {
		sum := GroupStatus{Group: group, Nodes: v.strength(index), Counts: v.Run.Counts[group.Name]}
		for _, name := range v.membersOf(index) {
			m, node, counts := v.Members[name], v.Nodes[name], v.countsOf(name, v.Nodes)
			if node.Done.Admission != m.Admission {
				node.Workflow = Workflow{State: Idle}
			}
			sum.Counts = sum.Plus(1, counts)
			status.Drained = status.Drained && (index > 0 || !v.takesPart(m) || node.Workflow.Drained && node.Workflow.Epoch == m.Epoch)
			status.Nodes = append(status.Nodes, NodeStatus{name, group.Name, v.placeName(index, m.Index), node.Version, v.Activity(name), node.Workflow})
		}
		for _, name := range v.outsiders(index, v.Nodes) {
			status.Nodes = append(status.Nodes, NodeStatus{Name: name, Group: group.Name, Version: v.Nodes[name].Version, Activity: v.Activity(name)})
		}
		status.Groups = append(status.Groups, sum)
	}
	for _, loss := range v.Losses {
		status.Losses = append(status.Losses, LossStatus{loss.Node, v.Groups[loss.Group].Name, v.placeName(loss.Group, loss.Index), loss.Cause, loss.Orderly})
	}
	return status
}

// membersOf returns the names of a group's members, in the order of their places.
func (r *Record) membersOf(group int) (names []string) {
	for name, m := range r.Members {
		if m.Group == group {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(r.Members[a].Index, r.Members[b].Index) })
	return names
}

// Activity says what a node of this farm does, or why it does nothing.
func (v *View) Activity(name string) string {
	node := v.Nodes[name]
	m, member := v.Members[name]
	switch err := v.obstacle(name, node); {
	case node.Absent:
		return "is silent"
	case member && v.Phase == InRun && !v.takesPart(m) && !v.Groups[m.Group].Join:
		return "waits for the next run"
	case member || !v.Up() || node.Busy || node.Mark.Bad != "" || node.Mark.Role == nodes.Async:
		return node.Activity
	case err != nil:
		return "is refused: " + strings.TrimLeft(strings.TrimPrefix(err.Error(), "node "+name), ": ")
	}
	return "waits for a free place"
}

// Trouble says what the last run may have lost, or nothing if it lost nothing.
func (s *Status) Trouble() string {
	var parts []string
	for _, group := range s.Groups {
		if n := group.Timeframes; n.Damaged+n.Failed > 0 {
			parts = append(parts, fmt.Sprintf("group %s has %d damaged and %d failed timeframes", group.Name, n.Damaged, n.Failed))
		}
		if group.Faults > 0 {
			parts = append(parts, fmt.Sprintf("group %s has %d bad inputs or other faults, which its nodes' logs name", group.Name, group.Faults))
		}
	}
	if lost := slices.DeleteFunc(slices.Clone(s.Losses), func(l LossStatus) bool { return l.Orderly }); len(lost) == 1 {
		parts = append(parts, "node "+lost[0].Node+" was lost")
	} else if len(lost) > 1 {
		parts = append(parts, fmt.Sprintf("%d nodes were lost", len(lost)))
	}
	return strings.Join(parts, "; ")
}

// Headline is the farm's name and state, in one line.
func (s *Status) Headline() string {
	line := fmt.Sprintf("farm %s: %s", s.Farm, s.State)
	if s.Phase != Resting && s.Phase != InRun && s.Phase != "" {
		line += ", " + string(s.Phase)
	}
	if s.Phase == Starting || s.Phase == InRun || s.Phase == Stopping {
		line += fmt.Sprintf(", run %d", s.Run)
	} else if s.Run > 0 {
		line += fmt.Sprintf(", after run %d", s.Run)
	}
	if s.Phase == Preparing && s.State != Down {
		have, want := 0, 0
		for _, group := range s.Groups {
			have, want = have+group.Nodes, want+group.Count
		}
		line += fmt.Sprintf(", with %d of %d nodes", have, want)
	}
	if s.Drained {
		line += ", its input has ended"
	}
	return line
}

func (l LossStatus) String() string {
	if l.Orderly {
		return fmt.Sprintf("node %s left %s: %s", l.Node, l.Place, l.Cause)
	}
	return fmt.Sprintf("node %s was lost as %s: %s", l.Node, l.Place, l.Cause)
}

// LogChanges tells what has happened since an earlier status.
func (s *Status) LogChanges(before *Status, log *slog.Logger) {
	for _, loss := range s.Losses {
		if known := slices.Contains(before.Losses, loss); !known && loss.Orderly {
			log.Info(loss.String())
		} else if !known {
			log.Warn(loss.String())
		}
	}
	places := map[string]string{}
	for _, node := range before.Nodes {
		places[node.Name] = node.Place
	}
	for _, node := range s.Nodes {
		if node.Place != "" && node.Place != places[node.Name] && before.Farm != "" && s.Phase != Preparing {
			log.Info(fmt.Sprintf("node %s joins as %s", node.Name, node.Place))
		}
	}
	if s.Error != "" && s.Error != before.Error {
		log.Warn(s.Error)
	}
	if s.State != before.State || s.Phase != before.Phase || s.Drained != before.Drained || s.Run != before.Run {
		log.Info(s.Headline())
	}
}
