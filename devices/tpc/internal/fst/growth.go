package fst

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// The quantities that must not grow.
const (
	privateBytes = iota
	heapBytes
	descriptors
	goroutines
	poolBytes
	quantities
)

// leeway has, for each quantity, the rise that is not growth: a share and an amount. The pool keeps the
// pages of its fullest moment so far, and private memory those that the runtime has not given back.
var leeway = [quantities]struct {
	name   string
	share  float64
	amount int64
}{
	privateBytes: {"private_bytes", 0.1, 8 << 20},
	heapBytes:    {"live_heap_bytes", 0.05, 2 << 20},
	descriptors:  {"descriptors", 0, 2},
	goroutines:   {"goroutines", 0, 4},
	poolBytes:    {"pool_bytes", 0.5, 16 << 20},
}

// leastCensuses is the number that a process must live through to be judged.
const leastCensuses = 9

// holdings is what a process has at a census.
type holdings struct {
	name    string
	amounts [quantities]int64
}

// trend is a process's life. For each quantity it has the most in the first third, and the least in the last.
type trend struct {
	Process  string              `json:"process"`
	Censuses int                 `json:"censuses"`
	Amounts  map[string][2]int64 `json:"early_most_and_late_least"`
}

// growth follows processes from census to census.
type growth struct {
	lives  map[int][]holdings
	judged []trend
}

// add enters a census, and judges the processes that have ended since the last. An empty one judges all.
func (g *growth) add(census map[int]holdings) (err error) {
	lives := map[int][]holdings{}
	for pid, held := range census {
		lives[pid] = slices.Concat(g.lives[pid], []holdings{held})
	}
	for _, pid := range slices.Sorted(maps.Keys(g.lives)) {
		if life := g.lives[pid]; lives[pid] == nil && len(life) >= leastCensuses {
			err = errors.Join(err, g.judge(life))
		}
	}
	g.lives = lives
	return err
}

// judge takes for growth that a process always holds more in the last third of its life than it ever did in the first.
func (g *growth) judge(life []holdings) (err error) {
	third, judged := len(life)/3, trend{life[len(life)-1].name, len(life), map[string][2]int64{}}
	for quantity, allowed := range leeway {
		var series []int64
		for _, held := range life {
			series = append(series, held.amounts[quantity])
		}
		early, late := slices.Max(series[:third]), slices.Min(series[len(life)-third:])
		if early == 0 { // it does not apply
			continue
		}
		judged.Amounts[allowed.name] = [2]int64{early, late}
		if late > early+allowed.amount+int64(allowed.share*float64(early)) {
			err = errors.Join(err, fmt.Errorf("%s grows: its %s went from %d to %d over %d runs", judged.Process, allowed.name, early, late, len(life)))
		}
	}
	g.judged = append(g.judged, judged)
	return err
}

// summary says in a sentence what was judged.
func (g *growth) summary() string {
	longest := 0
	for _, judged := range g.judged {
		longest = max(longest, judged.Censuses)
	}
	if longest == 0 {
		return fmt.Sprintf("Growth is judged only over %d runs or more, which take a longer --duration.", leastCensuses)
	}
	return fmt.Sprintf("Nothing grew in the %d processes that lived through %d to %d runs: memory, descriptors, goroutines and pools.", len(g.judged), leastCensuses, longest)
}
