package assign

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/internal/port"
)

// model is a farm around a real assigner, in which a seed picks the order of all events.
type model struct {
	*Assigner
	random  *rand.Rand
	now     time.Time
	senders []*modelSender
	nodes   []*modelNode
	wires   map[Peer]*wire
	// calm says that nothing dies, stops or is skipped, and that time stands still.
	calm bool

	accounts map[Key]Account
	// offered has the senders of each key, and stored the nodes that have stored it, with the senders of its pieces.
	offered map[Key][]string
	stored  map[Key]map[string][]string
	takes   map[Key]int
}

// wire has the messages on their way.
type wire struct {
	peer      Peer
	up        []Report
	down      []Order
	dead, bye bool
}

type modelSender struct {
	*wire
	Hello
	toOffer              []Key
	held                 map[Key]int64
	full, ended, stopped bool
}

type modelNode struct {
	*wire
	taken, asked uint64
	closed, left bool
	// Timeframes are stored only when the node is hurried.
	working, unsynced []*Assignment
	hurried           []Key
}

const modelRoom = 1000

func newModel(seed uint64, calm bool) *model {
	m := &model{
		random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1, 0), calm: calm, wires: map[Peer]*wire{},
		accounts: map[Key]Account{}, offered: map[Key][]string{}, stored: map[Key]map[string][]string{}, takes: map[Key]int{},
	}
	config := Config{Late: 10 * time.Second, Patience: 45 * time.Second}
	live, timeframes := !calm && m.random.IntN(2) == 0, Key(m.random.IntN(30))
	for i := range 1 + m.random.IntN(4) {
		s := &modelSender{Hello: Hello{Name: fmt.Sprint("s", i), Live: live, Capacity: 1 + m.random.Int64N(60)}, held: map[Key]int64{}}
		for key := Key(1); key <= timeframes; key++ {
			if calm || m.random.IntN(10) > 0 {
				s.toOffer = append(s.toOffer, key)
			}
		}
		s.wire, config.Senders, m.senders = m.connect(&s.Hello), append(config.Senders, s.Name), append(m.senders, s)
	}
	for range 1 + m.random.IntN(4) {
		m.addNode()
	}
	m.Assigner = New(config)
	return m
}

func (m *model) connect(hello *Hello) *wire {
	w := &wire{peer: Peer(hello.Name), up: []Report{{Hello: hello}}}
	m.wires[w.peer] = w
	return w
}

func (m *model) addNode() {
	m.nodes = append(m.nodes, &modelNode{wire: m.connect(&Hello{Name: fmt.Sprint("n", len(m.nodes)), IsNode: true})})
}

func pop[T any](queue *[]T) (first T) {
	first, *queue = (*queue)[0], (*queue)[1:]
	return first
}

func (m *model) run() error {
	for range 200_000 {
		s, n := m.senders[m.random.IntN(len(m.senders))], m.nodes[m.random.IntN(len(m.nodes))]
		var err error
		switch m.random.IntN(8) {
		case 0:
			m.deliver(s.wire)
		case 1:
			m.deliver(n.wire)
		case 2:
			err = m.stepSender(s)
		case 3, 4:
			err = m.stepNode(n)
		case 5:
			m.disturb(s, n)
		default:
			err = m.advance()
		}
		if done, _ := m.Done(); err != nil || done && !slices.ContainsFunc(m.senders, func(s *modelSender) bool { return !s.dead && !s.bye }) {
			return errors.Join(err, m.checkEnd())
		}
	}
	return errors.New("it is stuck: " + m.Waiting())
}

func (m *model) deliver(w *wire) {
	if len(w.up) == 0 || w.dead {
		return
	}
	report := pop(&w.up)
	if report.Offer != nil && (report.Offer.Key >= m.closed) {
		m.offered[report.Offer.Key] = append(m.offered[report.Offer.Key], string(w.peer))
	}
	if err := m.Hear(w.peer, &report, m.now); err != nil {
		if report.Hello == nil {
			panic(err)
		}
		w.dead = true // it came after the end
	}
}

