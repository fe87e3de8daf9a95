// Package worker is the inside of a device's process.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/internal/bus"
	"github.com/driftline-dpl/driftline/internal/conditions"
	"github.com/driftline-dpl/driftline/internal/logs"
	"github.com/driftline-dpl/driftline/internal/pool"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/wire"
)

// Command is the first argument of a device's process. The device's name and its link follow.
const Command = "__device"

// The descriptors that a device's process inherits.
const (
	busFDs = 3 // and 4
	poolFD = 5
)

type worker struct {
	definitions []port.Definition
	client      *bus.Client
	// orders has the messages that are carried out one after another.
	orders chan *wire.Down
	grants chan *wire.Grant
	noted  chan struct{}
	// syncAsked has the request for a sync that is yet to be met, which goes before the waiting orders.
	syncAsked chan struct{}
	// epoch is that of the run last started.
	epoch    atomic.Uint32
	severity slog.LevelVar
	origin   logs.Origin
	// stopping is closed by stop. Both are replaced for each run, before its Start is ordered.
	stopping chan struct{}
	stop     func()
	// stopTimeout is set before that.
	stopTimeout atomic.Int64

	config     *wire.Configure
	device     port.Device
	isSource   bool
	conditions *conditions.Resolver
	// memory is the size of the pool in this run.
	memory int64
	run    uint32
	// ended says that the source has come to the end of this run's stream.
	ended bool
	view  *pool.View
	// unpin is set if the device pins pages.
	unpin atomic.Pointer[func(*wire.Range)]
	// follower is set if the source follows its node.
	follower atomic.Pointer[func(port.News)]
	mayHold  bool
	// inputs has a layout for each feed of each port.
	inputs [][]*port.Layout
	// firstBuffer has the number of each output's first buffer, and then that of all buffers.
	firstBuffer []int
	// syncDue runs while the device owes a sync.
	syncDue  *time.Timer
	unsynced bool
}

// Run serves the supervisor until it says to exit. After an error of the device it never
// returns: it has named the cause, and the supervisor ends the process.
func Run(link int, definitions []port.Definition) error {
	w := &worker{definitions: definitions, orders: make(chan *wire.Down, 8+wire.MostAhead), grants: make(chan *wire.Grant, 8), syncDue: time.NewTimer(0)}
	w.syncDue.Stop()
	slog.SetDefault(w.origin.Logger(os.Stderr, &w.severity))
	w.noted, w.syncAsked = make(chan struct{}), make(chan struct{}, 1)
	unix.CloseOnExec(poolFD)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM)
	var err error
	if w.client, err = bus.Join(bus.Inherited(busFDs), link, w.receive, giveUp); err != nil {
		return fmt.Errorf("joining the supervisor: %w", err)
	}
	w.send(&wire.Up{Hello: wire.Version})
	go func() {
		// Slurm and systemd signal every process of a job, so this is for the supervisor to judge.
		for received := range signals {
			w.send(&wire.Up{Signal: unix.SignalName(received.(unix.Signal))})
		}
	}()
	if err := w.serve(context.Background()); err != nil {
		w.send(&wire.Up{Error: textOf(err)})
		select {}
	}
	return nil
}

// textOf words an error for a message, in which an empty text would mean none.
func textOf(err error) string { return cmp.Or(fmt.Sprintf("%.4000s", err), "an error without a text") }

// giveUp ends a process that can no longer reach its supervisor.
func giveUp(err error) {
	fmt.Fprintln(os.Stderr, "lost the supervisor:", err)
	os.Exit(1)
}

func (w *worker) send(message *wire.Up) {
	message.Epoch = w.epoch.Load()
	if err := w.client.Send(message); err != nil {
		giveUp(err)
	}
}

