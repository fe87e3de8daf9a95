package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/scheduler"
	"github.com/driftline-dpl/driftline/internal/wire"
	"github.com/driftline-dpl/driftline/outfile"
)

// State is that of a workflow or a device, by FairMQ's name for it.
type State string

// The states.
const (
	Idle               State = "IDLE"
	InitializingDevice State = "INITIALIZING DEVICE"
	InitializingTask   State = "INITIALIZING TASK"
	Ready              State = "READY"
	Running            State = "RUNNING"
	ResettingTask      State = "RESETTING TASK"
	Exiting            State = "EXITING"
	Error              State = "ERROR"
)

// run is the supervisor's state between a start and a stop.
type run struct {
	port.Run
	// admitting is set once the devices have started, and stopping once a stop was asked for.
	admitting, stopping bool
	timers              []*time.Timer
	book                *book
	// traces has the root spans of the timeframes that are traced.
	traces map[uint32]trace.Span
	// problems and badInputs count those that were due for the log.
	problems, badInputs int
}

// configure starts the processes and has each set itself up.
func (s *supervisor) configure() (err error) {
	s.state = InitializingDevice
	if s.pool, err = pool.New(s.size.Addresses); err != nil {
		return s.fail(&Failure{Message: err.Error(), refusal: true})
	}
	s.scheduler = scheduler.New(s.Plan, scheduler.Config{
		Memory: s.size.Memory, Addresses: s.size.Addresses, PageSize: int64(os.Getpagesize()), Reserve: s.Reserve, MaxInFlight: s.MaxInFlight,
	})
	s.watchOutputs()
	for _, slot := range s.slots {
		slot.backOff.Reset()
		s.spawn(slot)
		if s.reap(); s.report.Failure != nil {
			return s.report.Failure
		}
	}
	s.state = InitializingTask
	if err := s.awaitAll(Ready); err != nil {
		return err
	}
	s.state = Ready
	return nil
}

// awaitAll waits for the devices to reach a state; for expendable ones, only a little longer than for the rest.
func (s *supervisor) awaitAll(state State) error {
	next := 0 // all before it have arrived
	if err := s.await(func() bool {
		for next < len(s.slots) && (s.slots[next].device.Expendable || s.slots[next].state() == state) {
			next++
		}
		return next == len(s.slots)
	}, 0); err != nil {
		return err
	}
	err := s.await(func() bool {
		return !slices.ContainsFunc(s.slots, func(slot *slot) bool { return slot.process != nil && slot.state() != state })
	}, expendableGrace)
	if errors.Is(err, errTimeout) {
		return nil
	}
	return err
}

// lockOutput keeps a second job out of a batch job's folder for as long as this process lives.
func (s *supervisor) lockOutput() error {
	if s.Output.Dir == "" || s.Controlled {
		return nil
	}
	if err := os.MkdirAll(s.Output.Dir, 0o777); err != nil {
		return fmt.Errorf("the output folder: %w", err)
	}
	var err error
	if s.outputLock, err = os.Open(s.Output.Dir); err != nil {
		return fmt.Errorf("the output folder: %w", err)
	}
	return outfile.Lock(s.outputLock)
}

func (s *supervisor) runOnce() {
	if err := s.start(0, nil); err != nil {
		s.fail(&Failure{Message: err.Error(), refusal: true})
		return
	}
	if s.await(func() bool { return s.scheduler.Drained() || s.terminating }, 0) == nil {
		_ = s.stop(s.StopTimeout) // a failure is in the report
	}
}

// start begins a run. An error that is no *Failure leaves the workflow ready.
func (s *supervisor) start(number uint32, properties map[string]string) error {
	begun := port.Run{Number: number, Properties: properties, Output: s.Output}
	if s.Controlled && s.Output.Dir != "" {
		begun.Output.Dir, begun.Output.Node = filepath.Join(s.Output.Dir, strconv.FormatUint(uint64(number), 10)), s.nodeName()
	}
	return s.begin(begun)
}