func (m *model) disturb(s *modelSender, n *modelNode) {
	if m.calm {
		return
	}
	m.now = m.now.Add(time.Duration(m.random.ExpFloat64() * float64(200*time.Millisecond)))
	switch m.random.IntN(400) {
	case 0:
		s.dead = true
		m.Gone(s.peer, "died")
		if !slices.ContainsFunc(m.senders, func(s *modelSender) bool { return !s.dead }) {
			m.Stop()
		}
	case 1, 2, 3:
		n.dead = true
		m.Gone(n.peer, "died")
	case 4, 5, 6:
		m.addNode()
	case 7:
		if !n.left {
			n.left, n.up = true, append(n.up, Report{End: true})
		}
	case 8:
		m.Stop()
	case 9, 10:
		all := m.random.IntN(2) == 0
		for _, other := range m.senders {
			if other == s || all {
				other.stopped, other.toOffer, other.up = true, nil, append(other.up, Report{Stopping: true})
			}
		}
	}
}

func (m *model) advance() error {
	output := m.Advance(m.now)
	for _, order := range output.Orders {
		m.wires[order.To].down = append(m.wires[order.To].down, order.Order)
		if take := order.Take; take != nil {
			if m.takes[take.Key]++; m.takes[take.Key] > 2 || (m.takes[take.Key] == 2) != (take.RepeatOf.Node != "") {
				return fmt.Errorf("assignment %d of %d is %+v", m.takes[take.Key], take.Key, take)
			}
			if len(take.Pieces) < len(m.senders) && len(take.Damage) == 0 {
				return fmt.Errorf("%+v lacks pieces, but is not damaged", take)
			}
		}
	}
	for _, account := range output.Accounts {
		if _, twice := m.accounts[account.Key]; twice {
			return fmt.Errorf("%d has two accounts", account.Key)
		}
		m.accounts[account.Key] = account
	}
	return nil
}

func (m *model) stepSender(s *modelSender) error {
	if s.dead || s.bye {
		return nil
	}
	if len(s.down) > 0 {
		return m.senderObeys(s, pop(&s.down))
	}
	var held int64
	for _, bytes := range s.held {
		held += bytes
	}
	bytes := m.random.Int64N(20)
	switch fits := len(s.held) == 0 || held+20 <= s.Capacity; {
	case s.ended:
	case len(s.toOffer) == 0:
		s.ended, s.up = true, append(s.up, Report{End: true})
	case fits || s.Live:
		offer := &Offer{Key: pop(&s.toOffer), Bytes: bytes, Skipped: !fits}
		if offer.Identity = (port.Identity{Counter: uint32(offer.Key)}); fits {
			s.held[offer.Key] = bytes
		}
		s.full, s.up = false, append(s.up, Report{Offer: offer})
	case !s.full:
		s.full, s.up = true, append(s.up, Report{Full: true})
	}
	return nil
}

func (m *model) senderObeys(s *modelSender, order Order) error {
	if s.bye = order.Bye; order.Close {
		s.toOffer = nil
	}
	if s.bye && len(s.held) > 0 {
		return fmt.Errorf("%s is left with %v", s.Name, s.held)
	}
	release := order.Release
	if release == nil {
		return nil
	}
	_, held := s.held[release.Key]
	delete(s.held, release.Key)
	stored := false
	for _, senders := range m.stored[release.Key] {
		stored = stored || slices.Contains(senders, s.Name)
	}
	if release.Cut && held && s.stopped {
		return nil
	}
	if !held || !stored && !release.Failed || release.Failed && len(release.Causes) == 0 || release.Failed && !release.Save && !s.Live {
		return fmt.Errorf("%s got %+v; held: %t, stored: %t", s.Name, release, held, stored)
	}
	return nil
}

