// Package scheduler decides all that happens to timeframes and memory on one node. It is a pure
// state machine: its methods are events, and Commands returns what has to be done about them.
package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// Config is the size of the node.
type Config struct {
	// Memory bounds the pool's pages. Addresses is the length of its sparse range.
	Memory, Addresses, PageSize int64
	// Reserve, unless 0, replaces the rule for what is kept free for the oldest timeframe.
	Reserve int64
	// MaxInFlight bounds the timeframes in work. With 0, it is one more than the critical processes, plus the lead.
	MaxInFlight int
}

// Scheduler knows what each timeframe has, who is busy and who holds which buffer.
//
// Work comes in rounds. A round is a timeframe, or a tick or finish of one replica, with
// a task for each device downstream. A task is ready once each of its producers has answered,
// with a value or without, so nobody ever guesses whether more will come.
//
// Three rules exclude deadlock:
//
//  1. Rounds have one order, and each device starts its tasks in that order. So a task of the
//     oldest round never finds all replicas taken by younger ones that wait for memory.
//  2. All younger rounds together leave a reserve free for the oldest.
//  3. A call that waits holds only what it uses. Memory lent on a guess is taken back first.
//
// So the oldest round finishes if it needs at most the reserve, and the next becomes the oldest.
// Admitting by free memory would not do: a timeframe needs more on its way than at admission,
// and a pool full of half-done timeframes can finish none.
//
// Kept outputs belong to no round. They count as memory of the younger rounds, and so never
// eat into the reserve.
//
// Inputs that a device holds beyond its call count as memory of the younger rounds too. They can
// eat into the reserve, but are released without any help from this node.
//
// Expendable devices stand outside these rules. Each pays from a share of its own for what it
// holds, and is skipped rather than waited for.
type Scheduler struct {
	config  Config
	devices []*device
	workers []*worker
	pages   pages
	// expendables counts the expendable devices, and samplers those of them that take more than summaries.
	expendables, samplers, criticalWorkers int
	// lead grows while whole timeframes take only brief calls: see ahead.go.
	lead int

	// flight has the rounds with open critical tasks, oldest first. The timeframe that the source
	// is reading has no place in the order yet, and counts as the youngest.
	flight  []*round
	reading *round
	// unjudged has the admitted timeframes from the first one without a verdict on.
	unjudged []*round
	admitted uint32
	// timeframesInFlight counts the timeframes in flight, without the one being read.
	timeframesInFlight int
	oneHasFinished     bool

	// critical is the sum of what the critical rounds hold.
	critical int64
	// keeping pays for the kept outputs of critical devices. It is never in flight.
	keeping     round
	largestNeed int64
	loans       int
	// asking has the workers that wait for memory.
	asking []*worker

	// holds has, by call, the inputs that devices keep beyond it.
	holds    map[uint64]*holding
	follower follower

	running, stopping, halted bool
	sourceTickDue             bool
	lastCall, lastSerial      uint64
	now                       time.Duration
	// touched has the devices whose state changed during this event.
	touched  []*device
	commands []Command
}

type device struct {
	*topology.Device
	replicas  []*worker
	producers []*device
	outputs   []output
	buffers   int
	// consumers has each device that this one feeds, once.
	consumers []*device
	index     int

	// queue has the tasks that have not started, in the order of their rounds.
	queue []*task
	// store is set if the device's outputs are kept.
	store *store
	// share is what an expendable device holds.
	share int64
	// samples is false if all its inputs are summaries.
	samples             bool
	finishing, finished bool
	touched             bool
	stats               Stats
}

type output struct {
	layout      *port.Layout
	firstBuffer int
	edges       []edge
	watched     bool
}

// edge is the far end of a wire.
type edge struct {
	device     *device
	port, feed int
}

// worker is one replica of a device.
type worker struct {
	id, replica int
	device      *device
	up          bool
	call        *call
	// ahead has the calls that were sent to wait behind it, in order.
	ahead []*call
	// shelves has, for each buffer, the idle extents that this worker wrote last.
	shelves [][]*extent
	// usual has the buffers that its last call for a timeframe filled.
	usual    []int
	unsynced []*round
	// holds counts the calls whose inputs it still keeps.
	holds int
	// tick is its last tick's round.
	tick *round
}

