package fst

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/internal/mllog"
	"github.com/driftline-dpl/driftline/internal/proc"
)

// beamClusters is the rate of clusters in Pb-Pb at 50 kHz: O2's benchmark has 107.5 million in 32 orbits.
const beamClusters = 107.5e6 / (32 * geometry.OrbitSeconds)

// leastShareOfRate is the part of a fixed rate that counts as keeping up, given the short time that is measured.
const leastShareOfRate = 0.9

// window is the steady part of a run. Both its ends are moments at which a timeframe has just left the chain while
// the source had more, so the work in flight is alike at both, and neither start-up nor the drain is in it.
type window struct {
	pids        []int
	first, last moment
}

type moment struct {
	processed int
	time      time.Time
	cpu       time.Duration
}

// add notes that more timeframes have left the chain. The first of those in flight together pay for fresh memory.
func (w *window) add(processed, inFlight int) {
	if processed < max(2, inFlight/2) {
		return
	}
	if w.pids == nil {
		w.pids = []int{os.Getpid()}
		for _, process := range proc.Descendants(os.Getpid()) {
			w.pids = append(w.pids, process.PID)
		}
	}
	now := moment{processed: processed, time: time.Now()}
	for _, pid := range w.pids {
		now.cpu += proc.CPUTime(pid)
	}
	if w.first.processed == 0 {
		w.first = now
	} else if processed-w.first.processed >= inFlight { // or bunches of them would pass for a rate
		w.last = now
	}
}

func (w *window) timeframes() int { return max(0, w.last.processed-w.first.processed) }

// throughput is that of the online chain, over the windows of all runs without a fault.
type throughput struct {
	Timeframes int     `json:"timeframes"`
	Clusters   float64 `json:"clusters"`
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
	// Nodes is how many machines like this one would keep up with Pb-Pb at 50 kHz.
	Nodes int `json:"nodes_for_50_khz"`
}

func (t *throughput) add(w *window, clustersEach float64) {
	if n := w.timeframes(); n > 0 {
		t.Timeframes, t.Clusters = t.Timeframes+n, t.Clusters+float64(n)*clustersEach
		t.Seconds += w.last.time.Sub(w.first.time).Seconds()
		t.CPUSeconds += (w.last.cpu - w.first.cpu).Seconds()
		t.Nodes = int(math.Ceil(beamClusters * t.Seconds / t.Clusters))
	}
}

func (t *throughput) rate() float64 { return float64(t.Timeframes) / t.Seconds }

// judge refuses a test that has measured nothing, or has fallen behind its fixed rate.
func (t *throughput) judge(offered float64) error {
	if t.Timeframes == 0 {
		return fmt.Errorf("run %d was too quick to be timed: give more --orbits", keptRun)
	} else if t.rate() < leastShareOfRate*offered {
		return fmt.Errorf("the online chain took %.3g timeframes a second, and does not keep up with --rate %g", t.rate(), offered)
	}
	return nil
}

// hardware names what the work was done on.
func (t *test) hardware() string {
	name := fmt.Sprint(runtime.GOMAXPROCS(0), " cores")
	if t.gpus != nil {
		name += " and a GPU"
	}
	if t.Threads > 0 {
		name += fmt.Sprint(", with --threads ", t.Threads)
	}
	return name
}

// logTimes puts a measurement in the benchmark log.
func (t *test) logTimes(name string, clusters, seconds, cpuSeconds float64) {
	for _, clock := range []struct {
		name    string
		seconds float64
	}{{"wall", seconds}, {"CPU", cpuSeconds}} {
		t.log.Measure(mllog.Measurement{
			Name: name, Input: inputName, On: t.hardware(), Timed: clock.name, Items: int64(clusters), Unit: "cluster", Seconds: []float64{clock.seconds},
		})
	}
}

func (t *test) printVerdict() {
	steady := &t.throughput
	if fmt.Print("\nPASS"); !t.folder.temporary {
		fmt.Printf(". The files are in %s", t.folder.dir)
	}
	fmt.Printf("\nIn the steady state, the online chain took %.3g timeframes and %.3g million clusters a second, for %.0f ns of CPU per cluster (%d timeframes in %.1f s).\n",
		steady.rate(), steady.Clusters/steady.Seconds/1e6, 1e9*steady.CPUSeconds/steady.Clusters, steady.Timeframes, steady.Seconds)
	verdict := fmt.Sprintf("%s nodes like this one (%s) would keep up with Pb-Pb at 50 kHz", humanize.Comma(int64(steady.Nodes)), t.hardware())
	if t.Rate > 0 {
		verdict += ", at no more than this --rate each"
	}
	if t.Preset != "pbpb" {
		verdict += ", if its clusters cost what those of " + presets[t.Preset].title + " do"
	}
	fmt.Println(verdict + ".")
}
