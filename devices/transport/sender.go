package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
)

// outlet is what sender and tf-sender have in common.
type outlet struct {
	Holder dpl.Holder
	network
	bulk
	Address *netip.Addr `option:"bulk-address" help:"The IP address to listen on for --bulk direct. By default the one that reaches NATS."`
	// BBR, the default of some systems, paces with timers that cost more than the transfer itself.
	Congestion string `option:"bulk-congestion" default:"reno" help:"TCP's congestion control for --bulk direct, or empty for the system's."`
	WhenFull   string `option:"when-full" flag:"when-full" default:"wait" enum:"wait,skip" help:"What a sender does when it has no room: wait, or for data that cannot wait, skip timeframes and report them."`

	fingerprints map[dpl.Descriptor]uint64
	// sending is closed with the device, in case its run does not finish.
	sending *sending
}

func (o *outlet) declare(channel string) error {
	if o.Address != nil && (o.Address.IsUnspecified() || !o.direct()) {
		return errors.New("option bulk-address is for --bulk direct, and must be an address that other nodes can reach")
	}
	return o.settle(channel)
}

// Configure implements dpl.Configurer.
func (o *outlet) Configure(_ context.Context, setup *dpl.Setup) error {
	o.fingerprints = map[dpl.Descriptor]uint64{}
	for _, output := range slices.Concat(setup.Inputs...) {
		o.fingerprints[output.Descriptor] = fingerprint(output.Schema)
	}
	return nil
}

// Close ends the last run's connections.
func (o *outlet) Close() error {
	if o.sending != nil {
		o.sending.hangUp()
		o.sending = nil
	}
	return nil
}

// sending is a sender's state in one run.
type sending struct {
	*outlet
	link     *link
	hangUp   func()
	shelf    shelf
	holdable int64
	// stopTimeout is that of the run.
	stopTimeout func() time.Duration
	// save stores a piece that nobody else has, and says where. It may be nil.
	save func(*piece) (path string, err error)

	// memory is what the pieces take, and pieces their number. freed is signalled when they fall.
	memory, pieces atomic.Int64
	freed          chan struct{}
	settling       sync.WaitGroup
	// refused says that the destination takes no more.
	refused atomic.Bool
	// unsaved says that a piece could not be saved.
	unsaved atomic.Bool
	end     func()
	// watching is done once the stop is being watched for.
	watching sync.Once
}

func (o *outlet) start(run *dpl.Run, hubName string, save func(*piece) (string, error)) (*sending, error) {
	_ = o.Close() // it cannot fail
	session, err := o.connect(run)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &sending{
		outlet: o, shelf: shelf{pieces: map[assign.Key]*piece{}}, holdable: run.Holdable, save: save, freed: make(chan struct{}, 1),
		hangUp: func() { cancel(); session.conn.Close() }, stopTimeout: run.StopTimeout,
	}
	o.sending, s.end = s, sync.OnceFunc(func() { s.link.report(assign.Report{End: true}) })
	hello := &assign.Hello{Name: o.Node, Live: o.WhenFull == "skip", Capacity: run.Holdable, Access: assign.Access{Subject: session.newSubject()}}
	if o.direct() {
		host, _, _ := net.SplitHostPort(session.conn.LocalAddr())
		if o.Address != nil {
			host = o.Address.String()
		}
		if host == "" {
			return nil, session.lostConnection()
		}
		if err := s.shelf.listen(ctx, host, o.Congestion, o.Timeout, &hello.Access); err != nil {
			return nil, err
		}
	}
	if err := s.shelf.serveNATS(session.conn, hello.Access.Subject); err != nil {
		return nil, err
	}
	if s.link, err = session.newLink(hubName, hello, s.obey); err != nil {
		return nil, err
	}
	go func() {
		s.link.run()
		s.giveUp()
	}()
	return s, nil
}

func (s *sending) obey(order *assign.Order) {
	switch {
	case order.Release != nil:
		for _, p := range s.shelf.remove(order.Release.Key) {
			go s.settle(p, *order.Release)
		}
	case order.Close:
		s.refused.Store(true)
		s.end()
	}
}

// settle lets go of a piece that is off the shelf.
func (s *sending) settle(p *piece, release assign.Release) {
	p.readers.Wait()
	if release.Save && s.save != nil {
		if path, err := s.save(p); err != nil {
			s.unsaved.Store(true)
			release.Causes = append(release.Causes, "its piece could not be saved: "+err.Error())
		} else {
			release.Causes = append(release.Causes, "its piece is saved as "+path)
		}
	}
	fate := dpl.Fate{Failed: release.Failed, Causes: release.Causes}
	if release.Cut {
		fate.Withdrawn = cutByStop
	}
	p.release(fate)
	s.memory.Add(-p.memory)
	s.pieces.Add(-1)
	signal(s.freed)
	s.settling.Done()
}

// giveUp settles all pieces, once the link is over.
func (s *sending) giveUp() {
	s.shelf.lock.Lock()
	keys := slices.Sorted(maps.Keys(s.shelf.pieces))
	s.shelf.lock.Unlock()
	for _, p := range s.shelf.remove(keys...) {
		s.settle(p, assign.Release{Failed: true, Save: true, Causes: []string{s.whyOver().Error()}})
	}
}

