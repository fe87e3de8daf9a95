package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/bytesize"
)

// inlet is what receiver and tf-builder have in common.
type inlet struct {
	Outputs []dpl.AnyOutput
	network
	bulk
	MinFree bytesize.Size `option:"min-free" default:"2GiB" help:"Take no timeframes while the disk of --output has less than this free."`

	kinds  []kind
	intake *intake
}

func (in *inlet) addOutput(descriptor dpl.Descriptor, schema *dpl.Schema, word string) {
	in.Outputs, in.kinds = append(in.Outputs, dpl.NewAnyOutput(string(descriptor)+","+word, schema)), append(in.kinds, newKind(descriptor, schema))
}

// Close ends the last run's connections. Its verdicts come after its Finish, so it may have to wait for the hub to have them.
func (in *inlet) Close() error {
	if t := in.intake; t != nil {
		if t.link.joined() {
			t.leave()
			<-t.link.over
		}
		if t.fetcher.dialer != nil {
			t.fetcher.dialer.close()
		}
		t.link.conn.Close()
		in.intake = nil
	}
	return nil
}

// intake is the state in one run of a source that pulls its timeframes.
type intake struct {
	*inlet
	link    *link
	fetcher *fetcher
	folder  string
	hurry   func(number uint32)
	leave   func()

	// orders has an assignment or Close, and there are never more than these two.
	orders chan *assign.Order
	// assigned counts the assignments that have come, and taken those that Process has had.
	assigned, taken uint64
	// room is the latest that the node has told, or negative.
	room        atomic.Int64
	roomChanged chan struct{}
	diskFull    bool

	lock sync.Mutex
	// verdicts has what is known so far of each timeframe on this node, by its number.
	verdicts map[uint32]*assign.Verdict
}

func (in *inlet) start(run *dpl.Run, session *session, hubName string) (t *intake, err error) {
	t = &intake{
		inlet: in, fetcher: newFetcher(session, in.bulk), folder: run.Output.Dir,
		orders: make(chan *assign.Order, 2), roomChanged: make(chan struct{}, 1), verdicts: map[uint32]*assign.Verdict{},
	}
	t.room.Store(-1)
	if t.link, err = session.newLink(hubName, &assign.Hello{Name: in.Node, IsNode: true}, t.obey); err != nil {
		return nil, err
	}
	in.intake, t.hurry, t.leave = t, run.Follow(t.hear), sync.OnceFunc(func() { t.link.report(assign.Report{End: true}) })
	go t.link.run()
	return t, nil
}

func (t *intake) obey(order *assign.Order) {
	if order.Hurry {
		t.hurry(uint32(t.assigned))
	} else if len(t.orders) < cap(t.orders) {
		if order.Take != nil {
			t.assigned++
		}
		t.orders <- order
	}
}

func (t *intake) hear(news dpl.News) {
	if news.Number == 0 {
		t.room.Store(news.Room)
		signal(t.roomChanged)
		return
	}
	t.lock.Lock()
	defer t.lock.Unlock()
	if verdict := t.verdicts[news.Number]; verdict != nil {
		delete(t.verdicts, news.Number)
		verdict.Failed, verdict.Causes = news.Failed, news.Causes
		t.link.report(assign.Report{Verdict: verdict})
	}
}

// diskPeriod is how often a source that waits looks at the disk.
const diskPeriod = 250 * time.Millisecond

// next asks for a timeframe whenever the node has room, until one is assigned. It calls stop once the run is to stop.
func (t *intake) next(tf *dpl.Timeframe, stop func()) (*assign.Assignment, error) {
	defer t.room.Store(-1)
	look := time.NewTicker(diskPeriod)
	defer look.Stop()
	stopping, asked, waited := tf.Stopping(), int64(-1), false
	for {
		if room := t.usableRoom(); room != asked {
			asked = room
			t.link.report(assign.Report{Ask: &assign.Ask{Taken: t.taken, Room: room}})
		}
		select {
		case order := <-t.orders:
			if t.taken++; waited {
				tf.Progress()
			}
			if order.Take == nil {
				return nil, dpl.ErrEndOfStream
			}
			return order.Take, nil
		case <-t.link.over:
			if t.link.err != nil {
				return nil, dpl.Fatal(t.link.err)
			}
			return nil, dpl.ErrEndOfStream
		case <-stopping:
			stopping = nil
			stop()
		case <-t.roomChanged:
		case <-look.C:
			waited = true
			tf.Wait(map[bool]string{false: "waiting for a timeframe from " + t.link.hubName, true: "waiting for room on the disk"}[t.diskFull])
			if stopping == nil && !t.link.joined() {
				t.link.conn.Close()
				return nil, dpl.ErrEndOfStream
			}
		}
	}
}

