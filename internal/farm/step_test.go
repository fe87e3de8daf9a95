package farm

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/driftline-dpl/driftline/internal/nodes"
	"github.com/driftline-dpl/driftline/internal/supervisor"
	"github.com/driftline-dpl/driftline/internal/topology"
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// model is a farm whose agents act only when told to.
type model struct {
	*Record
	t    failer
	seen Sightings
	now  time.Time
}

const modelTimeout = 100 * time.Second

var threeGroups = []topology.Group{
	{Name: "in", Count: 2, Minimum: 2}, {Name: "work", Count: 3, Minimum: 2, Join: true}, {Name: "sum", Count: 1, Minimum: 0},
}

func newModel(t failer, groups []topology.Group) *model {
	m := &model{Record: &Record{Name: "f"}, t: t, seen: Sightings{}, now: time.Unix(0, 0)}
	m.must(BringUp(Blueprint{File: &topology.Farm{Groups: groups}, Version: "v1"}, Ready))
	return m
}

// fullModel is READY with the nodes in0, in1, work0 and so on.
func fullModel(t failer, groups []topology.Group) *model {
	m := newModel(t, groups)
	for _, group := range groups {
		for i := range group.Count {
			m.arrive(fmt.Sprint(group.Name, i), group.Name, -1)
		}
	}
	m.settle()
	m.expect(Ready)
	return m
}

func (m *model) try(command Command) error {
	var next Record
	encoded, _ := json.Marshal(m.Record)
	err := json.Unmarshal(encoded, &next)
	if err = errors.Join(err, command(&next, modelTimeout, m.now)); err == nil {
		m.Record = &next
	}
	return err
}

func (m *model) must(command Command) {
	m.t.Helper()
	if err := m.try(command); err != nil {
		m.t.Fatalf("%v", err)
	}
}

func (m *model) step() { m.Step(m.seen, m.now) }

func (m *model) change(name string, change func(*Sighting)) {
	node := m.seen[name]
	node.Revision++
	change(&node)
	m.seen[name] = node
}

func (m *model) arrive(name, group string, index int) {
	m.change(name, func(s *Sighting) {
		s.Absent, s.Silent = false, false
		s.Report = Report{
			Presence: nodes.Presence{Instance: fmt.Sprint(s.Revision), Version: "v1"},
			Farm:     "f", Group: group, Index: index, FarmID: m.ID, Available: true,
		}
	})
}

// act has a node carry out its order. Each run gives it one timeframe.
func (m *model) act(name string) {
	member, isMember := m.Members[name]
	m.change(name, func(s *Sighting) {
		switch {
		case s.Silent:
		case !isMember || member.Instance != s.Instance:
			s.Available = true
		case s.End == nil || s.Done.Admission != member.Admission:
			if s.Available, s.Done, s.End = false, m.Order(member), nil; s.Done.State == Running {
				s.Workflow = Workflow{Epoch: member.Epoch, Counts: Counts{Timeframes: supervisor.Timeframes{Admitted: 1, Completed: 1}}}
			}
		}
	})
}

func (m *model) end(name string, end End) {
	m.change(name, func(s *Sighting) { s.Done.Admission, s.End, s.Available = m.Members[name].Admission, &end, true })
}

// settle lets all nodes but the frozen act, until nothing changes.
func (m *model) settle(frozen ...string) {
	for calm := 0; calm < 2; calm++ {
		before := m.clone()
		for name := range m.seen {
			if !slices.Contains(frozen, name) {
				m.act(name)
			}
		}
		if m.step(); !reflect.DeepEqual(before, m.Record) {
			calm = -1
		}
	}
}

func (m *model) expect(state State, inError ...string) {
	m.t.Helper()
	if m.State() != state || slices.ContainsFunc(inError, func(part string) bool { return !strings.Contains(m.Error, part) }) {
		m.t.Fatalf("the farm is %s (%s) with the error %q, not %s with %q", m.State(), m.Phase, m.Error, state, inError)
	}
}

