package farm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/driftline-dpl/driftline/internal/nodes"
)

// release takes the places of the nodes that have ended, fallen silent or missed their time.
func (r *Record) release(seen Sightings, now time.Time) {
	awaited := r.awaited(seen)
	for _, name := range slices.Sorted(maps.Keys(r.Members)) {
		m, node := r.Members[name], seen[name]
		loss := Loss{Node: name, Group: m.Group, Index: m.Index}
		switch {
		case node.Revision < m.Since: // another observer has seen more
			continue
		case node.Instance != m.Instance:
			loss.Cause = "its agent was restarted"
		case node.End != nil && node.FarmID == r.ID && node.Done.Admission == m.Admission:
			if loss.Cause, loss.Orderly = fmt.Sprintf("%.*s", maxCauseRunes, node.End.Cause), node.End.Orderly; !loss.Orderly {
				loss.Barred = m.Instance
			}
		case node.Left:
			loss.Cause, loss.Orderly = "its agent has exited", true
		case node.Silent:
			loss.Cause = fmt.Sprintf("it has been silent for %s", nodes.Silence)
		case awaited[name] && now.After(r.Due):
			loss.Cause, loss.Barred = fmt.Sprintf("it was not %s in time", r.Order(m).State), m.Instance
		default:
			continue
		}
		r.addCounts(name, seen)
		delete(r.Members, name)
		// An orderly departure must not hide an earlier loss of the same node.
		r.Losses = slices.DeleteFunc(r.Losses, func(l Loss) bool { return l.Node == name && l.Orderly == loss.Orderly })
		if r.Losses = append(r.Losses, loss); len(r.Losses) > maxLosses { // the first causes matter most
			r.Losses[len(r.Losses)-1].Cause = "it was lost"
		}
	}
}

// countsOf returns what a member has done in the present run.
func (r *Record) countsOf(name string, seen Sightings) Counts {
	if m, node := r.Members[name], seen[name]; r.takesPart(m) && node.FarmID == r.ID && node.Done.Admission == m.Admission && node.Workflow.Epoch == m.Epoch {
		return node.Workflow.Counts
	}
	return Counts{}
}

// addCounts closes a member's account. What it had in hand has failed.
func (r *Record) addCounts(name string, seen Sightings) {
	m := r.Members[name]
	if !r.takesPart(m) {
		return
	}
	counts, group := r.countsOf(name, seen), r.Groups[m.Group].Name
	counts.Timeframes.Failed = counts.Timeframes.Admitted - counts.Timeframes.Completed - counts.Timeframes.Damaged
	if r.Run.Counts == nil {
		r.Run.Counts = map[string]Counts{}
	}
	r.Run.Counts[group] = r.Run.Counts[group].Plus(1, counts)
}

// obstacle returns why a node of this farm cannot have a place, if that lies with the node.
func (r *Record) obstacle(name string, node Sighting) error {
	switch refusal := node.Mark.Refusal(name, node.Version, r.Version); {
	case refusal != nil:
		return refusal
	case node.Mark.Role == nodes.Async:
		return fmt.Errorf("node %s was moved to async", name)
	case node.Refusal != "" && node.FarmID == r.ID:
		return fmt.Errorf("node %s: %s", name, node.Refusal)
	case slices.ContainsFunc(r.Losses, func(l Loss) bool { return l.Node == name && l.Barred == node.Instance }):
		return fmt.Errorf("node %s has failed, and waits for the next start", name)
	}
	return nil
}

// outsiders returns the nodes that are there for the group but have no place, those with an index of their own first.
func (r *Record) outsiders(group int, seen Sightings) (names []string) {
	for name, node := range seen {
		if _, member := r.Members[name]; !member && node.Farm == r.Name && node.Group == r.Groups[group].Name && !node.Absent && !node.Left {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(seen[b].Index, seen[a].Index), strings.Compare(a, b)) })
	return names
}

// freePlaces says for each index of the group whether no node has it.
func (r *Record) freePlaces(group int) []bool {
	free := slices.Repeat([]bool{true}, r.Groups[group].Count)
	for _, m := range r.Members {
		if m.Group == group {
			free[m.Index] = false
		}
	}
	return free
}

// placeFor returns the index that the node would get, or -1.
func placeFor(node Sighting, free []bool) int {
	switch {
	case node.Index < 0:
		return slices.Index(free, true)
	case node.Index < len(free) && free[node.Index]:
		return node.Index
	}
	return -1
}

