package transport

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
)

// Hubs and senders pack what falls within senderPace into one message, which bounds their number.
// A peer that has not been answered yet calls every greetingPeriod.
const (
	senderPace     = 5 * time.Millisecond
	greetingPeriod = 50 * time.Millisecond
)

// inboxPackets is how many packets may wait. Further ones are lost, and repeated.
const inboxPackets = 1 << 14

// link is a sender's or node's connection to the hub of its channel.
type link struct {
	*session
	subject string
	// hubName says what the hub is, for messages.
	hubName string
	pace    time.Duration
	obey    func(*assign.Order)
	inbox   chan *nats.Msg
	due     chan struct{}
	// abandon takes one cause for which to end the link.
	abandon chan error
	// over is closed after Bye, or once err is set.
	over chan struct{}
	err  error

	lock   sync.Mutex
	stream stream
	// hub is the subject of the hub that has answered.
	hub string
}

// newLink prepares a link, on whose own goroutine obey is called. It must not block.
func (s *session) newLink(hubName string, hello *assign.Hello, obey func(*assign.Order)) (*link, error) {
	l := &link{
		session: s, subject: s.newSubject(), hubName: fmt.Sprintf("the %s of channel %s", hubName, s.Channel), obey: obey,
		inbox: make(chan *nats.Msg, inboxPackets), due: make(chan struct{}, 1), abandon: make(chan error, 1), over: make(chan struct{}),
	}
	if !hello.IsNode {
		l.pace = senderPace
	}
	l.report(assign.Report{Hello: hello})
	_, err := s.conn.ChanSubscribe(l.subject, l.inbox)
	return l, err
}

func (l *link) report(report assign.Report) {
	l.lock.Lock()
	l.stream.add(report)
	l.lock.Unlock()
	signal(l.due)
}

// signal wakes whoever waits on a channel with a capacity of 1.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *link) joined() bool {
	l.lock.Lock()
	defer l.lock.Unlock()
	return l.hub != ""
}

var errBye = errors.New("bye")

// run keeps the link up until it is over.
func (l *link) run() {
	defer close(l.over)
	beat := time.NewTicker(min(greetingPeriod, l.beat()))
	defer beat.Stop()
	lastHeard, due := time.Now(), l.due
	var rested <-chan time.Time
	for l.err == nil {
		select {
		case message := <-l.inbox:
			if message.Reply == "" { // the server says that no hub listens
				continue
			}
			if !l.joined() {
				beat.Reset(l.beat())
			}
			lastHeard, l.err = time.Now(), l.receive(message)
		case <-due:
			if l.err = l.flush(false); l.pace > 0 {
				due, rested = nil, time.After(l.pace)
			}
		case <-rested:
			due = l.due
		case <-beat.C:
			if l.err = l.flush(true); l.err == nil && len(l.inbox) == 0 {
				l.err = l.checkSilence(time.Since(lastHeard))
			}
		case l.err = <-l.abandon:
		case <-l.closed:
			l.err = l.lostConnection()
		}
	}
	if errors.Is(l.err, errBye) {
		l.err = l.flush(true)
		_ = l.conn.FlushTimeout(l.beat()) // if it is lost, the hub waits for its timeout
	}
}

func (l *link) checkSilence(silence time.Duration) error {
	switch joined := l.joined(); {
	case joined && silence > l.Timeout:
		return fmt.Errorf("lost the connection to %s: it was silent for %s", l.hubName, l.Timeout)
	case !joined && silence > l.Patience:
		return fmt.Errorf("%s did not answer within %s; it must run with the same --nats, --farm (%s) and run number", l.hubName, l.Patience, l.Farm)
	}
	return nil
}

func (l *link) flush(beat bool) (err error) {
	l.lock.Lock()
	defer l.lock.Unlock()
	if beat {
		l.stream.beat()
	}
	for ; err == nil && (beat || l.stream.hasUnsent()); beat = false {
		p := l.stream.next()
		p.To = l.hub
		err = l.publish(l.hubSubject(), l.subject, p)
	}
	return err
}

func (l *link) receive(message *nats.Msg) error {
	p, err := decodePacket(message.Data)
	if err != nil {
		return fmt.Errorf("%s sent %w", l.hubName, err)
	}
	if p.Refusal != "" {
		return fmt.Errorf("%s refused %s: %s", l.hubName, l.Node, p.Refusal)
	}
	l.lock.Lock()
	if l.hub == "" {
		l.hub = message.Reply
	}
	rival, items := l.hub != message.Reply, l.stream.take(&p)
	l.lock.Unlock()
	if rival {
		return fmt.Errorf("%s runs twice; give each farm its own --farm", l.hubName)
	}
	for _, item := range items {
		var order assign.Order
		if err := decoder.Unmarshal(item, &order); err != nil {
			return fmt.Errorf("%s sent a malformed order: %w", l.hubName, err)
		}
		if order.Bye {
			return errBye
		}
		l.obey(&order)
	}
	return nil
}
