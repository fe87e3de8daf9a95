package fst

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/stored"
	"github.com/driftline-dpl/driftline/internal/ledger"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// expect requires an error with that text, or none if the text is empty.
func expect(t *testing.T, what string, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("%s: got %v, want %q", what, err, text)
	}
}

func TestTheAccountMissesNothing(t *testing.T) {
	input := []uint32{1, damagedCounter, 1, 2, 1}
	sound := []ledger.Row{
		{Number: 1, Counter: 1, Status: "completed"}, {Number: 2, Counter: damagedCounter, Status: "damaged", Cause: "a page"},
		{Number: 3, Counter: 1, Status: "completed"}, {Number: 4, Status: "failed", Cause: "a crash"},
	}
	counts := supervisor.Timeframes{Admitted: 4, Completed: 2, Damaged: 1, Failed: 1}
	for want, tamper := range map[string]func(rows []ledger.Row) []ledger.Row{
		"":                              func(rows []ledger.Row) []ledger.Row { return rows },
		"the table of timeframes has 3": func(rows []ledger.Row) []ledger.Row { return rows[:3] },
		"has the number 1":              func(rows []ledger.Row) []ledger.Row { rows[2] = rows[0]; return rows },
		"is completed, not damaged":     func(rows []ledger.Row) []ledger.Row { rows[1].Status = "completed"; return rows },
		"is damaged, not completed":     func(rows []ledger.Row) []ledger.Row { rows[0].Status = "damaged"; return rows },
		"failed without a cause":        func(rows []ledger.Row) []ledger.Row { rows[3].Cause = ""; return rows },
		"the input had only 0":          func(rows []ledger.Row) []ledger.Row { rows[0].Counter = 7; return rows },
		"the workflow counts":           func(rows []ledger.Row) []ledger.Row { rows[2].Status, rows[2].Cause = "failed", "?"; return rows },
	} {
		_, lost, err := checkAccount(tamper(slices.Clone(sound)), input, counts, true)
		if expect(t, "the table", err, want); (lost > 0) != (want != "") {
			t.Errorf("%q: %d are lost", want, lost)
		}
	}
	account, _, _ := checkAccount(sound, input, counts, true)
	_, _, err := checkAccount(sound, input, counts, false)
	expect(t, "a failure without a crash", err, "is failed, not completed")

	for _, files := range []struct {
		entries       map[uint32]int
		repeats, lost int
		want          string
	}{
		{entries: map[uint32]int{1: 2, damagedCounter: 1}},
		{entries: map[uint32]int{1: 2, damagedCounter: 1, 2: 1}},
		{entries: map[uint32]int{1: 3, damagedCounter: 1}, repeats: 1},
		{entries: map[uint32]int{1: 3, damagedCounter: 1}, want: "more than were admitted"},
		{entries: map[uint32]int{1: 1, 2: 1}, lost: 2, want: "count as stored"},
	} {
		lost, err := account.checkStored(files.entries, files.repeats)
		if expect(t, fmt.Sprint(files), err, files.want); lost != files.lost {
			t.Errorf("%v: %d are lost", files, lost)
		}
	}
}

func TestBitsAndOrderAreCompared(t *testing.T) {
	plain := stored.Digest{Clusters: 5, Set: 7, Sequence: 1}
	test := &test{reference: &reference{plain: map[uint32]stored.Digest{1: plain}}}
	first := storedTimeframe{counter: 1, digest: stored.Digest{Clusters: 5, Set: 7, Sequence: 2}}
	for want, second := range map[string]stored.Digest{"": first.digest, "of the plain path": {Clusters: 5, Set: 8, Sequence: 2}, "the tracks": plain} {
		expect(t, fmt.Sprint(second), test.checkBits(t.Context(), []storedTimeframe{first, {counter: 1, digest: second}}), want)
	}
}

func TestLimits(t *testing.T) {
	expect(t, "all sampled", judgeQC(3, 60, []int{30, 10, 20}), "")
	expect(t, "a cluster missing", judgeQC(3, 59, []int{30, 10, 20}), "from 60 to 60")
	expect(t, "one skipped", judgeQC(2, 40, []int{30, 10, 20}), "")
	expect(t, "one counted twice", judgeQC(4, 70, []int{30, 10, 20}), "has seen 4")
	expect(t, "halved", judgeGains(0.2, 0.09, 3e6), "")
	expect(t, "not halved", judgeGains(0.2, 0.11, 3e6), "less than 10.0 %")
	expect(t, "lessened with few clusters", judgeGains(0.2, 0.15, 1e5), "")
	expect(t, "unchanged", judgeGains(0.2, 0.2, 1e5), "less than 20.0 %")
	expect(t, "no tracks at all", new(stored.Comparison).Judge(), "miss the truth")
}

