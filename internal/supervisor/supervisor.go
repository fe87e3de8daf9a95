// Package supervisor runs one node's workflow: it starts the devices, carries the scheduler's
// commands to them, and ends them all together.
package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/bus"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/wire"
	"github.com/driftline-dpl/driftline/outfile"
)

// Config says what to run, and how.
type Config struct {
	Plan *topology.Plan
	// Memory, Reserve and MaxInFlight are chosen for the machine and the plan if they are 0.
	Memory, Reserve int64
	MaxInFlight     int
	Output          outfile.Folder
	Provenance      map[string]string
	// Totals are counted by devices, and are in the report even if they stay 0.
	Totals []string

	// Controlled says that runs start and stop on command.
	Controlled bool
	// Session is where ctl finds the workflow. If it is empty, it is named after the parent's process id.
	Session string
	// Watchdog, unless 0, is how long a device may make no progress. StopTimeout bounds a drain.
	Watchdog, StopTimeout time.Duration
	// Parent is the socket to the process that the user started.
	Parent *os.File
	// Interrupted is called on another goroutine at each signal and if the parent dies, even after the workflow's end.
	Interrupted func()

	Log *logs.Hub
	// Tracer, unless nil, gets a trace for each timeframe.
	Tracer trace.Tracer
	// Attach is called before any device starts, and must not wait for the node. An error refuses the workflow.
	Attach func(*Node) error
	// Started is called at the start of each run.
	Started func(*port.Run)
	// Progress is called several times a second during a run.
	Progress func(*Status)
	// Recover tidies the files of a dead device.
	Recover func(*topology.Device, *port.Run) error
}

// supervisor's state belongs to one goroutine. The lifecycle is plain sequential code, which
// calls await wherever it has to wait; await handles all events in the meantime.
type supervisor struct {
	Config
	self       string
	size       pool.Size
	outputLock *os.File

	bus       *bus.Server
	control   *control.Server
	pool      pool.Pool
	pinning   pinning
	scheduler *scheduler.Scheduler

	// slots has a place for each of the scheduler's workers.
	slots  []*slot
	byPID  map[int]*process
	byLink map[int]*process
	// captures has the output of reaped processes that may not all be printed yet.
	captures []*capture

	// posted has work that other goroutines hand to the supervisor's.
	posted   chan func()
	children chan os.Signal
	beat     *time.Ticker
	lastBeat time.Time
	// over is closed when no more posted work will be taken.
	over chan struct{}

	state          State
	epoch, lastRun uint32
	run            *run
	// transitions has the commands that wait for the one under way.
	transitions []transition
	signals     signals
	terminating bool

	// runNumber is that of the run under way, for the goroutines that read the devices' output.
	runNumber atomic.Uint32

	// now is the time of the event in hand, since began.
	now   time.Duration
	began time.Time
	// timeline is a ring of the latest calls, of which there have been spans.
	timeline  [keptSpans]Span
	spans     int
	followers []*follower

	report Report
	// lastUsed has the latest calibration object of each path.
	lastUsed map[string]port.Object
	// task is the account of a task that has not been answered yet.
	task *Report
	// earlier has each device's counts from before the last reset.
	earlier []scheduler.Stats
	// snapshot is the report as the parent last got it.
	snapshot     Timeframes
	lastSnapshot time.Time
}

const beatPeriod = 200 * time.Millisecond

// Run runs the workflow to its end, and leaves no process behind.
func Run(config Config) *Report {
	s := &supervisor{
		Config: config, state: Idle, began: time.Now(), lastBeat: time.Now(), report: NewReport(config.Totals),
		earlier: make([]scheduler.Stats, len(config.Plan.Devices)),
		byPID:   map[int]*process{}, byLink: map[int]*process{}, lastUsed: map[string]port.Object{},
		posted: make(chan func(), 64), children: make(chan os.Signal, 1), beat: time.NewTicker(beatPeriod), over: make(chan struct{}),
	}
	s.report.Workflow = config.Plan.Name
	if paths := config.Plan.Uncalibrated; len(paths) > 0 {
		s.report.Notes = append(s.report.Notes, "no calibration was applied from "+strings.Join(paths, ", ")+", since --ccdb was not given")
	}
	if err := s.open(); err != nil {
		s.report.Refuse(err)
		close(s.over)
		return &s.report
	}
	s.logOptions()
	if s.configure() == nil {
		if s.Controlled {
			s.obey()
		} else {
			s.runOnce()
		}
	}
	s.close()
	return &s.report
}