func (m *model) running() string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(m.Members)) {
		if m.Order(m.Members[name]).State == Running {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func (m *model) expectRunning(want string) {
	m.t.Helper()
	if got := m.running(); got != want {
		m.t.Fatalf("%q are to run, not %q", got, want)
	}
}

func runningModel(t failer) *model {
	m := fullModel(t, threeGroups)
	m.must(Start(7, nil))
	m.settle()
	m.expect(Running)
	return m
}

func (m *model) status() *Status { return (&View{Record: m.Record, Nodes: m.seen}).Status() }

func TestGroupsStopInOrder(t *testing.T) {
	m := runningModel(t)
	m.must(Stop)
	m.settle("in1", "work2")
	m.expectRunning("sum0 work0 work1 work2")
	m.settle("work2")
	m.expectRunning("sum0")
	m.expect(Mixed)
	m.settle()
	m.expect(Ready)
	if status := m.status(); status.Groups[1].Timeframes.Completed != 3 || status.Trouble() != "" {
		t.Errorf("%+v", status)
	}
}

func TestLossesDownToTheMinimum(t *testing.T) {
	m := runningModel(t)
	m.end("work0", End{Cause: "it crashed"})
	m.end("sum0", End{Cause: "so did this"})
	m.settle()
	m.expect(Running)
	m.expectRunning("in0 in1 work1 work2")

	m.arrive("spare", "work", -1) // comes too late to hide the next loss
	m.change("work1", func(s *Sighting) { s.Absent, s.Silent = true, true })
	m.settle()
	m.expect(Error, "group work has 1 of 3, and needs 2", "node work0: it crashed", "node work1: it has been silent")
	m.expectRunning("")
	if status := m.status(); status.Groups[1].Timeframes.Completed != 3 || status.Trouble() != "3 nodes were lost" {
		t.Errorf("%+v", status)
	}

	m.must(Start(0, nil))
	m.settle()
	m.expectRunning("in0 in1 spare sum0 work0 work2")
	if m.Run.Number != 8 {
		t.Errorf("the next run is %d", m.Run.Number)
	}
}

func TestOnlySomeGroupsJoinARun(t *testing.T) {
	m := runningModel(t)
	m.end("work0", End{Cause: "it crashed"})
	m.end("sum0", End{Cause: "it crashed"})
	m.settle()
	m.arrive("work0", "work", -1)
	m.arrive("sum0", "sum", -1)
	m.arrive("surplus", "work", -1)
	m.settle()
	m.expectRunning("in0 in1 surplus work1 work2")
	view := &View{Record: m.Record, Nodes: m.seen}
	if got := view.Activity("sum0") + ", " + view.Activity("work0"); got != "waits for the next run, waits for a free place" {
		t.Error(got)
	}
}

func TestAStartDoesNotWaitForANodeThatCanJoin(t *testing.T) {
	m := fullModel(t, threeGroups)
	m.end("work0", End{Cause: "it crashed"})
	m.settle()
	m.must(Start(0, nil))
	m.settle("work0")
	m.expect(Running)
	m.expectRunning("in0 in1 sum0 work1 work2")
	m.now = m.now.Add(modelTimeout)
	m.step()
	m.settle()
	m.expectRunning("in0 in1 sum0 work0 work1 work2")
}

func TestComingUpWithTooFewNodes(t *testing.T) {
	m := newModel(t, []topology.Group{{Name: "work", Count: 5, Minimum: 3}})
	for _, name := range []string{"good", "old", "bad"} {
		m.arrive(name, "work", -1)
	}
	m.change("old", func(s *Sighting) { s.Version = "v0" })
	m.change("bad", func(s *Sighting) { s.Mark.Bad = "GPU 3 hangs" })
	m.settle()
	m.expect(Mixed) // two more may come

	late := &model{m.clone(), t, m.seen, m.now.Add(modelTimeout)}
	late.step()
	late.expect(Error, "group work has 1 of 5, and needs 3", "node old has version v0 of the software, and the work needs v1", "node bad is marked bad: GPU 3 hangs")

	m.arrive("other", "work", -1)
	m.change("other", func(s *Sighting) { s.Refusal = "its files differ" })
	m.settle()
	m.expect(Error, "node other: its files differ") // at once
}

func TestFixedPlacesComeFirst(t *testing.T) {
	m := newModel(t, []topology.Group{{Name: "in", Count: 2, Minimum: 2}})
	m.arrive("any", "in", -1)
	m.arrive("fixed", "in", 0)
	m.arrive("twin", "in", 0)
	m.settle()
	if len(m.Members) != 2 || m.Members["fixed"].Index != 0 || m.Members["any"].Index != 1 {
		t.Errorf("%+v", m.Members)
	}
}

func TestStopKeepsItsTimeWithEveryGroupFrozen(t *testing.T) {
	m := runningModel(t)
	m.must(Stop)
	deadline := m.now.Add(modelTimeout)
	for m.step(); m.Phase == Stopping; m.step() {
		if m.Run.Grace < modelTimeout/20 {
			t.Fatalf("group %d has only %s", m.Run.Stopped, m.Run.Grace)
		}
		m.now = m.Due.Add(time.Millisecond)
	}
	if m.expect(Error, "node in0: it was not READY in time"); m.now.After(deadline) {
		t.Errorf("the stop is %s late", m.now.Sub(deadline))
	}
}

func TestAMoveLeavesTheMinimum(t *testing.T) {
	m := runningModel(t)
	m.must(setLeaving("work0", true))
	for _, name := range []string{"work1", "in0"} {
		if err := m.try(setLeaving(name, true)); !errors.As(err, new(Refusal)) {
			t.Errorf("moving %s: %v", name, err)
		}
	}
	m.change("work0", func(s *Sighting) { s.Mark.Role = nodes.Async })
	m.end("work0", End{Cause: "it was moved", Orderly: true})
	m.settle()
	m.expectRunning("in0 in1 sum0 work1 work2")
	m.change("work0", func(s *Sighting) { s.Mark.Role = nodes.Online })
	m.settle()
	m.expectRunning("in0 in1 sum0 work0 work1 work2")
	if trouble := m.status().Trouble(); trouble != "" {
		t.Error(trouble)
	}
}

func TestAnOldViewTakesNoPlace(t *testing.T) {
	m := fullModel(t, threeGroups)
	old := maps.Clone(m.seen)
	m.arrive("work0", "work", -1)
	m.settle()
	before := m.clone()
	if m.Step(old, m.now); !reflect.DeepEqual(before, m.Record) {
		t.Errorf("%+v became %+v", before.Members, m.Members)
	}
}

func TestRefusedCommands(t *testing.T) {
	m := runningModel(t)
	refused := func(want string, command Command) {
		t.Helper()
		if err := m.try(command); !errors.As(err, new(Refusal)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, not %q", err, want)
		}
	}
	refused("cannot start while run 7 is RUNNING", Start(8, nil))
	refused("cannot resize", resize(nil))
	m.must(Stop)
	refused("still stopping", Reset)
	m.settle()
	refused("the limit is", Start(8, map[string]string{"big": strings.Repeat("x", 1<<20)}))
	refused("as JSON", SetProperties(map[string]string{"odd": strings.Repeat("\x01", 200<<10)}))
	m.must(TakeDown)
	m.settle()
	refused("is not up", Stop)
	m.must(BringUp(Blueprint{File: &topology.Farm{Groups: threeGroups}}, Ready))
	refused("has had a run 7", Start(7, nil))
}

func TestAnyOrderOfEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := fullModel(t, threeGroups)
		m.arrive("spare", "work", -1)
		node := rapid.SampledFrom(slices.Sorted(maps.Keys(m.seen)))
		t.Repeat(map[string]func(*rapid.T){
			"act":    func(t *rapid.T) { m.act(node.Draw(t, "node")) },
			"settle": func(t *rapid.T) { m.settle(node.Draw(t, "frozen")) },
			"end":    func(t *rapid.T) { m.end(node.Draw(t, "node"), End{Orderly: rapid.Bool().Draw(t, "orderly")}) },
			"die": func(t *rapid.T) {
				m.change(node.Draw(t, "node"), func(s *Sighting) { s.Absent, s.Silent = true, true })
			},
			"return": func(t *rapid.T) { name := node.Draw(t, "node"); m.arrive(name, m.seen[name].Group, -1) },
			"wait":   func(*rapid.T) { m.now = m.now.Add(modelTimeout / 3) },
			"start":  func(*rapid.T) { _ = m.try(Start(0, nil)) },
			"command": func(t *rapid.T) {
				_ = m.try(rapid.SampledFrom([]Command{Stop, Stop, Reset, Configure, resize(map[string]int64{"in": 5})}).Draw(t, "command"))
			},
			"": func(*rapid.T) { m.step(); m.checkInvariants() },
		})
		// Whatever the nodes do from here on, the farm goes down in time.
		m.must(TakeDown)
		deadline := m.now.Add(modelTimeout)
		for m.step(); m.Up(); m.step() {
			if m.now = m.now.Add(time.Second); m.now.After(deadline) {
				t.Fatalf("it is still %s", m.Phase)
			}
		}
	})
}