// usableRoom is negative while the disk is nearly full.
func (t *intake) usableRoom() int64 {
	var disk unix.Statfs_t
	wasFull := t.diskFull
	t.diskFull = t.folder != "" && unix.Statfs(t.folder, &disk) == nil && disk.Bavail*uint64(disk.Bsize) < uint64(t.MinFree)
	if !t.diskFull {
		return t.room.Load()
	}
	if !wasFull {
		slog.Warn(fmt.Sprintf("taking no timeframes while %s has less than %s free", t.folder, humanize.IBytes(uint64(t.MinFree))))
	}
	return -1
}

// receive fetches the pieces of an assignment into the outputs, and returns those that were made.
// Pieces that cannot be had damage the timeframe, or fail it if none is left.
func (t *intake) receive(ctx context.Context, tf *dpl.Timeframe, take *assign.Assignment) (outputs []*dpl.Data, err error) {
	verdict := &assign.Verdict{Key: take.Key}
	defer func() {
		t.lock.Lock()
		defer t.lock.Unlock()
		t.verdicts[tf.Number] = verdict
	}()
	tf.Identity = take.Identity
	for _, cause := range take.Damage {
		tf.Damage(errors.New(cause))
	}
	arrivals := make([]*arrival, len(take.Pieces))
	for i := range take.Pieces {
		arrivals[i] = inspect(&take.Pieces[i], t.kinds)
	}
	var losses []error
	lost := func(a *arrival) bool {
		if a.err != nil {
			verdict.Lacked, losses = append(verdict.Lacked, a.Sender), append(losses, fmt.Errorf("missing %s (%w)", a.Sender, a.err))
		}
		return a.err != nil
	}
	// A piece that is lost leaves a gap, so the others are fetched again. That is rare.
	for whole := false; !whole; whole = !slices.ContainsFunc(arrivals, func(a *arrival) bool { return a.err != nil }) {
		if arrivals = slices.DeleteFunc(arrivals, lost); len(arrivals) == 0 {
			tf.Fail(errors.Join(append(losses, errors.New("no piece of it could be fetched"))...))
			return nil, nil
		}
		if outputs, err = t.fill(ctx, tf, arrivals, outputs); err != nil {
			return nil, err
		}
	}
	for _, loss := range losses {
		tf.Damage(loss)
	}
	for _, a := range arrivals {
		if a.Span != nil && arrivals[0].Span != nil { // one sender decides, or sampling would pick nearly all
			tf.Continue(a.Span.Context())
		}
		for _, cause := range a.Causes {
			tf.Damage(fmt.Errorf("at %s: %s", a.Sender, cause))
		}
		for i, output := range a.outputs {
			if !slices.Equal(a.Values[i].Scalars, outputs[output].Scalars) {
				tf.Damage(fmt.Errorf("the scalars of %s differ in the piece of %s", a.Values[i].Descriptor, a.Sender))
			}
		}
		tf.Count("received_bytes", a.body.size())
	}
	return outputs, nil
}

// fill lays the pieces out and fetches them. Outputs that only lost pieces had are left empty.
func (t *intake) fill(ctx context.Context, tf *dpl.Timeframe, arrivals []*arrival, earlier []*dpl.Data) ([]*dpl.Data, error) {
	makeOutput := func(output int, lengths []int) (*dpl.Data, error) {
		return t.Outputs[output].MakeUnzeroed(ctx, tf, lengths...)
	}
	for output, data := range earlier {
		if data != nil {
			if _, err := makeOutput(output, make([]int, len(data.Lengths))); err != nil {
				return nil, err
			}
		}
	}
	outputs, err := layOut(arrivals, t.kinds, makeOutput)
	if err != nil {
		return nil, err
	}
	t.fetcher.fetchAll(ctx, arrivals)
	if t.link.conn.IsClosed() {
		return nil, dpl.Fatal(t.link.lostConnection())
	}
	return outputs, nil
}