func TestALeakIsGrowthAndNoiseIsNot(t *testing.T) {
	for quantity, allowed := range leeway {
		for want, amountAt := range map[string]func(census int64) int64{
			"":           func(census int64) int64 { return 1 + min(census, 5)*allowed.amount + census%3*9*allowed.amount },
			allowed.name: func(census int64) int64 { return 1 + census*allowed.amount/4 },
		} {
			var g growth
			for census := range int64(60) {
				held := holdings{name: "leaky"}
				held.amounts[quantity] = amountAt(census)
				expect(t, "a living process", g.add(map[int]holdings{1: held, 2 + int(census): held}), "")
			}
			if expect(t, allowed.name, g.add(nil), want); len(g.judged) != 1 {
				t.Errorf("%d processes were judged", len(g.judged))
			}
		}
	}
}

func TestNodesFollowFromTheSteadyRate(t *testing.T) {
	var w window
	const inFlight = 4
	for processed := 1; processed <= 5; processed++ {
		w.add(processed, inFlight)
	}
	expect(t, "a window shorter than the pipeline", new(throughput).judge(0), "too quick")
	if w.timeframes() != 0 || w.first.processed != 2 {
		t.Errorf("the window is %+v", w)
	}
	// Ten real timeframes, which the beam makes in 28.456 ms, take 28 s.
	w.last = moment{processed: 12, time: w.first.time.Add(28 * time.Second)}
	var steady throughput
	if steady.add(&w, 107.5e6); steady.Nodes != 984 {
		t.Errorf("got %+v", steady)
	}
	expect(t, "kept up", steady.judge(0.36), "")
	expect(t, "fell behind", steady.judge(0.5), "does not keep up")
}

func TestAnHourHasEveryFaultAndLongLivedProcesses(t *testing.T) {
	for seed := range uint64(20) {
		s := settings{Preset: "pbpb", Seed: seed, Duration: time.Hour, Faults: []string{"all"}}
		expect(t, "the settings", s.settle(), "")
		struck, sinceCrash := map[string]int{}, 0
		var elapsed time.Duration
		for number := uint32(keptRun); s.nextPlan(number, elapsed) != nil; number++ {
			plan := s.nextPlan(number, elapsed)
			if struck[plan.fault]++; plan.fault == crash {
				sinceCrash = 0
			}
			sinceCrash, elapsed = sinceCrash+1, elapsed+plan.length+time.Second
		}
		if len(struck) != 5 || struck[crash] < 3 || sinceCrash < 80 || elapsed > time.Hour+time.Second {
			t.Errorf("seed %d: %v in %v, with %d runs after the last crash", seed, struck, elapsed, sinceCrash)
		}
	}
}

func TestOnlyATestsOwnFilesAreReplaced(t *testing.T) {
	dir := t.TempDir()
	claim := func(overwrite bool, bytes int64) error {
		f, err := claimFolder(dir, overwrite, bytes)
		if err != nil {
			return err
		}
		return f.close(false)
	}
	theirs := filepath.Join(dir, rawDir)
	expect(t, "making the user's folder", os.Mkdir(theirs, 0o777), "")
	expect(t, "the user's raw data", claim(true, 0), "not from an earlier test")
	expect(t, "moving it", os.Rename(theirs, theirs+"-data"), "")
	expect(t, "no room", claim(false, 1<<60), "of disk")
	expect(t, "making it again", os.Mkdir(theirs, 0o777), "")
	expect(t, "the user's raw data after a refusal", claim(true, 0), "not from an earlier test")
	expect(t, "removing it", os.Remove(theirs), "")
	first, err := claimFolder(dir, false, 0)
	expect(t, "a free folder", err, "")
	expect(t, "a running test", claim(true, 0), "another test is running")
	expect(t, "closing", first.close(false), "")
	expect(t, "an earlier test", claim(false, 0), "--overwrite")
	_, err = os.Stat(theirs + "-data")
	expect(t, "replacing it", errors.Join(claim(true, 0), err), "")
}
