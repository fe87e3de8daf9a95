package mllog

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/perf/benchmath"
)

const (
	confidence = 0.95
	// steady is how far one machine's yardstick may vary without a remark.
	steady = 0.1
)

// Comparison has a row for each measurement of a base and of each other set.
type Comparison struct {
	rows []ratio
	// Remarks tell what a reader of the rows should know.
	Remarks []string
	// Matched counts the rows that have both sides.
	Matched int
}

// subject is what makes measurements comparable.
type subject struct{ name, input, on, timed, unit string }

// sample has the seconds per item of all of a set's runs of a subject.
type sample struct {
	seconds   []float64
	checksums map[string]bool
	scaled    bool
}

// estimate is a median with its confidence interval, or with the whole range if the runs are too few for one.
type estimate struct {
	median, low, high float64
	runs              int
}

type ratio struct {
	set string
	subject
	base, other estimate
	// p is the chance of such a difference if there were none.
	p       float64
	verdict string
	notes   []string
}

// Compare relates the valid runs of each other set to those of the base. With scale, times from another
// machine than the base's first are scaled to that one by the yardstick, unless they are a GPU's.
func Compare(base *Set, others []*Set, scale bool) *Comparison {
	c := new(Comparison)
	var reference *System
	if runs := base.valid(); len(runs) > 0 {
		reference = &runs[0].system
	}
	baseOrder, baseSamples := c.gather(base, reference, scale)
	for _, other := range others {
		order, samples := c.gather(other, reference, scale)
		onlyHere := slices.DeleteFunc(order, func(s subject) bool { return baseSamples[s] != nil })
		for _, subject := range slices.Concat(baseOrder, onlyHere) {
			row := relate(baseSamples[subject], samples[subject])
			if row.set, row.subject = other.Name, subject; row.matched() {
				c.Matched++
			}
			c.rows = append(c.rows, row)
		}
		if names := differingSettings(slices.Concat(base.valid(), other.valid())); names != nil {
			c.remarkf("The logs of %s and %s differ in the settings %s.", base.Name, other.Name, strings.Join(names, ", "))
		}
	}
	return c
}

func (c *Comparison) remarkf(format string, args ...any) {
	if remark := printable(fmt.Sprintf(format, args...)); !slices.Contains(c.Remarks, remark) {
		c.Remarks = append(c.Remarks, remark)
	}
}

func (s *Set) valid() []*Run {
	return slices.DeleteFunc(slices.Clone(s.Runs), func(run *Run) bool { return len(run.Problems) > 0 })
}

func (c *Comparison) gather(set *Set, reference *System, scale bool) (order []subject, samples map[subject]*sample) {
	samples = map[subject]*sample{}
	for _, run := range set.valid() {
		factor, elsewhere := 1.0, reference != nil && (run.system.Name != reference.Name || run.system.Processor != reference.Processor)
		switch {
		case elsewhere && scale:
			factor = reference.Yardstick / run.system.Yardstick
			c.remarkf("%s is from another machine (%v). Its times are scaled by %.3f, which is an estimate.", run.Where, &run.system, factor)
		case elsewhere:
			c.remarkf("%s is from another machine (%v).", run.Where, &run.system)
		case reference != nil && math.Abs(run.system.Yardstick/reference.Yardstick-1) > steady:
			c.remarkf("%s is from the same machine, but its yardstick is %.1f ms, not %.1f.", run.Where, run.system.Yardstick, reference.Yardstick)
		}
		if run.system.Busy() {
			c.remarkf("%s began at a load average of %.1f.", run.Where, run.system.Load)
		}
		for _, m := range run.measurements {
			key := subject{m.Name, m.Input, m.On, m.Timed, m.Unit}
			if samples[key] == nil {
				order, samples[key] = append(order, key), &sample{checksums: map[string]bool{}}
			}
			s, each := samples[key], 1/float64(m.Items)
			if elsewhere && scale && !strings.Contains(m.On, "GPU") {
				s.scaled, each = true, each*factor
			}
			s.checksums[run.checksums[m.Input]] = true
			for _, seconds := range m.Seconds {
				s.seconds = append(s.seconds, seconds*each)
			}
		}
	}
	return order, samples
}

func differingSettings(runs []*Run) []string {
	firsts, names := map[string]*Run{}, map[string]bool{}
	for _, run := range runs {
		first := firsts[run.benchmark]
		if first == nil {
			firsts[run.benchmark] = run
			continue
		}
		for _, settings := range []map[string]string{first.settings, run.settings} {
			for name := range settings {
				if first.settings[name] != run.settings[name] {
					names[name] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (s *sample) estimate() (*benchmath.Sample, estimate) {
	if s == nil {
		return nil, estimate{}
	}
	sorted := benchmath.NewSample(s.seconds, &benchmath.DefaultThresholds)
	summary := benchmath.AssumeNothing.Summary(sorted, confidence)
	if math.IsInf(summary.Lo, 0) || math.IsInf(summary.Hi, 0) {
		summary.Lo, summary.Hi = slices.Min(s.seconds), slices.Max(s.seconds)
	}
	return sorted, estimate{summary.Center, summary.Lo, summary.Hi, len(s.seconds)}
}

func relate(base, other *sample) (r ratio) {
	var a, b *benchmath.Sample
	a, r.base = base.estimate()
	b, r.other = other.estimate()
	if base == nil {
		r.verdict = "not in the base"
		return r
	} else if other == nil {
		r.verdict = "only in the base"
		return r
	}
	test := benchmath.AssumeNothing.Compare(a, b)
	// With three runs a side, no outcome is unlikely enough.
	switch r.p = test.P; {
	case test.P < test.Alpha && r.other.median < r.base.median:
		r.verdict = "faster"
	case test.P < test.Alpha && r.other.median > r.base.median:
		r.verdict = "slower"
	case min(test.N1, test.N2) < 4:
		r.verdict = "too few runs"
	default:
		r.verdict = "no clear change"
	}
	if base.scaled || other.scaled {
		r.notes = append(r.notes, "scaled")
	}
	if !maps.Equal(base.checksums, other.checksums) {
		r.notes = append(r.notes, "other input")
	}
	return r
}

func (r *ratio) matched() bool { return r.base.runs > 0 && r.other.runs > 0 }

// bounds returns the ratio of the other's time to the base's, and the least and the most that their intervals allow.
func (r *ratio) bounds() (middle, low, high float64) {
	return r.other.median / r.base.median, r.other.low / r.base.high, r.other.high / r.base.low
}
