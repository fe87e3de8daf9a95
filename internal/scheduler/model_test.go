package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/topology"
	"github.com/driftline-dpl/driftline/internal/wire"
)

const pageSize = 4096

// model plays the workers and the pool against a scheduler, in a random order of events.
type model struct {
	*Scheduler
	random *rand.Rand
	plan   *topology.Plan
	// faulty lets devices fail, omit, die and stop early. hung expendables never answer until the end.
	faulty, hung bool
	timeframes   uint32
	// rows has the size of each output, by device, output and timeframe; summaries are at 0.
	rows [][][]int

	// slowShare is the part of the calls that are not brief.
	slowShare float64

	// calls has the one that each worker has in hand, and ahead those that wait behind it.
	calls     map[int]*modelCall
	ahead     map[int][]*modelCall
	sentAhead int
	// down has the expendable workers that are down, and whether they are reaped.
	down map[int]bool
	// pages has the stamp of the call that last wrote each resident page.
	pages map[int64]uint64
	// lastStarted has each device's last timeframe, and finishes how often it was finished.
	lastStarted, finishes []uint32
	unsynced              map[int][]uint32
	verdicts              []Verdict
	mustFail              map[uint32]bool
	outOfMemory           *OutOfMemory
	lent                  []Loan
	// held has the answered calls whose inputs are still in use.
	held []*modelCall
}

type modelCall struct {
	*wire.Call
	worker int
	leases map[int]wire.Lease
	// steps has the rows that outputs are still to grow to.
	steps                     []step
	rows                      map[int]int
	waiting, granted, refused bool
	// inputs and written have the stamp that each of their pages must keep.
	inputs, written map[int64]uint64
}

type step struct{ output, rows int }

func newModel(seed uint64, plain bool) *model {
	random := rand.New(rand.NewPCG(seed, 1))
	m := &model{random: random, plan: randomPlan(random, plain), faulty: !plain, hung: random.IntN(3) == 0, timeframes: 5 + random.Uint32N(50)}
	m.slowShare = []float64{0, 0.02, 1}[random.IntN(3)]
	for _, d := range m.plan.Devices {
		outputs := make([][]int, len(d.Outputs))
		for i := range outputs {
			most := []int{1, 3, 20}[random.IntN(3)] * pageSize
			for range m.timeframes + 1 {
				outputs[i] = append(outputs[i], random.IntN(most))
			}
		}
		m.rows = append(m.rows, outputs)
	}
	return m
}

func pagesOf(bytes int) int64 { return int64(bytes+pageSize-1) / pageSize }

func bytesOf(rows int) int64 { return (pagesOf(rows) + pagesOf(2*rows)) * pageSize }

// largestNeed is the memory of the largest timeframe with all its outputs alive at once.
func (m *model) largestNeed() (largest int64) {
	for number := range m.timeframes + 1 {
		var need int64
		for index, outputs := range m.rows {
			for _, rows := range outputs {
				switch d := &m.plan.Devices[index]; {
				case d.Expendable:
				case d.Keeps(): // the old value and the new
					need += 2 * bytesOf(slices.Max(rows))
				default:
					need += bytesOf(rows[number])
				}
			}
		}
		largest = max(largest, need)
	}
	if slices.ContainsFunc(m.plan.Devices, func(d topology.Device) bool { return d.Expendable }) {
		largest += largest/(expendablePart-1) + 1
	}
	return largest
}

func (m *model) configure(config Config) {
	config.PageSize, config.Addresses = pageSize, 64*config.Memory/pageSize*pageSize
	m.Scheduler, m.pages, m.calls, m.ahead = New(m.plan, config), map[int64]uint64{}, map[int]*modelCall{}, map[int][]*modelCall{}
}

func (m *model) start() error {
	m.down, m.unsynced, m.mustFail, m.verdicts = map[int]bool{}, map[int][]uint32{}, map[uint32]bool{}, nil
	m.lastStarted, m.finishes = make([]uint32, len(m.devices)), make([]uint32, len(m.devices))
	for _, w := range m.workers {
		if w.device.Expendable {
			m.Up(w.id)
		}
	}
	m.Start()
	return m.obey()
}

