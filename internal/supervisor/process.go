package supervisor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/internal/bus"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/wire"
	"github.com/driftline-dpl/driftline/internal/worker"
)

// process is the life of one replica, from its start until it is reaped.
type process struct {
	slot   *slot
	pid    int
	link   *bus.Link
	output *capture
	state  State
	// epoch is that of the last run that it was started in.
	epoch    uint32
	ordered  order
	spawned  time.Time
	fallback wire.Fallback

	// since is the time of its last progress while it owes an answer, and otherwise zero.
	since time.Time
	// called is when its last call was sent.
	called time.Time
	// waitReason is set while it waits on purpose.
	waitReason string
	warned     bool
	// dropped says that it was killed, and that what it still sends is ignored.
	dropped bool
	// profiler waits for its profile.
	profiler chan<- reply
}

// order is a step of the lifecycle that a process has yet to acknowledge.
type order string

const (
	joining     order = "starting up"
	configuring order = "configuring"
	starting    order = "starting the run"
)

func (p *process) order(step order) {
	p.ordered = step
	p.setToWork()
}

func (p *process) setToWork() { p.since, p.waitReason, p.warned = time.Now(), "", false }

// linkGrace is how long a process whose link has ended has to end too, which then names the cause.
const linkGrace = 400 * time.Millisecond

func (s *supervisor) spawn(slot *slot) {
	p := &process{slot: slot, state: InitializingDevice, spawned: time.Now()}
	p.order(joining)
	if err := s.launch(p); err != nil {
		if message := fmt.Sprintf("%s could not be started: %v", slot.name, err); slot.device.Expendable {
			s.warn(slot, message)
			slot.restartAt = time.Now().Add(slot.backOff.NextBackOff())
		} else {
			s.fail(&Failure{Message: message, Device: slot.name, refusal: true})
		}
		return
	}
	if slot.device.Expendable {
		proc.SacrificeFirst(p.pid)
	}
	slot.process, s.byPID[p.pid], s.byLink[p.link.Number] = p, p, p
}

func (s *supervisor) launch(p *process) (err error) {
	var pipes bus.Pipes
	p.link, pipes, err = s.bus.NewLink(func() {
		s.after(linkGrace, func() {
			if s.byPID[p.pid] == p && p.state != Exiting {
				s.blame(p, "lost its connection to the supervisor")
			}
		})
	})
	if err != nil {
		return err
	}
	defer func() { _ = pipes.Close() }()
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer func() { _ = nothing.Close() }()
	printed, printer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = printer.Close() }()
	args := p.slot.command(s.self, worker.Command, p.slot.name, strconv.Itoa(p.link.Number))
	p.pid, err = proc.Spawn(args, p.slot.environment(), []*os.File{nothing, printer, printer, pipes.In, pipes.Out, s.pool.File})
	p.output = &capture{done: make(chan struct{}), hub: s.Log, name: p.slot.name, pid: p.pid, expendable: p.slot.device.Expendable, run: &s.runNumber}
	go p.output.read(printed)
	return err
}

func (s *supervisor) send(p *process, message *wire.Down) {
	message.Epoch = p.epoch
	if err := p.link.Send(message); err != nil {
		s.fail(&Failure{Message: fmt.Sprintf("sending to %s: %v", p.slot.name, err)})
	}
}

func (s *supervisor) receive(message *nats.Msg) {
	p := s.byLink[bus.Sender(message)]
	if p == nil || p.dropped {
		return
	}
	up, err := p.link.Receive(message)
	if err == nil {
		err = s.heed(p, up)
	}
	if err != nil {
		s.blame(p, "sent a message that was refused: "+err.Error())
	}
}

func (s *supervisor) heed(p *process, up *wire.Up) error {
	// These may cross a Start on their way.
	switch {
	case up.Signal != "":
		s.onDeviceSignal(p, up.Signal)
		return nil
	case up.Profile != nil:
		p.answerProfiler(up.Profile)
		return nil
	case up.Error != "":
		s.blameError(p, up.Error)
		return nil
	case up.Hurry != nil && p.slot.worker == 0:
		s.scheduler.Hurry(*up.Hurry)
		return nil
	case up.Unpinned:
		return s.pinning.onUnpinned(p)
	case up.Epoch != p.epoch:
		return fmt.Errorf("it is stale, from run %d instead of %d", up.Epoch, p.epoch)
	}
	switch {
	case up.Done != nil:
		return s.onDone(p, up.Done)
	case up.Ask != nil:
		p.since, p.warned = time.Time{}, false
		p.slot.meter.enter(awaitingMemory, s.now)
		return s.scheduler.Ask(p.slot.worker, up.Ask)
	case up.Progress != nil:
		if !p.since.IsZero() {
			p.setToWork()
			if p.waitReason = *up.Progress; p.waitReason == "" {
				p.slot.meter.enter(working, s.now)
			} else {
				p.slot.meter.enter(awaitingOutside, s.now)
			}
		}
	case up.Pins && p.ordered == configuring && !p.slot.device.Expendable:
		s.pinning.pinners = append(s.pinning.pinners, &pinner{process: p})
	case up.Follows && p.ordered == starting && p.slot.worker == 0:
		s.scheduler.Follow()
	case up.Release != nil:
		return s.scheduler.Release(p.slot.worker, up.Release)
	case up.Fallback != nil && p.ordered == configuring:
		p.fallback = *up.Fallback
		s.send(p, &wire.Down{Noted: true})
	case up.Synced:
		s.scheduler.Synced(p.slot.worker)
	case up.Hello != 0 && p.ordered == joining:
		if up.Hello != wire.Version {
			return fmt.Errorf("it speaks version %d of the protocol and the supervisor %d; build both with one release of Driftline", up.Hello, wire.Version)
		}
		p.state = InitializingTask
		p.order(configuring)
		s.send(p, &wire.Down{Configure: s.configurationOf(p.slot)})
	case up.Ready && (p.ordered == configuring || p.ordered == starting):
		s.onReady(p)
	default:
		return errors.New("it is empty or out of turn")
	}
	return nil
}