// admit gives free places to waiting nodes, and lets those into the run that are ready and may join.
func (r *Record) admit(seen Sightings, now time.Time) {
	if r.Goal == Down || r.Phase == Stopping || r.Phase == Preparing && (r.Error != "" || now.After(r.Due)) {
		return
	}
	for group := range r.Groups {
		free := r.freePlaces(group)
		for _, name := range r.outsiders(group, seen) {
			node := seen[name]
			if index := placeFor(node, free); index >= 0 && node.Available && node.FarmID == r.ID && r.obstacle(name, node) == nil {
				r.Admissions, free[index] = r.Admissions+1, false
				r.Members[name] = Member{Group: group, Index: index, Admission: r.Admissions, Since: node.Revision, Instance: node.Instance}
			}
		}
	}
	for name, m := range r.Members {
		if r.Phase == InRun && r.Goal == Running && r.Groups[m.Group].Join && r.obeys(name, seen) {
			m.Epoch = r.Run.Epoch
			r.Members[name] = m
		}
	}
}

// strength counts the group's members: in a run, those that take part.
func (r *Record) strength(group int) (n int) {
	for _, m := range r.Members {
		if m.Group == group && (!r.runIsOn() || r.takesPart(m)) {
			n++
		}
	}
	return n
}

// reasonsListed bounds the nodes that an error names.
const reasonsListed = 5

// requireMinimum gives up the goal if a group has too few nodes, and says what became of the others.
func (r *Record) requireMinimum(seen Sightings, now time.Time) {
	if r.Error != "" || r.Goal == Down && !r.runIsOn() {
		return
	}
	var lines []string
	// The group that lost a node first comes first, since its loss may have caused the others.
	for _, group := range r.groupsByFirstLoss() {
		g := r.Groups[group]
		if n := r.strength(group); n < g.Minimum {
			lines = append(lines, fmt.Sprintf("too few nodes: group %s has %d of %d, and needs %d", g.Name, n, g.Count, g.Minimum))
			reasons := r.reasons(group, seen)
			if more := len(reasons) - reasonsListed; more > 0 {
				reasons = append(reasons[:reasonsListed], fmt.Sprintf("and %d more", more))
			}
			for _, reason := range reasons {
				lines = append(lines, "  "+reason)
			}
		}
	}
	if r.Error = strings.Join(lines, "\n"); r.Error != "" && r.Goal == Running {
		r.aim(Ready, DefaultTimeout, now)
	}
}

func (r *Record) groupsByFirstLoss() (groups []int) {
	for _, loss := range r.Losses {
		if !slices.Contains(groups, loss.Group) {
			groups = append(groups, loss.Group)
		}
	}
	for group := range r.Groups {
		if !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

// reasons says for each known node of the group why it has no place.
func (r *Record) reasons(group int, seen Sightings) (reasons []string) {
	explained := map[string]bool{}
	for _, loss := range r.Losses {
		if _, back := r.Members[loss.Node]; loss.Group == group && !back && !explained[loss.Node] {
			reasons, explained[loss.Node] = append(reasons, fmt.Sprintf("node %s: %s", loss.Node, loss.Cause)), true
		}
	}
	for _, name := range r.outsiders(group, seen) {
		if err := r.obstacle(name, seen[name]); err != nil && !explained[name] {
			reasons = append(reasons, err.Error())
		}
	}
	return reasons
}

// gathered reports whether there is no point in waiting for further nodes.
func (r *Record) gathered(seen Sightings) bool {
	for group, g := range r.Groups {
		free := r.freePlaces(group)
		if slices.ContainsFunc(r.outsiders(group, seen), func(name string) bool {
			return placeFor(seen[name], free) >= 0 && r.obstacle(name, seen[name]) == nil && seen[name].Role != nodes.Async
		}) {
			return false
		}
		n := r.strength(group)
		enough := n >= g.Minimum && (g.Join || r.Gathered)
		if !enough && n+len(r.reasons(group, seen)) < g.Count && !r.doomed(seen) {
			return false
		}
	}
	return true
}

// doomed reports whether so many of a group's nodes are known to be out that it cannot reach its minimum.
func (r *Record) doomed(seen Sightings) bool {
	for group, g := range r.Groups {
		if r.strength(group) < g.Minimum && g.Count-len(r.reasons(group, seen)) < g.Minimum {
			return true
		}
	}
	return false
}