// New returns a scheduler between runs. Workers are numbered through the replicas of all devices.
func New(plan *topology.Plan, config Config) *Scheduler {
	s := &Scheduler{config: config, pages: newPages(config.Addresses), holds: map[uint64]*holding{}}
	for i := range plan.Devices {
		d := &device{Device: &plan.Devices[i], index: i}
		for _, declared := range d.Outputs {
			layout := port.NewLayout(declared.Schema)
			d.outputs = append(d.outputs, output{layout: layout, firstBuffer: d.buffers})
			d.buffers += len(layout.Buffers)
		}
		for input, feeds := range d.Feeds {
			for index, feed := range feeds {
				producer := s.devices[feed.Device]
				d.samples = d.samples || producer.Outputs[feed.Output].Cadence != port.Summary
				edges := &producer.outputs[feed.Output].edges
				*edges = append(*edges, edge{d, input, index})
				if !slices.Contains(d.producers, producer) {
					d.producers, producer.consumers = append(d.producers, producer), append(producer.consumers, d)
				}
			}
		}
		if d.Keeps() { // it needs each timeframe's identity
			d.store = &store{}
			d.producers, s.devices[0].consumers = append(d.producers, s.devices[0]), append(s.devices[0].consumers, d)
		}
		for replica := range d.Replicas {
			w := &worker{id: len(s.workers), replica: replica, device: d, up: !d.Expendable, shelves: make([][]*extent, d.buffers)}
			d.replicas, s.workers = append(d.replicas, w), append(s.workers, w)
		}
		if d.Expendable {
			if s.expendables++; d.samples {
				s.samplers++
			}
		} else {
			s.criticalWorkers += d.Replicas
		}
		s.devices = append(s.devices, d)
	}
	return s
}

// Command is a [Call], [Grant], [Punch], [Loan], [Verdict], [News], [Sync] or [OutOfMemory]. They are carried out in order.
type Command interface{ command() }

type (
	// Call is to be sent to a worker.
	Call struct {
		Worker int
		*wire.Call
		// ReadyAt is the time since which it could have begun.
		ReadyAt time.Duration
		// Ahead says that the worker has yet to answer an earlier one.
		Ahead bool
	}
	// Grant is to be sent to a worker.
	Grant struct {
		Worker int
		*wire.Grant
	}
	// Punch gives a range of the pool's pages back to the system.
	Punch struct{ Offset, Size int64 }
	// OutOfMemory ends the workflow: the oldest timeframe cannot fit.
	OutOfMemory struct {
		Device string
		// Number is that of the timeframe, or 0 for a tick or finish.
		Number uint32
		// Least is the pool below which it cannot fit. With Safe, that need always does.
		Least, Safe int64
	}
)

func (Call) command()        {}
func (Grant) command()       {}
func (Punch) command()       {}
func (Verdict) command()     {}
func (OutOfMemory) command() {}

// Commands returns what the events so far call for. The slice is valid until the next event.
func (s *Scheduler) Commands() []Command {
	commands := s.commands
	s.commands = s.commands[:0]
	return commands
}

// SetTime gives the time of the events that follow. It is only passed on, and decides nothing.
func (s *Scheduler) SetTime(now time.Duration) { s.now = now }

// Start begins a run. The one before it has finished.
func (s *Scheduler) Start() {
	s.running, s.stopping, s.admitted, s.lead, s.follower.hurried = true, false, 0, 0, nil
	for _, d := range s.devices {
		d.finishing, d.finished = false, false
	}
	s.advance()
}

// Stop ends admission. What is admitted finishes, and then the devices do, in graph order.
// A source that follows its node has promised timeframes to others, and so ends its stream itself.
func (s *Scheduler) Stop() {
	s.stopping = s.stopping || !s.follower.follows
	s.advance()
}

// Stopping reports whether admission has ended, by Stop or at the end of the source's stream.
func (s *Scheduler) Stopping() bool { return s.stopping }

// Drained reports whether all critical devices have finished the run.
func (s *Scheduler) Drained() bool {
	return s.stopping && !slices.ContainsFunc(s.devices, func(d *device) bool { return !d.finished && !d.Expendable })
}

