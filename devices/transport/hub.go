package transport

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
)

// hub runs an assigner on NATS. It serves until its connection is closed, to send latecomers away.
type hub struct {
	*session
	subject string
	inbox   chan *nats.Msg
	// changed is signalled when there is something to collect.
	changed chan struct{}

	lock     sync.Mutex
	assigner *assign.Assigner
	peers    map[assign.Peer]*peer
	// refusals has the answer to each peer that was given up.
	refusals map[assign.Peer]string
	// unsent has the peers with new orders.
	unsent   []*peer
	accounts []assign.Account
	troubles []string
	notes    []string
}

type peer struct {
	subject assign.Peer
	stream
	lastHeard time.Time
	// A sender's orders wait until restedAt.
	isSender bool
	restedAt time.Time
	// leaving says that it was told Bye.
	leaving bool
}

func (s *session) startHub(config assign.Config) (*hub, error) {
	config.Patience = s.Patience
	h := &hub{
		session: s, subject: s.newSubject(), inbox: make(chan *nats.Msg, 16*inboxPackets), changed: make(chan struct{}, 1),
		assigner: assign.New(config), peers: map[assign.Peer]*peer{}, refusals: map[assign.Peer]string{},
	}
	if _, err := s.conn.ChanSubscribe(s.hubSubject(), h.inbox); err != nil {
		return nil, err
	}
	go h.run()
	return h, nil
}

func (h *hub) run() {
	beat, rested := time.NewTicker(h.beat()), time.NewTimer(senderPace)
	defer beat.Stop()
	for {
		var message *nats.Msg
		beats := false
		select {
		case message = <-h.inbox:
		case <-beat.C:
			beats = true
		case <-rested.C:
		case <-h.closed:
			return
		}
		h.lock.Lock()
		now := time.Now()
		if message != nil {
			h.receive(message, now)
		}
		for range len(h.inbox) {
			h.receive(<-h.inbox, now)
		}
		if beats {
			h.onBeat(now)
		}
		if h.advance(now); len(h.unsent) > 0 {
			rested.Reset(senderPace)
		}
		h.lock.Unlock()
	}
}

func (h *hub) receive(message *nats.Msg, now time.Time) {
	from := assign.Peer(message.Reply)
	if !h.owns(message.Reply) {
		return
	}
	packet, err := decodePacket(message.Data)
	p := h.peers[from]
	switch {
	case h.refusals[from] != "":
		h.refuse(from, h.refusals[from])
		return
	case err != nil:
		h.refuse(from, "sent "+err.Error())
		return
	case p == nil && (packet.To != "" || packet.First > 0): // it has left, belongs to another hub, or its greeting was lost
		return
	case p == nil:
		p = &peer{subject: from}
		h.peers[from], h.unsent = p, append(h.unsent, p)
	}
	p.lastHeard = now
	for _, item := range p.take(&packet) {
		var report assign.Report
		if err = decoder.Unmarshal(item, &report); err == nil {
			p.isSender = p.isSender || report.Hello != nil && !report.Hello.IsNode
			err = h.assigner.Hear(from, &report, now)
		}
		if err != nil {
			h.refuse(from, err.Error())
			return
		}
	}
	if p.leaving && len(p.pending) == 0 {
		delete(h.peers, from)
		signal(h.changed)
	}
}

func (h *hub) refuse(from assign.Peer, why string) {
	h.drop(from, "was refused: "+why, why)
	_ = h.publish(string(from), h.subject, packet{Version: version, Refusal: fmt.Sprintf("%.4000s", why)}) // it is small
}

func (h *hub) drop(from assign.Peer, predicate, refusal string) {
	h.refusals[from] = refusal
	delete(h.peers, from)
	h.assigner.Gone(from, predicate)
	signal(h.changed)
}

func (h *hub) onBeat(now time.Time) {
	for from, p := range h.peers {
		if now.Sub(p.lastHeard) > h.Timeout {
			silent := fmt.Sprintf("was silent for %s", h.Timeout)
			h.drop(from, silent, "it "+silent+", and was given up")
			continue
		}
		p.beat()
		h.flush(p, now)
	}
	signal(h.changed)
}

// flush sends a packet, and more while orders are due.
func (h *hub) flush(p *peer, now time.Time) {
	for more := h.peers[p.subject] == p; more; more = p.hasUnsent() {
		if err := h.publish(string(p.subject), h.subject, p.next()); err != nil {
			h.refuse(p.subject, err.Error())
			return
		}
	}
	if p.isSender {
		p.restedAt = now.Add(senderPace)
	}
}

func (h *hub) advance(now time.Time) {
	wasDone, _ := h.assigner.Done()
	output := h.assigner.Advance(now)
	for _, order := range output.Orders {
		if p := h.peers[order.To]; p != nil {
			if !p.hasUnsent() {
				h.unsent = append(h.unsent, p)
			}
			p.add(order.Order)
			p.leaving = order.Bye
		}
	}
	h.unsent = slices.DeleteFunc(h.unsent, func(p *peer) bool {
		if now.Before(p.restedAt) {
			return false
		}
		h.flush(p, now)
		return true
	})
	for _, note := range output.Notes {
		slog.Warn(note)
	}
	h.accounts, h.troubles, h.notes = append(h.accounts, output.Accounts...), append(h.troubles, output.Troubles...), append(h.notes, output.Notes...)
	if done, _ := h.assigner.Done(); done != wasDone || len(output.Accounts)+len(output.Troubles) > 0 {
		signal(h.changed)
	}
}

func (h *hub) stop() {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.assigner.Stop()
	h.advance(time.Now())
}

// progress is what a hub has to tell its device.
type progress struct {
	accounts []assign.Account
	waiting  string
	// over says that the stream has ended and all peers have left, and err that it was abandoned.
	over bool
	err  error
}

// collect returns what has happened since it was last called, and reports the rest in the call.
func (h *hub) collect(tf *dpl.Timeframe) progress {
	h.lock.Lock()
	defer h.lock.Unlock()
	for _, trouble := range h.troubles {
		tf.BadInput(errors.New(trouble))
	}
	for _, note := range h.notes {
		tf.Note(note)
	}
	p := progress{accounts: h.accounts, waiting: h.assigner.Waiting()}
	h.accounts, h.troubles, h.notes = nil, nil, nil
	p.over, p.err = h.over()
	return p
}

func (h *hub) over() (bool, error) {
	if h.conn.IsClosed() {
		return true, h.lostConnection()
	}
	done, err := h.assigner.Done()
	return done && len(h.peers) == 0, err
}

// close stops the hub, and waits until its peers have their last orders.
func (h *hub) close() {
	for h.stop(); ; {
		h.lock.Lock()
		over, _ := h.over() // the run has reported it
		if h.lock.Unlock(); over {
			return
		}
		select {
		case <-h.changed:
		case <-h.closed:
		}
	}
}