// run plays one run to its end, or until memory runs out.
func (m *model) run() error {
	if err := m.start(); err != nil {
		return err
	}
	for !m.Finished() && m.outOfMemory == nil {
		var able []int
		for _, id := range slices.Sorted(maps.Keys(m.calls)) {
			_, down := m.down[id]
			if !m.calls[id].waiting && (!m.workers[id].device.Expendable || down || !m.hung || m.Drained()) {
				able = append(able, id)
			}
		}
		var err error
		switch {
		case len(m.lent) > 0 && (len(able) == 0 || m.random.IntN(20) == 0):
			err = m.returnLoan()
		case len(m.held) > 0 && (len(able) == 0 || m.random.IntN(20) == 0):
			err = m.releaseHeld()
		case len(able) == 0:
			return errors.New("deadlock")
		case m.faulty && m.random.IntN(8) == 0:
			m.disturb()
		default:
			err = m.step(able[m.random.IntN(len(able))])
		}
		if err = errors.Join(err, m.obey()); err != nil {
			return err
		}
	}
	if m.outOfMemory != nil {
		return nil
	}
	for len(m.lent) > 0 {
		if err := m.returnLoan(); err != nil {
			return err
		}
	}
	return m.checkEnd()
}

func (m *model) returnLoan() error {
	loan := m.lent[0]
	if m.lent = m.lent[1:]; loan.Lengths[0] > 0 && m.pages[loan.Offsets[0]/pageSize] != loan.Scalars[0].Bits {
		return errors.New("a page that is lent was freed or overwritten")
	}
	m.Return(loan)
	return nil
}

func (m *model) releaseHeld() error {
	at := m.random.IntN(len(m.held))
	c := m.held[at]
	m.held = slices.Delete(m.held, at, at+1)
	if c.Number > 0 && int(c.Number) <= len(m.verdicts) {
		return fmt.Errorf("timeframe %d was judged while it was held", c.Number)
	}
	return errors.Join(m.checkIntact(c, c.inputs), m.Release(c.worker, &wire.Release{Call: c.ID}))
}

func (m *model) checkIntact(c *modelCall, stamps map[int64]uint64) error {
	for page, stamp := range stamps {
		if m.pages[page] != stamp && !c.refused {
			return fmt.Errorf("a page that %s holds was freed or overwritten", m.workers[c.worker].device.Name)
		}
	}
	return nil
}

func (m *model) disturb() {
	w := m.workers[m.random.IntN(len(m.workers))]
	reaped, down := m.down[w.id]
	switch chance := m.random.IntN(100); {
	case chance == 0:
		m.Stop()
	case chance < 15:
		m.Watch(topology.Feed{Device: w.device.index}, chance < 10)
	case chance < 40:
		m.Tick(w.device.index)
	case chance < 70:
		delete(m.unsynced, w.id)
		m.Synced(w.id)
	case !w.device.Expendable:
	case !down:
		m.down[w.id] = m.calls[w.id] == nil
		m.Down(w.id)
	case reaped:
		delete(m.down, w.id)
		m.Up(w.id)
	}
}

func (m *model) obey() error {
	for _, command := range m.Commands() {
		switch command := command.(type) {
		case Call:
			if err := m.accept(command); err != nil {
				return err
			}
		case Grant:
			c := m.calls[command.Worker]
			c.waiting, c.granted, c.refused = false, true, command.Refused
			for _, lease := range command.Leases {
				c.leases[lease.Buffer] = lease
			}
		case Punch:
			for page := command.Offset / pageSize; page < (command.Offset+command.Size)/pageSize; page++ {
				delete(m.pages, page)
			}
		case Verdict:
			for id, numbers := range m.unsynced {
				if slices.Contains(numbers, command.Number) {
					return fmt.Errorf("timeframe %d was judged before worker %d had synced it", command.Number, id)
				}
			}
			if command.Number > 0 {
				m.verdicts = append(m.verdicts, command)
			}
		case Loan:
			m.lent = append(m.lent, command)
		case OutOfMemory:
			m.outOfMemory = &command
		}
	}
	if resident := int64(len(m.pages)) * pageSize; resident > m.config.Memory {
		return fmt.Errorf("%d bytes are resident in a pool of %d", resident, m.config.Memory)
	}
	if m.timeframesInFlight > cmp.Or(m.config.MaxInFlight, m.criticalWorkers+1+mostLead) {
		return fmt.Errorf("%d timeframes are in flight", m.timeframesInFlight)
	}
	return nil
}