func (m *model) checkInvariants() {
	again := m.clone()
	if again.Step(m.seen, m.now); !reflect.DeepEqual(again, m.Record) {
		m.t.Fatalf("a second step turns\n%+v into\n%+v", m.Record, again)
	}
	places := map[[2]int]bool{}
	for name, member := range m.Members {
		place := [2]int{member.Group, member.Index}
		if places[place] || member.Index >= m.Groups[member.Group].Count || m.seen[name].Silent {
			m.t.Fatalf("%s should not have the place %v", name, place)
		}
		places[place] = true
		if m.Phase == Stopping && m.takesPart(member) && member.Group < m.Run.Stopped-1 && m.seen[name].Done.State == Running {
			m.t.Fatalf("%s still runs while a later group stops", name)
		}
	}
	for index, group := range m.Groups {
		if state := m.State(); state != Error && state != Mixed && m.strength(index) < group.Minimum {
			m.t.Fatalf("the farm is %s with %d nodes in group %s", state, m.strength(index), group.Name)
		}
	}
	if m.Error != "" && m.Goal == Running {
		m.t.Fatalf("the run goes on after %q", m.Error)
	}
}

func BenchmarkStep(b *testing.B) {
	m := fullModel(b, []topology.Group{{Name: "readout", Count: 200}, {Name: "processing", Count: 350, Join: true}, {Name: "calibration", Count: 4}})
	m.must(Start(1, nil))
	m.settle()
	for b.Loop() {
		next := m.clone()
		if next.Step(m.seen, m.now); !reflect.DeepEqual(next, m.Record) {
			b.Fatal("the farm is not at rest")
		}
	}
	encoded, _ := json.Marshal(m.Record)
	b.ReportMetric(float64(len(encoded)), "record-bytes")
}