func (m *model) stepNode(n *modelNode) error {
	switch {
	case n.dead || n.bye:
	case len(n.down) > 0 && m.random.IntN(2) == 0:
		order := pop(&n.down)
		if n.closed && order.Take != nil || order.Bye && len(n.working)+len(n.unsynced) > 0 {
			return fmt.Errorf("%s got %+v", n.peer, order)
		}
		if n.closed, n.bye = n.closed || order.Close, order.Bye; order.Take != nil {
			n.taken, n.working = n.taken+1, append(n.working, order.Take)
		}
		for _, take := range slices.Concat(n.working, n.unsynced) {
			if order.Hurry || n.closed {
				n.hurried = append(n.hurried, take.Key)
			}
		}
	case len(n.working) < 2 && !n.closed && (n.asked <= n.taken || m.random.IntN(20) == 0):
		n.asked, n.up = n.taken+1, append(n.up, Report{Ask: &Ask{Taken: n.taken, Room: modelRoom - m.random.Int64N(100)}})
	case len(n.working) > 0:
		n.unsynced = append(n.unsynced, pop(&n.working))
	case len(n.unsynced) > 0 && (slices.Contains(n.hurried, n.unsynced[0].Key) || !m.calm && m.random.IntN(50) == 0):
		return m.store(n, pop(&n.unsynced))
	}
	return nil
}

func (m *model) store(n *modelNode, take *Assignment) error {
	verdict := &Verdict{Key: take.Key, Causes: take.Damage}
	var senders []string
	for _, piece := range take.Pieces {
		s := m.senders[slices.IndexFunc(m.senders, func(s *modelSender) bool { return s.Name == piece.Sender })]
		if _, held := s.held[piece.Key]; !held {
			return fmt.Errorf("%s released %d before it was stored", s.Name, piece.Key)
		}
		if !m.calm && m.random.IntN(30) == 0 {
			verdict.Lacked, verdict.Causes = append(verdict.Lacked, s.Name), append(verdict.Causes, "it could not be fetched")
		} else {
			senders = append(senders, s.Name)
		}
	}
	if verdict.Failed = !m.calm && m.random.IntN(15) == 0; verdict.Failed {
		verdict.Causes = []string{"it failed"}
	} else if m.stored[take.Key] == nil {
		m.stored[take.Key] = map[string][]string{string(n.peer): senders}
	} else {
		m.stored[take.Key][string(n.peer)] = senders
	}
	n.up = append(n.up, Report{Verdict: verdict})
	return nil
}

func (m *model) checkEnd() error {
	for key := range m.offered {
		account, found := m.accounts[key]
		lost := account.Failed || account.SkippedBy != "" || account.Cut
		senders, stored := m.stored[key][account.Place.Node]
		if !found || !lost && (!stored || len(senders) < len(m.senders) && len(account.Causes) == 0) ||
			account.Failed && len(account.Causes) == 0 || m.calm && (lost || len(account.Causes) > 0) {
			return fmt.Errorf("%d is stored by %v, and its account is %+v", key, m.stored[key], account)
		}
		for node := range m.stored[key] {
			if node != account.Place.Node && node != account.RepeatOf.Node {
				return fmt.Errorf("%s has a duplicate that %+v does not name", node, account)
			}
		}
	}
	return nil
}

// Neither time nor periodic syncs help here, so any wait that needs them shows as being stuck.
func TestAHealthyFarmCompletesEverything(t *testing.T) {
	for seed := range uint64(500) {
		if err := newModel(seed, true).run(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestEveryTimeframeIsStoredOrListed(t *testing.T) {
	kinds := map[string]int{}
	for seed := range uint64(3000) {
		m := newModel(seed, false)
		if err := m.run(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for key, account := range m.accounts {
			kinds[fmt.Sprint(account.Failed, account.SkippedBy != "", account.RepeatOf.Node != "", len(m.stored[key]))]++
		}
	}
	for _, kind := range []string{"false false false 1", "false false true 2", "true false true 0", "true false false 0", "false true false 0"} {
		if kinds[kind] == 0 {
			t.Errorf("no timeframe was (failed, skipped, repeated, copies) = %s: %v", kind, kinds)
		}
	}
}
