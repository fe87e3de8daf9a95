package mllog

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Run is one log. A file may have several.
type Run struct {
	// Where is the file, with the first line if the run is not alone in it.
	Where string
	// Problems is empty if the log is valid.
	Problems []string

	benchmark string
	system    System
	seed      uint64
	// settings has each value as JSON.
	settings     map[string]string
	began        int64
	firstLine    int
	checksums    map[string]string
	measurements []Measurement
}

// String says in a line how a run has fared, with a further line for each problem.
func (r *Run) String() string {
	if len(r.Problems) == 0 {
		return printable(fmt.Sprintf("passed  %s: %s, seed %d, %d measurements; %v", r.Where, r.benchmark, r.seed, len(r.measurements), &r.system))
	}
	text := "FAILED  " + printable(r.Where)
	for _, problem := range r.Problems {
		text += "\n        " + printable(problem)
	}
	return text
}

// frame has the events of which a log has exactly one, in their order.
var frame = [...]string{keyBenchmark, keySystem, keySeed, keySettings, keyInitStart, keyInitStop, keyRunStart, keyRunStop}

var eventTypes = map[string]string{
	keyBenchmark: point, keySystem: point, keySeed: point, keySettings: point, keyInput: point, keyMeasurement: point,
	keyExact: point, keyEfficiency: point, keyLost: point, keyNote: point,
	keyInitStart: intervalStart, keyRunStart: intervalStart, keyBlockStart: intervalStart,
	keyInitStop: intervalEnd, keyRunStop: intervalEnd, keyBlockStop: intervalEnd,
}

// needed has the further events of which each benchmark's log has at least one.
var needed = map[string][]string{
	"bench": {keyInput, keyMeasurement, keyExact},
	"fst":   {keyInput, keyMeasurement, keyExact, keyEfficiency, keyLost},
}

// mostProblems are listed for a run.
const mostProblems = 10

// A checker follows the events of one run.
type checker struct {
	*Run
	line   int
	time   int64
	events int
	counts map[string]int
	// reached is the latest event of the frame so far.
	reached int
	// blocks counts the open ones.
	blocks map[string]int
	// checked names the latest result if it was right, and timed has the kinds of time that it has vouched for.
	checked string
	timed   []string
	stop    metadata
	omitted int
}

func newChecker(path string, line int) *checker {
	return &checker{
		Run:    &Run{Where: path, firstLine: line, checksums: map[string]string{}},
		counts: map[string]int{}, blocks: map[string]int{},
	}
}

func (c *checker) problemf(format string, args ...any) {
	if len(c.Problems) >= mostProblems {
		c.omitted++
		return
	}
	c.Problems = append(c.Problems, fmt.Sprintf(format, args...))
}

// faultf is for a problem on the current line.
func (c *checker) faultf(format string, args ...any) {
	c.problemf("line %d: %s", c.line, fmt.Sprintf(format, args...))
}

// endsBefore reports whether an event belongs to the next run.
func (c *checker) endsBefore(key string) bool {
	return key == keyBenchmark || c.counts[keyRunStop] > 0 && key != keyRunStop
}

func (c *checker) add(e event) {
	if e.Type != eventTypes[e.Key] {
		c.faultf("%s is of the type %q, and must be %s", e.Key, e.Type, eventTypes[e.Key])
	}
	if e.Time <= 0 || e.Time < c.time {
		c.faultf("the time of %s, %d, is before that of the event before it", e.Key, e.Time)
	}
	if c.time = e.Time; c.events == 0 {
		c.began = e.Time
	}
	c.checkOrder(e.Key)
	c.checkValue(e)
	c.counts[e.Key]++
	c.events++
}

func (c *checker) checkOrder(key string) {
	switch at := slices.Index(frame[:], key); {
	case at >= 0 && c.counts[key] > 0:
		c.faultf("%s comes again, and must come exactly once", key)
	case at >= 0 && at < c.reached:
		c.faultf("%s comes after %s, and must come before it", key, frame[c.reached])
	case at >= 0:
		c.reached = at
	case key != keyInput && key != keyNote && c.counts[keyRunStart] == 0:
		c.faultf("%s comes before %s", key, keyRunStart)
	}
}

// decode reports whether an event has a value of the right type.
func (c *checker) decode(e event, into any) bool {
	if string(e.Value) == "null" || json.Unmarshal(e.Value, into) != nil {
		c.faultf("%s cannot have the value %.80s", e.Key, e.Value)
		return false
	}
	return true
}

func (c *checker) checkValue(e event) {
	switch name := e.Metadata.Name; e.Key {
	case keyBenchmark:
		if c.decode(e, &c.benchmark) && needed[c.benchmark] == nil {
			c.faultf("the benchmark is %q, and must be bench or fst", c.benchmark)
		}
	case keySystem:
		if c.decode(e, &c.system) {
			c.checkSystem()
		}
	case keySeed:
		c.decode(e, &c.seed)
	case keySettings:
		var settings map[string]any
		c.decode(e, &settings)
		c.settings = map[string]string{}
		for name, value := range settings {
			text, _ := json.Marshal(value) // it has come from JSON
			c.settings[name] = string(text)
		}
	case keyInput:
		c.addInput(e)
	case keyBlockStart:
		c.blocks[name]++
	case keyBlockStop:
		if c.blocks[name] == 0 {
			c.faultf("the block %q stops without having started", name)
		} else {
			c.blocks[name]--
		}
	case keyMeasurement:
		if m := new(Measurement); c.decode(e, m) {
			c.addMeasurement(*m)
		}
	case keyExact, keyEfficiency, keyLost:
		c.checkQuality(e)
	case keyRunStop:
		if c.stop = e.Metadata; c.stop.Status == success && c.stop.Events != c.events && len(c.Problems) == 0 {
			c.faultf("the run wrote %d events before %s, but the log has %d", c.stop.Events, keyRunStop, c.events)
		}
	}
}