func (m *model) accept(command Call) error {
	d := m.workers[command.Worker].device
	if _, down := m.down[command.Worker]; down || (m.calls[command.Worker] != nil) != command.Ahead || len(m.ahead[command.Worker]) >= wire.MostAhead {
		return fmt.Errorf("%s was called while busy or down", d.Name)
	}
	switch {
	case command.Occasion == port.OnFinish:
		m.finishes[d.index]++
		if slices.ContainsFunc(d.producers, func(p *device) bool { return !p.finished }) {
			return fmt.Errorf("%s finishes before its producers", d.Name)
		}
	case m.finishes[d.index] > 0:
		return fmt.Errorf("%s was called after its finish", d.Name)
	case command.Occasion == port.OnTimeframe:
		if command.Number <= m.lastStarted[d.index] {
			return fmt.Errorf("%s got timeframe %d after %d", d.Name, command.Number, m.lastStarted[d.index])
		}
		m.lastStarted[d.index] = command.Number
	}
	c := &modelCall{Call: command.Call, worker: command.Worker, leases: map[int]wire.Lease{}, rows: map[int]int{}, inputs: map[int64]uint64{}, written: map[int64]uint64{}}
	for _, lease := range command.Leases {
		c.leases[lease.Buffer] = lease
	}
	for _, input := range command.Inputs {
		for column, offset := range input.Offsets {
			for page := range pagesOf((column + 1) * input.Value.Lengths[0]) {
				c.inputs[offset/pageSize+page] = input.Value.Scalars[0].Bits
			}
		}
	}
	for i, output := range d.Outputs {
		owed := (output.Cadence == port.EveryTimeframe || d.Keeps() && len(d.Inputs) > 0) && command.Occasion == port.OnTimeframe
		possible := command.Occasion == port.OnTimeframe || output.Cadence == port.Summary
		if command.Number > m.timeframes || !possible || !owed && m.random.IntN(2) == 0 {
			continue
		}
		if m.faulty && m.random.IntN(30) == 0 {
			if owed && !d.IsSource() && !d.Expendable && len(d.outputs[i].edges) > 0 {
				m.mustFail[command.Number] = true
			}
			continue
		}
		rows := m.rows[d.index][i][command.Number]
		c.steps = append(c.steps, step{i, m.random.IntN(rows + 1)}, step{i, rows})
	}
	if command.Ahead {
		m.ahead[command.Worker] = append(m.ahead[command.Worker], c)
		m.sentAhead++
	} else {
		m.calls[command.Worker] = c
	}
	return nil
}