// Finished reports whether all devices have finished the run.
func (s *Scheduler) Finished() bool {
	return s.stopping && !slices.ContainsFunc(s.devices, func(d *device) bool { return !d.finished })
}

// Tick fires a device's timer, for each replica whose last tick is over.
func (s *Scheduler) Tick(deviceIndex int) {
	// A tick must not queue behind the timeframe being read, which would be younger.
	if deviceIndex == 0 && s.reading != nil {
		s.sourceTickDue = true
		return
	}
	s.tick(s.devices[deviceIndex])
	s.advance()
}

func (s *Scheduler) tick(d *device) {
	for _, w := range d.replicas {
		if s.running && !d.finishing && w.up && (w.tick == nil || w.tick.over()) {
			w.tick = s.openRound(w, port.OnTick)
		}
	}
}

// Halt ends all calls and grants for good. Answers and syncs still count, until Abandon.
func (s *Scheduler) Halt() { s.halted = true }

func (s *Scheduler) touch(d *device) {
	if !d.touched {
		d.touched = true
		s.touched = append(s.touched, d)
	}
}

// advance does all that an event has made possible.
func (s *Scheduler) advance() {
	s.judge()
	if s.halted || !s.running {
		return
	}
	if s.sourceTickDue && s.reading == nil {
		s.sourceTickDue = false
		s.tick(s.devices[0])
	}
	s.grantAsking()
	s.touch(s.devices[0])
	for i := 0; i < len(s.touched); i++ { //nolint:intrange // it grows on the way
		d := s.touched[i]
		d.touched = false
		s.dispatch(d)
		s.finish(d)
	}
	s.touched = s.touched[:0]
	// Answers from stores may have ended rounds and freed memory.
	s.judge()
	s.grantAsking()
	s.read()
	s.checkOldestFits()
	s.serveFollower()
}

// window returns how many timeframes may be in work. The first runs alone, to learn its need.
func (s *Scheduler) window() int {
	if !s.oneHasFinished {
		return 1
	}
	return cmp.Or(s.config.MaxInFlight, s.criticalWorkers+1+s.lead)
}

// read calls the source as far as the window has room.
func (s *Scheduler) read() {
	source := s.workers[0]
	for !s.stopping && s.timeframesInFlight+source.calls() < s.window() && (source.call == nil || s.readsAhead()) {
		r := &round{number: s.admitted + 1 + uint32(source.calls()), open: 1}
		s.reading = cmp.Or(s.reading, r)
		s.begin(source, &task{round: r, device: source.device, occasion: port.OnTimeframe, readyAt: s.now})
	}
}

// dispatch starts the device's tasks in order, as far as they are ready and replicas are free.
func (s *Scheduler) dispatch(d *device) {
	for len(d.queue) > 0 && d.queue[0].unanswered == 0 {
		t := d.queue[0]
		free := slices.IndexFunc(d.replicas, func(w *worker) bool {
			return w.up && (w.call == nil || t.occasion == port.OnTimeframe && s.takesAhead(w)) && (t.only == nil || t.only == w)
		})
		if free < 0 {
			return
		}
		d.queue = slices.Delete(d.queue, 0, 1)
		if d.store != nil && d.store.serves(t) {
			s.answerFromStore(t)
		} else {
			s.begin(d.replicas[free], t)
		}
	}
}

// finish calls each replica for the end of the stream once nothing more can reach the device.
func (s *Scheduler) finish(d *device) {
	if !s.stopping || d.finished || len(d.queue) > 0 ||
		slices.ContainsFunc(d.producers, func(p *device) bool { return !p.finished }) ||
		slices.ContainsFunc(d.replicas, func(w *worker) bool { return w.call != nil || d.finishing && w.holds > 0 }) {
		return
	}
	if !d.finishing {
		d.finishing = true
		for _, w := range d.replicas {
			if w.up {
				s.openRound(w, port.OnFinish)
			}
		}
		s.touch(d)
		return
	}
	d.finished = true
	s.emptyStore(d)
	for _, consumer := range d.consumers {
		s.touch(consumer)
	}
}