func (c *checker) checkSystem() {
	s := &c.system
	var lacking []string
	for name, given := range map[string]bool{
		"system_name": s.Name != "", "host_processor_model_name": s.Processor != "", "host_processor_vcpu_count": s.Cores > 0,
		"host_memory_capacity": s.Memory != "", "operating_system": s.OS != "", "framework": s.Program != "",
		"yardstick_ms": s.Yardstick >= 1 && s.Yardstick <= 1e6,
	} {
		if !given {
			lacking = append(lacking, name)
		}
	}
	if slices.Sort(lacking); lacking != nil {
		c.faultf("the system description lacks a valid %s", strings.Join(lacking, ", "))
	}
}

func (c *checker) addInput(e event) {
	var sum string
	name := e.Metadata.Name
	if !c.decode(e, &sum) {
		return
	}
	if valid, _ := regexp.MatchString(`^sha256:[0-9a-f]{64}$`, sum); !valid {
		c.faultf("the checksum of %q is no SHA-256", name)
	} else if earlier := c.checksums[name]; earlier != "" && earlier != sum {
		c.faultf("the input %q has two checksums", name)
	}
	c.checksums[name] = sum
}

func (c *checker) addMeasurement(m Measurement) {
	const shortest, longest = 1e-9, 1e9
	switch {
	case m.Name == "" || m.Timed == "" || m.Unit == "" || m.Items <= 0:
		c.faultf("the measurement %q needs a name, a kind of time, a unit and a positive number of items", m.Name)
	case len(m.Seconds) == 0 || slices.Min(m.Seconds) < shortest || slices.Max(m.Seconds) > longest:
		c.faultf("the measurement %q needs positive times", m.Name)
	case c.checksums[m.Input] == "":
		c.faultf("the input %q of %s has no checksum", m.Input, m.Name)
	case c.benchmark == "bench" && (m.Name != c.checked || slices.Contains(c.timed, m.Timed)):
		c.faultf("%s is timed without a check of its result", m.Name)
	default:
		c.measurements, c.timed = append(c.measurements, m), append(c.timed, m.Timed)
	}
}

func (c *checker) checkQuality(e event) {
	var exact bool
	var efficiency float64
	var lost int
	switch name := e.Metadata.Name; {
	case e.Key == keyExact && c.decode(e, &exact):
		if c.checked, c.timed = name, nil; !exact {
			c.checked = ""
			c.faultf("%s: the result is not exact", name)
		}
	case e.Key == keyEfficiency && c.decode(e, &efficiency) && (efficiency < LeastEfficiency || efficiency > 1):
		c.faultf("%s: the tracking efficiency is %.6g %%, and must be from %g to 100 %%", name, 100*efficiency, 100*LeastEfficiency)
	case e.Key == keyLost && c.decode(e, &lost) && lost != 0:
		c.faultf("%s: the count of lost timeframes is %d, and must be 0", name, lost)
	}
}

// finish puts the cause of a run's failure first, since much else follows from it.
func (c *checker) finish() {
	switch {
	case c.counts[keyRunStop] == 0:
		c.Problems = slices.Insert(c.Problems, 0, fmt.Sprintf("it has no %s: the run has died or still goes on, or the log is cut off at line %d", keyRunStop, c.line))
	case c.stop.Status != success:
		c.Problems = slices.Insert(c.Problems, 0, strings.TrimSuffix(fmt.Sprintf("the run has the status %q: %s", c.stop.Status, c.stop.Error), ": "))
	default:
		var lacking []string
		for _, key := range slices.Concat(frame[:], needed[c.benchmark]) {
			if c.counts[key] == 0 {
				lacking = append(lacking, key)
			}
		}
		if lacking != nil {
			c.Problems = slices.Insert(c.Problems, 0, "it lacks "+strings.Join(lacking, ", "))
		}
		for _, name := range slices.Sorted(maps.Keys(c.blocks)) {
			if c.blocks[name] > 0 {
				c.problemf("the block %q never stops", name)
			}
		}
	}
	if c.omitted > 0 {
		c.Problems = append(c.Problems, fmt.Sprintf("and %d more", c.omitted))
	}
}

// CheckSeeds fails each valid run that repeats the seed of an earlier one with the same benchmark, settings,
// machine and program. It would show the same input again, and not another sample.
func CheckSeeds(runs []*Run) {
	rejectRepeats(runs, "it repeats the seed of %s, with the same settings, machine and program; give each run its own --seed",
		func(r *Run) any {
			return []any{r.benchmark, r.seed, r.settings, r.system.Name, r.system.Processor, r.system.Program}
		})
}

// rejectCopies fails each valid run that is there already.
func rejectCopies(runs []*Run) {
	rejectRepeats(runs, "it is a copy of %s, so it repeats its seed", func(r *Run) any { return []any{r.began, r.seed, r.system, r.measurements} })
}

func rejectRepeats(runs []*Run, format string, identity func(*Run) any) {
	firsts := map[string]*Run{}
	for _, run := range runs {
		if len(run.Problems) > 0 {
			continue
		}
		if key := fmt.Sprint(identity(run)); firsts[key] == nil {
			firsts[key] = run
		} else {
			run.Problems = []string{fmt.Sprintf(format, firsts[key].Where)}
		}
	}
}