// open sets up all that lasts as long as the supervisor.
func (s *supervisor) open() (err error) {
	if s.self, err = os.Executable(); err != nil {
		return err
	}
	if s.slots, err = makeSlots(s.Plan); err != nil {
		return err
	}
	if s.size, err = pool.Choose(s.Memory, len(s.slots)); err != nil {
		return err
	}
	if s.Reserve > s.size.Memory {
		return fmt.Errorf("--reserve is more than the pool's %s", pool.Text(s.size.Memory))
	}
	if err := s.lockOutput(); err != nil {
		return err
	}
	if err := proc.AdoptOrphans(); err != nil {
		return err
	}
	signal.Notify(s.children, unix.SIGCHLD)
	s.watchSignals()
	if s.bus, err = bus.Start(); err != nil {
		return err
	}
	node := &Node{s: s}
	if err := s.Attach(node); err != nil {
		return err
	}
	return s.listen(node)
}

// listen opens the control socket. Jobs in containers that share a network may have one process id.
func (s *supervisor) listen(node *Node) (err error) {
	session := cmp.Or(s.Session, strconv.Itoa(os.Getppid()))
	for n := 2; ; n++ {
		if s.control, err = control.Listen(session, node.Command); s.Session != "" || !errors.Is(err, control.ErrSessionTaken) {
			return err
		}
		session = fmt.Sprintf("%d-%d", os.Getppid(), n)
	}
}

// close ends all processes, in good order if nothing has failed, and completes the report.
func (s *supervisor) close() {
	if s.report.Failure == nil {
		s.state = Exiting
		s.dismiss()
	}
	if s.report.Failure != nil {
		s.abort()
	}
	s.control.Close()
	s.answerLastTransitions()
	s.report.Devices = s.deviceReports()
	s.report.conclude(time.Since(s.began), proc.CPUSeconds())
	close(s.over)
	s.control.Wait()
	s.bus.Close()
}

// post has the supervisor's goroutine do some work, if it still takes any.
func (s *supervisor) post(work func()) {
	select {
	case s.posted <- work:
	case <-s.over:
	}
}

func (s *supervisor) after(delay time.Duration, work func()) *time.Timer {
	return time.AfterFunc(delay, func() { s.post(work) })
}

var errTimeout = errors.New("timed out")

// await handles events until done is true. It returns early with the workflow's failure,
// or with errTimeout. A timeout of 0 is none.
func (s *supervisor) await(done func() bool, timeout time.Duration) error {
	err := s.handleEvents(func() bool { return s.report.Failure != nil || done() }, timeout)
	if s.report.Failure != nil {
		return s.report.Failure
	}
	return err
}

func (s *supervisor) handleEvents(done func() bool, timeout time.Duration) error {
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	for s.carryOut(); !done(); s.carryOut() {
		select {
		case message := <-s.bus.Incoming:
			s.readClock()
			s.receive(message)
		case work := <-s.posted:
			s.readClock()
			work()
		case <-s.children:
			s.readClock()
			s.reap()
		case err := <-s.bus.Broken:
			s.fail(&Failure{Message: "the node's NATS bus failed: " + err.Error()})
		case <-s.beat.C:
			s.readClock()
			s.onBeat()
		case <-expired:
			return errTimeout
		}
	}
	return nil
}

func (s *supervisor) readClock() {
	if s.now = time.Since(s.began); s.scheduler != nil {
		s.scheduler.SetTime(s.now)
	}
}

// carryOut does what the scheduler has decided.
func (s *supervisor) carryOut() {
	if s.scheduler == nil {
		return
	}
	var loans []scheduler.Loan
	for _, command := range s.scheduler.Commands() {
		switch command := command.(type) {
		case scheduler.Loan:
			loans = append(loans, command) // returning one is an event
		case scheduler.Call:
			s.call(s.slots[command.Worker], command)
		case scheduler.Grant:
			s.slots[command.Worker].meter.enter(working, s.now)
			s.assign(s.slots[command.Worker].process, &wire.Down{Grant: command.Grant}, false)
		case scheduler.Punch:
			s.punch(command)
		case scheduler.Verdict:
			s.record(command)
		case scheduler.News:
			s.send(s.slots[0].process, &wire.Down{News: &command.News})
		case scheduler.Sync:
			s.send(s.slots[command.Worker].process, &wire.Down{Sync: true})
		case scheduler.OutOfMemory:
			s.failForMemory(command)
		}
	}
	for _, loan := range loans {
		s.lend(loan)
	}
	if loans != nil {
		s.carryOut()
	}
}

func (s *supervisor) onBeat() {
	now := time.Now()
	// If the whole job was suspended, that time is no device's fault.
	if gap := now.Sub(s.lastBeat); gap > 10*beatPeriod {
		for _, p := range s.byPID {
			if !p.since.IsZero() && p.since.Before(now.Add(-gap/2)) {
				p.since, p.called = p.since.Add(gap), p.called.Add(gap)
			}
		}
	}
	for _, slot := range s.slots {
		slot.meter.beat(s.now, now.Sub(s.lastBeat))
	}
	s.lastBeat = now
	if s.report.Failure != nil {
		return
	}
	s.watch(now)
	s.watchPinners()
	s.restartExpendables(now)
	s.tellParent(now)
	if s.run != nil {
		s.notePoolUse()
		s.flushLedgerIfDue(now)
		s.Progress(s.overview())
	}
}
