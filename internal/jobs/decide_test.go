package jobs

import (
	"math"
	"strings"
	"testing"
	"time"
)

func failedBy(number int, workers ...string) *Trouble {
	trouble := &Trouble{Task: Task{Number: number}}
	for _, worker := range workers {
		trouble.Failures = append(trouble.Failures, Failure{Worker: worker})
	}
	return trouble
}

func TestRetriesGoElsewhere(t *testing.T) {
	for _, c := range []struct {
		failed, living, asks string
		leaves               bool
	}{
		{"a/1", "a/1", "a/1", false},
		{"a/1", "a/1 a/2", "a/1", true},
		{"a/1", "a/1 a/2", "a/2", false},
		{"a/1", "a/1 a/2 b/1", "a/2", true},
		{"a/1", "a/1 a/2 b/1", "b/1", false},
		{"a/1 b/1", "a/1 b/1", "a/1", false},
		{"a/1", "", "a/1", false},
	} {
		if got := failedBy(0, strings.Fields(c.failed)...).leaveToOthers(c.asks, strings.Fields(c.living)); got != c.leaves {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestOnlyAWorkersOwnFailuresMakeItBad(t *testing.T) {
	var s streak
	for i, trouble := range []*Trouble{
		failedBy(1, "a/1"), failedBy(1, "a/1", "a/1"), failedBy(1, "a/1", "a/1", "a/1"), // one file
		failedBy(2, "b/1", "a/1"), failedBy(3, "b/1", "a/1"), // bad files
		failedBy(4, "a/1"),
	} {
		if s.add("a/1", trouble) {
			t.Fatalf("bad after failure %d", i)
		}
	}
	if !s.add("a/1", failedBy(5, "a/1")) {
		t.Error("not bad after three files of its own")
	}
}

func TestWhileNobodySucceedsOneNodeIsBlamed(t *testing.T) {
	var blame Blame
	for i, step := range []struct {
		node      string
		committed int
		marked    bool
	}{{"a", 0, true}, {"a", 0, true}, {"b", 0, false}, {"b", 5, true}, {"c", 5, false}} {
		if blame.lay(step.node, step.committed) != step.marked {
			t.Errorf("step %d: %+v", i, step)
		}
	}
}

func TestShare(t *testing.T) {
	for _, c := range []struct {
		budget, ofGroup int64
		own, onMachine  int
		want            int64
	}{
		{0, 120, 2, 0, 60}, {0, 120, 1, 4, 30}, {0, 15, 1, 4, 15}, {0, 30, 3, 3, 10}, {80, 120, 2, 1, 40}, {80, 120, 2, 4, 20},
	} {
		if got := share(c.budget, 120, c.ofGroup, c.own, c.onMachine); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestAdvice(t *testing.T) {
	for _, c := range []struct {
		reader, tracker float64
		replicas        int
		want            string
	}{
		{2, 8, 1, "tracker limits, and was busy 80 % of the time; with cores or GPUs to spare, try --pipeline tracker:4"},
		{7, 16, 2, "--pipeline tracker:3"},
		{0, 8, 1, "--pipeline tracker:8"},
		{5, 8, 2, "reader limits, and was busy 50 % of the time; it cannot have replicas"},
	} {
		s := Status{Work: WorkerState{Timeframes: 1, Seconds: 10, Devices: []DeviceLoad{{"reader", 1, false, c.reader}, {"tracker", c.replicas, true, c.tracker}}}}
		if got := s.Advice(); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestStatusCountsAndEstimates(t *testing.T) {
	now := time.Now()
	s := newStatus(&Job{Total: 100, Lease: time.Hour}, 41, []*Trouble{failedBy(1, "a", "b", "c"), failedBy(2, "a"), {Damage: "cut"}}, []*WorkerState{
		{Seen: now, Input: "x", Files: 20, Seconds: 200},
		{Seen: now, Input: "y", Files: 20, Seconds: 200},
		{Seen: now.Add(-2 * time.Hour), Input: "z", Files: 10, Seconds: 100},
		{Seen: now, Left: true},
	})
	if want := "57 of 100 files completed, 1 damaged, 1 set aside, 2 running, 39 waiting, 2 workers, about 3m20s left"; s.Line() != want || math.Abs(s.SecondsLeft-200) > 1e-9 {
		t.Errorf("got %q and %g s", s.Line(), s.SecondsLeft)
	}
	for want, status := range map[int][]Status{
		0: {{Total: 1, Completed: 1}},
		1: {{Left: 1, Damaged: 1}, {Missing: 1}, {Submitting: true}},
		3: {{Damaged: 1}, {SetAside: 1}, {UnusableCount: 1}},
	} {
		for _, s := range status {
			if s.ExitStatus() != want {
				t.Errorf("%+v has the exit status %d", s, s.ExitStatus())
			}
		}
	}
}