// step has a worker grow an output, ask for memory, or answer.
func (m *model) step(id int) error {
	c, d := m.calls[id], m.workers[id].device
	if err := errors.Join(m.checkIntact(c, c.inputs), m.checkIntact(c, c.written)); err != nil {
		return err
	}
	if _, down := m.down[id]; down {
		delete(m.calls, id)
		m.down[id] = true
		m.Reaped(id)
		return nil
	}
	if len(c.steps) == 0 || c.refused {
		return m.answerCall(id)
	}
	next := c.steps[0]
	var wants []wire.Want
	fits := true
	for buffer := range d.buffers {
		output, width := buffer/2, buffer%2+1
		want := wire.Want{Buffer: buffer, Size: int64(width * c.rows[output]), Keep: c.rows[output] > 0}
		if output == next.output {
			want.Size, want.Capacity = int64(width*next.rows), int64(width*m.rows[d.index][output][c.Number])
		}
		if lease := c.leases[buffer]; want.Size > 0 {
			cramped := !want.Keep && !c.granted && lease.Capacity < min(want.Capacity, m.config.Memory)
			wants, fits = append(wants, want), fits && want.Size <= lease.Size && !cramped
		}
	}
	if !fits {
		c.waiting, c.leases = true, map[int]wire.Lease{}
		return m.Ask(id, &wire.Ask{Call: c.ID, Wants: wants})
	}
	c.steps, c.rows[next.output], c.granted = c.steps[1:], next.rows, false
	clear(c.written) // a buffer that moved has been copied
	for _, want := range wants {
		for page := range pagesOf(int(want.Size)) {
			page += c.leases[want.Buffer].Offset / pageSize
			m.pages[page], c.written[page] = c.ID, c.ID
		}
	}
	return nil
}

func (m *model) answerCall(id int) error {
	c, d := m.calls[id], m.workers[id].device
	if delete(m.calls, id); len(m.ahead[id]) > 0 {
		m.calls[id], m.ahead[id] = m.ahead[id][0], m.ahead[id][1:]
	}
	done := &wire.Done{Call: c.ID, Brief: m.random.Float64() >= m.slowShare}
	if d.IsSource() && c.Occasion == port.OnTimeframe && c.Number <= m.timeframes {
		done.Identity = &port.Identity{Counter: c.Number, CreatedMs: uint64(c.Number)}
	}
	inTimeframe := c.Occasion == port.OnTimeframe && c.Number <= m.timeframes && !d.Expendable
	switch {
	case c.refused || m.faulty && m.random.IntN(40) == 0:
		done.Result.Failure = "planned"
		m.mustFail[c.Number] = m.mustFail[c.Number] || inTimeframe
	default:
		if d.Keeps() && len(d.Inputs) == 0 && c.Occasion == port.OnTimeframe {
			until := int64(c.Number) + m.random.Int64N(8)
			done.Result.Keep = &port.Keep{Validity: port.Validity{Created: port.Always, Time: port.Span{Until: until}}, Unchanged: []int{0}}
		}
		for _, output := range slices.Sorted(maps.Keys(c.rows)) {
			done.Outputs = append(done.Outputs, wire.Output{Port: output, Value: wire.Value{Lengths: []int{c.rows[output]}, Scalars: []port.Scalar{{Bits: c.ID}}}})
		}
	}
	if stores := d.index%3 == 2; stores && inTimeframe {
		done.Result.Unsynced, m.unsynced[id] = true, append(m.unsynced[id], c.Number)
	} else if c.Occasion == port.OnFinish {
		done.Result.Synced = true
		delete(m.unsynced, id)
	}
	if done.Held = d.Holds && m.random.IntN(2) == 0; done.Held {
		m.held = append(m.held, c)
	}
	return m.Done(id, done)
}

func (m *model) checkEnd() error {
	if len(m.verdicts) != int(m.admitted) || !m.faulty && m.admitted != m.timeframes {
		return fmt.Errorf("%d verdicts for %d admitted timeframes", len(m.verdicts), m.admitted)
	}
	for i, verdict := range m.verdicts {
		if number := uint32(i + 1); verdict.Number != number || verdict.Identity.Counter != number || (verdict.Outcome == Failed) != m.mustFail[number] {
			return fmt.Errorf("verdict %d is %+v", number, verdict)
		}
	}
	for _, d := range m.devices {
		if d.share != 0 || !d.Expendable && int(m.finishes[d.index]) != d.Replicas {
			return fmt.Errorf("%s holds %d bytes and finished %d times", d.Name, d.share, m.finishes[d.index])
		}
	}
	if m.critical != 0 || slices.ContainsFunc(m.Scheduler.pages.extents, func(e *extent) bool { return !e.idle }) {
		return errors.New("a buffer was not freed")
	}
	return nil
}