// receive takes what must not wait for the device, and queues the rest.
func (w *worker) receive(message *wire.Down) {
	if message.Start != nil {
		stopping := make(chan struct{})
		w.stopping, w.stop = stopping, sync.OnceFunc(func() { close(stopping) })
		w.epoch.Store(message.Epoch)
	}
	switch {
	case message.Epoch != w.epoch.Load():
		giveUp(fmt.Errorf("got a message of run %d during run %d", message.Epoch, w.epoch.Load()))
	case message.Grant != nil:
		w.grants <- message.Grant
	case message.Unpin != nil:
		go w.giveUpPins(message.Unpin)
	case message.News != nil:
		w.hear(*message.News)
	case message.Noted:
		w.noted <- struct{}{}
	case message.Sync:
		select {
		case w.syncAsked <- struct{}{}:
		default:
		}
	case message.Stop != nil:
		w.stopTimeout.Store(int64(*message.Stop))
		w.stop()
	case message.Severity != nil:
		w.severity.Set(*message.Severity)
	case message.Profile != nil:
		go w.sendProfile(message.Profile)
	case message.Stacks:
		_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 2) // nobody to tell if that fails
	default:
		w.orders <- message
	}
}

func (w *worker) serve(ctx context.Context) (err error) {
	for err == nil {
		select {
		case <-w.syncDue.C:
			err = w.sync(ctx)
		case <-w.syncAsked:
			err = w.sync(ctx)
		case order := <-w.orders:
			if len(w.syncAsked) > 0 {
				<-w.syncAsked
				err = w.sync(ctx)
			}
			switch {
			case err != nil:
			case order.Call != nil:
				err = w.call(ctx, order.Call)
			case order.Configure != nil:
				err = w.acknowledge(w.configure(ctx, order.Configure))
			case order.Start != nil:
				w.memory, w.run, w.ended = order.Start.Memory, order.Start.Number, false
				w.origin.Run.Store(w.run)
				w.mayHold, order.Start.Follow = order.Start.Holdable > 0, w.follow
				order.Start.StopTimeout = func() time.Duration { return time.Duration(w.stopTimeout.Load()) }
				w.conditions.Forget()
				err = w.acknowledge(w.device.Start(ctx, order.Start))
			case order.Exit:
				return w.device.Close()
			}
		}
	}
	return err
}

func (w *worker) acknowledge(err error) error {
	if err == nil {
		w.send(&wire.Up{Ready: true})
	}
	return err
}

func (w *worker) configure(ctx context.Context, config *wire.Configure) (err error) {
	w.config = config
	w.severity.Set(config.Severity)
	if w.device, err = port.New(w.definitions, config.Type, config.Options); err != nil {
		return err
	}
	description := w.device.Description()
	w.isSource, w.conditions = description.IsSource(), conditions.NewResolver(config.Conditions)
	if !slices.EqualFunc(description.Outputs, config.Outputs, func(a, b port.Output) bool { return a.Schema.String() == b.Schema.String() }) ||
		len(description.Inputs) != len(config.Setup.Inputs) {
		return errors.New("its ports have changed since the workflow was wired")
	}
	for _, feeds := range config.Setup.Inputs {
		layouts := make([]*port.Layout, len(feeds))
		for i, feed := range feeds {
			layouts[i] = port.NewLayout(feed.Schema)
		}
		w.inputs = append(w.inputs, layouts)
	}
	w.firstBuffer = []int{0}
	for i, output := range config.Outputs {
		w.firstBuffer = append(w.firstBuffer, w.firstBuffer[i]+len(port.NewLayout(output.Schema).Buffers))
	}
	if w.view, err = pool.Map(os.NewFile(poolFD, "the memory pool"), config.NUMANode); err != nil {
		return err
	}
	port.HooksOf(&config.Setup).Fallback = w.fallback
	if config.MayPin {
		port.HooksOf(&config.Setup).Pin = w.pin
	}
	return w.device.Configure(ctx, &config.Setup)
}

func (w *worker) sync(ctx context.Context) error {
	if err := w.device.Sync(ctx); err != nil {
		return err
	}
	w.setUnsynced(false)
	w.send(&wire.Up{Synced: true})
	return nil
}

func (w *worker) setUnsynced(unsynced bool) {
	if unsynced && !w.unsynced {
		w.syncDue.Reset(w.config.SyncPeriod)
	} else if !unsynced && w.unsynced {
		w.syncDue.Stop()
	}
	w.unsynced = unsynced
}