func (s *supervisor) begin(begun port.Run) (err error) {
	if err := s.Plan.CheckOutput(begun.Output.Dir); err != nil {
		return err
	}
	begun.Memory, begun.Provenance = s.size.Memory, s.Provenance
	r := &run{Run: begun, traces: map[uint32]trace.Span{}}
	if r.book, err = openBook(&r.Run); err != nil {
		return err
	}
	s.epoch++
	s.run = r
	s.runNumber.Store(r.Number)
	s.Started(&r.Run)
	for _, slot := range s.slots {
		if slot.complained = false; slot.state() == Ready {
			s.startProcess(slot.process)
		}
	}
	if err := s.awaitAll(Running); err != nil {
		return err
	}
	s.state, r.admitting = Running, true
	s.report.Runs++
	s.scheduler.Start()
	for index := range s.Plan.Devices {
		s.setTimer(index)
	}
	return nil
}

func (s *supervisor) startProcess(p *process) {
	run := s.run.Run
	run.Restarted, p.slot.epoch, p.epoch = p.slot.epoch == s.epoch, s.epoch, s.epoch
	run.Holdable = s.scheduler.Holdable(p.slot.worker)
	p.order(starting)
	s.send(p, &wire.Down{Start: &run})
}

func (s *supervisor) setTimer(deviceIndex int) {
	period, r := s.Plan.Devices[deviceIndex].Timer, s.run
	if period <= 0 {
		return
	}
	at := len(r.timers)
	r.timers = append(r.timers, s.after(period, func() {
		if s.run == r {
			s.scheduler.Tick(deviceIndex)
			r.timers[at].Reset(period)
		}
	}))
}

// stop drains the run and closes its files.
func (s *supervisor) stop(timeout time.Duration) error {
	s.run.stopping = true
	if !s.scheduler.Drained() {
		s.report.StoppedEarly = s.report.StoppedEarly || !s.scheduler.Stopping()
		s.scheduler.Stop()
		for _, slot := range s.slots {
			if slot.worker == 0 || s.scheduler.Holdable(slot.worker) > 0 {
				s.send(slot.process, &wire.Down{Stop: &timeout})
			}
		}
	}
	if err := s.await(s.scheduler.Drained, timeout); errors.Is(err, errTimeout) {
		return s.failForLateness(timeout)
	} else if err != nil {
		return err
	}
	if err := s.finishExpendables(); err != nil {
		return err
	}
	s.endRun()
	if s.report.Failure != nil {
		return s.report.Failure
	}
	for _, p := range s.byPID {
		if p.state == Running {
			p.state = Ready
		}
	}
	s.state = Ready
	return nil
}

func (s *supervisor) endRun() {
	for _, timer := range s.run.timers {
		timer.Stop()
	}
	s.notePoolUse()
	if err := s.run.book.close(s.report.Failure); err != nil {
		s.failForLedger(err)
	}
	s.run = nil
	s.runNumber.Store(0)
}

// exitTimeout is how long a device has to exit when told to.
const exitTimeout = 30 * time.Second

// dismiss has all devices exit, and frees the pool.
func (s *supervisor) dismiss() {
	timeout := exitTimeout
	for _, p := range s.byPID {
		if p.state != Ready {
			s.dropExpendable(p, "")
			continue
		}
		p.state = Exiting
		s.send(p, &wire.Down{Exit: true})
		if p.slot.wrapped() { // a profiler may have much to write
			timeout = 0
		}
	}
	onlyExpendables := func() bool {
		return !slices.ContainsFunc(s.slots, func(slot *slot) bool { return slot.process != nil && (!slot.device.Expendable || slot.wrapped()) })
	}
	if errors.Is(s.await(onlyExpendables, timeout), errTimeout) {
		var late []string
		for _, p := range s.byPID {
			late = append(late, p.slot.name)
		}
		s.fail(&Failure{Message: fmt.Sprintf("%s did not exit within %s", strings.Join(late, ", "), timeout)})
	}
	_ = s.await(func() bool { return len(s.byPID) == 0 }, expendableGrace) // the late are killed next
	if s.report.Failure == nil {
		s.killAll()
		s.releasePool()
	}
}

// releasePool ends a configuration, whose processes are gone.
func (s *supervisor) releasePool() {
	if s.scheduler != nil {
		for i := range s.earlier {
			s.earlier[i] = s.statsOf(i)
		}
		for _, slot := range s.slots {
			slot.restartAt = time.Time{}
		}
		s.scheduler = nil
		_ = s.pool.Close() // a memfd has nothing to flush
	}
}