func (s *supervisor) onDone(p *process, done *wire.Done) error {
	if err := s.scheduler.Done(p.slot.worker, done); err != nil {
		return err
	}
	p.since, p.waitReason, p.warned = time.Time{}, "", false
	s.recordRemarks(p.slot, &done.Result)
	s.continueTrace(p.slot, done.Result.Origins)
	s.endCall(p.slot, done)
	return nil
}

func (s *supervisor) onReady(p *process) {
	step := p.ordered
	p.ordered, p.since, p.warned, p.state = "", time.Time{}, false, Ready
	switch inRun := s.run != nil && !s.run.stopping; {
	case step == configuring && inRun: // an expendable device that is late, or restarted
		s.startProcess(p)
	case step == starting:
		p.state = Running
		if p.slot.device.Expendable {
			s.scheduler.Up(p.slot.worker)
		}
	}
}

func (s *supervisor) configurationOf(slot *slot) *wire.Configure {
	device := slot.device
	setup := port.Setup{
		Name: device.Name, Replica: slot.replica, Replicas: device.Replicas, Threads: slot.threads, HasConditions: s.Plan.HasConditions(),
		Inputs: make([][]port.Output, len(device.Feeds)), Wanted: slot.wanted,
	}
	for i, feeds := range device.Feeds {
		for _, feed := range feeds {
			setup.Inputs[i] = append(setup.Inputs[i], s.Plan.Devices[feed.Device].Outputs[feed.Output])
		}
	}
	return &wire.Configure{
		Type: device.Type.Name, Options: merged(device.Options, slot.fallbacks), Setup: setup, Outputs: device.Outputs,
		Severity: device.Severity, SyncPeriod: device.SyncPeriod, FailOnError: device.OnError == "fail", NUMANode: slot.placement.NUMANode,
		Conditions: &s.Plan.Conditions, MayPin: !device.Expendable,
	}
}

func (s *supervisor) reap() {
	exits, _ := proc.Reap()
	// Of two that ended together, a clean exit is less likely the cause.
	slices.SortStableFunc(exits, func(a, b proc.Exit) int { return int(min(b.Status, 1)) - int(min(a.Status, 1)) })
	for _, exit := range exits {
		s.onExit(exit)
	}
}

func (s *supervisor) onExit(exit proc.Exit) {
	p := s.byPID[exit.PID]
	if p == nil { // an orphan that was adopted
		return
	}
	proc.KillGroup(p.pid)
	s.hearOut(p)
	delete(s.byPID, p.pid)
	again := s.fallsBack(p, exit)
	if !again && (p.state != Exiting || exit.Status != 0) {
		s.blameExit(p, exit)
	}
	delete(s.byLink, p.link.Number)
	p.link.Close()
	p.answerProfiler(&wire.Profile{Error: p.slot.name + " " + exit.String()})
	s.endCall(p.slot, nil)
	p.slot.process = nil
	s.pinning.onGone(p)
	p.slot.cpuSeconds += exit.CPUSeconds
	s.captures = append(slices.DeleteFunc(s.captures, (*capture).ended), p.output)
	if p.slot.device.Expendable {
		s.onExpendableGone(p)
	} else if again {
		s.spawn(p.slot)
	}
}

// hearOut takes the last answers of a process that died with calls ahead, so that the right timeframe is named.
func (s *supervisor) hearOut(p *process) {
	if len(p.slot.meter.ahead) == 0 || s.report.Failure != nil {
		return
	}
	s.scheduler.Halt() // only critical devices are called ahead
	p.link.Drain(100 * time.Millisecond)
	for range len(s.bus.Incoming) {
		s.receive(<-s.bus.Incoming)
	}
}