func (s *sending) whyOver() error {
	if s.link.err != nil {
		return s.link.err
	}
	return fmt.Errorf("%s has stopped, and takes no more", s.link.hubName)
}

// send offers the values of a call.
func (s *sending) send(ctx context.Context, tf *dpl.Timeframe, key assign.Key, values []dpl.Data) error {
	s.watchStop(tf)
	p := &piece{identity: tf.Identity, number: tf.Number, values: values}
	description := manifest{Causes: summarize(s.Holder.Causes(tf))}
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		description.Span = &port.TraceSpan{Trace: span.TraceID(), Span: span.SpanID()}
	}
	p.body, p.memory = description.pack(values, s.fingerprints)
	offer := &assign.Offer{Key: key, Identity: tf.Identity, Bytes: p.memory, Manifest: encode(description)}
	if offer.Identity.Source = ""; len(offer.Manifest) > maxManifestBytes {
		return fmt.Errorf("the lengths and scalars of its inputs take %d bytes, over the limit of %d", len(offer.Manifest), maxManifestBytes)
	}
	fits := func() bool { return s.pieces.Load() == 0 || s.memory.Load()+p.memory <= s.holdable }
	if !fits() && s.WhenFull == "skip" && !s.isOver() {
		offer.Skipped, offer.Manifest = true, nil
		s.link.report(assign.Report{Offer: offer})
		tf.Fail(errors.New(assign.NotAdmitted(s.Node)))
		return nil
	}
	s.await(tf, fits)

	if s.holdable > 0 {
		p.release = s.Holder.Hold(tf)
	} else { // an expendable device has its inputs only during the call
		defer s.await(tf, func() bool { return s.pieces.Load() == 0 })
		p.release = func(fate dpl.Fate) {
			if fate.Failed {
				tf.Fail(errors.New(strings.Join(fate.Causes, "; ")))
			}
		}
	}
	s.memory.Add(p.memory)
	s.pieces.Add(1)
	s.settling.Add(1)
	s.shelf.put(key, p)
	if s.isOver() {
		s.drain(tf)
		return dpl.Fatal(s.farewell())
	}
	s.link.report(assign.Report{Offer: offer})
	return nil
}

// watchStop tells the hub of a stop even while the sender waits.
func (s *sending) watchStop(tf *dpl.Timeframe) {
	s.watching.Do(func() {
		stopping := tf.Stopping()
		go func() {
			select {
			case <-stopping:
				s.link.report(assign.Report{Stopping: true})
				s.saveInTime()
			case <-s.link.over:
			}
		}()
	})
}

// saveInTime gives up waiting for the hub while a quarter of the stop's time is left for saving the pieces.
func (s *sending) saveInTime() {
	timeout := s.stopTimeout()
	if timeout <= 0 || s.save == nil {
		return
	}
	select {
	case <-time.After(timeout - timeout/4):
		s.link.abandon <- fmt.Errorf("%s has not confirmed all that was sent, and the stop has only %s", s.link.hubName, timeout.Round(time.Millisecond))
	case <-s.link.over:
	}
}

func (s *sending) isOver() bool {
	select {
	case <-s.link.over:
		return true
	default:
		return s.refused.Load()
	}
}

// await waits for releases until the condition holds, which it does at the latest when the link is over.
func (s *sending) await(tf *dpl.Timeframe, condition func() bool) {
	if condition() {
		return
	}
	defer tf.Wait("waiting for " + s.link.hubName + " to make room")()
	for s.link.report(assign.Report{Full: true}); !condition(); {
		<-s.freed
	}
}

// drain ends the stream, and waits until every piece is settled.
func (s *sending) drain(tf *dpl.Timeframe) {
	defer tf.Wait("waiting for " + s.link.hubName + " to confirm all that was sent")()
	s.end()
	<-s.link.over
	s.giveUp()
	s.settling.Wait()
}

// Finish implements dpl.Finisher.
func (s *sending) Finish(_ context.Context, tf *dpl.Timeframe) error {
	select {
	case <-tf.Stopping():
		s.link.report(assign.Report{Stopping: true}) // it must come before the end
	default:
	}
	s.drain(tf)
	if s.link.err != nil {
		return s.farewell()
	}
	return s.Close()
}

// farewell is the error of a sender that has given up its pieces.
func (s *sending) farewell() error {
	if s.save == nil || s.unsaved.Load() {
		return s.whyOver()
	}
	return fmt.Errorf("%w; the pieces that were not confirmed are saved as failed-*.tf", s.whyOver())
}

// sender sends whatever it is given to a receiver.
type sender struct {
	Data dpl.AnyInput `data:",merge"`
	outlet
}

func (s *sender) Declare() error { return s.declare(dataChannel) }

func (s *sender) Start(_ context.Context, run *dpl.Run) (dpl.Processor, error) {
	sending, err := s.start(run, "receiver", nil)
	return &senderRun{sending: sending, data: &s.Data}, err
}

type senderRun struct {
	*sending
	data *dpl.AnyInput
	sent assign.Key
}

func (r *senderRun) Process(ctx context.Context, tf *dpl.Timeframe) error {
	values := r.data.All(tf)
	if len(values) == 0 {
		return nil
	}
	r.sent++
	return r.send(ctx, tf, r.sent, values)
}
